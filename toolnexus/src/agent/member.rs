//! An agent as a tool of another agent.
//!
//! The member is given a task, works on it with its own tools and a fresh transcript, and returns
//! its answer as the tool's result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::Agent;
use super::handler::Handler;
use super::model::{store_failed, unread_note};
use super::typed::data_in;
use crate::auth::Scope;
use crate::llm::{self, Failure, File, Meter, Status};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::sanitize;
use crate::support::trace;
use crate::tasks::runtime::{Origin, TaskContext};
use crate::tool::{Arguments, Context, Output, Source, Tool, ToolError, ToolSpec};
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Message, Part};

/// The most files that one call can hand over.
const MAX_FILES: usize = 32;

struct Member {
    agent: Agent,
    spec: ToolSpec,
}

impl Agent {
    /// Turns this agent into a tool whose argument `task` says what it should do. The optional
    /// argument `files` hands it files of the calling conversation or task, by their names or ids,
    /// or as `data:` URLs.
    ///
    /// The tool's name is the agent's path, with `_` in place of `-`. An agent without a handler
    /// runs on its own client, or else on the model of the run that calls it, or else on the app's.
    pub fn into_tool(self) -> impl Tool {
        let name = sanitize(&self.path).replace('-', "_");
        let description = if self.description.is_empty() {
            &self.name
        } else {
            &self.description
        };
        let input_schema = json!({
            "properties": {
                "task": {
                    "type": "string",
                    "description": "What the agent should do, with all it needs to know.",
                },
                "files": {
                    "type": "array",
                    "items": { "type": "string" },
                    "description": "The ids or names of the files that the agent needs.",
                },
            },
            "required": ["task"],
        });

        let mut spec = ToolSpec::new(name, description).with_source(Source::Agent);
        spec.is_replayable = self.handler.is_none() || self.is_durable || self.is_idempotent;
        spec.tool_patterns = self.all_tool_patterns();
        spec.private_tools = self.private_tools();
        spec.model_names = self.all_model_names();
        if let Some(output) = self
            .output
            .as_ref()
            .filter(|it| it.schema["type"] == "object")
        {
            spec = spec.with_output_schema(output.schema.clone());
        }
        Member {
            spec: spec.with_input_schema(input_schema),
            agent: self,
        }
    }
}

#[async_trait]
impl Tool for Member {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, mut cx: Context) -> Result<Output, ToolError> {
        let task: String = arguments.take("task")?;
        if !self.agent.allows(cx.caller(), None) {
            return Err(format!("this caller may not use the agent `{}`", self.agent.name).into());
        }

        // The member's own calls can hand on only what it has been handed.
        let available = cx.delegation.files.take().unwrap_or_default();
        let references: Option<Vec<String>> = arguments.take("files")?;
        let files = find_files(&references.unwrap_or_default(), &available)?;

        let inherited = cx
            .delegation
            .toolkit
            .as_deref()
            .map(Toolkit::for_member)
            .unwrap_or_default();
        let is_authenticated = cx.caller().name().is_some();
        let toolkit = self.agent.toolkit_for(&inherited, is_authenticated);
        match &self.agent.handler {
            Some(handler) => self.run_handler(handler, task, &files, toolkit, cx).await,
            None => trace::delegate(self.run_model(task, &files, &toolkit, &cx)).await,
        }
    }
}

/// Returns the file that each of `references` stands for.
fn find_files(references: &[String], available: &[File]) -> Result<Vec<File>, ToolError> {
    let invalid = |cause| ToolError::invalid_arguments(format!("argument `files`: {cause}"));
    if references.len() > MAX_FILES {
        return Err(invalid(format!("expected at most {MAX_FILES} files")));
    }
    let find = |reference: &String| find_file(reference, available).map_err(invalid);
    references.iter().map(find).collect()
}

fn find_file(reference: &str, available: &[File]) -> Result<File, String> {
    if reference.starts_with("data:") {
        let file = File::from_data_url(reference);
        let part = file.as_ref().and_then(Part::of_handed_file);
        let file = part.as_ref().and_then(Part::to_handed_file);
        return file.ok_or_else(|| "expected a `data:` URL whose content is in base64".into());
    }

    let matching = available.iter().filter(|file| file.is_called(reference));
    let by_id: BTreeMap<_, _> = matching.map(|file| (file.id(), file)).collect();
    let reference_text = quoted(reference);
    match Vec::from_iter(by_id.values())[..] {
        [&file] => Ok(file.clone()),
        [] => {
            let names: BTreeSet<_> = available.iter().filter_map(File::name).collect();
            let hint = did_you_mean(reference, names);
            Err(format!("there is no file {reference_text}{hint}"))
        }
        _ => {
            let ids = Vec::from_iter(by_id.into_keys()).join(", ");
            Err(format!(
                "several files are called {reference_text}; give one of the ids {ids}"
            ))
        }
    }
}

impl Member {
    fn failed(&self, cause: impl std::fmt::Display) -> ToolError {
        ToolError::new(format!("the agent `{}` failed: {cause}", self.agent.name))
    }

    async fn run_model(
        &self,
        task: String,
        files: &[File],
        toolkit: &Toolkit,
        cx: &Context,
    ) -> Result<Output, ToolError> {
        let inherited = Meter::of(cx).map(|parent| parent.client.for_member());
        let models = toolkit.models().get().map(|models| Arc::clone(models));
        let models = models.unwrap_or_default();
        let client = (self.agent.choose_client(&models, inherited.as_ref()))
            .map_err(|cause| self.failed(cause))?;

        let mut prompt = llm::Message::user(task);
        prompt.parts.extend(files.iter().cloned().map(Into::into));
        let output_type = self.agent.output.as_ref();
        let run = client
            .for_agent(self.agent.system_prompt())
            .run(prompt, toolkit)
            .part_of(cx)
            .answering(output_type.map(|output| output.answer.clone()))
            .on_output(cx.delegation.on_output.clone());
        let result = run.await.map_err(|error| match error.failure() {
            Failure::Store(error) => self.failed(store_failed(error)),
            _ => {
                let mut error = ToolError::from(error);
                toolkit.mask(
                    &format!("the agent {}", quoted(&self.agent.name)),
                    &mut error,
                );
                self.failed(error)
            }
        })?;
        if let Status::Incomplete(limit) = result.status {
            return Err(self.failed(limit));
        }

        let failed = |error| self.failed(error);
        let note = unread_note(&result.unread_files, files).map_err(failed)?;
        let output = match output_type {
            Some(output) => Output::from_value(output.parse(&result.text).map_err(failed)?),
            None => result.text.into(),
        };
        Ok(match note {
            Some(note) => output.with(note.into()),
            None => output,
        })
    }

    /// Runs the handler on the journal of this tool call, so that it needs no task in any store.
    async fn run_handler(
        &self,
        handler: &Handler,
        text: String,
        files: &[File],
        toolkit: Toolkit,
        cx: Context,
    ) -> Result<Output, ToolError> {
        let mut message = Message::user(text);
        for file in files {
            let not_base64 = || ToolError::invalid_arguments(format!("{file} is not in base64"));
            let part = Part::of_handed_file(file).ok_or_else(not_base64)?;
            if !self.agent.accepts(&part) {
                return Err(self.failed(format_args!("it does not take {file}")));
            }
            message.parts.push(part);
        }

        let worker = Arc::new(self.agent.handler_worker(handler));
        let scope = Scope::new(cx.caller(), None, &self.agent.path);
        let origin = Origin::new(scope, cx.caller().clone(), worker.clone(), toolkit);
        let task = TaskContext::within_call(cx, origin, message);

        let mut reply = worker
            .run(&task)
            .await
            .map_err(|error| self.failed(error))?;
        match (reply.failure(), &self.agent.output) {
            (Some(reason), _) => Err(self.failed(reason.text())),
            (None, Some(_)) => Ok(Output::from_value(data_in(reply.artifacts_mut())?.take())),
            (None, None) => Ok(task.output_of(reply)),
        }
    }
}
