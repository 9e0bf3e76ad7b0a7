//! The error of a request to a model.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::support::error::PublicMessage;

/// A request to a model has failed. The message contains no API key.
///
/// The message of an [`Endpoint`](super::Endpoint) quotes the provider, and is meant for whoever
/// runs the program. When `?` turns such an error into a [`ToolError`](crate::ToolError), that
/// message is logged, and the caller is told only the [kind](Self::kind) of failure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(super) message: String,
    pub(super) kind: ModelErrorKind,
    pub(super) status: Option<u16>,
    pub(super) transient: bool,
    pub(super) retry_after: Option<Duration>,
    /// The tokens that the provider has charged for the failed request.
    pub(super) usage: Option<Box<Usage>>,
    #[source]
    pub(super) public: Option<PublicMessage>,
}

/// Why a request to a model has failed. It decides how the loop goes on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The provider is down, is overloaded or cannot be reached. The loop tries a fallback.
    Unavailable,
    /// The provider limits the requests, or the account has no credit. The loop tries a fallback.
    RateLimited,
    /// The provider does not accept the credentials.
    Unauthorized,
    /// The request is longer than the model's context. The loop shortens it, and asks again.
    ContextTooLong,
    /// The provider no longer accepts the reasoning in the transcript. The loop drops that, and
    /// asks again.
    StaleReasoning,
    /// The provider could not read a call that the model has made. The loop asks the model to make
    /// it again.
    MalformedCall,
    /// The model cannot read a file of the prompt. The loop tries a fallback.
    UnsupportedFile,
    /// The provider rejects the request for another reason. If the request has files that are not
    /// from the prompt, the loop asks again without them.
    InvalidRequest,
    /// The model has refused to answer, or the provider has withheld the reply.
    Refused,
    /// Any other failure.
    #[default]
    Other,
}

impl std::fmt::Display for ModelErrorKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Unavailable => "its provider is unavailable",
            Self::RateLimited => "its provider's rate limit or quota has been reached",
            Self::Unauthorized => "its provider does not accept this program's credentials",
            Self::ContextTooLong => "the request is too long for its context",
            Self::StaleReasoning => "its provider does not accept its earlier reasoning",
            Self::MalformedCall => "it made a call that is not valid",
            Self::UnsupportedFile => "it cannot read one of the files",
            Self::InvalidRequest => "its provider rejected the request",
            Self::Refused => "its provider withheld the reply",
            Self::Other => "the program's log has the cause",
        })
    }
}

impl ModelError {
    /// Creates a permanent error, which is not retried.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            kind: ModelErrorKind::Other,
            status: None,
            transient: false,
            retry_after: None,
            usage: None,
            public: None,
        }
    }

    /// Creates an error that a retry may cure. `retry_after` is the delay that the provider asked
    /// for, if any. Its kind is [`Unavailable`](ModelErrorKind::Unavailable).
    pub fn transient(message: impl Into<String>, retry_after: Option<Duration>) -> Self {
        Self {
            kind: ModelErrorKind::Unavailable,
            transient: true,
            retry_after,
            ..Self::new(message)
        }
    }

    /// Sets the kind of failure.
    #[must_use]
    pub fn with_kind(self, kind: ModelErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the tokens that the provider has charged although the request has failed. They count
    /// against the budgets.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self {
            usage: Some(Box::new(usage)),
            ..self
        }
    }

    /// The kind of failure.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The HTTP status, if the provider refused the request.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Whether the same request may succeed if it is retried.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// How long the provider asked the client to wait before it retries.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether another model may succeed where this one has failed.
    pub(super) fn calls_for_fallback(&self) -> bool {
        use ModelErrorKind::{ContextTooLong, RateLimited, Unavailable, UnsupportedFile};
        matches!(self.kind, Unavailable | RateLimited | UnsupportedFile)
            || (self.kind == ContextTooLong && self.transient)
    }
}
