//! One run of a task, from taking a running slot until the task ends or has to wait.
//!
//! A run executes the task's code once, or several times. Each execution is called a *pass* here.
//! To the journal, each pass is one run of a call.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::{BoxFuture, try_join};
use tokio::task::coop::unconstrained;

use super::closing::{Outcome, Pass};
use super::history::History;
use super::leases::LeaseGuard;
use super::output::Output;
use super::progress::LatestProgress;
use super::reply::Visibility;
use super::takeover::CUT_OFF;
use super::writer::Writer;
use super::{Origin, Reply, Runtime, TaskContext};
use crate::auth::RequestHeaders;
use crate::support::budget::Reservation;
use crate::support::cpu::paced;
use crate::support::error::{StoreError, panic_message};
use crate::support::messages::one_line;
use crate::support::{memory, trace};
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::Job;
use crate::tool::journal::{Carrier, Ending, Journal, Log};
use crate::tool::{Context, without_quoted_arguments};
use crate::toolkit::Metric;
use crate::wire::a2a::{Message, TaskState};

/// How much of the reason for a task's failure is logged.
const MAX_LOGGED_CHARS: usize = 500;

/// A task that this process is running, or is about to run.
pub(super) struct Run {
    lease: LeaseGuard,
    writer: Arc<Writer>,
    /// The task as it was when the run began.
    record: Arc<TaskRecord>,
    origin: Arc<Origin>,
    first_start: PassStart,
}

/// The events with which a run has closed, if its caller waits and the log has got no others since
/// the run began. They spare that caller a read of the store.
pub(super) type OnlyEvents = Option<Vec<Event>>;

/// Why a pass over the task's code begins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PassStart {
    /// The task has never run.
    New,
    /// The task has never run, but had a slot from the start and was stored as `working`.
    NewWithSlot,
    /// An answer, a signal, a timer or a stop has ended the task's wait.
    AfterWait,
    /// An earlier run was interrupted, and this process has taken the task over.
    AfterCrash,
    /// An earlier pass of this run has asked for another.
    AfterPass,
}

impl PassStart {
    fn is_new(self) -> bool {
        matches!(self, Self::New | Self::NewWithSlot)
    }

    /// Returns the start of a run's first pass.
    fn of(record: &TaskRecord) -> Self {
        if record.task().state() == TaskState::Submitted {
            Self::New
        } else if record.is_queued() {
            Self::AfterWait
        } else {
            Self::AfterCrash
        }
    }
}

impl Runtime {
    /// Prepares a run and holds its lease. Nothing executes until [`Run::finish`] is awaited.
    pub(super) fn begin_run(self: &Arc<Self>, record: Arc<TaskRecord>, origin: Origin) -> Run {
        let may_restart =
            self.store.is_durable() && origin.worker.may_restart(&record, &origin.toolkit);
        let writer = Arc::new(Writer::new(self, &record, may_restart));
        let lease = self.hold_lease(Job::run(&record.task().id), writer.halt.clone());
        Run {
            lease,
            writer,
            first_start: PassStart::of(&record),
            record,
            origin: Arc::new(origin),
        }
    }
}

impl Run {
    /// Gives the run of a new task the slot with which that task was stored as `working`.
    ///
    /// Unless the store `has_confirmed` that, the run first commits its start as any other does. It
    /// ends there if the task does not exist.
    pub(super) fn give_slot(&mut self, slot: Reservation, has_confirmed: bool) {
        self.writer.slot.hold(slot);
        self.first_start = if has_confirmed {
            PassStart::NewWithSlot
        } else {
            PassStart::New
        };
    }

    /// Runs the task until it ends or waits, or until this run is halted.
    ///
    /// The future is large. Behind a pointer it is compiled once, and is never copied.
    pub(super) fn finish(self) -> BoxFuture<'static, OnlyEvents> {
        Box::pin(self.finish_in_span())
    }

    async fn finish_in_span(self) -> OnlyEvents {
        let writer = self.writer.clone();
        let finishing = pin!(async {
            let account = writer.scope.account_name();
            let ended = {
                let passes = pin!(self.run_passes());
                let passes = pin!(writer.runtime.memory.scope(account.clone(), passes));
                writer
                    .halt
                    .run_until_cancelled(paced(account, passes))
                    .await
            };
            let failure = match ended {
                Some(Ok(events)) => {
                    self.announce_end().await;
                    return events;
                }
                Some(Err(error)) => {
                    tracing::error!("the task {} could not be stored: {error}", writer.id);
                    "the task's progress could not be stored"
                }
                None if self.has_found_no_task() => {
                    Box::pin(writer.runtime.forget_headers(&writer.id)).await;
                    return None;
                }
                // Unless a shutdown has halted the run, someone else has ended or taken the task.
                None if writer.is_lost() || !writer.runtime.halted.is_cancelled() => return None,
                None if writer.runtime.store.is_durable() => CUT_OFF,
                None => "the server stopped before the task was done",
            };
            writer.halt.cancel();
            Box::pin(self.hand_over_or_fail(failure)).await;
            None
        });
        let agent = writer.scope.agent();
        trace::invoke_agent(agent, &writer.id, &writer.context_id, finishing).await
    }

    /// Whether the start of a new task could not be committed, although nobody else has written.
    fn has_found_no_task(&self) -> bool {
        self.first_start == PassStart::New && self.writer.is_lost() && self.writer.version() == 0
    }

    /// Waits for a running slot, and makes passes until the outcome of one is stored.
    async fn run_passes(&self) -> Result<OnlyEvents, StoreError> {
        let Self { writer, record, .. } = self;
        let caller = &self.origin.caller;
        if writer.may_restart {
            Box::pin(writer.runtime.keep_headers(&writer.id, caller)).await;
        }
        let _slot = writer.slot.acquire().await;
        let mut start = self.first_start;
        loop {
            let history = match writer.version() {
                0 => History::before_log(record),
                version => Box::pin(writer.runtime.history(record, version)).await?,
            };
            let pass = self.pass(history, start).await?;
            if writer.halt.is_cancelled() {
                // The code may have returned because of the halt, so that is not its result.
                return std::future::pending().await;
            }

            // Each attempt chooses its events again, because the conflict that failed the last one
            // may have been a signal or a cancellation.
            while let Some(events) = pass.closing_events(writer) {
                if let Some(Event(Change::Waiting(waiting))) = events.first() {
                    let listing = writer
                        .runtime
                        .list_approvals(&writer.scope, &writer.id, waiting);
                    Box::pin(listing).await?;
                    Box::pin(writer.runtime.keep_headers(&writer.id, caller)).await;
                }
                if writer.append(&events, pass.journal.log()).await? {
                    self.after_closing(&events);
                    let are_only = writer.version() == record.version() + events.len() as u64;
                    return Ok((are_only && self.origin.caller_waits).then(|| events.into_owned()));
                }
                if writer.is_lost() {
                    // Losing the task has cancelled `halt`, so `finish` drops this future.
                    return std::future::pending().await;
                }
            }
            start = PassStart::AfterPass;
        }
    }

    /// Executes the task's code once, replaying `history`, while the writer stores its events.
    async fn pass(&self, history: History, start: PassStart) -> Result<Pass, StoreError> {
        let Self {
            writer,
            record,
            origin,
            ..
        } = self;
        let runtime = &writer.runtime;
        let log = Log::new(Carrier::Task(writer.clone()), history.journal);
        log.set_limit(runtime.limits.journal_bytes);
        let journal = Journal::new(log.clone());

        let cancellation = writer.begin_pass();
        let stop = writer.stop();
        if let Some(stop) = &stop {
            journal.interrupt(stop.to_error());
        }
        match start {
            PassStart::New => {
                writer.push(writer.status(TaskState::Working, None));
            }
            PassStart::AfterWait => {
                writer.push(Change::Resumed);
            }
            PassStart::NewWithSlot | PassStart::AfterCrash | PassStart::AfterPass => {}
        }

        let follows_crash = start == PassStart::AfterCrash;
        let output = Arc::new(Output::new(
            writer.clone(),
            journal.clone(),
            history.sent,
            record,
            follows_crash,
        ));
        let mut cx = Context::new(origin.caller.clone(), cancellation, journal.clone());
        cx.delegation.budgets = origin.toolkit.budgets();
        // The context of an MCP task never has a second task.
        if !writer.scope.is_mcp() {
            cx.delegation.conversation = Some(writer.conversation(&writer.context_id));
        }

        let working = pin!(async {
            // The start of the run is committed before any work. Otherwise, after a crash, the task
            // would look as if it had never begun, and its work would be repeated.
            journal.commit().await;
            runtime.metrics.record(Metric::Task(TaskState::Working));
            let ending = self.work(cx, &output).await;
            output.finish();
            writer.end_pass();
            Ok(ending)
        });
        // The work is polled first, so that the writer never has to wait if the work does not. Busy
        // work may use up Tokio's budget for a poll, which must not keep the writer from its part.
        let committing = pin!(unconstrained(writer.commit_queued(&log)));
        let (ending, ()) = try_join(working, committing).await?;

        let visibility = if start.is_new() && !output.has_sent() {
            Visibility::Hidden
        } else {
            Visibility::Visible
        };
        let outcome = Outcome::of(ending, writer, visibility).await;
        Ok(Pass {
            journal: journal.clone(),
            outcome,
            was_cleanup: stop.is_some(),
            shown_wait: output.shown_wait.lock().take(),
        })
    }

    /// Calls the worker, sends its progress reports, and turns a panic into a failure.
    async fn work(&self, cx: Context, output: &Arc<Output>) -> Ending<Reply> {
        let latest = Arc::new(LatestProgress::default());
        let reports = latest.clone();
        let cx = cx.with_progress(move |progress| reports.replace(progress));
        let task = TaskContext::new(cx, output.clone(), self.record.clone(), self.origin.clone());

        let reporting = async {
            loop {
                let report = latest.next_message().await;
                Box::pin(output.working(report, None)).await;
            }
        };
        let working = AssertUnwindSafe(self.origin.worker.work(task.clone())).catch_unwind();
        let result = tokio::select! {
            biased;
            result = working => result,
            never = reporting => never,
        };

        result.unwrap_or_else(|panic| Ending::Failed(task.panicked(panic_message(&*panic))))
    }

    /// Tells the timer loop of a new wake time, and logs a failure, once `events` are stored.
    fn after_closing(&self, events: &[Event]) {
        let writer = &self.writer;
        if events.iter().any(|event| event.wake_at().is_some()) {
            writer.runtime.timer_wakeup.notify_one();
            writer.runtime.approvals.has_notices.notify_one();
        }
        if let Some(status) = events.last().and_then(Event::status)
            && status.state == TaskState::Failed
        {
            let cause = one_line(&without_quoted_arguments(&status.text()), MAX_LOGGED_CHARS);
            tracing::warn!(
                "the task {} of `{}` failed: {cause}",
                writer.id,
                writer.scope.agent()
            );
        }
    }

    /// Calls the `on_end` callback and forgets the request's headers, if this run has ended the
    /// task.
    async fn announce_end(&self) {
        let Writer {
            runtime, scope, id, ..
        } = &*self.writer;
        let has_headers = matches!(self.origin.caller.headers(), RequestHeaders::Kept(_));
        let may_have_kept = self.writer.may_restart || !self.first_start.is_new();
        if has_headers && may_have_kept && self.writer.has_ended_task() {
            Box::pin(runtime.forget_headers(id)).await;
        }
        if runtime.on_end.is_some()
            && self.writer.has_ended_task()
            && let Ok(record) = memory::uncounted(runtime.get(scope, id)).await
        {
            runtime.notify_ended(&record);
        }
    }

    /// Ends a run that cannot continue in this process. It leaves the task to another process if
    /// one can continue it, and otherwise fails it with `reason`.
    async fn hand_over_or_fail(self, reason: &str) {
        if self.can_be_taken_over().await {
            return self.lease.release().await;
        }

        let writer = &self.writer;
        let failed = writer.status(TaskState::Failed, Some(Message::agent(reason)));
        let events = [Event(failed)];
        // No code is running, so entries that others have appended go to a log that is discarded.
        let log = Log::new(Carrier::Caller, []);
        while !writer.is_lost() {
            match writer.append(&events, &log).await {
                // Someone else has written first, so try again at the new version.
                Ok(false) => {}
                Ok(true) => {
                    self.after_closing(&events);
                    return self.announce_end().await;
                }
                Err(error) => {
                    tracing::error!(
                        "the end of the task {} could not be stored: {error}",
                        writer.id
                    );
                    return;
                }
            }
        }
    }

    /// Returns whether another process could start, replay or clean up the task.
    async fn can_be_taken_over(&self) -> bool {
        let writer = &self.writer;
        if !writer.runtime.store.is_durable() {
            return false;
        }
        if writer.may_restart {
            return true;
        }
        match writer.runtime.get(&writer.scope, &writer.id).await {
            Ok(record) => record.is_queued() || record.may_need_cleanup(),
            // The process that adopts the task can decide once it can read the record.
            Err(_) => true,
        }
    }
}
