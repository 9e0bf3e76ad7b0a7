//! How a call has ended.

use super::journal::{Journal, Waits};
use super::{Output, Suspension, ToolError, Unanswered};

/// How a call ended.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// It has a result.
    Done(Output),
    /// It has an error result.
    Failed(ToolError),
    /// It needs a person. Answer, and call again with
    /// [`Context::resuming`](super::Context::resuming).
    Suspended(Suspension),
    /// It waits for a timer or a signal, or goes on as a task. Its server takes it further, so only
    /// hooks and observers see this.
    Waiting(Waiting),
}

/// What a call waits for, where that is no person. It displays as a short sentence.
#[derive(Debug, Clone)]
pub struct Waiting(Box<Waits>);

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Outcome {
    /// The outcome of a run of the call `journal` that has stopped to wait.
    pub(crate) fn waiting(waits: Waits, journal: Journal) -> Self {
        if waits.requests.is_empty() {
            return Self::Waiting(Waiting(Box::new(waits)));
        }
        // A nested call goes on through its caller, whose journal has all of its own.
        let entries = if journal.is_outermost() {
            journal.log().entries()
        } else {
            Vec::new()
        };
        Self::Suspended(Suspension::new(waits, entries))
    }

    /// A wait becomes the error [`Unanswered::Pending`].
    pub(crate) fn into_result(self) -> Result<Output, ToolError> {
        match self {
            Self::Done(output) => Ok(output),
            Self::Failed(error) => Err(error),
            Self::Suspended(_) | Self::Waiting(_) => Err(Unanswered::Pending.into()),
        }
    }

    /// What the call waits for, unless it has ended.
    pub(crate) fn waits(&self) -> Option<&Waits> {
        match self {
            Self::Done(_) | Self::Failed(_) => None,
            Self::Suspended(suspension) => Some(suspension.waits()),
            Self::Waiting(Waiting(waits)) => Some(waits),
        }
    }

    /// The result, the error's message or the question, as one string.
    pub fn text(&self) -> String {
        match self {
            Self::Done(output) => output.text(),
            Self::Failed(error) => error.message().to_owned(),
            Self::Suspended(suspension) => suspension.request().prompt().to_owned(),
            Self::Waiting(waiting) => waiting.to_string(),
        }
    }

    /// Whether it failed. A suspension is no failure.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}
