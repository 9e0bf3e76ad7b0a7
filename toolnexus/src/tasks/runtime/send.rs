//! Accepts a caller's message: admits it, stores it and starts its run.

use std::sync::Arc;
use std::task::Poll;

use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::JoinHandle;

use super::change::Stored;
use super::refusal::STOPPING;
use super::{KIB, Origin, Refusal, Runtime};
use crate::support::heap_size::heap_size_of_map;
use crate::support::limits::exceeded;
use crate::support::trace;
use crate::tasks::model::TaskRecord;
use crate::toolkit::Metric;
use crate::wire::a2a::{Message, TaskState};

/// A message that has been stored.
pub(crate) struct Accepted {
    /// The task as it was right after the message was stored.
    pub(crate) record: Arc<TaskRecord>,
    /// The run that the message started, unless it has already ended. A repeated message starts no
    /// run.
    pub(super) run: Option<JoinHandle<()>>,
}

impl Accepted {
    pub(crate) fn into_record(self) -> TaskRecord {
        Arc::unwrap_or_clone(self.record)
    }
}

/// A task's share of the queue, which is given back when this is dropped.
pub(super) struct QueuePermit {
    _slot: OwnedSemaphorePermit,
    _kib: OwnedSemaphorePermit,
}

impl Runtime {
    /// Starts a task for `message`, or answers the task that `message` names. It returns once the
    /// message is stored.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
    ) -> Result<Accepted, Refusal> {
        let permit = self.admit(message.heap_size() + heap_size_of_map(&metadata))?;
        let mut origin = Box::new(origin);
        let caller_waits = origin.caller_waits;
        let runtime = self.clone();
        let (acknowledge, acknowledged) = oneshot::channel();

        // Storing and running are one job, so a caller who disconnects cannot leave behind a stored
        // task that nobody runs.
        let job = async move {
            let stored = match message.task_id.clone() {
                None => {
                    runtime
                        .create(new_record(&mut origin, message, metadata))
                        .await
                }
                Some(id) => Box::pin(runtime.answer(&origin, &id, message)).await,
            };
            let to_run = stored.as_ref().ok().filter(|stored| stored.needs_run);
            let run = to_run.map(|stored| runtime.begin_run(stored.record.clone(), *origin));
            let _ = acknowledge.send(stored);
            if let Some(run) = run {
                run.finish().await;
            }
            drop(permit);
        };
        let mut job = Box::pin(self.tracker.track_future(job));

        // If the caller waits anyway, poll the job once here. Work that never has to wait is then
        // done without the cost of being scheduled.
        let is_done = caller_waits
            && std::future::poll_fn(|cx| Poll::Ready(job.as_mut().poll(cx).is_ready())).await;
        let spawned = (!is_done).then(|| tokio::spawn(trace::propagate(job)));

        let Stored { record, needs_run } = acknowledged.await.map_err(|_| STOPPING)??;
        Ok(Accepted {
            record,
            run: if needs_run { spawned } else { None },
        })
    }

    /// Reserves a place in the queue for a task whose message takes `bytes` of memory.
    pub(super) fn admit(&self, bytes: usize) -> Result<QueuePermit, Refusal> {
        if self.tracker.is_closed() {
            return Err(STOPPING);
        }

        let Ok(slot) = self.queue_slots.clone().try_acquire_owned() else {
            let limit = self.limits.waiting_tasks;
            let reason = exceeded("the queue", limit, "tasks", "waitingTasks");
            return Err(Refusal::Busy(reason));
        };

        // A message that is larger than the limit still fits in an empty queue.
        let limit = self.limits.stored_bytes;
        let kib = u32::try_from(bytes.min(limit) / KIB).unwrap_or(u32::MAX);
        let Ok(kib) = self.queue_kib.clone().try_acquire_many_owned(kib) else {
            let reason = exceeded("the size of the queue", limit, "bytes", "storedBytes");
            return Err(Refusal::Busy(reason));
        };
        Ok(QueuePermit {
            _slot: slot,
            _kib: kib,
        })
    }

    /// Stores a new task, or finds the one that the same message started earlier.
    async fn create(&self, record: Arc<TaskRecord>) -> Result<Stored, Refusal> {
        if let Some(existing) = self.store.create(&record).await? {
            return Ok(Stored {
                record: existing.into(),
                needs_run: false,
            });
        }
        self.metrics.record(Metric::Task(TaskState::Submitted));
        Ok(Stored {
            record,
            needs_run: true,
        })
    }
}

/// Builds the record of a new task, and moves the journal of `origin` into it.
fn new_record(
    origin: &mut Origin,
    message: Message,
    metadata: Map<String, Value>,
) -> Arc<TaskRecord> {
    let mut record = TaskRecord::submitted(origin.scope.clone(), message, metadata);
    record.begin_with(std::mem::take(&mut origin.journal));
    record.keep_rights_of(&origin.caller);
    record.extensions = origin.extensions.clone();
    Arc::new(record)
}
