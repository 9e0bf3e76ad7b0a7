//! Tasks, their events, their webhooks and their leases as statements.

use std::time::Duration;

use std::sync::Arc;

use async_trait::async_trait;

use super::listing::micros;
use super::statement::{Argument, arguments};
use super::timers::wake_millis;
use super::{SqlStore, key, read};
use crate::auth::Scope;
use crate::llm::ConversationStore;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::limits::Limits;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::store::{Job, TaskPage, TaskQuery, TaskStore, TimerStore};

/// A read stores the record anew if it had to apply more than this many appends, or bytes of them,
/// and those outweigh the record. So all the snapshots of a task together are no larger than about
/// twice its log.
const SNAPSHOT_AFTER_APPENDS: usize = 32;
const SNAPSHOT_AFTER_BYTES: usize = 256 * 1024;

impl SqlStore {
    async fn version(&self, scope: &Scope, id: &str) -> Result<Option<i64>, StoreError> {
        let rows = self
            .database
            .run(
                "SELECT version, '' FROM toolnexus_tasks WHERE id = $1 AND scope = $2",
                arguments![id, key(scope)],
            )
            .await?;
        Ok(rows.first().map(|(version, _)| *version))
    }
}

#[async_trait]
impl TaskStore for SqlStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        let (task, scope) = (record.task(), record.scope());
        let insert = "INSERT INTO toolnexus_tasks VALUES ($1, $2, $3, $4, 0, $5, $6, {now}, {now}, 0, $7, NULL) ON CONFLICT DO NOTHING RETURNING version, ''";
        let row = arguments![
            &*task.id,
            key(scope),
            key(&task.context_id),
            record.message_key(),
            task.state().to_string(),
            micros(task.status.timestamp),
            to_json(record)
        ];
        if self.database.changes(insert, row).await? {
            return Ok(None);
        }
        let first = self
            .database
            .run(
                "SELECT version, id FROM toolnexus_tasks WHERE message_key = $1",
                arguments![record.message_key()],
            )
            .await?;
        let first = match first.first() {
            Some((_, id)) => self.get(scope, id).await?,
            None => None,
        };
        first
            .map(Some)
            .ok_or_else(|| StoreError::new("the task of the same message was being pruned"))
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        let select = "SELECT CAST(-1 AS BIGINT), record FROM toolnexus_tasks WHERE id = $1 AND scope = $2
                      UNION ALL
                      SELECT from_version, events FROM toolnexus_events
                      WHERE task_id = $1 AND from_version >= (SELECT snapshot FROM toolnexus_tasks WHERE id = $1 AND scope = $2)
                      ORDER BY 1";
        let rows = self
            .database
            .run(select, arguments![id, key(scope)])
            .await?;
        let Some(((_, snapshot), appends)) = rows.split_first() else {
            return Ok(None);
        };
        let mut record: TaskRecord = read(snapshot)?;
        for (_, events) in appends {
            read::<Vec<Event>>(events)?
                .iter()
                .for_each(|event| record.apply(event));
        }
        let bytes: usize = appends.iter().map(|(_, events)| events.len()).sum();
        if (appends.len() > SNAPSHOT_AFTER_APPENDS || bytes > SNAPSHOT_AFTER_BYTES)
            && bytes > snapshot.len()
        {
            let update = "UPDATE toolnexus_tasks SET snapshot = $2, record = $3 WHERE id = $1 AND snapshot < $2";
            // Only later reads are the slower if this fails.
            let _ = self
                .database
                .run(update, arguments![id, record.version(), to_json(&record)])
                .await;
        }
        Ok(Some(record))
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        let status = events.iter().rev().find_map(Event::status);
        let begins_wait = events
            .iter()
            .any(|event| matches!(event.0, Change::Waiting(_)));
        let insert = "INSERT INTO toolnexus_events
                      SELECT id, version, version + $4, $5, $6, $7, $8, $9 FROM toolnexus_tasks WHERE id = $1 AND scope = $2 AND version = $3
                      ON CONFLICT DO NOTHING RETURNING to_version, ''";
        let row = arguments![
            id,
            key(scope),
            version,
            events.len(),
            Argument::Text(status.map(|status| status.state.to_string())),
            Argument::Number(status.and_then(|status| micros(status.timestamp).try_into().ok())),
            u64::from(begins_wait || status.is_some_and(|status| status.state.is_settled())),
            to_json(&events),
            wake_millis(events.iter().find_map(Event::wake_at))
        ];
        let written = self.database.changes(insert, row).await?;
        self.database.announce(id);
        Ok(written)
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        let select = "SELECT COALESCE(from_version, version), COALESCE(events, '[]') FROM toolnexus_tasks
                      LEFT JOIN toolnexus_events ON task_id = id AND to_version > $3 AND from_version - $3 < $4
                          AND from_version >= (SELECT max(from_version) FROM toolnexus_events WHERE task_id = $1 AND from_version <= $3)
                      WHERE id = $1 AND scope = $2 ORDER BY 1 LIMIT $4 + 1";
        let rows = self
            .database
            .run(
                select,
                arguments![id, key(scope), after, limit.min(u32::MAX as usize)],
            )
            .await?;
        let Some((first, _)) = rows.first() else {
            return Ok(None);
        };
        let seen =
            usize::try_from(after.saturating_sub(first.unsigned_abs())).unwrap_or(usize::MAX);
        let appends = rows
            .iter()
            .map(|(_, events)| read(events))
            .collect::<Result<Vec<Vec<Event>>, _>>()?;
        Ok(Some(
            appends
                .into_iter()
                .flatten()
                .skip(seen)
                .take(limit)
                .collect(),
        ))
    }

    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let mut waiter = self.database.wakeups.waiter(id);
        while self
            .version(scope, id)
            .await
            .is_ok_and(|now| now.is_some_and(|now| now.unsigned_abs() <= version))
        {
            if tokio::time::timeout(self.database.poll_every(), waiter.woken())
                .await
                .is_ok()
            {
                return;
            }
        }
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.select_page(scope, query).await
    }

    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        self.select_latest(waiting, limit).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.upsert_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.update_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.select_webhooks(scope, task_id).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.remove_webhook(scope, task_id, id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.touch(jobs, true).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.touch(jobs, false).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.claim_abandoned(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let insert = "INSERT INTO toolnexus_tickets VALUES ($1, {now} + $2, $3) ON CONFLICT (key) DO UPDATE SET expires_at = {now} + $2, value = $3";
        self.database
            .run(insert, arguments![key, lifetime, value])
            .await
            .map(drop)
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        let delete = "DELETE FROM toolnexus_tickets WHERE key = $1 AND expires_at > {now} RETURNING expires_at, value";
        Ok(self
            .database
            .run(delete, arguments![key])
            .await?
            .pop()
            .map(|(_, value)| value))
    }

    async fn prune(&self, retention: Duration) -> Result<(), StoreError> {
        self.delete_expired(retention).await
    }

    fn conversation_store(&self, limits: &Limits) -> Option<Arc<dyn ConversationStore>> {
        Some(Arc::new(Self {
            lease: limits.lease(),
            ..self.clone()
        }))
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.database
            .run("SELECT version, '' FROM toolnexus_schema", Vec::new())
            .await
            .map(drop)
    }
}
