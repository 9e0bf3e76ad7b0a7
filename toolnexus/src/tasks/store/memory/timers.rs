//! The index of wake times in a memory store.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::entry::Id;
use crate::support::error::StoreError;
use crate::support::limits::{Limits, exceeded};
use crate::wire::a2a::Timestamp;

/// The tasks that have a wake time. They are never evicted, so they have limits of their own.
pub(super) struct Timers {
    queue: BTreeSet<(Timestamp, Id)>,
    by_id: HashMap<Id, Timer>,
    /// The memory that all these tasks take together.
    bytes: usize,
    max_len: usize,
    max_bytes: usize,
}

struct Timer {
    wake_at: Timestamp,
    /// The memory that the timer's task takes.
    bytes: usize,
}

impl Timers {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            queue: BTreeSet::new(),
            by_id: HashMap::default(),
            bytes: 0,
            max_len: limits.stored_items,
            max_bytes: limits.stored_bytes,
        }
    }

    /// Sets a task's wake time, replacing any that it had.
    pub(super) fn insert(&mut self, id: Id, wake_at: Timestamp, bytes: usize) {
        self.remove(&id);
        self.bytes += bytes;
        self.queue.insert((wake_at, id.clone()));
        self.by_id.insert(id, Timer { wake_at, bytes });
    }

    pub(super) fn remove(&mut self, id: &str) {
        if let Some((id, timer)) = self.by_id.remove_entry(id) {
            self.queue.remove(&(timer.wake_at, id));
            self.bytes -= timer.bytes;
        }
    }

    /// Returns the ids of all the tasks that have a wake time, in any order.
    pub(super) fn ids(&self) -> impl Iterator<Item = &Id> {
        self.by_id.keys()
    }

    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.queue.first().map(|(wake_at, _)| *wake_at)
    }

    /// Returns the ids of the tasks whose wake time is `now` or earlier, earliest first.
    pub(super) fn due(&self, now: Timestamp) -> impl Iterator<Item = &Id> {
        self.queue
            .iter()
            .take_while(move |(wake_at, _)| *wake_at <= now)
            .map(|(_, id)| id)
    }

    /// Fails if these tasks have reached a limit, in which case the store takes no new task.
    pub(super) fn check_room(&self) -> Result<(), StoreError> {
        if self.by_id.len() >= self.max_len.max(1) {
            return Err(StoreError::new(exceeded(
                "the list of tasks with a timer",
                self.max_len,
                "tasks",
                "storedItems",
            )));
        }
        if self.bytes > self.max_bytes {
            return Err(StoreError::new(exceeded(
                "the size of the tasks with a timer",
                self.max_bytes,
                "bytes",
                "storedBytes",
            )));
        }
        Ok(())
    }
}
