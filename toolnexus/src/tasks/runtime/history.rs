//! Reads what the earlier runs of a task have left in its log: their journal, and what they sent.

use super::Runtime;
use super::sent::Sent;
use super::writer::READ_BATCH;
use crate::support::error::StoreError;
use crate::support::memory;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tool::journal::{Carrier, Entry, Journal, Log};

/// About this many histories that do not fit in memory are read at once.
const MAX_UNCOUNTED_READS: usize = 16;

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
    /// Reads the journal of a task that waits, to say what it has done.
    pub(crate) async fn journal_of(&self, record: &TaskRecord) -> Result<Journal, StoreError> {
        let history = self.history(record, record.version()).await?;
        Ok(Journal::new(Log::new(Carrier::Caller, history.journal)))
    }

    /// Reads a task's history from the start of its log up to `version`.
    ///
    /// A task that has been admitted must be able to go on, however long its journal. So if that
    /// does not fit in memory, it is read as soon as its caller has some room, and then overdraws
    /// it.
    pub(super) async fn history(
        &self,
        record: &TaskRecord,
        version: u64,
    ) -> Result<History, StoreError> {
        let caller = record.scope().account_name();
        let reading = self.read_history(record, version);
        match self.memory.scope(caller.clone(), reading).await {
            Err(error) if error.exhausted().is_some() => {
                let account = self.memory.account(caller);
                let some_room = account.capacity() / MAX_UNCOUNTED_READS;
                let _room = account.reserve(some_room).await;
                memory::uncounted(Box::pin(self.read_history(record, version))).await
            }
            result => result,
        }
    }

    async fn read_history(&self, record: &TaskRecord, version: u64) -> Result<History, StoreError> {
        let mut history = History::before_log(record);
        let mut bytes = 0;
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
                bytes += change.heap_size();
                history.add(change);
            }
            memory::hold_stored(bytes).map_err(StoreError::no_room)?;
        }
        Ok(history)
    }
}
