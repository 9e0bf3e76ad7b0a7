//! What a call knows of its client.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Capabilities, LogLevel};

/// What a call knows of the client that has requested it, apart from who the caller is.
#[derive(Clone)]
pub(crate) struct Requester {
    pub(crate) capabilities: Capabilities,
    /// The lowest level that the client wants, and the callback that sends it the parameters of
    /// each log message.
    pub(crate) log: Option<(LogLevel, Arc<SendLog>)>,
    /// True if the client's revision of MCP has tasks, but this call is not running as one.
    pub(crate) is_outside_task: bool,
    /// The members of the request's `_meta` that are passed on to an MCP server.
    pub(crate) meta: Option<Arc<Map<String, Value>>>,
}

type SendLog = dyn Fn(Value) + Send + Sync;

impl Default for Requester {
    fn default() -> Self {
        Self {
            capabilities: Capabilities::PERSON,
            log: None,
            is_outside_task: false,
            meta: None,
        }
    }
}
