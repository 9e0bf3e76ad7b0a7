//! The error type of the MCP client.

use reqwest::StatusCode;

use crate::sources::timeout::TimedOut;
use crate::support::budget::Exhausted;
use crate::support::jsonrpc::RpcError;
use crate::support::net::client::ReadError;

/// Why a request to a server has no result.
///
/// The messages call the server "it", since they are shown after its name.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Fault {
    /// The server answered with a JSON-RPC error.
    #[error("{0}")]
    Rpc(RpcError),
    /// The server answered with an HTTP error status and no JSON-RPC error.
    #[error("{1}")]
    Status(StatusCode, String),
    /// The request was not run, so it is safe to send again on a new connection.
    #[error("its session has expired")]
    SessionExpired,
    /// The connection is lost. The request may have run.
    #[error("{0}")]
    Closed(String),
    /// This request failed, but others may still succeed.
    #[error("{0}")]
    Invalid(String),
    /// The request was not run, because a person must log in first.
    #[cfg(feature = "oauth")]
    #[error("{0}")]
    Login(String),
    /// The request was not sent, because there is no token to exchange.
    #[cfg(feature = "oauth")]
    #[error("it needs a caller's bearer token to exchange, or else `oauth.subjectToken`")]
    NoCallerToken,
    /// The request timed out. It may have run.
    #[error("it did not answer within {0:?}; raise its `timeout` if it needs longer")]
    Timeout(std::time::Duration),
}

impl Fault {
    /// Whether the server is there, and has turned a request down.
    pub(super) fn is_refusal(&self) -> bool {
        match self {
            Self::Status(status, _) => matches!(
                *status,
                StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
            ),
            Self::Rpc(_) => true,
            #[cfg(feature = "oauth")]
            Self::Login(_) | Self::NoCallerToken => true,
            _ => false,
        }
    }
}

impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Exhausted> for Fault {
    fn from(refusal: Exhausted) -> Self {
        ReadError::from(refusal).into()
    }
}

impl From<TimedOut> for Fault {
    fn from(TimedOut(limit): TimedOut) -> Self {
        Self::Timeout(limit)
    }
}
