//! Runs a tool, a prompt or a resource for a client, with its progress, its log and its questions.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::request::required;
use super::{CallEvent, Client, Request, Service, Stamped, missing_capability, seal};
use crate::error::shield;
use crate::jsonrpc::{self, RpcError};
use crate::mcp::wire::questions;
use crate::text::quoted;
use crate::tool::{self, Abilities, Audience, Context, Outcome, Output, Progress, Suspension, Tool, ToolError};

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
        let is_error = result.as_ref().map_or(Some(true), |output| (!output.omits_verdict).then_some(false));
        Self { is_error, output: result.unwrap_or_else(ToolError::into_output) }
    }
}

/// Where a request has come to.
pub(super) enum Reached {
    End(Result<Output, ToolError>),
    /// The response that puts its questions to the client.
    Questions(String),
    /// It goes on only as a task.
    Task(Option<Suspension>),
}

impl Service {
    pub(super) async fn call_tool(self: &Arc<Self>, request: &Request, client: &Client) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        let tool =
            self.toolkit.find_for(name, &client.caller).map_err(|error| RpcError::invalid_params(error.message()))?;
        let reached = match tool.spec().is_long_running()
            && request.abilities(client).tasks
            && request.params.request_state.is_none()
        {
            true => Reached::Task(None),
            false => {
                self.converse(request, client, name, |cx| self.run_tool(&*tool, request.params.arguments.clone(), cx))
                    .await?
            }
        };
        match reached {
            Reached::End(result) => {
                Ok(self.success_with_meta(request, CallResult::from(result), |result| &mut result.output.extra))
            }
            Reached::Questions(response) => Ok(response),
            Reached::Task(begun) => Box::pin(self.start_task(request, client, begun)).await,
        }
    }

    pub(super) async fn run_tool(&self, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let observed = self.profile.on_call.as_ref().map(|on_call| (on_call, cx.caller().clone(), Instant::now()));
        let outcome = self.toolkit.run(tool, arguments, cx).await;
        if let Some((on_call, caller, started)) = observed {
            let event =
                CallEvent { name: tool.spec().name(), caller: &caller, outcome: &outcome, elapsed: started.elapsed() };
            shield("on_call", || on_call(event));
        }
        outcome
    }

    /// Runs `run` until it ends or a modern client must answer. An older client is asked in between.
    pub(super) async fn converse<F: Future<Output = Outcome>>(
        &self,
        request: &Request,
        client: &Client,
        name: &str,
        run: impl Fn(Context) -> F,
    ) -> Result<Reached, RpcError> {
        let (params, abilities) = (&request.params, request.abilities(client));
        let binding = || seal::binding(&client.caller, &format!("{} {name}", request.method), &params.arguments);
        let responses = params.input_responses.as_ref().filter(|_| request.modern);
        let mut resumed = match params.request_state.as_deref().filter(|_| request.modern) {
            Some(state) => Some(
                Box::pin(
                    self.unseal(state, &binding(), |suspension| record(suspension, responses, |_| true).map(drop)),
                )
                .await?,
            ),
            None => None,
        };
        // Responses that come with no state were written in advance, which no approval may be.
        let mut early = responses.filter(|_| resumed.is_none());
        loop {
            let cx = resumed.take().into_iter().fold(context(request, client, abilities), Context::resuming);
            let mut suspension = match run(cx.clone()).await {
                Outcome::Done(output) => return Ok(Reached::End(Ok(output))),
                Outcome::Failed(error) => return Ok(Reached::End(Err(error))),
                Outcome::Suspended(suspension) if cx.wants_task() => return Ok(Reached::Task(Some(suspension))),
                Outcome::Suspended(suspension) => suspension,
            };
            let question = suspension.request().clone();
            let capability = questions::capability(&question);
            let asked = match (questions::to_call(&question, abilities), &client.session, &client.outbox) {
                (Some(_), ..) if record(&mut suspension, early.take(), tool::Request::wants_value)? => Ok(()),
                (Some(_), ..) if request.modern => {
                    return Ok(Reached::Questions(self.input_required(
                        request,
                        &suspension,
                        abilities,
                        Box::pin(self.seal(&suspension, &binding())).await?,
                    )));
                }
                (Some((method, params)), Some(session), Some(outbox)) => {
                    let result = Box::pin(session.ask(outbox, method, &params, &self.toolkit.settings().limits)).await;
                    let answer = result.and_then(|result| {
                        questions::to_answer(&question, &result)
                            .map_err(|cause| format!("the client's reply is invalid: {cause}"))
                    });
                    answer.and_then(|answer| suspension.answer(answer).map_err(|error| error.to_string()))
                }
                _ if request.modern && capability != "elicitation" => {
                    return Err(missing_capability(json!({ capability: {} })));
                }
                _ => Err(format!("this client does not support {capability}")),
            };
            if let Err(cause) = asked {
                return Ok(Reached::End(Err(unanswerable(name, &question, &cause))));
            }
            resumed = Some(suspension);
        }
    }

    fn input_required(
        &self,
        request: &Request,
        suspension: &Suspension,
        abilities: Abilities,
        state: String,
    ) -> String {
        let requests = input_requests(suspension, abilities, |question| key(question).to_owned());
        let result = json!({ "inputRequests": requests, "requestState": state });
        jsonrpc::success(&request.id, &Stamped { result, result_type: "input_required", meta: Some(&self.meta) })
    }
}

pub(super) fn unanswerable(name: &str, question: &tool::Request, cause: &str) -> ToolError {
    let url = question.url().map(|url| format!(" ({url})")).unwrap_or_default();
    ToolError::new(format!("{} needs an answer, but {cause}. It asked: {}{url}", quoted(name), question.prompt()))
}

fn key(question: &tool::Request) -> &str {
    question.key.as_deref().unwrap_or(question.id())
}

/// The questions that the client can answer, each under its key.
pub(super) fn input_requests(
    suspension: &Suspension,
    abilities: Abilities,
    key: impl Fn(&tool::Request) -> String,
) -> Map<String, Value> {
    let entry = |question| {
        let (method, mut params) = questions::to_call(question, abilities)?;
        params.as_object_mut()?.shift_remove("elicitationId");
        Some((key(question), json!({ "method": method, "params": params })))
    };
    suspension.requests().filter_map(entry).collect()
}

/// Adds the client's responses to the answers, and says whether there were any. A question that it skipped is asked again.
fn record(
    suspension: &mut Suspension,
    responses: Option<&Map<String, Value>>,
    may_answer: fn(&tool::Request) -> bool,
) -> Result<bool, RpcError> {
    let Some(responses) = responses else { return Ok(false) };
    let answered: Vec<_> = suspension
        .requests()
        .filter(|question| may_answer(question))
        .filter_map(|question| Some((question.clone(), responses.get(key(question))?)))
        .collect();
    for (question, response) in &answered {
        let recorded = questions::to_answer(question, response)
            .and_then(|answer| suspension.answer(answer).map_err(|error| error.to_string()));
        recorded.map_err(|cause| {
            RpcError::invalid_params(format!("`inputResponses` {}: {cause}", quoted(key(question))))
        })?;
    }
    Ok(!answered.is_empty())
}

fn context(request: &Request, client: &Client, abilities: Abilities) -> Context {
    let mut cx = Context::new(client.caller.clone(), client.cancellation.clone());
    cx.audience = Audience {
        abilities,
        headers: client.headers.clone(),
        is_outside_task: request.modern && request.method == "tools/call",
        ..Audience::default()
    };
    // Weak, so that a tool that keeps its context cannot keep the response open.
    let Some(outbox) = client.outbox.as_ref().map(tokio::sync::mpsc::Sender::downgrade) else { return cx };
    // A client that is behind loses notifications rather than holding up the tool.
    let notify = move |method: &str, params: &Value| {
        drop(outbox.upgrade().map(|outbox| outbox.try_send(jsonrpc::notification(method, params))))
    };
    let level = if request.modern {
        request.params.meta.log_level
    } else {
        client.session.as_ref().map(|session| *session.log_level.lock())
    };
    if let Some((level, notify)) = level.zip(Some(notify.clone())) {
        cx.audience.log = Some((level, Arc::new(move |params| notify("notifications/message", &params))));
    }
    match request.params.meta.progress_token.clone() {
        Some(token) => cx.with_progress(move |progress| notify("notifications/progress", &report(&token, progress))),
        None => cx,
    }
}

fn report(token: &Value, progress: Progress) -> Value {
    // A whole number stays one, as the server behind a gateway wrote it.
    let number =
        |value: f64| if value.fract() == 0.0 && value.abs() < 1e15 { json!(value as i64) } else { json!(value) };
    let mut params = json!({ "progressToken": token, "progress": number(progress.done) });
    if let Some(total) = progress.total {
        params["total"] = number(total);
    }
    if !progress.message.is_empty() {
        params["message"] = progress.message.into();
    }
    params
}
