//! The methods of a client that start a run.

use super::run::Start;
use super::{Client, Message, Pending, Run};
use crate::tool::Answer;
use crate::toolkit::Toolkit;

impl Client {
    /// Creates a run that belongs to no conversation, and so saves nothing. Await the run, or set
    /// options on it first.
    pub fn run(&self, prompt: impl Into<Message>, toolkit: &Toolkit) -> Run<'static> {
        self.ask(None, prompt, toolkit)
    }

    /// Creates a run that continues the conversation `id`, and saves it. With no id this is the
    /// same as [`run`](Self::run).
    ///
    /// A run locks its conversation. A tool must therefore not start a run on the conversation of
    /// the run that called it, because the two would deadlock.
    pub fn ask<'i>(
        &self,
        id: impl Into<Option<&'i str>>,
        prompt: impl Into<Message>,
        toolkit: &Toolkit,
    ) -> Run<'static> {
        let start = Start::Prompt {
            id: id.into().map(Into::into),
            prompt: prompt.into(),
        };
        Run::new(self, toolkit, start)
    }

    /// Creates a run that continues a pending one with a person's answer. Calls that had finished
    /// do not run again.
    pub fn resume(&self, pending: Pending, answer: Answer, toolkit: &Toolkit) -> Run<'static> {
        Run::new(self, toolkit, Start::Resume(pending, Some(answer)))
    }

    /// Creates a run that cancels a pending one, for example because its question has expired. It
    /// ends as [cancelled](super::Limit::Cancelled).
    ///
    /// The waiting calls run their undos, and release what they hold on MCP servers and A2A peers.
    /// That does not happen if a `Pending` is merely dropped.
    pub fn cancel(&self, pending: Pending, toolkit: &Toolkit) -> Run<'static> {
        Run::new(self, toolkit, Start::Resume(pending, None))
    }
}
