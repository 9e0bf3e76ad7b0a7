//! `tools/call`, with its progress and its questions.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{CallEvent, Client, Request, Service, Stamped};
use crate::error::shield;
use crate::jsonrpc::{self, RpcError};
use crate::mcp::wire::SERVER_INFO;
use crate::mcp::wire::elicitation::{self, Abilities, Elicited};
use crate::text::quoted;
use crate::tool::{Context, Outcome, Output, Progress, Suspension, Tool, ToolError};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallResult<'a> {
    #[serde(flatten)]
    output: &'a Output,
    is_error: bool,
}

impl Service {
    pub(super) async fn call(&self, request: Request, client: &Client) -> Result<String, RpcError> {
        let params = &request.params;
        let name = params.name.as_deref().ok_or_else(|| RpcError::invalid_params("`name` is missing"))?;
        let tool = self.toolkit.find(name).map_err(|error| RpcError::invalid_params(error.message()))?;
        let abilities = match &client.session {
            Some(session) if !request.modern => session.abilities,
            _ => params.meta.capabilities.filter(|_| request.modern).unwrap_or_default(),
        };
        let binding = || super::seal::binding(&client.caller, name, &params.arguments);
        let mut resumed = match params.request_state.as_deref().filter(|_| request.modern) {
            Some(state) => Some(
                self.seal.open(state, &binding(), |suspension| record(suspension, params.input_responses.as_ref()))?,
            ),
            None => None,
        };
        loop {
            let mut suspension = match self.run(&*tool, &request, client, abilities, resumed.take()).await {
                Outcome::Done(output) => return Ok(self.result(&request, output, false)),
                Outcome::Failed(error) => return Ok(self.result(&request, error.into_output(), true)),
                Outcome::Suspended(suspension) => suspension,
            };
            let question = suspension.request().clone();
            let asked = match (abilities.elicit(&question), &client.session, &client.outbox) {
                (Some(_), ..) if request.modern => {
                    return Ok(self.input_required(&request, &suspension, abilities, &binding()));
                }
                (Some(params), Some(session), Some(outbox)) => {
                    session.elicit(outbox, &params, self.toolkit.settings()).await
                }
                _ => Err("this client does not support elicitation".to_owned()),
            };
            let answered =
                asked.and_then(|result| suspension.answer(result.answer(&question)).map_err(|error| error.to_string()));
            if let Err(cause) = answered {
                let url = question.url().map(|url| format!(" ({url})")).unwrap_or_default();
                let message = format!(
                    "`{name}` needs an answer from a person, but {cause}. It asked: {}{url}",
                    question.prompt()
                );
                return Ok(self.result(&request, ToolError::new(message).into_output(), true));
            }
            resumed = Some(suspension);
        }
    }

    async fn run(
        &self,
        tool: &dyn Tool,
        request: &Request,
        client: &Client,
        abilities: Abilities,
        resumed: Option<Suspension>,
    ) -> Outcome {
        let mut cx =
            Context::default().with_caller(client.caller.clone()).with_cancellation(client.cancellation.clone());
        if let Some(suspension) = resumed {
            cx = cx.resuming(suspension);
        }
        if !abilities.any() {
            cx = cx.unattended();
        }
        if let (Some(token), Some(outbox)) = (request.params.meta.progress_token.clone(), &client.outbox) {
            // Weak, so that a tool that keeps its context cannot keep the response open.
            let outbox = outbox.downgrade();
            // A client that is behind loses reports rather than holding up the tool.
            cx = cx.with_progress(move |progress| {
                drop(outbox.upgrade().map(|outbox| outbox.try_send(report(&token, progress))))
            });
        }
        let started = Instant::now();
        let outcome = self.toolkit.run(tool, request.params.arguments.clone(), cx).await;
        if let Some(on_call) = &self.profile.on_call {
            let event = CallEvent {
                name: tool.spec().name(),
                caller: &client.caller,
                outcome: &outcome,
                elapsed: started.elapsed(),
            };
            shield("on_call", || on_call(event));
        }
        outcome
    }

    fn result(&self, request: &Request, mut output: Output, is_error: bool) -> String {
        match output.extra.get_mut("_meta") {
            Some(Value::Object(meta)) if request.modern => {
                meta.insert(SERVER_INFO.into(), self.info.clone());
                let result = CallResult { output: &output, is_error };
                jsonrpc::success(&request.id, &Stamped { result, result_type: "complete", meta: None })
            }
            _ => self.success(request, CallResult { output: &output, is_error }),
        }
    }

    fn input_required(
        &self,
        request: &Request,
        suspension: &Suspension,
        abilities: Abilities,
        binding: &[u8],
    ) -> String {
        let requests = suspension.requests().filter_map(|question| {
            let mut params = abilities.elicit(question)?;
            params.as_object_mut()?.shift_remove("elicitationId");
            Some((question.id().to_owned(), json!({ "method": elicitation::METHOD, "params": params })))
        });
        let result = json!({ "inputRequests": requests.collect::<Map<_, _>>(), "requestState": self.seal.close(suspension, binding) });
        jsonrpc::success(&request.id, &Stamped { result, result_type: "input_required", meta: Some(&self.meta) })
    }
}

/// Adds the client's responses to the answers. A question it skipped is simply asked again.
fn record(suspension: &mut Suspension, responses: Option<&Map<String, Value>>) -> Result<(), RpcError> {
    for question in suspension.requests().cloned().collect::<Vec<_>>() {
        let Some(response) = responses.and_then(|responses| responses.get(question.id())) else { continue };
        let invalid =
            |cause: String| RpcError::invalid_params(format!("`inputResponses` {}: {cause}", quoted(question.id())));
        let elicited = Elicited::deserialize(response).map_err(|error| invalid(error.to_string()))?;
        suspension.answer(elicited.answer(&question)).map_err(|error| invalid(error.to_string()))?;
    }
    Ok(())
}

fn report(token: &Value, progress: Progress) -> String {
    let mut params = json!({ "progressToken": token, "progress": progress.done });
    if let Some(total) = progress.total {
        params["total"] = total.into();
    }
    if !progress.message.is_empty() {
        params["message"] = progress.message.into();
    }
    jsonrpc::notification("notifications/progress", &params)
}
