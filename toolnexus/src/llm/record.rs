//! What a run records in its journal: each reply of the model, and how the run ended.
//!
//! The tool calls of a turn are nested calls in the same journal. The run's own part of the
//! transcript is not recorded a second time, because a replay rebuilds it from the replies and the
//! calls. The keys and the types in this file are a stored format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Limit, Message, ModelError, ModelErrorKind, Part, ToolCall, ToolResult};
use crate::support::json::to_value;
use crate::tool::ToolError;
use crate::tool::journal::{Journal, Recorded, State};

const END_KEY: &str = "end";
const OPENING_KEY: &str = "opening";
/// What the key of a reply starts with. The number of its turn follows.
const TURN_KEY: &str = "turn:";

/// A typed view of the journal of one run.
#[derive(Clone)]
pub(super) struct Record(pub(super) Journal);

/// One reply of the model.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RecordedTurn {
    pub(super) message: Message,
    /// Whether the limit on output tokens ended the reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) cut_off: bool,
    /// The tool names of the calls that were removed from the reply, because they were cut off or
    /// were not valid JSON. A name is empty if the provider did not give it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) dropped: Vec<String>,
    /// The id of the model that replied.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) model: String,
    /// The limit that forbids the reply's calls, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) limit: Option<Limit>,
    /// The ids of the files that the model was not shown, and that no earlier turn has listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unread: Vec<String>,
    #[serde(flatten)]
    pub(super) changes: Changes,
}

impl RecordedTurn {
    /// A turn that has nothing but its reply.
    pub(super) fn of(message: Message) -> Self {
        Self {
            message,
            cut_off: false,
            dropped: Vec::new(),
            model: String::new(),
            limit: None,
            unread: Vec::new(),
            changes: Changes::default(),
        }
    }
}

/// What was done to the transcript, and to what the model is shown of it, just before a reply was
/// requested. Each change holds for the rest of the run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Changes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) summary: Option<Summary>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) drops_reasoning: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) withholds_files: bool,
    /// How many characters of a result the model sees, if that was lowered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) output_chars: Option<usize>,
}

/// A summary that replaces all but the last `kept` messages of the transcript.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub(super) text: String,
    pub(super) kept: usize,
    /// Whether it replaces a prompt that has files. Those stay, since no summary can stand for
    /// them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) keeps_files: bool,
}

impl Summary {
    /// The message that stands for the summary, in a run whose prompt has these `files`.
    pub(super) fn to_message(&self, files: &[Part]) -> Message {
        let mut message = Message::user(self.text.as_str());
        if self.keeps_files {
            message.parts.extend_from_slice(files);
        }
        message
    }
}

/// How a run that is part of a call has ended. It is recorded so that every replay of that call
/// gets the same result.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum End {
    Done,
    Incomplete(Limit),
    Failed {
        message: String,
        status: Option<u16>,
        #[serde(default)]
        kind: ModelErrorKind,
        /// What a remote caller is told in place of `message`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        public: Option<String>,
    },
}

/// What a run of format version 1 had done before the turn at which its journal begins.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Opening {
    /// The ids of the run's earlier calls, by which its messages are found in the conversation.
    pub(super) call_ids: Vec<String>,
    /// The run's calls that a summary had replaced in the transcript.
    pub(super) retired: Vec<(ToolCall, ToolResult)>,
    /// The run's prompt, or `None` if it is certain to be in the history.
    pub(super) prompt: Option<Message>,
}

impl From<&ModelError> for End {
    fn from(error: &ModelError) -> Self {
        Self::Failed {
            message: error.message.clone(),
            status: error.status,
            kind: error.kind,
            public: error.public.as_ref().map(ToString::to_string),
        }
    }
}

/// The journal key of the call at `position` in the reply of a turn. Turns count from 1, and
/// positions from 0.
pub(super) fn call_key(turn: usize, position: usize) -> String {
    format!("call:{turn}.{position}")
}

fn turn_key(turn: usize) -> String {
    format!("{TURN_KEY}{turn}")
}

/// If the journal's operation `key` with this result is a reply of a model, returns the key and the
/// arguments of each call in that reply.
#[cfg(feature = "console")]
pub(crate) fn calls_in_reply(key: &str, result: &Recorded) -> Vec<(String, serde_json::Value)> {
    let turn = key.strip_prefix(TURN_KEY).and_then(|it| it.parse().ok());
    let (Some(turn), Recorded::Value(value)) = (turn, result) else {
        return Vec::new();
    };
    let Ok(reply) = RecordedTurn::deserialize(value) else {
        return Vec::new();
    };
    let calls = reply.message.calls().enumerate();
    calls
        .map(|(position, call)| (call_key(turn, position), call.arguments.clone()))
        .collect()
}

impl Record {
    /// Reads the value under `key`. A value that cannot be decoded interrupts the run.
    fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let State::Ended(_, result) = self.0.state(key) else {
            return None;
        };
        let Recorded::Value(value) = &*result else {
            return None;
        };
        match T::deserialize(value) {
            Ok(value) => Some(value),
            Err(error) => {
                let message = format!("the run's journal is damaged: {error}");
                self.0.interrupt(ToolError::new(message));
                None
            }
        }
    }

    fn write(&self, key: &str, value: &impl Serialize) {
        self.0.end(key, Recorded::Value(to_value(value)));
    }

    /// The replies that have been recorded, in order.
    pub(super) fn replies(&self) -> Vec<RecordedTurn> {
        (1..).map_while(|turn| self.read(&turn_key(turn))).collect()
    }

    pub(super) fn add_reply(&self, turn: usize, reply: &RecordedTurn) {
        self.write(&turn_key(turn), reply);
    }

    pub(super) fn end(&self) -> Option<End> {
        self.read(END_KEY)
    }

    pub(super) fn set_end(&self, end: &End) {
        self.write(END_KEY, end);
    }

    pub(super) fn opening(&self) -> Option<Opening> {
        self.read(OPENING_KEY)
    }

    pub(super) fn set_opening(&self, opening: &Opening) {
        self.write(OPENING_KEY, opening);
    }

    /// The result of a call, if it has ended.
    pub(super) fn result(&self, key: &str, call: &ToolCall) -> Option<ToolResult> {
        let State::Ended(_, result) = self.0.state(key) else {
            return None;
        };
        Some(match &*result {
            Recorded::Output(output) => ToolResult::from_output(&call.id, output),
            Recorded::Error(error) => ToolResult::from_error(&call.id, error.to_error()),
            Recorded::Lost(message) => ToolResult::error(&call.id, message),
            Recorded::Value(_) => ToolResult {
                id: call.id.clone(),
                ..self.read(key)?
            },
        })
    }

    /// Ends a call with a result that is known only from a transcript.
    pub(super) fn set_result(&self, key: &str, result: &ToolResult) {
        self.write(key, result);
    }
}
