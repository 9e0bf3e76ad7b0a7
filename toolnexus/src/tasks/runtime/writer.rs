//! Appends one run's events to its task's log, and stops once another process has taken the task
//! over.
//!
//! Events are queued, and those that arrive during one commit share the next. So a handler that
//! streams is not held to the pace of the disk. Others may append to the log too, to cancel the
//! task or to signal it: the writer reads what they wrote whenever it meets a conflict or has
//! nothing to do.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::auth::Scope;
use crate::support::clock::Clock;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Event, Stop, TaskRecord};
use crate::tool::journal::{Entry, Log, TaskLog};
use crate::wire::a2a::{Message, Role, TaskState, TaskStatus};

/// While the store is down, a run holds on to what it has to write for this many pauses: five
/// minutes.
const MAX_PAUSES: usize = 1200;
pub(super) const PAUSE: Duration = Duration::from_millis(250);
/// How long a writer is idle before it looks for what others have written, and the least time
/// between looks.
const WATCH_PAUSE: Duration = Duration::from_millis(200);
/// The memory in queued events past which whoever adds more must wait.
const QUEUE_BYTES: usize = 1024 * 1024;
pub(super) const BATCH: usize = 256;

pub(super) struct Writer {
    pub(super) runtime: Arc<Runtime>,
    pub(super) scope: Scope,
    pub(super) id: String,
    pub(super) context_id: String,
    /// Another process would go on with the task if this run were cut off.
    pub(super) may_restart: bool,
    /// Cancelled when the run must end at once, and write nothing more of its work.
    pub(super) halt: Arc<CancellationToken>,
    state: Mutex<State>,
    queued: Notify,
    committed: Notify,
}

#[derive(Default)]
struct State {
    version: u64,
    queue: Vec<Change>,
    queue_bytes: usize,
    /// How many changes have been queued so far, and how many of those are in the store.
    queued: u64,
    committed: u64,
    /// The work has ended, so the queue only has to be emptied.
    is_finishing: bool,
    /// The task has been ended or taken over by someone else.
    is_lost: bool,
    /// This run has written the task's final state.
    has_ended_task: bool,
    /// Why the task is being given up.
    stop: Option<Stop>,
    /// That of the code which is running, to cancel when the task is given up.
    cancellation: Option<CancellationToken>,
}

/// A new status, with its message addressed to its task.
pub(super) fn status_of(
    id: &str,
    context_id: &str,
    state: TaskState,
    message: Option<Message>,
) -> Change {
    let address = |message: Message| {
        Message {
            role: Role::Agent,
            ..message
        }
        .in_context(context_id)
        .in_task(id)
    };
    Change::Status(TaskStatus::now(state, message.map(address)))
}

impl Writer {
    pub(super) fn new(runtime: &Arc<Runtime>, record: &TaskRecord, may_restart: bool) -> Self {
        Self {
            runtime: runtime.clone(),
            scope: record.scope().clone(),
            id: record.task().id.clone(),
            context_id: record.task().context_id.clone(),
            may_restart,
            halt: Arc::new(runtime.halted.child_token()),
            state: Mutex::new(State {
                version: record.version(),
                stop: record.stop.clone(),
                ..State::default()
            }),
            queued: Notify::new(),
            committed: Notify::new(),
        }
    }

    pub(super) fn status(&self, state: TaskState, message: Option<Message>) -> Change {
        status_of(&self.id, &self.context_id, state, message)
    }

    pub(super) fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub(super) fn stop(&self) -> Option<Stop> {
        self.state.lock().stop.clone()
    }

    pub(super) fn has_ended_task(&self) -> bool {
        self.state.lock().has_ended_task
    }

    pub(super) fn is_lost(&self) -> bool {
        self.state.lock().is_lost
    }

    /// Readies the writer for one pass over the task's code, and gives the token that cancels that
    /// code.
    pub(super) fn begin_pass(&self) -> CancellationToken {
        let mut state = self.state.lock();
        state.is_finishing = false;
        state.cancellation.insert(self.halt.child_token()).clone()
    }

    /// Lets [`serve`](Self::serve) return once the queue is empty. Nothing more is queued.
    pub(super) fn end_pass(&self) {
        self.state.lock().is_finishing = true;
        self.queued.notify_one();
    }

    /// Stops the run and writes nothing more. If the task is not in other hands, its lease will
    /// lapse.
    pub(super) fn abandon(&self) {
        self.state.lock().is_lost = true;
        self.halt.cancel();
    }

    /// Queues a change, and tells whether the queue has room for more.
    pub(super) fn push(&self, change: Change) -> bool {
        let mut state = self.state.lock();
        // What a halt does to the work in flight is not its result.
        if state.is_finishing || self.halt.is_cancelled() {
            return true;
        }
        let limit = self.runtime.limits.task_events;
        if state.version.saturating_add(state.queue.len() as u64) >= limit as u64 {
            let reason = exceeded("the task's log", limit, "events", "taskEvents");
            state.give_up(Stop::failed(reason));
            // The journal must still record the undos.
            if !matches!(change, Change::Journal(_)) {
                return true;
            }
        }
        state.queued += 1;
        state.queue_bytes += size_of::<Change>() + change.heap_size();
        let unmerged = match state.queue.last_mut() {
            Some(last) => last.merge(change),
            None => Some(change),
        };
        state.queue.extend(unmerged);
        self.queued.notify_one();
        state.queue_bytes < QUEUE_BYTES
    }

    /// Commits what is queued, until the pass has ended or the task is lost.
    pub(super) async fn serve(&self, log: &Log) -> Result<(), StoreError> {
        loop {
            let (batch, queued, is_finishing) = {
                let mut state = self.state.lock();
                state.queue_bytes = 0;
                (
                    std::mem::take(&mut state.queue),
                    state.queued,
                    state.is_finishing,
                )
            };
            if !batch.is_empty() {
                let events: Vec<_> = batch.into_iter().map(Event).collect();
                while !self.append(&events, log).await? {
                    if self.is_lost() {
                        return Ok(());
                    }
                }
                self.state.lock().committed = queued;
                self.committed.notify_waiters();
            } else if is_finishing {
                return Ok(());
            } else {
                tokio::select! {
                    biased;
                    () = self.queued.notified() => {}
                    () = self.watch(log) => {}
                }
            }
        }
    }

    async fn watch(&self, log: &Log) {
        tokio::time::sleep(WATCH_PAUSE).await;
        let watching = async {
            self.runtime
                .store
                .changed(&self.scope, &self.id, self.version())
                .await;
            // If the store is down, the next write finds that out.
            let _ = self.catch_up(log).await;
        };
        Box::pin(watching).await;
    }

    /// Appends `events`, and outlasts an outage of the store. Returns false if someone else has
    /// written first.
    pub(super) async fn append(&self, events: &[Event], log: &Log) -> Result<bool, StoreError> {
        let mut pauses = 0;
        loop {
            match self.try_append(events, log, pauses > 0).await {
                Err(_) if pauses < MAX_PAUSES && !self.runtime.halted.is_cancelled() => pauses += 1,
                ended => return ended,
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn try_append(
        &self,
        events: &[Event],
        log: &Log,
        is_retry: bool,
    ) -> Result<bool, StoreError> {
        let store = &self.runtime.store;
        if self.is_lost() {
            return Ok(false);
        }
        let version = self.version();
        let mut is_written = store.append(&self.scope, &self.id, version, events).await?;
        // A write whose acknowledgement was lost has gone in, and must not go in twice.
        if !is_written && is_retry {
            let found = store
                .events(&self.scope, &self.id, version, events.len())
                .await?;
            is_written = found.is_some_and(|found| to_json(&found) == to_json(events));
        }
        if is_written {
            let mut state = self.state.lock();
            state.version += events.len() as u64;
            state.has_ended_task = events
                .last()
                .and_then(Event::status)
                .is_some_and(|status| status.state.is_final());
            drop(state);
            self.runtime.count_settled(events);
        } else {
            Box::pin(self.catch_up(log)).await?;
            if self.version() == version && !self.is_lost() {
                return Err(StoreError::new(
                    "it refuses a change to a task that nobody else has changed",
                ));
            }
        }
        Ok(is_written)
    }

    /// Acts on what others have appended.
    async fn catch_up(&self, log: &Log) -> Result<(), StoreError> {
        loop {
            let Some(events) = self
                .runtime
                .store
                .events(&self.scope, &self.id, self.version(), BATCH)
                .await?
            else {
                self.abandon();
                return Ok(());
            };
            let count = events.len();
            self.state.lock().version += count as u64;
            for Event(change) in events {
                match change {
                    Change::TakenOver | Change::Waiting(_) => self.abandon(),
                    Change::Status(status) if status.state.is_settled() => self.abandon(),
                    Change::Stopping(stop) => self.state.lock().give_up(stop),
                    Change::Journal(entry) if entry.is_from_outside() => log.absorb(*entry),
                    _ => {}
                }
            }
            if count < BATCH {
                return Ok(());
            }
        }
    }
}

impl State {
    fn give_up(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        if let Some(cancellation) = &self.cancellation {
            cancellation.cancel();
        }
    }
}

#[async_trait]
impl TaskLog for Writer {
    fn append(&self, entry: Entry) {
        self.push(Change::Journal(Box::new(entry)));
    }

    async fn flush(&self) -> bool {
        let queued = self.state.lock().queued;
        loop {
            let committed = self.committed.notified();
            if self.halt.is_cancelled() || self.state.lock().is_finishing {
                return false;
            }
            if self.state.lock().committed >= queued {
                return true;
            }
            self.halt.run_until_cancelled(committed).await;
        }
    }

    fn task_id(&self) -> &str {
        &self.id
    }

    fn clock(&self) -> &Clock {
        &self.runtime.clock
    }

    fn signal_url(&self, token: &str) -> Option<String> {
        self.runtime.signal_url(&self.id, token)
    }

    fn keeps_timers(&self) -> bool {
        self.runtime.store.timers().is_some()
    }

    fn is_draining(&self) -> bool {
        self.may_restart && self.runtime.draining.is_cancelled()
    }
}
