//! Keeps this process's leases fresh, and takes over the jobs of one that has gone silent.
//!
//! A lease only decides when to take over. What keeps the old run from writing is the event
//! `TakenOver` in the task's log, so no clock has to be right for a task to be safe.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::writer::status_of;
use super::{Origin, Refusal, Runtime};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::limits::{exceeded, millis};
use crate::tasks::model::{Change, Event, Stop, TaskRecord};
use crate::tasks::store::Job;
use crate::wire::a2a::{Message, TaskState};

/// Jobs that are adopted at a time, so that the replicas share those of a dead one.
const BATCH: usize = 64;
/// Takeovers past the limit in which a task that has failed may still try to run its undos.
const CLEANUP_TAKEOVERS: usize = 3;
const PRUNE_EVERY: Duration = Duration::from_secs(60);
pub(super) const CUT_OFF: &str = "the server stopped before the task was done; it is not run again, since its work is not declared safe to repeat";

/// A protocol's server, which knows how to go on with the tasks that were sent to it.
#[async_trait]
pub(crate) trait TaskOwner: Send + Sync {
    fn serves(&self, scope: &Scope) -> bool;

    /// Who does the task's work, unless its agent is no longer there for its caller.
    async fn origin(self: Arc<Self>, record: &TaskRecord) -> Result<Option<Origin>, Refusal>;

    /// Goes on with the deliveries to a webhook.
    fn deliver(&self, _: Scope, _: Job) {}
}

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

    fn owner(&self, scope: &Scope) -> Option<Arc<dyn TaskOwner>> {
        self.owners
            .get()?
            .iter()
            .filter_map(Weak::upgrade)
            .find(|owner| owner.serves(scope))
    }

    /// Who does the task's work, unless its agent is no longer there for its caller.
    pub(crate) async fn origin_of(&self, record: &TaskRecord) -> Result<Option<Origin>, Refusal> {
        match self.owner(record.scope()) {
            Some(owner) => owner.origin(record).await,
            None => Ok(None),
        }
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

    async fn take_over(
        self: Arc<Self>,
        owner: Arc<dyn TaskOwner>,
        scope: Scope,
        id: String,
    ) -> Result<(), Refusal> {
        let mut record = self.get(&scope, &id).await?;
        // A store with no timers takes a task that sleeps for one at work.
        if record.is_idle() {
            return Ok(());
        }
        let _place = self.admit(record.heap_size())?;
        let origin = owner.origin(&record).await?;
        let limit = self.limits.task_takeovers;
        let failure = match &origin {
            None => Some(
                "the server stopped before the task was done, and its agent is no longer served"
                    .to_owned(),
            ),
            Some(_) if record.epoch >= limit => Some(exceeded(
                "the task was cut off again, which",
                limit,
                "times",
                "taskTakeovers",
            )),
            Some(origin)
                if record.is_queued() || origin.worker.may_restart(&record, &origin.toolkit) =>
            {
                None
            }
            Some(_) => Some(CUT_OFF.to_owned()),
        };
        let may_clean_up = origin.is_some()
            && record.may_need_cleanup()
            && record.epoch < limit.saturating_add(CLEANUP_TAKEOVERS);
        let changes = match failure {
            None => vec![Change::TakenOver],
            Some(reason) if may_clean_up => {
                vec![Change::TakenOver, Change::Stopping(Stop::failed(reason))]
            }
            Some(reason) => {
                tracing::warn!("the task {id} has failed: {reason}");
                vec![status_of(
                    &id,
                    &record.task().context_id,
                    TaskState::Failed,
                    Some(Message::agent(reason)),
                )]
            }
        };
        let events: Vec<_> = changes.into_iter().map(Event).collect();
        // If anyone has written meanwhile, the task is in other hands.
        if !self
            .store
            .append(&scope, &id, record.version(), &events)
            .await?
        {
            return Ok(());
        }
        for event in &events {
            record.apply(event);
        }
        self.count_settled(&events);
        match origin.filter(|_| !record.task().state().is_final()) {
            Some(origin) => {
                tracing::info!("the task {id} is taken over");
                self.enter(record.into(), origin).finish().await;
            }
            None => self.ended(&record),
        }
        Ok(())
    }
}
