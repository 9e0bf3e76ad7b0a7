//! Accepts a caller's message: admits it, stores it and starts its run.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::change::Stored;
use super::refusal::STOPPING;
use super::{Origin, Refusal, Runtime};
use crate::support::cpu::paced;
use crate::support::heap_size::Footprint;
use crate::support::{memory, trace};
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
    /// Whether the message has started no run, as when it has been sent before.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only webhooks care")
    )]
    pub(crate) is_repeat: bool,
}

impl Accepted {
    pub(crate) fn into_record(self) -> TaskRecord {
        Arc::unwrap_or_clone(self.record)
    }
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
        // From here on the message counts as the task's, and no longer as its request's.
        let bytes = Footprint::of(&(&message, &metadata)).as_request();
        memory::release(bytes);
        let mut permit = self.admit(&origin.caller, bytes)?;
        let mut origin = Box::new(origin);
        let caller_waits = origin.caller_waits;
        let runtime = self.clone();
        let (acknowledge, acknowledged) = oneshot::channel();

        // Storing and running are one job, so a caller who disconnects cannot leave behind a stored
        // task that nobody runs.
        let job = async move {
            let is_answer = message.task_id.is_some();
            let account = origin.scope.account_name();
            let storing = async {
                match message.task_id.clone() {
                    None => {
                        runtime
                            .create(new_record(&mut origin, message, metadata))
                            .await
                    }
                    Some(id) => Box::pin(runtime.answer(&origin, &id, message)).await,
                }
            };
            let stored = paced(
                account.clone(),
                pin!(runtime.memory.scope(account, storing)),
            )
            .await;
            if is_answer && let Ok(stored) = &stored {
                permit.cover(&stored.record);
            }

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
            is_repeat: !needs_run,
            run: if needs_run { spawned } else { None },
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
    record.output_modes = std::mem::take(&mut origin.output_modes);
    Arc::new(record)
}
