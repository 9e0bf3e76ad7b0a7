//! Accepts a caller's message: admits it, stores it and starts its run.

use std::sync::Arc;
use std::task::Poll;

use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::JoinHandle;

use super::refusal::STOPPING;
use super::{Origin, Refusal, Runtime};
use crate::support::heap_size::heap_size_of_map;
use crate::support::limits::{Limits, exceeded};
use crate::tasks::model::TaskRecord;
use crate::toolkit::Metric;
use crate::wire::a2a::{Message, TaskState};

/// A message that is in the store.
pub(crate) struct Accepted {
    /// The task as it stood then.
    pub(crate) record: Arc<TaskRecord>,
    /// The run that the message started, unless it is over. A repeated message starts none.
    pub(super) run: Option<JoinHandle<()>>,
}

impl Accepted {
    pub(crate) fn into_record(self) -> TaskRecord {
        Arc::unwrap_or_clone(self.record)
    }
}

impl Runtime {
    /// Starts a task, or answers the one that `message` names.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
    ) -> Result<Accepted, Refusal> {
        let (place, mut origin) = (
            self.admit(message.heap_size() + heap_size_of_map(&metadata))?,
            Box::new(origin),
        );
        let waits = origin.waits;
        let (runtime, (acknowledge, acknowledged)) = (self.clone(), oneshot::channel());
        // Storing and running are one job, so a caller who hangs up cannot leave a stored task that
        // nobody runs.
        let job = async move {
            let stored = match message.task_id.clone() {
                None => {
                    let mut record = TaskRecord::submitted(origin.scope.clone(), message, metadata);
                    record.begin_with(std::mem::take(&mut origin.begun));
                    (record.claims, record.extensions) =
                        (origin.caller.claims(), origin.extensions.clone());
                    runtime.create(record.into()).await
                }
                Some(id) => {
                    let sender = origin.sender.as_ref().unwrap_or(&origin.caller);
                    Box::pin(runtime.answer(&origin.scope, &id, message, sender.display_name()))
                        .await
                }
            };
            let fresh = stored
                .as_ref()
                .ok()
                .filter(|(_, is_new)| *is_new)
                .map(|(record, _)| runtime.enter(record.clone(), *origin));
            let _ = acknowledge.send(stored);
            if let Some(run) = fresh {
                run.finish().await;
            }
            drop(place);
        };
        let mut job = Box::pin(self.jobs.track_future(job));
        // Work that needs no wait is done before it would have been scheduled.
        let is_done =
            waits && std::future::poll_fn(|cx| Poll::Ready(job.as_mut().poll(cx).is_ready())).await;
        let run = (!is_done).then(|| tokio::spawn(crate::support::trace::carry(job)));
        let (record, is_new) = acknowledged.await.map_err(|_| STOPPING)??;
        Ok(Accepted {
            record,
            run: run.filter(|_| is_new),
        })
    }

    /// A place in the queue, and room for a message of this weight.
    pub(super) fn admit(&self, weight: usize) -> Result<[OwnedSemaphorePermit; 2], Refusal> {
        if self.jobs.is_closed() {
            return Err(STOPPING);
        }
        let Limits {
            waiting_tasks,
            stored_bytes,
            ..
        } = self.limits;
        let full = |_| {
            Refusal::Busy(exceeded(
                "the queue",
                waiting_tasks,
                "tasks",
                "waitingTasks",
            ))
        };
        let heavy = |_| {
            Refusal::Busy(exceeded(
                "the size of the queue",
                stored_bytes,
                "bytes",
                "storedBytes",
            ))
        };
        let kib = u32::try_from(weight.min(stored_bytes) / 1024).unwrap_or(u32::MAX);
        Ok([
            self.admitted.clone().try_acquire_owned().map_err(full)?,
            self.room
                .clone()
                .try_acquire_many_owned(kib)
                .map_err(heavy)?,
        ])
    }

    async fn create(&self, record: Arc<TaskRecord>) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        if let Some(first) = self.store.create(&record).await? {
            return Ok((first.into(), false));
        }
        self.metrics.record(Metric::Task(TaskState::Submitted));
        Ok((record, true))
    }
}
