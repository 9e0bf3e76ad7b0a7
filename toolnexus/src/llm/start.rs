//! The methods of a client that start a run.

use async_trait::async_trait;

use super::run::Start;
use super::{Client, Message, Pending, Run, Status};
use crate::tool::{Answer, Context};
use crate::toolkit::{AgentModel, Toolkit};

impl Client {
    /// A run that remembers nothing. Await it, or choose options on it first.
    pub fn run(&self, prompt: impl Into<Message>, toolkit: &Toolkit) -> Run<'static> {
        self.ask(None, prompt, toolkit)
    }

    /// A run that continues the conversation `id`, and saves it. With no id it is
    /// [`run`](Self::run).
    ///
    /// Runs on one conversation take turns, so none may be started by a tool of another.
    pub fn ask<'i>(
        &self,
        id: impl Into<Option<&'i str>>,
        prompt: impl Into<Message>,
        toolkit: &Toolkit,
    ) -> Run<'static> {
        Run::new(
            self,
            toolkit,
            Start::Prompt {
                id: id.into().map(Into::into),
                prompt: prompt.into(),
            },
        )
    }

    /// Goes on with a pending run. Calls that had finished do not run again.
    pub fn resume(&self, pending: Pending, answer: Answer, toolkit: &Toolkit) -> Run<'static> {
        Run::new(self, toolkit, Start::Resume(pending, Some(answer)))
    }

    /// Gives a pending run up, as when its question has expired. It ends as
    /// [cancelled](super::Limit::Cancelled).
    ///
    /// The calls that wait run their undos, and release what they hold on servers and peers. Those
    /// of a `Pending` that is merely dropped do not.
    pub fn cancel(&self, pending: Pending, toolkit: &Toolkit) -> Run<'static> {
        Run::new(self, toolkit, Start::Resume(pending, None))
    }
}

#[async_trait]
impl AgentModel for Client {
    async fn answer(
        &self,
        instructions: &str,
        task: String,
        toolkit: &Toolkit,
        cx: &Context,
    ) -> Result<String, String> {
        let run = self.for_agent(instructions).run(task, toolkit).part_of(cx);
        let result = run.await.map_err(|error| error.to_string())?;
        match result.status {
            Status::Incomplete(limit) => Err(limit.to_string()),
            _ => Ok(result.text),
        }
    }
}
