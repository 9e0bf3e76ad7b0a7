//! Changes a task from outside its run, and starts or stops the run to match.

use std::sync::Arc;

use super::refusal::STOPPING;
use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::Job;

/// A change fails after it has lost this many compare-and-swaps in a row.
const MAX_CONFLICTS: usize = 1000;

/// A task after an attempt to change it.
pub(super) struct Changed {
    pub(super) record: Arc<TaskRecord>,
    /// False if the plan found nothing to do.
    pub(super) has_changed: bool,
}

/// A task after something was stored for it.
pub(super) struct Stored {
    pub(super) record: Arc<TaskRecord>,
    /// Whether the write created or woke the task, so that the writer must start its run.
    pub(super) needs_run: bool,
}

impl Runtime {
    /// Appends the changes that `plan` derives from the task's latest record.
    ///
    /// If another writer gets in first, `plan` is called again with the new record.
    pub(super) async fn change(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<Changed, Refusal> {
        for _ in 0..MAX_CONFLICTS {
            let mut record = self.get(scope, id).await?;
            let events: Vec<_> = plan(&record)?.into_iter().map(Event).collect();
            let has_changed = !events.is_empty();
            if has_changed
                && !self
                    .store
                    .append(scope, id, record.version(), &events)
                    .await?
            {
                continue;
            }

            let approvals: Vec<_> = record
                .approvals()
                .map(|request| request.id.clone())
                .collect();
            record.apply_all(&events);
            self.count_settled(&events);
            if has_changed && !approvals.is_empty() {
                Box::pin(self.unlist_closed(&approvals, &record)).await;
            }
            // The deliveries of an idle task have no process, so one must adopt them again.
            if self.has_webhooks(scope, id).await {
                self.wake_leases();
            }
            return Ok(Changed {
                record: record.into(),
                has_changed,
            });
        }
        Err(Refusal::Unavailable("the task keeps changing; try again"))
    }

    async fn has_webhooks(&self, scope: &Scope, id: &str) -> bool {
        let webhooks = self.store.webhooks(scope, id).await;
        webhooks.is_ok_and(|webhooks| !webhooks.is_empty())
    }

    /// Applies a [change](Self::change), and then stops or starts the task's run to match.
    ///
    /// It is spawned, so that both happen even if the caller disconnects.
    pub(super) async fn change_and_run(
        self: &Arc<Self>,
        scope: Scope,
        id: &str,
        plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal> + Send + 'static,
    ) -> Result<Arc<TaskRecord>, Refusal> {
        let runtime = self.clone();
        let id = id.to_owned();
        let job = async move {
            let changing = runtime.change_and_end(&scope, &id, plan);
            let changing = runtime.memory.scope(scope.account_name(), changing);
            let Stored { record, needs_run } = changing.await?;
            if needs_run {
                let run = runtime.clone().run_woken(record.clone());
                runtime.tracker.spawn(run);
            }
            Ok(record)
        };
        self.tracker.spawn(job).await.map_err(|_| STOPPING)?
    }

    /// Applies a [change](Self::change), and stops the task's run if the change has ended the task.
    pub(super) async fn change_and_end(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<Stored, Refusal> {
        let mut is_woken = false;
        let observed_plan = |record: &TaskRecord| {
            let changes = plan(record)?;
            let wakes = |change: &Change| matches!(change, Change::Woken | Change::Message(_));
            is_woken = changes.iter().any(wakes);
            Ok(changes)
        };
        let Changed {
            record,
            has_changed,
        } = self.change(scope, id, observed_plan).await?;

        if has_changed && record.task().state().is_final() {
            self.interrupt(&Job::run(id));
            self.notify_ended(&record);
            Box::pin(self.forget_headers(id)).await;
        }
        Ok(Stored {
            record,
            needs_run: is_woken,
        })
    }

    /// Runs a task that has been woken. If this process cannot run it at the moment, it releases
    /// the lease so that the task is adopted later.
    pub(super) async fn run_woken(self: Arc<Self>, record: Arc<TaskRecord>) {
        let admission = self.admit_stored(&record);
        let origin = self.origin_of(&record).await;
        if admission.is_ok()
            && let Ok(Some(origin)) = origin
        {
            self.begin_run(record, origin).finish().await;
        } else {
            self.release_lease(Job::run(&record.task().id)).await;
        }
    }
}
