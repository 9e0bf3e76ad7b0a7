//! An agent as a tool: it is handed a task, works with its own tools and a fresh transcript, and
//! gives its answer.

use async_trait::async_trait;
use serde_json::json;

use super::handler::Handler;
use super::{Agent, NO_MODEL};
use crate::auth::Scope;
use crate::llm::Meter;
use crate::support::names::sanitize;
use crate::tasks::runtime::{Origin, TaskContext};
use crate::tool::{Arguments, Context, Output, Source, Tool, ToolError, ToolSpec};
use crate::toolkit::{AgentModel, Toolkit};
use crate::wire::a2a::Message;

struct Member {
    agent: Agent,
    spec: ToolSpec,
}

impl Agent {
    /// This agent as a tool with one argument, `task`, called by its path with `_` for `-`.
    ///
    /// It runs on its own client, or else on the model of the run that calls it, or else on the
    /// app's.
    pub fn into_tool(self) -> impl Tool {
        let task = json!({ "type": "string", "description": "What the agent should do, with all it needs to know." });
        let description = if self.description.is_empty() {
            &self.name
        } else {
            &self.description
        };
        let mut spec = ToolSpec::new(sanitize(&self.path).replace('-', "_"), description)
            .with_source(Source::Agent);
        spec.is_replayable = self.handler.is_none() || self.is_durable || self.is_idempotent;
        Member {
            spec: spec
                .with_input_schema(json!({ "properties": { "task": task }, "required": ["task"] })),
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
        let toolkit = self.agent.view(&inherited, cx.caller().name().is_some());
        match &self.agent.handler {
            Some(handler) => self.run_handler(handler, task, toolkit, cx).await,
            None => crate::support::trace::delegate(self.run_model(task, &toolkit, &cx)).await,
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

    /// The handler's journal is that of this call, so it needs no task in any store.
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
            None => Ok(task.text_of(reply).into()),
        }
    }
}
