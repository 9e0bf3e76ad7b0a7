//! Takes over a task whose run was interrupted.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use super::writer::status_of;
use super::{Origin, Refusal, Runtime};
use crate::auth::{Caller, Scope};
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Event, Stop, TaskRecord};
use crate::tasks::store::Job;
use crate::wire::a2a::{Message, Task, TaskState};

/// How many takeovers past the limit a failing task gets, only to run its undos.
const CLEANUP_TAKEOVERS: usize = 3;
/// The failure of an interrupted task whose work is not safe to repeat.
pub(super) const CUT_OFF: &str = "the server stopped before the task was done; \
    it is not run again, since its work is not declared safe to repeat";
const NOT_SERVED: &str =
    "the server stopped before the task was done, and its agent is no longer served";

/// A protocol's server, which knows how to resume the tasks that were sent to it.
#[async_trait]
pub(crate) trait TaskOwner: Send + Sync {
    /// Returns whether the tasks of `scope` belong to this server.
    fn serves(&self, scope: &Scope) -> bool;

    /// Rebuilds the origin of a stored task of `caller`. Returns `None` if its agent is no longer
    /// served to them.
    async fn origin(
        self: Arc<Self>,
        record: &TaskRecord,
        caller: Caller,
    ) -> Result<Option<Origin>, Refusal>;

    /// Resumes the deliveries to a webhook. The default does nothing.
    fn deliver(&self, _: Scope, _: Job) {}
}

impl Runtime {
    pub(super) fn owner(&self, scope: &Scope) -> Option<Arc<dyn TaskOwner>> {
        self.owners
            .get()?
            .iter()
            .filter_map(Weak::upgrade)
            .find(|owner| owner.serves(scope))
    }

    /// Rebuilds the origin of a stored task. Returns `None` if no server here serves its agent to
    /// its caller.
    pub(crate) async fn origin_of(&self, record: &TaskRecord) -> Result<Option<Origin>, Refusal> {
        match self.owner(record.scope()) {
            Some(owner) => owner.origin(record, self.caller_of(record).await?).await,
            None => Ok(None),
        }
    }

    /// Takes over an adopted task, and then runs it, cleans it up or fails it.
    pub(super) async fn take_over(
        self: Arc<Self>,
        owner: Arc<dyn TaskOwner>,
        scope: Scope,
        id: String,
    ) -> Result<(), Refusal> {
        let reading = self.get(&scope, &id);
        let mut record = self.memory.scope(scope.account_name(), reading).await?;
        // A store without timers may mistake a sleeping task for a running one.
        if record.is_idle() {
            return Ok(());
        }
        let _admission = self.admit_stored(&record)?;
        let origin = owner
            .origin(&record, self.caller_of(&record).await?)
            .await?;

        let changes = self.plan_takeover(&record, origin.as_ref());
        let events: Vec<_> = changes.into_iter().map(Event).collect();
        // If anyone has written in the meantime, the task is not abandoned after all.
        if !self
            .store
            .append(&scope, &id, record.version(), &events)
            .await?
        {
            return Ok(());
        }
        record.apply_all(&events);
        self.count_settled(&events);

        match origin.filter(|_| !record.task().state().is_final()) {
            Some(origin) => {
                tracing::info!("the task {id} is taken over");
                self.begin_run(record.into(), origin).finish().await;
            }
            None => self.notify_ended(&record),
        }
        Ok(())
    }

    /// Returns the changes that let a new run continue the task, let it only clean up, or fail the
    /// task at once.
    fn plan_takeover(&self, record: &TaskRecord, origin: Option<&Origin>) -> Vec<Change> {
        let Some(reason) = self.reason_to_fail(record, origin) else {
            return vec![Change::TakenOver];
        };

        let max_takeovers = self.limits.task_takeovers.saturating_add(CLEANUP_TAKEOVERS);
        if origin.is_some() && record.may_need_cleanup() && record.epoch < max_takeovers {
            return vec![Change::TakenOver, Change::Stopping(Stop::failed(reason))];
        }

        let Task { id, context_id, .. } = record.task();
        tracing::warn!("the task {id} has failed: {reason}");
        let message = Message::agent(reason);
        vec![status_of(id, context_id, TaskState::Failed, Some(message))]
    }

    /// Returns why an interrupted task cannot continue, or `None` if it can.
    fn reason_to_fail(&self, record: &TaskRecord, origin: Option<&Origin>) -> Option<String> {
        let Some(origin) = origin else {
            return Some(NOT_SERVED.to_owned());
        };
        let limit = self.limits.task_takeovers;
        if record.epoch >= limit {
            let subject = "the task was cut off again, which";
            return Some(exceeded(subject, limit, "times", "taskTakeovers"));
        }
        if record.is_queued()
            || record.is_polling
            || origin.worker.may_restart(record, &origin.toolkit)
        {
            None
        } else {
            Some(CUT_OFF.to_owned())
        }
    }
}
