//! Notifies the readers in this process that wait for a task to change.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

/// A channel for each task that has a waiter, by the task's id.
#[derive(Default)]
pub(super) struct Wakeups(Mutex<HashMap<String, watch::Sender<()>>>);

/// A subscription to the changes of one task, from the moment that the waiter is created.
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
        if let Some(waiters) = self.0.lock().get(id) {
            waiters.send_replace(());
        }
    }

    #[cfg(feature = "postgres")]
    pub(super) fn wake_all(&self) {
        for waiters in self.0.lock().values() {
            waiters.send_replace(());
        }
    }
}

impl Waiter<'_> {
    pub(super) async fn woken(&mut self) {
        let _ = self.changes.changed().await;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut channels = self.wakeups.0.lock();
        // The receiver is dropped under the lock, by replacing it. So when two waiters leave at
        // once, the second sees that it is the last.
        self.changes = watch::channel(()).1;
        if channels
            .get(self.id)
            .is_some_and(|waiters| waiters.receiver_count() == 0)
        {
            channels.remove(self.id);
        }
    }
}
