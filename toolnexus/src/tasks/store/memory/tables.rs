//! The tasks of a memory store, and the indexes that are kept in step with them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::entry::{Entry, Id, Lease};
use super::timers::Timers;
use crate::auth::Scope;
use crate::support::limits::{Limits, Stored, millis};
use crate::support::lru::Lru;
use crate::support::values::MemoryValues;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::Job;

/// Everything in a memory store. One lock guards it all, which makes each operation atomic.
pub(super) struct Tables {
    pub(super) by_id: HashMap<Id, Box<Entry>>,
    pub(super) by_message_key: HashMap<String, Id>,
    /// The tasks that have ended, in the order in which they are evicted.
    ended: Lru<Id, ()>,
    /// The other idle tasks that have no wake time, in the order in which they are evicted.
    waiting: Lru<Id, ()>,
    /// The memory that the tasks which have ended share with those that have a wake time.
    task_bytes: usize,
    /// The tasks that have a job due.
    due: HashSet<Id>,
    pub(super) timers: Timers,
    pub(super) tickets: Lru<String, Ticket>,
    pub(super) values: Arc<MemoryValues>,
}

pub(super) struct Ticket {
    pub(super) value: String,
    pub(super) expires_at: Instant,
}

impl Tables {
    pub(super) fn new(limits: &Limits) -> Self {
        let retention = millis(limits.retention_ms);
        Self {
            by_id: HashMap::default(),
            by_message_key: HashMap::default(),
            ended: Lru::new(limits.stored_items, limits.stored(Stored::Tasks), retention),
            waiting: Lru::new(
                limits.stored_items,
                limits.stored(Stored::Questions),
                retention,
            ),
            task_bytes: limits.stored(Stored::Tasks),
            due: HashSet::default(),
            timers: Timers::new(limits),
            // Tickets are bounded by count and age alone, so their size counts as 0.
            tickets: Lru::new(limits.stored_items, 0, millis(limits.question_ttl_ms)),
            values: Arc::new(MemoryValues::new(limits)),
        }
    }

    /// Returns a task's entry and marks it as recently used, or `None` if the task belongs to
    /// another scope or has expired. An expired task is deleted.
    pub(super) fn entry(&mut self, scope: &Scope, id: &str) -> Option<&mut Entry> {
        let record = &self.by_id.get(id)?.record;
        if record.scope() != scope {
            return None;
        }

        let lru = if record.task.state().is_final() {
            &mut self.ended
        } else {
            &mut self.waiting
        };
        let is_evictable = record.is_idle() && record.wake_at().is_none();
        if is_evictable && lru.get(id).is_none() {
            lru.take(id);
            self.delete(id);
        }
        self.by_id.get_mut(id).map(|entry| &mut **entry)
    }

    /// Returns whether a task has been unused for too long, and only remains to be deleted.
    pub(super) fn has_expired(&self, id: &str) -> bool {
        self.ended.has_expired(id) || self.waiting.has_expired(id)
    }

    /// Updates the indexes after a change to one task, which may evict other tasks.
    pub(super) fn reindex(&mut self, id: &str) {
        let Some(entry) = self.by_id.get_mut(id) else {
            return;
        };
        if entry.due_jobs().next().is_none() {
            self.due.remove(id);
        } else {
            self.due.insert(entry.id.clone());
        }

        self.waiting.take(id);
        self.timers.remove(id);
        if let Some(wake_at) = entry.record.wake_at() {
            self.timers.insert(entry, wake_at);
        } else if entry.record.is_idle() {
            let left_by_timers = self.task_bytes.saturating_sub(self.timers.bytes());
            self.ended
                .set_max_weight(left_by_timers.max(self.task_bytes / 3));
            let lru = if entry.record.task.state().is_final() {
                &mut self.ended
            } else {
                &mut self.waiting
            };
            let caller = entry.record.scope().account_name();
            for (evicted, ()) in lru.insert_for(caller, entry.id.clone(), (), entry.bytes) {
                self.delete(&evicted);
            }
        }
    }

    /// Deletes a task that has already been taken out of `ended` or `waiting`.
    fn delete(&mut self, id: &str) {
        if let Some(entry) = self.by_id.remove(id) {
            self.by_message_key.remove(entry.record.message_key());
            self.due.remove(id);
        }
    }

    /// Returns up to `limit` tasks of all scopes, newest status first.
    pub(super) fn latest(&self, only_waiting: bool, limit: usize) -> Vec<TaskRecord> {
        let waits_for_input = |id: &&Id| {
            let entry = self.by_id.get(*id);
            entry.is_some_and(|entry| entry.record.task.state().is_waiting())
        };
        let mut ids: HashSet<_> = self.waiting.latest().take(limit).collect();
        if only_waiting {
            ids.extend(self.timers.ids().filter(waits_for_input));
        } else {
            ids.extend(&self.due);
            ids.extend(self.ended.latest().take(limit));
            ids.extend(self.timers.ids());
        }

        let mut entries: Vec<_> = ids
            .into_iter()
            .filter_map(|id| self.by_id.get(id))
            .collect();
        entries.sort_unstable_by_key(|entry| Reverse(entry.record.task.status.timestamp));
        entries
            .iter()
            .take(limit)
            .map(|entry| entry.abridged())
            .collect()
    }

    pub(super) fn set_leases(&mut self, jobs: &[Job], lease: Lease) {
        for job in jobs {
            let Some(entry) = self.by_id.get_mut(job.task_id.as_str()) else {
                continue;
            };
            match &job.webhook_id {
                None => entry.run_lease = lease,
                Some(id) => {
                    if let Some(webhook) = entry.webhooks.get_mut(id) {
                        webhook.lease = lease;
                    }
                }
            }
        }
    }

    /// Renews and returns up to `limit` due jobs whose lease is released or at least `lease` old.
    pub(super) fn claim_abandoned(&mut self, lease: Duration, limit: usize) -> Vec<(Scope, Job)> {
        let now = Instant::now();
        let mut claimed = Vec::new();
        for id in &self.due {
            let Some(entry) = self.by_id.get_mut(id) else {
                continue;
            };
            let mut jobs = Vec::new();
            for (webhook_id, renewed_at) in entry.due_jobs() {
                let is_abandoned = renewed_at.is_none_or(|renewed_at| now - renewed_at >= lease);
                if is_abandoned && claimed.len() + jobs.len() < limit {
                    *renewed_at = Some(now);
                    jobs.push(Job {
                        task_id: id.to_string(),
                        webhook_id: webhook_id.cloned(),
                    });
                }
            }
            for job in jobs {
                claimed.push((entry.record.scope().clone(), job));
            }
        }
        claimed
    }
}
