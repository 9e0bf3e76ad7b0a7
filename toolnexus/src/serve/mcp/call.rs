//! Runs a tool, a prompt or a resource for a client, with its progress, its log and its questions.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::request::required;
use super::seal::Carried;
use super::tasks::missing_tasks;
use super::{CallEvent, Client, Request, Service, Stamped, missing_capability, seal};
use crate::support::error::shield;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::tool::journal::{Carrier, Entry, Journal, Log, TaskNeed};
use crate::tool::{
    self, Answer, AnswerError, Capabilities, Context, Outcome, Output, Progress, Requester,
    Suspension, Tool, ToolError,
};
use crate::wire::mcp::questions;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    #[serde(flatten)]
    output: Output,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
}

impl From<Result<Output, ToolError>> for CallResult {
    fn from(result: Result<Output, ToolError>) -> Self {
        let is_error = result.as_ref().map_or(Some(true), |output| {
            (!output.omits_verdict).then_some(false)
        });
        Self {
            is_error,
            output: result.unwrap_or_else(ToolError::into_output),
        }
    }
}

/// Where a request has come to.
pub(super) enum Reached {
    End(Result<Output, ToolError>),
    /// The response that puts its questions to the client.
    Questions(String),
    /// It goes on only as a task, from this journal.
    Task {
        begun: Vec<Entry>,
        need: TaskNeed,
    },
    /// It has become the task with this id already, and the client has come back to answer.
    WaitsFor(String),
}

impl Service {
    pub(super) async fn call_tool(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        let tool = self
            .toolkit
            .find_for(name, &client.caller)
            .map_err(|error| RpcError::invalid_params(error.message()))?;
        let follows_tasks = request.capabilities(client).tasks;
        let is_task = tool.spec().is_durable() || tool.spec().is_long_running() && follows_tasks;
        let reached = if is_task && request.params.request_state.is_none() {
            Reached::Task {
                begun: Vec::new(),
                need: TaskNeed::Any,
            }
        } else {
            self.converse(request, client, name, |cx| {
                self.run_tool(&*tool, request.params.arguments.clone(), cx)
            })
            .await?
        };
        match reached {
            Reached::End(result) => Ok(self.call_result(request, result.into())),
            Reached::Questions(response) => Ok(response),
            Reached::Task { begun, need } => {
                Box::pin(self.start_task(request, client, begun, need)).await
            }
            Reached::WaitsFor(id) => Box::pin(self.resume_waiting(request, client, &id)).await,
        }
    }

    pub(super) fn call_result(&self, request: &Request, result: CallResult) -> String {
        self.success_with_meta(request, result, |result| &mut result.output.extra)
    }

    pub(super) async fn run_tool(&self, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let observed = self
            .profile
            .on_call
            .as_ref()
            .map(|on_call| (on_call, cx.caller().clone(), Instant::now()));
        let outcome = self.toolkit.run(tool, arguments, cx).await;
        if let Some((on_call, caller, started)) = observed {
            let event = CallEvent {
                name: tool.spec().name(),
                caller: &caller,
                outcome: &outcome,
                elapsed: started.elapsed(),
            };
            shield("on_call", || on_call(event));
        }
        outcome
    }

    /// Runs `run` until it ends or a modern client must answer. An older client is asked in
    /// between.
    pub(super) async fn converse<F: Future<Output = Outcome>>(
        &self,
        request: &Request,
        client: &Client,
        name: &str,
        run: impl Fn(Context) -> F,
    ) -> Result<Reached, RpcError> {
        let capabilities = request.capabilities(client);
        let responses = request
            .params
            .input_responses
            .as_ref()
            .filter(|_| request.modern);
        let mut entries = Vec::new();
        // Responses that come with no state were written in advance, which no approval may be.
        let mut early = responses;
        if let Some(state) = request
            .params
            .request_state
            .as_deref()
            .filter(|_| request.modern)
        {
            let answer = |carried: &mut Carried| match carried {
                Carried::Call(suspension) => record(suspension, responses, |_| true).map(drop),
                Carried::Task { .. } => Ok(()),
            };
            match Box::pin(self.unseal(state, &binding(request, client), answer)).await? {
                Carried::Call(suspension) => entries = suspension.into_journal(),
                Carried::Task { task_id } => return Ok(Reached::WaitsFor(task_id)),
            }
            early = None;
        }
        let may_become_task =
            request.method == "tools/call" && self.runtime.store.timers().is_some();
        let carrier = if may_become_task {
            Carrier::Server
        } else {
            Carrier::Caller
        };
        // It is set once the call has been given up, and is run only to clean up.
        let mut refusal = None;
        loop {
            let log = Log::new(carrier.clone(), entries);
            let outcome = run(context(request, client, Journal::new(log.clone()))).await;
            if let Some(refusal) = refusal {
                return Err(refusal);
            }
            let need = outcome
                .waits()
                .filter(|waits| waits.needs_task())
                .map(|waits| waits.task.unwrap_or(TaskNeed::Any));
            let mut suspension = match (outcome, need) {
                (_, Some(TaskNeed::Followed)) if !capabilities.tasks && log.needs_cleanup() => {
                    refusal = Some(missing_tasks());
                    entries = log.entries();
                    entries.push(Entry::giving_up(&"the client cannot follow a task".into()));
                    continue;
                }
                (_, Some(need)) => {
                    return Ok(Reached::Task {
                        begun: log.entries(),
                        need,
                    });
                }
                (Outcome::Suspended(suspension), None) => suspension,
                (ended, None) => return Ok(Reached::End(ended.into_result())),
            };
            let question = suspension.request().clone();
            let capability = questions::capability(&question);
            let asked = match (
                questions::to_call(&question, capabilities),
                &client.session,
                &client.outbox,
            ) {
                (Some(_), ..)
                    if record(&mut suspension, early.take(), tool::Request::wants_value)? =>
                {
                    Ok(())
                }
                // Only a task is sure to be undone if its client never answers.
                (Some(_), ..) if may_become_task && log.has_undos() => {
                    return Ok(Reached::Task {
                        begun: log.entries(),
                        need: TaskNeed::Any,
                    });
                }
                (Some(_), ..) if request.modern => {
                    let requests = suspension.waits().requests.clone();
                    let state = Carried::Call(suspension);
                    let asking = self.input_required(
                        request,
                        client,
                        &requests,
                        |question| key(question).to_owned(),
                        &state,
                    );
                    return Box::pin(asking).await.map(Reached::Questions);
                }
                (Some(call), Some(session), Some(outbox)) => {
                    let limits = &self.toolkit.settings().limits;
                    let asking = async {
                        let clock = log.clock();
                        let answer = tokio::select! {
                            answer = session.ask(outbox, &question, call, limits) => answer?,
                            () = clock.sleep_until_any(suspension.waits().deadline()) => return Ok(()),
                            () = client.cancellation.cancelled() => return Err("the call was cancelled".to_owned()),
                        };
                        take(&mut suspension, answer)
                    };
                    Box::pin(asking).await
                }
                _ if request.modern && capability != "elicitation" => {
                    refusal = Some(missing_capability(json!({ capability: {} })));
                    Err(format!("this client does not support {capability}"))
                }
                _ => Err(format!("this client does not support {capability}")),
            };
            if let Err(cause) = asked {
                let error = unanswerable(name, &question, &cause);
                if !log.needs_cleanup() {
                    return refusal.map_or(Ok(Reached::End(Err(error))), Err);
                }
                suspension.give_up(&error);
            }
            entries = suspension.into_journal();
        }
    }

    /// The response that puts `requests` to a modern client, each under its `key`.
    pub(super) async fn input_required(
        &self,
        request: &Request,
        client: &Client,
        requests: &[tool::Request],
        key: impl Fn(&tool::Request) -> String,
        state: &Carried,
    ) -> Result<String, RpcError> {
        let requests = input_requests(requests, request.capabilities(client), key);
        let result = json!({ "inputRequests": requests, "requestState": self.seal(state, &binding(request, client)).await? });
        Ok(jsonrpc::success(
            &request.id,
            &Stamped {
                result,
                result_type: "input_required",
                meta: Some(&self.meta),
            },
        ))
    }
}

fn binding(request: &Request, client: &Client) -> Vec<u8> {
    let params = &request.params;
    let name = if request.method == "resources/read" {
        &params.uri
    } else {
        &params.name
    };
    seal::binding(
        &client.caller,
        &format!("{} {}", request.method, name.as_deref().unwrap_or_default()),
        &params.arguments,
    )
}

/// Records an answer. One that is late does not count, and the next run tells the waiting code of
/// the expiry.
fn take(suspension: &mut Suspension, answer: Answer) -> Result<(), String> {
    match suspension.answer(answer) {
        Ok(()) | Err(AnswerError::Expired(_)) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

pub(super) fn unanswerable(name: &str, question: &tool::Request, cause: &str) -> ToolError {
    let url = question
        .url()
        .map(|url| format!(" ({url})"))
        .unwrap_or_default();
    ToolError::new(format!(
        "{} needs an answer, but {cause}. It asked: {}{url}",
        quoted(name),
        question.prompt()
    ))
}

fn key(question: &tool::Request) -> &str {
    question.key.as_deref().unwrap_or(question.id())
}

/// The questions that the client can answer, each under its key.
pub(super) fn input_requests(
    requests: &[tool::Request],
    capabilities: Capabilities,
    key: impl Fn(&tool::Request) -> String,
) -> Map<String, Value> {
    let entry = |question| {
        let (method, mut params) = questions::to_call(question, capabilities)?;
        params.as_object_mut()?.shift_remove("elicitationId");
        Some((key(question), json!({ "method": method, "params": params })))
    };
    requests.iter().filter_map(entry).collect()
}

/// Adds the client's responses to the answers, and says whether there were any. A question that it
/// skipped is asked again.
fn record(
    suspension: &mut Suspension,
    responses: Option<&Map<String, Value>>,
    may_answer: fn(&tool::Request) -> bool,
) -> Result<bool, RpcError> {
    let Some(responses) = responses else {
        return Ok(false);
    };
    let answered: Vec<_> = suspension
        .requests()
        .filter(|question| may_answer(question))
        .filter_map(|question| Some((question.clone(), responses.get(key(question))?)))
        .collect();
    for (question, response) in &answered {
        let recorded =
            questions::to_answer(question, response).and_then(|answer| take(suspension, answer));
        recorded.map_err(|cause| {
            RpcError::invalid_params(format!(
                "`inputResponses` {}: {cause}",
                quoted(key(question))
            ))
        })?;
    }
    Ok(!answered.is_empty())
}

fn context(request: &Request, client: &Client, journal: Journal) -> Context {
    let mut cx = Context::new(client.caller.clone(), client.cancellation.clone(), journal);
    cx.requester = Requester {
        capabilities: request.capabilities(client),
        headers: client.headers.clone(),
        is_outside_task: request.modern && request.method == "tools/call",
        ..Requester::default()
    };
    let level = if request.modern {
        request.params.meta.log_level
    } else {
        client
            .session
            .as_ref()
            .map(|session| *session.log_level.lock())
    };
    if let Some(level) = level
        && let Some(notify) = notifier(client)
    {
        cx.requester.log = Some((
            level,
            Arc::new(move |params| notify("notifications/message", &params)),
        ));
    }
    match progress_sink(request, client) {
        Some(sink) => cx.with_progress(sink),
        None => cx,
    }
}

/// Sends a notification. A client that is behind loses it, and does not hold up the tool.
fn notifier(client: &Client) -> Option<impl Fn(&str, &Value) + Send + Sync + use<>> {
    // Weak, so that a tool that keeps its context cannot keep the response open.
    let outbox = client.outbox.as_ref()?.downgrade();
    Some(move |method: &str, params: &Value| {
        if let Some(outbox) = outbox.upgrade() {
            let _ = outbox.try_send(jsonrpc::notification(method, params));
        }
    })
}

/// Takes reports of progress, if the client wants them.
pub(super) fn progress_sink(
    request: &Request,
    client: &Client,
) -> Option<impl Fn(Progress) + Send + Sync + use<>> {
    let token = request.params.meta.progress_token.clone()?;
    let notify = notifier(client)?;
    let reported = request
        .params
        .meta
        .reported
        .get_or_init(Arc::default)
        .clone();
    Some(move |progress: Progress| {
        *reported.lock() = Some(progress.done);
        notify("notifications/progress", &report(&token, progress));
    })
}

fn report(token: &Value, progress: Progress) -> Value {
    // A whole number stays one, as the server behind a gateway wrote it.
    let number = |value: f64| {
        if value.fract() == 0.0 && value.abs() < 1e15 {
            json!(value as i64)
        } else {
            json!(value)
        }
    };
    let mut params = json!({ "progressToken": token, "progress": number(progress.done) });
    if let Some(total) = progress.total {
        params["total"] = number(total);
    }
    if !progress.message.is_empty() {
        params["message"] = progress.message.into();
    }
    params
}
