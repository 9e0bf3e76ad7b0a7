//! HTTP tools, OpenAPI, the built-in tools, teams of agents, tool search and compaction.

#[cfg(target_os = "linux")]
mod bash;
mod builtins;
mod compaction;
mod config;
mod files;
mod find_files;
mod helpers;
mod http;
mod openapi;
mod openapi_requests;
mod patches;
mod real_apis;
mod sandbox;
mod search;
mod teams;
mod user_tools;
mod webfetch;
