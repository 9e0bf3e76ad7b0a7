//! What a handler knows of its task, and how it reports on it.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::output::{Chunk, Output};
use super::{Origin, Reply};
use crate::auth::Scope;
use crate::support::error::panic_message;
use crate::tasks::model::TaskRecord;
use crate::tool::journal::{Activity, Ending, OnWait, Tools as _};
use crate::tool::{self, Context, ErrorKind, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Artifact, Message, Part, Task};

/// One task, as its handler sees it.
///
/// It dereferences to a [`Context`], which has the caller, cancellation, progress, questions,
/// steps, timers and signals. A question makes the task `input-required`, and the answer **runs the
/// handler again from its first line**. That replay sends nothing twice, and repeats no
/// [step](Context::step) and no [call](Self::call). Any other effect is the handler's own to guard.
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
pub struct TaskContext(Arc<Inner>);

struct Inner {
    cx: Context,
    /// Cancels the work. The token of `cx` follows it once the handler has come to all that it must
    /// undo.
    stop: CancellationToken,
    outlet: Outlet,
    record: Arc<TaskRecord>,
    origin: Arc<Origin>,
    /// The origin's toolkit, tied to this task.
    toolkit: OnceLock<Toolkit>,
}

/// Where the handler's reports go.
enum Outlet {
    Log(Arc<Output>),
    /// The agent is being called as a tool. Its result is made of what its last run sent.
    Memory(Box<Mutex<Task>>),
}

impl TaskContext {
    pub(super) fn new(
        cx: Context,
        output: Arc<Output>,
        record: Arc<TaskRecord>,
        origin: Arc<Origin>,
    ) -> Self {
        let stop = cx.cancellation().clone();
        let cx = cx.with_cancellation(output.writer.halt.child_token());
        Self(Arc::new(Inner {
            cx,
            stop,
            outlet: Outlet::Log(output),
            record,
            origin,
            toolkit: OnceLock::new(),
        }))
    }

    /// The context of an agent that does the work of the call `cx`, with no task of its own in any
    /// store.
    pub(crate) fn within_call(cx: Context, origin: Origin, message: Message) -> Self {
        // Its ids are the same on each run, like those of a task.
        let message = message.in_context(cx.journal.derive("context", 16));
        let mut record = TaskRecord::submitted(origin.scope.clone(), message, Map::new());
        record.task.id = cx.journal.derive("task", 16);
        record.task.history[0].task_id = Some(record.task.id.clone());
        let record = Arc::new(record);
        let outlet = Outlet::Memory(Box::new(Mutex::new(record.task.clone())));
        let stop = cx.cancellation().clone();
        Self(Arc::new(Inner {
            cx,
            stop,
            outlet,
            record,
            origin: Arc::new(origin),
            toolkit: OnceLock::new(),
        }))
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
        self.history()
            .first()
            .expect("a task starts with a message")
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

    /// The tenant that the request named. The name is the caller's choice, so check it against
    /// them.
    pub fn tenant(&self) -> Option<&str> {
        self.scope().tenant()
    }

    /// A parameter of the route that led to the agent.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.0
            .origin
            .params
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    /// The agent's extensions that the request turned on.
    pub fn extensions(&self) -> &[String] {
        &self.0.origin.extensions
    }

    /// The agent's own tools and skills. A run of the model loop over them can be
    /// [part of this task](crate::llm::Run::part_of).
    pub fn toolkit(&self) -> &Toolkit {
        self.0
            .toolkit
            .get_or_init(|| self.tools().for_task(self.0.cx.clone()))
    }

    /// The agent's toolkit, with no tie to this task.
    pub(crate) fn tools(&self) -> &Toolkit {
        &self.0.origin.toolkit
    }

    /// Calls one of the agent's tools as the task's caller, once: a replay gets the recorded
    /// result. The tool's progress and its questions become the task's.
    ///
    /// # Errors
    ///
    /// Those of [`Context::call`]. In a handler that is not durable, a call that waits also returns
    /// [`Unanswered::Pending`](crate::Unanswered::Pending), once the calls and steps beside it have
    /// ended. The task suspends whatever the handler does with that, and begins no further call
    /// until its next run.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<tool::Output, ToolError> {
        let mut cx = self.0.cx.clone();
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

    /// Tells the caller what is going on.
    pub async fn working(&self, message: impl Into<Message>) {
        if let Outlet::Log(output) = &self.0.outlet {
            self.journal
                .busy(Activity::Work, output.working(message.into()))
                .await;
        }
    }

    /// Adds a whole artifact, or replaces the one with its id.
    pub async fn artifact(&self, artifact: Artifact) {
        self.write(artifact, Chunk::Whole).await;
    }

    /// Starts or continues the artifact `id`. With a database it does not wait for the disk, and
    /// chunks of text that arrive during one commit reach the caller as one.
    pub async fn chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), Chunk::Next)
            .await;
    }

    /// Ends the artifact `id`.
    pub async fn last_chunk(&self, id: &str, part: impl Into<Part>) {
        self.write(Artifact::new(part).with_id(id), Chunk::Last)
            .await;
    }

    async fn write(&self, chunk: Artifact, kind: Chunk) {
        match &self.0.outlet {
            Outlet::Log(output) => {
                self.journal
                    .busy(Activity::Work, output.artifact(chunk, kind))
                    .await
            }
            Outlet::Memory(task) => {
                task.lock().add_artifact(chunk, kind.may_append());
                tokio::task::consume_budget().await;
            }
        }
    }

    /// Sends a chunk that no replay makes again, such as a piece of a model's reply.
    pub(crate) async fn write_fresh(&self, chunk: Artifact, kind: Chunk) {
        if let Outlet::Log(output) = &self.0.outlet {
            self.journal
                .busy(Activity::Work, output.fresh_artifact(chunk, kind))
                .await;
        }
    }

    /// The text of all that an agent which is called as a tool has sent, and of its `reply`.
    pub(crate) fn text_of(&self, reply: Reply) -> String {
        let mut task = match &self.0.outlet {
            Outlet::Memory(task) => task.lock().clone(),
            Outlet::Log(_) => self.0.record.task.clone(),
        };
        let (artifacts, _, message) = reply.into_parts();
        for artifact in artifacts {
            task.add_artifact(artifact, false);
        }
        task.status.message = message;
        task.text()
    }

    /// Runs `work` as the outermost call of the task's journal. A reply that fails the task runs
    /// the undos, as an error does.
    pub(crate) async fn supervise_work(
        &self,
        work: impl Future<Output = Result<Reply, ToolError>>,
    ) -> Ending<Reply> {
        let failing = Mutex::new(None);
        let guarded = async {
            let reply = AssertUnwindSafe(work)
                .catch_unwind()
                .await
                .unwrap_or_else(|panic| {
                    Err(ToolError::of(
                        ErrorKind::Panic,
                        format!("the agent panicked: {}", panic_message(&*panic)),
                    ))
                })?;
            let Some(reason) = reply.failure().map(Message::text) else {
                return Ok(reply);
            };
            *failing.lock() = Some(reply);
            Err(ToolError::new(reason))
        };
        let ending = self
            .supervise(self.scope().agent(), &self.0.stop, pin!(Some(guarded)))
            .await;
        match (ending, failing.lock().take()) {
            (Ending::Failed(error), Some(reply)) => {
                Ending::Done(reply.failing_with(error.message()))
            }
            (ending, _) => ending,
        }
    }

    /// The context for a tool that is the whole work of the task.
    pub(crate) fn for_tool(&self) -> Context {
        self.0.cx.clone().with_cancellation(self.0.stop.clone())
    }

    pub(crate) fn scope(&self) -> &Scope {
        self.0.record.scope()
    }

    /// Where a model's run had come to when format version 1 last saved it.
    pub(crate) fn imported_checkpoint(&self) -> Option<&Value> {
        self.0.record.checkpoint.as_deref()
    }

    /// Gives the run up as if the process had ended, so that another takes over, if the store
    /// allows that.
    pub(crate) fn abandon(&self) {
        if let Outlet::Log(output) = &self.0.outlet
            && output.writer.runtime.store.is_durable()
        {
            output.writer.abandon();
        }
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
        f.debug_struct("TaskContext")
            .field("id", &self.id())
            .field("scope", self.scope())
            .finish_non_exhaustive()
    }
}
