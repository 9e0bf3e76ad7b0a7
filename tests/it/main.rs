//! Every end-to-end test, in one binary. They go through the public API, the wire or the command
//! line.

mod a2a;
mod access;
mod app;
mod cli;
mod code;
mod config;
mod durable;
mod encodings;
mod interop;
mod layers;
mod llm;
mod macros;
mod manual;
mod mcp;
mod observe;
mod paths;
mod people;
mod routes;
mod shaping;
mod skills;
mod sources;
mod stores;
mod stress;
mod support;
mod toolkit;
