//! Follows one message to the end of its task, and cancels that task if the caller gives up.

use std::time::Duration;

use futures_util::{FutureExt as _, TryStreamExt as _};
use tokio::sync::watch;

use super::{Client, Error, SendOptions, Sent};
use crate::sources::progress::StatusReporter;
use crate::support::heap_size::heap_size;
use crate::support::limits::exceeded;
use crate::tool::Context;
use crate::wire::a2a::{Dialect, Kind, Message, StreamEvent, Task, TaskState, TaskStatus};

/// How long a call that is given up on may take to cancel its remote task.
pub(super) const CANCEL_WAIT: Duration = Duration::from_secs(3);

pub(super) struct RemoteTask {
    pub(super) client: Client,
    pub(super) cx: Context,
    pub(super) task_id: watch::Sender<Option<String>>,
}

impl RemoteTask {
    /// `None` if it was cancelled or ran out of time.
    pub(super) async fn run(
        self,
        message: Message,
        options: SendOptions,
    ) -> Option<Result<Sent, Error>> {
        let mut following = std::pin::pin!(self.follow(message, options).fuse());
        let ended = tokio::select! {
            biased;
            () = tokio::time::sleep(self.client.transport.peer.timeout) => None,
            () = self.cx.cancelled() => None,
            ended = &mut following => Some(ended),
        };
        // An agent that is too busy to take an answer still holds the task, and may be answered
        // again.
        let is_busy = matches!(&ended, Some(Err(error)) if error.status() == Some(429));
        if !matches!(ended, Some(Ok(_)))
            && !is_busy
            && (ended.is_none() || self.task_id.borrow().is_some())
        {
            let cancelling = async {
                // The first reply, which has the id, may still be on its way.
                let mut id = self.task_id.subscribe();
                tokio::select! {
                    _ = id.wait_for(Option::is_some) => {}
                    _ = &mut following => {}
                }
                let id = self.task_id.borrow().clone()?;
                self.client.cancel(&id).await.ok()
            };
            let _ = tokio::time::timeout(CANCEL_WAIT, cancelling).await;
        }
        ended
    }

    async fn follow(&self, message: Message, options: SendOptions) -> Result<Sent, Error> {
        let is_answer = message.task_id.is_some();
        let streamed =
            match self.client.card().streams() && self.client.dialect() != Dialect::Hybrid {
                true => self.stream(message.clone(), options.clone()).await,
                false => Err(Error::of(Kind::Unsupported, "it offers no streams")),
            };
        let sent = match streamed {
            // Told to return at once, an agent may give an answered task in the state that it had
            // before.
            Err(error) if error.is(&[Kind::Unsupported, Kind::MethodNotFound, Kind::Version]) => {
                self.client
                    .send_with(
                        message,
                        if is_answer {
                            options
                        } else {
                            options.return_immediately()
                        },
                    )
                    .await?
            }
            streamed => streamed?,
        };
        let Sent::Task(task) = sent else {
            return Ok(sent);
        };
        self.task_id.send_replace(Some(task.id.clone()));
        let mut reports = StatusReporter::default();
        self.client
            .wait(task, |task| {
                report_status(&mut reports, &task.status, &self.cx)
            })
            .await
            .map(Sent::Task)
    }

    /// The reply, or the task as far as its stream went.
    async fn stream(&self, message: Message, options: SendOptions) -> Result<Sent, Error> {
        let (is_answer, limit) = (
            message.task_id.is_some(),
            self.client.transport.peer.message_bytes,
        );
        let mut events = self.client.stream_with(message, options).await?;
        let (mut known, mut reports, mut room) = (None::<Task>, StatusReporter::default(), limit);
        loop {
            let event = match (events.try_next().await, &known) {
                (Ok(Some(StreamEvent::Message(message))), None) => {
                    return Ok(Sent::Message(message));
                }
                (Ok(Some(event)), _) => event,
                // The task goes on without its stream, so polling takes over.
                (Ok(None) | Err(_), Some(task)) => return Ok(Sent::Task(task.clone())),
                (ended, None) => {
                    return Err(ended
                        .err()
                        .unwrap_or_else(|| Error::lost("its stream ended with no event")));
                }
            };
            let (id, context_id) = match &event {
                StreamEvent::Task(task) => (&task.id, &task.context_id),
                StreamEvent::StatusUpdate(update) => (&update.task_id, &update.context_id),
                StreamEvent::ArtifactUpdate(update) => (&update.task_id, &update.context_id),
                StreamEvent::Message(_) => continue,
            };
            let is_stale = is_answer
                && known.is_none()
                && matches!(&event, StreamEvent::Task(task) if task.state().is_waiting());
            let task = known.get_or_insert_with(|| {
                self.task_id.send_replace(Some(id.clone()));
                Task::new(id.clone(), context_id.clone(), TaskState::Working)
            });
            if let StreamEvent::ArtifactUpdate(update) = &event {
                let too_much =
                    || Error::new(exceeded("its result", limit, "bytes", "messageBytes"));
                room = room
                    .checked_sub(heap_size(&update.artifact.parts))
                    .ok_or_else(too_much)?;
            }
            event.apply_to(task);
            if is_stale {
                task.status = TaskStatus::now(TaskState::Working, None);
            }
            report_status(&mut reports, &task.status, &self.cx);
            if let Some(task) = known.take_if(|task| task.state().is_settled()) {
                return Ok(Sent::Task(task));
            }
        }
    }
}

/// Reports the status message of a task that is still working, if it has one.
fn report_status(reports: &mut StatusReporter, status: &TaskStatus, cx: &Context) {
    let text = status.text();
    if !status.state.is_settled() && !text.is_empty() {
        reports.report(&text, cx);
    }
}
