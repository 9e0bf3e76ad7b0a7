//! A task as its caller sees it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Artifact, Message, Timestamp};
use crate::support::json::or_default;
use crate::tool::{Request, TaskState};

/// A unit of work that an agent has taken on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// The id of the task, which the agent chooses.
    pub id: String,
    /// The id of the conversation that the task belongs to.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// The current state, with the message that goes with it.
    pub status: TaskStatus,
    /// The artifacts that the task has produced so far.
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
    /// Additional data, whose meaning is up to the application or an extension.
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

    /// The current state of the task.
    pub fn state(&self) -> TaskState {
        self.status.state
    }

    /// The text of the artifacts that have any, joined with newlines. If the task has no artifact,
    /// it is the text of the status message.
    pub fn text(&self) -> String {
        match self.artifacts.as_slice() {
            [] => self.status.text(),
            artifacts => artifacts
                .iter()
                .filter(|artifact| artifact.parts.iter().any(|part| part.as_text().is_some()))
                .map(Artifact::text)
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }

    /// The question that the task is waiting on. Send its answer with [`Message::answer`].
    ///
    /// Returns `None` if the task is not waiting, or if its agent does not put the question in a
    /// data part as toolnexus agents do.
    pub fn question(&self) -> Option<Request> {
        if !self.state().is_waiting() {
            return None;
        }
        let message = self.status.message.as_ref()?;
        Request::deserialize(message.data()?).ok()
    }

    /// The message that holds the result of a task with no artifacts: that of its status, or else
    /// the agent's last one.
    #[cfg(feature = "client")]
    pub(crate) fn last_words(&self) -> Option<&Message> {
        let is_agents = |message: &&Message| message.role == super::Role::Agent;
        let in_history = self.history.iter().rfind(is_agents);
        self.status.message.as_ref().or(in_history)
    }

    /// Adds an artifact. If one has the same id, `chunk` continues it when `append` is true, and
    /// replaces it otherwise.
    pub(crate) fn add_artifact(&mut self, chunk: Artifact, append: bool) {
        // Most tasks have one artifact, and the first `push` would allocate room for four.
        if self.artifacts.is_empty() {
            self.artifacts.reserve_exact(1);
        }

        let existing = self
            .artifacts
            .iter_mut()
            .rfind(|artifact| artifact.artifact_id == chunk.artifact_id);
        match existing {
            None => self.artifacts.push(chunk),
            Some(artifact) if append => artifact.extend(chunk),
            Some(artifact) => *artifact = chunk,
        }
    }

    /// Keeps only the latest `length` messages of the history, or all of them for `None`.
    pub(crate) fn with_history(mut self, length: Option<usize>) -> Self {
        if let Some(length) = length {
            let excess = self.history.len().saturating_sub(length);
            self.history.drain(..excess);
        }
        self
    }
}

/// The state of a task, with the agent's message about it.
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
        deserialize_with = "lenient_timestamp",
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

    /// The text of the status message, or an empty string if there is none.
    pub fn text(&self) -> String {
        self.message.as_ref().map(Message::text).unwrap_or_default()
    }
}

/// Deserializes an invalid timestamp as `None`. Some peers write times with no zone, or as numbers,
/// and that should not make their whole task unreadable.
fn lenient_timestamp<'de, D: serde::Deserializer<'de>>(
    member: D,
) -> Result<Option<Timestamp>, D::Error> {
    Ok(Timestamp::deserialize(Value::deserialize(member)?).ok())
}
