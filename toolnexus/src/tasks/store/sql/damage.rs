//! Keeps a task whose rows cannot be decoded from affecting any other.
//!
//! Such a task is failed by an ordinary append, which stops its run and ends its streams. No row is
//! changed or deleted, so an operator can still see what it held. Its readers get a stand-in that
//! is made from the columns which the store keeps beside the JSON. A task that had ended keeps its
//! state, since a caller who is told of a failure may well do its work again.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use super::statement::{Row, arguments};
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::json::from_stored;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::wire::a2a::{Message, Task, TaskState, TaskStatus};

const FAILED: &str = "what is stored for this task is damaged, so it cannot go on; any steps that \
    it has done are not undone";
const UNREADABLE: &str = "what is stored for this task is damaged, so its content cannot be shown";

/// How often the failure of a damaged task is tried in a row.
const ATTEMPTS: usize = 10;

/// Selects a task's id, a space and the start of its record, which has its scope.
macro_rules! identity {
    () => {
        "id || ' ' || substr(record, 1, 1024)"
    };
}
pub(super) use identity;

/// What the columns of a task's row say.
struct Columns {
    version: u64,
    state: TaskState,
    status_at: u64,
    scope_key: String,
}

impl SqlStore {
    /// Reads the scope and the id from a row of [`identity`]. Returns `None` for a task whose scope
    /// cannot be read, and fails that task.
    pub(super) async fn identify(&self, row: Row) -> Result<Option<(Scope, String)>, StoreError> {
        let (_, text) = row;
        let (id, start) = text.split_once(' ').unwrap_or((&text, ""));
        if let Some(scope) = scope_in(start) {
            return Ok(Some((scope, id.to_owned())));
        }

        // The scope may only be longer than the start.
        let select = "SELECT version, record FROM toolnexus_tasks WHERE id = $1";
        let Some((_, record)) = self.database.run(select, arguments![id]).await?.pop() else {
            return Ok(None);
        };
        if let Some(scope) = scope_in(&record) {
            return Ok(Some((scope, id.to_owned())));
        }
        self.fail_damaged(id, "its record is invalid").await?;
        Ok(None)
    }

    /// Fails a damaged task, and returns what stands in for its record.
    pub(super) async fn stand_in(
        &self,
        scope: &Scope,
        id: &str,
        snapshot: &str,
        cause: &str,
    ) -> Result<Option<TaskRecord>, StoreError> {
        let columns = self.fail_damaged(id, cause).await?;
        let Some(columns) = columns.filter(|columns| columns.scope_key == key(scope)) else {
            return Ok(None);
        };

        let context_id = member_after(snapshot, r#""contextId":"#).unwrap_or_else(|| id.to_owned());
        let text = if columns.state == TaskState::Failed {
            FAILED
        } else {
            UNREADABLE
        };
        let mut task = Task::new(id.to_owned(), context_id, columns.state);
        let time = SystemTime::UNIX_EPOCH + Duration::from_micros(columns.status_at);
        task.status.timestamp = Some(time.into());
        task.status.message = Some(
            Message::agent(text)
                .in_context(&task.context_id)
                .in_task(id),
        );
        Ok(Some(TaskRecord::bare(scope.clone(), columns.version, task)))
    }

    /// Fails a damaged task, and returns the error for the read that has found the damage.
    pub(super) async fn damaged(&self, id: &str, cause: &str) -> StoreError {
        match self.fail_damaged(id, cause).await {
            Ok(_) => StoreError::damaged(format!("the task {id} is damaged: {cause}")),
            Err(error) => error,
        }
    }

    /// Logs the damage, and fails the task unless it has ended. Returns its columns after that.
    async fn fail_damaged(&self, id: &str, cause: &str) -> Result<Option<Columns>, StoreError> {
        let mut has_failed_it = false;
        let mut tried_version = None;
        // Another replica or a live run may write first. Then the next round, or the next read,
        // tries again.
        for _ in 0..ATTEMPTS {
            let Some(mut columns) = self.select_columns(id).await? else {
                return Ok(None);
            };
            // Nobody else has written, so the row is too damaged to take even its failure.
            let is_stuck = tried_version.replace(columns.version) == Some(columns.version);
            if is_stuck && !columns.state.is_final() {
                columns.state = TaskState::Failed;
            }
            if columns.state.is_final() {
                if !has_failed_it && self.damage_reports.allows() {
                    tracing::error!("the task {id} is damaged in the store: {cause}");
                }
                return Ok(Some(columns));
            }

            let message = Message::agent(FAILED).in_task(id);
            let failed = [Event(Change::Status(
                TaskStatus::now(TaskState::Failed, Some(message)).into(),
            ))];
            has_failed_it = self
                .insert_events(columns.scope_key, id, columns.version, &failed)
                .await?;
            if has_failed_it {
                tracing::error!("the task {id} is damaged in the store, and has failed: {cause}");
            }
        }
        Err(StoreError::new(format!(
            "the damaged task {id} keeps changing"
        )))
    }

    async fn select_columns(&self, id: &str) -> Result<Option<Columns>, StoreError> {
        let select = "SELECT version, scope || ' ' || status_at || ' ' || state \
                      FROM toolnexus_tasks WHERE id = $1";
        let Some((version, text)) = self.database.run(select, arguments![id]).await?.pop() else {
            return Ok(None);
        };
        let mut words = text.split(' ');
        let mut next = || words.next().unwrap_or_default();
        Ok(Some(Columns {
            version: version.unsigned_abs(),
            scope_key: next().to_owned(),
            status_at: next().parse().unwrap_or(0),
            state: state_named(next()),
        }))
    }
}

/// Reads a state as its column has it, such as `input-required`.
pub(super) fn state_named(name: &str) -> TaskState {
    let name = format!("TASK_STATE_{}", name.replace('-', "_").to_uppercase());
    TaskState::deserialize(Value::from(name)).unwrap_or_default()
}

/// Reads the scope, which is the first member of a record, even if the rest is missing.
fn scope_in(record: &str) -> Option<Scope> {
    member_after(record, r#""scope":"#)
}

/// Reads the value that follows the first `key` in JSON that may be cut short.
fn member_after<T: for<'a> Deserialize<'a>>(json: &str, key: &str) -> Option<T> {
    let (_, rest) = json.split_once(key)?;
    from_stored(rest).ok()
}
