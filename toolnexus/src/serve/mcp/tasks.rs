//! The methods of MCP's tasks extension. The tasks run on the same runtime as those of A2A.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::call_result::CallResult;
use super::client::Client;
use super::errors::missing_tasks_capability;
use super::input::input_requests;
use super::legacy_tasks::{POLL_INTERVAL_MS, summary};
use super::request::{Request, required};
use super::service::Service;
use super::task_input::{answer_message, answer_parts};
use super::task_worker::{error_of, result_of};
use crate::support::json::to_value;
use crate::support::jsonrpc::{INTERNAL_ERROR, RpcError};
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal};
use crate::tool;
use crate::tool::journal::{Entry, TaskNeed};
use crate::wire::a2a::{Message, TaskState, Timestamp};
use crate::wire::mcp::AWAITED_APPROVAL;

impl Service {
    /// Starts a task that continues a call from `journal`.
    ///
    /// A client that supports tasks gets the task as its response. For any other client, the server
    /// waits for the task and responds with its result.
    pub(super) async fn start_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        journal: Vec<Entry>,
        need: TaskNeed,
    ) -> Result<String, RpcError> {
        let capabilities = request.capabilities(client);
        if need == TaskNeed::VisibleToCaller && !capabilities.tasks {
            return Err(missing_tasks_capability());
        }

        let mut call = Value::from_iter([
            ("name", json!(request.params.name)),
            ("arguments", request.params.parse_arguments()?),
        ]);
        if let Some(meta) = &request.params.meta.end_to_end {
            call["_meta"] = to_value(meta);
        }
        // A script may call only what the endpoint has, wherever its task goes on.
        let is_script = |name| {
            self.toolkit
                .get(name)
                .is_some_and(|tool| tool.spec().source() == tool::Source::Code)
        };
        if let Some(endpoint) = self.toolkit.endpoint()
            && request.params.name.as_deref().is_some_and(is_script)
        {
            call["endpoint"] = endpoint.into();
        }
        let message = Message::user(call);
        let metadata = Map::from_iter([
            ("createdAt".to_owned(), json!(Timestamp::now())),
            ("capabilities".to_owned(), to_value(&capabilities)),
        ]);
        let origin = Origin {
            journal,
            ..self.origin_of(request, client)
        };
        let accepted = self.runtime.send(origin, message, metadata).await?;

        if request.asks_for_task() {
            return Ok(self.legacy_task_created(request, &accepted.record));
        }
        if !capabilities.tasks {
            return self
                .wait_for_task(request, client, accepted.into_record())
                .await;
        }
        let task = self.describe_task(&accepted.record, request, client);
        Ok(self.modern_success(request, "task", task))
    }

    /// Responds to `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(super) async fn manage_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        if !request.capabilities(client).tasks {
            return Err(missing_tasks_capability());
        }
        let origin = self.origin_of(request, client);
        let id = required(request.params.task_id.as_deref(), "taskId")?;
        let record = self.runtime.get(&origin.scope, id).await?;

        let changed = match request.method.as_str() {
            "tasks/get" => {
                let mut task = self.describe_task(&record, request, client);
                if let Some(approval) = awaited_approval(&record) {
                    task.insert("_meta".into(), json!({ AWAITED_APPROVAL: approval }));
                }
                return Ok(self.success_with_meta(request, task, |task| task));
            }
            "tasks/cancel" => self.runtime.cancel(&origin.scope, id).await.map(drop),
            _ => {
                let responses = request.params.input_responses.as_ref();
                let parts = answer_parts(&record, required(responses, "inputResponses")?)?;
                if parts.is_empty() {
                    return Ok(self.empty_success(request));
                }
                let message = answer_message(id, parts);
                self.runtime
                    .send(origin, message, Map::new())
                    .await
                    .map(drop)
            }
        };
        match changed {
            // `WrongState` means that the task has moved on, which MCP does not count as an error.
            Ok(()) | Err(Refusal::WrongState(_)) => Ok(self.empty_success(request)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Writes a task in the form of the tasks extension.
    fn describe_task(
        &self,
        record: &TaskRecord,
        request: &Request,
        client: &Client,
    ) -> Map<String, Value> {
        let task = record.task();
        let (status, detail) = match (task.state(), record.waits()) {
            (TaskState::Completed, _) => match error_of(task) {
                Some(error) => ("failed", Some(("error", to_value(&error)))),
                None => {
                    let result = CallResult::from_stored(result_of(task));
                    let result = result.fit(None, request.revision);
                    ("completed", Some(("result", to_value(&result))))
                }
            },
            (TaskState::Canceled, _) => ("cancelled", None),
            (state, _) if state.is_final() => {
                let error = RpcError::new(INTERNAL_ERROR, task.status.text());
                ("failed", Some(("error", to_value(&error))))
            }
            (state, Some(waits)) if state.is_waiting() && waits.first_for_caller().is_some() => {
                let capabilities = request.capabilities(client);
                let requests =
                    input_requests(&waits.requests, capabilities, tool::Request::attempt_key);
                ("input_required", Some(("inputRequests", requests.into())))
            }
            _ => ("working", None),
        };

        let mut members = summary(record, status);
        members.insert("ttlMs".into(), self.runtime.limits.retention_ms.into());
        members.insert("pollIntervalMs".into(), POLL_INTERVAL_MS.into());
        members.extend(detail.map(|(name, value)| (name.to_owned(), value)));
        members
    }
}

/// The approval by someone else that a task waits for, unless it also has a question for its
/// caller. The arguments are left out, since the caller has them.
pub(super) fn awaited_approval(record: &TaskRecord) -> Option<tool::Request> {
    let waits = record
        .waits()
        .filter(|waits| waits.first_for_caller().is_none())?;
    let mut approval = waits.requests.first()?.clone();
    approval.data = None;
    Some(approval)
}
