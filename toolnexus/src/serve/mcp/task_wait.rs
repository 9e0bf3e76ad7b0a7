//! A call that runs as a task, for a client that cannot follow tasks and so waits for the result.
//!
//! The client sees an ordinary call: progress, questions and a result. If it hangs up, the task
//! goes on. Only `notifications/cancelled` cancels it.

use std::sync::Arc;

use futures_util::{StreamExt as _, TryStreamExt as _};
use serde_json::{Map, Value};

use super::client::Client;
use super::context::progress_sink;
use super::input::unanswerable;
use super::request::Request;
use super::request_state::Carried;
use super::response::CallResult;
use super::service::Service;
use super::task_input::{answers, key};
use super::task_worker::result_of;
use crate::auth::Scope;
use crate::support::json::to_value;
use crate::support::jsonrpc::RpcError;
use crate::tasks::model::{Event, TaskRecord};
use crate::tasks::runtime::{Refusal, Until};
use crate::tool::{Progress, ToolError};
use crate::wire::a2a::{Message, Part, TaskState};
use crate::wire::mcp::questions;

/// Cancels the task if its request has been cancelled, which drops the request's future.
struct Cancellation<'a> {
    service: &'a Service,
    client: &'a Client,
    task_id: String,
}

impl Drop for Cancellation<'_> {
    fn drop(&mut self) {
        if self.client.cancellation.is_cancelled() {
            let runtime = self.service.runtime.clone();
            let scope = Scope::new(&self.client.caller, None, Scope::MCP_AGENT);
            let id = std::mem::take(&mut self.task_id);
            tokio::spawn(async move { runtime.cancel(&scope, &id).await.map(drop) });
        }
    }
}

impl Service {
    /// Gives the responses in `request` to the task that its `requestState` names, and waits on.
    pub(super) async fn resume_waiting(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        id: &str,
    ) -> Result<String, RpcError> {
        let scope = Scope::new(&client.caller, None, Scope::MCP_AGENT);
        let record = self.runtime.get(&scope, id).await?;
        let parts = match &request.params.input_responses {
            Some(responses) => answers(&record, responses)?,
            None => Vec::new(),
        };
        let record = self.answer_task(request, client, record, parts).await?;
        self.wait_for_task(request, client, record).await
    }

    /// Gives the response to `request` once the task has ended, or once a modern client must answer
    /// a question.
    pub(super) async fn wait_for_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        mut record: TaskRecord,
    ) -> Result<String, RpcError> {
        let _cancellation = Cancellation {
            service: self,
            client,
            task_id: record.task().id.clone(),
        };
        let respond =
            |result: Result<_, ToolError>| self.call_result(request, CallResult::from(result));
        loop {
            let Some(settled) = client
                .cancellation
                .run_until_cancelled(self.settle(request, client, record))
                .await
            else {
                return Ok(respond(Err(ToolError::cancelled(
                    request.params.name.as_deref().unwrap_or_default(),
                ))));
            };
            record = settled?;
            let task = record.task();
            match task.state() {
                TaskState::Completed => {
                    let result = result_of(task)
                        .and_then(Value::as_object)
                        .cloned()
                        .unwrap_or_default();
                    return Ok(self.success_with_meta(request, result, |result| result));
                }
                TaskState::Canceled if task.status.message.is_none() => {
                    return Ok(respond(Err("the call was cancelled".into())));
                }
                state if state.is_final() => return Ok(respond(Err(task.status.text().into()))),
                _ if request.modern => {
                    let requests = record.waits().map_or(&[][..], |waits| &waits.requests);
                    let state = Carried::Task {
                        task_id: task.id.clone(),
                    };
                    return self
                        .input_required(request, client, requests, key, &state)
                        .await;
                }
                _ => match self.ask_session(request, client, &record).await {
                    Ok(parts) => record = self.answer_task(request, client, record, parts).await?,
                    Err(error) => return Ok(respond(Err(error))),
                },
            }
        }
    }

    /// Follows the task until it has ended or asks something, and passes its progress on.
    async fn settle(
        &self,
        request: &Request,
        client: &Client,
        mut record: TaskRecord,
    ) -> Result<TaskRecord, Refusal> {
        let sink = progress_sink(request, client);
        // A call that has become a task is replayed there, and reports again what it had reported
        // before.
        let before = request
            .params
            .meta
            .reported
            .get()
            .and_then(|reported| *reported.lock());
        let is_new = |progress: &Progress| before.is_none_or(|before| progress.done > before);
        let mut changes = self.runtime.follow(&record, Until::Settled);
        while !record.task().state().is_settled() {
            let Some(change) = changes.try_next().await? else {
                break;
            };
            let event = Event(change);
            if let (Some(sink), Some(progress)) = (
                &sink,
                event
                    .status()
                    .and_then(|status| progress_in(status.message.as_ref()?))
                    .filter(is_new),
            ) {
                sink(progress);
            }
            record.apply(&event);
        }
        Ok(record)
    }

    /// Puts the task's first question to an older client. Gives no answer if the task goes on
    /// without one.
    async fn ask_session(
        &self,
        request: &Request,
        client: &Client,
        record: &TaskRecord,
    ) -> Result<Vec<Part>, ToolError> {
        let Some(question) = record.waits().and_then(|waits| waits.requests.first()) else {
            return Ok(Vec::new());
        };
        let asking = async {
            let call = questions::to_call(question, request.capabilities(client));
            let (Some(call), Some(session), Some(outbox)) = (call, &client.session, &client.outbox)
            else {
                return Err(format!(
                    "this client does not support {}",
                    questions::capability(question)
                ));
            };
            session
                .ask(outbox, question, call, &self.runtime.limits)
                .await
        };
        let mut statuses = self
            .runtime
            .follow(record, Until::Settled)
            .try_filter_map(async |change| Ok(Event(change).status().cloned()))
            .boxed();
        let cause = tokio::select! {
            // The question has expired, or someone else has answered it.
            status = statuses.try_next() => return Ok(status.map(|_| Vec::new())?),
            () = client.cancellation.cancelled() => return Ok(Vec::new()),
            answer = asking => match answer {
                Ok(answer) => return Ok(vec![to_value(&answer).into()]),
                Err(cause) => cause,
            },
        };
        // Nobody will read the result of a client that has gone, but someone may still answer in
        // the console.
        if client
            .session
            .as_ref()
            .is_none_or(|session| !session.ended.is_cancelled())
        {
            let _ = self.runtime.cancel(record.scope(), &record.task().id).await;
        }
        Err(unanswerable(
            request.params.name.as_deref().unwrap_or_default(),
            question,
            &cause,
        ))
    }

    /// The task after it has been given these answers. It may have gone on without them.
    async fn answer_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        record: TaskRecord,
        parts: Vec<Part>,
    ) -> Result<TaskRecord, Refusal> {
        let id = &record.task().id;
        if !parts.is_empty() {
            let message = Message {
                parts,
                ..Message::user("").in_task(id)
            };
            match self
                .runtime
                .send(self.origin_of(request, client), message, Map::new())
                .await
            {
                Ok(accepted) => return Ok(accepted.into_record()),
                Err(Refusal::WrongState(_) | Refusal::Invalid(_)) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        self.runtime.get(record.scope(), id).await
    }
}

fn progress_in(message: &Message) -> Option<Progress> {
    let progress = message.metadata.get("progress")?;
    Some(Progress {
        done: progress["done"].as_f64()?,
        total: progress["total"].as_f64(),
        message: message.text(),
        is_from_mcp_task: false,
    })
}
