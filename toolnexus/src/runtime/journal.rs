//! One run's pen: it appends to the task's log until the task is no longer its own.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::limits::exceeded;
use crate::store::{Event, Scope, StoreError, TaskRecord};
use crate::task::{Artifact, Change, Message, Role, TaskState, TaskStatus};

/// Lost races in a row after which a writer gives up.
pub(super) const MAX_CONFLICTS: usize = 1000;
/// While the store is down, a run holds on to what it has to write for this many pauses: five minutes.
const MAX_PAUSES: usize = 1200;
pub(super) const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Journal {
    pub(super) runtime: Arc<Runtime>,
    pub(super) scope: Scope,
    pub(super) id: String,
    epoch: usize,
    pub(super) context_id: String,
    pub(super) cancellation: Arc<CancellationToken>,
    place: Mutex<Place>,
}

struct Place {
    version: u64,
    /// The ids of the artifacts that a chunk would continue.
    artifacts: HashSet<String>,
    /// The run is over, or the task was ended by someone else.
    closed: bool,
    /// Why the run was stopped from here.
    fault: Option<String>,
}

/// A new status, with its message addressed to its task.
pub(super) fn status_of(id: &str, context_id: &str, state: TaskState, message: Option<Message>) -> Change {
    let address = |message: Message| Message { role: Role::Agent, ..message }.in_context(context_id).in_task(id);
    Change::Status(TaskStatus::now(state, message.map(address)))
}

impl Journal {
    pub(super) fn new(runtime: &Arc<Runtime>, record: &TaskRecord) -> Self {
        let task = record.task();
        // A run that goes on after a question continues its artifacts, and one that starts over replaces them.
        let artifacts =
            task.artifacts.iter().filter(|_| record.is_queued()).map(|artifact| artifact.artifact_id.clone()).collect();
        Self {
            runtime: runtime.clone(),
            scope: record.scope().clone(),
            id: task.id.clone(),
            epoch: record.epoch,
            context_id: task.context_id.clone(),
            cancellation: Arc::new(runtime.halted.child_token()),
            place: Mutex::new(Place { version: record.version(), artifacts, closed: false, fault: None }),
        }
    }

    pub(super) fn status(&self, state: TaskState, message: Option<Message>) -> Change {
        status_of(&self.id, &self.context_id, state, message)
    }

    /// Whether the task, as it stands in the store, is still this run's.
    pub(super) fn owns(&self, record: &TaskRecord) -> bool {
        !record.task().state().is_settled() && record.epoch == self.epoch
    }

    pub(super) async fn resumed(&self) {
        self.note(&mut *self.place.lock().await, Change::Resumed).await;
    }

    pub(super) async fn version(&self) -> u64 {
        self.place.lock().await.version
    }

    /// Stops the run and writes nothing more. If the task is not in other hands, its lease will lapse.
    pub(super) async fn abandon(&self) {
        self.place.lock().await.closed = true;
        self.cancellation.cancel();
    }

    pub(super) async fn checkpoint(&self, checkpoint: serde_json::Value) {
        // What a stop has done to the calls in flight is not their result.
        if !self.cancellation.is_cancelled() {
            self.note(&mut *self.place.lock().await, Change::Checkpoint(checkpoint.into())).await;
        }
    }

    pub(super) async fn artifact(&self, chunk: Artifact, may_append: bool, last: bool) {
        let mut place = self.place.lock().await;
        let append = !place.artifacts.insert(chunk.artifact_id.clone()) && may_append;
        self.note(&mut place, Change::Artifact { chunk, append, last }).await;
    }

    pub(super) async fn working(&self, message: Option<Message>) {
        let mut place = self.place.lock().await;
        self.note(&mut place, self.status(TaskState::Working, message)).await;
    }

    /// Writes a step of the work, and stops the run if that cannot be done.
    async fn note(&self, place: &mut Place, change: Change) {
        let limit = self.runtime.limits.task_events;
        if place.fault.is_some() {
            // Whoever writes in a loop must still let the run be stopped.
        } else if place.version >= limit as u64 {
            place.fault = Some(exceeded("the task's log", limit, "events", "taskEvents"));
        } else if let Err(error) = self.append(place, &[Event(change)]).await {
            tracing::error!("{error}");
            place.fault = Some("the task's progress could not be stored".into());
        }
        if place.closed || place.fault.is_some() {
            self.cancellation.cancel();
        }
        // A store in memory never waits, so a busy handler would otherwise hold its thread.
        tokio::task::consume_budget().await;
    }

    /// Writes the last events of the run, which `ending` makes from the version and any fault.
    /// Returns whether they went in.
    pub(super) async fn close(&self, ending: impl FnOnce(u64, Option<String>) -> Vec<Change>) -> bool {
        let mut place = self.place.lock().await;
        let events: Vec<_> = ending(place.version, place.fault.take()).into_iter().map(Event).collect();
        let written = self.append(&mut place, &events).await;
        place.closed = true;
        if let (Ok(true), Some(status)) = (&written, events.last().and_then(Event::status))
            && status.state == TaskState::Failed
        {
            tracing::warn!(
                "the task {} of `{}` failed: {}",
                self.id,
                self.scope.agent(),
                crate::text::clip(&status.text(), 500).replace(char::is_control, " ")
            );
        }
        written
            .inspect_err(|error| tracing::error!("the end of the task {} could not be stored: {error}", self.id))
            .unwrap_or(false)
    }

    async fn append(&self, place: &mut Place, events: &[Event]) -> Result<bool, StoreError> {
        let mut pauses = 0..MAX_PAUSES;
        for _ in 0..MAX_CONFLICTS + MAX_PAUSES {
            match self.attempt(place, events).await {
                Ok(written) if written || place.closed => return Ok(written),
                Ok(_) => {}
                Err(error) if pauses.next().is_none() || self.runtime.halted.is_cancelled() => return Err(error),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
        Err(StoreError::new("it refuses every change to the task"))
    }

    async fn attempt(&self, place: &mut Place, events: &[Event]) -> Result<bool, StoreError> {
        let store = &self.runtime.store;
        if place.closed {
            return Ok(false);
        }
        // A write whose acknowledgement was lost has gone in, and must not go in twice.
        let written = store.append(&self.scope, &self.id, place.version, events).await?
            || store
                .events(&self.scope, &self.id, place.version, events.len())
                .await?
                .is_some_and(|found| found == events);
        if written {
            place.version += events.len() as u64;
            self.runtime.count_settled(events);
        } else {
            match store.get(&self.scope, &self.id).await? {
                // An earlier write of this run went in, though nothing waited for it any more.
                Some(record) if self.owns(&record) => place.version = record.version(),
                _ => place.closed = true,
            }
        }
        Ok(written)
    }
}
