//! An agent as a tool of another agent.
//!
//! The member is given a task, works on it with its own tools and a fresh transcript, and returns
//! its answer as the tool's result.

use async_trait::async_trait;
use serde_json::json;

use super::handler::Handler;
use super::{Agent, NO_MODEL};
use crate::auth::Scope;
use crate::llm::Meter;
use crate::support::names::sanitize;
use crate::support::trace;
use crate::tasks::runtime::{Origin, TaskContext};
use crate::tool::{Arguments, Context, Output, Source, Tool, ToolError, ToolSpec};
use crate::toolkit::{AgentModel, Toolkit};
use crate::wire::a2a::Message;

struct Member {
    agent: Agent,
    spec: ToolSpec,
}

impl Agent {
    /// Turns this agent into a tool with one argument, `task`.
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
            },
            "required": ["task"],
        });

        let mut spec = ToolSpec::new(name, description).with_source(Source::Agent);
        spec.is_replayable = self.handler.is_none() || self.is_durable || self.is_idempotent;
        spec.tool_patterns = self.all_tool_patterns();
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

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let task: String = arguments.take("task")?;
        if !self.agent.allows(cx.caller(), None) {
            return Err(format!("this caller may not use the agent `{}`", self.agent.name).into());
        }

        let inherited = cx
            .delegation
            .toolkit
            .as_deref()
            .map(Toolkit::for_member)
            .unwrap_or_default();
        let is_authenticated = cx.caller().name().is_some();
        let toolkit = self.agent.toolkit_for(&inherited, is_authenticated);
        match &self.agent.handler {
            Some(handler) => self.run_handler(handler, task, toolkit, cx).await,
            None => trace::delegate(self.run_model(task, &toolkit, &cx)).await,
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
        toolkit: &Toolkit,
        cx: &Context,
    ) -> Result<Output, ToolError> {
        let inherited = Meter::of(cx).map(|parent| parent.client.for_member());
        let model: &dyn AgentModel = match self.agent.client.as_ref().or(inherited.as_ref()) {
            Some(client) => client,
            None => toolkit
                .default_model()
                .get()
                .ok_or_else(|| self.failed(NO_MODEL))?
                .as_ref(),
        };
        match model
            .answer(self.agent.system_prompt(), task, toolkit, cx)
            .await
        {
            Ok(text) => Ok(text.into()),
            Err(cause) => Err(self.failed(cause)),
        }
    }

    /// Runs the handler on the journal of this tool call, so that it needs no task in any store.
    async fn run_handler(
        &self,
        handler: &Handler,
        text: String,
        toolkit: Toolkit,
        cx: Context,
    ) -> Result<Output, ToolError> {
        let worker = self.agent.handler_worker(handler);
        let scope = Scope::new(cx.caller(), None, &self.agent.path);
        let origin = Origin::new(
            scope,
            cx.caller().clone(),
            self.agent.worker(None, None),
            toolkit,
        );
        let task = TaskContext::within_call(cx, origin, Message::user(text));

        let reply = worker
            .run(&task)
            .await
            .map_err(|error| self.failed(error))?;
        match reply.failure() {
            Some(reason) => Err(self.failed(reason.text())),
            None => Ok(task.output_of(reply)),
        }
    }
}
