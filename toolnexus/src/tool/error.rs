//! How a call fails.

use std::error::Error;
use std::fmt;

use super::{Output, Unanswered};
use crate::support::messages::with_causes;

type Cause = Box<dyn Error + Send + Sync>;

/// The failure of one call. Its message goes to the model or client, who may try again differently.
///
/// Any error, `String` or `&str` converts into it, so `?` works in a tool. As with `anyhow::Error`,
/// that is why it does not implement [`std::error::Error`] itself.
#[derive(Debug)]
pub struct ToolError(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
    /// An error result with more to it than a message, as an MCP server may send.
    output: Option<Output>,
}

/// Why a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tool itself reported a failure.
    Failed,
    /// The arguments do not fit. The tool did not run.
    InvalidArguments,
    /// No tool has that name.
    UnknownTool,
    /// A person or a rule said no.
    Declined,
    /// The time ran out. The tool may have had its effect.
    Timeout,
    /// The caller gave up. The tool may have had its effect.
    Cancelled,
    /// The tool panicked.
    Panic,
    /// The server or peer behind the tool could not be reached, or broke off.
    Unavailable,
    /// A question or a signal got no answer in time.
    Expired,
    /// The work was cut off, as by a crash, and is not safe to repeat. It may have had its effect.
    OutcomeUnknown,
}

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Failed, message)
    }

    /// The arguments do not fit. Name the argument, and say what was expected.
    pub fn invalid_arguments(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::InvalidArguments, message)
    }

    /// A failure of a given kind.
    pub fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            cause: None,
            output: None,
        }))
    }

    /// A failure whose report is a whole result, with images or structured content.
    pub fn from_output(output: Output) -> Self {
        let mut error = Self::new(output.text());
        error.0.output = Some(output);
        error
    }

    pub(crate) fn cancelled(name: &str) -> Self {
        Self::of(ErrorKind::Cancelled, format!("`{name}` was cancelled"))
    }

    /// `what` is the work that was cut off.
    pub(crate) fn outcome_unknown(what: &str) -> Self {
        let message = format!(
            "{what} was interrupted, and its outcome is unknown: it may have had its effect"
        );
        Self::of(ErrorKind::OutcomeUnknown, message)
    }

    /// Adds `note` to the message, unless it is there already.
    pub(crate) fn with_note(mut self, note: &str) -> Self {
        if !self.0.message.contains(note) {
            self.0.message = format!("{}; {note}", self.0.message);
            self.0.output = self.0.output.map(|output| output.with(note.into()));
        }
        self
    }

    pub(crate) fn with_output(mut self, output: Option<Output>) -> Self {
        self.0.output = output;
        self
    }

    pub(crate) fn output(&self) -> Option<&Output> {
        self.0.output.as_ref()
    }

    #[cfg(feature = "client")]
    pub(crate) fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the caller is told.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The error that this one was made from.
    pub fn source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// The error as the content of a result.
    pub fn into_output(self) -> Output {
        let Inner {
            output, message, ..
        } = *self.0;
        output.unwrap_or_else(|| message.into())
    }
}

impl<E: Into<Cause>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let cause = error.into();
        let kind = match cause.downcast_ref() {
            Some(Unanswered::Declined { .. }) => ErrorKind::Declined,
            Some(Unanswered::Expired { .. }) => ErrorKind::Expired,
            _ => ErrorKind::Failed,
        };
        Self(Box::new(Inner {
            kind,
            message: with_causes(&*cause),
            cause: Some(cause),
            output: None,
        }))
    }
}

/// `downcast_ref::<ToolError>` gives it back. Returned from a tool, it keeps its message, and its
/// kind is `Failed`.
#[cfg(feature = "anyhow")]
impl From<ToolError> for anyhow::Error {
    fn from(error: ToolError) -> Self {
        Self::msg(error)
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}
