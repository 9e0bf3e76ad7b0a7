//! The wake times of tasks as statements.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::Deserialize;

use super::statement::{Argument, arguments};
use super::{SqlStore, read};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::store::{TaskStore as _, TimerStore};
use crate::wire::a2a::Timestamp;

/// The part of a stored record that says whose it is. It never changes, so any snapshot has it.
#[derive(Deserialize)]
struct Identity {
    scope: Scope,
    task: TaskId,
}

#[derive(Deserialize)]
struct TaskId {
    id: String,
}

fn since_1970(time: Timestamp) -> Duration {
    SystemTime::from(time)
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

/// A wake time for its column. It is rounded up, so that no task is claimed before it is due.
pub(super) fn wake_millis(time: Option<Timestamp>) -> Argument {
    Argument::Number(time.and_then(|time| {
        since_1970(time)
            .as_nanos()
            .div_ceil(1_000_000)
            .try_into()
            .ok()
    }))
}

#[async_trait]
impl TimerStore for SqlStore {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        let rows = self
            .database
            .run(
                "SELECT version, record FROM toolnexus_tasks WHERE id = $1",
                arguments![id],
            )
            .await?;
        rows.first()
            .map(|(_, record)| Ok(read::<Identity>(record)?.scope))
            .transpose()
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        let select = "SELECT wake_at, '' FROM toolnexus_tasks WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT 1";
        let rows = self.database.run(select, Vec::new()).await?;
        Ok(rows.first().map(|(millis, _)| {
            (SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs())).into()
        }))
    }

    async fn claim_due(
        &self,
        now: Timestamp,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError> {
        let update = "UPDATE toolnexus_tasks SET wake_at = $1 + $2
                      WHERE id IN (SELECT id FROM toolnexus_tasks WHERE wake_at <= $1 ORDER BY wake_at LIMIT $3 {skip locked})
                      RETURNING version, record";
        let now = u64::try_from(since_1970(now).as_millis()).unwrap_or(u64::MAX);
        let mut due = Vec::new();
        for (_, record) in self
            .database
            .run(update, arguments![now, lease, limit])
            .await?
        {
            match read::<Identity>(&record) {
                Ok(Identity { scope, task }) => due.push((scope, task.id)),
                Err(error) => tracing::error!("a task that is due cannot be read: {error}"),
            }
        }
        Ok(due)
    }
}

impl SqlStore {
    /// Sets the wake times that the migration to version 2 has marked as unknown.
    pub(super) async fn import_wake_times(&self) -> Result<(), StoreError> {
        let select = "SELECT version, id FROM toolnexus_tasks WHERE wake_at = 0 LIMIT 100";
        let update = "UPDATE toolnexus_tasks SET wake_at = $2 WHERE id = $1 AND wake_at = 0";
        loop {
            let rows = self.database.run(select, Vec::new()).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for (_, id) in rows {
                let reading = async {
                    let Some(scope) = self.scope_of(&id).await? else {
                        return Ok(None);
                    };
                    Ok::<_, StoreError>(
                        self.get(&scope, &id)
                            .await?
                            .and_then(|record| record.wake_at()),
                    )
                };
                let time = reading.await.unwrap_or_else(|error| {
                    tracing::error!("the expiry of the task {id} cannot be read: {error}");
                    None
                });
                self.database
                    .run(update, arguments![id, wake_millis(time)])
                    .await?;
            }
        }
    }
}
