//! The error type of the A2A client.

use serde_json::Value;

use crate::sources::timeout::TimedOut;
use crate::support::messages::clip;
use crate::support::net::client::{ReadError, SendError};
use crate::support::vars::Vars;
use crate::wire::a2a::Kind;

/// The length to which an agent's error message is clipped.
const MAX_MESSAGE_LENGTH: usize = 1000;

/// An agent could not be reached, refused a request, or sent an invalid reply.
///
/// The values of expanded variables, such as tokens, are redacted from the message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(super) message: String,
    pub(super) code: Option<i64>,
    pub(super) status: Option<u16>,
    /// Whether the connection failed or timed out. The agent may still have acted on the request.
    pub(super) is_no_response: bool,
    /// Whether no connection was made, so that the agent has not seen the request.
    pub(super) is_unsent: bool,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            code: None,
            status: None,
            is_no_response: false,
            is_unsent: false,
        }
    }

    pub(super) fn no_response(message: impl Into<String>) -> Self {
        Self {
            is_no_response: true,
            ..Self::new(message)
        }
    }

    /// The error of a request that got no response.
    pub(super) fn of_request(error: SendError) -> Self {
        Self {
            is_unsent: error.is_connect,
            ..Self::no_response(error.message)
        }
    }

    pub(super) fn of(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            code: Some(kind.code()),
            ..Self::new(message)
        }
    }

    /// Reads the error from a response body in either binding, if it holds one.
    pub(super) fn from_body(body: &Value, vars: &Vars) -> Option<Self> {
        let error = body.get("error").filter(|error| error.is_object())?;

        // HTTP+JSON names the error in a detail's `reason`. Its `code` is an HTTP status, which is
        // positive, unlike the codes of JSON-RPC.
        let kind = error["details"].as_array().and_then(|details| {
            details
                .iter()
                .find_map(|detail| Kind::of_reason(detail["reason"].as_str()?))
        });
        let code = match kind {
            Some(kind) => Some(kind.code()),
            None => error["code"].as_i64().filter(|code| *code < 0),
        };

        let text = vars.redact(error["message"].as_str().unwrap_or("no message"));
        let text = clip(&text, MAX_MESSAGE_LENGTH);
        let message = match code {
            Some(code) => format!("{text} (code {code})"),
            None => text.into_owned(),
        };
        Some(Self {
            code,
            ..Self::new(message)
        })
    }

    pub(super) fn redacted(self, vars: &Vars) -> Self {
        Self {
            message: vars.redact(&self.message),
            ..self
        }
    }

    /// Returns the A2A error code, if there is one, such as -32001 for an unknown task.
    ///
    /// It is the JSON-RPC code, even if the binding is HTTP+JSON.
    pub fn code(&self) -> Option<i64> {
        self.code
    }

    /// Returns the HTTP status, if the agent answered with one other than 2xx.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Returns whether a retry may succeed: after a connection failure, a timeout, or the HTTP
    /// status 408, 429, 502, 503 or 504.
    pub fn is_transient(&self) -> bool {
        self.is_no_response || matches!(self.status, Some(408 | 429 | 502..=504))
    }

    /// Whether no agent is at the URL that was tried, as opposed to one that has refused.
    pub(super) fn is_absent(&self) -> bool {
        let is_from_agent = self.code.is_some() && !self.is_any_of(&[Kind::MethodNotFound]);
        self.is_unsent || (!is_from_agent && matches!(self.status, Some(404 | 405 | 410 | 501)))
    }

    /// Whether the agent has turned the request down for what it says, and so has done nothing.
    pub(crate) fn is_refusal(&self) -> bool {
        const REFUSALS: &[Kind] = &[
            Kind::InvalidRequest,
            Kind::InvalidParams,
            Kind::TaskNotFound,
            Kind::Unsupported,
            Kind::ContentType,
        ];
        match self.status {
            Some(401 | 403) => false,
            Some(400 | 404 | 409 | 422) if self.code.is_none() => true,
            _ => self.is_any_of(REFUSALS),
        }
    }

    pub(crate) fn is_any_of(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.code == Some(kind.code()))
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        Self {
            is_no_response: matches!(error, ReadError::Broken(_)),
            ..Self::new(error.to_string())
        }
    }
}

impl From<TimedOut> for Error {
    fn from(TimedOut(limit): TimedOut) -> Self {
        Self::no_response(format!("it did not answer within {limit:?}"))
    }
}
