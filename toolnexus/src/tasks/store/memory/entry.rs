//! One task in a memory store, with its log, its webhooks and its leases.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::tasks::model::{Delivery, Event, TaskRecord};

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
    pub(super) record: TaskRecord,
    pub(super) log: Vec<Event>,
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
        Self {
            id: Id::from(record.task.id.as_str()),
            record: record.clone(),
            log: Vec::new(),
            run_lease: Some(Instant::now()),
            webhooks: BTreeMap::new(),
            bytes: INDEX_BYTES + record.heap_size(),
            waiters: None,
        }
    }

    /// Appends `events`, which take `bytes` of memory, wakes the waiters and renews the run's
    /// lease.
    pub(super) fn append(&mut self, events: &[Event], bytes: usize) {
        self.record.apply_all(events);
        if self.log.len() < SHORT_LOG {
            self.log.reserve_exact(events.len());
        }
        self.log.extend_from_slice(events);

        self.bytes += bytes;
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
