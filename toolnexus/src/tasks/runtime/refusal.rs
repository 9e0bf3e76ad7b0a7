//! The error of the runtime's operations.

use crate::support::error::StoreError;
use crate::support::messages::quoted;
use crate::wire::a2a::TaskState;

/// Why the runtime did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
    #[error("the task is {0}")]
    WrongState(TaskState),
    #[error("{0}")]
    Invalid(String),
    /// A limit is reached for now.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Unavailable(&'static str),
    #[error(
        "the task store cannot find a task by its id alone, since it does not implement `TaskStore::timers`"
    )]
    Unsupported,
}

impl From<StoreError> for Refusal {
    /// The cause may name a database's address, so it goes only to the log.
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        Self::Unavailable("the task store is unavailable; try again")
    }
}

pub(super) const STOPPING: Refusal = Refusal::Unavailable("the server is stopping; try again");
