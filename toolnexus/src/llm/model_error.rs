//! The error of a request to a model.

use std::time::Duration;

/// A model gave no reply. The message holds no key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(super) message: String,
    pub(super) status: Option<u16>,
    transient: bool,
    retry_after: Option<Duration>,
}

impl ModelError {
    /// A failure that asking again would not cure.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            status: None,
            transient: false,
            retry_after: None,
        }
    }

    /// A failure that may pass, with the wait that the provider asked for, if any.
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

    /// Whether it may pass.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// How long the provider asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
