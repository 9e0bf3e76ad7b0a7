//! What a store needs beyond [`TaskStore`](super::TaskStore) for timers, expiry and signals.

use std::time::Duration;

use async_trait::async_trait;

use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::wire::a2a::Timestamp;

/// Finds tasks by wake time, or by id alone, for timers, expiry and signals.
///
/// Implement it on the same type as [`TaskStore`], and return `Some(self)` from
/// [`TaskStore::timers`]. `testing::check_task_store` then checks it too. What [`TaskStore`] says
/// of atomicity and errors also applies here.
///
/// # The index of wake times
///
/// The store keeps an index of the tasks of all scopes by [`TaskRecord::wake_at`]. An
/// [append] may set, change or clear that time, and must update the index in the same atomic write.
/// Otherwise a crash could leave a task asleep for ever.
///
/// The index only says which tasks to look at. The runtime reads the task, checks its wake time
/// again and wakes it with an append. So claiming a task twice does no harm, but a task that is
/// missing from the index is never woken.
///
/// # Sleeping tasks
///
/// A task that sleeps or waits for a signal has the state `working`, but [is idle].
/// [`TaskStore::adopt`] must not return its run, and [`TaskStore::prune`] must not delete any task
/// that has a wake time.
///
/// # Clocks
///
/// Every time here comes from the program's clock. Never compare one with the database's clock. A
/// store that keeps less precision should round wake times up, so that no task is claimed early.
///
/// [append]: crate::store::TaskStore::append
/// [is idle]: crate::store::TaskRecord::is_idle
/// [`TaskStore`]: crate::store::TaskStore
/// [`TaskStore::timers`]: crate::store::TaskStore::timers
/// [`TaskStore::adopt`]: crate::store::TaskStore::adopt
/// [`TaskStore::prune`]: crate::store::TaskStore::prune
/// [`TaskRecord::wake_at`]: crate::store::TaskRecord::wake_at
#[async_trait]
pub trait TimerStore: Send + Sync {
    /// Returns the scope of the task `id`, or `None` if no scope has such a task.
    ///
    /// It must find a task in any state, with or without a wake time. The sender of a signal knows
    /// only the task's id, and `id` may be any text that was put in a signal's URL.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read, or the task cannot be decoded.
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError>;

    /// Returns the earliest time in the index, which may be in the past, or `None` if the index is
    /// empty.
    ///
    /// A [claimed](Self::claim_due) task counts with the time at which its claim expires. Each
    /// process calls this about once a second even when nothing is due, so it should be cheap.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read. The runtime tries again within a second.
    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError>;

    /// Claims up to `limit` tasks whose time in the index is `now` or earlier, and returns their
    /// scopes and ids in any order. Prefer the earliest, so that none is starved.
    ///
    /// Claiming a task sets its time in the index to `now + lease`, and changes neither its record
    /// nor its version. Selecting a task and moving its time must be one atomic step, so that only
    /// one of several concurrent calls gets it. A claim has no owner and is never released: either
    /// the append that wakes the task clears it, or the task becomes due again.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read or written. A task that was claimed but not returned is
    /// due again after `lease`.
    async fn claim_due(
        &self,
        now: Timestamp,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError>;
}
