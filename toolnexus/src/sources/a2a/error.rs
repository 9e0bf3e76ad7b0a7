//! Why an agent gave no result.

use serde_json::Value;

use crate::sources::timeout::TimedOut;
use crate::support::messages::clip;
use crate::support::net::client::ReadError;
use crate::wire::a2a::Kind;

/// An agent could not be reached, or refused. The message holds no expanded variable.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(super) message: String,
    pub(super) code: Option<i64>,
    pub(super) status: Option<u16>,
    /// The connection failed or the time ran out, so the agent may have acted.
    pub(super) is_lost: bool,
}

impl Error {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            code: None,
            status: None,
            is_lost: false,
        }
    }

    pub(super) fn lost(message: impl Into<String>) -> Self {
        Self {
            is_lost: true,
            ..Self::new(message)
        }
    }

    pub(super) fn of(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            code: Some(kind.code()),
            ..Self::new(message)
        }
    }

    /// The error that a body of either binding reports, if it reports one.
    pub(super) fn in_body(body: &Value, redact: impl Fn(&str) -> String) -> Option<Self> {
        let error = body.get("error").filter(|error| error.is_object())?;
        let by_reason = error["details"]
            .as_array()
            .into_iter()
            .flatten()
            .find_map(|detail| Kind::of_reason(detail["reason"].as_str()?));
        let code = by_reason
            .map(Kind::code)
            .or(error["code"].as_i64().filter(|code| *code < 0));
        let message = clip(
            &redact(error["message"].as_str().unwrap_or("no message")),
            1000,
        )
        .into_owned();
        Some(Self {
            code,
            ..Self::new(code.map_or(message.clone(), |code| format!("{message} (code {code})")))
        })
    }

    /// The protocol's code, whichever the binding: -32001 for an unknown task, and so on.
    pub fn code(&self) -> Option<i64> {
        self.code
    }

    /// The HTTP status, if it was not one of success.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        self.is_lost || matches!(self.status, Some(408 | 429 | 502..=504))
    }

    pub(super) fn is(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.code == Some(kind.code()))
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        Self {
            is_lost: matches!(error, ReadError::Broken(_)),
            ..Self::new(error.to_string())
        }
    }
}

impl From<TimedOut> for Error {
    fn from(TimedOut(limit): TimedOut) -> Self {
        Self::lost(format!("it did not answer within {limit:?}"))
    }
}
