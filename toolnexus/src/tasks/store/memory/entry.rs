//! One task in a memory store, with its log, its webhooks and its leases.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::tasks::model::{Delivery, Event, TaskRecord};

pub(super) type Id = Arc<str>;

pub(super) struct Entry {
    pub(super) id: Id,
    pub(super) record: TaskRecord,
    pub(super) log: Vec<Event>,
    pub(super) lease: Lease,
    pub(super) webhooks: BTreeMap<String, (Delivery, Lease)>,
    pub(super) weight: usize,
    /// Dropped at each change, which wakes all who wait.
    pub(super) waiters: Option<watch::Sender<()>>,
}

/// When a job was last touched, unless it has been released.
pub(super) type Lease = Option<Instant>;

impl Entry {
    /// The lease of each job that is due, by the id of its webhook.
    pub(super) fn due(&mut self) -> impl Iterator<Item = (Option<&String>, &mut Lease)> {
        let run = (!self.record.is_idle()).then_some((None, &mut self.lease));
        let deliveries = self
            .webhooks
            .iter_mut()
            .filter(|(_, (delivery, _))| delivery.next <= self.record.version());
        run.into_iter()
            .chain(deliveries.map(|(id, (_, lease))| (Some(id), lease)))
    }
}
