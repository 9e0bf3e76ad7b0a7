//! Parses the result of one round of a call.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::answers::open_questions;
use super::fault::Fault;
use super::polling::poll_interval;
use super::remote_tool::Halt;
use crate::support::json::{from_json, present};
use crate::support::memory;
use crate::support::messages::quoted;
use crate::support::raw_json::{Lazy, Members, RawJson, is_one_line};
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{Content, Context, Output, ToolError};
use crate::wire::mcp::{RELATED_TASK, SERVER_INFO};

pub(super) enum RoundResult {
    Finished(Output),
    /// The server created a task or needs input, so the call takes another round.
    Unfinished(RemoteWork),
}

/// Parses a server's result. One that has `isError` set becomes a [`Halt::Error`].
pub(super) async fn parse_result(json: &RawJson, cx: &Context) -> Result<RoundResult, Halt> {
    memory::hold_json(json.as_bytes())
        .await
        .map_err(Fault::from)?;

    let invalid = |cause: &str| Fault::Invalid(format!("its result is invalid: {cause}"));
    let mut output = match cx.passes_result_on.then(|| parse_lazily(json)).flatten() {
        Some(output) => output,
        None => from_json(json.as_bytes()).map_err(|cause| invalid(&cause))?,
    };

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

/// A result in its usual form, with the parts that may be large as text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawResult<'a> {
    #[serde(borrow, default)]
    content: Vec<Members<'a>>,
    #[serde(borrow, default, deserialize_with = "present")]
    structured_content: Option<&'a RawValue>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

/// Parses a result, but leaves its plain text and its structured content as they have arrived, for
/// a server to pass on. Returns `None` for an error, whose message is read, and for a result that
/// has an unusual form or a mistake.
fn parse_lazily(json: &RawJson) -> Option<Output> {
    let result: RawResult<'_> = serde_json::from_str(json).ok()?;
    if result.extra.get("isError") == Some(&Value::Bool(true)) {
        return None;
    }

    let blocks = result.content.iter().map(|block| parse_block(json, block));
    let structured = match result.structured_content {
        None => None,
        // Anything but an object has to be wrapped for an older client.
        Some(value) if value.get().starts_with('{') && is_one_line(value.get()) => {
            Some(Lazy::raw(json.part(value)))
        }
        Some(value) => Some(serde_json::from_str(value.get()).ok()?),
    };
    Some(Output {
        content: blocks.collect::<Option<_>>()?,
        structured,
        extra: result.extra,
        omits_is_error: false,
    })
}

fn parse_block(result: &RawJson, block: &Members<'_>) -> Option<Content> {
    if block.0.len() == 2
        && block
            .get("type")
            .is_some_and(|kind| kind.get() == r#""text""#)
        && let Some(text) = block.get("text").filter(|text| text.get().starts_with('"'))
    {
        return Some(Content::raw_text(result.part(text)));
    }
    let mut members = Map::new();
    for (key, value) in &block.0 {
        members.insert(key.to_string(), serde_json::from_str(value.get()).ok()?);
    }
    Some(Value::Object(members).into())
}
