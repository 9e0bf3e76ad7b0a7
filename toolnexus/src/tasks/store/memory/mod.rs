//! A task store in memory, bounded by count, size and age.

mod entry;
mod packed;
mod tables;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::entry::{Entry, StoredWebhook};
use self::packed::{Kept, Snapshot, load_events};
use self::tables::{Tables, Ticket};
use super::{Job, SearchPage, TaskPage, TaskQuery, TaskSearch, TaskStore, TimerStore};
use crate::auth::Scope;
use crate::support::clock::later;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::limits::Limits;
use crate::support::memory;
use crate::support::values::ValueStore;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::wire::a2a::Timestamp;

/// The default task store. Its tasks are lost when the process ends.
///
/// It stays within its [`Limits`] by evicting idle tasks, least recently used first:
///
/// - Tasks that have ended are limited to `stored_items`, and to three eighths of `stored_bytes`,
///   less what the tasks with a wake time take.
/// - Tasks that wait for input are limited to another `stored_items`, and to a quarter of
///   `stored_bytes`.
/// - A task of either kind expires once it has been unused for `retention_ms`.
///
/// A caller who has more than a third of either kind loses their own tasks first.
///
/// Running tasks and tasks with a wake time are never evicted. Once the tasks with a wake time
/// reach `stored_items` or a quarter of `stored_bytes`, or a caller's share of that, new tasks are
/// refused.
pub struct MemoryStore(Mutex<Tables>);

impl MemoryStore {
    /// Creates an empty store with these limits.
    pub fn new(limits: &Limits) -> Self {
        Self(Mutex::new(Tables::new(limits)))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(&Limits::default())
    }
}

impl std::fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryStore")
            .field("tasks", &self.0.lock().by_id.len())
            .finish()
    }
}

#[async_trait]
impl TaskStore for MemoryStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        let entry = Entry::new(record);
        let mut tables = self.0.lock();
        if let Some(id) = tables.by_message_key.get(record.message_key()).cloned()
            && let Some(existing) = tables.entry(record.scope(), &id)
        {
            let snapshot = existing.snapshot();
            drop(tables);
            return snapshot.load().map(Some);
        }

        let room = tables.timers.check_room(record.scope());
        room.map_err(StoreError::no_room)?;
        let message_key = record.message_key().to_owned();
        tables.by_message_key.insert(message_key, entry.id.clone());
        tables.by_id.insert(entry.id.clone(), Box::new(entry));
        tables.reindex(&record.task.id);
        Ok(None)
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        let snapshot = self.0.lock().entry(scope, id).map(|entry| entry.snapshot());
        snapshot.map(Snapshot::load).transpose()
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        let keep = |event: &Event| Kept::new(event, event.0.heap_size());
        let kept = events.iter().map(keep).collect();

        let mut tables = self.0.lock();
        let Some(entry) = tables.entry(scope, id) else {
            return Ok(false);
        };
        if entry.record.version() != version {
            return Ok(false);
        }
        entry.append(events, kept);
        tables.reindex(id);
        Ok(true)
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        let after = usize::try_from(after).unwrap_or(usize::MAX);
        let mut tables = self.0.lock();
        let Some(entry) = tables.entry(scope, id) else {
            return Ok(None);
        };
        let events = entry.log.iter().skip(after).take(limit).cloned().collect();
        drop(tables);
        load_events(events).map(Some)
    }

    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let mut change = match self.0.lock().entry(scope, id) {
            Some(entry) if entry.record.version() <= version => {
                entry.waiters.get_or_insert_default().subscribe()
            }
            _ => return,
        };
        let _ = change.changed().await;
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        let tables = self.0.lock();
        let tasks = tables
            .by_id
            .values()
            .filter(|entry| entry.record.scope() == scope)
            .map(|entry| entry.record.task())
            .filter(|task| !tables.has_expired(&task.id));
        let (selected, mut page) = query.select(tasks);
        let entries = selected
            .iter()
            .filter_map(|task| tables.by_id.get(&*task.id));
        let snapshots: Vec<_> = entries.map(|entry| entry.snapshot()).collect();
        drop(tables);

        for snapshot in snapshots {
            if !page.push(snapshot.load()?.task) {
                break;
            }
        }
        Ok(page.finish())
    }

    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        Ok(self.0.lock().latest(waiting, limit))
    }

    async fn search(&self, search: &TaskSearch) -> Result<SearchPage, StoreError> {
        let tables = self.0.lock();
        let entries = tables.by_id.values().map(|entry| &**entry);
        let kept = entries.filter(|entry| !tables.has_expired(&entry.id));
        Ok(search.page_of(kept, |entry| &entry.record, Entry::abridged))
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        let webhook = &delivery.webhook;
        let mut tables = self.0.lock();
        if let Some(entry) = tables.entry(scope, &webhook.task_id) {
            let stored = StoredWebhook {
                delivery: delivery.clone(),
                lease: Some(Instant::now()),
            };
            entry.bytes += heap_size(delivery);
            entry.webhooks.insert(webhook.id.clone(), stored);
            tables.reindex(&webhook.task_id);
        }
        Ok(())
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        let webhook = &old.webhook;
        let mut tables = self.0.lock();
        if let Some(entry) = tables.entry(scope, &webhook.task_id)
            && let Some(stored) = entry.webhooks.get_mut(&webhook.id)
            && stored.delivery == *old
        {
            stored.delivery.clone_from(new);
            tables.reindex(&webhook.task_id);
            return Ok(true);
        }
        Ok(false)
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        let mut tables = self.0.lock();
        let Some(entry) = tables.entry(scope, task_id) else {
            return Ok(Vec::new());
        };
        let webhooks = entry.webhooks.values();
        Ok(webhooks.map(|stored| stored.delivery.clone()).collect())
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        let mut tables = self.0.lock();
        if let Some(entry) = tables.entry(scope, task_id)
            && entry.webhooks.remove(id).is_some()
        {
            tables.reindex(task_id);
        }
        Ok(())
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.0.lock().set_leases(jobs, Some(Instant::now()));
        Ok(())
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.0.lock().set_leases(jobs, None);
        Ok(())
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        Ok(self.0.lock().claim_abandoned(lease, limit))
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let mut tables = self.0.lock();
        let ticket = Ticket {
            value: value.to_owned(),
            expires_at: Instant::now() + lifetime,
        };
        tables
            .tickets
            .insert_for(memory::caller(), key.to_owned(), ticket, 0);
        Ok(())
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        match self.0.lock().tickets.take(key) {
            Some(ticket) if Instant::now() < ticket.expires_at => Ok(Some(ticket.value)),
            _ => Ok(None),
        }
    }

    fn value_store(&self) -> Option<Arc<dyn ValueStore>> {
        Some(self.0.lock().values.clone())
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }

    fn is_durable(&self) -> bool {
        false
    }

    fn accepts_working_tasks(&self) -> bool {
        true
    }
}

#[async_trait]
impl TimerStore for MemoryStore {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        let tables = self.0.lock();
        let entry = tables.by_id.get(id);
        Ok(entry.map(|entry| entry.record.scope().clone()))
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.0.lock().timers.earliest())
    }

    async fn claim_due(
        &self,
        now: Timestamp,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError> {
        let Tables { by_id, timers, .. } = &mut *self.0.lock();
        let due: Vec<_> = timers
            .due(now)
            .take(limit)
            .filter_map(|id| by_id.get(id))
            .collect();

        let claim_expires_at = Timestamp::from_exact(later(now.exact(), lease));
        let mut claimed = Vec::with_capacity(due.len());
        for entry in due {
            timers.insert(entry, claim_expires_at);
            claimed.push((entry.record.scope().clone(), entry.id.to_string()));
        }
        Ok(claimed)
    }
}
