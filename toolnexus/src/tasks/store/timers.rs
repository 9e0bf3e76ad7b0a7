//! What a store needs beyond [`TaskStore`](super::TaskStore) for timers, expiry and signals.

use std::time::Duration;

use async_trait::async_trait;

use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::wire::a2a::Timestamp;

/// Finds tasks by their wake times, and by their ids alone.
/// [`TaskStore::timers`](super::TaskStore::timers) gives it.
///
/// A store that has this keeps an index of [`TaskRecord::wake_at`](super::TaskRecord::wake_at),
/// which an append may set or clear. It must not prune a task that has such a time, nor adopt the
/// run of one that [is idle](super::TaskRecord::is_idle). All times are the caller's, and not the
/// database's.
#[async_trait]
pub trait TimerStore: Send + Sync {
    /// The scope of the task with this id, if there is one.
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError>;

    /// The earliest wake time in the index.
    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError>;

    /// The scopes and ids of up to `limit` tasks whose wake time is `now` or earlier.
    ///
    /// It moves each of them to `lease` after `now` in the index. So of two calls at once only one
    /// gets a task, and the task is due again if that caller never wakes it.
    async fn claim_due(
        &self,
        now: Timestamp,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError>;
}
