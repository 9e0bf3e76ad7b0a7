//! The index of wake times in a memory store.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::entry::Id;
use crate::support::error::StoreError;
use crate::support::limits::exceeded;
use crate::wire::a2a::Timestamp;

/// The tasks that must be woken at a time.
pub(super) struct Timers {
    pub(super) queue: BTreeSet<(Timestamp, Id)>,
    /// The place of each in the queue, and its weight.
    pub(super) places: HashMap<Id, (Timestamp, usize)>,
    pub(super) weight: usize,
    pub(super) max_len: usize,
    pub(super) max_weight: usize,
}

impl Timers {
    pub(super) fn insert(&mut self, id: Id, time: Timestamp, weight: usize) {
        self.remove(&id);
        self.weight += weight;
        self.queue.insert((time, id.clone()));
        self.places.insert(id, (time, weight));
    }

    pub(super) fn remove(&mut self, id: &str) {
        if let Some((id, (time, weight))) = self.places.remove_entry(id) {
            self.queue.remove(&(time, id));
            self.weight -= weight;
        }
    }

    pub(super) fn check_room(&self) -> Result<(), StoreError> {
        if self.places.len() >= self.max_len.max(1) {
            return Err(StoreError::new(exceeded(
                "the list of tasks with a timer",
                self.max_len,
                "tasks",
                "storedItems",
            )));
        }
        if self.weight > self.max_weight {
            return Err(StoreError::new(exceeded(
                "the size of the tasks with a timer",
                self.max_weight,
                "bytes",
                "storedBytes",
            )));
        }
        Ok(())
    }
}
