//! Follows one message to the end of its task, and cancels that task if the caller gives up.

use std::pin::pin;
use std::time::Duration;

use futures_util::{FutureExt as _, TryStreamExt as _};
use reqwest::StatusCode;
use tokio::sync::{oneshot, watch};

use super::{Client, Error, SendOptions, Sent};
use crate::sources::progress::StatusReporter;
use crate::support::heap_size::heap_size;
use crate::support::limits::exceeded;
use crate::tool::Context;
use crate::wire::a2a::{Dialect, Kind, Message, StreamEvent, Task, TaskState, TaskStatus};

/// How long an abandoned call may spend on cancelling its remote task.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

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
    /// At a task that has gone on by itself.
    Task(Box<Task>),
}

impl Start {
    pub(super) fn task_id(&self) -> Option<String> {
        match self {
            Self::Message(message) => message.task_id.clone(),
            Self::Task(task) => Some(task.id.clone()),
        }
    }
}

/// Cancels a remote task when it is dropped, unless it has been disarmed.
pub(super) struct CancelOnDrop(oneshot::Sender<()>);

impl CancelOnDrop {
    pub(super) fn new(client: &Client, task_id: &str) -> Self {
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

    pub(super) fn disarm(self) {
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

    /// Sends the message if there is one, and polls the task until it has settled.
    async fn follow(&self, start: Start, options: SendOptions) -> Result<Sent, Error> {
        let task = match start {
            Start::Task(task) => *task,
            Start::Message(message) => match self.send(*message, options).await? {
                Sent::Task(task) => task,
                message => return Ok(message),
            },
        };
        self.task_id.send_replace(Some(task.id.clone()));

        let mut reporter = StatusReporter::default();
        let on_poll = |task: &Task| report_status(&mut reporter, &task.status, &self.cx);
        self.client.wait(task, on_poll).await.map(Sent::Task)
    }

    /// Sends the message with a stream if the agent supports that, and otherwise without.
    async fn send(&self, message: Message, mut options: SendOptions) -> Result<Sent, Error> {
        const NO_STREAMING: &[Kind] = &[Kind::Unsupported, Kind::MethodNotFound, Kind::Version];

        if self.client.card().streams() && self.client.dialect() != Dialect::Hybrid {
            match self.stream(message.clone(), options.clone()).await {
                Err(error) if error.is_any_of(NO_STREAMING) => {}
                result => return result,
            }
        }

        // An answer must wait for its result. An agent that returns at once may return the task in
        // the state that it had before the answer.
        let is_answer = message.task_id.is_some();
        if !is_answer {
            options = options.return_immediately();
        }
        self.client.send_with(message, options).await
    }

    /// Returns the agent's message, or its task as of the last event that the stream delivered.
    async fn stream(&self, message: Message, options: SendOptions) -> Result<Sent, Error> {
        let is_answer = message.task_id.is_some();
        let mut events = self.client.stream_with(message, options).await?;

        let first_event = events
            .try_next()
            .await?
            .ok_or_else(|| Error::no_response("its stream ended with no event"))?;
        let (id, context_id) = match first_event {
            StreamEvent::Message(message) => return Ok(Sent::Message(message)),
            StreamEvent::Task(ref task) => (&task.id, &task.context_id),
            StreamEvent::StatusUpdate(ref update) => (&update.task_id, &update.context_id),
            StreamEvent::ArtifactUpdate(ref update) => (&update.task_id, &update.context_id),
        };
        self.task_id.send_replace(Some(id.clone()));
        let mut task = Task::new(id.clone(), context_id.clone(), TaskState::Working);

        // After an answer, the first event may still show the task as waiting for that answer.
        let is_stale = is_answer
            && matches!(&first_event, StreamEvent::Task(task) if task.state().is_waiting());
        let mut bytes_left = self.client.transport.peer.message_bytes;
        self.apply(first_event, &mut task, &mut bytes_left)?;
        if is_stale {
            task.status = TaskStatus::now(TaskState::Working, None);
        }

        let mut reporter = StatusReporter::default();
        report_status(&mut reporter, &task.status, &self.cx);
        while !task.state().is_settled() {
            match events.try_next().await {
                Ok(Some(StreamEvent::Message(_))) => {}
                Ok(Some(event)) => {
                    self.apply(event, &mut task, &mut bytes_left)?;
                    report_status(&mut reporter, &task.status, &self.cx);
                }
                // The task continues without its stream, so polling takes over.
                Ok(None) | Err(_) => break,
            }
        }
        Ok(Sent::Task(task))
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
