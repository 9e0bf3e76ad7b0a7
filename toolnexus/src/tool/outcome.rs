//! The outcome of a call: a result, an error or a wait.

use super::journal::{Journal, Waits};
use super::{Output, Suspension, ToolError, Unanswered};

/// How one run of a call has ended: with a result, with an error, or by stopping to wait.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// The call has succeeded.
    Done(Output),
    /// The call has failed.
    Failed(ToolError),
    /// The call waits for a person. Record their answer, and call the tool again with
    /// [`Context::resuming`](super::Context::resuming).
    Suspended(Suspension),
    /// The call waits for a timer or a signal, or is becoming a task. Its server resumes it, so
    /// only hooks and observers see this outcome.
    Waiting(Waiting),
}

/// What a call waits for, when it is not waiting for a person. It displays as a short sentence.
#[derive(Debug, Clone)]
pub struct Waiting(Box<Waits>);

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Outcome {
    /// Returns the outcome of a run that has stopped for `waits`. `journal` is that of its call.
    pub(crate) fn waiting(waits: Waits, journal: Journal) -> Self {
        if waits.requests.is_empty() {
            return Self::Waiting(Waiting(Box::new(waits)));
        }

        // A nested call is resumed through its caller, whose journal includes its entries.
        let entries = if journal.is_outermost() {
            journal.log().entries()
        } else {
            Vec::new()
        };
        Self::Suspended(Suspension::new(waits, entries))
    }

    /// Converts the outcome into a `Result`, in which a wait is the error [`Unanswered::Pending`].
    pub(crate) fn into_result(self) -> Result<Output, ToolError> {
        match self {
            Self::Done(output) => Ok(output),
            Self::Failed(error) => Err(error),
            Self::Suspended(_) | Self::Waiting(_) => Err(Unanswered::Pending.into()),
        }
    }

    /// Returns what the call waits for, or `None` if it has ended.
    pub(crate) fn waits(&self) -> Option<&Waits> {
        match self {
            Self::Done(_) | Self::Failed(_) => None,
            Self::Suspended(suspension) => Some(suspension.waits()),
            Self::Waiting(Waiting(waits)) => Some(waits),
        }
    }

    /// Returns the outcome as one string: the result, the error's message, the first question's
    /// prompt or a description of the wait.
    pub fn text(&self) -> String {
        match self {
            Self::Done(output) => output.text(),
            Self::Failed(error) => error.message().to_owned(),
            Self::Suspended(suspension) => suspension.request().prompt().to_owned(),
            Self::Waiting(waiting) => waiting.to_string(),
        }
    }

    /// Returns true if the call has failed. A call that waits has not.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}
