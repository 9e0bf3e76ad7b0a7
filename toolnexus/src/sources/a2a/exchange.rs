//! Sends one message to a peer in the best way that it supports, for tools and relayed tasks alike.

use futures_util::TryStreamExt as _;

use super::{Client, Error, Events, SendOptions};
use crate::sources::timeout::within;
use crate::tool::Context;
use crate::wire::a2a::{Dialect, Kind, Message, StreamEvent, Task, TaskState, TaskStatus};

/// The start of a peer's reply.
pub(crate) struct Opened {
    pub(crate) first: StreamEvent,
    /// The later events, if the reply is a stream.
    pub(crate) rest: Option<Events>,
}

impl Opened {
    pub(crate) fn of(task: Task) -> Self {
        Self {
            first: StreamEvent::Task(task),
            rest: None,
        }
    }

    /// The id of the peer's task, or `None` if it has answered with a message.
    pub(crate) fn task_id(&self) -> Option<&str> {
        match &self.first {
            StreamEvent::Message(_) => None,
            StreamEvent::Task(task) => Some(&task.id),
            StreamEvent::StatusUpdate(update) => Some(&update.task_id),
            StreamEvent::ArtifactUpdate(update) => Some(&update.task_id),
        }
    }

    /// The id of the peer's conversation. It is empty if the peer names none.
    pub(crate) fn context_id(&self) -> &str {
        match &self.first {
            StreamEvent::Message(message) => message.context_id.as_deref().unwrap_or_default(),
            StreamEvent::Task(task) => &task.context_id,
            StreamEvent::StatusUpdate(update) => &update.context_id,
            StreamEvent::ArtifactUpdate(update) => &update.context_id,
        }
    }
}

impl Client {
    /// Sends a message that starts a task, in the context that the peer has in the conversation of
    /// the call `cx`.
    pub(crate) async fn begin(
        &self,
        mut message: Message,
        options: SendOptions,
        cx: &Context,
    ) -> Result<Opened, Error> {
        let Some(conversation) = &cx.delegation.conversation else {
            return self.open(&message, options).await;
        };
        let key = self.peer().key_of("context", cx.caller());
        message.context_id = conversation.get(&key).await.map_err(|error| {
            // The cause may name a database's address, so it goes only to the log.
            tracing::error!("{error}");
            Error::no_response("our conversation with it cannot be read from the store")
        })?;

        let opened = match self.open(&message, options.clone()).await {
            // A peer that has restarted, or has let the context expire, may refuse its own id.
            Err(error) if error.is_refusal() && message.context_id.take().is_some() => {
                self.open(&message, options).await?
            }
            result => result?,
        };
        conversation.remember(&key, opened.context_id()).await;
        Ok(opened)
    }

    /// Sends a message with a stream if the peer supports that, and otherwise without.
    pub(crate) async fn open(
        &self,
        message: &Message,
        mut options: SendOptions,
    ) -> Result<Opened, Error> {
        const NO_STREAMING: &[Kind] = &[Kind::Unsupported, Kind::MethodNotFound, Kind::Version];

        let is_answer = message.task_id.is_some();
        if self.card().streams() && self.dialect() != Dialect::Hybrid {
            let streaming = self.stream_with(message.clone(), options.clone());
            match self.read_first(streaming).await {
                Err(error) if error.is_any_of(NO_STREAMING) => {}
                Ok(opened) if is_answer => return Ok(without_stale_status(opened)),
                result => return result,
            }
        }

        // An answer must wait for its result. An agent that returns at once may return the task in
        // the state that it had before the answer.
        if !is_answer {
            options = options.return_immediately();
        }
        let first = self.send_once(message, &options).await?;
        Ok(Opened { first, rest: None })
    }

    /// Fetches a task as it is now, with the stream of its further events if there can be one.
    pub(crate) async fn rejoin(&self, task_id: &str) -> Result<Opened, Error> {
        // Only A2A 1.0 starts a subscription with the whole task, so that nothing is missed.
        if self.card().streams()
            && self.dialect() == Dialect::V1
            && let Ok(opened) = self.read_first(self.subscribe(task_id)).await
            && matches!(opened.first, StreamEvent::Task(_))
        {
            return Ok(opened);
        }
        self.task(task_id).await.map(Opened::of)
    }

    async fn read_first(
        &self,
        opening: impl Future<Output = Result<Events, Error>>,
    ) -> Result<Opened, Error> {
        let mut events = opening.await?;
        match within(self.timeout, events.try_next()).await? {
            Some(first) => Ok(Opened {
                first,
                rest: Some(events),
            }),
            None => Err(Error::no_response("its stream ended with no event")),
        }
    }
}

/// The first event after an answer may still show the task as waiting for that answer.
fn without_stale_status(mut opened: Opened) -> Opened {
    if let StreamEvent::Task(task) = &mut opened.first
        && task.state().is_waiting()
    {
        task.status = TaskStatus::now(TaskState::Working, None);
    }
    opened
}
