//! The statements that find and claim tasks by their wake times.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::SqlStore;
use super::damage::identity;
use super::statement::{Argument, arguments};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::store::{TaskStore as _, TimerStore};
use crate::wire::a2a::Timestamp;

const NANOS_PER_MILLI: u128 = 1_000_000;

pub(super) fn since_epoch(time: Timestamp) -> Duration {
    SystemTime::from(time)
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

/// Converts a wake time to the milliseconds of its column. It rounds up, so that no task is claimed
/// before it is due.
pub(super) fn wake_millis(time: Option<Timestamp>) -> Option<i64> {
    let millis = time.map(|time| since_epoch(time).as_nanos().div_ceil(NANOS_PER_MILLI));
    millis?.try_into().ok()
}

#[async_trait]
impl TimerStore for SqlStore {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        let select = concat!(
            "SELECT version, ",
            identity!(),
            " FROM toolnexus_tasks WHERE id = $1"
        );
        let Some(row) = self.database.run(select, arguments![id]).await?.pop() else {
            return Ok(None);
        };
        Ok(self.identify(row).await?.map(|(scope, _)| scope))
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        let select = "SELECT wake_at, '' FROM toolnexus_tasks \
                      WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT 1";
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
        let update = concat!(
            "UPDATE toolnexus_tasks SET wake_at = $1 + $2
            WHERE id IN (SELECT id FROM toolnexus_tasks \
                WHERE wake_at <= $1 ORDER BY wake_at LIMIT $3 {skip locked})
            RETURNING version, ",
            identity!()
        );
        let now = u64::try_from(since_epoch(now).as_millis()).unwrap_or(u64::MAX);
        let rows = self
            .database
            .run(update, arguments![now, lease, limit])
            .await?;

        let mut due = Vec::new();
        for row in rows {
            due.extend(self.identify(row).await?);
        }
        Ok(due)
    }
}

impl SqlStore {
    /// Fills in the wake times that the migration to schema version 2 set to 0, for unknown.
    pub(super) async fn import_wake_times(&self) -> Result<(), StoreError> {
        let select = "SELECT version, id FROM toolnexus_tasks WHERE wake_at = 0 LIMIT 100";
        let update = "UPDATE toolnexus_tasks SET wake_at = $2 WHERE id = $1 AND wake_at = 0";
        loop {
            let rows = self.database.run(select, Vec::new()).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for (_, id) in rows {
                let time = self.read_wake_time(&id).await.unwrap_or_else(|error| {
                    tracing::error!("the expiry of the task {id} cannot be read: {error}");
                    None
                });
                self.database
                    .run(update, arguments![id, Argument::Number(wake_millis(time))])
                    .await?;
            }
        }
    }

    /// Reads a task's wake time from its record, and not from the column.
    async fn read_wake_time(&self, id: &str) -> Result<Option<Timestamp>, StoreError> {
        let Some(scope) = self.scope_of(id).await? else {
            return Ok(None);
        };
        let record = self.get(&scope, id).await?;
        Ok(record.and_then(|record| record.wake_at()))
    }
}
