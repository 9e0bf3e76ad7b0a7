//! The error of a store.

use crate::support::budget::Exhausted;

/// The failure of an operation on a task store or a conversation store.
///
/// The client gets HTTP 503, and the cause is written to the log.
#[derive(Debug, thiserror::Error)]
#[error("the store failed: {0}")]
pub struct StoreError(#[source] Box<dyn std::error::Error + Send + Sync>, Kind);

/// What the code that gets a [`StoreError`] can do about it.
#[derive(Debug, Clone, Copy)]
enum Kind {
    /// The store may be in order again later.
    Outage,
    /// The store is in order, but a limit has been reached.
    NoRoom,
    /// What is stored cannot be decoded, so trying again is no use.
    Damage,
}

impl StoreError {
    /// Creates an error from its cause, which may be a database error or a message.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into(), Kind::Outage)
    }

    pub(crate) fn no_room(refusal: Exhausted) -> Self {
        Self(refusal.into(), Kind::NoRoom)
    }

    pub(crate) fn damaged(cause: String) -> Self {
        Self(cause.into(), Kind::Damage)
    }

    /// Returns an error with the same message, for another write that has shared the failure.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn copy(&self) -> Self {
        Self(self.0.to_string().into(), self.1)
    }

    /// Returns the message of the limit that has been reached, if that is the cause.
    pub(crate) fn exhausted(&self) -> Option<String> {
        matches!(self.1, Kind::NoRoom).then(|| self.0.to_string())
    }

    pub(crate) fn is_damage(&self) -> bool {
        matches!(self.1, Kind::Damage)
    }
}
