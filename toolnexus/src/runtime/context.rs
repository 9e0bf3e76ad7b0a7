//! What a handler knows of its task, and how it reports on it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Origin;
use super::calls::Calls;
use super::journal::Journal;
use crate::store::{Scope, TaskRecord};
use crate::task::{Artifact, Message, Part};
use crate::tool::Context;
use crate::toolkit::Toolkit;

/// One task, as its handler sees it.
///
/// It dereferences to a [`Context`], which has the caller, cancellation, progress, `approve` and
/// `ask`. A question makes the task `input-required`, and the answer **runs the handler again from
/// its first line**. What it had sent before the question is not sent twice, and tools that it had
/// [called](Self::call) do not run twice. Any other effect is its own to guard.
///
/// Once the task is cancelled, an async handler is polled one last time and dropped.
///
/// ```
/// use toolnexus::{TaskContext, ToolError};
///
/// async fn report(task: TaskContext) -> Result<(), ToolError> {
///     let year: u32 = task.ask("Which year?")?;
///     task.working("reading the books").await;
///     task.chunk("report", format!("In {year} ")).await;
///     task.last_chunk("report", "all went well.").await;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct TaskContext(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) cx: Context,
    pub(super) calls: Mutex<Calls>,
    journal: Arc<Journal>,
    record: Arc<TaskRecord>,
    origin: Box<Origin>,
}

impl TaskContext {
    pub(super) fn new(cx: Context, journal: Arc<Journal>, record: Arc<TaskRecord>, origin: Box<Origin>) -> Self {
        Self(Arc::new(Inner { calls: Mutex::new(Calls::recalled(&cx)), cx, journal, record, origin }))
    }

    /// The task's id.
    pub fn id(&self) -> &str {
        &self.0.record.task().id
    }

    /// The id of the conversation it belongs to.
    pub fn context_id(&self) -> &str {
        &self.0.record.task().context_id
    }

    /// The message that started it, on each run.
    pub fn message(&self) -> &Message {
        self.history().first().expect("a task starts with a message")
    }

    /// The text of that message.
    pub fn text(&self) -> String {
        self.message().text()
    }

    /// That message, and each question and answer since.
    pub fn history(&self) -> &[Message] {
        &self.0.record.task().history
    }

    /// The `metadata` of the request that started it.
    pub fn metadata(&self) -> &Map<String, Value> {
        &self.0.record.request_metadata
    }

    /// The skill that the caller asked for with `metadata.skillId`.
    pub fn skill_id(&self) -> Option<&str> {
        self.message().skill_id(self.metadata())
    }

    /// The tenant that the request named. The name is the caller's choice, so check it against them.
    pub fn tenant(&self) -> Option<&str> {
        self.scope().tenant()
    }

    /// A parameter of the route that led to the agent.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.0.origin.params.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The agent's extensions that the request turned on.
    pub fn extensions(&self) -> &[String] {
        &self.0.origin.extensions
    }

    /// The agent's own tools and skills.
    pub fn toolkit(&self) -> &Toolkit {
        &self.0.origin.toolkit
    }

    /// Tells the caller what is going on.
    pub async fn working(&self, message: impl Into<Message>) {
        if let Some(journal) = self.journal() {
            journal.working(Some(message.into())).await;
        }
    }

    /// Adds a whole artifact, or replaces the one with its id.
    pub async fn artifact(&self, artifact: Artifact) {
        self.write(artifact, false, true).await;
    }

    /// Starts or continues the artifact `id`.
    pub async fn chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), true, false).await;
    }

    /// Ends the artifact `id`.
    pub async fn last_chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), true, true).await;
    }

    pub(crate) async fn write(&self, chunk: Artifact, may_append: bool, last: bool) {
        if let Some(journal) = self.journal() {
            journal.artifact(chunk, may_append, last).await;
        }
    }

    /// Nothing, while the code now running has run before. But a run in place of one that was cut off sends everything anew.
    fn journal(&self) -> Option<&Journal> {
        (!self.0.record.is_queued() || !self.0.cx.is_replaying() && !self.0.calls.lock().is_replaying())
            .then_some(&*self.0.journal)
    }

    pub(crate) fn scope(&self) -> &Scope {
        self.0.record.scope()
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.0.journal.runtime.store.is_durable()
    }

    /// Where a run that was cut off had come to.
    pub(crate) fn last_checkpoint(&self) -> Option<&Value> {
        self.0.record.checkpoint.as_deref()
    }

    /// Notes how far the work has come. If the task is no longer this run's, it is cancelled on return.
    pub(crate) async fn checkpoint(&self, checkpoint: Value) {
        self.0.journal.checkpoint(checkpoint).await;
    }

    /// Gives the run up as if the process had ended, so that another takes over.
    pub(crate) async fn abandon(&self) {
        self.0.journal.abandon().await;
    }

    pub(crate) fn is_streaming(&self) -> bool {
        self.0.origin.streaming
    }
}

impl std::ops::Deref for TaskContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0.cx
    }
}

impl std::fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TaskContext").field("id", &self.id()).field("scope", self.scope()).finish_non_exhaustive()
    }
}
