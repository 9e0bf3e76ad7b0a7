//! Waits for a task on behalf of a client that does not support tasks.
//!
//! The client sees an ordinary call: progress, questions and a result. If it disconnects, the task
//! keeps running. Only `notifications/cancelled` cancels it.
//!
//! A legacy client that knows of its task waits in the same way, with `tasks/result`. Cancelling
//! that request only ends the wait.

use std::sync::Arc;

use futures_util::{StreamExt as _, TryStreamExt as _};
use serde_json::{Map, Value, json};

use super::call_result::CallResult;
use super::client::Client;
use super::input::unanswerable;
use super::progress::progress_sink;
use super::request::Request;
use super::request_state::RequestState;
use super::service::Service;
use super::task_input::{answer_message, answer_parts};
use super::task_worker::{called_tool, error_of, result_of};
use super::tasks::awaited_approval;
use crate::auth::Scope;
use crate::support::json::{object_at, to_value};
use crate::support::jsonrpc::RpcError;
use crate::tasks::model::{Event, TaskRecord};
use crate::tasks::runtime::{Refusal, Until};
use crate::tool::journal::{SCRIPT_KEY, Waits};
use crate::tool::{self, ErrorKind, Progress, ToolError};
use crate::wire::a2a::{Part, TaskState};
use crate::wire::mcp::{RELATED_TASK, questions};

const LOST_TRACK: &str = "the server is stopping, or its store is unavailable; the call has begun \
    and may still go on, so find out what it has done before you make it again";

/// Cancels the task when the wait ends, if the request has been cancelled. It is a drop guard
/// because a cancelled request's future may be dropped instead of finishing.
struct CancelOnDrop<'a> {
    service: &'a Service,
    client: &'a Client,
    task_id: String,
}

impl Drop for CancelOnDrop<'_> {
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
    /// Passes the request's `inputResponses` to the task that its `requestState` names, and goes on
    /// waiting for the task.
    pub(super) async fn resume_waiting(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        id: &str,
    ) -> Result<String, RpcError> {
        let scope = Scope::new(&client.caller, None, Scope::MCP_AGENT);
        let record = self.runtime.get(&scope, id).await?;
        let parts = match &request.params.input_responses {
            Some(responses) => answer_parts(&record, responses)?,
            None => Vec::new(),
        };
        let record = self.answer_task(request, client, record, parts).await?;
        self.wait_for_task(request, client, record).await
    }

    /// Returns the response to `request` once the task has ended, or once it has a question for a
    /// modern client. A legacy client is asked over its session in the meantime.
    pub(super) async fn wait_for_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        mut record: TaskRecord,
    ) -> Result<String, RpcError> {
        let _cancel_on_drop = (!is_task_known(request)).then(|| CancelOnDrop {
            service: self,
            client,
            task_id: record.task().id.clone(),
        });
        let task_id = record.task().id.clone();
        let name = called_tool(record.task()).unwrap_or_default().to_owned();
        let respond = |mut result: CallResult| {
            if is_task_known(request) {
                relate(&mut result.output.extra, &task_id);
            }
            let tool = self.toolkit.get(&name);
            self.call_result(request, result, tool.as_ref().map(|tool| tool.spec()))
        };
        let failure = |error: ToolError| respond(Err(error).into());
        // A request that names its task can be sent again, but any other would start a second.
        let names_task = is_task_known(request) || request.params.request_state.is_some();
        let lose_track = |refusal: Refusal| match refusal {
            Refusal::Unavailable(_) | Refusal::Busy(_) if !names_task => Ok(failure(
                ToolError::of(ErrorKind::OutcomeUnknown, LOST_TRACK),
            )),
            refusal => Err(refusal.into()),
        };

        loop {
            let settling = self.follow_until_settled(request, client, record);
            let Some(settled) = client.cancellation.run_until_cancelled(settling).await else {
                return Ok(failure(ToolError::cancelled(&name)));
            };
            record = match settled {
                Ok(record) => record,
                Err(refusal) => return lose_track(refusal),
            };

            let task = record.task();
            let next = match task.state() {
                TaskState::Completed => {
                    let result = || Ok(respond(CallResult::from_stored(result_of(task))));
                    return error_of(task).map_or_else(result, Err);
                }
                TaskState::Canceled if task.status.message.is_none() => {
                    return Ok(failure("the call was cancelled".into()));
                }
                state if state.is_final() => return Ok(failure(task.status.text().into())),
                _ if awaited_approval(&record).is_some() => {
                    let waiting = self.wait_for_approver(request, client, record);
                    let Some(woken) = client.cancellation.run_until_cancelled(waiting).await else {
                        return Ok(failure(ToolError::cancelled(&name)));
                    };
                    woken
                }
                _ if request.is_modern => {
                    let requests = record.waits().map_or(&[][..], |waits| &waits.requests);
                    let state = RequestState::Task {
                        task_id: task.id.clone(),
                    };
                    return self
                        .input_required(
                            request,
                            client,
                            requests,
                            tool::Request::attempt_key,
                            state,
                        )
                        .await;
                }
                _ => match self.ask_session(request, client, &record).await {
                    Ok(parts) => self.answer_task(request, client, record, parts).await,
                    Err(error) => return Ok(failure(error)),
                },
            };
            record = match next {
                Ok(record) => record,
                Err(refusal) => return lose_track(refusal),
            };
        }
    }

    /// Follows the task until it has ended or asks a question, and forwards its progress.
    async fn follow_until_settled(
        &self,
        request: &Request,
        client: &Client,
        mut record: TaskRecord,
    ) -> Result<TaskRecord, Refusal> {
        let sink = progress_sink(request, client);
        let mut changes = self.runtime.follow(&record, Until::Settled);
        while !record.task().state().is_settled() {
            let Some(change) = changes.try_next().await? else {
                break;
            };
            let event = Event(change);
            if let Some(sink) = &sink
                && let Some(progress) = progress_in(&event)
            {
                sink(progress);
            }
            record.apply(&event);
        }
        Ok(record)
    }

    /// Asks a legacy client the task's first question, and returns the answer as message parts.
    ///
    /// Returns no parts if the task moves on without the answer, or the request is cancelled.
    async fn ask_session(
        &self,
        request: &Request,
        client: &Client,
        record: &TaskRecord,
    ) -> Result<Vec<Part>, ToolError> {
        let Some(question) = record.waits().and_then(Waits::first_for_caller) else {
            return Ok(Vec::new());
        };

        let asking = async {
            let call = questions::to_call(question, request.capabilities(client), request.revision);
            let (Some(mut call), Some(session), Some(outbox)) =
                (call, &client.session, &client.outbox)
            else {
                return Err(format!(
                    "this client does not support {}",
                    questions::capability(question)
                ));
            };
            if is_task_known(request)
                && let (_, Value::Object(params)) = &mut call
            {
                relate(params, &record.task().id);
            }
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
            status = statuses.try_next() => {
                status.map_err(|_| ToolError::of(ErrorKind::OutcomeUnknown, LOST_TRACK))?;
                return Ok(Vec::new());
            }
            () = client.cancellation.cancelled() => return Ok(Vec::new()),
            answer = asking => match answer {
                Ok(answer) => return Ok(vec![to_value(&answer).into()]),
                Err(cause) => cause,
            },
        };

        // The task cannot get its answer from this client, so it is cancelled. But if the session
        // has ended the task is left waiting, since someone may still answer it in the console.
        let session = client.session.as_ref();
        let has_session_ended = session.is_some_and(|session| session.ended.is_cancelled());
        if !has_session_ended {
            let _ = self.runtime.cancel(record.scope(), &record.task().id).await;
        }
        let name = called_tool(record.task()).unwrap_or_default();
        let error = unanswerable(name, question, &cause);
        Err(match self.runtime.journal_of(record).await {
            Ok(journal) => ToolError::new(journal.with_effects(error.message(), SCRIPT_KEY)),
            Err(_) => error,
        })
    }

    /// Sends the task these answers, and returns its latest record. It is not an error if the task
    /// has moved on without them.
    async fn answer_task(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
        record: TaskRecord,
        parts: Vec<Part>,
    ) -> Result<TaskRecord, Refusal> {
        let id = &record.task().id;
        if !parts.is_empty() {
            let message = answer_message(id, parts);
            let origin = self.origin_of(request, client);
            match self.runtime.send(origin, message, Map::new()).await {
                Ok(accepted) => return Ok(accepted.into_record()),
                Err(
                    Refusal::WrongState(_) | Refusal::Invalid(_) | Refusal::NotAnApprover { .. },
                ) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        self.runtime.get(record.scope(), id).await
    }
}

/// Whether the client waits for a task that it has asked for, and not for a plain call.
fn is_task_known(request: &Request) -> bool {
    request.method == "tasks/result"
}

/// Marks a result or the parameters of a request as belonging to a task.
fn relate(members: &mut Map<String, Value>, task_id: &str) {
    object_at(members, "_meta").insert(RELATED_TASK.into(), json!({ "taskId": task_id }));
}

/// The progress that a task's event reports, if it reports any.
fn progress_in(event: &Event) -> Option<Progress> {
    let message = event.status()?.message.as_ref()?;
    let progress = message.metadata.get("progress")?;
    Some(Progress {
        done: progress["done"].as_f64()?,
        total: progress["total"].as_f64(),
        message: message.text(),
        is_from_mcp_task: false,
    })
}
