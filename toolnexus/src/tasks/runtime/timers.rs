//! Wakes tasks when their wake times come.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::Runtime;
use super::cancel::give_up;
use crate::support::error::StoreError;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Stop, TaskRecord};
use crate::wire::a2a::Timestamp;

/// How often the store is asked for timers that other replicas have set.
const POLL: Duration = Duration::from_secs(1);
/// Tasks that are woken at a time.
const BATCH: usize = 64;

impl Runtime {
    /// Starts to wake tasks as their times come, until the runtime is stopped or dropped.
    pub(super) fn keep_timers(self: &Arc<Self>) {
        if self.store.timers().is_none() {
            return;
        }
        let weak = Arc::downgrade(self);
        let clock = self.clock.clone();
        let timer_set = self.timer_set.clone();
        // Tasks that are due wait in the store, and not in memory, until there is room to run them.
        let room = Arc::new(Semaphore::new(
            self.limits
                .running_tasks
                .clamp(BATCH, Semaphore::MAX_PERMITS),
        ));
        let keeping = async move {
            while let Some(runtime) = weak.upgrade().filter(|runtime| !runtime.jobs.is_closed()) {
                // The keeper reports a store that is down.
                let next = runtime.wake_due(&room).await.unwrap_or(None);
                drop(runtime);
                let latest = clock.after(POLL);
                tokio::select! {
                    () = clock.sleep_until(next.map_or(latest, |next| next.min(latest))) => {}
                    () = timer_set.notified() => {}
                }
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(keeping));
    }

    /// Wakes some of the tasks that are due, and tells when to look again.
    async fn wake_due(
        self: &Arc<Self>,
        room: &Arc<Semaphore>,
    ) -> Result<Option<jiff::Timestamp>, StoreError> {
        let Some(timers) = self.store.timers() else {
            return Ok(None);
        };
        let next = timers.next_wake().await?.map(Timestamp::exact);
        if next.is_none_or(|next| next > self.clock.now()) {
            return Ok(next);
        }
        let mut permits = Vec::from_iter(room.clone().acquire_owned().await.ok());
        permits
            .extend(std::iter::from_fn(|| room.clone().try_acquire_owned().ok()).take(BATCH - 1));
        let due = timers
            .claim_due(
                Timestamp::from_exact(self.clock.now()),
                self.limits.lease(),
                permits.len(),
            )
            .await?;
        // Another replica may be claiming the very tasks that are due.
        let pause = if due.is_empty() {
            Duration::from_millis(10)
        } else {
            Duration::ZERO
        };
        for ((scope, id), permit) in due.into_iter().zip(permits) {
            let runtime = self.clone();
            self.jobs.spawn(async move {
                // If this fails, the claim lapses and the task is due again.
                if let Ok((record, true)) = runtime
                    .change_and_end(&scope, &id, |record| Ok(runtime.wake(record)))
                    .await
                {
                    runtime.run_woken(record).await;
                }
                drop(permit);
            });
        }
        Ok(Some(self.clock.after(pause)))
    }

    fn wake(&self, record: &TaskRecord) -> Vec<Change> {
        if record
            .wake_at()
            .is_none_or(|time| time.exact() > self.clock.now())
        {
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
        let cause = exceeded(
            "its wait",
            usize::try_from(self.retention_ms()).unwrap_or(usize::MAX),
            "ms",
            setting,
        );
        give_up(
            record,
            Stop::failed(format!("the task has expired: {cause}")),
        )
    }
}
