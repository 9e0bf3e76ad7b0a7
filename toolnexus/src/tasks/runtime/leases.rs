//! Renews this process's leases, and adopts the jobs whose leases have expired.
//!
//! A lease only decides when to take a job over. What stops the old run from writing is the event
//! `TakenOver` in the task's log, so the safety of a task does not depend on any clock.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::support::error::StoreError;
use crate::support::limits::millis;
use crate::tasks::store::Job;

/// The most jobs that are adopted at once, so that the replicas share the jobs of a dead one.
const ADOPTION_BATCH: usize = 64;
/// How many times a lease is renewed within its own length.
const RENEWALS_PER_LEASE: u32 = 5;
/// The store is pruned once per retention period, within these bounds.
const MIN_PRUNE_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// Keeps a job's lease renewed until it is dropped.
pub(crate) struct LeaseGuard {
    runtime: Arc<Runtime>,
    job: Job,
    stop: Arc<CancellationToken>,
}

impl LeaseGuard {
    /// Releases the lease, so that any process can adopt the job at once. It keeps the lease if
    /// this process has started the same job again.
    pub(crate) async fn release(self) {
        let runtime = self.runtime.clone();
        let job = self.job.clone();
        drop(self);
        if !runtime.holds(&job) {
            runtime.release_lease(job).await;
        }
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        let mut held_jobs = self.runtime.held_jobs.lock();
        // The answer to this run's question may already have started the next run, whose entry must
        // stay.
        let is_own_entry = held_jobs
            .get(&self.job)
            .is_some_and(|stop| Arc::ptr_eq(stop, &self.stop));
        if is_own_entry {
            held_jobs.remove(&self.job);
        }
    }
}

impl Runtime {
    /// Registers a job that this process works on, with the token that stops it.
    pub(crate) fn hold_lease(
        self: &Arc<Self>,
        job: Job,
        stop: Arc<CancellationToken>,
    ) -> LeaseGuard {
        self.held_jobs.lock().insert(job.clone(), stop.clone());
        LeaseGuard {
            runtime: self.clone(),
            job,
            stop,
        }
    }

    /// Stops a job, if this process is working on it.
    pub(crate) fn interrupt(&self, job: &Job) {
        if let Some(stop) = self.held_jobs.lock().get(job) {
            stop.cancel();
        }
    }

    fn holds(&self, job: &Job) -> bool {
        self.held_jobs.lock().contains_key(job)
    }

    /// Releases a job's lease in the store. If that fails, the lease expires by itself.
    pub(super) async fn release_lease(&self, job: Job) {
        if self.store.release(&[job]).await.is_ok() {
            self.wake_leases();
        }
    }

    /// Makes the lease loop look for jobs to adopt without waiting for its next renewal.
    pub(crate) fn wake_leases(&self) {
        self.lease_wakeup.notify_one();
    }

    /// Starts the loops for timers, leases and pruning. They end when the runtime is stopped or
    /// dropped.
    pub(crate) fn start_loops(self: &Arc<Self>) {
        self.start_timers();

        self.spawn_until_closed(lease_loop(Arc::downgrade(self), self.limits.lease()));

        let retention = millis(self.limits.store_retention_ms);
        self.spawn_until_closed(prune_loop(Arc::downgrade(self), retention));
    }

    /// Runs `work` in the background until this process will change no more tasks.
    pub(crate) fn spawn_until_closed(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    /// Renews the lease of each job that this process holds, and checks that the store is up.
    async fn renew_leases(&self) -> Result<(), StoreError> {
        let jobs: Vec<_> = self.held_jobs.lock().keys().cloned().collect();
        self.store.renew(&jobs).await?;
        self.store.check().await
    }

    /// Claims one batch of abandoned jobs and starts them. A job that cannot be started is found
    /// again when its lease expires.
    async fn adopt(self: &Arc<Self>, lease: Duration) -> Result<(), StoreError> {
        if self.tracker.is_closed() {
            return Ok(());
        }
        let adopted = self.store.adopt(lease, ADOPTION_BATCH).await?;
        let may_have_more = adopted.len() == ADOPTION_BATCH;
        if may_have_more {
            self.wake_leases();
        }

        for (scope, job) in adopted {
            if self.holds(&job) {
                continue;
            }
            let Some(owner) = self.owner(&scope) else {
                continue;
            };
            if job.webhook_id.is_some() {
                owner.deliver(scope, job);
            } else {
                self.tracker
                    .spawn(self.clone().take_over(owner, scope, job.task_id));
            }
        }
        Ok(())
    }
}

/// Renews leases at a fixed interval, and adopts jobs after each renewal and each wake-up.
async fn lease_loop(runtime: Weak<Runtime>, lease: Duration) {
    let mut next_renewal = Instant::now();
    let mut adopt_from = Instant::now();
    let mut is_store_down = false;
    while let Some(runtime) = runtime.upgrade() {
        let mut result = Ok(());
        if next_renewal <= Instant::now() {
            next_renewal = Instant::now() + lease / RENEWALS_PER_LEASE;
            result = runtime.renew_leases().await;
        }
        if result.is_ok() && adopt_from <= Instant::now() {
            result = runtime.adopt(lease).await;
        }

        if let Err(error) = &result {
            // No replica can renew while the store is down, so give them all time to do so before
            // adopting their jobs.
            adopt_from = Instant::now() + lease / 2;
            if !is_store_down {
                tracing::error!("{error}");
            }
        }
        is_store_down = result.is_err();
        let _ = timeout_at(next_renewal, runtime.lease_wakeup.notified()).await;
    }
}

async fn prune_loop(runtime: Weak<Runtime>, retention: Duration) {
    let interval = retention.clamp(MIN_PRUNE_INTERVAL, MAX_PRUNE_INTERVAL);
    while let Some(store) = runtime.upgrade().map(|runtime| runtime.store.clone()) {
        if let Err(error) = store.prune(retention).await {
            tracing::debug!("{error}");
        }
        drop(store);
        tokio::time::sleep(interval).await;
    }
}
