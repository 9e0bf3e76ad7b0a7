//! The result of a run, and the error of a run that fails.

use super::{File, Limit, Message, ModelError, ModelUsage, Pending, ToolCall, ToolResult, Usage};
use crate::support::error::StoreError;
use crate::tool::{AnswerError, ToolError};

/// The result of a run that has answered, is pending or has reached a limit.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RunResult {
    /// The text of the model's last reply. It is the answer only if the status is [`Status::Done`].
    pub text: String,
    /// Why the run stopped.
    pub status: Status,
    /// The whole transcript, including the history that the run started from, or a summary of it.
    /// Every call in it has a result.
    pub messages: Vec<Message>,
    /// The calls of this run, in order, each with its result.
    pub calls: Vec<(ToolCall, ToolResult)>,
    /// The number of replies from the model, including those before a suspension and those of
    /// agents that the run delegated to.
    pub turns: u32,
    /// The tokens that the run has used, including those before a suspension and those of agents
    /// that it delegated to.
    pub usage: Usage,
    /// What the tokens of the models that have a [price](super::Price) cost, or `None` if no model
    /// has one.
    pub cost: Option<f64>,
    /// The id of the model that gave the last reply, which may be a fallback. It is empty if there
    /// was no reply.
    pub model: String,
    /// What each model has used, including those of delegated agents, in the order of their ids.
    pub models: Vec<ModelUsage>,
    /// The files that the model could not read and has handed to no member of its team. It was told
    /// that it had not seen them.
    pub unread_files: Vec<File>,
}

/// Why a run stopped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// The model has answered.
    Done,
    /// A call is waiting for a person. Pass their answer to
    /// [`Client::resume`](super::Client::resume) to continue.
    Pending(Pending),
    /// A limit stopped the run before the model had answered.
    Incomplete(Limit),
}

/// The error of a failed run, with its transcript up to the failure.
#[derive(thiserror::Error)]
#[error("{failure}")]
pub struct RunError {
    #[source]
    pub(super) failure: Failure,
    pub(super) messages: Vec<Message>,
}

/// Why a run failed.
///
/// A tool that fails does not fail the run: the model is given the error, and continues.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The provider gave no reply, or a hook refused the request or the reply.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The conversation, or what the caller has spent today, could not be read or saved.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A person's answer was for another request, or came after the request had expired.
    #[error(transparent)]
    Answer(#[from] AnswerError),
    /// The model's answer to a typed run did not fit the type, even after its retries.
    #[error("the model's answer does not fit the wanted type: {0}")]
    Unfit(String),
    /// A typed run is pending or incomplete, and so has no value.
    #[error("the run stopped before it had an answer")]
    Unfinished(Box<RunResult>),
    /// The call that the run is [part of](super::Run::part_of) has stopped, or could not start the
    /// run. Return this error from that call.
    #[error("{0}")]
    Interrupted(ToolError),
}

impl RunError {
    /// Why the run failed.
    pub fn failure(&self) -> &Failure {
        &self.failure
    }

    /// The transcript up to the failure. It can be used as the [history](super::Run::history) of
    /// another run.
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
