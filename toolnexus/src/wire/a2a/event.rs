//! The events that a stream or a webhook delivers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Artifact, Message, Task, TaskStatus};
use crate::support::json::or_default;

/// One event of a stream. It serializes to the JSON of A2A 1.0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StreamEvent {
    /// The current state of the whole task. A stream about a task starts with this.
    Task(Task),
    /// The whole answer of an agent that did not create a task.
    Message(Message),
    /// The task's status has changed.
    StatusUpdate(StatusUpdate),
    /// The task has produced an artifact, or another chunk of one.
    ArtifactUpdate(ArtifactUpdate),
}

/// A task's new status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The id of the task.
    pub task_id: String,
    /// The id of the task's conversation.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// The new status.
    pub status: TaskStatus,
    /// Additional data about this update. It is merged into the task's own `metadata`.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
}

/// An artifact, or a chunk of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArtifactUpdate {
    /// The id of the task.
    pub task_id: String,
    /// The id of the task's conversation.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// The artifact, or the chunk.
    pub artifact: Artifact,
    /// True if this chunk continues the artifact with the same id, and false if it replaces it.
    #[serde(default, deserialize_with = "or_default")]
    pub append: bool,
    /// True if this is the last chunk of the artifact.
    #[serde(default, deserialize_with = "or_default")]
    pub last_chunk: bool,
    /// Additional data about this update, apart from that of the artifact.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
}

impl StreamEvent {
    /// Updates `task` with this event.
    ///
    /// A `Task` event replaces it, and a `Message` event is added to its history. The ids in the
    /// event are not checked against those of the task.
    pub fn apply_to(self, task: &mut Task) {
        match self {
            Self::Task(whole) => *task = whole,
            Self::Message(message) => task.history.push(message),
            Self::StatusUpdate(update) => {
                task.status = update.status;
                task.metadata.extend(update.metadata);
            }
            Self::ArtifactUpdate(update) => task.add_artifact(update.artifact, update.append),
        }
    }
}
