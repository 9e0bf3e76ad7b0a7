//! What a run keeps in its journal: each reply of the model, and how the run ended.
//!
//! The calls of a turn are nested calls of the same journal. The run's own part of the transcript
//! is not stored a second time, since a replay rebuilds it from these.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Limit, Message, ModelError, ToolCall, ToolResult, Usage};
use crate::support::json::to_value;
use crate::tool::ToolError;
use crate::tool::journal::{Fact, Journal, Recorded, State};

const END: &str = "end";
const OPENING: &str = "opening";

/// The journal of one run.
#[derive(Clone)]
pub(super) struct Record(pub(super) Journal);

/// One reply of the model.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RecordedTurn {
    pub(super) message: Message,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) cut_off: bool,
    /// The names of its calls that were cut off or were not JSON.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) dropped: Vec<String>,
    /// The summary that was made before the model was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) summary: Option<Summary>,
}

/// It takes the place of all but the last `kept` messages.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) text: String,
    pub(super) kept: usize,
}

/// How a run that is part of a call has ended, so that each replay of that call sees the same.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum End {
    Done,
    Incomplete(Limit),
    Failed {
        message: String,
        status: Option<u16>,
    },
}

/// What a run of format version 1 had done before the turn at which its journal begins.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Opening {
    /// The ids of its calls, by which its messages are found.
    pub(super) call_ids: Vec<String>,
    /// Its calls that a summary had taken the place of.
    pub(super) retired: Vec<(ToolCall, ToolResult)>,
    /// Its prompt, unless that is sure to be in the history.
    pub(super) prompt: Option<Message>,
}

impl From<&ModelError> for End {
    fn from(error: &ModelError) -> Self {
        Self::Failed {
            message: error.message.clone(),
            status: error.status,
        }
    }
}

/// The key of the call at `position` in the reply of this number.
pub(super) fn call_key(number: usize, position: usize) -> String {
    format!("call:{number}.{position}")
}

fn turn_key(number: usize) -> String {
    format!("turn:{number}")
}

impl Record {
    fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let State::Ended(_, result) = self.0.state(key) else {
            return None;
        };
        let Recorded::Value(value) = &*result else {
            return None;
        };
        let unreadable = |error| {
            self.0.interrupt(ToolError::new(format!(
                "the run's journal is damaged: {error}"
            )))
        };
        T::deserialize(value).map_err(unreadable).ok()
    }

    fn write(&self, key: &str, value: &impl Serialize) {
        self.0.end(key, Recorded::Value(to_value(value)));
    }

    /// Every reply so far. The first has the number 1.
    pub(super) fn replies(&self) -> Vec<RecordedTurn> {
        (1..)
            .map_while(|number| self.read(&turn_key(number)))
            .collect()
    }

    pub(super) fn add_reply(&self, number: usize, reply: &RecordedTurn) {
        self.write(&turn_key(number), reply);
    }

    pub(super) fn end(&self) -> Option<End> {
        self.read(END)
    }

    pub(super) fn set_end(&self, end: &End) {
        self.write(END, end);
    }

    pub(super) fn opening(&self) -> Option<Opening> {
        self.read(OPENING)
    }

    pub(super) fn set_opening(&self, opening: &Opening) {
        self.write(OPENING, opening);
    }

    /// The result of a call, if it has ended.
    pub(super) fn result(&self, key: &str, call: &ToolCall) -> Option<ToolResult> {
        let State::Ended(_, result) = self.0.state(key) else {
            return None;
        };
        Some(match &*result {
            Recorded::Output(output) => ToolResult::of(&call.id, output, false),
            Recorded::Error(error) => {
                ToolResult::of(&call.id, &error.to_error().into_output(), true)
            }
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

    pub(super) fn spend(&self, turns: u32, usage: Usage) {
        let tokens = [
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
        ];
        self.0.append(Fact::Spent { turns, tokens });
    }

    /// The turns and the tokens of this run, and of those that it has delegated to.
    pub(super) fn spent(&self) -> (u32, Usage) {
        let (
            turns,
            [
                input_tokens,
                output_tokens,
                cached_tokens,
                cache_write_tokens,
            ],
        ) = self.0.spent();
        (
            turns,
            Usage {
                input_tokens,
                output_tokens,
                cached_tokens,
                cache_write_tokens,
            },
        )
    }
}
