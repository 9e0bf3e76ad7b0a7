//! Log messages and resource updates for MCP clients.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::{Context, ResourceUpdate};

/// The severity of a log message for an MCP client, from lowest to highest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "these are the levels of syslog")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Context {
    /// Sends a log message to the calling MCP client, if it wants messages of this level. For the
    /// program's own log, use `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.relay_log(json!({ "level": level, "data": data.into() }));
    }

    /// Notifies the MCP clients that subscribe to the resource `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        if let Some(updates) = &self.resource_updates {
            // Sending fails only if nobody subscribes, which is fine.
            let _ = updates.send(ResourceUpdate::for_all(uri));
        }
    }

    /// Sends the parameters of an MCP log notification to the client, if it wants their level.
    pub(crate) fn relay_log(&self, params: Value) {
        let Some((lowest_level, send)) = &self.requester.log else {
            return;
        };
        if LogLevel::deserialize(&params["level"]).is_ok_and(|level| level >= *lowest_level) {
            send(params);
        }
    }
}
