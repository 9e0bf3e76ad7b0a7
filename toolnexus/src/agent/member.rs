//! An agent as a tool: it is handed a task, works with its own tools and a fresh transcript, and gives its answer.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, json};

use super::{Agent, NO_MODEL};
use crate::llm::{Client, Meter, Pending, Status};
use crate::runtime::{Origin, Runtime};
use crate::store::{MemoryStore, Scope};
use crate::task::{Artifact, Message, TaskState};
use crate::text::sanitize;
use crate::tool::{Arguments, Context, Output, Source, Suspension, Tool, ToolError, ToolSpec};
use crate::toolkit::Toolkit;

struct Member {
    agent: Agent,
    spec: ToolSpec,
}

impl Agent {
    /// This agent as a tool with one argument, `task`, called by its path with `_` for `-`.
    ///
    /// It runs on its own client, or else on the model of the run that calls it, or else on the app's.
    pub fn into_tool(self) -> impl Tool {
        let task = json!({ "type": "string", "description": "What the agent should do, with all it needs to know." });
        let description = if self.description.is_empty() { &self.name } else { &self.description };
        let spec = ToolSpec::new(sanitize(&self.path).replace('-', "_"), description).with_source(Source::Agent);
        Member {
            spec: spec.with_input_schema(json!({ "properties": { "task": task }, "required": ["task"] })),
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
        let calling = cx.audience.toolkit.as_ref().and_then(|toolkit| toolkit.downcast_ref::<Toolkit>());
        let toolkit =
            self.agent.view(&calling.map(Toolkit::for_member).unwrap_or_default(), cx.caller().name().is_some());
        match self.agent.handler {
            Some(_) => self.run_handler(task, toolkit, &cx).await,
            None => crate::trace::delegate(self.run_model(task, &toolkit, &cx)).await,
        }
    }
}

impl Member {
    fn failed(&self, cause: impl std::fmt::Display) -> ToolError {
        ToolError::new(format!("the agent `{}` failed: {cause}", self.agent.name))
    }

    async fn run_model(&self, task: String, toolkit: &Toolkit, cx: &Context) -> Result<Output, ToolError> {
        let parent = cx.audience.run.clone().and_then(|run| run.downcast::<Meter>().ok());
        let inherited = parent.as_ref().map(|parent| parent.client.for_member());
        let client = self
            .agent
            .client
            .as_ref()
            .or(inherited.as_ref())
            .or_else(|| toolkit.model().get()?.downcast_ref::<Client>());
        let client = client.ok_or_else(|| self.failed(NO_MODEL))?.for_agent(self.agent.system_prompt());
        let run = match cx.recall::<Pending>() {
            None => client.run(task, toolkit),
            Some(pending) => match cx.answer_to(pending.request()) {
                Some(answer) => client.resume(pending, answer, toolkit),
                None => return Err(cx.suspend(pending.request().clone(), &pending).into()),
            },
        };
        let result = run.within(cx, parent).await.map_err(|error| self.failed(error))?;
        match result.status {
            Status::Done => Ok(result.text.into()),
            Status::Pending(pending) => Err(cx.suspend(pending.request().clone(), &pending).into()),
            Status::Incomplete(limit) => Err(self.failed(limit)),
        }
    }

    /// Each run is a task of a runtime of its own. What must outlast a question is in the call's memo.
    async fn run_handler(&self, task: String, toolkit: Toolkit, cx: &Context) -> Result<Output, ToolError> {
        let (mut begun, earlier): (Option<Suspension>, Vec<Artifact>) = cx.recall().unwrap_or_default();
        if let Some((suspension, answer)) =
            begun.as_mut().and_then(|asked| cx.answer_to(asked.request()).map(|answer| (asked, answer)))
        {
            suspension.answer(answer)?;
        }
        let (limits, caller) = (toolkit.settings().limits.clone(), cx.caller().clone());
        let runtime = Runtime::new(Arc::new(MemoryStore::new(&limits)), &limits, None, Arc::default());
        let _halt = runtime.halt_on_drop();
        let (scope, worker) = (Scope::new(&caller, None, &self.agent.path), self.agent.worker(None, None));
        let origin = Origin {
            scope,
            caller,
            worker,
            toolkit,
            params: Vec::new(),
            extensions: Vec::new(),
            streaming: false,
            waits: false,
            begun,
            run: cx.audience.run.clone(),
        };
        let record = runtime.settled(runtime.send(origin, Message::user(task), Map::new()).await?).await?;
        let mut task = record.task;
        for artifact in std::mem::replace(&mut task.artifacts, earlier) {
            task.add_artifact(artifact, true);
        }
        match record.suspended {
            Some(asked) => Err(cx.suspend(asked.request().clone(), &(&asked, task.artifacts)).into()),
            None if task.state() == TaskState::Completed => Ok(task.text().into()),
            None => Err(self.failed(task.status.text())),
        }
    }
}
