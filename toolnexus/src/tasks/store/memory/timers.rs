//! The index of wake times in a memory store.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::entry::{Entry, Id};
use crate::auth::Scope;
use crate::support::budget::{Budget, Exhausted, Reservation, Resource};
use crate::support::limits::{Limits, Stored};
use crate::wire::a2a::Timestamp;

/// The tasks that have a wake time. They are never evicted, so they have limits of their own.
pub(super) struct Timers {
    queue: BTreeSet<(Timestamp, Id)>,
    by_id: HashMap<Id, Timer>,
    tasks: Arc<Budget>,
    bytes: Arc<Budget>,
}

struct Timer {
    wake_at: Timestamp,
    /// Its task's part of the tasks and of the bytes.
    _room: [Reservation; 2],
}

impl Timers {
    pub(super) fn new(limits: &Limits) -> Self {
        let budget = |what, limit, unit, setting| {
            let resource = Resource {
                what,
                unit,
                setting,
                value: limit,
            };
            Budget::new(limit, limits.caller_share, resource)
        };
        // A third stays for the tasks that have ended, whose callers have yet to read them.
        let max_bytes = limits.stored(Stored::Tasks) / 3 * 2;
        Self {
            queue: BTreeSet::new(),
            by_id: HashMap::default(),
            tasks: budget(
                "the list of tasks with a timer",
                limits.stored_items,
                "tasks",
                "storedItems",
            ),
            bytes: budget(
                "the size of the tasks with a timer",
                max_bytes,
                "bytes",
                "storedBytes",
            ),
        }
    }

    /// The memory that all these tasks take together.
    pub(super) fn bytes(&self) -> usize {
        self.bytes.used()
    }

    /// Sets a task's wake time, replacing any that it had.
    pub(super) fn insert(&mut self, entry: &Entry, wake_at: Timestamp) {
        self.remove(&entry.id);
        let caller = entry.record.scope().account_name();
        let room = [
            self.tasks.account(caller.clone()).overdraw(1),
            self.bytes.account(caller).overdraw(entry.bytes),
        ];
        self.queue.insert((wake_at, entry.id.clone()));
        self.by_id.insert(
            entry.id.clone(),
            Timer {
                wake_at,
                _room: room,
            },
        );
    }

    pub(super) fn remove(&mut self, id: &str) {
        if let Some((id, timer)) = self.by_id.remove_entry(id) {
            self.queue.remove(&(timer.wake_at, id));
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

    /// Fails if the caller of `scope` may have no more such tasks. The store then takes no new task
    /// of theirs, since any task may come to sleep.
    pub(super) fn check_room(&self, scope: &Scope) -> Result<(), Exhausted> {
        if self.by_id.is_empty() {
            return Ok(());
        }
        for budget in [&self.tasks, &self.bytes] {
            budget.account(scope.account_name()).try_reserve(1)?;
        }
        Ok(())
    }
}
