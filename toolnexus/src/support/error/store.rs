//! The error of a store.

/// The failure of an operation on a task store or a conversation store.
///
/// The client gets HTTP 503, and the cause is written to the log.
#[derive(Debug, thiserror::Error)]
#[error("the store failed: {0}")]
pub struct StoreError(#[source] Box<dyn std::error::Error + Send + Sync>);

impl StoreError {
    /// Creates an error from its cause, which may be a database error or a message.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}
