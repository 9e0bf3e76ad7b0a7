//! A task as its caller sees it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Artifact, Message, Timestamp, or_default};
use crate::tool::{Request, TaskState};

/// A unit of work that an agent has taken on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// Chosen by the agent.
    pub id: String,
    /// The conversation it belongs to.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// What it has produced.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub artifacts: Vec<Artifact>,
    /// The messages so far, oldest first.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub history: Vec<Message>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
}

impl Task {
    pub(crate) fn new(id: String, context_id: String, state: TaskState) -> Self {
        let status = TaskStatus::now(state, None);
        Self {
            id,
            context_id,
            status,
            artifacts: Vec::new(),
            history: Vec::new(),
            metadata: Map::new(),
        }
    }

    /// Where it stands.
    pub fn state(&self) -> TaskState {
        self.status.state
    }

    /// The text of its artifacts, one a line, or with no artifact that of its status message.
    pub fn text(&self) -> String {
        match self.artifacts.as_slice() {
            [] => self.status.text(),
            artifacts => artifacts
                .iter()
                .map(Artifact::text)
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }

    /// The question that it waits on, if its agent states one as this crate's agents do. Send the
    /// request's answer with [`Message::answer`].
    pub fn question(&self) -> Option<Request> {
        let message = self
            .status
            .message
            .as_ref()
            .filter(|_| self.state().is_waiting())?;
        Request::deserialize(message.data()?).ok()
    }

    /// Adds an artifact, replaces the one with its id, or with `append` continues that one.
    pub(crate) fn add_artifact(&mut self, chunk: Artifact, append: bool) {
        // Most tasks have one, and `push` would make room for four.
        self.artifacts
            .reserve_exact(usize::from(self.artifacts.is_empty()));
        match self
            .artifacts
            .iter_mut()
            .rfind(|known| known.artifact_id == chunk.artifact_id)
        {
            None => self.artifacts.push(chunk),
            Some(known) if !append => *known = chunk,
            Some(known) => known.extend(chunk),
        }
    }

    /// Keeps only the latest `length` messages.
    pub(crate) fn with_history(mut self, length: Option<usize>) -> Self {
        self.history
            .drain(..length.map_or(0, |length| self.history.len().saturating_sub(length)));
        self
    }
}

/// The state of a task, with the agent's words about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The state.
    #[serde(default)]
    pub state: TaskState,
    /// A progress report, a question, or the reason for a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// When the state was reached.
    #[serde(
        default,
        deserialize_with = "readable",
        skip_serializing_if = "Option::is_none"
    )]
    pub timestamp: Option<Timestamp>,
}

impl TaskStatus {
    pub(crate) fn now(state: TaskState, message: Option<Message>) -> Self {
        Self {
            state,
            message,
            timestamp: Some(Timestamp::now()),
        }
    }

    /// The text of its message, if any.
    pub fn text(&self) -> String {
        self.message.as_ref().map(Message::text).unwrap_or_default()
    }
}

/// Peers write times with no zone, or as numbers. That is no reason to lose their task.
fn readable<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Timestamp::deserialize(Value::deserialize(member)?).ok())
}
