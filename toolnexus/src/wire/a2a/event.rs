//! What a stream and a webhook carry.

use serde::{Deserialize, Serialize};

use crate::tasks::model::Change;
use crate::wire::a2a::{Artifact, Message, Task, TaskStatus, or_default};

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
    /// An entry of a task's log as its callers see it, if they do.
    pub(crate) fn of(change: Change, task_id: &str, context_id: &str) -> Option<Self> {
        let (task_id, context_id) = (task_id.to_owned(), context_id.to_owned());
        match change {
            Change::Status(status) => Some(Self::StatusUpdate(StatusUpdate { task_id, context_id, status })),
            Change::Artifact { chunk, append, last, .. } => Some(Self::ArtifactUpdate(ArtifactUpdate {
                task_id,
                context_id,
                artifact: chunk,
                append,
                last_chunk: last,
            })),
            Change::Message(_)
            | Change::Journal(_)
            | Change::Waiting(_)
            | Change::Woken
            | Change::Stopping(_)
            | Change::Suspended(_)
            | Change::Ending(_)
            | Change::Checkpoint(_)
            | Change::TakenOver
            | Change::Resumed => None,
        }
    }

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
