//! Writes a call's questions as `inputRequests`, and reads the client's `inputResponses`.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::request::Request;
use super::request_state::{CarriedState, RequestState, binding};
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::tool::{self, Answer, AnswerError, Capabilities, Suspension, ToolError};
use crate::wire::mcp::{Revision, questions};

/// Records an answer in the journal. A late answer is ignored, and the next run tells the waiting
/// code that its question expired.
pub(super) fn record_answer(suspension: &mut Suspension, answer: Answer) -> Result<(), String> {
    match suspension.answer(answer) {
        Ok(()) | Err(AnswerError::Expired(_)) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

/// The error of a call to `name` whose question cannot be answered because of `cause`.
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

/// The key of a question in `inputRequests` and `inputResponses`, for a call that is not a task.
pub(super) fn input_key(question: &tool::Request) -> &str {
    question.key.as_deref().unwrap_or(question.id())
}

/// Builds `inputRequests` from the questions that the client is able to answer.
pub(super) fn input_requests(
    requests: &[tool::Request],
    capabilities: Capabilities,
    key: impl Fn(&tool::Request) -> String,
) -> Map<String, Value> {
    let entry = |question| {
        let (method, params) = questions::to_call(question, capabilities, Revision::MODERN)?;
        Some((key(question), json!({ "method": method, "params": params })))
    };
    requests.iter().filter_map(entry).collect()
}

/// Records the client's responses to the questions that pass `may_answer`, and returns whether
/// there were any. A question that the client skipped is asked again.
pub(super) fn record_responses(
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
        .filter_map(|question| Some((question.clone(), responses.get(input_key(question))?)))
        .collect();
    for (question, response) in &answered {
        let invalid = |cause: String| {
            let key = quoted(input_key(question));
            RpcError::invalid_params(format!("`inputResponses` {key}: {cause}"))
        };
        let answer = questions::to_answer(question, response, Revision::MODERN).map_err(invalid)?;
        record_answer(suspension, answer).map_err(invalid)?;
    }
    Ok(!answered.is_empty())
}

impl Service {
    /// Writes the response that asks a modern client `requests`, and hands it `state` to send back.
    pub(super) async fn input_required(
        &self,
        request: &Request,
        client: &Client,
        requests: &[tool::Request],
        key: impl Fn(&tool::Request) -> String,
        state: RequestState,
    ) -> Result<String, RpcError> {
        let requests = input_requests(requests, request.capabilities(client), key);
        let state = CarriedState {
            state,
            progress: *request.last_progress().lock(),
        };
        let sealed = self.seal(&state, &binding(request, client)).await?;
        let result = json!({ "inputRequests": requests, "requestState": sealed });
        Ok(self.modern_success(request, "input_required", result))
    }
}
