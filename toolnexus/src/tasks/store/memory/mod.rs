//! Tasks in memory, within limits.

mod entry;
mod tables;
mod timers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use foldhash::{HashMap, HashMapExt as _, HashSet, HashSetExt as _};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::entry::{Entry, Id};
use self::tables::Tasks;
use self::timers::Timers;
use super::{Job, TaskPage, TaskQuery, TaskStore, TimerStore};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::limits::{Limits, millis};
use crate::support::lru::Lru;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::wire::a2a::Timestamp;

/// About what a task takes in the maps and lists, beside its record and its log.
const BOOKKEEPING: usize = 500;

/// The default store. Its tasks are lost when the program ends.
///
/// Running tasks always stay. Of those that have ended, and apart from them of those that wait for
/// input, the least recently used go first once `stored_items`, `stored_bytes` or `retention_ms` of
/// the [`Limits`] is reached. Tasks that must be woken at a time stay too: once they alone reach
/// one of the first two limits, new tasks are refused.
pub struct MemoryStore(Mutex<Tasks>);

impl MemoryStore {
    /// An empty store with these limits.
    pub fn new(limits: &Limits) -> Self {
        // Conversations get the last quarter of the budget.
        let [ended, waiting] = [2, 4].map(|share| {
            Lru::new(
                limits.stored_items,
                limits.stored_bytes / share,
                millis(limits.retention_ms),
            )
        });
        let tickets = Lru::new(limits.stored_items, 0, millis(limits.question_ttl_ms));
        Self(Mutex::new(Tasks {
            by_id: HashMap::new(),
            by_message: HashMap::new(),
            ended,
            waiting,
            due: HashSet::new(),
            timers: Timers {
                queue: BTreeSet::new(),
                places: HashMap::new(),
                weight: 0,
                max_len: limits.stored_items,
                max_weight: limits.stored_bytes,
            },
            tickets,
        }))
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
        let weight = BOOKKEEPING + record.heap_size();
        let id = Id::from(record.task.id.as_str());
        let entry = Entry {
            id: id.clone(),
            record: record.clone(),
            log: Vec::new(),
            lease: Some(Instant::now()),
            webhooks: BTreeMap::new(),
            weight,
            waiters: None,
        };
        let mut tasks = self.0.lock();
        if let Some(first) = tasks.by_message.get(record.message_key()).cloned()
            && let Some(first) = tasks.entry(record.scope(), &first)
        {
            return Ok(Some(first.record.clone()));
        }
        tasks.timers.check_room()?;
        tasks
            .by_message
            .insert(record.message_key().to_owned(), id.clone());
        tasks.by_id.insert(id, Box::new(entry));
        tasks.account(&record.task.id);
        Ok(None)
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        Ok(self
            .0
            .lock()
            .entry(scope, id)
            .map(|entry| entry.record.clone()))
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        // An event is held twice: in the log, and applied to the record.
        let weight = size_of_val(events)
            + 2 * events
                .iter()
                .map(|event| event.0.heap_size())
                .sum::<usize>();
        let mut tasks = self.0.lock();
        let Some(entry) = tasks
            .entry(scope, id)
            .filter(|entry| entry.record.version() == version)
        else {
            return Ok(false);
        };
        events.iter().for_each(|event| entry.record.apply(event));
        // Most logs are short, and would be half empty after doubling.
        if entry.log.len() < 4 {
            entry.log.reserve_exact(events.len());
        }
        entry.log.extend_from_slice(events);
        entry.weight += weight;
        (entry.waiters, entry.lease) = (None, Some(Instant::now()));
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
        Ok(self
            .0
            .lock()
            .entry(scope, id)
            .map(|entry| entry.log.iter().skip(after).take(limit).cloned().collect()))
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
        let tasks = self.0.lock();
        let own = tasks
            .by_id
            .values()
            .map(|entry| &entry.record)
            .filter(|record| record.scope() == scope);
        Ok(query.page_of(own.map(TaskRecord::task).filter(|task| {
            !tasks.ended.has_expired(&*task.id) && !tasks.waiting.has_expired(&*task.id)
        })))
    }

    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        let tasks = self.0.lock();
        let others = tasks
            .due
            .iter()
            .chain(tasks.ended.latest().take(limit))
            .take_while(|_| !waiting);
        let is_asking = |id: &&Id| {
            tasks
                .by_id
                .get(*id)
                .is_some_and(|entry| entry.record.task.state().is_waiting())
        };
        let timed = tasks
            .timers
            .places
            .keys()
            .filter(|id| !waiting || is_asking(id));
        let ids: HashSet<_> = tasks
            .waiting
            .latest()
            .take(limit)
            .chain(others)
            .chain(timed)
            .collect();
        let mut records: Vec<_> = ids
            .into_iter()
            .filter_map(|id| Some(&tasks.by_id.get(id)?.record))
            .collect();
        records.sort_unstable_by_key(|record| std::cmp::Reverse(record.task.status.timestamp));
        Ok(records.into_iter().take(limit).cloned().collect())
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        let (mut tasks, webhook) = (self.0.lock(), &delivery.webhook);
        if let Some(entry) = tasks.entry(scope, &webhook.task_id) {
            entry.weight += heap_size(delivery);
            entry
                .webhooks
                .insert(webhook.id.clone(), (delivery.clone(), Some(Instant::now())));
            tasks.account(&webhook.task_id);
        }
        Ok(())
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        let (mut tasks, webhook) = (self.0.lock(), &old.webhook);
        let known = tasks
            .entry(scope, &webhook.task_id)
            .and_then(|entry| entry.webhooks.get_mut(&webhook.id));
        let Some((known, _)) = known.filter(|(known, _)| known == old) else {
            return Ok(false);
        };
        known.clone_from(new);
        tasks.account(&webhook.task_id);
        Ok(true)
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        let mut tasks = self.0.lock();
        let stored = tasks
            .entry(scope, task_id)
            .into_iter()
            .flat_map(|entry| entry.webhooks.values());
        Ok(stored.map(|(delivery, _)| delivery.clone()).collect())
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        let mut tasks = self.0.lock();
        if tasks
            .entry(scope, task_id)
            .and_then(|entry| entry.webhooks.remove(id))
            .is_some()
        {
            tasks.account(task_id);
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
        let (Tasks { by_id, due, .. }, now, mut adopted) =
            (&mut *self.0.lock(), Instant::now(), Vec::new());
        for id in &*due {
            let Some(entry) = by_id.get_mut(id) else {
                continue;
            };
            let lapsed = entry
                .due()
                .filter(|(_, touched)| touched.is_none_or(|touched| now - touched >= lease));
            let taken = lapsed
                .take(limit - adopted.len())
                .map(|(webhook_id, touched)| {
                    *touched = Some(now);
                    Job {
                        task_id: id.to_string(),
                        webhook_id: webhook_id.cloned(),
                    }
                });
            adopted.extend(
                taken
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|job| (entry.record.scope().clone(), job)),
            );
        }
        Ok(adopted)
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.0.lock().tickets.insert(
            key.to_owned(),
            (value.to_owned(), Instant::now() + lifetime),
            0,
        );
        Ok(())
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self
            .0
            .lock()
            .tickets
            .take(key)
            .filter(|(_, expiry)| Instant::now() < *expiry)
            .map(|(value, _)| value))
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }

    fn is_durable(&self) -> bool {
        false
    }
}

#[async_trait]
impl TimerStore for MemoryStore {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        Ok(self
            .0
            .lock()
            .by_id
            .get(id)
            .map(|entry| entry.record.scope().clone()))
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.0.lock().timers.queue.first().map(|(time, _)| *time))
    }

    async fn claim_due(
        &self,
        now: Timestamp,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError> {
        let Tasks { by_id, timers, .. } = &mut *self.0.lock();
        let due = timers
            .queue
            .iter()
            .take_while(|(time, _)| *time <= now)
            .take(limit);
        let entries: Vec<_> = due.filter_map(|(_, id)| by_id.get(id)).collect();
        let again = Timestamp::from_exact(crate::support::clock::later(now.exact(), lease));
        for entry in &entries {
            timers.insert(entry.id.clone(), again, entry.weight);
        }
        Ok(entries
            .into_iter()
            .map(|entry| (entry.record.scope().clone(), entry.id.to_string()))
            .collect())
    }
}
