//! The error type of the MCP client.

use reqwest::StatusCode;

use super::McpServer;
use crate::sources::timeout::TimedOut;
use crate::support::budget::Exhausted;
use crate::support::json::to_json;
use crate::support::jsonrpc::{INVALID_PARAMS, RpcError};
use crate::support::messages::clip;
use crate::support::net::client::ReadError;
use crate::tool::{ErrorKind, ToolError};

/// How much of the `data` of a server's error goes into the message.
const MAX_ERROR_DATA_CHARS: usize = 1000;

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
    /// The response to this request broke off. The request may have run.
    #[error("{0}")]
    Interrupted(String),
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
    /// The connection was closed because nothing had used it for a while.
    #[error("it was stopped, since it was idle")]
    Idle,
    /// The request was not sent, because the tool is no longer what the lock file has.
    #[error("{0}")]
    Withheld(String),
    /// The request timed out. It may have run.
    #[error(
        "it did not answer within {0:?}; raise its `timeout` if it needs longer, \
         or its `startupTimeout` if it was starting"
    )]
    Timeout(std::time::Duration),
}

impl Fault {
    /// Whether a connection that ends in this way has gone wrong. One that is idle, has expired or
    /// needs a login has not.
    pub(super) fn is_failure(&self) -> bool {
        match self {
            Self::Idle | Self::SessionExpired => false,
            #[cfg(feature = "oauth")]
            Self::Login(_) => false,
            _ => true,
        }
    }

    /// Whether the same request may succeed later, as when a server restarts behind a proxy.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Status(status, _) => {
                matches!(status.as_u16(), 408 | 409 | 425 | 429 | 500 | 502..)
            }
            Self::SessionExpired | Self::Closed(_) | Self::Interrupted(_) | Self::Timeout(_) => {
                true
            }
            _ => false,
        }
    }

    /// Whether a stream that could not be opened may be opened later, in the same session.
    pub(super) fn is_outage(&self) -> bool {
        self.is_transient() && !matches!(self, Self::SessionExpired)
    }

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
        match error {
            ReadError::Broken(cause) => Self::Interrupted(cause),
            other => Self::Invalid(other.to_string()),
        }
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

impl McpServer {
    /// Converts a fault to the error that the tool's caller sees, with secrets redacted.
    pub(super) fn error(&self, fault: Fault) -> ToolError {
        if let Fault::Withheld(message) = fault {
            return ToolError::of(ErrorKind::Unavailable, message);
        }
        let kind = match &fault {
            Fault::Rpc(error) if error.code == INVALID_PARAMS => ErrorKind::InvalidArguments,
            Fault::Rpc(_) | Fault::Interrupted(_) | Fault::Invalid(_) => ErrorKind::Failed,
            Fault::Timeout(_) => ErrorKind::Timeout,
            _ => ErrorKind::Unavailable,
        };
        let verb = match kind {
            ErrorKind::Timeout => "timed out",
            _ => "failed",
        };

        let Self { name, vars, .. } = self;
        let mut message = vars.redact(&format!("the MCP server `{name}` {verb}: {fault}"));
        if let Fault::Rpc(RpcError {
            data: Some(data), ..
        }) = &fault
            && data.as_str() != Some("")
        {
            let data = vars.redact(&data.to_string());
            message = format!("{message}: {}", clip(&data, MAX_ERROR_DATA_CHARS));
        }
        let error = ToolError::of(kind, message);

        // The server's error is redacted as JSON, since its `data` may hold a secret too.
        if let Fault::Rpc(cause) = fault
            && let Ok(cause) = serde_json::from_str::<RpcError>(&vars.redact(&to_json(&cause)))
        {
            return error.caused_by(cause);
        }
        error
    }
}
