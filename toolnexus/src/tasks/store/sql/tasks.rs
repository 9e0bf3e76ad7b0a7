//! Tasks, their events, their webhooks and their leases as statements.

use std::time::{Duration, SystemTime};

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt as _, TryStreamExt as _, stream};

use super::database::{Argument, arguments};
use super::timers::wake_millis;
use super::{SqlStore, key, read};
use crate::auth::Scope;
use crate::llm::ConversationStore;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::limits::Limits;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::store::{Job, TaskPage, TaskQuery, TaskStore, TimerStore};
use crate::wire::a2a::Timestamp;

/// A read stores the record anew if it had to apply more than this many appends, or bytes of them,
/// and those outweigh the record. So all the snapshots of a task together are no larger than about
/// twice its log.
const SNAPSHOT_AFTER_APPENDS: usize = 32;
const SNAPSHOT_AFTER_BYTES: usize = 256 * 1024;

/// The statements that count and that page the tasks of a listing. Each choice of filters has its
/// own, since a plan that is made for any would use no index.
macro_rules! listing {
    ($filters:literal) => {
        (
            concat!("SELECT count(*), '' FROM toolnexus_tasks WHERE scope = $1 AND status_at >= $4 AND ", $filters),
            concat!(
                "SELECT status_at, id FROM toolnexus_tasks WHERE scope = $1 AND status_at >= $4 AND ",
                $filters,
                " AND (status_at, id) < ($5, $6) ORDER BY status_at DESC, id DESC LIMIT $7"
            ),
        )
    };
}

fn micros(time: Option<Timestamp>) -> u64 {
    let since_1970 = time.and_then(|time| {
        SystemTime::from(time)
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()
    });
    since_1970.map_or(0, |time| {
        time.as_nanos()
            .div_ceil(1000)
            .try_into()
            .unwrap_or(u64::MAX)
    })
}

fn webhook_key(task_id: &str, id: &str) -> String {
    key(&(task_id, id))
}

impl SqlStore {
    /// Sets the leases of `jobs` to now, or releases them.
    async fn touch(&self, jobs: &[Job], is_held: bool) -> Result<(), StoreError> {
        let runs: Vec<_> = jobs
            .iter()
            .filter(|job| job.webhook_id.is_none())
            .map(|job| job.task_id.clone())
            .collect();
        let deliveries: Vec<_> = jobs
            .iter()
            .filter_map(|job| Some(webhook_key(&job.task_id, job.webhook_id.as_ref()?)))
            .collect();
        // A row that is locked is being written to, which touches it as well.
        let statements = [
            (runs, "UPDATE toolnexus_tasks SET touched = {now} * $2
                    WHERE id IN (SELECT id FROM toolnexus_tasks WHERE id IN {items of $1} AND touched IS NOT NULL {skip locked})"),
            (deliveries, "UPDATE toolnexus_webhooks SET touched = {now} * $2
                          WHERE key IN (SELECT key FROM toolnexus_webhooks WHERE key IN {items of $1} {skip locked})"),
        ];
        for (keys, sql) in statements.into_iter().filter(|(keys, _)| !keys.is_empty()) {
            self.database
                .run(sql, arguments![to_json(&keys), u64::from(is_held)])
                .await?;
        }
        Ok(())
    }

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
        let filters = || {
            let (context, state) = (
                query.context_id.as_ref().map(key),
                query.state.map(|state| state.to_string()),
            );
            arguments![
                key(scope),
                Argument::Text(context),
                Argument::Text(state),
                micros(query.since)
            ]
        };
        let (count, select) = match (&query.context_id, query.state) {
            (Some(_), _) => listing!("context = $2 AND ($3 IS NULL OR state = $3)"),
            (None, Some(_)) => listing!("$2 IS NULL AND state = $3"),
            (None, None) => listing!("$2 IS NULL AND $3 IS NULL"),
        };
        let kept = "SELECT CAST(COALESCE(sum(tasks), 0) AS BIGINT), '' FROM toolnexus_counts WHERE scope = $1";
        let total = match query {
            TaskQuery {
                context_id: None,
                state: None,
                since: None,
                ..
            } => self.database.run(kept, arguments![key(scope)]).await?,
            _ => self.database.run(count, filters()).await?,
        };
        let (time, id) = query
            .before
            .as_ref()
            .map_or((u64::MAX, ""), |(time, id)| (micros(*time), id));

        let rows = self
            .database
            .run(
                select,
                filters()
                    .into_iter()
                    .chain(arguments![time, id, query.limit.saturating_add(1)])
                    .collect(),
            )
            .await?;
        let more = rows.len() > query.limit;
        let records = stream::iter(rows)
            .take(query.limit)
            .map(async |(_, id)| self.get(scope, &id).await)
            .buffered(4);
        let tasks = records
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .map(|record| record.task)
            .collect();
        Ok(TaskPage::new(
            tasks,
            total.first().map_or(0, |(total, _)| *total as usize),
            more,
        ))
    }

    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        let select = match waiting {
            true => "SELECT changed_at, record FROM toolnexus_tasks WHERE state IN ('input-required', 'auth-required')
                ORDER BY changed_at DESC LIMIT $1",
            false => "SELECT * FROM (SELECT changed_at, record FROM toolnexus_tasks WHERE touched IS NULL ORDER BY changed_at DESC LIMIT $1) AS idle
                UNION ALL SELECT changed_at, record FROM toolnexus_tasks WHERE touched IS NOT NULL ORDER BY 1 DESC LIMIT $1",
        };
        let current = async |(_, snapshot): (_, String)| {
            let snapshot: TaskRecord = read(&snapshot)?;
            self.get(snapshot.scope(), &snapshot.task.id).await
        };
        let records = stream::iter(self.database.run(select, arguments![limit]).await?)
            .map(current)
            .buffered(4);
        Ok(records
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        let (task_id, id) = (delivery.webhook.task_id(), delivery.webhook.id());
        let insert = "INSERT INTO toolnexus_webhooks
                      SELECT id, $3, $4, version, {now}, $5, $6 FROM toolnexus_tasks WHERE id = $1 AND scope = $2 {for share}
                      ON CONFLICT (key) DO UPDATE SET next_version = $4, touched = {now}, delivery = $6";
        let row = arguments![
            task_id,
            key(scope),
            webhook_key(task_id, id),
            delivery.next(),
            to_json(&(scope, task_id, id)),
            to_json(delivery)
        ];
        self.database.run(insert, row).await.map(drop)
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        let (task_id, id) = (old.webhook.task_id(), old.webhook.id());
        let update = "UPDATE toolnexus_webhooks SET next_version = $4, delivery = $5
                      WHERE key = $1 AND delivery = $3 AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2 RETURNING next_version, ''";
        self.database
            .changes(
                update,
                arguments![
                    webhook_key(task_id, id),
                    key(scope),
                    to_json(old),
                    new.next(),
                    to_json(new)
                ],
            )
            .await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        let select = "SELECT next_version, delivery FROM toolnexus_webhooks JOIN toolnexus_tasks ON id = task_id WHERE id = $1 AND scope = $2";
        let rows = self
            .database
            .run(select, arguments![task_id, key(scope)])
            .await?;
        let mut deliveries = rows
            .iter()
            .map(|(_, delivery)| read(delivery))
            .collect::<Result<Vec<Delivery>, _>>()?;
        deliveries.sort_by(|a, b| a.webhook.id.cmp(&b.webhook.id));
        Ok(deliveries)
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        let delete = "DELETE FROM toolnexus_webhooks WHERE key = $1 AND (SELECT scope FROM toolnexus_tasks WHERE id = task_id) = $2";
        self.database
            .run(delete, arguments![webhook_key(task_id, id), key(scope)])
            .await
            .map(drop)
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.touch(jobs, true).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.touch(jobs, false).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        let runs = "UPDATE toolnexus_tasks SET touched = {now}
                    WHERE id IN (SELECT id FROM toolnexus_tasks WHERE touched <= {now} - $1 ORDER BY touched LIMIT $2 {skip locked})
                    RETURNING version, record";
        let mut adopted = Vec::new();
        for (_, record) in self.database.run(runs, arguments![lease, limit]).await? {
            let record: TaskRecord = read(&record)?;
            adopted.push((record.scope().clone(), Job::run(record.task.id)));
        }
        let deliveries = "UPDATE toolnexus_webhooks SET touched = {now}
                          WHERE key IN (SELECT key FROM toolnexus_webhooks
                              WHERE next_version <= task_version AND touched <= {now} - $1 ORDER BY touched LIMIT $2 {skip locked})
                          RETURNING next_version, job";
        for (_, job) in self
            .database
            .run(deliveries, arguments![lease, limit - adopted.len()])
            .await?
        {
            let (scope, task_id, id) = read(&job)?;
            adopted.push((
                scope,
                Job {
                    task_id,
                    webhook_id: Some(id),
                },
            ));
        }
        Ok(adopted)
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
        // A little at a time, so that no other writer waits long. Deliveries that are owed keep
        // their task for a week more, and a run keeps its conversation unless it has been silent
        // for a day.
        for delete in [
            "DELETE FROM toolnexus_tasks WHERE {no other prunes} AND id IN
             (SELECT id FROM toolnexus_tasks WHERE touched IS NULL AND wake_at IS NULL AND changed_at <= {now} - $1 AND (changed_at <= {now} - $1 - 604800000
                  OR NOT EXISTS (SELECT 1 FROM toolnexus_webhooks WHERE task_id = id AND next_version <= task_version))
              LIMIT 500 {skip locked}) RETURNING version, ''",
            "DELETE FROM toolnexus_conversations WHERE key IN
             (SELECT key FROM toolnexus_conversations WHERE changed_at <= {now} - $1 AND (holder IS NULL OR changed_at <= {now} - 86400000) LIMIT 500 {skip locked}) RETURNING changed_at, ''",
        ] {
            while self.database.changes(delete, arguments![retention]).await? {}
        }
        self.database
            .run(
                "DELETE FROM toolnexus_tickets WHERE expires_at <= {now}",
                Vec::new(),
            )
            .await
            .map(drop)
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
