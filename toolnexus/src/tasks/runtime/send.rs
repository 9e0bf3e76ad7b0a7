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
    permit: QueuePermit,
    /// Is told when the message has been stored.
    acknowledge: oneshot::Sender<Result<Stored, Refusal>>,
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
                permit,
                acknowledge,
            });
            // Storing and running are one job, so a caller who disconnects cannot leave behind a
            // stored task that nobody runs.
            let runtime = self.clone();
            let job = match sent.message.task_id.clone() {
                Some(id) => runtime.answer_and_run(id, sent).boxed(),
                None => runtime.create_and_run(sent).boxed(),
            };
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

    async fn answer_and_run(self: Arc<Self>, id: String, mut sent: Box<SentMessage>) -> OnlyEvents {
        let answering = self.answer(&sent.origin, &id, sent.message);
        let stored = self.for_caller_of(&sent.origin, Box::pin(answering)).await;
        if let Ok(stored) = &stored {
            sent.permit.cover(&stored.record);
        }

        let to_run = stored.as_ref().ok().filter(|stored| stored.needs_run);
        let origin = sent.origin;
        let run = to_run.map(|stored| self.begin_run(stored.record.clone(), origin));
        let _ = sent.acknowledge.send(stored);
        run?.finish().await
    }

    async fn create_and_run(self: Arc<Self>, mut sent: Box<SentMessage>) -> OnlyEvents {
        let mut record = new_record(&mut sent.origin, sent.message, sent.metadata);
        // A caller who waits never sees the state `submitted`. So a task that can run at once is
        // stored as `working`, and its start needs no write of its own.
        let running = self.queue.running.account(record.scope().account_name());
        let slot = (sent.origin.caller_waits && self.store.accepts_working_tasks())
            .then(|| running.reserve_if_free(1))
            .flatten();
        if slot.is_some() {
            record.start_at_once();
        }

        let record = Arc::new(record);
        let creating = pin!(self.create(record.clone()));
        let stored = self.for_caller_of(&sent.origin, creating).await;
        let needs_run = match &stored {
            Ok(stored) => stored.needs_run,
            // The write may have been committed all the same. Whoever found such a task would take
            // it for one that was cut off, so this job must find out, and run it.
            Err(refusal) => slot.is_some() && matches!(refusal, Refusal::Unavailable(_)),
        };
        let origin = sent.origin;
        let mut run = needs_run.then(|| self.begin_run(record, origin));
        if let (Some(run), Some(slot)) = (&mut run, slot) {
            run.give_slot(slot, stored.is_ok());
        }
        let _ = sent.acknowledge.send(stored);
        run?.finish().await
    }

    /// Awaits `storing` within the memory and the turns of the caller.
    async fn for_caller_of<T>(&self, origin: &Origin, storing: impl Future<Output = T>) -> T {
        let account = origin.scope.account_name();
        paced(account.clone(), pin!(self.memory.scope(account, storing))).await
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
