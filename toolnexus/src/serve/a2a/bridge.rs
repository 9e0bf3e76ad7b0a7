//! The bridge, which serves the toolkit as an agent with no model. A message is a tool call, and
//! the reply is the call's result.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::paths::BRIDGE_PATH;
use super::target::HostedAgent;
use crate::agent::{Agent, Extension};
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Reply, TaskContext, Worker};
use crate::tool::journal::Ending;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::{Found, Toolkit};
use crate::wire::a2a::Message;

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
            .description(format!("Calls tools, with no model: {USAGE}."));
        HostedAgent {
            agent,
            worker: Arc::new(BridgeWorker),
            public: self.toolkit.clone(),
            extended: self.toolkit,
        }
    }
}

/// Reads the tool and its arguments from a message, and looks the tool up with `find`.
///
/// The message holds `{"tool": …, "arguments": …}`, as data or as text. If `metadata.skillId` names
/// the tool, the message may hold the arguments alone, or nothing.
pub(super) fn parse_call(
    message: &Message,
    metadata: &Map<String, Value>,
    find: impl FnOnce(&str) -> Result<Found, ToolError>,
) -> Result<(Found, Value), String> {
    let json = message
        .data()
        .cloned()
        .or_else(|| serde_json::from_str(&message.text()).ok());
    let (name, arguments) = match (message.skill_id(metadata), &json) {
        (Some(name), Some(json)) if json["tool"] != name => (name, json.clone()),
        (Some(name), None) if message.text().trim().is_empty() => (name, Value::Null),
        (_, Some(json)) => {
            let Some(name) = json["tool"].as_str() else {
                return Err(format!("`tool` is missing; {USAGE}"));
            };
            (name, json["arguments"].clone())
        }
        (_, None) => return Err(format!("the message holds no JSON; {USAGE}")),
    };
    let tool = find(name).map_err(|error| error.to_string())?;
    Ok((tool, arguments))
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

/// Runs the tool call that a task's message holds.
struct BridgeWorker;

#[async_trait]
impl Worker for BridgeWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        let toolkit = task.tools();
        toolkit.list_for(task.caller()).await;
        let find = |name: &str| {
            let found = toolkit.find_for(name, task.caller());
            // The tool would have audited the decision that this run follows.
            found.inspect_err(|_| toolkit.audit_decisions(name, &task))
        };
        let (tool, arguments) = match parse_call(task.message(), task.metadata(), find) {
            Ok(call) => call,
            Err(cause) => return Ending::Failed(cause.into()),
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

        let outcome = toolkit.run(&tool, arguments, cx).await;
        if let Some(waits) = outcome.waits() {
            return Ending::Waiting(waits.clone());
        }
        match outcome.into_result() {
            Ok(output) if is_long_running => Ending::Done(output.into()),
            Ok(output) => {
                let message = Message {
                    parts: output.to_parts(),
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
        let call = parse_call(message, &record.request_metadata, |name| toolkit.find(name));
        call.is_ok_and(|(tool, _)| tool.spec().may_restart())
    }
}
