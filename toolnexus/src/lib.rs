//! x
#![allow(dead_code, unused_imports, unreachable_pub)]
pub mod a2a;
mod agent;
#[cfg(feature = "config")]
mod config;
mod runtime;
mod auth;
mod encoding;
mod error;
mod gate;
mod jsonrpc;
mod limits;
pub mod llm;
mod lru;
mod mcp;
mod metrics;
mod net;
#[cfg(feature = "client")]
mod process;
mod schema;
mod skill;
pub mod store;
mod task;
mod text;
mod tool;
mod toolkit;
#[cfg(feature = "client")]
mod vars;
