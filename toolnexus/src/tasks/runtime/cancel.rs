//! Cancels a task, after its undos if it has any.

use std::sync::Arc;
use std::time::Duration;

use super::writer::status_of;
use super::{Refusal, Runtime};
use crate::auth::Scope;
use crate::tasks::model::{Change, Stop, TaskRecord};
use crate::wire::a2a::{Message, TaskState};

/// How long a cancellation waits for the task's undos before it returns the task as it is.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

impl Runtime {
    /// Cancels a task that has not ended. Cancelling it again changes nothing.
    ///
    /// A task with undos or remote work becomes `canceled` only once it has cleaned up, so that
    /// callers can trust that state. If the task ends in another way first, this fails.
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        scope: &Scope,
        id: &str,
    ) -> Result<TaskRecord, Refusal> {
        let plan = |record: &TaskRecord| match record.task().state() {
            TaskState::Canceled => Ok(Vec::new()),
            state if state.is_final() => Err(Refusal::WrongState(state)),
            _ => Ok(plan_stop(record, Stop::cancelled())),
        };
        let record = self.change_and_run(scope.clone(), id, plan).await?;

        let mut record = Arc::unwrap_or_clone(record);
        if !record.task().state().is_final() {
            record = match tokio::time::timeout(CLEANUP_TIMEOUT, self.wait_until_settled(record))
                .await
            {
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

/// Returns the changes that stop a task. It ends at once if it has nothing to clean up. Otherwise a
/// run must clean up first, so a waiting task is woken.
pub(super) fn plan_stop(record: &TaskRecord, stop: Stop) -> Vec<Change> {
    let task = record.task();
    if !record.may_need_cleanup() {
        return vec![status_of(
            &task.id,
            &task.context_id,
            stop.state,
            stop.reason.map(Message::agent),
        )];
    }

    if record.stop.is_some() {
        // The task is already being stopped.
        Vec::new()
    } else if record.waits().is_some() {
        vec![Change::Stopping(stop), Change::Woken, Change::working()]
    } else {
        vec![Change::Stopping(stop)]
    }
}
