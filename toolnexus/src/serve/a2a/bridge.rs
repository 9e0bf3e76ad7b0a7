//! The bridge, which serves the toolkit as an agent with no model. A message is a tool call, and
//! the reply is the call's result.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::paths::BRIDGE_PATH;
use super::target::{HostedAgent, Role};
use crate::agent::{Agent, Extension};
use crate::support::json::Object;
use crate::support::memory;
use crate::support::schema::parse_json_strings;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Reply, TaskContext, Worker};
use crate::tool::journal::Ending;
use crate::tool::{ErrorKind, Given, Output, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Artifact, Message, Part};

const USAGE: &str = r#"send a data part such as {"tool": "add", "arguments": {"a": 2, "b": 40}}"#;

/// The name and the tools of the agent at `/a2a/tools`.
pub(crate) struct Bridge {
    pub(crate) name: String,
    pub(crate) toolkit: Toolkit,
}

impl Bridge {
    pub(super) fn into_agent(self) -> HostedAgent {
        let agent = Agent::new(self.name)
            .path(BRIDGE_PATH)
            .input_modes(["application/json", "text/plain", "text/*"])
            .description(format!("Calls tools, with no model: {USAGE}."));
        HostedAgent {
            agent,
            worker: Arc::new(BridgeWorker),
            public: self.toolkit.clone(),
            extended: self.toolkit,
            role: Role::Own,
        }
    }
}

/// The call that a message holds.
///
/// The message holds `{"tool": …, "arguments": …}`, as data or as text. If `metadata.skillId` names
/// the tool, the message may hold the arguments alone, or nothing.
pub(super) struct Call<'a> {
    pub(super) tool: Cow<'a, str>,
    json: Json<'a>,
    /// Whether the arguments are a member of the JSON, and not the whole of it.
    is_wrapped: bool,
}

enum Json<'a> {
    Absent,
    Data(&'a Value),
    /// Valid JSON, which is parsed only once there is room for its values.
    Text(String),
}

impl<'a> Call<'a> {
    /// Finds the call in a message, without copying or parsing its arguments.
    pub(super) fn of(
        message: &'a Message,
        metadata: &'a Map<String, Value>,
    ) -> Result<Self, String> {
        let skill_id = message.skill_id(metadata);
        let (json, named) = match message.data() {
            Some(data) => (Json::Data(data), data["tool"].as_str().map(Cow::from)),
            None => read_text(message.text(), skill_id.is_some())?,
        };

        let (tool, is_wrapped) = match (skill_id, named) {
            (Some(skill_id), named) => (skill_id.into(), named.as_deref() == Some(skill_id)),
            (None, Some(named)) => (named, true),
            (None, None) => return Err(format!("`tool` is missing; {USAGE}")),
        };
        Ok(Self {
            tool,
            json,
            is_wrapped,
        })
    }

    fn into_arguments(self) -> Result<Value, ToolError> {
        let text = match self.json {
            Json::Absent => return Ok(Value::Null),
            Json::Data(data) if self.is_wrapped => return Ok(data["arguments"].clone()),
            Json::Data(data) => return Ok(data.clone()),
            Json::Text(text) => text,
        };

        // The message has been counted as text alone.
        memory::hold_more(2 * memory::measure(text.as_bytes())?.tree)?;
        let mut json: Value = serde_json::from_str(&text)?;
        Ok(if self.is_wrapped {
            json["arguments"].take()
        } else {
            json
        })
    }
}

/// Returns the tool and the arguments of the call that a message to the bridge holds.
#[cfg(feature = "console")]
pub(crate) fn bridged_call(
    message: &Message,
    metadata: &Map<String, Value>,
) -> Option<(String, Value)> {
    let call = Call::of(message, metadata).ok()?;
    Some((call.tool.to_string(), call.into_arguments().ok()?))
}

/// Checks that the text of a message is JSON, and returns it with the tool that it names.
fn read_text<'a>(
    text: String,
    may_be_blank: bool,
) -> Result<(Json<'a>, Option<Cow<'a, str>>), String> {
    #[derive(Deserialize)]
    struct Named {
        tool: String,
    }

    if may_be_blank && text.trim().is_empty() {
        return Ok((Json::Absent, None));
    }
    if serde_json::from_str::<IgnoredAny>(&text).is_err() {
        return Err(format!("the message holds no JSON; {USAGE}"));
    }
    let named = serde_json::from_str(&text).ok();
    let tool = named.map(|Object(Named { tool })| tool.into());
    Ok((Json::Text(text), tool))
}

/// Describes the tools for the bridge's card. Returns one skill for each tool, and an extension
/// that holds their schemas, for which an A2A skill has no member.
pub(super) fn describe(toolkit: &Toolkit) -> (Vec<Value>, Extension) {
    let mut skills = Vec::new();
    let mut schemas = Map::new();
    for tool in toolkit.catalog().tools() {
        let spec = tool.spec();
        let description = if spec.description().is_empty() {
            spec.name()
        } else {
            spec.description()
        };
        skills.push(json!({
            "id": spec.name(),
            "name": spec.name(),
            "description": description,
            "tags": ["tool"],
            "inputModes": ["application/json"],
        }));

        let mut definition = spec.to_definition();
        definition.retain(|member, _| {
            matches!(
                member.as_str(),
                "inputSchema" | "outputSchema" | "annotations"
            )
        });
        schemas.insert(spec.name().to_owned(), definition.into());
    }

    let mut extension = Extension::optional("urn:toolnexus:bridge:1");
    extension.description = "The schemas of each skill's arguments and result.".into();
    extension.params.insert("tools".into(), schemas.into());
    (skills, extension)
}

/// Returns the parts of `output` that the caller accepts. The tool has run, so if that is none of
/// them, the caller gets them all.
fn accepted_parts(output: &Output, task: &TaskContext) -> Vec<Part> {
    let is_accepted = |part: &Part| task.accepts_output(part.effective_media_type());
    let mut parts = output.to_parts();
    if parts.iter().any(is_accepted) {
        parts.retain(is_accepted);
    }
    parts
}

/// Runs the tool call that a task's message holds.
struct BridgeWorker;

#[async_trait]
impl Worker for BridgeWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        let toolkit = task.tools().clone().for_model();
        toolkit.list_for(task.caller()).await;
        let find = || -> Result<_, ToolError> {
            let call = Call::of(task.message(), task.metadata())?;
            let found = toolkit.find_for(&call.tool, task.caller());
            // The tool would have audited the decision that this run follows.
            let tool = found.inspect_err(|_| toolkit.audit_decisions(&call.tool, &task))?;
            let mut arguments = call.into_arguments()?;
            parse_json_strings(tool.spec().input_schema(), &mut arguments);
            Ok((tool, arguments))
        };
        let (tool, arguments) = match find() {
            Ok(call) => call,
            Err(error) => return Ending::Failed(error),
        };

        let is_long_running = tool.spec().is_long_running();
        let reporter = (*task).clone();
        // A quick call is answered with a plain message, which progress would turn into a task.
        let mut cx = task.for_tool().with_progress(move |progress| {
            if is_long_running || progress.is_from_mcp_task {
                reporter.report(progress);
            }
        });
        cx.requester.capabilities.tasks = true;
        if let Some(journal) = task.journal.imported_child() {
            cx = cx.with_journal(journal);
        }

        let outcome = toolkit.run(&tool, Given::Parsed(arguments), cx).await;
        if let Some(waits) = outcome.waits() {
            return Ending::Waiting(waits.clone());
        }
        match outcome.into_result() {
            Ok(output) if is_long_running => {
                Ending::Done(Artifact::from_parts(accepted_parts(&output, &task)).into())
            }
            Ok(output) => {
                let message = Message {
                    parts: accepted_parts(&output, &task),
                    ..Message::agent("")
                };
                Ending::Done(message.into())
            }
            Err(error) if error.kind() == ErrorKind::InvalidArguments => {
                Ending::Done(Reply::invalid(error.message()))
            }
            Err(error) => Ending::Failed(error),
        }
    }

    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool {
        let Some(message) = record.task().history.first() else {
            return false;
        };
        let Ok(call) = Call::of(message, &record.request_metadata) else {
            return false;
        };
        let tool = toolkit.find(&call.tool);
        tool.is_ok_and(|tool| tool.spec().may_restart())
    }
}
