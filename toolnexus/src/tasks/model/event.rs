//! The events in a task's log.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Pieces, Stop, Waiting};
use crate::tool::Suspension;
use crate::tool::journal::Entry;
use crate::wire::a2a::{Artifact, Message, Part, TaskStatus, Timestamp};

/// How to tell a caller who waited for the task, when not by the task itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ending {
    /// The status message is the whole answer.
    Message,
    /// The request was invalid, and the status message says why.
    Invalid,
}

/// One entry in a task's log. It is opaque JSON to a store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Event(pub(crate) Change);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Change {
    Status(TaskStatus),
    Artifact {
        chunk: Artifact,
        append: bool,
        last: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pieces: Option<Box<Pieces>>,
    },
    /// The caller's next message.
    Message(Message),
    Journal(Box<Entry>),
    /// The run has stopped to wait. A status follows.
    Waiting(Box<Waiting>),
    /// A timer, a signal or a stop has ended the wait. A status follows.
    Woken,
    /// The task is given up, and ends once it has cleaned up.
    Stopping(Stop),
    Ending(Ending),
    /// Only format version 1 wrote this.
    Suspended(Box<Suspension>),
    /// Only format version 1 wrote this.
    Checkpoint(Box<Value>),
    /// Another run takes the place of one that was cut off.
    TakenOver,
    /// The run after a wait begins.
    Resumed,
}

impl Event {
    /// The status that it gives its task, if it changes that.
    pub fn status(&self) -> Option<&TaskStatus> {
        if let Change::Status(status) = &self.0 {
            Some(status)
        } else {
            None
        }
    }

    /// When its task must be woken, if it begins a wait that has such a time.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        if let Change::Waiting(waiting) = &self.0 {
            waiting.wake_at.map(Timestamp::from_exact)
        } else {
            None
        }
    }
}

impl Change {
    /// Takes in `next` if both are plain text of one unfinished artifact, and otherwise gives it
    /// back.
    pub(crate) fn merge(&mut self, next: Self) -> Option<Self> {
        let is_text = |chunk: &Artifact| chunk.parts.iter().all(Part::is_bare_text);
        match (self, next) {
            (
                Self::Artifact {
                    chunk,
                    last: false,
                    pieces,
                    ..
                },
                Self::Artifact {
                    chunk: more,
                    append: true,
                    last: false,
                    pieces: added,
                },
            ) if chunk.artifact_id == more.artifact_id && is_text(chunk) && is_text(&more) => {
                let alone = || {
                    Box::new(Pieces {
                        digests: vec![chunk.digest()],
                        supersedes: false,
                    })
                };
                let added = added.map_or_else(|| vec![more.digest()], |added| added.digests);
                pieces.get_or_insert_with(alone).digests.extend(added);
                chunk.extend(more);
                None
            }
            (_, next) => Some(next),
        }
    }
}
