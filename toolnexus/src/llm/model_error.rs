//! The error of a request to a model.

use std::time::Duration;

/// A request to a model has failed. The message contains no API key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(super) message: String,
    pub(super) status: Option<u16>,
    transient: bool,
    retry_after: Option<Duration>,
}

impl ModelError {
    /// Creates a permanent error, which is not retried.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            status: None,
            transient: false,
            retry_after: None,
        }
    }

    /// Creates an error that a retry may cure. `retry_after` is the delay that the provider asked
    /// for, if any.
    pub fn transient(message: impl Into<String>, retry_after: Option<Duration>) -> Self {
        Self {
            transient: true,
            retry_after,
            ..Self::new(message)
        }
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
}
