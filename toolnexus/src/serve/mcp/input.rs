//! Puts questions to a client, and reads its responses.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::request::Request;
use super::request_state::{self, Carried};
use super::response::Stamped;
use super::service::Service;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::tool::{self, Answer, AnswerError, Capabilities, Suspension, ToolError};
use crate::wire::mcp::questions;

pub(super) fn binding(request: &Request, client: &Client) -> Vec<u8> {
    let params = &request.params;
    let name = if request.method == "resources/read" {
        &params.uri
    } else {
        &params.name
    };
    request_state::binding(
        &client.caller,
        &format!("{} {}", request.method, name.as_deref().unwrap_or_default()),
        &params.arguments,
    )
}

/// Records an answer. One that is late does not count, and the next run tells the waiting code of
/// the expiry.
pub(super) fn take(suspension: &mut Suspension, answer: Answer) -> Result<(), String> {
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

pub(super) fn key(question: &tool::Request) -> &str {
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
pub(super) fn record(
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

impl Service {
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
