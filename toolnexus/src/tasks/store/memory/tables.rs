//! The tasks of a memory store, and the indexes that are kept in step with them.

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::entry::{Entry, Id, Lease};
use super::timers::Timers;
use crate::auth::Scope;
use crate::support::lru::Lru;
use crate::tasks::store::Job;

pub(super) struct Tasks {
    pub(super) by_id: HashMap<Id, Box<Entry>>,
    pub(super) by_message: HashMap<String, Id>,
    pub(super) ended: Lru<Id, ()>,
    pub(super) waiting: Lru<Id, ()>,
    /// The ids of the tasks that have a job due.
    pub(super) due: HashSet<Id>,
    pub(super) timers: Timers,
    /// Each value with its expiry.
    pub(super) tickets: Lru<String, (String, Instant)>,
}

impl Tasks {
    /// The entry, which counts as a use, unless it is another scope's or has expired.
    pub(super) fn entry(&mut self, scope: &Scope, id: &str) -> Option<&mut Entry> {
        let record = &self
            .by_id
            .get(id)
            .filter(|entry| entry.record.scope() == scope)?
            .record;
        let idle = if record.task.state().is_final() {
            &mut self.ended
        } else {
            &mut self.waiting
        };
        if record.is_idle() && record.wake_at().is_none() && idle.get(id).is_none() {
            idle.take(id);
            self.forget(id);
        }
        self.by_id.get_mut(id).map(|entry| &mut **entry)
    }

    /// Brings the lists up to date after a change to one task.
    pub(super) fn account(&mut self, id: &str) {
        let Some(entry) = self.by_id.get_mut(id) else {
            return;
        };
        if entry.due().next().is_none() {
            self.due.remove(id);
        } else {
            self.due.insert(entry.id.clone());
        }
        self.waiting.take(id);
        let idle = if entry.record.task.state().is_final() {
            &mut self.ended
        } else {
            &mut self.waiting
        };
        self.timers.remove(id);
        if let Some(time) = entry.record.wake_at() {
            self.timers.insert(entry.id.clone(), time, entry.weight);
        } else if entry.record.is_idle() {
            for (evicted, ()) in idle.insert(entry.id.clone(), (), entry.weight) {
                self.forget(&evicted);
            }
        }
    }

    pub(super) fn forget(&mut self, id: &str) {
        if let Some(entry) = self.by_id.remove(id) {
            self.by_message.remove(entry.record.message_key());
            self.due.remove(id);
        }
    }

    pub(super) fn set_leases(&mut self, jobs: &[Job], lease: Lease) {
        for job in jobs {
            let Some(entry) = self.by_id.get_mut(&*job.task_id) else {
                continue;
            };
            match &job.webhook_id {
                None => entry.lease = lease,
                Some(id) => entry
                    .webhooks
                    .get_mut(id)
                    .into_iter()
                    .for_each(|(_, known)| *known = lease),
            }
        }
    }
}
