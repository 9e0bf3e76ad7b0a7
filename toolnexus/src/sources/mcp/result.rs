//! Parses the result of one round of a call.

use serde_json::{Map, Value};

use super::answers::open_questions;
use super::fault::Fault;
use super::polling::poll_interval;
use super::remote_tool::Halt;
use crate::support::json::from_json;
use crate::support::memory;
use crate::support::messages::quoted;
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{Output, ToolError};
use crate::wire::mcp::{RELATED_TASK, SERVER_INFO};

pub(super) enum RoundResult {
    Finished(Output),
    /// The server created a task or needs input, so the call takes another round.
    Unfinished(RemoteWork),
}

/// Parses a server's result. One that has `isError` set becomes a [`Halt::Error`].
pub(super) async fn parse_result(json: &str) -> Result<RoundResult, Halt> {
    memory::hold_json(json.as_bytes())
        .await
        .map_err(Fault::from)?;

    let invalid = |cause: &str| Fault::Invalid(format!("its result is invalid: {cause}"));
    let mut output: Output = from_json(json.as_bytes()).map_err(|cause| invalid(&cause))?;

    let mut take = |key| output.extra.shift_remove(key).unwrap_or_default();
    let result_type = take("resultType");
    let is_error = take("isError");
    let meta = take("_meta");

    match result_type.as_str() {
        None | Some("complete") => {}
        Some("task") => {
            let Value::String(id) = take("taskId") else {
                return Err(invalid("it names no task").into());
            };
            let task = McpTask::new(id, poll_interval(&output.extra.into()));
            return Ok(RoundResult::Unfinished(RemoteWork::Task(task)));
        }
        Some("input_required") => {
            let open = open_questions(&take("inputRequests"))?;
            return Ok(RoundResult::Unfinished(RemoteWork::Retry {
                state: take("requestState").as_str().map(Into::into),
                open,
                responses: Map::new(),
            }));
        }
        Some(other) => {
            return Err(invalid(&format!("its type {} is unknown", quoted(other))).into());
        }
    }

    // Our own server tells our client its identity and its task, so the upstream's are removed.
    if let Value::Object(mut meta) = meta {
        meta.retain(|name, _| name != SERVER_INFO && name != RELATED_TASK);
        if !meta.is_empty() {
            output.extra.insert("_meta".into(), meta.into());
        }
    }

    output.omits_is_error = is_error.is_null();
    if is_error == true {
        return Err(Halt::Error(ToolError::from_output(output)));
    }
    Ok(RoundResult::Finished(output))
}
