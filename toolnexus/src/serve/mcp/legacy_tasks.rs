//! The tasks of the revision 2025-11-25, which a client asks for in its call.
//!
//! They are the same tasks as those of the modern extension, in another form. Their result and
//! their questions come on the request `tasks/result`, which waits. There is no `tasks/list`, since
//! callers without a name could then see one another's tasks.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::client::Client;
use super::request::{Request, required};
use super::service::Service;
use super::task_worker::{error_of, result_of};
use crate::auth::Scope;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::tasks::model::TaskRecord;
use crate::wire::a2a::TaskState;

/// How often a client is told to poll a task.
pub(super) const POLL_INTERVAL_MS: u32 = 500;

impl Service {
    /// Responds to `tasks/get`, `tasks/result` and `tasks/cancel`.
    pub(super) async fn manage_legacy_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let scope = Scope::new(&client.caller, None, Scope::MCP_AGENT);
        let id = required(request.params.task_id.as_deref(), "taskId")?;
        let record = self.runtime.get(&scope, id).await?;

        let task = match request.method.as_str() {
            "tasks/get" => self.describe_legacy_task(&record, status_of(&record)),
            "tasks/result" => return self.wait_for_task(request, client, record).await,
            _ if record.task().state().is_final() => {
                let message = format!("the task {} has already ended", quoted(id));
                return Err(RpcError::invalid_params(message));
            }
            _ => {
                let cancelled = self.runtime.cancel(&scope, id).await?;
                self.describe_legacy_task(&cancelled, status_of(&cancelled))
            }
        };
        Ok(self.success(request, task))
    }

    /// Writes the response to a call that has become a task. A task always begins as `working`.
    pub(super) fn legacy_task_created(&self, request: &Request, record: &TaskRecord) -> String {
        let task = self.describe_legacy_task(record, "working");
        self.success(request, json!({ "task": task }))
    }

    fn describe_legacy_task(&self, record: &TaskRecord, status: &str) -> Map<String, Value> {
        let mut task = summary(record, status);
        task.insert("ttl".into(), self.runtime.limits.retention_ms.into());
        task.insert("pollInterval".into(), POLL_INTERVAL_MS.into());
        task
    }
}

/// The members that a task has in both forms.
pub(super) fn summary(record: &TaskRecord, status: &str) -> Map<String, Value> {
    let task = record.task();
    let created_at = record.request_metadata.get("createdAt");
    let mut members = Map::from_iter([
        ("taskId".into(), json!(task.id)),
        ("status".into(), json!(status)),
        ("createdAt".into(), json!(created_at)),
        ("lastUpdatedAt".into(), json!(task.status.timestamp)),
    ]);
    let message = task.status.text();
    if !message.is_empty() {
        members.insert("statusMessage".into(), message.into());
    }
    members
}

fn status_of(record: &TaskRecord) -> &'static str {
    let task = record.task();
    let has_question = || {
        let waits = record.waits();
        waits.is_some_and(|waits| waits.first_for_caller().is_some())
    };
    match task.state() {
        // In this revision a call with an error result has failed.
        TaskState::Completed if result_of(task).is_some_and(|result| result["isError"] == true) => {
            "failed"
        }
        TaskState::Completed if error_of(task).is_some() => "failed",
        TaskState::Completed => "completed",
        TaskState::Canceled => "cancelled",
        state if state.is_final() => "failed",
        state if state.is_waiting() && has_question() => "input_required",
        _ => "working",
    }
}
