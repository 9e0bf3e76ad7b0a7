//! The tasks extension, on the runtime that A2A uses.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::StatusCode;
use serde_json::{Map, Value, json};

use super::call::{CallResult, input_requests, unanswerable};
use super::request::required;
use super::{Client, Request, Service, Stamped, missing_capability};
use crate::auth::{Caller, Scope};
use crate::support::json::to_value;
use crate::support::jsonrpc::{self, INTERNAL_ERROR, RpcError};
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal, Reply, TaskContext, TaskOwner, Worker};
use crate::tool::journal::{Ending, Entry, Journal, TaskNeed};
use crate::tool::{self, ErrorKind, Outcome, Requester, TASKS_EXTENSION, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Message, Part, Task, TaskState, Timestamp};
use crate::wire::mcp::questions;

const POLL_INTERVAL_MS: u32 = 500;

/// Runs the call in a task's message. Its result, an error result too, is the task's one artifact.
struct Call {
    service: Arc<Service>,
    requester: Requester,
}

impl Call {
    async fn run(&self, task: &TaskContext) -> Result<Outcome, ToolError> {
        let call = task.message().data().ok_or("the task holds no call")?;
        let tool = self
            .service
            .toolkit
            .find(call["name"].as_str().unwrap_or_default())?;
        let mut cx = task.for_tool();
        cx.requester = self.requester.clone();
        let outcome = self
            .service
            .run_tool(&*tool, call["arguments"].clone(), cx.clone())
            .await;
        let first = outcome.waits().and_then(|waits| waits.requests.first());
        let Some(question) =
            first.filter(|question| !self.requester.capabilities.can_answer(question.kind()))
        else {
            return Ok(outcome);
        };
        let cause = format!(
            "this client does not support {}",
            questions::capability(question)
        );
        let error = unanswerable(tool.spec().name(), question, &cause);
        let cleanup = Journal::new(task.journal.log().clone());
        if !cleanup.has_anything_to_clean_up() {
            return Ok(Outcome::Failed(error));
        }
        cleanup.fail(error);
        Ok(self
            .service
            .run_tool(&*tool, call["arguments"].clone(), cx.with_journal(cleanup))
            .await)
    }
}

#[async_trait]
impl Worker for Call {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        let outcome = match self.run(&task).await {
            Ok(outcome) => outcome,
            Err(error) => return Ending::Failed(error),
        };
        if let Some(waits) = outcome.waits() {
            return Ending::Waiting(waits.clone());
        }
        match outcome.into_result() {
            Err(error) if error.kind() == ErrorKind::Panic => Ending::Failed(error),
            result => Ending::Done(to_value(&CallResult::from(result)).into()),
        }
    }

    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool {
        let tool = record
            .task()
            .history
            .first()
            .and_then(|call| toolkit.get(call.data()?["name"].as_str()?));
        tool.is_some_and(|tool| tool.spec().may_restart())
    }
}

#[async_trait]
impl TaskOwner for Service {
    fn serves(&self, scope: &Scope) -> bool {
        scope.is_mcp()
    }

    async fn origin(self: Arc<Self>, record: &TaskRecord) -> Result<Option<Origin>, Refusal> {
        let (caller, capabilities) = (
            record.caller(),
            record
                .request_metadata
                .get("capabilities")
                .cloned()
                .unwrap_or_default()
                .into(),
        );
        Ok(Some(self.for_caller(&caller).origin_for(
            caller,
            Requester {
                capabilities,
                ..Requester::default()
            },
        )))
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy(cause) => Self {
                status: Some(StatusCode::TOO_MANY_REQUESTS),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            Refusal::Unavailable(cause) => Self {
                status: Some(StatusCode::SERVICE_UNAVAILABLE),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            _ => Self::invalid_params(refusal.to_string()),
        }
    }
}

/// A key must never be used twice in one task, though a question whose answer did not fit is asked
/// again.
pub(super) fn key(question: &tool::Request) -> String {
    format!("{}-{}", question.id(), question.attempt)
}

pub(super) fn missing_tasks() -> RpcError {
    missing_capability(json!({ "extensions": { TASKS_EXTENSION: {} } }))
}

/// The result of the call, once its task is completed.
pub(super) fn result_of(task: &Task) -> Option<&Value> {
    task.artifacts.first()?.parts.first()?.as_data()
}

impl Service {
    pub(super) fn origin_of(self: &Arc<Self>, request: &Request, client: &Client) -> Origin {
        let requester = Requester {
            capabilities: request.capabilities(client),
            headers: client.headers.clone(),
            ..Requester::default()
        };
        self.origin_for(client.caller.clone(), requester)
    }

    fn origin_for(self: &Arc<Self>, caller: Caller, requester: Requester) -> Origin {
        let worker = Arc::new(Call {
            service: self.clone(),
            requester,
        });
        Origin::new(
            Scope::new(&caller, None, Scope::MCP_AGENT),
            caller,
            worker,
            self.toolkit.clone(),
        )
    }

    /// Makes a task of a call that has come as far as `begun`. A client that cannot follow it waits
    /// for it.
    pub(super) async fn start_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        begun: Vec<Entry>,
        need: TaskNeed,
    ) -> Result<String, RpcError> {
        let capabilities = request.capabilities(client);
        if need == TaskNeed::Followed && !capabilities.tasks {
            return Err(missing_tasks());
        }
        let message = Message::user(
            json!({ "name": request.params.name, "arguments": request.params.arguments }),
        );
        let metadata = Map::from_iter([
            ("createdAt".to_owned(), json!(Timestamp::now())),
            ("capabilities".to_owned(), to_value(&capabilities)),
        ]);
        let accepted = self
            .runtime
            .send(
                Origin {
                    begun,
                    ..self.origin_of(request, client)
                },
                message,
                metadata,
            )
            .await?;
        if !capabilities.tasks {
            return self
                .wait_for_task(request, client, accepted.into_record())
                .await;
        }
        let result = self.describe(&accepted.record, request, client);
        Ok(jsonrpc::success(
            &request.id,
            &Stamped {
                result,
                result_type: "task",
                meta: Some(&self.meta),
            },
        ))
    }

    /// `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(super) async fn manage_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        if !request.capabilities(client).tasks {
            return Err(missing_tasks());
        }
        let origin = self.origin_of(request, client);
        let id = required(request.params.task_id.as_deref(), "taskId")?;
        let record = self.runtime.get(&origin.scope, id).await?;
        let done = match request.method.as_str() {
            "tasks/get" => {
                return Ok(self.success(request, self.describe(&record, request, client)));
            }
            "tasks/cancel" => self.runtime.cancel(&origin.scope, id).await.map(drop),
            _ => match answers(
                &record,
                required(request.params.input_responses.as_ref(), "inputResponses")?,
            )? {
                parts if parts.is_empty() => Ok(()),
                parts => self
                    .runtime
                    .send(
                        origin,
                        Message {
                            parts,
                            ..Message::user("").in_task(id)
                        },
                        Map::new(),
                    )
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
        let (status, detail) = match (task.state(), record.waits()) {
            (TaskState::Completed, _) => (
                "completed",
                result_of(task).map(|result| ("result", result.clone())),
            ),
            (TaskState::Canceled, _) => ("cancelled", None),
            (state, _) if state.is_final() => (
                "failed",
                Some(("error", to_value(&RpcError::new(INTERNAL_ERROR, &said)))),
            ),
            (state, Some(waits)) if state.is_waiting() => {
                let requests = input_requests(&waits.requests, request.capabilities(client), key);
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
        for (member, value) in detail
            .into_iter()
            .chain((!said.is_empty()).then(|| ("statusMessage", said.into())))
        {
            described[member] = value;
        }
        described
    }
}

/// The responses to questions that are open, as the parts of a message. Any others are ignored.
pub(super) fn answers(
    record: &TaskRecord,
    responses: &Map<String, Value>,
) -> Result<Vec<Part>, RpcError> {
    let open = record.questions();
    let answered = open.iter().filter_map(|question| {
        Some(questions::to_answer(
            question,
            responses.get(&key(question))?,
        ))
    });
    answered
        .map(|answer| {
            Ok(to_value(
                &answer.map_err(|cause| {
                    RpcError::invalid_params(format!("`inputResponses`: {cause}"))
                })?,
            )
            .into())
        })
        .collect()
}
