//! The entries of a journal.
//!
//! They are stored as JSON, in task stores and in suspensions that callers keep. Every form that
//! has been released must stay readable, so the serialized names in this file must not change.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::remote_work::RemoteWork;
use super::{Spending, Waits};
use crate::support::messages::clip;
use crate::tool::{Answer, ErrorKind, Exposure, Outcome, Output, Request, RequestKind, ToolError};

/// The length to which the prompt of a question is clipped in the journal.
const MAX_PROMPT_LENGTH: usize = 200;

/// One fact about one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The path of the call: the keys of the nested calls that lead to it, each after a slash. It
    /// is empty for the outermost call.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) call: String,
    pub(crate) fact: Fact,
    /// When a task recorded it, in milliseconds since 1970. This is for people to read, and no
    /// replay depends on it.
    #[serde(rename = "at", default, skip_serializing_if = "Option::is_none")]
    pub(crate) at_ms: Option<i64>,
}

/// Something that has happened in a call.
///
/// A `key` names one operation of the call: a step, a nested call, a timer, a wait or a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Fact {
    /// The journal has got its salt: the secret from which the ids of questions, idempotency keys
    /// and signal tokens are derived.
    Begun { salt: String },
    /// A step or a nested call is about to begin. Work that is not safe to replay begins only once
    /// this is committed. If no later fact has its key, the work was cut off.
    Started { key: String, work: Work },
    /// A step was stopped after `Started`, but before its body had begun.
    Withdrawn { key: String },
    /// A nested call has suspended. It is resumed with exactly these arguments.
    Paused {
        key: String,
        arguments: Arc<Value>,
        waits: Arc<Waits>,
    },
    /// An operation has ended with this result.
    Ended { key: String, result: Arc<Recorded> },
    /// A sleep, the pause of a retry or the time limit of a wait has been given its deadline.
    Timer {
        key: String,
        deadline: Timestamp,
        /// What identifies a sleep. It is `None` for the time limit of a wait and for the pause of
        /// a retry, whose keys are the same on each run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sleep: Option<Sleep>,
    },
    /// The code dropped the future of a step or a call this long after it had begun, and continued
    /// without its result.
    Dropped { key: String, after: Duration },
    /// A question has been asked for the first time.
    Asked(Question),
    /// A question has been answered. `by` names who answered, and `None` stands for the caller.
    Answered { answer: Answer, by: Option<String> },
    /// A run did not reach the question `id`, which had been answered.
    Skipped { id: String },
    /// The code has declared a signal.
    Listening(Listener),
    /// A value has arrived for a signal.
    Signalled(Arrival),
    /// The first value of a signal did not parse, so the next one counts.
    Discarded { name: String, token: String },
    /// The tool `tool` has left `work` open on a server or a peer. `None` means that it has taken
    /// that work up again.
    Remote {
        tool: String,
        work: Option<RemoteWork>,
    },
    /// A model has used turns, tokens or tool calls.
    Spent(Spending),
    /// The call has failed, and its undos are about to run. A later run may only clean up.
    Unwinding(RecordedError),
    /// The undo of the step `key` has ended. `error` says why, if it has failed or could not run.
    Undone { key: String, error: Option<String> },
    /// The call was suspended in format version 1, and has been converted.
    Imported(Import),
}

/// The description of a step or a nested call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Work {
    Step {
        name: String,
        has_undo: bool,
    },
    /// A nested call. `arguments` is only the start of their JSON, for messages.
    Call {
        name: String,
        arguments: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_repeatable: bool,
    },
    /// A call from format version 1, which is known only by a hash of its name and arguments.
    Imported {
        hash: String,
    },
}

/// The result of an operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Recorded {
    /// The value of a step or of a wait.
    Value(Value),
    /// The result of a nested call.
    Output(Output),
    Error(RecordedError),
    /// The result of a nested call was too large to store, as this message says.
    Lost(String),
}

/// A [`ToolError`] without its source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedError {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Output>,
    #[serde(default, skip_serializing_if = "Exposure::is_whole")]
    pub(crate) exposure: Exposure,
}

/// The record of a question that has been asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Question {
    pub(crate) id: String,
    pub(crate) kind: RequestKind,
    /// The start of the prompt, for messages.
    pub(crate) prompt: String,
    /// A hash of the location in the source that asked the question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Timestamp>,
    /// The name of the tool, if it was an approval rule that asked about its call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rule_for: Option<String>,
}

/// What a replay matches a sleep by, since a sleep has no name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sleep {
    /// A hash of the sleep's location in the source.
    pub(crate) site: String,
    pub(crate) length: Duration,
}

/// A signal that the code has declared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub(crate) name: String,
    pub(crate) token: String,
    pub(crate) url: Option<String>,
    /// The JSON Schema of the value.
    pub(crate) schema: Value,
}

/// A value that has arrived for a signal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) name: String,
    /// The token of the signal. It is `None` if the value was sent by name, to every signal of that
    /// name in the task.
    pub(crate) token: Option<String>,
    pub(crate) value: Arc<Value>,
    pub(crate) at: Timestamp,
}

/// What is needed to resume a call that was suspended in format version 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Import {
    pub(crate) salt: String,
    /// How many questions the call had asked before the code that has this salt began.
    pub(crate) offset: usize,
    /// How many questions the code that has this salt had reached.
    pub(crate) asked: usize,
    /// A pending run of the model loop, which only the loop can read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<Arc<Value>>,
}

impl Entry {
    /// Creates an entry about the call at the path `call`.
    pub(crate) fn new(call: impl Into<String>, fact: Fact) -> Self {
        Self {
            call: call.into(),
            fact,
            at_ms: None,
        }
    }

    /// Creates an entry about the outermost call, or about the journal as a whole.
    pub(crate) fn root(fact: Fact) -> Self {
        Self::new("", fact)
    }

    /// Notes when the entry is recorded.
    pub(crate) fn at(self, time: Timestamp) -> Self {
        Self {
            at_ms: Some(time.as_millisecond()),
            ..self
        }
    }

    /// Creates the entry that makes the next run of the outermost call only clean up, and fail with
    /// `error`.
    pub(crate) fn giving_up(error: &ToolError) -> Self {
        Self::root(Fact::Unwinding(error.into()))
    }

    /// Returns true if the entry records something that must be undone or released if its task
    /// fails.
    pub(crate) fn needs_cleanup(&self) -> bool {
        matches!(
            self.fact,
            Fact::Started {
                work: Work::Step { has_undo: true, .. },
                ..
            } | Fact::Remote { work: Some(_), .. }
        )
    }

    /// Returns true if the entry is written by someone other than the running code.
    pub(crate) fn is_from_outside(&self) -> bool {
        matches!(self.fact, Fact::Answered { .. } | Fact::Signalled(_))
    }
}

impl Arrival {
    pub(crate) fn is_for(&self, name: &str, token: &str) -> bool {
        self.name == name && self.token.as_ref().is_none_or(|own| own == token)
    }
}

impl Question {
    pub(crate) fn new(request: &Request, site: Option<String>) -> Self {
        Self {
            id: request.id.clone(),
            kind: request.kind(),
            prompt: clip(request.prompt(), MAX_PROMPT_LENGTH).into_owned(),
            site,
            expires_at: request.expires_at,
            rule_for: None,
        }
    }

    /// Returns the key of the question with this id.
    pub(crate) fn key(id: &str) -> String {
        format!("ask:{id}")
    }

    /// Returns the id of the question that `key` names, if it names one.
    pub(super) fn id_in(key: &str) -> Option<&str> {
        key.strip_prefix("ask:")
    }
}

impl Recorded {
    pub(crate) fn to_value(&self) -> Result<Value, ToolError> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Output(output) => Ok(output.text().into()),
            Self::Error(error) => Err(error.to_error()),
            Self::Lost(message) => Err(ToolError::new(message)),
        }
    }

    pub(crate) fn to_outcome(&self) -> Outcome {
        match self {
            Self::Value(value) => Outcome::Done(Output::from_value(value.clone())),
            Self::Output(output) => Outcome::Done(output.clone()),
            Self::Error(error) => Outcome::Failed(error.to_error()),
            Self::Lost(message) => Outcome::Failed(ToolError::new(message)),
        }
    }
}

impl From<&ToolError> for Recorded {
    fn from(error: &ToolError) -> Self {
        Self::Error(error.into())
    }
}

impl From<&ToolError> for RecordedError {
    fn from(error: &ToolError) -> Self {
        Self {
            kind: error.kind(),
            message: error.message().to_owned(),
            output: error.output().cloned(),
            exposure: error.exposure().clone(),
        }
    }
}

impl RecordedError {
    pub(crate) fn to_error(&self) -> ToolError {
        ToolError::of(self.kind, &self.message)
            .with_output(self.output.clone())
            .exposing(self.exposure.clone())
    }
}
