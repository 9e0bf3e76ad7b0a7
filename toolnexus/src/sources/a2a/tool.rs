//! Turns a peer's skills into tools.
//!
//! A remote task that needs input suspends our call, with the task's id in the journal. The call's
//! next run sends the answer to that task, so a question can cross any chain of agents.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize as _;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::output::parts_to_output;
use super::remote_task::{CANCEL_TIMEOUT, CancelOnDrop, Outcome, RemoteTask, Start};
use super::{CardSkill, Client, Error, Peer, SendOptions, Sent};
use crate::support::ids::new_id;
use crate::support::memory;
use crate::support::names::sanitize;
use crate::support::trace;
use crate::tool::journal::{PeerTask, RemoteWork};
use crate::tool::{
    Arguments, Context, ErrorKind, Output, Request, RequestKind, Resumption, Source, Tool,
    ToolError, ToolSpec,
};
use crate::toolkit::{Connected, Toolkit};
use crate::wire::a2a::{Kind, Message, Part, Role, Task, TaskState};

/// Fetches a peer's card, and returns one tool for each of its skills.
///
/// Each tool is named `{card name}_{skill id}`, takes one string argument, `task`, and works
/// without a toolkit.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::a2a::Error> {
/// let tools = toolnexus::agent_tools("http://127.0.0.1:9000/.well-known/agent-card.json").await?;
/// let result = tools[0].execute(toolnexus::json!({ "task": "Find Moby-Dick" })).await;
/// println!("{}", result.text());
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Fails if the card cannot be fetched or used, as [`Client::connect`] does.
pub async fn agent_tools(peer: impl Into<Peer>) -> Result<Vec<Arc<dyn Tool>>, Error> {
    Ok(Client::connect(peer).await?.tools())
}

impl Client {
    /// Returns one tool for each of the agent's skills that passes the peer's
    /// [`skills`](Peer::skills) filter. [`agent_tools`] describes the tools.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.card()
            .skills()
            .iter()
            .filter(|skill| self.transport.peer.skills.allows(&skill.id))
            .map(|skill| Arc::new(PeerTool::new(self, skill)) as Arc<dyn Tool>)
            .collect()
    }
}

impl Toolkit {
    /// Adds an A2A peer, replacing any peer of the same name.
    ///
    /// Its card is fetched in the background, with retries until that succeeds. Use
    /// [`ready`](Self::ready) to wait until the first attempt has ended.
    ///
    /// # Panics
    ///
    /// Panics if called outside a tokio runtime.
    pub fn add_peer(&self, peer: impl Into<Peer>) {
        let peer = Peer {
            message_bytes: self.settings().limits.message_bytes,
            ..peer.into()
        };
        let name = peer.name.clone();
        let memory = self.memory().clone();
        self.attach(&name, Source::A2a, peer.enabled, move |link| {
            let peer = peer.clone();
            let memory = memory.clone();
            link.connect_once(move || memory.scope(None, connect(peer.clone())))
        });
    }
}

async fn connect(peer: Peer) -> Result<Connected, String> {
    let client = Client::connect(peer)
        .await
        .map_err(|error| error.to_string())?;
    let skills = client.card().skills();
    let skill_ids: Vec<_> = skills.iter().map(|skill| &skill.id).collect();
    Ok(Connected {
        warnings: client.transport.peer.skills.warnings(&skill_ids),
        tools: client.tools(),
        protocol: format!("A2A {} {}", client.dialect(), client.binding()),
        ..Connected::default()
    })
}

/// One skill of a peer.
struct PeerTool {
    spec: ToolSpec,
    client: Client,
    skill_id: String,
}

#[async_trait]
impl Tool for PeerTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let result = self.run(arguments, &cx).await;
        cx.end_remote(self.spec.name());
        result
    }
}

impl PeerTool {
    async fn run(&self, arguments: Arguments, cx: &Context) -> Result<Output, ToolError> {
        let message = match cx.resume_remote(self.spec.name()) {
            Resumption::Begin => Message::user(arguments.take::<String>("task")?),
            Resumption::Continue(RemoteWork::Peer(waiting)) if !waiting.request.is_for_caller() => {
                let outcome = self.poll_approval(waiting, cx).await;
                return self.finish(outcome, cx).await;
            }
            Resumption::Continue(RemoteWork::Peer(waiting)) => {
                self.answer_message(waiting, cx).await?
            }
            Resumption::Continue(_) => {
                return Err(self.error(ErrorKind::Failed, "did not begin this call"));
            }
            Resumption::Release(work, error) => {
                if let Some(RemoteWork::Peer(waiting)) = work {
                    self.cancel(&waiting).await;
                }
                return Err(error);
            }
        };
        let outcome = self.follow(Start::Message(Box::new(message)), cx).await;
        self.finish(Polled::Settled(outcome), cx).await
    }
}

/// What is known of a task after a message to it, or a poll of it.
#[expect(clippy::large_enum_variant, reason = "it is only ever returned")]
enum Polled {
    Settled(Outcome),
    /// It waits for an approval by someone else, and goes on by itself once that is decided.
    NeedsApprover(Box<PeerTask>),
}

impl PeerTool {
    fn new(client: &Client, skill: &CardSkill) -> Self {
        let card = client.card();
        let name = format!("{}_{}", sanitize(card.name()), sanitize(&skill.id));
        let description = [&skill.description, &skill.name, card.description()]
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or_default();
        let input_schema = json!({
            "type": "object",
            "properties": {
                "task": {
                    "type": "string",
                    "description": "What the agent should do, with all it needs to know.",
                },
            },
            "required": ["task"],
        });

        Self {
            spec: ToolSpec::new(name, description)
                .with_input_schema(input_schema)
                .with_source(Source::A2a),
            client: client.clone(),
            skill_id: skill.id.clone(),
        }
    }

    /// Follows a task until it has ended or waits.
    async fn follow(&self, mut start: Start, cx: &Context) -> Outcome {
        if let Start::Message(message) = &mut start {
            let skill_id = self.skill_id.as_str().into();
            message.metadata.insert("skillId".into(), skill_id);
        }
        let options = SendOptions::new().skill(&self.skill_id);

        // The client's timeout is longer than the call's, because a late first reply must still
        // arrive: it has the id of the task to cancel.
        let client = Client {
            timeout: self.client.timeout + CANCEL_TIMEOUT,
            ..self.client.clone()
        };
        let stop = cx.cancellation().child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        let remote_task = RemoteTask {
            task_id: watch::Sender::new(start.task_id()),
            client,
            cx: cx.clone().with_cancellation(stop),
        };

        // The work is spawned so that it can still cancel the remote task if this call is dropped.
        let following = tokio::spawn(trace::propagate(memory::carry(
            remote_task.run(start, options),
        )));
        following.await.unwrap_or(Outcome::Interrupted)
    }

    /// Asks the peer whether the approval that `waiting` waits for has been decided, and if so
    /// follows the task further.
    async fn poll_approval(&self, mut waiting: PeerTask, cx: &Context) -> Polled {
        match self.client.task(&waiting.task_id).await {
            Ok(task) => match awaited_approval(&task, Some(&waiting.request)) {
                Some(waiting) => Polled::NeedsApprover(waiting),
                None => Polled::Settled(self.follow(Start::Task(Box::new(task)), cx).await),
            },
            // An approval can take days, and the peer may well restart within that time.
            Err(error) if error.is_transient() && waiting.request.count_failed_poll() => {
                Polled::NeedsApprover(Box::new(waiting))
            }
            Err(error) => {
                self.cancel(&waiting).await;
                Polled::Settled(Outcome::Failed(error))
            }
        }
    }

    /// Returns the result of a task, after waiting for each approval by someone else that it needs.
    async fn finish(&self, mut polled: Polled, cx: &Context) -> Result<Output, ToolError> {
        loop {
            let waiting = match polled {
                Polled::NeedsApprover(waiting) => waiting,
                Polled::Settled(Outcome::Replied(Sent::Task(task))) => {
                    match awaited_approval(&task, None) {
                        Some(waiting) => waiting,
                        None => return self.task_to_result(task, cx).await,
                    }
                }
                Polled::Settled(outcome) => return self.outcome_to_result(outcome, cx).await,
            };

            let withdrawal = CancelOnDrop::new(&self.client, &waiting.task_id);
            let work = RemoteWork::Peer(PeerTask::clone(&waiting));
            let waited = cx
                .await_remote_approval(self.spec.name(), work, &waiting.request)
                .await;
            withdrawal.disarm();
            waited?;
            polled = self.poll_approval(*waiting, cx).await;
        }
    }

    /// An error whose message names the agent and then says `what` it did, with secrets redacted.
    fn error(&self, kind: ErrorKind, what: impl std::fmt::Display) -> ToolError {
        let message = format!("the agent `{}` {what}", self.client.card().name());
        ToolError::of(kind, self.client.transport.peer.vars.redact(&message))
    }

    async fn cancel(&self, waiting: &PeerTask) {
        let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.client.cancel(&waiting.task_id)).await;
    }

    /// Builds the message that carries our caller's answer to a waiting task. If there is no answer
    /// yet, the call suspends again.
    async fn answer_message(&self, waiting: PeerTask, cx: &Context) -> Result<Message, ToolError> {
        let Some(answer) = cx.answer_to(&waiting.request) else {
            return Err(cx.suspend_remote(self.spec.name(), RemoteWork::Peer(waiting)));
        };

        let part = if let Some(id) = &waiting.remote_id {
            // A toolnexus agent takes the whole answer as data.
            Part::from(json!({
                "id": id,
                "ok": answer.is_ok(),
                "data": answer.data(),
                "reason": answer.reason(),
            }))
        } else if answer.is_ok() {
            plain_answer(answer.data())
        } else {
            // A2A has no standard way to decline a question, so the task is cancelled.
            self.cancel(&waiting).await;
            return Err(self.error(
                ErrorKind::Declined,
                format_args!("got no answer to: {}", waiting.request.prompt()),
            ));
        };

        Ok(Message {
            context_id: Some(waiting.context_id).filter(|id| !id.is_empty()),
            ..Message::user(part).in_task(waiting.task_id)
        })
    }

    async fn outcome_to_result(&self, outcome: Outcome, cx: &Context) -> Result<Output, ToolError> {
        let error = match outcome {
            Outcome::Replied(Sent::Task(task)) => return self.task_to_result(task, cx).await,
            Outcome::Replied(Sent::Message(message)) => {
                return Ok(parts_to_output([message.parts.as_slice()]));
            }
            Outcome::Failed(error) if error.is_any_of(&[Kind::InvalidParams]) => self.error(
                ErrorKind::InvalidArguments,
                format_args!("refused: {error}"),
            ),
            Outcome::Failed(error) if error.is_transient() => {
                self.error(ErrorKind::Unavailable, format_args!("failed: {error}"))
            }
            Outcome::Failed(error) => {
                self.error(ErrorKind::Failed, format_args!("failed: {error}"))
            }
            Outcome::Interrupted if cx.is_cancelled() => {
                self.error(ErrorKind::Cancelled, "was cancelled")
            }
            Outcome::Interrupted => self.error(
                ErrorKind::Timeout,
                format_args!("timed out after {:?}", self.client.transport.peer.timeout),
            ),
        };
        Err(error)
    }

    /// Converts a settled task to an output, a suspension or an error.
    async fn task_to_result(&self, task: Task, cx: &Context) -> Result<Output, ToolError> {
        let state = task.state();
        if state == TaskState::Completed {
            return Ok(completed_output(&task));
        }
        if state.is_waiting() {
            let waiting = waiting_task(task);
            // A client answers these by itself, with its model or its folders, and no person sees
            // them. A2A has neither, so only an MCP server that was granted them may ask.
            let wanted = match waiting.request.kind() {
                RequestKind::Sampling => "a reply from the caller's model",
                RequestKind::Roots => "the caller's folders",
                _ => return Err(cx.suspend_remote(self.spec.name(), RemoteWork::Peer(waiting))),
            };
            self.cancel(&waiting).await;
            let what =
                format_args!("asked for {wanted}, which a peer may not; its task is cancelled");
            return Err(self.error(ErrorKind::Failed, what));
        }

        let reason = status_text_or(&task, "no reason given");
        Err(self.error(
            ErrorKind::Failed,
            format_args!("ended its task as {state}: {reason}"),
        ))
    }
}

/// Converts the data of an accepting answer to a part that any agent can read.
fn plain_answer(data: Option<&Value>) -> Part {
    match data {
        None => "yes".into(),
        Some(object @ Value::Object(_)) => object.clone().into(),
        Some(Value::String(text)) => text.clone().into(),
        Some(other) => other.to_string().into(),
    }
}

/// The output of a completed task: its artifacts, or else the agent's last message.
fn completed_output(task: &Task) -> Output {
    if !task.artifacts.is_empty() {
        let artifacts = task.artifacts.iter();
        return parts_to_output(artifacts.map(|artifact| artifact.parts.as_slice()));
    }

    let last_in_history = task
        .history
        .iter()
        .rfind(|message| message.role == Role::Agent);
    let message = task.status.message.as_ref().or(last_in_history);
    parts_to_output(message.map(|message| message.parts.as_slice()))
}

/// The journal's record of a toolnexus agent's task that waits for an approval by someone else.
/// `earlier` is that approval as of the last poll.
fn awaited_approval(task: &Task, earlier: Option<&Request>) -> Option<Box<PeerTask>> {
    Some(Box::new(PeerTask {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        request: task.question()?.into_remote_approval(earlier)?,
        remote_id: None,
    }))
}

/// The journal's record of a task that needs input, with the question to ask our caller.
fn waiting_task(task: Task) -> PeerTask {
    // A toolnexus agent sends its whole request as data.
    let remote_request = task
        .status
        .message
        .as_ref()
        .and_then(|message| Request::deserialize(message.data()?).ok());
    let remote_id = remote_request.as_ref().map(|request| request.id.clone());

    let mut request = remote_request.unwrap_or_else(|| {
        let kind = match task.state() {
            TaskState::AuthRequired => RequestKind::Authorization,
            _ => RequestKind::Question,
        };
        Request::new(kind, status_text_or(&task, "The agent needs more input."))
    });
    request.id = new_id();
    request.attempt = 0;

    PeerTask {
        task_id: task.id,
        context_id: task.context_id,
        request,
        remote_id,
    }
}

/// The text of a task's status message, or `default` if it has none.
fn status_text_or(task: &Task, default: &str) -> String {
    let text = task.status.text();
    if text.is_empty() {
        return default.to_owned();
    }
    text
}
