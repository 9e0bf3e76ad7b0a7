//! Keeps this process's leases fresh, and takes over the jobs of one that has gone silent.
//!
//! A lease only decides when to take over. What keeps the old run from writing is the event
//! `TakenOver` in the task's log, so no clock has to be right for a task to be safe.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::support::error::StoreError;
use crate::support::limits::millis;
use crate::tasks::store::Job;

/// Jobs that are adopted at a time, so that the replicas share those of a dead one.
const BATCH: usize = 64;
const PRUNE_EVERY: Duration = Duration::from_secs(60);

/// Keeps a job's lease fresh for as long as it lives.
pub(crate) struct Hold {
    runtime: Arc<Runtime>,
    job: Job,
    stop: Arc<CancellationToken>,
}

impl Hold {
    /// Lets any process adopt the job at once.
    pub(crate) async fn release(self) {
        let (runtime, job) = (self.runtime.clone(), self.job.clone());
        drop(self);
        // If that fails, the lease lapses by itself.
        if !runtime.is_at(&job) && runtime.store.release(&[job]).await.is_ok() {
            runtime.wake_leases();
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut live = self.runtime.live.lock();
        // The answer to this run's question may have started the next run already.
        if live
            .get(&self.job)
            .is_some_and(|stop| Arc::ptr_eq(stop, &self.stop))
        {
            live.remove(&self.job);
        }
    }
}

impl Runtime {
    pub(crate) fn hold(self: &Arc<Self>, job: Job, stop: Arc<CancellationToken>) -> Hold {
        self.live.lock().insert(job.clone(), stop.clone());
        Hold {
            runtime: self.clone(),
            job,
            stop,
        }
    }

    /// Stops the job, if this process is at it.
    pub(crate) fn interrupt(&self, job: &Job) {
        self.live.lock().get(job).inspect(|stop| stop.cancel());
    }

    fn is_at(&self, job: &Job) -> bool {
        self.live.lock().contains_key(job)
    }

    pub(crate) fn wake_leases(&self) {
        self.lease_wakeup.notify_one();
    }

    /// Starts the keeper, which ends when the runtime is stopped or dropped.
    pub(crate) fn start_leases(self: &Arc<Self>) {
        self.keep_timers();
        let weak = Arc::downgrade(self);
        let lease = self.limits.lease();
        let keeping = async move {
            let (mut beat, mut adopt_from, mut has_failed) =
                (Instant::now(), Instant::now(), false);
            while let Some(runtime) = weak.upgrade() {
                let round = async {
                    if beat <= Instant::now() {
                        beat = Instant::now() + lease / 5;
                        let jobs: Vec<_> = runtime.live.lock().keys().cloned().collect();
                        runtime.store.renew(&jobs).await?;
                        runtime.store.check().await?;
                    }
                    if adopt_from <= Instant::now() {
                        runtime.adopt(lease).await
                    } else {
                        Ok(())
                    }
                };
                let failure = round.await.err();
                if let Some(error) = &failure {
                    // While the store was down no replica could renew, so all get time to.
                    adopt_from = Instant::now() + lease / 2;
                    if !has_failed {
                        tracing::error!("{error}");
                    }
                }
                has_failed = failure.is_some();
                let _ = timeout_at(beat, runtime.lease_wakeup.notified()).await;
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(keeping));

        let (weak, retention) = (Arc::downgrade(self), millis(self.limits.store_retention_ms));
        let pruning = async move {
            while let Some(store) = weak.upgrade().map(|runtime| runtime.store.clone()) {
                let _ = store
                    .prune(retention)
                    .await
                    .inspect_err(|error| tracing::debug!("{error}"));
                drop(store);
                tokio::time::sleep(retention.clamp(Duration::from_millis(100), PRUNE_EVERY)).await;
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(pruning));
    }

    async fn adopt(self: &Arc<Self>, lease: Duration) -> Result<(), StoreError> {
        if self.jobs.is_closed() {
            return Ok(());
        }
        let adopted = self.store.adopt(lease, BATCH).await?;
        if adopted.len() == BATCH {
            self.wake_leases();
        }
        for (scope, job) in adopted.into_iter().filter(|(_, job)| !self.is_at(job)) {
            match self.owner(&scope) {
                Some(owner) if job.webhook_id.is_some() => owner.deliver(scope, job),
                // One that cannot be taken over now is found again when its lease lapses.
                Some(owner) => drop(self.jobs.spawn(self.clone().take_over(
                    owner,
                    scope,
                    job.task_id,
                ))),
                None => {}
            }
        }
        Ok(())
    }
}
