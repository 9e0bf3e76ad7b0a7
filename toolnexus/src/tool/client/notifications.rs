//! Log messages and resource updates for MCP clients.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::Context;

/// How much a log message matters, from least to most.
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
    /// Sends a message to an MCP client that wants this level. For the program's own log use
    /// `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.relay_log(json!({ "level": level, "data": data.into() }));
    }

    /// Tells the MCP clients that subscribe to the resource `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        if let Some(updates) = &self.resource_updates {
            // It is no error that nobody subscribes.
            let _ = updates.send(uri.into());
        }
    }

    pub(crate) fn relay_log(&self, params: Value) {
        let is_wanted = |least: &LogLevel| {
            LogLevel::deserialize(&params["level"]).is_ok_and(|level| level >= *least)
        };
        if let Some((_, log)) = self
            .requester
            .log
            .as_ref()
            .filter(|(least, _)| is_wanted(least))
        {
            log(params);
        }
    }
}
