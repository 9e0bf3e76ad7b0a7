//! Serves a toolkit over MCP, in every revision. The transports are `http`, `sse` and `stdio`.

mod batch;
mod call;
mod client;
mod context;
mod dispatch;
mod duplex;
mod errors;
mod handshake;
mod header_check;
pub(crate) mod http;
mod input;
mod notifications;
mod replay;
mod request;
mod request_state;
mod resources;
mod response;
mod response_stream;
mod service;
mod session;
mod settings;
mod skills;
pub(crate) mod sse;
pub(crate) mod stdio;
mod task_input;
mod task_wait;
mod task_worker;
mod tasks;

pub(crate) use service::Service;
pub use settings::{CallEvent, McpProfile};
