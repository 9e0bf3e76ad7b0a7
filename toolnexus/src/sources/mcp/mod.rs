//! Connects to MCP servers, keeps them connected, and gives what they offer to a toolkit.
//!
//! Definitions and results stay raw JSON from end to end, so a gateway drops nothing.

mod call;
mod connect;
mod connection;
mod exchange;
mod http;
mod listing;
#[cfg(feature = "oauth")]
pub(crate) mod oauth;
mod router;
mod settings;
mod supervisor;
mod task;
mod upstream;

#[cfg(feature = "oauth")]
pub use oauth::OAuth;
pub use settings::McpServer;
pub(crate) use settings::{Remote, Transport};

use crate::sources::timeout::TimedOut;
use crate::support::jsonrpc::RpcError;
use crate::support::net::client::ReadError;
use crate::tool::Source;
use crate::toolkit::Toolkit;

/// Why a request to a server has no result.
#[derive(Debug, Clone, thiserror::Error)]
enum Fault {
    /// The server's own answer.
    #[error("{0}")]
    Rpc(RpcError),
    /// An HTTP status that came with no JSON-RPC error.
    #[error("{1}")]
    Status(reqwest::StatusCode, String),
    /// The request was not run, so it is safe to send again on a new connection.
    #[error("its session has expired")]
    SessionExpired,
    /// The connection is lost. The request may have run.
    #[error("{0}")]
    Closed(String),
    /// This request failed, but others may not.
    #[error("{0}")]
    Invalid(String),
    /// The request was not run, and will be once a person has logged in.
    #[cfg(feature = "oauth")]
    #[error("{0}")]
    Login(String),
    #[error("it did not answer within {0:?}; raise its `timeout` if it needs longer")]
    Timeout(std::time::Duration),
}

impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<TimedOut> for Fault {
    fn from(TimedOut(limit): TimedOut) -> Self {
        Self::Timeout(limit)
    }
}

impl Toolkit {
    /// Adds an MCP server, in place of one of the same name. It connects in the background, and
    /// [`ready`](Self::ready) waits for that.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn add_server(&self, server: McpServer) {
        self.forwards_headers().fetch_or(
            !server.forwarded.is_empty(),
            std::sync::atomic::Ordering::Relaxed,
        );
        let (name, settings) = (server.name.clone(), self.settings().clone());
        self.attach(&name, Source::Mcp, server.enabled, move |link| {
            supervisor::supervise(server.clone(), settings.clone(), link)
        });
    }
}
