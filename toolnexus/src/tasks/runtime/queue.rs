//! Admits tasks to this process, and gives them their turns to run.
//!
//! Each limit is a [`Budget`], of which a caller has only a share. So while one caller's tasks fill
//! their part of the queue and of the running slots, another's task starts at once.

use std::sync::Arc;

use super::refusal::STOPPING;
use super::{Refusal, Runtime};
use crate::auth::Caller;
use crate::support::budget::{Budget, Reservation, Resource};
use crate::support::heap_size::Footprint;
use crate::support::limits::Limits;
use crate::support::memory::{BASE_BYTES, largest_stored};
use crate::tasks::model::TaskRecord;

pub(super) struct Queue {
    /// The admitted tasks, whether they run or wait for their turn.
    tasks: Arc<Budget>,
    /// The memory of their messages. It is a part of the memory for work in flight, so that a
    /// caller whose queue is full can still read and cancel their tasks.
    bytes: Arc<Budget>,
    pub(super) running: Arc<Budget>,
}

impl Queue {
    pub(super) fn new(limits: &Limits) -> Self {
        let budget = |limit, what, unit, setting, value| {
            let resource = Resource {
                what,
                unit,
                setting,
                value,
            };
            Budget::new(limit, limits.caller_share, resource)
        };
        let running = limits.running_tasks;
        let waiting = limits.waiting_tasks;
        let admitted = running.saturating_add(waiting);
        let bytes = limits.stored_bytes;
        Self {
            tasks: budget(admitted, "the queue", "tasks", "waitingTasks", waiting),
            bytes: budget(
                bytes,
                "the size of the queue",
                "bytes",
                "storedBytes",
                bytes,
            ),
            running: budget(running, "the work", "tasks", "runningTasks", running),
        }
    }
}

/// A task's place in the queue, which is given back when this is dropped.
pub(super) struct QueuePermit {
    _slot: Reservation,
    _bytes: Reservation,
    memory: Reservation,
}

impl QueuePermit {
    /// Counts the whole of a task that was admitted by the size of an answer.
    pub(super) fn cover(&mut self, record: &TaskRecord) {
        let largest = largest_stored(self.memory.account());
        let bytes = BASE_BYTES + Footprint::of(record).as_result().min(largest);
        self.memory.resize(bytes.max(self.memory.amount()));
    }
}

impl Runtime {
    /// Reserves a place in the queue for a task of `caller` that takes `bytes` of memory.
    pub(super) fn admit(&self, caller: &Caller, bytes: usize) -> Result<QueuePermit, Refusal> {
        if self.tracker.is_closed() {
            return Err(STOPPING);
        }
        let name = caller.account_name();
        let slot = self.queue.tasks.account(name.clone()).try_reserve(1)?;

        // A task that is larger than a limit still fits when nothing else is there. Its request has
        // been admitted, or it has been stored under other limits.
        let queue = self.queue.bytes.account(name.clone());
        let queued_bytes = bytes.min(queue.capacity());
        let memory = self.memory.account(name);
        let held_bytes = bytes.min(largest_stored(&memory)) + BASE_BYTES + caller.heap_size();
        Ok(QueuePermit {
            _slot: slot,
            _bytes: queue.try_reserve(queued_bytes)?,
            memory: memory.try_reserve(held_bytes)?,
        })
    }

    /// Reserves a place in the queue for a stored task.
    pub(super) fn admit_stored(&self, record: &TaskRecord) -> Result<QueuePermit, Refusal> {
        self.admit(&record.caller(), Footprint::of(record).as_request())
    }
}
