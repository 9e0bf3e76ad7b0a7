//! How a run goes, and how it ends.

use super::{Limit, Message, ModelError, Pending, ToolCall, ToolResult, Usage};
use crate::support::error::StoreError;
use crate::tool::{AnswerError, ToolError};

/// What a run came to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RunResult {
    /// The text of the model's last reply.
    pub text: String,
    /// Whether that is the answer.
    pub status: Status,
    /// The whole transcript, with the history it began from or its summary. Every call in it has a
    /// result.
    pub messages: Vec<Message>,
    /// The calls of this run, in order, each with its result.
    pub calls: Vec<(ToolCall, ToolResult)>,
    /// How often the model replied, before a suspension too, and for the agents that the run
    /// delegated to.
    pub turns: u32,
    /// The tokens of all those replies.
    pub usage: Usage,
}

/// Where a run stopped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// The model has answered.
    Done,
    /// A call waits for a person. [`Client::resume`](super::Client::resume) goes on with their
    /// answer.
    Pending(Pending),
    /// It was stopped before there was an answer.
    Incomplete(Limit),
}

/// A run failed. What it had done until then is not lost.
#[derive(thiserror::Error)]
#[error("{failure}")]
pub struct RunError {
    #[source]
    pub(super) failure: Failure,
    pub(super) messages: Vec<Message>,
}

/// Why a run failed. A failing tool is no such thing: the model is told, and goes on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The provider gave no reply, or a hook refused the request or the reply.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The conversation could not be read or saved.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// An answer was for another request, or came too late.
    #[error(transparent)]
    Answer(#[from] AnswerError),
    /// The model's answers did not fit the wanted type.
    #[error("the model's answer does not fit the wanted type: {0}")]
    Unfit(String),
    /// A typed run is pending or incomplete, and so has no value.
    #[error("the run stopped before it had an answer")]
    Unfinished(Box<RunResult>),
    /// The call that the run is [part of](super::Run::part_of) has stopped, or could not make it.
    /// Pass this on.
    #[error("{0}")]
    Interrupted(ToolError),
}

impl RunError {
    /// Why it failed.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }

    /// The transcript up to the failure, fit to be the history of another run.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }
}

// A `main` that returns this error prints it with `Debug`, and the transcript may be private.
impl std::fmt::Debug for RunError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
