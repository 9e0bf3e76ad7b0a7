//! Reads what the earlier runs of a task have left in its log: their journal, and what they sent.

use super::Runtime;
use super::sent::Sent;
use super::writer::READ_BATCH;
use crate::support::error::StoreError;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tool::journal::Entry;

/// What a replay needs to know about the earlier runs of its task.
pub(super) struct History {
    pub(super) journal: Vec<Entry>,
    pub(super) sent: Sent,
}

impl History {
    /// Returns the history before the first event of the log.
    pub(super) fn before_log(record: &TaskRecord) -> Self {
        Self {
            journal: record.first_entries().cloned().collect(),
            sent: Sent::default(),
        }
    }

    fn add(&mut self, change: Change) {
        match change {
            Change::Journal(entry) => {
                if !entry.is_from_outside() {
                    self.sent.count_entry();
                }
                self.journal.push(*entry);
            }
            other => self.sent.add(&other),
        }
    }
}

impl Runtime {
    /// Reads a task's history from the start of its log up to `version`.
    pub(super) async fn history(
        &self,
        record: &TaskRecord,
        version: u64,
    ) -> Result<History, StoreError> {
        let mut history = History::before_log(record);
        let mut position = 0;
        while position < version {
            let remaining = usize::try_from(version - position).unwrap_or(usize::MAX);
            let limit = remaining.min(READ_BATCH);
            let events = self
                .store
                .events(record.scope(), &record.task().id, position, limit)
                .await?
                .unwrap_or_default();
            if events.is_empty() {
                return Err(StoreError::new("a part of the task's log is missing"));
            }

            position += events.len() as u64;
            for Event(change) in events {
                history.add(change);
            }
        }
        Ok(history)
    }
}
