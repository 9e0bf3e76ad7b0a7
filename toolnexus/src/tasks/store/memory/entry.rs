//! One task in a memory store, with its log, its webhooks and its leases.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

use super::packed::{Kept, Snapshot};
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};

/// The approximate bytes that a task takes in the indexes, apart from its record and its log.
const INDEX_BYTES: usize = 500;
/// A log with fewer events than this grows by exactly what it needs. Most logs are short, and would
/// be half empty after doubling.
const SHORT_LOG: usize = 4;

/// A task's id, shared between the indexes.
pub(super) type Id = Arc<str>;

/// When a job's lease was last renewed, or `None` if it has been released.
pub(super) type Lease = Option<Instant>;

pub(super) struct Entry {
    pub(super) id: Id,
    /// The current record, or only its outline once there is a `base`.
    pub(super) record: TaskRecord,
    /// For a task with large content, an earlier record and its version. The log has the rest.
    base: Option<Box<(Kept<TaskRecord>, usize)>>,
    pub(super) log: Vec<Kept<Event>>,
    pub(super) run_lease: Lease,
    /// The task's webhooks by their ids.
    pub(super) webhooks: BTreeMap<String, StoredWebhook>,
    /// The approximate memory that the task takes.
    pub(super) bytes: usize,
    /// Dropped at each append, which wakes everyone who waits for a change.
    pub(super) waiters: Option<watch::Sender<()>>,
}

pub(super) struct StoredWebhook {
    pub(super) delivery: Delivery,
    pub(super) lease: Lease,
}

impl Entry {
    /// Creates the entry of a new task, and starts the lease of its run.
    pub(super) fn new(record: &TaskRecord) -> Self {
        let (kept, bytes) = Kept::new(record, record.heap_size());
        let (record, base) = match kept {
            Kept::Plain(record) => (record, None),
            packed => (record.outline(), Some(Box::new((packed, 0)))),
        };
        let outline_bytes = base.as_ref().map_or(0, |_| record.heap_size());
        Self {
            id: Id::from(record.task.id.as_str()),
            record,
            base,
            log: Vec::new(),
            run_lease: Some(Instant::now()),
            webhooks: BTreeMap::new(),
            bytes: INDEX_BYTES + bytes + outline_bytes,
            waiters: None,
        }
    }

    /// Returns what the current record can be loaded from.
    pub(super) fn snapshot(&self) -> Snapshot {
        match self.base.as_deref() {
            Some((record, version)) => Snapshot {
                record: record.clone(),
                events: self.log[*version..].to_vec(),
            },
            None => Snapshot {
                record: Kept::Plain(self.record.clone()),
                events: Vec::new(),
            },
        }
    }

    /// Returns the record for a list of all callers' tasks.
    pub(super) fn abridged(&self) -> TaskRecord {
        match self.base {
            Some(_) => self.record.as_too_large(),
            None => self.record.clone().abridged(),
        }
    }

    /// Appends `events`, wakes the waiters and renews the run's lease. `kept` has each event as the
    /// log keeps it, with the memory of its content.
    pub(super) fn append(&mut self, events: &[Event], kept: Vec<(Kept<Event>, usize)>) {
        if self.log.len() < SHORT_LOG {
            self.log.reserve_exact(events.len());
        }
        for (event, (kept, bytes)) in events.iter().zip(kept) {
            // A journal's entries stay in the log, but any other content is copied to the record.
            let reaches_record = !matches!(event.0, Change::Journal(_));
            if reaches_record && kept.is_packed() && self.base.is_none() {
                let (record, _) = Kept::new(&self.record, self.record.heap_size());
                self.base = Some(Box::new((record, self.log.len())));
            }

            match self.base {
                Some(_) => self.record.apply_to_outline(event),
                None => self.record.apply(event),
            }
            let copies = 1 + usize::from(reaches_record && self.base.is_none());
            self.bytes += size_of::<Kept<Event>>() + copies * bytes;
            self.log.push(kept);
        }
        if self.base.is_some() {
            self.record = self.record.outline();
        }

        self.waiters = None;
        self.run_lease = Some(Instant::now());
    }

    /// Returns the webhook id and the lease of each job that is due. The run has no webhook id.
    pub(super) fn due_jobs(&mut self) -> impl Iterator<Item = (Option<&String>, &mut Lease)> {
        let run = if self.record.is_idle() {
            None
        } else {
            Some((None, &mut self.run_lease))
        };
        let version = self.record.version();
        let deliveries = self
            .webhooks
            .iter_mut()
            .filter(move |(_, webhook)| webhook.delivery.next <= version)
            .map(|(id, webhook)| (Some(id), &mut webhook.lease));
        run.into_iter().chain(deliveries)
    }
}
