//! The error of a call, and its kinds.

use std::error::Error;
use std::fmt;

use super::Output;

pub(super) type Cause = Box<dyn Error + Send + Sync>;

/// The failure of one call. Its message is shown to the model or the client, which may then try
/// again differently.
///
/// Any error, `String` or `&str` converts into it, so `?` works in a tool. As with `anyhow::Error`,
/// that conversion is why it cannot implement [`std::error::Error`] itself.
///
/// With [`mask_errors`](crate::ToolkitBuilder::mask_errors), the message is shown only if the error
/// was made by one of the functions here, or from a string.
#[derive(Debug)]
pub struct ToolError(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
    /// The full error result, if it has more than a message, as one from an MCP server may.
    output: Option<Output>,
    exposure: Exposure,
    /// What has been added to the message for the caller, such as that an undo has failed.
    notes: Vec<String>,
}

/// What a caller may see of an error's message, where errors are masked.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Exposure {
    #[default]
    Whole,
    /// The message of an error that was made for the caller, and has since been wrapped.
    Only(String),
    Nothing,
}

impl Exposure {
    pub(crate) fn is_whole(&self) -> bool {
        *self == Self::Whole
    }
}

/// Why a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tool itself reported a failure.
    Failed,
    /// The arguments do not fit what the tool takes. The tool did not run.
    InvalidArguments,
    /// No tool has that name.
    UnknownTool,
    /// A person or a rule declined the call.
    Declined,
    /// The timeout expired. The tool may have had its effect.
    Timeout,
    /// The caller cancelled the call. The tool may have had its effect.
    Cancelled,
    /// The tool panicked.
    Panic,
    /// The server or peer behind the tool could not be reached, or the connection broke.
    Unavailable,
    /// A question or a signal got no answer in time.
    Expired,
    /// The work was cut off, as by a crash, and is not safe to repeat. It may have had its effect.
    OutcomeUnknown,
}

impl ToolError {
    /// Creates an error of the kind [`Failed`](ErrorKind::Failed).
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Failed, message)
    }

    /// Creates an error of the kind [`InvalidArguments`](ErrorKind::InvalidArguments). The message
    /// should name the argument and say what was expected.
    pub fn invalid_arguments(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::InvalidArguments, message)
    }

    /// Creates an error of the given kind.
    pub fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            cause: None,
            output: None,
            exposure: Exposure::Whole,
            notes: Vec::new(),
        }))
    }

    /// Creates an error of the kind [`Failed`](ErrorKind::Failed) from a whole result, which may
    /// have images or structured content. Its message is the text of that result.
    pub fn from_output(output: Output) -> Self {
        let mut error = Self::new(output.text());
        error.0.output = Some(output);
        error
    }

    pub(crate) fn cancelled(name: &str) -> Self {
        Self::of(ErrorKind::Cancelled, format!("`{name}` was cancelled"))
    }

    /// Creates the error for a panic. `what` names the code that has panicked.
    pub(crate) fn panicked(what: impl fmt::Display, message: &str) -> Self {
        let message = format!("{what} panicked: {message}");
        Self::of(ErrorKind::Panic, message).exposing(Exposure::Nothing)
    }

    /// Creates the error for work that was cut off. `what` names that work.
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
            self.0.notes.push(note.to_owned());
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
    pub(crate) fn output_mut(&mut self) -> Option<&mut Output> {
        self.0.output.as_mut()
    }

    pub(crate) fn exposing(mut self, exposure: Exposure) -> Self {
        self.0.exposure = exposure;
        self
    }

    pub(crate) fn exposure(&self) -> &Exposure {
        &self.0.exposure
    }

    /// Whether all of the message is meant for the caller.
    pub(crate) fn is_for_caller(&self) -> bool {
        self.0.exposure.is_whole()
    }

    /// Replaces what the message has that is not meant for the caller with `id`.
    pub(crate) fn mask(&mut self, id: &str) {
        let shown = match std::mem::take(&mut self.0.exposure) {
            Exposure::Whole => return,
            Exposure::Only(message) => message,
            Exposure::Nothing => "internal error".to_owned(),
        };
        let mut parts = vec![format!("{shown} (error id {id})")];
        parts.extend(self.0.notes.iter().cloned());
        self.0.message = parts.join("; ");
    }

    /// Applies `redact` to each text that a caller may be shown, and returns whether it found any
    /// secret.
    #[cfg(feature = "client")]
    pub(crate) fn redact_messages(&mut self, redact: impl Fn(&mut String) -> bool) -> bool {
        if let Exposure::Only(message) = &mut self.0.exposure {
            redact(message);
        }
        for note in &mut self.0.notes {
            redact(note);
        }
        redact(&mut self.0.message)
    }

    #[cfg(feature = "client")]
    pub(crate) fn drop_source(&mut self) {
        self.0.cause = None;
    }

    pub(crate) fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// Returns why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the message that the caller is shown.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the error that this one was converted from, if any.
    pub fn source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// Converts the error into the content of an error result.
    pub fn into_output(self) -> Output {
        let Inner {
            output, message, ..
        } = *self.0;
        output.unwrap_or_else(|| message.into())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}
