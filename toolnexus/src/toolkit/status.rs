//! The connection status of a toolkit's sources.

use std::time::Duration;

use serde::Serialize;

use crate::tool::Source;

/// The status of one MCP server, A2A peer or API, from [`Toolkit::status`](super::Toolkit::status).
///
/// It never contains the value of an expanded variable, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStatus {
    /// The name of the source, as given in the config or in code.
    pub name: String,
    /// Whether the source is an MCP server, an A2A peer or an API.
    pub source: Source,
    /// Whether the source is connected.
    pub state: SourceState,
    /// Why the source failed, if it has.
    pub error: Option<String>,
    /// The last lines that a child process wrote to stderr.
    pub stderr: Vec<String>,
    /// The items that cannot be served, such as operations of an API, each with the reason.
    pub skipped: Vec<String>,
    /// What may be a mistake in the source's settings, such as a filter that matches nothing. Each
    /// is the rest of a sentence that starts with the source's name.
    pub warnings: Vec<String>,
    /// Whether one session or process serves every caller, so that they share its state.
    pub has_shared_state: bool,
    /// The MCP revision or A2A dialect in use.
    pub protocol: Option<String>,
    /// The number of tools that the source provides.
    pub tools: usize,
    /// How long the latest attempt to connect took.
    pub elapsed: Option<Duration>,
}

/// Why a source has last failed. It is kept when the source is up again, since a server that
/// crashes and restarts would otherwise look well.
#[derive(Debug, Clone, Serialize)]
#[cfg(any(feature = "client", feature = "console"))]
pub(crate) struct Failure {
    pub(crate) at: jiff::Timestamp,
    /// Whose session it was, if the server has one for each caller.
    pub(crate) caller: Option<String>,
    pub(crate) cause: String,
    pub(crate) stderr: Vec<String>,
}

/// The state of the connection to a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceState {
    /// The first attempt to connect is under way.
    Connecting,
    /// The source is connected, and its tools can be called.
    Connected,
    /// The source cannot be reached. It is retried with a growing delay, or at its next call if it
    /// starts on demand.
    Failed,
    /// The config turns the source off.
    Disabled,
    /// The toolkit was closed.
    Closed,
    /// The server is not running. Its tools are listed, and a call starts it.
    Idle,
}

impl SourceStatus {
    /// Names the source for a message, as in ``the MCP server `files` ``.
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
            Self::Idle => "idle",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
            Self::Closed => "closed",
        })
    }
}
