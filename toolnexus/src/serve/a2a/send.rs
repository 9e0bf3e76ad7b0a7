//! Sends a message to an agent, and streams the events of a task.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryStreamExt as _};
use serde_json::{Map, Value};

use super::bridge;
use super::params::{Params, required};
use super::request::Request;
use super::result::OperationResult;
use super::service::Service;
use super::target::HostedAgent;
use super::validation::validate;
use crate::auth::Scope;
use crate::support::ids::new_id;
use crate::tasks::model::{Change, DirectResponse, TaskRecord};
use crate::tasks::runtime::{Accepted, Origin, Refusal, Until};
use crate::tool::journal::{Fact, RemoteWork};
use crate::wire::a2a::{Dialect, Fault, Kind, Message, Op, StreamEvent, Task, TaskState};

/// How long a stream waits to learn whether the reply is a plain message or a task. The wait is
/// short, because until it ends the caller has no task id to cancel by.
const REPLY_KIND_TIMEOUT: Duration = Duration::from_secs(2);

/// What a streaming caller gets in reply to its message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReplyKind {
    /// One plain message or an error, and no task.
    Direct,
    /// The task, and then its updates.
    Task,
}

impl ReplyKind {
    /// Returns the kind of reply that `change` proves, or `None` if it only says that the handler
    /// has started.
    fn shown_by(change: &Result<Change, Refusal>) -> Option<Self> {
        match change {
            Ok(Change::Status(status))
                if status.state == TaskState::Working && status.message.is_none() =>
            {
                None
            }
            Ok(Change::DirectResponse(_)) => Some(Self::Direct),
            _ => Some(Self::Task),
        }
    }
}

/// Whether `change` can tell a caller anything. Of the journal, only an entry does by which a peer
/// has answered with a task.
fn may_show_reply(change: &Change) -> bool {
    let Change::Journal(entry) = change else {
        return true;
    };
    matches!(
        &entry.fact,
        Fact::Remote { work: Some(RemoteWork::Relayed(remote)), .. } if remote.task_id.is_some()
    )
}

impl Service {
    /// Performs `SendMessage` and `SendStreamingMessage`.
    pub(super) async fn send(
        &self,
        request: Request<'_>,
        scope: Scope,
        op: Op,
        dialect: Dialect,
        params: Box<Params>,
    ) -> Result<OperationResult, Fault> {
        let Params {
            message,
            configuration,
            metadata,
            ..
        } = *params;
        let mut message = required(message, "message")?;
        if dialect == Dialect::Hybrid && message.message_id.is_empty() {
            message.message_id = new_id();
        }
        let output_modes = configuration.accepted_output_modes;
        validate(&message, &metadata, &output_modes, &request)?;

        let hosted = request.target.hosted.clone();
        let is_blocking =
            op == Op::Send && !configuration.return_immediately && dialect != Dialect::Hybrid;
        let origin = Origin {
            extensions: request.extensions,
            output_modes,
            is_streaming: op == Op::Stream,
            caller_waits: is_blocking && configuration.webhook.is_none(),
            ..self.origin_at(request.target, request.caller, scope)
        };
        if hosted.is_bridge() {
            origin.toolkit.list_for(&origin.caller).await;
        }
        let may_be_message = may_reply_with_message(&hosted, &origin, &message, &metadata)?;

        let accepted = match configuration.webhook {
            Some(webhook) => {
                Box::pin(self.send_with_webhook(origin, message, metadata, *webhook, dialect))
                    .await?
            }
            None => self.runtime.send(origin, message, metadata).await?,
        };

        let history_length = configuration.history_length;
        if op == Op::Stream {
            Box::pin(self.stream_reply(accepted, may_be_message, history_length)).await
        } else if is_blocking {
            let record = self.runtime.settled(accepted).await?;
            settled_reply(record, history_length).map(OperationResult::Sent)
        } else {
            let task = accepted.into_record().task.with_history(history_length);
            Ok(OperationResult::Sent(StreamEvent::Task(task)))
        }
    }

    /// Streams the reply to a message: either one plain message, or a task and then its updates.
    async fn stream_reply(
        &self,
        accepted: Accepted,
        may_be_message: bool,
        history_length: Option<usize>,
    ) -> Result<OperationResult, Fault> {
        if accepted.record.task().state().is_settled() {
            return settled_reply(accepted.into_record(), history_length).map(single_event);
        }

        let mut changes = self
            .runtime
            .follow(&accepted.record, Until::Settled)
            .try_filter(|change| std::future::ready(may_show_reply(change)))
            .fuse();

        // Nothing can be sent until the kind of reply is known, so the first changes are buffered.
        let mut buffered = Vec::new();
        if may_be_message {
            let learning = async {
                while let Some(change) = changes.next().await {
                    let kind = ReplyKind::shown_by(&change);
                    buffered.push(change);
                    if let Some(kind) = kind {
                        return kind;
                    }
                }
                ReplyKind::Task
            };
            let kind = tokio::time::timeout(REPLY_KIND_TIMEOUT, learning).await;
            if kind.unwrap_or(ReplyKind::Task) == ReplyKind::Direct {
                let record = self.runtime.settled(accepted).await?;
                return settled_reply(record, history_length).map(single_event);
            }
        }

        let task = accepted.into_record().task.with_history(history_length);
        Ok(task_events(
            task,
            stream::iter(buffered).chain(changes).boxed(),
        ))
    }

    /// Performs `SubscribeToTask`.
    pub(super) async fn subscribe(
        &self,
        scope: &Scope,
        id: &str,
    ) -> Result<OperationResult, Fault> {
        let record = self.runtime.get(scope, id).await?;
        if record.task().state().is_final() {
            return Err(Kind::Unsupported.with_message(format!(
                "the task is {}, and has no more events",
                record.task().state()
            )));
        }
        let changes = self.runtime.follow(&record, Until::Settled);
        Ok(task_events(record.task, changes))
    }
}

/// Whether the agent may reply with a plain message instead of a task.
///
/// For the bridge that depends on the tool, so a message that holds no valid call fails here.
fn may_reply_with_message(
    hosted: &HostedAgent,
    origin: &Origin,
    message: &Message,
    metadata: &Map<String, Value>,
) -> Result<bool, Fault> {
    if message.task_id.is_some() {
        return Ok(false);
    }
    if let Some(handler) = &hosted.agent.handler {
        return Ok(handler.may_be_message);
    }
    if !hosted.is_bridge() {
        return Ok(hosted.is_peer());
    }

    let invalid = |cause: String| Kind::InvalidParams.with_message(cause);
    let call = bridge::Call::of(message, metadata).map_err(invalid)?;
    let found = origin.toolkit.find_for(&call.tool, &origin.caller);
    let tool = found.map_err(|error| invalid(error.to_string()))?;
    Ok(!tool.spec().is_long_running())
}

/// The reply for a task that has ended or waits for input. It is the task itself, unless the agent
/// replied with a plain message or rejected the input as invalid.
fn settled_reply(record: TaskRecord, history_length: Option<usize>) -> Result<StreamEvent, Fault> {
    let mut task = record.task;
    if let Some(response) = record.direct_response
        && let Some(message) = task.status.message.take()
    {
        return match response {
            DirectResponse::Message => Ok(StreamEvent::Message(Message {
                task_id: None,
                ..message
            })),
            DirectResponse::Invalid => Err(Kind::InvalidParams.with_message(message.text())),
            DirectResponse::ContentType => Err(Kind::ContentType.with_message(message.text())),
        };
    }
    Ok(StreamEvent::Task(task.with_history(history_length)))
}

fn single_event(event: StreamEvent) -> OperationResult {
    OperationResult::Stream(stream::iter([Ok(event)]).boxed())
}

/// Streams the task itself, and then an event for each of its changes that A2A has an event for.
fn task_events(
    task: Task,
    changes: BoxStream<'static, Result<Change, Refusal>>,
) -> OperationResult {
    let task_id = task.id.clone();
    let context_id = task.context_id.clone();
    let updates = changes.err_into().try_filter_map(move |change| {
        std::future::ready(Ok(StreamEvent::of(change, &task_id, &context_id)))
    });
    let first = stream::iter([Ok(StreamEvent::Task(task))]);
    OperationResult::Stream(first.chain(updates).boxed())
}
