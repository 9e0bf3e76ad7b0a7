//! How a server or a peer stands.

use std::time::Duration;

use serde::Serialize;

use crate::tool::Source;

/// How one MCP server or A2A peer stands. No expanded variable appears in it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStatus {
    /// Its name in the config.
    pub name: String,
    /// Whether it is a server, a peer or an API.
    pub source: Source,
    /// Whether it is connected.
    pub state: SourceState,
    /// Why it failed.
    pub error: Option<String>,
    /// The last lines that a child process wrote to stderr.
    pub stderr: Vec<String>,
    /// The operations of an API that cannot be served, each with the reason.
    pub skipped: Vec<String>,
    /// The MCP revision or A2A dialect in use.
    pub protocol: Option<String>,
    /// How many tools it gives.
    pub tools: usize,
    /// How long the latest attempt to connect took.
    pub elapsed: Option<Duration>,
}

/// Whether a server or a peer is connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceState {
    /// The first attempt is under way.
    Connecting,
    /// Its tools can be called.
    Connected,
    /// It cannot be reached. It is tried again, less and less often.
    Failed,
    /// The config turns it off.
    Disabled,
    /// The toolkit was closed.
    Closed,
}

impl SourceStatus {
    /// Such as ``the MCP server `files` ``.
    pub(crate) fn label(&self) -> String {
        let kind = match self.source {
            Source::A2a => "A2A peer",
            Source::OpenApi => "API",
            _ => "MCP server",
        };
        format!("the {kind} `{}`", self.name)
    }
}

impl std::fmt::Display for SourceState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
            Self::Closed => "closed",
        })
    }
}
