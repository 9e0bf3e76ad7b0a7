//! The tasks extension, on the runtime that A2A uses.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::client::Client;
use super::errors::missing_tasks;
use super::input::input_requests;
use super::request::{Request, required};
use super::response::Stamped;
use super::service::Service;
use super::task_input::{answers, key};
use super::task_worker::result_of;
use crate::support::json::to_value;
use crate::support::jsonrpc::{self, INTERNAL_ERROR, RpcError};
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal};
use crate::tool::journal::{Entry, TaskNeed};
use crate::wire::a2a::{Message, TaskState, Timestamp};

const POLL_INTERVAL_MS: u32 = 500;

impl Service {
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
