//! Implements [`TaskStore`] with the statements for a task's record, its log and tickets.
//!
//! The statements for reads, listings, webhooks, leases and retention are in the modules of those
//! names.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::append::Append;
use super::audit::SqlAudit;
use super::leases::LeaseUpdate;
use super::listing::{context_key, status_micros};
use super::statement::arguments;
use super::values::SqlValues;
use super::{SqlStore, key};
use crate::auth::Scope;
use crate::llm::ConversationStore;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::limits::Limits;
use crate::support::values::ValueStore;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::tasks::store::{
    Job, SearchPage, TaskPage, TaskQuery, TaskSearch, TaskStore, TimerStore,
};
use crate::toolkit::AuditStore;

impl SqlStore {
    /// Appends to the task `id` if its scope has the hash `scope_key`, and it is at `version`.
    pub(super) async fn insert_events(
        &self,
        scope_key: String,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        let append = Append::new(scope_key, id, version, events);
        let is_written = self.database.append(append).await?;
        self.database.announce(id);
        Ok(is_written)
    }

    async fn version(&self, scope: &Scope, id: &str) -> Result<Option<u64>, StoreError> {
        let select = "SELECT version, '' FROM toolnexus_tasks WHERE id = $1 AND scope = $2";
        let rows = self
            .database
            .run(select, arguments![id, key(scope)])
            .await?;
        Ok(rows.first().map(|(version, _)| version.unsigned_abs()))
    }
}

#[async_trait]
impl TaskStore for SqlStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        let task = record.task();
        let scope = record.scope();
        let insert = "INSERT INTO toolnexus_tasks \
                      VALUES ($1, $2, $3, $4, 0, $5, $6, {now}, {now}, 0, $7, NULL) \
                      ON CONFLICT DO NOTHING";
        let arguments = arguments![
            &*task.id,
            key(scope),
            context_key(&task.context_id),
            record.message_key(),
            task.state().to_string(),
            status_micros(task.status.timestamp),
            to_json(record)
        ];
        if self.database.try_write(insert, arguments).await? {
            return Ok(None);
        }

        let select = "SELECT version, id FROM toolnexus_tasks WHERE message_key = $1";
        let rows = self
            .database
            .run(select, arguments![record.message_key()])
            .await?;
        if let Some((_, id)) = rows.first()
            && let Some(existing) = self.get(scope, id).await?
        {
            return Ok(Some(existing));
        }
        Err(StoreError::new(
            "the task of the same message was being pruned",
        ))
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.select_record(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        self.insert_events(key(scope), id, version, events).await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.select_events(scope, id, after, limit).await
    }

    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        // Subscribing before the first read means that no notification is missed in between.
        let mut waiter = self.database.wakeups.waiter(id);
        loop {
            match self.version(scope, id).await {
                Ok(Some(current)) if current <= version => {}
                _ => return,
            }
            let notified = tokio::time::timeout(self.database.poll_interval(), waiter.woken());
            if notified.await.is_ok() {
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

    async fn search(&self, search: &TaskSearch) -> Result<SearchPage, StoreError> {
        self.search_page(search).await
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
        self.update_leases(jobs, LeaseUpdate::Renew).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.update_leases(jobs, LeaseUpdate::Release).await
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
        let insert = "INSERT INTO toolnexus_tickets VALUES ($1, {now} + $2, $3) \
                      ON CONFLICT (key) DO UPDATE SET expires_at = {now} + $2, value = $3";
        self.database
            .run(insert, arguments![key, lifetime, value])
            .await?;
        Ok(())
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        let delete = "DELETE FROM toolnexus_tickets WHERE key = $1 AND expires_at > {now} \
                      RETURNING expires_at, value";
        let mut rows = self.database.run(delete, arguments![key]).await?;
        Ok(rows.pop().map(|(_, value)| value))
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

    fn value_store(&self) -> Option<Arc<dyn ValueStore>> {
        Some(Arc::new(SqlValues(self.database.clone())))
    }

    fn audit_store(&self) -> Option<Arc<dyn AuditStore>> {
        Some(Arc::new(SqlAudit(self.database.clone())))
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.database.run(self.database.probe(), Vec::new()).await?;
        Ok(())
    }

    fn accepts_working_tasks(&self) -> bool {
        self.database.writes_in_order()
    }
}
