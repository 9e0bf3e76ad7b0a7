//! The error of the runtime's operations.

use crate::support::budget::Exhausted;
use crate::support::error::StoreError;
use crate::support::messages::quoted;
use crate::wire::a2a::TaskState;

/// Why the runtime did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    /// The caller's scope has no task with this id.
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
    /// The task with this id was evicted before its sender could be given its result.
    #[error(
        "the task {} has run, but its result is lost: it was dropped to make room for others \
         (`toolnexus.limits.storedBytes` and `storedItems`)",
        quoted(.0)
    )]
    Dropped(String),
    /// The task is in a state that does not allow the operation.
    #[error("the task is {0}")]
    WrongState(TaskState),
    /// The request is invalid, and would be refused again.
    #[error("{0}")]
    Invalid(String),
    /// The message answers the approval `id`, which its sender may not decide.
    #[error("{cause}")]
    NotAnApprover { id: String, cause: String },
    /// A limit has been reached, so the caller should try again later.
    #[error("{0}")]
    Busy(String),
    /// The request is past a limit by itself, and would be refused again.
    #[error("{0}")]
    TooLarge(String),
    /// The store or the server cannot do it at the moment.
    #[error("{0}")]
    Unavailable(&'static str),
    /// The operation needs a [`TimerStore`](crate::store::TimerStore).
    #[error(
        "the task store cannot find a task by its id alone, since it does not implement \
         `TaskStore::timers`"
    )]
    Unsupported,
}

impl From<StoreError> for Refusal {
    /// Logs the cause and hides it from the caller, since it may name a database's address.
    fn from(error: StoreError) -> Self {
        if let Some(cause) = error.exhausted() {
            return Self::Busy(cause);
        }
        tracing::error!("{error}");
        if error.is_damage() {
            return Self::Unavailable("a part of what is stored for the task cannot be read");
        }
        Self::Unavailable("the task store is unavailable; try again")
    }
}

impl From<Exhausted> for Refusal {
    fn from(refusal: Exhausted) -> Self {
        if refusal.is_too_large {
            Self::TooLarge(refusal.message)
        } else {
            Self::Busy(refusal.message)
        }
    }
}

pub(super) const STOPPING: Refusal = Refusal::Unavailable("the server is stopping; try again");
