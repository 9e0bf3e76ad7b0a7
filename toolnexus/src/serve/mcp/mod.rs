//! Serves a toolkit over MCP, in every revision. The transports are `http`, `sse` and `stdio`.

mod batch;
mod call;
mod client;
mod context;
mod converse;
mod dispatch;
mod duplex;
mod handshake;
mod header_check;
pub(crate) mod http;
mod input;
mod interleave;
mod notifications;
mod profile;
mod request;
mod resources;
mod response;
mod seal;
mod service;
mod session;
mod skills;
pub(crate) mod sse;
pub(crate) mod stdio;
mod task_input;
mod tasks;
mod waiting;
mod worker;

pub use profile::{CallEvent, McpProfile};
pub(crate) use service::Service;
