//! The entries of a journal. They are stored as JSON, so a released form must stay readable.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Waits;
use super::remote_work::RemoteWork;
use crate::tool::{Answer, ErrorKind, Outcome, Output, Request, RequestKind, ToolError};

/// One fact about one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The keys of the calls that lead to this one, each after a slash. It is empty for the
    /// outermost call.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) call: String,
    pub(crate) fact: Fact,
}

/// A `key` names one operation of a call: a step, a nested call, a timer, a wait or a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Fact {
    /// The secret from which the ids of questions, idempotency keys and signal tokens are derived.
    Begun {
        salt: String,
    },
    /// It is committed before the work begins. If nothing follows it, a crash has cut the work off.
    Started {
        key: String,
        work: Work,
    },
    /// A step was given up after `Started`, but before its body had begun.
    Withdrawn {
        key: String,
    },
    /// A nested call has suspended. It goes on with these very arguments.
    Paused {
        key: String,
        arguments: Arc<Value>,
        waits: Arc<Waits>,
    },
    Ended {
        key: String,
        result: Arc<Recorded>,
    },
    Timer {
        key: String,
        deadline: Timestamp,
        /// `None` for the limit of a wait, and for the pause of a retry, which have keys of their
        /// own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sleep: Option<Sleep>,
    },
    /// The code dropped the future of a step or a call this long after it had begun, and went on
    /// without its result.
    Dropped {
        key: String,
        after: Duration,
    },
    Asked(Question),
    Answered {
        answer: Answer,
        by: Option<String>,
    },
    /// A run did not come to a question that had been answered.
    Skipped {
        id: String,
    },
    Listening(Listener),
    Signalled(Arrival),
    /// The value of a signal did not parse, so the next one counts.
    Discarded {
        name: String,
        token: String,
    },
    /// What the tool `tool` has left open on a server or a peer, or `None` once it has taken that
    /// up again.
    Remote {
        tool: String,
        work: Option<RemoteWork>,
    },
    /// Replies of a model, with their input, output, cached and cache-write tokens.
    Spent {
        turns: u32,
        tokens: [u64; 4],
    },
    /// The call has failed, and its undos are about to run. No later run may take it forward.
    Unwinding(RecordedError),
    Undone {
        key: String,
        error: Option<String>,
    },
    Imported(Import),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Work {
    Step {
        name: String,
        has_undo: bool,
    },
    /// `arguments` is the start of their JSON, for messages.
    Call {
        name: String,
        arguments: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_repeatable: bool,
    },
    /// A call that format version 1 remembered, which is known only by a hash of its name and
    /// arguments.
    Imported {
        hash: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Recorded {
    Value(Value),
    Output(Output),
    Error(RecordedError),
    /// The result of a call was too large to keep, as this message says.
    Lost(String),
}

/// A [`ToolError`] without its source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedError {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Output>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Question {
    pub(crate) id: String,
    pub(crate) kind: RequestKind,
    /// The start of the prompt, for messages.
    pub(crate) prompt: String,
    /// A hash of the place in the source that asked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Timestamp>,
}

/// What a replay knows a sleep by, since it has no name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sleep {
    /// A hash of its place in the source.
    pub(crate) site: String,
    pub(crate) length: Duration,
}

/// A signal that the code has declared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub(crate) name: String,
    pub(crate) token: String,
    pub(crate) url: Option<String>,
    /// What its value must fit.
    pub(crate) schema: Value,
}

/// The value of a signal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) name: String,
    /// `None` if it was sent by name, to every signal of that name in the task.
    pub(crate) token: Option<String>,
    pub(crate) value: Arc<Value>,
    pub(crate) at: Timestamp,
}

/// What is needed to go on with a call that format version 1 had suspended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Import {
    pub(crate) salt: String,
    /// How many questions the call had asked before the code that has this salt began.
    pub(crate) offset: usize,
    /// How many questions that code had come to.
    pub(crate) asked: usize,
    /// A pending run of the model loop, which only the loop can read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<Arc<Value>>,
}

impl Entry {
    /// A fact about the outermost call, or about the journal as a whole.
    pub(crate) fn root(fact: Fact) -> Self {
        Self {
            call: String::new(),
            fact,
        }
    }

    /// It has the next run of the outermost call only clean up, and fail with `error`.
    pub(crate) fn giving_up(error: &ToolError) -> Self {
        Self::root(Fact::Unwinding(error.into()))
    }

    /// Whether it records something that must be undone or released if its task is given up.
    pub(crate) fn needs_cleanup(&self) -> bool {
        matches!(
            self.fact,
            Fact::Started {
                work: Work::Step { has_undo: true, .. },
                ..
            } | Fact::Remote { work: Some(_), .. }
        )
    }

    /// Whether someone other than the running code has written it.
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
            prompt: crate::support::messages::clip(request.prompt(), 200).into_owned(),
            site,
            expires_at: request.expires_at,
        }
    }

    /// The key of the question with this id.
    pub(crate) fn key(id: &str) -> String {
        format!("ask:{id}")
    }

    /// The id of the question that `key` names, if it names one.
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
        }
    }
}

impl RecordedError {
    pub(crate) fn to_error(&self) -> ToolError {
        ToolError::of(self.kind, &self.message).with_output(self.output.clone())
    }
}
