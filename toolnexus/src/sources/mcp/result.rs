//! Reads the result of a call.

use serde_json::{Map, Value};

use super::answers::open_questions;
use super::fault::Fault;
use super::remote_tool::{Halt, Remote};
use crate::support::messages::quoted;
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{Output, ToolError};
use crate::wire::mcp::SERVER_INFO;

impl Remote {
    /// The result of the call, or how to go on with it.
    pub(super) fn read(result: &str) -> Result<Result<Output, RemoteWork>, Halt> {
        let invalid = |cause| Fault::Invalid(format!("its result is invalid: {cause}"));
        let mut output: Output =
            crate::support::json::from_json(result.as_bytes()).map_err(invalid)?;
        let mut take = |key| output.extra.shift_remove(key).unwrap_or_default();
        let (kind, is_error, mut meta) = (take("resultType"), take("isError"), take("_meta"));
        match kind.as_str() {
            None | Some("complete") => {}
            Some("task") => {
                let id = take("taskId")
                    .as_str()
                    .ok_or_else(|| invalid("it names no task".into()))?
                    .to_owned();
                return Ok(Err(RemoteWork::Task(McpTask {
                    id,
                    answered: Vec::new(),
                    open: None,
                })));
            }
            Some("input_required") => {
                let open = open_questions(&take("inputRequests"))?;
                return Ok(Err(RemoteWork::Retry {
                    state: take("requestState").as_str().map(Into::into),
                    open,
                    responses: Map::new(),
                }));
            }
            Some(other) => {
                return Err(invalid(format!("its type {} is unknown", quoted(other))).into());
            }
        }
        // Whom our client talks to, and by which task, is for our server to say.
        if let Value::Object(members) = &mut meta {
            members.retain(|name, _| name != SERVER_INFO && name != super::router::RELATED_TASK);
            output
                .extra
                .extend((!members.is_empty()).then(|| ("_meta".into(), meta)));
        }
        output.omits_verdict = is_error.is_null();
        if is_error == true {
            Err(Halt::Error(ToolError::from_output(output)))
        } else {
            Ok(Ok(output))
        }
    }
}
