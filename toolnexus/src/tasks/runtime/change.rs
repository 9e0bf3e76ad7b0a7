//! Changes a task from outside its run, and starts or stops the run to match.

use std::sync::Arc;

use super::refusal::STOPPING;
use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::store::Job;

/// Lost races in a row after which a change is given up.
const MAX_CONFLICTS: usize = 1000;

impl Runtime {
    /// Applies what `plan` makes of the latest record. Gives the record afterwards, and whether it
    /// changed.
    pub(super) async fn change(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        for _ in 0..MAX_CONFLICTS {
            let mut record = self.get(scope, id).await?;
            let events: Vec<_> = plan(&record)?.into_iter().map(Event).collect();
            if events.is_empty()
                || self
                    .store
                    .append(scope, id, record.version(), &events)
                    .await?
            {
                events.iter().for_each(|event| record.apply(event));
                self.count_settled(&events);
                // Deliveries rest while a task waits for input.
                if self
                    .store
                    .webhooks(scope, id)
                    .await
                    .is_ok_and(|webhooks| !webhooks.is_empty())
                {
                    self.wake_leases();
                }
                return Ok((record.into(), !events.is_empty()));
            }
        }
        Err(Refusal::Unavailable("the task keeps changing; try again"))
    }

    /// Applies what `plan` makes of the latest record, and stops or starts the task's run to match.
    /// It is a job of its own, so that both happen even if the caller hangs up.
    pub(super) async fn change_and_run(
        self: &Arc<Self>,
        scope: Scope,
        id: &str,
        plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal> + Send + 'static,
    ) -> Result<Arc<TaskRecord>, Refusal> {
        let runtime = self.clone();
        let id = id.to_owned();
        let job = async move {
            let (record, is_woken) = runtime.change_and_end(&scope, &id, plan).await?;
            if is_woken {
                runtime
                    .jobs
                    .spawn(runtime.clone().run_woken(record.clone()));
            }
            Ok(record)
        };
        self.jobs.spawn(job).await.map_err(|_| STOPPING)?
    }

    /// Applies a change, and stops the run of a task that it has ended. Also tells whether it has
    /// woken the task.
    pub(super) async fn change_and_end(
        &self,
        scope: &Scope,
        id: &str,
        mut plan: impl FnMut(&TaskRecord) -> Result<Vec<Change>, Refusal>,
    ) -> Result<(Arc<TaskRecord>, bool), Refusal> {
        let mut is_woken = false;
        let noting = |record: &TaskRecord| {
            let changes = plan(record)?;
            is_woken = changes.contains(&Change::Woken);
            Ok(changes)
        };
        let (record, has_changed) = self.change(scope, id, noting).await?;
        if has_changed && record.task().state().is_final() {
            self.interrupt(&Job::run(id));
            self.ended(&record);
        }
        Ok((record, is_woken))
    }

    /// Runs a task that has been woken. If that cannot be done here and now, it is adopted later
    /// like any other.
    pub(super) async fn run_woken(self: Arc<Self>, record: Arc<TaskRecord>) {
        match (
            self.admit(record.heap_size()),
            self.origin_of(&record).await,
        ) {
            (Ok(_place), Ok(Some(origin))) => self.enter(record, origin).finish().await,
            _ => {
                if self
                    .store
                    .release(&[Job::run(&record.task().id)])
                    .await
                    .is_ok()
                {
                    self.wake_leases();
                }
            }
        }
    }
}
