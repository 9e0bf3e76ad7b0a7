//! The toolkit as an agent with no model: a message is a call, and its reply is the result.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::paths::PATH;
use super::target::Hosted;
use crate::agent::{Agent, Extension};
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Reply, TaskContext, Worker};
use crate::tool::journal::Ending;
use crate::tool::{ErrorKind, Tool, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::Message;

const FORM: &str = r#"send a data part such as {"tool": "add", "arguments": {"a": 2, "b": 40}}"#;

pub(crate) struct Bridge {
    pub(crate) name: String,
    pub(crate) toolkit: Toolkit,
}

impl Bridge {
    pub(super) fn host(self) -> Hosted {
        let agent = Agent::new(self.name)
            .path(PATH)
            .description(format!("Calls tools, with no model: {FORM}."));
        Hosted {
            agent,
            worker: Arc::new(Caller),
            public: self.toolkit.clone(),
            extended: self.toolkit,
        }
    }
}

/// The tool and the arguments in a message. With `metadata.skillId` the JSON is the arguments
/// alone.
pub(super) fn call_in(
    message: &Message,
    metadata: &Map<String, Value>,
    find: impl FnOnce(&str) -> Result<Arc<dyn Tool>, ToolError>,
) -> Result<(Arc<dyn Tool>, Value), String> {
    let json = message
        .data()
        .cloned()
        .or_else(|| serde_json::from_str(&message.text()).ok());
    let (name, arguments) = match (message.skill_id(metadata), &json) {
        (Some(name), Some(json)) if json["tool"] != name => (name, json.clone()),
        (Some(name), None) if message.text().trim().is_empty() => (name, Value::Null),
        (_, Some(json)) => (
            json["tool"]
                .as_str()
                .ok_or_else(|| format!("`tool` is missing; {FORM}"))?,
            json["arguments"].clone(),
        ),
        (_, None) => return Err(format!("the message holds no JSON; {FORM}")),
    };
    Ok((find(name).map_err(|error| error.to_string())?, arguments))
}

/// The card's skills, one for each tool, and the extension that holds their schemas: a skill has no
/// place for one.
pub(super) fn describe(toolkit: &Toolkit) -> (Vec<Value>, Extension) {
    let (mut skills, mut schemas) = (Vec::new(), Map::new());
    for tool in toolkit.catalog().tools() {
        let spec = tool.spec();
        let description = if spec.description().is_empty() {
            spec.name()
        } else {
            spec.description()
        };
        skills.push(json!({ "id": spec.name(), "name": spec.name(), "description": description, "tags": ["tool"], "inputModes": ["application/json"] }));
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

struct Caller;

#[async_trait]
impl Worker for Caller {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        let toolkit = task.tools();
        let (tool, arguments) = match call_in(task.message(), task.metadata(), |name| {
            toolkit.find_for(name, task.caller())
        }) {
            Ok(call) => call,
            Err(cause) => return Ending::Failed(cause.into()),
        };
        let is_task = tool.spec().is_long_running();
        let reporter = (*task).clone();
        // Progress would turn the plain message that answers a quick call into a task.
        let mut cx = task.for_tool().with_progress(move |progress| {
            if is_task || progress.is_from_mcp_task {
                reporter.report(progress);
            }
        });
        cx.requester.capabilities.tasks = true;
        if let Some(journal) = task.journal.imported_child() {
            cx = cx.with_journal(journal);
        }
        let outcome = toolkit.run(&*tool, arguments, cx).await;
        if let Some(waits) = outcome.waits() {
            return Ending::Waiting(waits.clone());
        }
        match outcome.into_result() {
            Ok(output) if is_task => Ending::Done(output.into()),
            Ok(output) => Ending::Done(
                Message {
                    parts: output.to_parts(),
                    ..Message::agent("")
                }
                .into(),
            ),
            Err(error) if error.kind() == ErrorKind::InvalidArguments => {
                Ending::Done(Reply::invalid(error.message()))
            }
            Err(error) => Ending::Failed(error),
        }
    }

    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool {
        let call = record.task().history.first().and_then(|message| {
            call_in(message, &record.request_metadata, |name| toolkit.find(name)).ok()
        });
        call.is_some_and(|(tool, _)| tool.spec().may_restart())
    }
}
