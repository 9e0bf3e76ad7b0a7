//! Appends one run's events to its task's log, and stops once another process has taken the task
//! over.
//!
//! Events are queued, and those that arrive during one commit share the next. So a handler that
//! streams is not limited by the speed of the disk. Others may append to the log too, to cancel,
//! answer or signal the task. The writer reads what they wrote after each conflict, and whenever it
//! is idle.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use super::slot::Slot;
use crate::auth::Scope;
use crate::support::clock::Clock;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Event, Stop, TaskRecord};
use crate::tool::Conversation;
use crate::tool::journal::{Entry, Log, TaskLog};
use crate::wire::a2a::{Message, Role, TaskState, TaskStatus};

/// The pause between attempts while the store is down.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How often a failed append is retried. With [`RETRY_PAUSE`], that is at least five minutes.
pub(super) const MAX_RETRIES: usize = 1200;
/// How long a writer is idle before it looks for what others have written. It is also the shortest
/// time between two such reads.
const WATCH_PAUSE: Duration = Duration::from_millis(200);
/// Once the queued events take this much memory, a sender must wait for a commit.
const MAX_QUEUE_BYTES: usize = 1024 * 1024;
/// The most events that one read of the log fetches.
pub(super) const READ_BATCH: usize = 256;

pub(super) struct Writer {
    pub(super) runtime: Arc<Runtime>,
    pub(super) scope: Scope,
    pub(super) id: String,
    pub(super) context_id: String,
    /// Whether another process would continue the task if this run were interrupted.
    pub(super) may_restart: bool,
    /// Cancelled when the run must end at once, and write nothing more of its work.
    pub(super) halt: Arc<CancellationToken>,
    pub(super) slot: Slot,
    state: Mutex<State>,
    /// Notified when a change is queued or the pass ends.
    queued: Notify,
    /// Notified after each commit of the queue.
    committed: Notify,
}

#[derive(Default)]
struct State {
    /// The task's version, as far as this writer has written or read the log.
    version: u64,
    queue: Vec<Change>,
    queue_bytes: usize,
    /// How many changes have ever been queued.
    queued_count: u64,
    /// How many of the queued changes are in the store.
    committed_count: u64,
    /// Whether the pass has ended, so that the queue only has to be emptied.
    is_finishing: bool,
    /// Whether this run may write no more, as when someone else has ended or taken over the task.
    is_lost: bool,
    /// Whether this run has written the task's final state.
    has_ended_task: bool,
    /// Set once the task is being stopped.
    stop: Option<Stop>,
    /// The token of the code that is running, which is cancelled when the task is stopped.
    cancellation: Option<CancellationToken>,
}

/// The changes that one commit takes from the queue.
struct Batch {
    changes: Vec<Change>,
    /// What `committed_count` becomes once these are stored.
    queued_count: u64,
    /// Whether the pass had ended, so that no batch follows.
    is_finishing: bool,
}

/// Returns a change to a new status, whose message is marked as the agent's and given the
/// task's ids.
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
    Change::Status(TaskStatus::now(state, message.map(address)).into())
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
            slot: Slot::new(runtime.queue.running.account(record.scope().account_name())),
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

    /// Returns the conversation with this id among those of the task's scope.
    pub(super) fn conversation(&self, id: &str) -> Conversation {
        Conversation::named(self.runtime.peer_contexts.clone(), self.scope.clone(), id)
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

    /// Prepares the writer for one pass over the task's code, and returns the token that cancels
    /// that code.
    pub(super) fn begin_pass(&self) -> CancellationToken {
        let mut state = self.state.lock();
        state.is_finishing = false;
        state.cancellation.insert(self.halt.child_token()).clone()
    }

    /// Stops queueing changes, and lets [`commit_queued`](Self::commit_queued) return once the
    /// queue is empty.
    pub(super) fn end_pass(&self) {
        self.state.lock().is_finishing = true;
        self.queued.notify_one();
    }

    /// Stops the run and writes nothing more. Unless someone else already has the task, its lease
    /// expires and it is taken over.
    pub(super) fn abandon(&self) {
        self.state.lock().is_lost = true;
        self.halt.cancel();
    }

    /// Queues a change, and returns whether the queue has room for more.
    pub(super) fn push(&self, change: Change) -> bool {
        let bytes = change.heap_size();
        self.push_measured(change, bytes)
    }

    fn push_measured(&self, change: Change, bytes: usize) -> bool {
        let mut state = self.state.lock();
        // A halt makes the work in flight fail, and that must not be recorded as its result.
        if state.is_finishing || self.halt.is_cancelled() {
            return true;
        }

        let limit = self.runtime.limits.task_events;
        if state.version.saturating_add(state.queue.len() as u64) >= limit as u64 {
            let reason = exceeded("the task's log", limit, "events", "taskEvents");
            state.request_stop(Stop::failed(reason));
            // The journal must still record the undos.
            if !matches!(change, Change::Journal(_)) {
                return true;
            }
        }

        state.queued_count += 1;
        state.queue_bytes += size_of::<Change>() + bytes;
        let unmerged = match state.queue.last_mut() {
            Some(last) => last.merge(change),
            None => Some(change),
        };
        state.queue.extend(unmerged);
        self.queued.notify_one();
        state.queue_bytes < MAX_QUEUE_BYTES
    }

    /// Commits what is queued, until the pass has ended or the task is lost.
    pub(super) async fn commit_queued(&self, log: &Log) -> Result<(), StoreError> {
        loop {
            let batch = self.state.lock().take_batch();
            if !batch.changes.is_empty() {
                let events: Vec<_> = batch.changes.into_iter().map(Event).collect();
                while !self.append(&events, log).await? {
                    if self.is_lost() {
                        return Ok(());
                    }
                }
                self.state.lock().committed_count = batch.queued_count;
                self.committed.notify_waiters();
            } else if batch.is_finishing {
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

    /// Waits for someone else to append to the log, and acts on what they wrote.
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

    /// Appends `events`, and retries through an outage of the store.
    ///
    /// Returns false if someone else has written first, or the task is lost. What they wrote has
    /// then been [read](Self::catch_up), so the caller can try again unless the task is lost.
    pub(super) async fn append(&self, events: &[Event], log: &Log) -> Result<bool, StoreError> {
        let mut retries = 0;
        loop {
            let is_retry = retries > 0;
            match self.try_append(events, log, is_retry).await {
                Err(error) if error.is_damage() => return Err(error),
                Err(_) if retries < MAX_RETRIES && !self.runtime.halted.is_cancelled() => {
                    retries += 1;
                }
                result => return result,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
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
        // An earlier attempt may have been committed although it returned an error. Its events
        // must not be appended twice.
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

    /// Reads what others have appended, and acts on it: they may have taken over, ended, stopped,
    /// answered or signalled the task.
    async fn catch_up(&self, log: &Log) -> Result<(), StoreError> {
        let store = &self.runtime.store;
        loop {
            let reading = store.events(&self.scope, &self.id, self.version(), READ_BATCH);
            let Some(events) = reading.await? else {
                // The task has been deleted.
                self.abandon();
                return Ok(());
            };

            let count = events.len();
            self.state.lock().version += count as u64;
            for Event(change) in events {
                match change {
                    Change::TakenOver | Change::Waiting(_) => self.abandon(),
                    Change::Status(status) if status.state.is_settled() => self.abandon(),
                    Change::Stopping(stop) => self.state.lock().request_stop(stop),
                    Change::Journal(entry) if entry.is_from_outside() => log.absorb(*entry),
                    _ => {}
                }
            }
            if count < READ_BATCH {
                return Ok(());
            }
        }
    }
}

impl State {
    fn take_batch(&mut self) -> Batch {
        self.queue_bytes = 0;
        Batch {
            changes: std::mem::take(&mut self.queue),
            queued_count: self.queued_count,
            is_finishing: self.is_finishing,
        }
    }

    /// Marks the task as being stopped, unless it already is, and cancels the running code.
    fn request_stop(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        if let Some(cancellation) = &self.cancellation {
            cancellation.cancel();
        }
    }
}

#[async_trait]
impl TaskLog for Writer {
    fn append(&self, entry: Entry, bytes: usize) {
        self.push_measured(Change::Journal(Box::new(entry)), bytes);
    }

    async fn flush(&self) -> bool {
        let queued = self.state.lock().queued_count;
        loop {
            // Subscribing before the checks means that a commit in between is not missed.
            let committed = self.committed.notified();
            if self.halt.is_cancelled() || self.state.lock().is_finishing {
                return false;
            }
            if self.state.lock().committed_count >= queued {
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

    fn supports_timers(&self) -> bool {
        self.runtime.store.timers().is_some()
    }

    fn give_up_slot(&self) {
        self.slot.give_up();
    }

    async fn reclaim_slot(&self) {
        self.slot.reclaim().await;
    }

    fn is_draining(&self) -> bool {
        self.may_restart && self.runtime.draining.is_cancelled()
    }
}
