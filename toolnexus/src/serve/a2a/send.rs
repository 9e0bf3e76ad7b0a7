//! Sending a message, and the streams that follow its task.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryStreamExt as _};

use super::bridge;
use super::params::{Params, required};
use super::request::Request;
use super::result::Answer;
use super::service::Service;
use crate::auth::Scope;
use crate::support::ids::new_id;
use crate::support::messages::quoted;
use crate::tasks::model::{Change, Ending, TaskRecord};
use crate::tasks::runtime::{Accepted, Origin, Refusal, Until};
use crate::wire::a2a::{Dialect, Fault, Kind, Message, Op, PartContent, StreamEvent, Task};

/// How long a stream waits to learn whether there will be a task. Until then its caller has no id
/// to cancel by.
const FIRST_WORD: Duration = Duration::from_secs(2);

impl Service {
    pub(super) async fn send(
        &self,
        request: Request<'_>,
        scope: Scope,
        op: Op,
        dialect: Dialect,
        params: Box<Params>,
    ) -> Result<Answer, Fault> {
        let Params {
            message,
            configuration,
            metadata,
            ..
        } = *params;
        let (mut message, hosted) = (required(message, "message")?, request.target.hosted.clone());
        if dialect == Dialect::Hybrid && message.message_id.is_empty() {
            message.message_id = new_id();
        }
        check(&message, &request)?;
        let (extensions, caller) = (request.extensions, request.caller);
        let waits =
            op == Op::Send && !configuration.return_immediately && dialect != Dialect::Hybrid;
        let origin = Origin {
            extensions,
            streaming: op == Op::Stream,
            waits: waits && configuration.webhook.is_none(),
            ..self.origin_at(request.target, caller, scope)
        };
        let may_be_message = match &hosted.agent.handler {
            _ if message.task_id.is_some() => false,
            Some(handler) => handler.may_be_message,
            None if hosted.is_bridge() => {
                let (tool, _) = bridge::call_in(&message, &metadata, |name| {
                    origin.toolkit.find_for(name, &origin.caller)
                })
                .map_err(|cause| Kind::InvalidParams.because(cause))?;
                !tool.spec().is_long_running()
            }
            None => false,
        };
        let accepted = match configuration.webhook {
            Some(webhook) => {
                Box::pin(self.send_with_webhook(origin, message, metadata, *webhook, dialect))
                    .await?
            }
            None => self.runtime.send(origin, message, metadata).await?,
        };
        let history = configuration.history_length;
        match op {
            Op::Stream => Box::pin(self.stream(accepted, may_be_message, history)).await,
            _ if !waits => Ok(Answer::Sent(StreamEvent::Task(
                accepted.into_record().task.with_history(history),
            ))),
            _ => outcome(self.runtime.settled(accepted).await?, history).map(Answer::Sent),
        }
    }

    async fn stream(
        &self,
        accepted: Accepted,
        may_be_message: bool,
        history: Option<usize>,
    ) -> Result<Answer, Fault> {
        let only = |event| Answer::Stream(stream::iter([Ok(event)]).boxed());
        if accepted.record.task().state().is_settled() {
            return outcome(accepted.into_record(), history).map(only);
        }
        let is_news = |change: &Change| std::future::ready(!matches!(change, Change::Journal(_)));
        let mut changes = self
            .runtime
            .follow(&accepted.record, Until::Settled)
            .try_filter(is_news)
            .fuse();
        let mut held = Vec::new();
        if may_be_message {
            // The first change is the one to `working`, and the second tells.
            let _ = tokio::time::timeout(
                FIRST_WORD,
                changes
                    .by_ref()
                    .take(2)
                    .map(|change| held.push(change))
                    .count(),
            )
            .await;
            if held
                .iter()
                .any(|change| matches!(change, Ok(Change::Ending(_))))
            {
                return outcome(self.runtime.settled(accepted).await?, history).map(only);
            }
        }
        Ok(events(
            accepted.into_record().task.with_history(history),
            stream::iter(held).chain(changes).boxed(),
        ))
    }

    pub(super) async fn subscribe(&self, scope: &Scope, id: &str) -> Result<Answer, Fault> {
        let record = self.runtime.get(scope, id).await?;
        if record.task().state().is_final() {
            return Err(Kind::Unsupported.because(format!(
                "the task is {}, and has no more events",
                record.task().state()
            )));
        }
        let changes = self.runtime.follow(&record, Until::Settled);
        Ok(events(record.task, changes))
    }
}

fn check(message: &Message, request: &Request<'_>) -> Result<(), Fault> {
    let agent = &request.target.hosted.agent;
    required(
        Some(()).filter(|()| !message.message_id.is_empty()),
        "message.messageId",
    )?;
    if message.parts.is_empty() {
        return Err(Kind::InvalidParams.because("`message.parts` must have at least one part"));
    }
    if let Some(missing) = agent
        .extensions
        .iter()
        .find(|extension| extension.required && !request.extensions.contains(&extension.uri))
    {
        return Err(Kind::ExtensionRequired.because(format!(
            "name the extension `{}` in the header `A2A-Extensions`",
            missing.uri
        )));
    }
    // The answer to a question is taken in whatever form it comes.
    for part in message.parts.iter().filter(|_| message.task_id.is_none()) {
        let media_type = part.media_type.as_deref().unwrap_or(match part.content {
            PartContent::Text(_) => "text/plain",
            PartContent::Data(_) => "application/json",
            _ => "application/octet-stream",
        });
        if !agent.takes(media_type) {
            return Err(Kind::ContentType.because(format!(
                "this agent takes {}, not {}",
                agent.input_modes.join(", "),
                quoted(media_type)
            )));
        }
    }
    Ok(())
}

/// What a caller who waited is told of a settled task.
fn outcome(record: TaskRecord, history: Option<usize>) -> Result<StreamEvent, Fault> {
    let mut task = record.task;
    match (
        record.ending,
        task.status.message.take_if(|_| record.ending.is_some()),
    ) {
        (Some(Ending::Message), Some(message)) => Ok(StreamEvent::Message(Message {
            task_id: None,
            ..message
        })),
        (Some(Ending::Invalid), Some(message)) => Err(Kind::InvalidParams.because(message.text())),
        _ => Ok(StreamEvent::Task(task.with_history(history))),
    }
}

fn events(task: Task, changes: BoxStream<'static, Result<Change, Refusal>>) -> Answer {
    let (id, context_id) = (task.id.clone(), task.context_id.clone());
    let updates = changes.err_into().try_filter_map(move |change| {
        std::future::ready(Ok(StreamEvent::of(change, &id, &context_id)))
    });
    Answer::Stream(
        stream::iter([Ok(StreamEvent::Task(task))])
            .chain(updates)
            .boxed(),
    )
}
