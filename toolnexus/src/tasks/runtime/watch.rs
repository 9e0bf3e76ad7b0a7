//! Polls the task of a peer that one of our tasks waits for, without waking ours.
//!
//! A peer that waits for an authorization gets it out of band, and may then go on by itself. Waking
//! our task for each poll would show its caller a new status every time, and would refuse an answer
//! that came meanwhile. So the timer asks the worker, and only moves the wake time while nothing
//! has changed. That needs no process to stay alive, and any replica can do it.

use std::time::Duration;

use super::change::Stored;
use super::{Refusal, Runtime};
use crate::support::clock::later;
use crate::support::limits::millis;
use crate::tasks::model::{Change, TaskRecord, Waiting, Watch};
use crate::tool::journal::Waits;

/// The pause between two polls is this part of the time waited so far.
const PAUSE_DIVISOR: u32 = 4;
const MAX_PAUSE: Duration = Duration::from_secs(60);

impl Runtime {
    /// Returns the wait that ends at the next poll, or at the end of the store's retention.
    pub(super) fn watching(&self, waits: Waits, watch: Watch) -> Waiting {
        let waited = self.clock.now().duration_since(watch.since).unsigned_abs();
        let pause = (waited / PAUSE_DIVISOR).min(MAX_PAUSE).max(watch.interval);
        let next_poll = self.clock.after(pause);
        let end = later(watch.since, millis(self.retention_ms()));
        Waiting {
            waits,
            wake_at: Some(next_poll.min(end)),
            expires: end <= next_poll,
            watch: Some(Box::new(watch)),
        }
    }

    /// Returns what a task watches, if it is time to poll that.
    pub(super) fn due_watch<'a>(&self, record: &'a TaskRecord) -> Option<&'a Watch> {
        let watch = record.waiting.as_ref()?.watch.as_deref()?;
        (self.is_due(record) && !record.is_expiring()).then_some(watch)
    }

    /// Wakes the task if the one that it watches has gone on, and otherwise sets the next poll.
    pub(super) async fn poll_watched(
        &self,
        polled: &TaskRecord,
        watch: &Watch,
    ) -> Result<Stored, Refusal> {
        // A peer that is not served may be missing only for the length of a reload.
        let has_gone_on = match self.origin_of(polled).await? {
            Some(origin) => origin.worker.has_gone_on(watch).await,
            None => false,
        };
        let plan = |record: &TaskRecord| {
            Ok(match record.waits() {
                _ if record.version() != polled.version() => Vec::new(),
                Some(waits) if !has_gone_on => {
                    let waiting = self.watching(waits.clone(), watch.clone());
                    vec![Change::Waiting(Box::new(waiting))]
                }
                _ => self.plan_wake(record),
            })
        };
        let stored = self
            .change_and_end(polled.scope(), &polled.task().id, plan)
            .await;
        self.timer_wakeup.notify_one();
        stored
    }
}
