//! HTTP tools, OpenAPI, the built-in tools, teams of agents, tool search and compaction.

#[cfg(target_os = "linux")]
mod bash;
mod builtins;
mod compaction;
mod config;
mod files;
mod find_files;
mod forwarding;
mod helpers;
mod http;
mod http_bodies;
mod numbers;
mod openapi;
mod openapi_bodies;
mod openapi_budget;
mod openapi_files;
mod openapi_requests;
mod openapi_schemas;
mod patches;
mod real_apis;
mod replies;
mod sandbox;
mod search;
mod swagger;
mod teams;
mod tokens;
mod user_tools;
mod webfetch;
