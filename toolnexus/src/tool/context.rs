//! The context of a call: its caller, its cancellation, its progress and its journal.
//!
//! A tool reaches everything outside itself through this one value, so the same code runs under
//! MCP, A2A, the model loop and a unit test. The methods for steps, questions, timers and signals
//! are in the files of those names.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::delegation::Delegation;
use super::journal::{Carrier, Journal, Log, OnWait, TaskNeed, Waits};
use super::{
    CallDetails, Capabilities, Output, Requester, ResourceUpdate, Suspension, ToolError, Unanswered,
};
use crate::auth::Caller;

/// The context of one call: who is calling, cancellation, progress, questions and durable steps.
///
/// A function with [`#[tool]`](macro@crate::tool) takes it as a parameter, and
/// [`Tool::call`](crate::Tool::call) is given one.
///
/// | To | Use |
/// |---|---|
/// | learn who is calling | [`caller`](Self::caller), [`task_id`](Self::task_id) |
/// | stop early | [`is_cancelled`](Self::is_cancelled), [`cancelled`](Self::cancelled) |
/// | notify the caller | [`progress`](Self::progress), [`log`](Self::log) |
/// | do something once, and perhaps undo it | [`step`](Self::step) |
/// | call another tool once | [`call`](Self::call) |
/// | ask a person | [`approval`](Self::approval), [`approve`](Self::approve), [`ask`](Self::ask) |
/// | learn who has approved | [`approvals`](Self::approvals) |
/// | ask an MCP client | [`sample`](Self::sample), [`roots`](Self::roots) |
/// | wait for a time or an event | [`sleep`](Self::sleep), [`signal`](Self::signal) |
///
/// # Example
///
/// ```
/// use toolnexus::{Context, Outcome, ToolError, Toolkit, json, tool};
/// # async fn reserve(_: &str, _: u8) -> Result<String, ToolError> { Ok("table 7".into()) }
/// # async fn release(_: &str) -> Result<(), ToolError> { Ok(()) }
///
/// /// Book a table.
/// #[tool]
/// async fn book(seats: u8, cx: Context) -> Result<String, ToolError> {
///     // The step runs once, and a replay gets its recorded result.
///     let table = cx
///         .step("reserve", |step| async move { reserve(step.key(), seats).await })
///         .undo(|table: String| async move { release(&table).await })
///         .await?;
///
///     // The first run stops here. If the person declines, the undo runs.
///     cx.approval(format!("Book {table}?")).await?;
///     Ok(format!("booked {table}"))
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let toolkit = Toolkit::builder().function(book).build().await?;
///     let arguments = json!({ "seats": 4 });
///
///     let outcome = toolkit.execute("book", arguments.clone()).await;
///     let Outcome::Suspended(mut suspension) = outcome else {
///         panic!("the tool asks first");
///     };
///     suspension.answer(suspension.request().approve())?;
///
///     let cx = Context::default().resuming(suspension);
///     let outcome = toolkit.execute_with("book", arguments, cx).await;
///     assert_eq!(outcome.text(), "booked table 7");
///     Ok(())
/// }
/// ```
///
/// # Suspension and replay
///
/// A question, a timer or a signal suspends the call, which drops the tool's future. Once the wait
/// is over, **the tool runs again from its first line**. That is a replay. The call's journal
/// records the result of each step, nested call, question, timer and signal, and a replay is given
/// those results.
///
/// ## What the framework guarantees
///
/// - A step or a nested call that has ended never runs again. Its error is recorded like its
///   result.
/// - One that a crash has cut off runs again only if it is declared safe to repeat. Otherwise it
///   fails with [`ErrorKind::OutcomeUnknown`].
/// - A replay is given the results in the order of the first run, so `join!` and `select!` take the
///   same branches.
/// - An unanswered question suspends the call, whatever the tool does with [`Unanswered::Pending`].
///   No new step or nested call starts in that run.
/// - If the call fails, panics, times out or is cancelled, the
///   [undo](crate::durable::StepFuture::undo) of each finished step runs at least once, latest
///   first. For a suspended call that is not a task, this needs [`Suspension::cancel`].
///
/// Only the journal of a task in a database outlives a crash.
///
/// ## What the tool must do
///
/// 1. Put each effect that a replay could repeat in a step or a nested call. All other code runs
///    again.
/// 2. Compute each value that varies, such as the time, a random id or a lookup, in a step if a
///    later argument, prompt or branch depends on it.
/// 3. Use the same prompt on each run. An answer counts only for the exact question that it was
///    given to, and a replay that asks another in its place may fail the call.
/// 4. Wait through the context. A run stops once it waits only for questions, timers and signals,
///    and any other future beside them is dropped. So `tokio::time::timeout` around a signal never
///    fires: use `within`, or `select!` with [`sleep`](Self::sleep).
/// 5. Let each step finish. If its future is dropped, as by a timeout or `select!`, its outcome is
///    unknown and its undo cannot run.
/// 6. Not ask, wait, call a tool or start a step within the body of a step, since a replay skips
///    that body. Doing so fails the call.
/// 7. Give concurrent steps different names. The uses of one name are matched in order.
///
/// The module [`durable`](crate::durable) has an example with signals, and the page
/// `docs/reference/durable.md` lists what happens when a replay differs from the first run.
///
/// # Cancellation and timeouts
///
/// The [`cancellation`](Self::cancellation) token is cancelled when the caller cancels or drops the
/// call, and when the tool's timeout expires. The future of an async tool is dropped then, so it
/// need not check. A tool that is not async, and any thread or task that a tool starts, must check
/// the token. A suspension does not cancel the token.
///
/// The timeout applies to each run, and does not count the time for which the call is suspended.
///
/// # Clones and concurrency
///
/// Clones are cheap, can be sent to other threads, and share the call's journal and token. Steps,
/// nested calls and waits may run concurrently, as with `join!`. Await each task that you spawn
/// with a clone: once the call has ended, a new step fails, and a nested call is not recorded.
///
/// # Making a context
///
/// The framework makes the context for each call from a client or a model. For a call from your own
/// code, start from `Context::default()`, which is the anonymous caller, add what you need with
/// methods such as [`with_caller`](Self::with_caller), and pass it to
/// [`Toolkit::execute_with`](crate::Toolkit::execute_with). Use a new one for each call.
///
/// A test can also pass `Context::default()` straight to a tool's function. Steps then simply run,
/// and sleeps wait in the process. No undo runs, questions stay pending, and signals and nested
/// calls fail.
///
/// [`ErrorKind::OutcomeUnknown`]: crate::ErrorKind::OutcomeUnknown
#[derive(Clone, Default)]
pub struct Context {
    caller: Caller,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) requester: Requester,
    pub(crate) delegation: Delegation,
    /// The channel that announces the URIs of resources whose content has changed.
    pub(crate) resource_updates: Option<broadcast::Sender<ResourceUpdate>>,
    /// The call that an approver is shown, if it has been kept.
    pub(crate) details: Option<Arc<CallDetails>>,
    /// Whether a server's result goes straight to an MCP client, so that it need not be parsed.
    /// The MCP server sets this, and the toolkit clears it if anything there may read the result.
    #[cfg(feature = "client")]
    pub(crate) passes_result_on: bool,
    pub(crate) journal: Journal,
}

/// A progress report of a running call, from [`Context::progress`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The amount of work done so far, in any unit. It should grow with each report.
    pub done: f64,
    /// The total amount of work, if it is known.
    pub total: Option<f64>,
    /// A description of the current work. It may be empty.
    pub message: String,
    /// True if the call has become a task on the MCP server behind the tool.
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
            details: None,
            #[cfg(feature = "client")]
            passes_result_on: false,
            journal,
        }
    }

    pub(crate) fn with_journal(self, journal: Journal) -> Self {
        Self { journal, ..self }
    }

    /// Prepares a context for a new call, so that two calls never share a run by accident. The
    /// context of a running call keeps its journal.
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

    /// Returns the token for a call that is made with this context. An undo gets a new token,
    /// because the cancellation that stopped its call must not stop the undo too.
    pub(crate) fn cancellation_for_call(&self) -> CancellationToken {
        if self.journal.is_undoing() {
            CancellationToken::new()
        } else {
            self.cancellation.clone()
        }
    }

    /// Sets who is calling. The default is the anonymous caller.
    #[must_use]
    pub fn with_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Sets the token that cancels the call.
    #[must_use]
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        Self {
            cancellation: token,
            ..self
        }
    }

    /// Sets the callback that receives the tool's progress reports. It must not block. By default
    /// the reports are discarded.
    #[must_use]
    pub fn with_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self {
            on_progress: Some(Arc::new(callback)),
            ..self
        }
    }

    #[cfg(feature = "client")]
    pub(crate) fn passing_result_on(self, passes_result_on: bool) -> Self {
        Self {
            passes_result_on,
            ..self
        }
    }

    /// Declares that nobody can answer a question, so that MCP servers are not invited to ask one.
    /// [`can_ask`](Self::can_ask) then returns false.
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

    /// Resumes a suspended call. Call the same tool with the same arguments and the returned
    /// context.
    #[must_use]
    pub fn resuming(self, suspension: Suspension) -> Self {
        let log = Log::new(Carrier::Caller, suspension.into_journal());
        self.with_journal(Journal::new(log))
    }

    /// Returns the id of the task that this call is part of, or `None` outside a task.
    pub fn task_id(&self) -> Option<&str> {
        self.journal.log().task().map(|task| task.task_id())
    }

    /// Returns who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Returns true if the call has been cancelled or has timed out.
    ///
    /// The future of an async tool is dropped at that point. A tool that is not async keeps running
    /// on its thread, so it should check this regularly.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled or times out.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Returns the token behind [`is_cancelled`](Self::is_cancelled), to pass to work that runs on
    /// another thread or task.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Reports progress to the caller. It does nothing if the caller has not asked for reports.
    ///
    /// `done` is in any unit, and should grow with each report. `total` is in the same unit.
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

    /// Has `edit` change each report before it reaches the progress callback.
    #[cfg(feature = "client")]
    pub(crate) fn edit_progress(&mut self, edit: impl Fn(&mut Progress) + Send + Sync + 'static) {
        if let Some(send) = self.on_progress.take() {
            self.on_progress = Some(Arc::new(move |mut progress| {
                edit(&mut progress);
                send(progress);
            }));
        }
    }

    /// Passes a report to the progress callback, if there is one.
    pub(crate) fn report(&self, progress: Progress) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(progress);
        }
    }

    /// Turns the call into a task, if the caller is an MCP client of revision 2026-07-28 or later.
    ///
    /// The tool is replayed inside the new task, with its journal so far. A client that does not
    /// support tasks gets the protocol's error. Inside a task, and for any other caller, this does
    /// nothing.
    ///
    /// # Errors
    ///
    /// Returns [`Unanswered::Pending`] if the call has yet to become a task. Pass it on with `?`.
    pub fn require_task(&self) -> Result<(), Unanswered> {
        if !self.requester.is_outside_task {
            return Ok(());
        }
        Err(self
            .journal
            .open(&Waits::for_task(TaskNeed::VisibleToCaller)))
    }

    /// Calls another tool as the same caller, and records the result. A replay gets the recorded
    /// result, and does not call the tool again.
    ///
    /// The nested call passes the toolkit's access rules, hooks and approval rules like any other.
    /// Its progress is reported as this call's, and if it suspends, this call suspends with it.
    ///
    /// # Errors
    ///
    /// - Returns the error of the nested call, including an unknown name or a refusal.
    /// - Returns [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown) if a crash has cut the nested
    ///   call off, unless its tool is read-only, idempotent or durable.
    /// - Fails if no [`Toolkit`](crate::Toolkit) has made this context, since it then has no tools.
    ///
    /// These mistakes fail the whole call, whatever the tool does next:
    ///
    /// - This method is used within the body of a step.
    /// - A replay calls a tool that is neither read-only nor idempotent with other arguments than
    ///   before. The error names both.
    /// - A replay needs a result that was too large for the limit `journalBytes`.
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
