//! Turns a client's `inputResponses` into the message that answers a task's questions.

use serde_json::{Map, Value};

use crate::support::json::to_value;
use crate::support::jsonrpc::RpcError;
use crate::tasks::model::TaskRecord;
use crate::wire::a2a::{Message, Part};
use crate::wire::mcp::{Revision, questions};

/// Converts the responses to the task's open questions into message parts. Other responses are
/// ignored.
pub(super) fn answer_parts(
    record: &TaskRecord,
    responses: &Map<String, Value>,
) -> Result<Vec<Part>, RpcError> {
    let mut parts = Vec::new();
    for question in record
        .questions()
        .iter()
        .filter(|question| question.is_for_caller())
    {
        let Some(response) = responses.get(&question.attempt_key()) else {
            continue;
        };
        let answer = questions::to_answer(question, response, Revision::MODERN)
            .map_err(|cause| RpcError::invalid_params(format!("`inputResponses`: {cause}")))?;
        parts.push(to_value(&answer).into());
    }
    Ok(parts)
}

/// The message that carries answers to a task.
pub(super) fn answer_message(task_id: &str, parts: Vec<Part>) -> Message {
    Message {
        parts,
        ..Message::user("").in_task(task_id)
    }
}
