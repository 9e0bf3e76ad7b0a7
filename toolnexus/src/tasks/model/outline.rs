//! The outline of a task: what an index or a list needs, without the content.

use super::{Change, Event, TaskRecord, Waiting};
use crate::support::messages::clip;
use crate::tool::journal::Waits;
use crate::wire::a2a::{Message, Task, TaskStatus};

/// The most memory that one of many records in a list may take.
const MAX_LISTED_BYTES: usize = 256 * 1024;
const MAX_CONTEXT_ID_CHARS: usize = 1024;

impl TaskRecord {
    /// Returns a record with the same ids, version, state, wake time and answer to
    /// [`is_idle`](Self::is_idle), but no messages, artifacts or questions.
    pub(crate) fn outline(&self) -> Self {
        let Task {
            id,
            context_id,
            status,
            ..
        } = &self.task;
        let task = Task {
            status: outline_of(status),
            ..Task::new(id.clone(), context_id.clone(), status.state)
        };

        let mut outline = Self::bare(self.scope().clone(), self.version(), task);
        outline.message_key.clone_from(&self.message_key);
        outline.suspended.clone_from(&self.suspended);
        outline.waiting = self.waiting.as_ref().map(|waiting| {
            Box::new(Waiting {
                waits: Waits::default(),
                watch: None,
                ..**waiting
            })
        });
        outline
    }

    /// Applies an event to an outline, without copying the content that an outline leaves out.
    pub(crate) fn apply_to_outline(&mut self, event: &Event) {
        match &event.0 {
            Change::Artifact { .. } => self.skip_event(),
            Change::Status(status) => self.apply(&Event(Change::Status(outline_of(status).into()))),
            _ => self.apply(event),
        }
    }

    /// Returns the record for a list of all callers' tasks: itself, or its outline if it is large.
    pub(crate) fn abridged(self) -> Self {
        if self.heap_size() <= MAX_LISTED_BYTES {
            return self;
        }
        self.as_too_large()
    }

    /// Returns the outline, with a first message that says why the content is missing.
    pub(crate) fn as_too_large(&self) -> Self {
        let mut outline = self.outline();
        outline.task.context_id = clip(&self.task.context_id, MAX_CONTEXT_ID_CHARS).into();
        outline.task.history = vec![Message::user("(too large to show in a list)")];
        outline
    }
}

fn outline_of(status: &TaskStatus) -> TaskStatus {
    TaskStatus {
        state: status.state,
        timestamp: status.timestamp,
        message: None,
    }
}
