//! What a stream and a webhook carry.

use serde::{Deserialize, Serialize};

use super::{Artifact, Message, Task, TaskStatus, or_default};

/// One event of a stream. It serialises as A2A 1.0 does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StreamEvent {
    /// The task as it stands. A stream about a task starts with this.
    Task(Task),
    /// The whole answer, from an agent that made no task.
    Message(Message),
    /// The task's status has changed.
    StatusUpdate(StatusUpdate),
    /// The task has an artifact, or more of one.
    ArtifactUpdate(ArtifactUpdate),
}

/// A task's new status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The task.
    pub task_id: String,
    /// Its conversation.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// Where it stands now.
    pub status: TaskStatus,
}

/// An artifact, or a chunk of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ArtifactUpdate {
    /// The task.
    pub task_id: String,
    /// Its conversation.
    #[serde(default, deserialize_with = "or_default")]
    pub context_id: String,
    /// The content.
    pub artifact: Artifact,
    /// Whether it continues the artifact with its id, or else replaces it.
    #[serde(default, deserialize_with = "or_default")]
    pub append: bool,
    /// Whether the artifact is now whole.
    #[serde(default, deserialize_with = "or_default")]
    pub last_chunk: bool,
}

impl StreamEvent {
    /// Brings `task` up to date with this event.
    pub fn apply_to(self, task: &mut Task) {
        match self {
            Self::Task(whole) => *task = whole,
            Self::Message(message) => task.history.push(message),
            Self::StatusUpdate(update) => task.status = update.status,
            Self::ArtifactUpdate(update) => task.add_artifact(update.artifact, update.append),
        }
    }
}
