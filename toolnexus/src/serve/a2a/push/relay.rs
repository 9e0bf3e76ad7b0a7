//! Reads a task's log, and passes its events to one webhook in order.

use std::collections::VecDeque;

use futures_util::future::{Fuse, FusedFuture as _};
use futures_util::{FutureExt as _, Stream, StreamExt as _};
use tracing::Instrument as _;

use super::Pusher;
use crate::auth::Scope;
use crate::support::json::to_json;
use crate::support::memory::{self, BASE_BYTES};
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::runtime::{Refusal, Until};
use crate::tasks::store::Job;
use crate::toolkit::Metric;
use crate::wire::a2a::{StreamEvent, Task, to_legacy};

/// Why a delivery job ended.
pub(super) enum RelayEnd {
    /// There is nothing more to send for now.
    Finished,
    /// Someone else changed or deleted the webhook, or the log ended before the webhook's position.
    Abandoned,
}

impl Pusher {
    /// Sends a webhook its task's events from its saved position on, until the task is idle and
    /// all of them have been sent.
    pub(super) async fn relay(&self, scope: &Scope, job: &Job) -> Result<RelayEnd, Refusal> {
        let stored = self.runtime.store.webhooks(scope, &job.task_id).await?;
        let Some(delivery) = stored
            .into_iter()
            .find(|known| Job::delivery(known) == *job)
        else {
            return Ok(RelayEnd::Abandoned);
        };
        let mut record = self.runtime.get(scope, &job.task_id).await?;
        let backlog_end = record.version();
        let due_task = delivery.is_task_due.then(|| record.task().clone());

        // Replay the log, to get the task as it was just before the first event that is due.
        let sends_task_first = delivery.announce_at == Some(delivery.next);
        let start = if sends_task_first {
            delivery.next
        } else {
            delivery.next - 1
        };
        if start < backlog_end {
            record = record.rewound();
        }
        let mut changes = self.runtime.follow(&record, Until::Final).fuse();
        while record.version() < start {
            let Some(change) = changes.next().await else {
                return Ok(RelayEnd::Abandoned);
            };
            record.apply(&Event(change?));
        }

        let mut queue = EventQueue::new(record, start, backlog_end);
        if sends_task_first {
            queue.push_task();
        }
        queue.due_task = due_task;
        queue.push_due_task();
        self.send_events(scope, delivery, queue, changes).await
    }

    /// Sends events one at a time, and meanwhile queues those that the task adds to its log.
    async fn send_events(
        &self,
        scope: &Scope,
        mut delivery: Delivery,
        mut queue: EventQueue,
        mut changes: impl Stream<Item = Result<Change, Refusal>> + Unpin,
    ) -> Result<RelayEnd, Refusal> {
        // The job has a connection, the task, and at most all that it has read of the log since.
        let mut bytes = BASE_BYTES + queue.task.heap_size();
        bytes += queue.due_task.as_ref().map_or(0, Task::heap_size);
        let hold = |bytes| {
            let room = memory::hold_stored(memory::for_text(bytes));
            room.map_err(|refusal| Refusal::Busy(refusal.message))
        };
        hold(bytes)?;

        let store = &self.runtime.store;
        let mut sending = std::pin::pin!(Fuse::terminated());
        loop {
            if sending.is_terminated() {
                // The position is saved before the next send. That is a compare-and-swap, so it
                // also shows that nobody else has changed the webhook or taken the job over.
                let advanced = Delivery {
                    next: queue.next_version(),
                    is_task_due: delivery.is_task_due && queue.has_task_to_send(),
                    ..delivery.clone()
                };
                if advanced != delivery && !store.swap_webhook(scope, &delivery, &advanced).await? {
                    return Ok(RelayEnd::Abandoned);
                }
                delivery = advanced;

                if let Some(body) = queue.pop_body(&delivery) {
                    let task = &queue.task;
                    let span =
                        tracing::info_span!("webhook", task = task.id, id = ?delivery.webhook.id);
                    sending.set(self.deliver(delivery.clone(), body).instrument(span).fuse());
                } else if queue.is_task_idle && queue.has_read_backlog() {
                    return Ok(RelayEnd::Finished);
                }
            }

            tokio::select! {
                Some(change) = changes.next(), if queue.may_read() => {
                    let change = change?;
                    if matches!(change, Change::Artifact { .. } | Change::Status(_)) {
                        bytes += change.heap_size();
                        hold(bytes)?;
                    }
                    queue.push(change);
                }
                () = &mut sending, if !sending.is_terminated() => {}
                else => return Ok(RelayEnd::Finished),
            }

            // The oldest event is dropped, so the task's final event never is.
            if queue.events.len() > self.runtime.limits.webhook_events.max(1) {
                queue.drop_oldest();
                self.runtime.metrics.record(Metric::WebhookDropped);
            }
        }
    }
}

/// The events that have been read from a task's log, but not yet sent to a webhook.
struct EventQueue {
    /// Each event, with the version of the task that it led to.
    events: VecDeque<(u64, StreamEvent)>,
    /// For a webhook of 0.3, which is sent the whole task each time, this is the task as of the
    /// last event that left the queue.
    task: Task,
    /// The version up to which the log has been read.
    read_version: u64,
    /// The task's version when the job started. The events up to it are the backlog.
    backlog_end: u64,
    /// Whether the task had nothing to run as of `read_version`.
    is_task_idle: bool,
    /// Whether the last change was `Waiting`, in which case the next status makes the task idle.
    has_begun_to_wait: bool,
    /// The task as of the end of the backlog, if it is to be sent then.
    due_task: Option<Task>,
}

impl EventQueue {
    fn new(record: TaskRecord, read_version: u64, backlog_end: u64) -> Self {
        Self {
            events: VecDeque::new(),
            is_task_idle: record.is_idle(),
            task: record.task,
            read_version,
            backlog_end,
            has_begun_to_wait: false,
            due_task: None,
        }
    }

    fn has_read_backlog(&self) -> bool {
        self.read_version >= self.backlog_end
    }

    /// Whether to read the next change. The backlog stays in the log until the queue is empty, so
    /// that none of it is dropped for overflowing the queue.
    fn may_read(&self) -> bool {
        self.has_read_backlog() || self.events.is_empty()
    }

    /// The first version that the webhook has not been sent.
    fn next_version(&self) -> u64 {
        match self.events.front() {
            Some((version, _)) => *version,
            None => self.read_version + 1,
        }
    }

    /// Queues the task itself as an event.
    fn push_task(&mut self) {
        let event = StreamEvent::Task(self.task.clone());
        self.events.push_back((self.read_version, event));
    }

    /// Queues the task that is due after the backlog, once that has been read.
    fn push_due_task(&mut self) {
        if self.has_read_backlog()
            && let Some(task) = self.due_task.take()
        {
            let event = StreamEvent::Task(task);
            self.events.push_back((self.read_version + 1, event));
        }
    }

    fn has_task_to_send(&self) -> bool {
        let is_task = |(_, event): &(u64, StreamEvent)| matches!(event, StreamEvent::Task(_));
        self.due_task.is_some() || self.events.iter().any(is_task)
    }

    /// Takes in the next change from the log, and queues its event if A2A has one for it.
    fn push(&mut self, change: Change) {
        self.read_version += 1;
        if let Change::Status(status) = &change {
            self.is_task_idle = status.state.is_settled() || self.has_begun_to_wait;
        }
        self.has_begun_to_wait = matches!(change, Change::Waiting(_));

        if let Some(event) = StreamEvent::of(change, &self.task.id, &self.task.context_id) {
            self.events.push_back((self.read_version, event));
        }
        self.push_due_task();
    }

    /// Removes the oldest event, and returns the body that delivers it in the webhook's dialect.
    fn pop_body(&mut self, delivery: &Delivery) -> Option<String> {
        let (_, event) = self.events.pop_front()?;
        if !delivery.is_legacy {
            return Some(to_json(&event));
        }
        event.apply_to(&mut self.task);
        Some(to_legacy::event(&StreamEvent::Task(self.task.clone())).to_string())
    }

    fn drop_oldest(&mut self) {
        if let Some((_, event)) = self.events.pop_front() {
            event.apply_to(&mut self.task);
        }
    }
}
