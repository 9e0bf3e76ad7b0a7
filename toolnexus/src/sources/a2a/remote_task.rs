//! Follows one message to the end of its task, and cancels that task if the caller gives up.

use std::pin::pin;
use std::time::Duration;

use futures_util::{FutureExt as _, TryStreamExt as _};
use reqwest::StatusCode;
use tokio::sync::{oneshot, watch};

use super::exchange::Opened;
use super::{Client, Error, SendOptions, Sent};
use crate::sources::progress::StatusReporter;
use crate::support::heap_size::heap_size;
use crate::support::limits::exceeded;
use crate::tool::Context;
use crate::tool::journal::StatusMark;
use crate::wire::a2a::{Message, StreamEvent, Task, TaskState, TaskStatus};

/// How long an abandoned call may spend on cancelling its remote task.
pub(crate) const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct RemoteTask {
    pub(super) client: Client,
    pub(super) cx: Context,
    /// The id of the task on the agent, as soon as it is known.
    pub(super) task_id: watch::Sender<Option<String>>,
}

#[allow(
    clippy::large_enum_variant,
    reason = "it is matched on at once, and the large variant is the usual one"
)]
pub(super) enum Outcome {
    /// The agent answered with a message, or its task has ended or needs input.
    Replied(Sent),
    Failed(Error),
    /// Our call was cancelled or timed out.
    Interrupted,
}

/// Where the following of a task begins.
pub(super) enum Start {
    /// At a message that has yet to be sent.
    Message(Box<Message>),
    /// At an answer that has yet to be sent, to a task that has asked with this status.
    Answer(Box<Message>, Option<StatusMark>),
    /// At a task that has gone on by itself.
    Task(Box<Task>),
}

impl Start {
    pub(super) fn task_id(&self) -> Option<String> {
        match self {
            Self::Message(_) => None,
            Self::Answer(message, _) => message.task_id.clone(),
            Self::Task(task) => Some(task.id.clone()),
        }
    }
}

/// Cancels a remote task when it is dropped, unless it has been disarmed.
pub(crate) struct CancelOnDrop(oneshot::Sender<()>);

impl CancelOnDrop {
    pub(crate) fn new(client: &Client, task_id: &str) -> Self {
        let client = client.clone();
        let task_id = task_id.to_owned();
        let (disarm, disarmed) = oneshot::channel();
        tokio::spawn(async move {
            if disarmed.await.is_err() {
                let _ = tokio::time::timeout(CANCEL_TIMEOUT, client.cancel(&task_id)).await;
            }
        });
        Self(disarm)
    }

    pub(crate) fn disarm(self) {
        let _ = self.0.send(());
    }
}

impl RemoteTask {
    /// Follows a task from `start`. If that fails or is interrupted, it tries to cancel
    /// the task.
    pub(super) async fn run(self, start: Start, options: SendOptions) -> Outcome {
        // It is fused because it may be polled again below, after it has completed.
        let mut following = pin!(self.follow(start, options).fuse());
        let outcome = tokio::select! {
            biased;
            () = tokio::time::sleep(self.client.transport.peer.timeout) => Outcome::Interrupted,
            () = self.cx.cancelled() => Outcome::Interrupted,
            result = &mut following => match result {
                Ok(sent) => Outcome::Replied(sent),
                Err(error) => Outcome::Failed(error),
            },
        };

        if self.should_cancel(&outcome) {
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.cancel(&mut following)).await;
        }
        outcome
    }

    fn should_cancel(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Replied(_) => false,
            Outcome::Interrupted => true,
            Outcome::Failed(error) => {
                // An agent that is too busy to accept an answer still holds the task, so the answer
                // can be sent again.
                let is_busy = error.status() == Some(StatusCode::TOO_MANY_REQUESTS.as_u16());
                !is_busy && self.task_id.borrow().is_some()
            }
        }
    }

    /// Cancels the remote task. The first reply, which has the task's id, may still be on its way,
    /// so `following` is polled until the id is known.
    async fn cancel(&self, following: impl Future) {
        let mut task_id = self.task_id.subscribe();
        tokio::select! {
            _ = task_id.wait_for(Option::is_some) => {}
            _ = following => {}
        }

        let task_id = self.task_id.borrow().clone();
        if let Some(task_id) = task_id {
            let _ = self.client.cancel(&task_id).await;
        }
    }

    /// Sends the message if there is one, and follows the task until it has settled.
    async fn follow(&self, start: Start, options: SendOptions) -> Result<Sent, Error> {
        let opened = match start {
            Start::Task(task) => Opened::of(*task),
            Start::Answer(message, mark) => self.answer(&message, mark, options).await?,
            Start::Message(message) => self.client.begin(*message, options, &self.cx).await?,
        };
        if let StreamEvent::Message(message) = opened.first {
            return Ok(Sent::Message(message));
        }

        let mut reporter = StatusReporter::default();
        let task = self.read_stream(opened, &mut reporter).await?;
        let on_poll = |task: &Task| report_status(&mut reporter, &task.status, &self.cx);
        self.client.wait(task, on_poll).await.map(Sent::Task)
    }

    /// Sends an answer, unless the task has gone on without it.
    ///
    /// A peer gets its credentials out of band, and may then continue by itself (section 7.6 of the
    /// specification). It may also have given up on any other question, and used a default.
    async fn answer(
        &self,
        message: &Message,
        mark: Option<StatusMark>,
        options: SendOptions,
    ) -> Result<Opened, Error> {
        let task_id = message.task_id.as_deref().unwrap_or_default();
        let has_gone_on = |task: &Task| match &mark {
            Some(mark) => mark.is_left_by(task),
            None => !task.state().is_waiting(),
        };
        let is_authorization = mark
            .as_ref()
            .is_some_and(|mark| mark.state == TaskState::AuthRequired);

        if is_authorization
            && let Ok(task) = self.client.task(task_id).await
            && has_gone_on(&task)
        {
            return Ok(Opened::of(task));
        }
        let error = match self.client.open(message, options).await {
            // A peer that is still at work on the task may answer with any error of its own.
            Err(error) if !error.is_transient() => error,
            result => return result,
        };

        match self.client.task(task_id).await {
            Ok(task) if has_gone_on(&task) => Ok(Opened::of(task)),
            // The peer takes no message here, and the credentials have yet to reach it.
            Ok(task) if is_authorization && error.is_refusal() => {
                let polling = self.client.poll_until(task, has_gone_on, |_| {});
                polling.await.map(Opened::of)
            }
            _ => Err(error),
        }
    }

    /// Returns the task as of the last event that its stream delivers, if it has a stream.
    async fn read_stream(
        &self,
        opened: Opened,
        reporter: &mut StatusReporter,
    ) -> Result<Task, Error> {
        let id = opened.task_id().unwrap_or_default().to_owned();
        self.task_id.send_replace(Some(id.clone()));
        let mut task = Task::new(id, opened.context_id().to_owned(), TaskState::Working);
        let mut bytes_left = self.client.transport.peer.message_bytes;
        self.apply(opened.first, &mut task, &mut bytes_left)?;

        let Some(mut events) = opened.rest else {
            return Ok(task);
        };
        report_status(reporter, &task.status, &self.cx);
        while !task.state().is_settled() {
            match events.try_next().await {
                Ok(Some(StreamEvent::Message(_))) => {}
                Ok(Some(event)) => {
                    self.apply(event, &mut task, &mut bytes_left)?;
                    report_status(reporter, &task.status, &self.cx);
                }
                // The task continues without its stream, so polling takes over.
                Ok(None) | Err(_) => break,
            }
        }
        Ok(task)
    }

    /// Applies an event to the task. The size of an artifact update is subtracted from
    /// `bytes_left`, so that an endless stream cannot exhaust memory.
    fn apply(
        &self,
        event: StreamEvent,
        task: &mut Task,
        bytes_left: &mut usize,
    ) -> Result<(), Error> {
        if let StreamEvent::ArtifactUpdate(update) = &event {
            let limit = self.client.transport.peer.message_bytes;
            *bytes_left = bytes_left
                .checked_sub(heap_size(&update.artifact.parts))
                .ok_or_else(|| {
                    Error::new(exceeded("its result", limit, "bytes", "messageBytes"))
                })?;
        }
        event.apply_to(task);
        Ok(())
    }
}

/// Reports the status message of a task that is still working, if it has one.
fn report_status(reporter: &mut StatusReporter, status: &TaskStatus, cx: &Context) {
    let text = status.text();
    if !status.state.is_settled() && !text.is_empty() {
        reporter.report(&text, cx);
    }
}
