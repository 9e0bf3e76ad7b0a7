//! Cancels a task, after its undos if it has any.

use std::sync::Arc;
use std::time::Duration;

use super::writer::status_of;
use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::tasks::model::{Change, Stop, TaskRecord};
use crate::wire::a2a::{Message, TaskState};

/// How long a cancellation waits for the task's undos, before it gives the task as it stands.
const CLEANUP_WAIT: Duration = Duration::from_secs(10);

impl Runtime {
    /// Cancels a task that has not ended. Cancelling it again changes nothing.
    ///
    /// A task with undos or remote work is `canceled` only once it has cleaned up, so that the
    /// state can be trusted.
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        scope: &Scope,
        id: &str,
    ) -> Result<TaskRecord, Refusal> {
        let plan = |record: &TaskRecord| match record.task().state() {
            TaskState::Canceled => Ok(Vec::new()),
            state if state.is_final() => Err(Refusal::WrongState(state)),
            _ => Ok(give_up(record, Stop::cancelled())),
        };
        let mut record = Arc::unwrap_or_clone(self.change_and_run(scope.clone(), id, plan).await?);
        if !record.task().state().is_final() {
            record = match tokio::time::timeout(CLEANUP_WAIT, self.settle(record)).await {
                Ok(settled) => settled?,
                Err(_) => self.get(scope, id).await?,
            };
        }
        match record.task().state() {
            state if state.is_final() && state != TaskState::Canceled => {
                Err(Refusal::WrongState(state))
            }
            _ => Ok(record),
        }
    }
}

/// Ends a task at once if it has nothing to clean up, and otherwise has its run do that first.
pub(super) fn give_up(record: &TaskRecord, stop: Stop) -> Vec<Change> {
    let task = record.task();
    if !record.may_need_cleanup() {
        return vec![status_of(
            &task.id,
            &task.context_id,
            stop.state,
            stop.reason.map(Message::agent),
        )];
    }
    match (&record.stop, record.waits()) {
        (Some(_), _) => Vec::new(),
        (None, None) => vec![Change::Stopping(stop)],
        (None, Some(_)) => vec![Change::Stopping(stop), Change::Woken, Change::working()],
    }
}
