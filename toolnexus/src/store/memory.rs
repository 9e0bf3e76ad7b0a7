//! Tasks in memory, within limits.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Event, Scope, StoreError, TaskPage, TaskQuery, TaskRecord, TaskStore, weigh};
use crate::limits::{Limits, millis};
use crate::lru::Lru;
use crate::task::Webhook;

/// The default store. Its tasks are lost when the program ends.
///
/// Running tasks always stay. Of those that have ended or wait for input, the least recently used
/// go first once `stored_items`, `stored_bytes` or `retention_ms` of the [`Limits`] is reached.
pub struct MemoryStore(Mutex<Tasks>);

struct Tasks {
    by_id: HashMap<String, Box<Entry>>,
    by_message: HashMap<String, String>,
    /// The ids of the tasks that may be forgotten.
    idle: Lru<String, ()>,
}

struct Entry {
    record: TaskRecord,
    log: Vec<Event>,
    webhooks: Vec<Webhook>,
    weight: usize,
    /// Dropped at each change, which wakes all who wait.
    waiters: Option<watch::Sender<()>>,
}

impl MemoryStore {
    /// An empty store with these limits.
    pub fn new(limits: &Limits) -> Self {
        // Conversations get the last quarter of the budget.
        let idle = Lru::new(limits.stored_items, limits.stored_bytes / 4 * 3, millis(limits.retention_ms));
        Self(Mutex::new(Tasks { by_id: HashMap::new(), by_message: HashMap::new(), idle }))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(&Limits::default())
    }
}

impl std::fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryStore").field("tasks", &self.0.lock().by_id.len()).finish()
    }
}

impl Tasks {
    /// The entry, which counts as a use, unless it is another scope's or has expired.
    fn entry(&mut self, scope: &Scope, id: &str) -> Option<&mut Entry> {
        let record = &self.by_id.get(id).filter(|entry| entry.record.scope() == scope)?.record;
        if record.task.state().is_settled() && self.idle.get(id).is_none() {
            self.idle.take(id);
            self.forget(id);
        }
        self.by_id.get_mut(id).map(|entry| &mut **entry)
    }

    /// Brings the list of idle tasks up to date after a change to one task.
    fn account(&mut self, id: &str) {
        match self.by_id.get(id) {
            Some(entry) if entry.record.task.state().is_settled() => {
                for (evicted, ()) in self.idle.insert(id.to_owned(), (), entry.weight) {
                    self.forget(&evicted);
                }
            }
            _ => drop(self.idle.take(id)),
        }
    }

    fn forget(&mut self, id: &str) {
        if let Some(entry) = self.by_id.remove(id) {
            self.by_message.remove(entry.record.message_key());
        }
    }
}

#[async_trait]
impl TaskStore for MemoryStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        let weight = size_of::<Entry>() + weigh(record);
        let entry = Entry { record: record.clone(), log: Vec::new(), webhooks: Vec::new(), weight, waiters: None };
        let mut tasks = self.0.lock();
        if let Some(first) = tasks.by_message.get(record.message_key()).cloned()
            && let Some(first) = tasks.entry(record.scope(), &first)
        {
            return Ok(Some(first.record.clone()));
        }
        tasks.by_message.insert(record.message_key().to_owned(), record.task.id.clone());
        tasks.by_id.insert(record.task.id.clone(), Box::new(entry));
        Ok(None)
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        Ok(self.0.lock().entry(scope, id).map(|entry| entry.record.clone()))
    }

    async fn append(&self, scope: &Scope, id: &str, version: u64, events: &[Event]) -> Result<bool, StoreError> {
        // An event is held twice: in the log, and applied to the record.
        let weight = size_of_val(events) + 2 * weigh(events);
        let mut tasks = self.0.lock();
        let Some(entry) = tasks.entry(scope, id).filter(|entry| entry.record.version() == version) else {
            return Ok(false);
        };
        events.iter().for_each(|event| entry.record.apply(event));
        entry.log.extend_from_slice(events);
        entry.weight += weight;
        entry.waiters = None;
        tasks.account(id);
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
        Ok(self.0.lock().entry(scope, id).map(|entry| entry.log.iter().skip(after).take(limit).cloned().collect()))
    }

    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let mut change = match self.0.lock().entry(scope, id) {
            Some(entry) if entry.record.version() <= version => entry.waiters.get_or_insert_default().subscribe(),
            _ => return,
        };
        let _ = change.changed().await;
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        let tasks = self.0.lock();
        let own = tasks.by_id.values().map(|entry| &entry.record).filter(|record| record.scope() == scope);
        Ok(query.page_of(own.map(TaskRecord::task).filter(|task| !tasks.idle.has_expired(&task.id))))
    }

    async fn put_webhook(&self, scope: &Scope, webhook: &Webhook) -> Result<(), StoreError> {
        let mut tasks = self.0.lock();
        if let Some(entry) = tasks.entry(scope, webhook.task_id()) {
            entry.weight += weigh(webhook);
            entry.webhooks.retain(|known| known.id() != webhook.id());
            entry.webhooks.push(webhook.clone());
            tasks.account(webhook.task_id());
        }
        Ok(())
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Webhook>, StoreError> {
        Ok(self.0.lock().entry(scope, task_id).map(|entry| entry.webhooks.clone()).unwrap_or_default())
    }

    async fn delete_webhook(&self, scope: &Scope, task_id: &str, id: &str) -> Result<(), StoreError> {
        if let Some(entry) = self.0.lock().entry(scope, task_id) {
            entry.webhooks.retain(|known| known.id() != id);
        }
        Ok(())
    }
}
