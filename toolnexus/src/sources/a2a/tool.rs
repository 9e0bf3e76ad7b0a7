//! Turns a peer's skills into tools.
//!
//! A remote task that needs input suspends our call, with the task's id in the journal. The call's
//! next run sends the answer to that task, so a question can cross any chain of agents.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::output::parts_to_output;
use super::question::{
    awaited_approval, forbidden_request, plain_answer, status_text_or, waiting_task,
};
use super::remote_task::{CANCEL_TIMEOUT, CancelOnDrop, Outcome, RemoteTask, Start};
use super::{CardSkill, Client, SendOptions, Sent};
use crate::support::memory;
use crate::support::names::sanitize;
use crate::support::trace;
use crate::tool::journal::{PeerTask, RemoteWork};
use crate::tool::{
    Arguments, Context, ErrorKind, Output, Resumption, Source, Tool, ToolError, ToolSpec,
};
use crate::wire::a2a::{Kind, Message, Part, Task, TaskState, modes};

/// The id of the skill that stands for an agent whose card lists none.
const ONLY_SKILL: &str = "ask";

impl Client {
    /// Returns one tool for each of the agent's skills that passes the peer's
    /// [`skills`](crate::Peer::skills) filter. [`agent_tools`](crate::agent_tools) describes the
    /// tools.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.offered_skills()
            .iter()
            .filter(|skill| self.peer().skills.allows(&skill.id))
            .map(|skill| Arc::new(PeerTool::new(self, skill)) as Arc<dyn Tool>)
            .collect()
    }

    /// The skills on the card, or one for the agent as a whole if it lists none.
    pub(crate) fn offered_skills(&self) -> Vec<CardSkill> {
        match self.card().skills() {
            [] => vec![CardSkill {
                id: ONLY_SKILL.to_owned(),
                ..CardSkill::default()
            }],
            skills => skills.to_vec(),
        }
    }
}

/// One skill of a peer.
struct PeerTool {
    spec: ToolSpec,
    client: Client,
    /// It is `None` if the tool stands for an agent whose card lists no skill.
    skill_id: Option<String>,
    /// Whether the skill takes JSON and no text.
    wants_data: bool,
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
        let start = match cx.resume_remote(self.spec.name()) {
            Resumption::Begin => {
                let part = self.to_part(arguments.take("task")?);
                Start::Message(Box::new(Message::user(part)))
            }
            Resumption::Continue(RemoteWork::Peer(waiting)) if !waiting.request.is_for_caller() => {
                let outcome = self.poll_approval(waiting, cx).await;
                return self.finish(outcome, cx).await;
            }
            Resumption::Continue(RemoteWork::Peer(waiting)) => {
                let mark = waiting.mark.clone();
                Start::Answer(Box::new(self.answer_message(waiting, cx).await?), mark)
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
        let outcome = self.follow(start, cx).await;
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
        let description = [
            &skill.description,
            &skill.name,
            card.description(),
            card.name(),
        ]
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

        let input_modes = match skill.input_modes.as_slice() {
            [] => card.modes("defaultInputModes"),
            own => own.to_vec(),
        };

        Self {
            spec: ToolSpec::new(name, description)
                .with_input_schema(input_schema)
                .with_source(Source::A2a),
            client: client.clone(),
            skill_id: (!card.skills().is_empty()).then(|| skill.id.clone()),
            wants_data: modes::allow(&input_modes, "application/json")
                && !modes::allow(&input_modes, "text/plain"),
        }
    }

    /// Converts the argument `task` to text, or to data if it is an object that the skill wants so.
    fn to_part(&self, task: String) -> Part {
        if self.wants_data
            && let Some(object @ Value::Object(_)) = memory::parse_uncounted(&task)
        {
            return object.into();
        }
        task.into()
    }

    /// Follows a task until it has ended or waits.
    async fn follow(&self, mut start: Start, cx: &Context) -> Outcome {
        let mut options = SendOptions::new();
        if let Some(skill_id) = self.skill_id.as_deref() {
            options = options.skill(skill_id);
            if let Start::Message(message) | Start::Answer(message, _) = &mut start {
                message.metadata.insert("skillId".into(), skill_id.into());
            }
        }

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
            let Some(what) = forbidden_request(&waiting.request) else {
                return Err(cx.suspend_remote(self.spec.name(), RemoteWork::Peer(waiting)));
            };
            self.cancel(&waiting).await;
            return Err(self.error(ErrorKind::Failed, what));
        }

        let reason = status_text_or(&task, "no reason given");
        Err(self.error(
            ErrorKind::Failed,
            format_args!("ended its task as {state}: {reason}"),
        ))
    }
}

/// The output of a completed task: its artifacts, or else the agent's last message.
fn completed_output(task: &Task) -> Output {
    if !task.artifacts.is_empty() {
        let artifacts = task.artifacts.iter();
        return parts_to_output(artifacts.map(|artifact| artifact.parts.as_slice()));
    }

    parts_to_output(task.last_words().map(|message| message.parts.as_slice()))
}
