//! Reads the responses to the questions of a task.

use serde_json::{Map, Value};

use crate::support::json::to_value;
use crate::support::jsonrpc::RpcError;
use crate::tasks::model::TaskRecord;
use crate::tool;
use crate::wire::a2a::Part;
use crate::wire::mcp::questions;

/// A key must never be used twice in one task, though a question whose answer did not fit is asked
/// again.
pub(super) fn key(question: &tool::Request) -> String {
    format!("{}-{}", question.id(), question.attempt)
}

/// The responses to questions that are open, as the parts of a message. Any others are ignored.
pub(super) fn answers(
    record: &TaskRecord,
    responses: &Map<String, Value>,
) -> Result<Vec<Part>, RpcError> {
    let open = record.questions();
    let answered = open.iter().filter_map(|question| {
        Some(questions::to_answer(
            question,
            responses.get(&key(question))?,
        ))
    });
    answered
        .map(|answer| {
            Ok(to_value(
                &answer.map_err(|cause| {
                    RpcError::invalid_params(format!("`inputResponses`: {cause}"))
                })?,
            )
            .into())
        })
        .collect()
}
