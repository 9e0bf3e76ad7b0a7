//! One run of a task, from its turn until it ends or waits.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt as _;
use serde_json::json;
use tokio::sync::watch;

use super::history::History;
use super::leases::Hold;
use super::output::Output;
use super::takeover::CUT_OFF;
use super::writer::Writer;
use super::{Origin, Reply, Runtime, TaskContext, question};
use crate::support::error::{StoreError, panic_message};
use crate::support::limits::millis;
use crate::support::messages::clip;
use crate::tasks::model::{Change, Event, Stop, TaskRecord, Waiting};
use crate::tasks::store::Job;
use crate::tool::journal::{Carrier, Ending, Journal, Log, Waits};
use crate::tool::{Context, Progress};
use crate::toolkit::Metric;
use crate::wire::a2a::{Message, TaskState};

/// A task that this process is at.
pub(super) struct Run {
    hold: Hold,
    writer: Arc<Writer>,
    record: Arc<TaskRecord>,
    origin: Arc<Origin>,
}

/// One pass over the task's code. A run makes another if what it was about to wait for has already
/// happened.
struct Pass {
    journal: Journal,
    ending: Ending<Reply>,
    /// The task was being given up before the pass began.
    was_cleanup: bool,
    /// The caller has been told nothing of the task, and so can still be answered without one.
    is_unseen: bool,
}

impl Runtime {
    pub(super) fn enter(self: &Arc<Self>, record: Arc<TaskRecord>, origin: Origin) -> Run {
        let may_restart =
            self.store.is_durable() && origin.worker.may_restart(&record, &origin.toolkit);
        let writer = Arc::new(Writer::new(self, &record, may_restart));
        let hold = self.hold(Job::run(&record.task().id), writer.halt.clone());
        Run {
            hold,
            writer,
            record,
            origin: Arc::new(origin),
        }
    }
}

impl Run {
    pub(super) async fn finish(self) {
        let writer = self.writer.clone();
        let finishing = async {
            let failure = match writer.halt.run_until_cancelled(self.run_passes()).await {
                Some(Ok(())) => return self.announce_end().await,
                None if writer.is_lost() || !writer.runtime.halted.is_cancelled() => return,
                None if writer.runtime.store.is_durable() => CUT_OFF,
                None => "the server stopped before the task was done",
                Some(Err(error)) => {
                    tracing::error!("the task {} could not be stored: {error}", writer.id);
                    "the task's progress could not be stored"
                }
            };
            writer.halt.cancel();
            Box::pin(self.hand_on_or_fail(failure)).await;
        };
        crate::support::trace::invoke_agent(
            writer.scope.agent(),
            &writer.id,
            &writer.context_id,
            pin!(finishing),
        )
        .await;
    }

    async fn run_passes(&self) -> Result<(), StoreError> {
        let Self { writer, record, .. } = self;
        let _slot = writer.runtime.running.acquire().await;
        let mut is_first = true;
        loop {
            let history = match writer.version() {
                0 => History {
                    journal: record.first_entries().cloned().collect(),
                    ..History::default()
                },
                version => Box::pin(writer.runtime.history(record, version)).await?,
            };
            let pass = self.pass(history, is_first).await?;
            // Each try makes the events anew, since a signal or a cancellation may have come in
            // first.
            while let Some(changes) = self.closing(&pass) {
                let events: Vec<_> = changes.into_iter().map(Event).collect();
                if writer.append(&events, pass.journal.log()).await? {
                    self.note_closed(&events);
                    return Ok(());
                }
                if writer.is_lost() {
                    return std::future::pending().await;
                }
            }
            is_first = false;
        }
    }

    async fn pass(&self, history: History, is_first: bool) -> Result<Pass, StoreError> {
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
        let is_new = is_first && record.task().state() == TaskState::Submitted;
        if is_new {
            writer.push(writer.status(TaskState::Working, None));
        } else if is_first && record.is_queued() {
            writer.push(Change::Resumed);
        }
        let follows_crash = is_first && !record.is_queued();
        let output = Arc::new(Output::new(
            writer.clone(),
            journal.clone(),
            history.sent,
            record,
            follows_crash,
        ));
        let cx = Context::new(origin.caller.clone(), cancellation, journal.clone());

        let working = async {
            // Until it is stored that the run has begun, a crash would have it start over.
            journal.commit().await;
            runtime.metrics.record(Metric::Task(TaskState::Working));
            let ending = self.work(cx, &output).await;
            output.finish();
            writer.end_pass();
            Ok(ending)
        };
        // The writer comes first, so that a store which never waits has written before the work is
        // polled.
        let ((), ending) = futures_util::future::try_join(writer.serve(&log), working).await?;
        Ok(Pass {
            journal,
            ending,
            was_cleanup: stop.is_some(),
            is_unseen: is_new && !output.has_sent(),
        })
    }

    async fn work(&self, cx: Context, output: &Arc<Output>) -> Ending<Reply> {
        let (reports, mut latest) = watch::channel(Progress::default());
        let cx = cx.with_progress(move |progress| drop(reports.send_replace(progress)));
        let task = TaskContext::new(cx, output.clone(), self.record.clone(), self.origin.clone());
        // Progress is reported from code that cannot wait, so only the latest report is stored.
        let reporting = async {
            while latest.changed().await.is_ok() {
                let report = report(&latest.borrow_and_update());
                Box::pin(output.working(report)).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            ending = AssertUnwindSafe(self.origin.worker.work(task)).catch_unwind() => ending.unwrap_or_else(|panic| {
                Ending::Failed(format!("the agent panicked: {}", panic_message(&*panic)).into())
            }),
            never = reporting => never,
        }
    }

    /// The last events of the run, or `None` if it must make another pass.
    fn closing(&self, pass: &Pass) -> Option<Vec<Change>> {
        let writer = &self.writer;
        let log = pass.journal.log();
        // Work that has run to its end is past undoing, so its result stands even if a cancellation
        // came in.
        let is_cleaned_up =
            || pass.was_cleanup || pass.journal.has_unwound() || !log.needs_cleanup();
        match (&pass.ending, writer.stop()) {
            (_, Some(stop)) if is_cleaned_up() => Some(vec![self.stopped(&stop, &pass.journal)]),
            (Ending::Done(reply), _) => Some(reply.clone().into_changes(writer, pass.is_unseen)),
            (Ending::Failed(error), _) => {
                Some(Reply::fail(error.message()).into_changes(writer, false))
            }
            (Ending::Waiting(waits), None) if !log.is_due(waits) => Some(self.waiting(waits, log)),
            (Ending::Waiting(_), _) => None,
        }
    }

    fn stopped(&self, stop: &Stop, journal: &Journal) -> Change {
        let mut notes = Vec::from_iter(stop.reason.clone());
        notes.extend(journal.undo_errors());
        if journal.log().needs_cleanup() && !journal.has_unwound() {
            notes.push("its undos could not be run".into());
        }
        self.writer.status(
            stop.state,
            (!notes.is_empty()).then(|| Message::agent(notes.join("; "))),
        )
    }

    fn waiting(&self, waits: &Waits, log: &Log) -> Vec<Change> {
        let runtime = &self.writer.runtime;
        let mut waiting = Waiting {
            waits: waits.clone(),
            wake_at: waits.deadline(),
            expires: false,
        };
        // A store forgets an idle task in the end. One with anything at stake is woken first, to be
        // given up in order.
        if waiting.wake_at.is_none() && (waits.requests.is_empty() || log.needs_cleanup()) {
            waiting.wake_at = Some(runtime.clock.after(millis(runtime.retention_ms())));
            waiting.expires = true;
        }
        let (state, message) = question::status(waits);
        vec![
            Change::Waiting(Box::new(waiting)),
            self.writer.status(state, Some(message)),
        ]
    }

    fn note_closed(&self, events: &[Event]) {
        let writer = &self.writer;
        if events.iter().any(|event| event.wake_at().is_some()) {
            writer.runtime.timer_set.notify_one();
        }
        if let Some(status) = events
            .last()
            .and_then(Event::status)
            .filter(|status| status.state == TaskState::Failed)
        {
            let cause = clip(&status.text(), 500).replace(char::is_control, " ");
            tracing::warn!(
                "the task {} of `{}` failed: {cause}",
                writer.id,
                writer.scope.agent()
            );
        }
    }

    async fn announce_end(&self) {
        let Writer {
            runtime, scope, id, ..
        } = &*self.writer;
        if runtime.on_end.is_some()
            && self.writer.has_ended_task()
            && let Ok(record) = runtime.get(scope, id).await
        {
            runtime.ended(&record);
        }
    }

    /// The run cannot go on here. Another process takes it over if it can do anything with it.
    async fn hand_on_or_fail(self, reason: &str) {
        let writer = &self.writer;
        let runtime = &writer.runtime;
        if runtime.store.is_durable() {
            let has_future = |record: TaskRecord| record.is_queued() || record.may_need_cleanup();
            if writer.may_restart
                || runtime
                    .get(&writer.scope, &writer.id)
                    .await
                    .map_or(true, has_future)
            {
                return self.hold.release().await;
            }
        }
        let events = [Event(
            writer.status(TaskState::Failed, Some(Message::agent(reason))),
        )];
        let log = Log::new(Carrier::Caller, []);
        while !writer.is_lost() {
            match writer.append(&events, &log).await {
                Ok(false) => {}
                Ok(true) => {
                    self.note_closed(&events);
                    return self.announce_end().await;
                }
                Err(error) => {
                    return tracing::error!(
                        "the end of the task {} could not be stored: {error}",
                        writer.id
                    );
                }
            }
        }
    }
}

fn report(progress: &Progress) -> Message {
    let mut message = Message::agent(match progress.total {
        _ if !progress.message.is_empty() => progress.message.clone(),
        Some(total) => format!("{} of {total}", progress.done),
        None => progress.done.to_string(),
    });
    message.metadata.insert(
        "progress".into(),
        json!({ "done": progress.done, "total": progress.total }),
    );
    message
}
