//! The tasks extension, on the runtime that A2A uses.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::StatusCode;
use serde_json::{Map, Value, json};

use super::call::{CallResult, input_requests, unanswerable};
use super::request::required;
use super::{Client, Request, Service, Stamped, missing_capability};
use crate::auth::Caller;
use crate::jsonrpc::{self, INTERNAL_ERROR, RpcError, to_value};
use crate::mcp::wire::questions;
use crate::runtime::{Origin, Refusal, Reply, Steward, TaskContext, Worker};
use crate::store::{Scope, TaskRecord};
use crate::task::{Message, Part, TaskState, Timestamp};
use crate::tool::{self, Audience, ErrorKind, Outcome, Suspension, TASKS_EXTENSION, ToolError};
use crate::toolkit::Toolkit;

/// What stands for the agent in the scope of these tasks. No A2A agent's path starts with a slash.
pub(crate) const AGENT: &str = "/mcp";
const POLL_INTERVAL_MS: u32 = 500;

/// Runs the call in a task's message. Its result, an error result too, is the task's one artifact.
struct Call {
    service: Arc<Service>,
    audience: Audience,
}

#[async_trait]
impl Worker for Call {
    async fn work(&self, task: TaskContext) -> Result<Reply, ToolError> {
        let call = task.message().data().ok_or("the task holds no call")?;
        let tool = self.service.toolkit.find(call["name"].as_str().unwrap_or_default())?;
        let mut cx = (*task).clone();
        cx.audience = self.audience.clone();
        let result = match self.service.run_tool(&*tool, call["arguments"].clone(), cx).await {
            Outcome::Failed(error) if error.kind() == ErrorKind::Panic => return Err(error),
            Outcome::Failed(error) => Err(error),
            Outcome::Done(output) => Ok(output),
            Outcome::Suspended(asked) if self.audience.abilities.can_answer(asked.request().kind()) => {
                return Ok(().into());
            }
            Outcome::Suspended(asked) => {
                task.withdraw_questions();
                Err(unanswerable(
                    tool.spec().name(),
                    asked.request(),
                    &format!("this client does not support {}", questions::capability(asked.request())),
                ))
            }
        };
        Ok(to_value(&CallResult::from(result)).into())
    }

    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool {
        let tool = record.task().history.first().and_then(|call| toolkit.get(call.data()?["name"].as_str()?));
        tool.is_some_and(|tool| tool.spec().is_repeatable())
    }
}

#[async_trait]
impl Steward for Service {
    fn serves(&self, scope: &Scope) -> bool {
        scope.agent() == AGENT
    }

    async fn origin(self: Arc<Self>, record: &TaskRecord) -> Result<Option<Origin>, Refusal> {
        let (caller, abilities) =
            (record.caller(), record.request_metadata.get("capabilities").cloned().unwrap_or_default().into());
        Ok(Some(self.for_caller(&caller).origin_for(caller, Audience { abilities, ..Audience::default() })))
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy(cause) => {
                Self { status: Some(StatusCode::TOO_MANY_REQUESTS), ..Self::new(INTERNAL_ERROR, cause) }
            }
            Refusal::Unavailable(cause) => {
                Self { status: Some(StatusCode::SERVICE_UNAVAILABLE), ..Self::new(INTERNAL_ERROR, cause) }
            }
            _ => Self::invalid_params(refusal.to_string()),
        }
    }
}

/// A key must never be used twice in one task, though a question whose answer did not fit is asked again.
fn key(suspension: &Suspension, question: &tool::Request) -> String {
    format!("{}-{}", question.id(), suspension.attempts_at(question))
}

impl Service {
    fn origin_of(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        begun: Option<Suspension>,
    ) -> Result<Origin, RpcError> {
        let abilities = request.abilities(client);
        if !abilities.tasks {
            return Err(missing_capability(json!({ "extensions": { TASKS_EXTENSION: {} } })));
        }
        let audience = Audience { abilities, headers: client.headers.clone(), ..Audience::default() };
        Ok(Origin { begun, ..self.origin_for(client.caller.clone(), audience) })
    }

    fn origin_for(self: &Arc<Self>, caller: Caller, audience: Audience) -> Origin {
        Origin {
            scope: Scope::new(&caller, None, AGENT),
            caller,
            worker: Arc::new(Call { service: self.clone(), audience }),
            toolkit: self.toolkit.clone(),
            params: Vec::new(),
            extensions: Vec::new(),
            streaming: false,
            waits: false,
            begun: None,
            run: None,
        }
    }

    pub(super) async fn start_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        begun: Option<Suspension>,
    ) -> Result<String, RpcError> {
        let message = Message::user(json!({ "name": request.params.name, "arguments": request.params.arguments }));
        let metadata = Map::from_iter([
            ("createdAt".to_owned(), json!(Timestamp::now())),
            ("capabilities".to_owned(), to_value(&request.abilities(client))),
        ]);
        let accepted = self.runtime.send(self.origin_of(request, client, begun)?, message, metadata).await?;
        let result = self.describe(&accepted.record, request, client);
        Ok(jsonrpc::success(&request.id, &Stamped { result, result_type: "task", meta: Some(&self.meta) }))
    }

    /// `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(super) async fn manage_task(self: &Arc<Self>, request: &Request, client: &Client) -> Result<String, RpcError> {
        let origin = self.origin_of(request, client, None)?;
        let id = required(request.params.task_id.as_deref(), "taskId")?;
        let record = self.runtime.get(&origin.scope, id).await?;
        let done = match request.method.as_str() {
            "tasks/get" => return Ok(self.success(request, self.describe(&record, request, client))),
            "tasks/cancel" => self.runtime.cancel(&origin.scope, id).await.map(drop),
            _ => match answers(&record, request)? {
                parts if parts.is_empty() => Ok(()),
                parts => self
                    .runtime
                    .send(origin, Message { parts, ..Message::user("").in_task(id) }, Map::new())
                    .await
                    .map(drop),
            },
        };
        match done {
            // The task has moved on, which the protocol does not count as an error.
            Ok(()) | Err(Refusal::WrongState(_)) => Ok(self.success(request, json!({}))),
            Err(refusal) => Err(refusal.into()),
        }
    }

    fn describe(&self, record: &TaskRecord, request: &Request, client: &Client) -> Value {
        let (task, said) = (record.task(), record.task().status.text());
        let (status, detail) = match (task.state(), &record.suspended) {
            (TaskState::Completed, _) => (
                "completed",
                task.artifacts
                    .first()
                    .and_then(|result| result.parts.first()?.as_data())
                    .map(|result| ("result", result.clone())),
            ),
            (TaskState::Canceled, _) => ("cancelled", None),
            (state, _) if state.is_final() => {
                ("failed", Some(("error", to_value(&RpcError::new(INTERNAL_ERROR, &said)))))
            }
            (state, Some(suspension)) if state.is_waiting() => {
                let requests =
                    input_requests(suspension, request.abilities(client), |question| key(suspension, question));
                ("input_required", Some(("inputRequests", requests.into())))
            }
            _ => ("working", None),
        };
        let mut described = json!({
            "taskId": task.id,
            "status": status,
            "createdAt": record.request_metadata.get("createdAt"),
            "lastUpdatedAt": task.status.timestamp,
            "ttlMs": self.runtime.limits.retention_ms,
            "pollIntervalMs": POLL_INTERVAL_MS,
        });
        for (member, value) in detail.into_iter().chain((!said.is_empty()).then(|| ("statusMessage", said.into()))) {
            described[member] = value;
        }
        described
    }
}

/// The responses to questions that are open, as the parts of a message. Any others are ignored.
fn answers(record: &TaskRecord, request: &Request) -> Result<Vec<Part>, RpcError> {
    let responses = required(request.params.input_responses.as_ref(), "inputResponses")?;
    let Some(suspension) = record.suspended.as_ref().filter(|_| record.task().state().is_waiting()) else {
        return Ok(Vec::new());
    };
    let answered = suspension
        .requests()
        .filter_map(|question| Some(questions::to_answer(question, responses.get(&key(suspension, question))?)));
    answered
        .map(|answer| {
            Ok(to_value(&answer.map_err(|cause| RpcError::invalid_params(format!("`inputResponses`: {cause}")))?)
                .into())
        })
        .collect()
}
