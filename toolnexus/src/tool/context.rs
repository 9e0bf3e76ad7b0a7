//! What a running tool knows of its call, and how it reaches the caller.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::delegation::Delegation;
use super::journal::{Carrier, Journal, Log, OnWait, TaskNeed, Waits};
use super::{Capabilities, Output, Requester, Suspension, ToolError, Unanswered};
use crate::auth::Caller;

/// One call's link to its caller and to its journal: who is calling, cancellation, progress,
/// questions and steps.
///
/// Take it as a parameter of a tool. `Context::default()` is an anonymous call in which a step
/// simply runs, so a tool can be tested as a plain function. Use a new one for each call.
///
/// # A call that waits runs again
///
/// A question, a timer or a signal suspends the call, and once the wait is over **the tool runs
/// again from its first line**. That is a replay. Whatever it did through this context is in its
/// journal, and is not done again:
///
/// | To | Use |
/// |---|---|
/// | do something once, and perhaps undo it | [`step`](Self::step) |
/// | call another tool once | [`call`](Self::call) |
/// | ask a person | [`approval`](Self::approval), [`approve`](Self::approve), [`ask`](Self::ask) |
/// | wait for a time or an event | [`sleep`](Self::sleep), [`signal`](Self::signal) |
///
/// All other code runs again. So put each effect in a step, and also each value that differs
/// between runs, such as the time or a new id. Ask the same words on each run: an answer counts
/// only for the very question it was given to. The module [`durable`](crate::durable) has the whole
/// contract.
#[derive(Clone, Default)]
pub struct Context {
    caller: Caller,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) requester: Requester,
    pub(crate) delegation: Delegation,
    /// Takes the URIs of resources whose content has changed.
    pub(crate) resource_updates: Option<broadcast::Sender<Arc<str>>>,
    pub(crate) journal: Journal,
}

/// How far a call has come.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Work done so far, in any unit. It should grow with each report.
    pub done: f64,
    /// All the work, if known.
    pub total: Option<f64>,
    /// What is going on. It may be empty.
    pub message: String,
    /// The call has become a task on the server behind the tool.
    pub(crate) is_from_mcp_task: bool,
}

impl Context {
    pub(crate) fn new(caller: Caller, cancellation: CancellationToken, journal: Journal) -> Self {
        Self {
            caller,
            cancellation,
            on_progress: None,
            requester: Requester::default(),
            delegation: Delegation::default(),
            resource_updates: None,
            journal,
        }
    }

    pub(crate) fn with_journal(self, journal: Journal) -> Self {
        Self { journal, ..self }
    }

    /// Gives a context that comes from outside a run of its own, unless it is that of a running
    /// call.
    pub(crate) fn for_new_call(self, arguments: &Value) -> Self {
        let cancellation = self.cancellation_for_call();
        let journal = self.journal.for_new_call();
        journal.note_arguments(arguments);
        Self {
            cancellation,
            journal,
            ..self
        }
    }

    /// The token for a call that is made with this context. What has stopped a call must not stop
    /// its undos.
    pub(crate) fn cancellation_for_call(&self) -> CancellationToken {
        if self.journal.is_undoing() {
            CancellationToken::new()
        } else {
            self.cancellation.clone()
        }
    }

    /// Sets who is calling.
    #[must_use]
    pub fn with_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Lets `token` cancel the call.
    #[must_use]
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        Self {
            cancellation: token,
            ..self
        }
    }

    /// Receives the tool's progress reports. The callback must not block.
    #[must_use]
    pub fn with_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self {
            on_progress: Some(Arc::new(callback)),
            ..self
        }
    }

    /// Says that nobody can answer a question, so MCP servers are not invited to ask one.
    #[must_use]
    pub fn unattended(self) -> Self {
        Self {
            requester: Requester {
                capabilities: Capabilities::default(),
                ..self.requester
            },
            ..self
        }
    }

    /// Continues a suspended call. Make that call again with the same arguments.
    #[must_use]
    pub fn resuming(self, suspension: Suspension) -> Self {
        self.with_journal(Journal::new(Log::new(
            Carrier::Caller,
            suspension.into_journal(),
        )))
    }

    /// The id of the task that this call is part of, if it is part of one.
    pub fn task_id(&self) -> Option<&str> {
        self.journal.log().task().map(|task| task.task_id())
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether the caller has given up or the time has run out.
    ///
    /// An async tool is simply dropped at that point. A sync tool must look.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// The token behind [`is_cancelled`](Self::is_cancelled), to hand to work started elsewhere.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Tells the caller how far the work has come, if they want to know.
    pub fn progress(&self, done: impl Into<f64>, total: Option<f64>, message: impl Into<String>) {
        if self.on_progress.is_some() {
            self.report(Progress {
                done: done.into(),
                total,
                message: message.into(),
                is_from_mcp_task: false,
            });
        }
    }

    pub(crate) fn report(&self, progress: Progress) {
        if let Some(report) = &self.on_progress {
            report(progress);
        }
    }

    /// Goes on only as a task, where the caller is an MCP client of 2026-07-28 or later.
    ///
    /// The tool runs again inside the new task, with its journal so far. A client that cannot
    /// follow a task gets the protocol's error. For any other caller this does nothing.
    pub fn require_task(&self) -> Result<(), Unanswered> {
        if !self.requester.is_outside_task {
            return Ok(());
        }
        Err(self.journal.open(&Waits::for_task(TaskNeed::Followed)))
    }

    /// Calls another tool as the same caller, once: a replay gets the recorded result.
    ///
    /// The call takes the path of every call, with its access rules, hooks and approvals. Its
    /// progress is this call's, and if it waits, this call waits with it.
    ///
    /// # Errors
    ///
    /// The tool's error. A call that a crash has cut off gives the kind
    /// [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown), unless its tool is read-only,
    /// idempotent or durable. It also fails in a context that no [`Toolkit`](crate::Toolkit) has
    /// made.
    ///
    /// If a replay calls a tool that is neither read-only nor idempotent with other arguments than
    /// before, the whole call fails, and its error names both.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<Output, ToolError> {
        let tools = self
            .journal
            .tools()
            .ok_or("this context has no tools to call, since no toolkit has made it")?;
        self.call_nested(tools.target(name), arguments, OnWait::Block)
            .await
            .into_result()
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("caller", &self.caller)
            .finish_non_exhaustive()
    }
}
