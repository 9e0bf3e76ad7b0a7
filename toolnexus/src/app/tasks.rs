//! Lets the program's own code inspect, answer, signal and cancel the tasks of a running app.

use serde::Serialize;
use serde_json::Map;

use super::Service;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Refusal, SignalName};
use crate::tool::Answer;
use crate::wire::a2a::{Message, Task, TaskState};

/// Why an operation of [`Service`] on a task failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// No task has this id.
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
    /// The operation is not possible while the task is in this state.
    #[error("the task is {0}")]
    WrongState(TaskState),
    /// The answer matches no open question, the value does not fit its signal or is too large, or
    /// the task's agent is no longer served.
    #[error("{0}")]
    Invalid(String),
    /// The store is down, the queue is full or the server is stopping. Try again.
    #[error("{0}")]
    Unavailable(String),
    /// The app's store does not implement [`TaskStore::timers`](crate::store::TaskStore::timers).
    #[error("{}", Refusal::Unsupported)]
    Unsupported,
}

impl From<Refusal> for TaskError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(id) | Refusal::Dropped(id) => Self::NotFound(id),
            Refusal::WrongState(state) => Self::WrongState(state),
            Refusal::Invalid(cause) | Refusal::NotAnApprover { cause, .. } => Self::Invalid(cause),
            Refusal::TooLarge(cause) => Self::Invalid(cause),
            Refusal::Busy(_) | Refusal::Unavailable(_) => Self::Unavailable(refusal.to_string()),
            Refusal::Unsupported => Self::Unsupported,
        }
    }
}

/// These methods reach the tasks of every caller, over either protocol and on any replica. No
/// access rule applies to them, so your code must authorize whoever asks it to use them.
///
/// A running call gets the id of its task from [`Context::task_id`](crate::Context::task_id).
impl Service {
    /// Returns the task with this id. [`Task::question`] gives the question that it is asking.
    ///
    /// # Errors
    ///
    /// Returns [`TaskError::NotFound`] if there is no such task, and [`TaskError::Unavailable`] if
    /// the store cannot be read.
    pub async fn task(&self, id: &str) -> Result<Task, TaskError> {
        Ok(self.record(id).await?.task)
    }

    /// Answers a task's question on behalf of `by`, who is then reported by
    /// [`Approved::by`](crate::durable::Approved::by).
    ///
    /// This returns once the answer is stored. The task continues under its original caller. An
    /// approval that names its [approvers](crate::Request::approvers) takes an answer only if `by`
    /// is one of them.
    ///
    /// # Errors
    ///
    /// Fails if the task is not waiting for input, or if `answer` matches no open question, so the
    /// same answer never counts twice. It also fails if there is no such task, if its agent is no
    /// longer served to its caller, or if the store or the queue is unavailable.
    pub async fn answer(&self, id: &str, answer: Answer, by: &Caller) -> Result<Task, TaskError> {
        let record = self.record(id).await?;
        let Some(mut origin) = self.runtime.origin_of(&record).await? else {
            return Err(TaskError::Invalid(
                "the task's agent is no longer served to its caller".into(),
            ));
        };
        origin.sender = Some(self.admission.with_roles(by.clone()));

        let message = Message::answer(id, &answer);
        let accepted = self.runtime.send(origin, message, Map::new()).await?;
        let task = accepted.into_record().task;

        self.admission.toolkit.audit_operator(by, "answered", id);
        Ok(task)
    }

    /// Delivers a value to the task's [signal](crate::Context::signal) with this name, even if the
    /// task has not reached that signal yet.
    ///
    /// The first value counts, and later ones are ignored.
    ///
    /// # Errors
    ///
    /// Fails if the task has ended without the signal, or if the value cannot be serialized or is
    /// not of the signal's type. It also fails if there is no such task, or if the store is
    /// unavailable or does not support signals.
    pub async fn signal(
        &self,
        id: &str,
        name: &str,
        value: impl Serialize,
    ) -> Result<(), TaskError> {
        let value = serde_json::to_value(value).map_err(|cause| {
            TaskError::Invalid(format!("the value cannot be written as JSON: {cause}"))
        })?;
        let name = SignalName::Name(name.to_owned());
        self.runtime.signal(id, name, value).await?;
        Ok(())
    }

    /// Cancels a task, and returns it.
    ///
    /// The task becomes `canceled` once its undo steps have run. If they take more than ten
    /// seconds, the task is returned while it is still `working`. Cancelling a task twice is not an
    /// error.
    ///
    /// # Errors
    ///
    /// Returns [`TaskError::WrongState`] if the task has already ended in another way,
    /// [`TaskError::NotFound`] if there is no such task, and [`TaskError::Unavailable`] if the
    /// store cannot be reached.
    pub async fn cancel(&self, id: &str) -> Result<Task, TaskError> {
        let scope = self.runtime.locate(id).await?;
        Ok(self.runtime.cancel(&scope, id).await?.task)
    }

    /// Reads the stored record of a task, whichever caller it belongs to.
    pub(crate) async fn record(&self, id: &str) -> Result<TaskRecord, Refusal> {
        let scope = self.runtime.locate(id).await?;
        self.runtime.get(&scope, id).await
    }
}
