//! The error of the runtime's operations.

use crate::support::error::StoreError;
use crate::support::messages::quoted;
use crate::wire::a2a::TaskState;

/// Why the runtime did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    /// The caller's scope has no task with this id.
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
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
        tracing::error!("{error}");
        Self::Unavailable("the task store is unavailable; try again")
    }
}

pub(super) const STOPPING: Refusal = Refusal::Unavailable("the server is stopping; try again");
