//! The context through which a handler reads its task and sends output.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::chunk::Chunk;
use super::output::Output;
use super::{Origin, Reply};
use crate::auth::Scope;
use crate::support::error::panic_message;
use crate::support::messages::quoted;
use crate::tasks::model::{TaskRecord, UpdateMetadata, update_metadata};
use crate::tool::journal::{Activity, Ending, OnWait, Tools as _};
use crate::tool::{self, Context, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Artifact, Message, Part, Task};

/// The length of the ids that an agent which is called as a tool derives from its journal.
const DERIVED_ID_BYTES: usize = 16;

/// One task, as its handler sees it.
///
/// It dereferences to a [`Context`], which has the caller, cancellation, progress, questions,
/// steps, timers and signals. A question makes the task `input-required`, and the answer **runs the
/// handler again from its first line**. That replay sends nothing twice, and repeats no
/// [step](Context::step) and no [call](Self::call). The handler must guard any other effect itself.
/// The module [`durable`](crate::durable) has the whole contract.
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
pub struct TaskContext {
    pub(super) inner: Arc<Inner>,
    /// The metadata of each update that is sent through this value.
    update_metadata: UpdateMetadata,
}

pub(super) struct Inner {
    cx: Context,
    /// Cancelled when the task is stopped. The token of `cx` is cancelled after it, once the replay
    /// has reached every step that must be undone.
    pub(super) stop: CancellationToken,
    outlet: Outlet,
    pub(super) record: Arc<TaskRecord>,
    pub(super) origin: Arc<Origin>,
    /// The origin's toolkit, bound to this task on first use.
    toolkit: OnceLock<Toolkit>,
}

/// Where the handler's output goes.
enum Outlet {
    /// The task is in a store, and the output goes to its log.
    Log(Arc<Output>),
    /// The agent is being called as a tool. Its result is made of what its last run sent.
    Memory(Box<Mutex<Task>>),
}

impl TaskContext {
    fn from_inner(inner: Inner) -> Self {
        Self {
            inner: Arc::new(inner),
            update_metadata: None,
        }
    }

    pub(super) fn new(
        cx: Context,
        output: Arc<Output>,
        record: Arc<TaskRecord>,
        origin: Arc<Origin>,
    ) -> Self {
        let stop = cx.cancellation().clone();
        let cx = cx.with_cancellation(output.writer.halt.child_token());
        Self::from_inner(Inner {
            cx,
            stop,
            outlet: Outlet::Log(output),
            record,
            origin,
            toolkit: OnceLock::new(),
        })
    }

    /// Creates the context of an agent that does the work of the tool call `cx`. Its task is not in
    /// any store.
    pub(crate) fn within_call(cx: Context, origin: Origin, message: Message) -> Self {
        // The ids must be the same on each replay, like those of a stored task.
        let message = message.in_context(cx.journal.derive("context", DERIVED_ID_BYTES));
        let mut record = TaskRecord::submitted(origin.scope.clone(), message, Map::new());
        record.task.id = cx.journal.derive("task", DERIVED_ID_BYTES);
        record.task.history[0].task_id = Some(record.task.id.clone());
        let record = Arc::new(record);

        let outlet = Outlet::Memory(Box::new(Mutex::new(record.task.clone())));
        let stop = cx.cancellation().clone();
        Self::from_inner(Inner {
            cx,
            stop,
            outlet,
            record,
            origin: Arc::new(origin),
            toolkit: OnceLock::new(),
        })
    }

    /// Returns the agent's tools and skills. A run of the model loop over them can be
    /// [part of this task](crate::llm::Run::part_of).
    pub fn toolkit(&self) -> &Toolkit {
        self.inner
            .toolkit
            .get_or_init(|| self.tools().for_task(self.inner.cx.clone()))
    }

    /// Returns the agent's toolkit, not bound to this task.
    pub(crate) fn tools(&self) -> &Toolkit {
        &self.inner.origin.toolkit
    }

    /// Calls one of the agent's tools on behalf of the task's caller.
    ///
    /// The tool runs once, and a replay gets the recorded result. The tool's progress and its
    /// questions become the task's. To hand files of the task's message to a member of the team,
    /// list their names in the argument `files`.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Context::call`]. In a handler that is not durable, a call
    /// that has to wait also returns [`Unanswered::Pending`](crate::Unanswered::Pending), once the
    /// calls and steps that run beside it have ended. The task then suspends, whatever the handler
    /// does with that error, and begins no further call until its next run.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<tool::Output, ToolError> {
        let mut cx = if arguments.get("files").is_some() {
            self.with_files()
        } else {
            self.inner.cx.clone()
        };
        cx.requester.capabilities.tasks = true;
        let on_wait = if self.journal.is_durable() {
            OnWait::Block
        } else {
            OnWait::Yield
        };
        cx.call_nested(self.tools().target(name), arguments, on_wait)
            .await
            .into_result()
    }

    /// Returns a context whose status updates and artifact updates carry `metadata`.
    ///
    /// Streams and webhooks get it with each update. That of a status is also merged into the
    /// task's own `metadata`.
    #[must_use]
    pub fn with_update_metadata(
        &self,
        metadata: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Self {
        let members = metadata
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self {
            inner: self.inner.clone(),
            update_metadata: update_metadata(members.collect()),
        }
    }

    /// Returns where the output of a task in a store goes.
    pub(super) fn output(&self) -> Option<&Arc<Output>> {
        match &self.inner.outlet {
            Outlet::Log(output) => Some(output),
            Outlet::Memory(_) => None,
        }
    }

    /// Reports progress to the caller, as the message of a `working` status.
    ///
    /// The message is not added to the task's history. It is dropped if the agent is being called
    /// as a tool.
    pub async fn working(&self, message: impl Into<Message>) {
        if let Outlet::Log(output) = &self.inner.outlet {
            let sending = output.working(message.into(), self.update_metadata.clone());
            self.journal.track_work(Activity::Work, sending).await;
        }
    }

    /// Adds a whole artifact, or replaces the one with its id.
    pub async fn artifact(&self, artifact: Artifact) {
        self.write(artifact, Chunk::Whole).await;
    }

    /// Adds `part` to the artifact `id`, and starts that artifact if it does not exist.
    ///
    /// With a database this does not wait for the disk, and chunks of text that arrive during one
    /// commit reach the caller as one.
    pub async fn chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), Chunk::Next)
            .await;
    }

    /// Adds `part` to the artifact `id`, and marks that artifact as complete.
    pub async fn last_chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), Chunk::Last)
            .await;
    }

    async fn write(&self, chunk: Artifact, kind: Chunk) {
        match &self.inner.outlet {
            Outlet::Log(output) => {
                let sending = output.artifact(chunk, kind, self.update_metadata.clone());
                self.journal.track_work(Activity::Work, sending).await
            }
            Outlet::Memory(task) => {
                task.lock().add_artifact(chunk, kind.may_append());
                tokio::task::consume_budget().await;
            }
        }
    }

    /// Sends a chunk that no replay produces again, such as a piece of a model's reply.
    pub(crate) async fn write_fresh(&self, chunk: Artifact, kind: Chunk) {
        if let Outlet::Log(output) = &self.inner.outlet {
            let sending = output.fresh_artifact(chunk, kind, self.update_metadata.clone());
            self.journal.track_work(Activity::Work, sending).await;
        }
    }

    /// Sends the artifact that `make` returns, unless some run has sent one with this id.
    pub(crate) fn write_once(&self, id: &str, make: impl FnOnce() -> Option<Artifact>) {
        if let Some(output) = self.output() {
            output.artifact_once(id, make);
        }
    }

    /// Returns the result of an agent that is called as a tool: the text and the files of all that
    /// it has sent, and of its `reply`.
    pub(crate) fn output_of(&self, reply: Reply) -> tool::Output {
        let mut task = match &self.inner.outlet {
            Outlet::Memory(task) => task.lock().clone(),
            Outlet::Log(_) => self.inner.record.task.clone(),
        };
        let output = reply.into_final_output();
        for artifact in output.artifacts {
            task.add_artifact(artifact, Chunk::Whole.may_append());
        }
        task.status.message = output.message;
        let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
        let mut output = tool::Output::from(task.text());
        for file in parts.filter_map(Part::to_file) {
            output = output.with(file);
        }
        output
    }

    /// Runs `work` as the outermost call of the task's journal. A reply that fails the task runs
    /// the undos, as an error does.
    pub(crate) async fn supervise_work(
        &self,
        work: impl Future<Output = Result<Reply, ToolError>>,
    ) -> Ending<Reply> {
        // A failing reply is passed to the journal as an error, and kept here to be restored.
        let failing_reply = Mutex::new(None);
        let guarded = async {
            let reply = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(reply)) => reply,
                Ok(Err(mut error)) => {
                    self.mask(&mut error);
                    return Err(error);
                }
                Err(panic) => return Err(self.panicked(panic_message(&*panic))),
            };
            let Some(reason) = reply.failure().map(Message::text) else {
                return Ok(reply);
            };
            *failing_reply.lock() = Some(reply);
            Err(ToolError::new(reason))
        };

        let ending = self
            .supervise(self.scope().agent(), &self.inner.stop, pin!(Some(guarded)))
            .await;
        match (ending, failing_reply.lock().take()) {
            (Ending::Failed(error), Some(reply)) => {
                Ending::Done(reply.failing_with(error.message()))
            }
            (ending, _) => ending,
        }
    }

    /// Masks an error of the task's own code, if it is not meant for the caller.
    pub(crate) fn mask(&self, error: &mut ToolError) {
        let what = format!("the agent {}", quoted(self.scope().agent()));
        self.tools().mask(&what, error);
    }

    /// Returns the error for a panic of the task's own code.
    pub(super) fn panicked(&self, message: &str) -> ToolError {
        let mut error = ToolError::panicked("the agent", message);
        self.mask(&mut error);
        error
    }

    /// Returns the context for a call that may hand the files of the task's message to an agent.
    pub(crate) fn with_files(&self) -> Context {
        let mut cx = self.inner.cx.clone();
        let files = self.message().parts.iter().filter_map(Part::to_handed_file);
        cx.delegation.files = Some(files.collect());
        cx
    }

    /// Returns the context for a tool that is the whole work of the task.
    pub(crate) fn for_tool(&self) -> Context {
        self.inner
            .cx
            .clone()
            .with_cancellation(self.inner.stop.clone())
    }

    pub(crate) fn scope(&self) -> &Scope {
        self.inner.record.scope()
    }

    /// Returns the progress of a model's run, if the task was stored in format version 1.
    pub(crate) fn imported_checkpoint(&self) -> Option<&Value> {
        self.inner.record.checkpoint.as_deref()
    }

    /// Abandons the run as if the process had crashed, so that the task is taken over later. It
    /// does nothing unless the store is durable.
    pub(crate) fn abandon(&self) {
        if let Outlet::Log(output) = &self.inner.outlet
            && output.writer.runtime.store.is_durable()
        {
            output.writer.abandon();
        }
    }

    pub(crate) fn is_streaming(&self) -> bool {
        self.inner.origin.is_streaming
    }
}

impl std::ops::Deref for TaskContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.inner.cx
    }
}

impl std::fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TaskContext")
            .field("id", &self.id())
            .field("scope", self.scope())
            .finish_non_exhaustive()
    }
}
