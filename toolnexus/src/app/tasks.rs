//! The tasks of a running app, as the program's own code reaches them.

use serde::Serialize;
use serde_json::Map;

use super::Service;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal, SignalName};
use crate::tool::Answer;
use crate::wire::a2a::{Message, Task, TaskState};

/// Why [`Service`] did not do what was asked with a task.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// No task has this id.
    #[error("there is no task {}", quoted(.0))]
    NotFound(String),
    /// The task is in this state, in which that cannot be done.
    #[error("the task is {0}")]
    WrongState(TaskState),
    /// The answer is for no open question, or the value does not fit its signal.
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
            Refusal::NotFound(id) => Self::NotFound(id),
            Refusal::WrongState(state) => Self::WrongState(state),
            Refusal::Invalid(cause) => Self::Invalid(cause),
            Refusal::Busy(_) | Refusal::Unavailable(_) => Self::Unavailable(refusal.to_string()),
            Refusal::Unsupported => Self::Unsupported,
        }
    }
}

/// These reach the task of any caller, over either protocol and on any replica. No access rule
/// applies, so check whoever asks your code to use them.
/// [`Context::task_id`](crate::Context::task_id) gives a running call its id.
impl Service {
    /// The task with this id. [`Task::question`] gives what it is asking.
    ///
    /// # Errors
    ///
    /// If there is no such task, or the store cannot be read.
    pub async fn task(&self, id: &str) -> Result<Task, TaskError> {
        Ok(self.record(id).await?.task)
    }

    /// Answers a task's question in the name of `by`, which is what
    /// [`Approved::by`](crate::durable::Approved::by) then gives. It returns once the answer is
    /// stored, and the task goes on as its own caller's.
    ///
    /// # Errors
    ///
    /// If the task does not wait for input, or `answer` is for no question that is open. So the
    /// same answer never counts twice.
    pub async fn answer(&self, id: &str, answer: Answer, by: &Caller) -> Result<Task, TaskError> {
        let origin = self.runtime.origin_of(&self.record(id).await?).await?;
        let origin = origin.ok_or_else(|| {
            TaskError::Invalid("the task's agent is no longer served to its caller".into())
        })?;
        let origin = Origin {
            sender: Some(by.clone()),
            ..origin
        };
        let task = self
            .runtime
            .send(origin, Message::answer(id, &answer), Map::new())
            .await?
            .into_record()
            .task;
        self.served.audit_operator(by, "answered", id);
        Ok(task)
    }

    /// Gives a value to the task's [signal](crate::Context::signal) of this name, also before the
    /// task has come to it. The first value counts, and a later one is ignored.
    ///
    /// # Errors
    ///
    /// If the task has ended without the signal, or the value is not of the signal's type.
    pub async fn signal(
        &self,
        id: &str,
        name: &str,
        value: impl Serialize,
    ) -> Result<(), TaskError> {
        let value = serde_json::to_value(value).map_err(|cause| {
            TaskError::Invalid(format!("the value cannot be written as JSON: {cause}"))
        })?;
        Ok(self
            .runtime
            .signal(id, SignalName::Name(name.to_owned()), value)
            .await?)
    }

    /// Cancels a task. It is `canceled` once its undos have run. If they take more than ten
    /// seconds, this gives the task while it is still `working`.
    ///
    /// # Errors
    ///
    /// If the task has ended in another way.
    pub async fn cancel(&self, id: &str) -> Result<Task, TaskError> {
        let scope = self.runtime.locate(id).await?;
        Ok(self.runtime.cancel(&scope, id).await?.task)
    }

    pub(crate) async fn record(&self, id: &str) -> Result<TaskRecord, Refusal> {
        self.runtime.get(&self.runtime.locate(id).await?, id).await
    }
}
