//! Converts a server's questions to our requests, and the answers back.

use serde_json::Value;

use super::fault::Fault;
use super::remote_tool::Halt;
use crate::support::ids::new_id;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, Request, ToolError};
use crate::wire::mcp::questions;

/// Each of a modern server's `inputRequests` as our request, by its key.
pub(super) fn open_questions(requests: &Value) -> Result<Vec<(String, Request)>, Fault> {
    let read = |(key, call): (&String, &Value)| {
        let method = call["method"].as_str().unwrap_or_default();
        let request = questions::to_request(method, &call["params"]).ok_or_else(|| {
            Fault::Invalid(format!(
                "it needs {}, which this host does not offer",
                quoted(method)
            ))
        })?;
        Ok((key.clone(), request.with_key(key)))
    };
    requests
        .as_object()
        .into_iter()
        .flatten()
        .map(read)
        .collect()
}

/// A modern server cannot be sent an error in place of a response, so the call ends.
pub(super) fn declined(error: RpcError) -> Halt {
    Halt::Error(ToolError::of(ErrorKind::Declined, error.message))
}

/// What the server is told of the answer to `request`, or the request to put again.
pub(super) fn response_to(
    request: &Request,
    cx: &Context,
) -> Result<Result<Value, RpcError>, Box<Request>> {
    let answer = cx
        .answer_to(request)
        .ok_or_else(|| Box::new(request.clone()))?;
    if !answer.is_ok() {
        return Ok(questions::refusal(request, Some(&answer)));
    }
    questions::to_result(request, &answer)
        .map(Ok)
        .ok_or_else(|| {
            const NOTE: &str = " (Answer with a JSON object that has the required fields.)";
            let mut again = Box::new(request.clone());
            again.id = new_id();
            again.prompt = format!("{}{NOTE}", request.prompt().trim_end_matches(NOTE));
            again
        })
}
