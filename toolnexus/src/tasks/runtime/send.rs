//! Accepts a caller's message: admits it, stores it and starts its run.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt as _;
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::change::Stored;
use super::queue::QueuePermit;
use super::refusal::STOPPING;
use super::run::OnlyEvents;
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
    /// The run that the message started. A repeated message starts none.
    pub(super) run: Option<StartedRun>,
    /// Whether the message has started no run, as when it has been sent before.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only webhooks care")
    )]
    pub(crate) is_repeat: bool,
}

pub(super) enum StartedRun {
    Ended(OnlyEvents),
    Spawned(JoinHandle<OnlyEvents>),
}

impl Accepted {
    pub(crate) fn into_record(self) -> TaskRecord {
        Arc::unwrap_or_clone(self.record)
    }
}

/// A message with all that its job needs.
struct SentMessage {
    origin: Origin,
    message: Message,
    metadata: Map<String, Value>,
}

impl Runtime {
    /// Starts a task for `message`, or answers the task that `message` names. It returns once the
    /// message is stored.
    pub(crate) fn send(
        self: &Arc<Self>,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
    ) -> impl Future<Output = Result<Accepted, Refusal>> + use<> {
        // From here on the message counts as the task's, and no longer as its request's.
        let bytes = Footprint::of(&(&message, &metadata)).as_request();
        memory::release(bytes);
        let caller_waits = origin.caller_waits;
        let (acknowledge, acknowledged) = oneshot::channel();
        let job = self.admit(&origin.caller, bytes).map(|permit| {
            let sent = Box::new(SentMessage {
                origin,
                message,
                metadata,
            });
            let job = Box::pin(self.clone().store_and_run(sent, permit, acknowledge));
            self.tracker.track_future(job)
        });

        async move {
            // If the caller waits anyway, poll the job once here. Work that never has to wait is
            // then done without the cost of being scheduled.
            let mut job = job?;
            let polled = if caller_waits {
                poll_fn(|cx| Poll::Ready(job.poll_unpin(cx))).await
            } else {
                Poll::Pending
            };
            let run = match polled {
                Poll::Ready(events) => StartedRun::Ended(events),
                Poll::Pending => StartedRun::Spawned(tokio::spawn(trace::propagate(job))),
            };

            let Stored { record, needs_run } = acknowledged.await.map_err(|_| STOPPING)??;
            Ok(Accepted {
                record,
                is_repeat: !needs_run,
                run: needs_run.then_some(run),
            })
        }
    }

    /// Storing and running are one job, so a caller who disconnects cannot leave behind a stored
    /// task that nobody runs.
    async fn store_and_run(
        self: Arc<Self>,
        sent: Box<SentMessage>,
        mut permit: QueuePermit,
        acknowledge: oneshot::Sender<Result<Stored, Refusal>>,
    ) -> OnlyEvents {
        let SentMessage {
            mut origin,
            message,
            metadata,
        } = *sent;
        let is_answer = message.task_id.is_some();
        let account = origin.scope.account_name();
        // A caller who waits never sees the state `submitted`. So a task that can run at once is
        // stored as `working`, and its start needs no write of its own.
        let slot = (origin.caller_waits && !is_answer)
            .then(|| self.queue.running.account(account.clone()))
            .and_then(|running| running.reserve_if_free(1));

        let stored = {
            let storing = pin!(async {
                if let Some(id) = message.task_id.clone() {
                    return Box::pin(self.answer(&origin, &id, message)).await;
                }
                let mut record = new_record(&mut origin, message, metadata);
                if slot.is_some() {
                    record.task.status.state = TaskState::Working;
                }
                self.create(Arc::new(record)).await
            });
            paced(account.clone(), pin!(self.memory.scope(account, storing))).await
        };
        if is_answer && let Ok(stored) = &stored {
            permit.cover(&stored.record);
        }

        let to_run = stored.as_ref().ok().filter(|stored| stored.needs_run);
        let run = to_run.map(|stored| self.begin_run(stored.record.clone(), origin));
        let _ = acknowledge.send(stored);
        let mut run = run?;
        if let Some(slot) = slot {
            run.give_slot(slot);
        }
        run.finish().await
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
fn new_record(origin: &mut Origin, message: Message, metadata: Map<String, Value>) -> TaskRecord {
    let mut record = TaskRecord::submitted(origin.scope.clone(), message, metadata);
    record.begin_with(std::mem::take(&mut origin.journal));
    record.keep_rights_of(&origin.caller);
    record.extensions = origin.extensions.clone();
    record.output_modes = std::mem::take(&mut origin.output_modes);
    record
}
