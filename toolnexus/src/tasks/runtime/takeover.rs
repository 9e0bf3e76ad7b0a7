//! Takes over a task whose run was interrupted.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use super::writer::status_of;
use super::{Origin, Refusal, Runtime};
use crate::auth::Scope;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Event, Stop, TaskRecord};
use crate::tasks::store::Job;
use crate::wire::a2a::{Message, TaskState};

/// Takeovers past the limit in which a task that has failed may still try to run its undos.
const CLEANUP_TAKEOVERS: usize = 3;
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

impl Runtime {
    pub(super) fn owner(&self, scope: &Scope) -> Option<Arc<dyn TaskOwner>> {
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

    pub(super) async fn take_over(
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
