//! Turns the events of a task's log into the events that its callers see.

use super::{Change, NewStatus};
use crate::wire::a2a::{ArtifactUpdate, StatusUpdate, StreamEvent};

impl StreamEvent {
    /// Converts an entry of a task's log to a stream event, or returns `None` if it is internal.
    pub(crate) fn of(change: Change, task_id: &str, context_id: &str) -> Option<Self> {
        let task_id = task_id.to_owned();
        let context_id = context_id.to_owned();
        match change {
            Change::Status(NewStatus { status, metadata }) => {
                Some(Self::StatusUpdate(StatusUpdate {
                    task_id,
                    context_id,
                    status,
                    metadata: *metadata.unwrap_or_default(),
                }))
            }
            Change::Artifact {
                chunk,
                append,
                last,
                metadata,
                ..
            } => Some(Self::ArtifactUpdate(ArtifactUpdate {
                task_id,
                context_id,
                artifact: chunk,
                append,
                last_chunk: last,
                metadata: *metadata.unwrap_or_default(),
            })),
            Change::Message(_)
            | Change::Journal(_)
            | Change::Waiting(_)
            | Change::Woken
            | Change::Stopping(_)
            | Change::Suspended(_)
            | Change::DirectResponse(_)
            | Change::Checkpoint(_)
            | Change::TakenOver
            | Change::Resumed => None,
        }
    }
}
