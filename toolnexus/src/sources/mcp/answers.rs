//! Converts a server's questions to our requests, and our caller's answers to its responses.

use serde_json::Value;

use super::fault::Fault;
use super::remote_tool::Halt;
use crate::support::ids::new_id;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, Request, ToolError};
use crate::wire::mcp::questions;

/// Appended to a question whose answer did not fit its schema.
const INVALID_ANSWER_HINT: &str = " (Answer with a JSON object that has the required fields.)";

/// What to do about one of the server's questions.
pub(super) enum Resolution {
    /// Send the server this response.
    Respond(Result<Value, RpcError>),
    /// Ask our caller this, because the answer is missing or invalid.
    AskAgain(Box<Request>),
}

/// Converts each of a modern server's `inputRequests` to our request, paired with its key.
pub(super) fn open_questions(input_requests: &Value) -> Result<Vec<(String, Request)>, Fault> {
    let Some(input_requests) = input_requests.as_object() else {
        return Ok(Vec::new());
    };

    let mut open = Vec::new();
    for (key, input_request) in input_requests {
        let method = input_request["method"].as_str().unwrap_or_default();
        let Some(request) = questions::to_request(method, &input_request["params"]) else {
            let cause = format!(
                "it needs {}, which this host does not offer",
                quoted(method)
            );
            return Err(Fault::Invalid(cause));
        };
        open.push((key.clone(), request.with_key(key)));
    }
    Ok(open)
}

/// Ends the call as declined. A modern server cannot be sent an error in place of a response.
pub(super) fn declined(error: RpcError) -> Halt {
    Halt::Error(ToolError::of(ErrorKind::Declined, error.message))
}

/// Looks up our caller's answer to `request`, and decides what to do with it.
pub(super) fn resolve(request: &Request, cx: &Context) -> Resolution {
    let Some(answer) = cx.answer_to(request) else {
        return Resolution::AskAgain(Box::new(request.clone()));
    };
    if !answer.is_ok() {
        return Resolution::Respond(questions::refusal(request, &answer));
    }
    if let Some(result) = questions::to_result(request, &answer) {
        return Resolution::Respond(Ok(result));
    }

    // The journal has the invalid answer under the old id, so the question needs a new one.
    let prompt = request.prompt().trim_end_matches(INVALID_ANSWER_HINT);
    let mut again = Box::new(request.clone());
    again.id = new_id();
    again.prompt = format!("{prompt}{INVALID_ANSWER_HINT}");
    Resolution::AskAgain(again)
}
