//! Reads a task's log, and passes its events to one webhook in order.

use std::collections::VecDeque;

use futures_util::future::{Fuse, FusedFuture as _};
use futures_util::{FutureExt as _, StreamExt as _};
use tracing::Instrument as _;

use super::Pusher;
use crate::auth::Scope;
use crate::support::json::to_json;
use crate::tasks::model::{Change, Delivery, Event};
use crate::tasks::runtime::{Refusal, Until};
use crate::tasks::store::Job;
use crate::toolkit::Metric;
use crate::wire::a2a::{StreamEvent, Task, to_legacy};

impl Pusher {
    /// Reads the log as it grows, and sends its events one at a time, until the task is idle and
    /// all are sent. Returns false if the webhook has been changed by someone else.
    pub(super) async fn relay(&self, scope: &Scope, job: &Job) -> Result<bool, Refusal> {
        let store = &self.runtime.store;
        let stored = store
            .webhooks(scope, &job.task_id)
            .await?
            .into_iter()
            .find(|known| Job::delivery(known) == *job);
        let Some(mut delivery) = stored else {
            return Ok(false);
        };
        let mut record = self.runtime.get(scope, &job.task_id).await?;
        let (latest, is_announcing) = (
            record.version(),
            delivery.announce_at == Some(delivery.next),
        );
        let start = delivery.next - u64::from(!is_announcing);
        if start < latest {
            record = record.rewound();
        }
        let mut changes = self.runtime.follow(&record, Until::Final).fuse();
        while record.version() < start {
            let Some(change) = changes.next().await else {
                return Ok(false);
            };
            record.apply(&Event(change?));
        }
        // The task as of the last event taken from the queue. In 0.3 each delivery is the whole of
        // it.
        let mut is_idle = record.is_idle();
        let mut has_begun_to_wait = false;
        let mut read = start;
        let mut task = record.task;
        let mut waiting =
            VecDeque::from_iter(is_announcing.then(|| (start, StreamEvent::Task(task.clone()))));
        let mut sending = std::pin::pin!(Fuse::terminated());
        loop {
            let is_done = waiting.is_empty() && is_idle && read >= latest;
            if sending.is_terminated() {
                // All before this is done. Saying so first also shows that the job is still ours.
                let next = Delivery {
                    next: waiting.front().map_or(read + 1, |(version, _)| *version),
                    ..delivery.clone()
                };
                if next != delivery && !store.swap_webhook(scope, &delivery, &next).await? {
                    return Ok(false);
                }
                delivery = next;
                if let Some((_, event)) = waiting.pop_front() {
                    let span =
                        tracing::info_span!("webhook", task = task.id, id = ?delivery.webhook.id);
                    sending.set(
                        self.deliver(delivery.clone(), body(event, &mut task, delivery.is_legacy))
                            .instrument(span)
                            .fuse(),
                    );
                } else if is_done {
                    return Ok(true);
                }
            }
            tokio::select! {
                // What was owed before this job began waits in the log, and none of it is dropped.
                Some(change) = changes.next(), if read >= latest || waiting.is_empty() => {
                    let change = change?;
                    read += 1;
                    if let Change::Status(status) = &change {
                        is_idle = status.state.is_settled() || has_begun_to_wait;
                    }
                    has_begun_to_wait = matches!(change, Change::Waiting(_));
                    waiting.extend(StreamEvent::of(change, &task.id, &task.context_id).map(|event| (read, event)));
                }
                () = &mut sending, if !sending.is_terminated() => {}
                else => return Ok(true),
            }
            // The final event is the newest of all, so it is never the one to go.
            if waiting.len() > self.runtime.limits.webhook_events.max(1) {
                waiting
                    .pop_front()
                    .into_iter()
                    .for_each(|(_, dropped)| dropped.apply_to(&mut task));
                self.runtime.metrics.record(Metric::WebhookDropped);
            }
        }
    }
}

fn body(event: StreamEvent, task: &mut Task, is_legacy: bool) -> String {
    if !is_legacy {
        return to_json(&event);
    }
    event.apply_to(task);
    to_legacy::event(&StreamEvent::Task(task.clone())).to_string()
}
