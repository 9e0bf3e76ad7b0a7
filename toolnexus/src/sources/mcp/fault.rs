//! Why a request to a server has no result.

use crate::sources::timeout::TimedOut;
use crate::support::jsonrpc::RpcError;
use crate::support::net::client::ReadError;

/// Why a request to a server has no result.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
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
