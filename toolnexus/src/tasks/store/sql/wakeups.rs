//! Wakes those in this process who wait for a task to change.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Wakeups(Mutex<HashMap<String, watch::Sender<()>>>);

/// Hears of each change to one task from the moment it is made.
pub(super) struct Waiter<'a> {
    wakeups: &'a Wakeups,
    id: &'a str,
    changes: watch::Receiver<()>,
}

impl Wakeups {
    pub(super) fn waiter<'a>(&'a self, id: &'a str) -> Waiter<'a> {
        Waiter {
            wakeups: self,
            id,
            changes: self.0.lock().entry(id.to_owned()).or_default().subscribe(),
        }
    }

    pub(super) fn wake(&self, id: &str) {
        self.0
            .lock()
            .get(id)
            .inspect(|waiters| waiters.send_replace(()));
    }

    #[cfg(feature = "postgres")]
    pub(super) fn wake_all(&self) {
        self.0
            .lock()
            .values()
            .for_each(|waiters| waiters.send_replace(()));
    }
}

impl Waiter<'_> {
    pub(super) async fn woken(&mut self) {
        let _ = self.changes.changed().await;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut all = self.wakeups.0.lock();
        // Counted out under the lock, so that of two who leave together the second is known to be
        // the last.
        self.changes = watch::channel(()).1;
        if all
            .get(self.id)
            .is_some_and(|waiters| waiters.receiver_count() == 0)
        {
            all.remove(self.id);
        }
    }
}
