//! Reads what the earlier runs of a task have left in its log: their journal, and what they sent.

use super::Runtime;
use super::sent::Sent;
use super::writer::BATCH;
use crate::support::error::StoreError;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tool::journal::Entry;

#[derive(Default)]
pub(super) struct History {
    pub(super) journal: Vec<Entry>,
    pub(super) sent: Sent,
}

impl Runtime {
    /// The history up to `version`.
    pub(super) async fn history(
        &self,
        record: &TaskRecord,
        version: u64,
    ) -> Result<History, StoreError> {
        let mut history = History {
            journal: record.first_entries().cloned().collect(),
            ..History::default()
        };
        let mut read = 0;
        while read < version {
            let limit = usize::try_from(version - read).unwrap_or(BATCH).min(BATCH);
            let events = self
                .store
                .events(record.scope(), &record.task().id, read, limit)
                .await?;
            let events = events.filter(|events| !events.is_empty());
            for Event(change) in
                events.ok_or_else(|| StoreError::new("a part of the task's log is missing"))?
            {
                read += 1;
                match change {
                    Change::Journal(entry) => {
                        if !entry.is_from_outside() {
                            history.sent.note_entry();
                        }
                        history.journal.push(*entry);
                    }
                    other => history.sent.note(&other),
                }
            }
        }
        Ok(history)
    }
}
