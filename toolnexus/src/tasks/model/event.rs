//! The events in a task's log.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Pieces, Stop, Waiting};
use crate::tool::Suspension;
use crate::tool::journal::{Entry, Fact};
use crate::wire::a2a::{Artifact, Message, Part, TaskState, TaskStatus, Timestamp};

/// A response that a caller who waited for the task gets in place of the task itself.
///
/// It is possible only while the caller has not been told that a task exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DirectResponse {
    /// The caller gets the status message as a plain message.
    Message,
    /// The caller gets an "invalid parameters" error, with the status message as its text.
    Invalid,
    /// The caller gets a "content type not supported" error, with the status message as its text.
    ContentType,
}

/// The `metadata` of a status update or an artifact update. Few have any.
pub(crate) type UpdateMetadata = Option<Box<Map<String, Value>>>;

/// Returns `metadata` in the form that an event keeps it in.
pub(crate) fn update_metadata(metadata: Map<String, Value>) -> UpdateMetadata {
    (!metadata.is_empty()).then(|| Box::new(metadata))
}

/// A task's new status, with the metadata of the update that brings it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredStatus")]
pub(crate) struct NewStatus {
    #[serde(flatten)]
    pub(crate) status: TaskStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: UpdateMetadata,
}

/// The JSON of a [`NewStatus`]. Reading it through `flatten` would buffer a copy of the message.
#[derive(Deserialize)]
struct StoredStatus {
    #[serde(default)]
    state: TaskState,
    message: Option<Message>,
    timestamp: Option<Timestamp>,
    metadata: UpdateMetadata,
}

impl From<StoredStatus> for NewStatus {
    fn from(stored: StoredStatus) -> Self {
        Self {
            status: TaskStatus {
                state: stored.state,
                message: stored.message,
                timestamp: stored.timestamp,
            },
            metadata: stored.metadata,
        }
    }
}

impl From<TaskStatus> for NewStatus {
    fn from(status: TaskStatus) -> Self {
        Self {
            status,
            metadata: None,
        }
    }
}

impl std::ops::Deref for NewStatus {
    type Target = TaskStatus;

    fn deref(&self) -> &TaskStatus {
        &self.status
    }
}

/// One entry in a task's log.
///
/// A [`TaskStore`](crate::store::TaskStore) keeps it as opaque JSON, and uses
/// [`TaskRecord::apply`](crate::store::TaskRecord::apply) to learn its effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Event(pub(crate) Change);

/// The content of an [`Event`]. The names of the variants and fields are part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Change {
    /// The task has a new status.
    Status(NewStatus),
    /// The task has sent an artifact, or a chunk of one.
    Artifact {
        chunk: Artifact,
        /// Whether the chunk continues the artifact with its id, instead of replacing it.
        append: bool,
        /// Whether the chunk completes its artifact.
        last: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pieces: Option<Box<Pieces>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        metadata: UpdateMetadata,
    },
    /// The caller has answered, which ends the wait.
    Message(Message),
    /// An entry of the journal from which the work is replayed.
    Journal(Box<Entry>),
    /// The run has stopped to wait, and a status follows. Without one, a wait that watches a peer
    /// goes on, with a new wake time.
    Waiting(Box<Waiting>),
    /// A timer, a signal or a stop has ended the wait. A status follows.
    Woken,
    /// The task is being stopped, and ends once it has cleaned up.
    Stopping(Stop),
    /// The caller is to get a direct response instead of the task. The final status follows.
    #[serde(rename = "ending")]
    DirectResponse(DirectResponse),
    /// The state of suspended work. Only format version 1 writes this.
    Suspended(Box<Suspension>),
    /// The state of a model's run. Only format version 1 writes this.
    Checkpoint(Box<Value>),
    /// A new run replaces one that was interrupted. The old run stops when it reads this.
    TakenOver,
    /// The run that follows a wait has begun.
    Resumed,
}

impl Event {
    /// Returns the task's new status, or `None` if this event does not change the status.
    pub fn status(&self) -> Option<&TaskStatus> {
        if let Change::Status(status) = &self.0 {
            Some(status)
        } else {
            None
        }
    }

    /// Returns the wake time of the wait that this event begins, if it begins one that has any.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        if let Change::Waiting(waiting) = &self.0 {
            waiting.wake_at.map(Timestamp::from_exact)
        } else {
            None
        }
    }
}

impl Change {
    /// Returns a change to the status `working`, with no message.
    pub(crate) fn working() -> Self {
        Self::Status(TaskStatus::now(TaskState::Working, None).into())
    }

    /// Sets the metadata of a status or an artifact.
    pub(crate) fn with_metadata(mut self, given: UpdateMetadata) -> Self {
        if let Self::Status(NewStatus { metadata, .. }) | Self::Artifact { metadata, .. } =
            &mut self
        {
            *metadata = given;
        }
        self
    }

    /// Returns a change that records `fact` in the journal of the task's outermost call.
    pub(crate) fn root_entry(fact: Fact, now: jiff::Timestamp) -> Self {
        Self::Journal(Box::new(Entry::root(fact).at(now)))
    }

    /// Merges `next` into this change if both are plain text chunks of the same unfinished
    /// artifact, with no metadata. Otherwise it returns `next` unchanged.
    pub(crate) fn merge(&mut self, next: Self) -> Option<Self> {
        let Self::Artifact {
            chunk,
            last: false,
            pieces,
            metadata: None,
            ..
        } = self
        else {
            return Some(next);
        };
        let is_text = |chunk: &Artifact| chunk.parts.iter().all(Part::is_bare_text);
        match next {
            Self::Artifact {
                chunk: next_chunk,
                append: true,
                last: false,
                pieces: next_pieces,
                metadata: None,
            } if chunk.artifact_id == next_chunk.artifact_id
                && is_text(chunk)
                && is_text(&next_chunk) =>
            {
                let next_digests = match next_pieces {
                    Some(next_pieces) => next_pieces.digests,
                    None => vec![next_chunk.digest()],
                };
                let pieces = pieces.get_or_insert_with(|| Box::new(Pieces::single(chunk.digest())));
                pieces.digests.extend(next_digests);
                chunk.extend(next_chunk);
                None
            }
            unmerged => Some(unmerged),
        }
    }
}
