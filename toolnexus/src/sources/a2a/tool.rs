//! A peer's skills as tools.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryFutureExt as _;
use serde::Deserialize as _;
use serde_json::json;
use tokio::sync::watch;

use super::output::output;
use super::remote_task::{CANCEL_WAIT, RemoteTask};
use super::{CardSkill, Client, Error, Peer, SendOptions, Sent};
use crate::support::names::sanitize;
use crate::tool::journal::{PeerTask, RemoteWork};
use crate::tool::{
    Arguments, Context, ErrorKind, Output, Request, RequestKind, Resumption, Source, Tool,
    ToolError, ToolSpec,
};
use crate::toolkit::{Connected, Toolkit};
use crate::wire::a2a::{Kind, Message, Part, Task, TaskState};

/// Fetches a peer's card, and gives one tool for each of its skills, named
/// `{card name}_{skill id}`.
///
/// Each takes one argument, `task`, and needs no toolkit. A card that cannot be read is an error.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::a2a::Error> {
/// let tools = toolnexus::agent_tools("http://127.0.0.1:9000/.well-known/agent-card.json").await?;
/// println!("{}", tools[0].execute(toolnexus::json!({ "task": "Find Moby-Dick" })).await.text());
/// # Ok(()) }
/// ```
pub async fn agent_tools(peer: impl Into<Peer>) -> Result<Vec<Arc<dyn Tool>>, Error> {
    Ok(Client::connect(peer).await?.tools())
}

impl Client {
    /// One tool for each of the agent's skills. See [`agent_tools`].
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let wanted = self
            .card()
            .skills()
            .iter()
            .filter(|skill| self.transport.peer.skills.allows(&skill.id));
        wanted
            .map(|skill| Arc::new(PeerTool::new(self, skill)) as _)
            .collect()
    }
}

impl Toolkit {
    /// Adds an A2A peer, in place of one of the same name. Its card is fetched in the background,
    /// again and again until that works, and [`ready`](Self::ready) waits for the first attempt.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn add_peer(&self, peer: impl Into<Peer>) {
        let peer = Peer {
            message_bytes: self.settings().limits.message_bytes,
            ..peer.into()
        };
        self.attach(&peer.name.clone(), Source::A2a, peer.enabled, move |link| {
            let peer = peer.clone();
            link.connect_once(move || {
                Client::connect(peer.clone())
                    .map_err(|error| error.to_string())
                    .map_ok(|client| {
                        let protocol = format!("A2A {} {}", client.dialect(), client.binding());
                        Connected {
                            tools: client.tools(),
                            protocol,
                            ..Connected::default()
                        }
                    })
            })
        });
    }
}

struct PeerTool {
    spec: ToolSpec,
    client: Client,
    skill_id: String,
}

impl PeerTool {
    fn new(client: &Client, skill: &CardSkill) -> Self {
        let card = client.card();
        let description = [&skill.description, &skill.name, card.description()]
            .into_iter()
            .find(|text| !text.is_empty());
        let task = json!({ "type": "string", "description": "What the agent should do, with all it needs to know." });
        let spec = ToolSpec::new(
            format!("{}_{}", sanitize(card.name()), sanitize(&skill.id)),
            description.unwrap_or_default(),
        )
        .with_input_schema(
            json!({ "type": "object", "properties": { "task": task }, "required": ["task"] }),
        );
        Self {
            spec: spec.with_source(Source::A2a),
            client: client.clone(),
            skill_id: skill.id.clone(),
        }
    }

    fn error(&self, kind: ErrorKind, what: impl std::fmt::Display) -> ToolError {
        ToolError::of(
            kind,
            self.client
                .transport
                .peer
                .vars
                .redact(&format!("the agent `{}` {what}", self.client.card().name())),
        )
    }

    async fn cancel(&self, waiting: &PeerTask) {
        let _ = tokio::time::timeout(CANCEL_WAIT, self.client.cancel(&waiting.task_id)).await;
    }

    /// The message that carries the answer to a waiting task.
    async fn answer(&self, waiting: PeerTask, cx: &Context) -> Result<Message, ToolError> {
        let Some(answer) = cx.answer_to(&waiting.request) else {
            return Err(cx.suspend_remote(self.spec.name(), RemoteWork::Peer(waiting)));
        };
        let part: Part = match (&waiting.remote_id, answer.data()) {
            (Some(id), data) => {
                json!({ "id": id, "ok": answer.is_ok(), "data": data, "reason": answer.reason() })
                    .into()
            }
            // Other agents have no way to be told no.
            (None, _) if !answer.is_ok() => {
                self.cancel(&waiting).await;
                return Err(self.error(
                    ErrorKind::Declined,
                    format_args!("got no answer to: {}", waiting.request.prompt()),
                ));
            }
            (None, Some(data)) if data.is_object() => data.clone().into(),
            (None, Some(data)) => data
                .as_str()
                .map_or_else(|| data.to_string(), Into::into)
                .into(),
            (None, None) => "yes".into(),
        };
        Ok(Message {
            context_id: Some(waiting.context_id).filter(|id| !id.is_empty()),
            ..Message::user(part).in_task(waiting.task_id)
        })
    }

    fn conclude(&self, task: Task, cx: &Context) -> Result<Output, ToolError> {
        let said = Some(task.status.text()).filter(|text| !text.is_empty());
        match task.state() {
            TaskState::Completed if task.artifacts.is_empty() => {
                let last_word = task
                    .history
                    .iter()
                    .rfind(|message| message.role == crate::wire::a2a::Role::Agent);
                Ok(output(
                    task.status
                        .message
                        .as_ref()
                        .or(last_word)
                        .map(|message| &message.parts[..]),
                ))
            }
            TaskState::Completed => Ok(output(
                task.artifacts.iter().map(|artifact| &artifact.parts[..]),
            )),
            state if state.is_waiting() => {
                // An agent like ours gives its whole request as data.
                let remote = task
                    .status
                    .message
                    .as_ref()
                    .and_then(|message| Request::deserialize(message.data()?).ok());
                let kind = if state == TaskState::AuthRequired {
                    RequestKind::Authorization
                } else {
                    RequestKind::Question
                };
                let mut request = remote.clone().unwrap_or_else(|| {
                    Request::new(
                        kind,
                        said.as_deref().unwrap_or("The agent needs more input."),
                    )
                });
                request.id = crate::support::ids::new_id();
                request.attempt = 0;
                let waiting = PeerTask {
                    task_id: task.id,
                    context_id: task.context_id,
                    request,
                    remote_id: remote.map(|remote| remote.id),
                };
                Err(cx.suspend_remote(self.spec.name(), RemoteWork::Peer(waiting)))
            }
            state => Err(self.error(
                ErrorKind::Failed,
                format_args!(
                    "ended its task as {state}: {}",
                    said.as_deref().unwrap_or("no reason given")
                ),
            )),
        }
    }
}

#[async_trait]
impl Tool for PeerTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let mut message = match cx.resume_remote(self.spec.name()) {
            Resumption::Continue(RemoteWork::Peer(waiting)) => self.answer(waiting, &cx).await?,
            Resumption::Continue(_) => {
                return Err(self.error(ErrorKind::Failed, "did not begin this call"));
            }
            Resumption::Begin => Message::user(arguments.take::<String>("task")?),
            Resumption::Release(work, error) => {
                if let Some(RemoteWork::Peer(waiting)) = work {
                    self.cancel(&waiting).await;
                }
                return Err(error);
            }
        };
        message
            .metadata
            .insert("skillId".into(), self.skill_id.as_str().into());
        // A first reply that is late must still come in, since it has the id of the task to cancel.
        let (client, options, stop) = (
            Client {
                timeout: self.client.timeout + CANCEL_WAIT,
                ..self.client.clone()
            },
            SendOptions::new().skill(&self.skill_id),
            cx.cancellation().child_token(),
        );
        let _abandon = stop.clone().drop_guard();
        let remote_task = RemoteTask {
            task_id: watch::Sender::new(message.task_id.clone()),
            client,
            cx: cx.clone().with_cancellation(stop),
        };
        // A job of its own, which outlives a dropped call for long enough to cancel the remote
        // task.
        match tokio::spawn(crate::support::trace::carry(
            remote_task.run(message, options),
        ))
        .await?
        {
            Some(Ok(Sent::Task(task))) => self.conclude(task, &cx),
            Some(Ok(Sent::Message(message))) => Ok(output([&message.parts[..]])),
            Some(Err(error)) if error.is(&[Kind::InvalidParams]) => Err(self.error(
                ErrorKind::InvalidArguments,
                format_args!("refused: {error}"),
            )),
            Some(Err(error)) if error.is_transient() => {
                Err(self.error(ErrorKind::Unavailable, format_args!("failed: {error}")))
            }
            Some(Err(error)) => Err(self.error(ErrorKind::Failed, format_args!("failed: {error}"))),
            None if cx.is_cancelled() => Err(self.error(ErrorKind::Cancelled, "was cancelled")),
            None => Err(self.error(
                ErrorKind::Timeout,
                format_args!("timed out after {:?}", self.client.transport.peer.timeout),
            )),
        }
    }
}
