//! Wakes tasks when their wake times come.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Runtime;
use super::cancel::plan_stop;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Stop, TaskRecord};
use crate::wire::a2a::Timestamp;

/// How often the store is asked for timers that other replicas have set.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The most tasks that are claimed at once.
const CLAIM_BATCH: usize = 64;
/// The pause after a claim that got nothing, as when another replica is claiming the same tasks.
const CONTENTION_PAUSE: Duration = Duration::from_millis(10);

impl Runtime {
    /// Starts the loop that wakes tasks at their wake times, if the store supports timers. The loop
    /// ends when the runtime is stopped or dropped.
    pub(super) fn start_timers(self: &Arc<Self>) {
        if self.store.timers().is_none() {
            return;
        }
        let weak = Arc::downgrade(self);
        let clock = self.clock.clone();
        let wakeup = self.timer_wakeup.clone();
        // A task is claimed only once it has a slot, so a backlog waits in the store and not in
        // memory.
        let slot_count = self
            .limits
            .running_tasks
            .clamp(CLAIM_BATCH, Semaphore::MAX_PERMITS);
        let slots = Arc::new(Semaphore::new(slot_count));

        let timer_loop = async move {
            while let Some(runtime) = weak.upgrade()
                && !runtime.tracker.is_closed()
            {
                // An error is ignored here, because the lease loop reports a store that is down.
                let next_wake = runtime.wake_due(&slots).await.unwrap_or(None);
                drop(runtime);

                let next_poll = clock.after(POLL_INTERVAL);
                let deadline = next_wake.map_or(next_poll, |next_wake| next_wake.min(next_poll));
                tokio::select! {
                    () = clock.sleep_until(deadline) => {}
                    () = wakeup.notified() => {}
                }
            }
        };
        self.spawn_until_closed(timer_loop);
    }

    /// Wakes one batch of the tasks that are due. Returns when to look again, or `None` if no task
    /// has a wake time.
    async fn wake_due(
        self: &Arc<Self>,
        slots: &Arc<Semaphore>,
    ) -> Result<Option<jiff::Timestamp>, StoreError> {
        let Some(timers) = self.store.timers() else {
            return Ok(None);
        };
        let next_wake = timers.next_wake().await?.map(Timestamp::exact);
        if next_wake.is_none_or(|next_wake| next_wake > self.clock.now()) {
            return Ok(next_wake);
        }

        let permits = acquire_batch(slots).await;
        let now = Timestamp::from_exact(self.clock.now());
        let due = timers
            .claim_due(now, self.limits.lease(), permits.len())
            .await?;
        let pause = if due.is_empty() {
            CONTENTION_PAUSE
        } else {
            Duration::ZERO
        };

        for ((scope, id), permit) in due.into_iter().zip(permits) {
            let runtime = self.clone();
            self.tracker.spawn(async move {
                let Some(record) = runtime.wake(&scope, &id).await else {
                    return;
                };
                // A caller with a name is held back by their share of the queue. If their tasks
                // kept these slots too, no other caller's timer would fire.
                let _permit = scope.caller().is_none().then_some(permit);
                runtime.run_woken(record).await;
            });
        }
        Ok(Some(self.clock.after(pause)))
    }

    /// Wakes a claimed task, and returns it if it needs a run. If the write fails, the claim
    /// expires and the task is due again.
    async fn wake(&self, scope: &Scope, id: &str) -> Option<Arc<TaskRecord>> {
        let waking = async {
            // A task that watches a peer is not woken at first, since the peer must be asked.
            let plan = |record: &TaskRecord| match self.due_watch(record) {
                Some(_) => Ok(Vec::new()),
                None => Ok(self.plan_wake(record)),
            };
            let stored = self.change_and_end(scope, id, plan).await?;
            match self.due_watch(&stored.record) {
                Some(watch) => Box::pin(self.poll_watched(&stored.record, watch)).await,
                None => Ok(stored),
            }
        };
        let stored = self.memory.scope(scope.account_name(), waking).await.ok()?;
        stored.needs_run.then_some(stored.record)
    }

    pub(super) fn is_due(&self, record: &TaskRecord) -> bool {
        record
            .wake_at()
            .is_some_and(|time| time.exact() <= self.clock.now())
    }

    /// Returns the changes that resume or expire a task, or none if it is not due after all.
    pub(super) fn plan_wake(&self, record: &TaskRecord) -> Vec<Change> {
        if !self.is_due(record) {
            return Vec::new();
        }
        if !record.is_expiring() {
            return vec![Change::Woken, Change::working()];
        }

        let setting = if self.store.is_durable() {
            "storeRetentionMs"
        } else {
            "retentionMs"
        };
        let limit = usize::try_from(self.retention_ms()).unwrap_or(usize::MAX);
        let cause = exceeded("its wait", limit, "ms", setting);
        plan_stop(
            record,
            Stop::failed(format!("the task has expired: {cause}")),
        )
    }
}

/// Waits for one permit, and then takes as many more as are free, up to a batch.
async fn acquire_batch(slots: &Arc<Semaphore>) -> Vec<OwnedSemaphorePermit> {
    let mut permits = Vec::new();
    if let Ok(permit) = slots.clone().acquire_owned().await {
        permits.push(permit);
    }
    while permits.len() < CLAIM_BATCH
        && let Ok(permit) = slots.clone().try_acquire_owned()
    {
        permits.push(permit);
    }
    permits
}
