//! Shuts the runtime down.

use super::Runtime;
use crate::support::limits::millis;

impl Runtime {
    /// Ends every run at once and writes nothing more, as a crash would.
    #[cfg(feature = "testing")]
    pub(crate) fn halt(&self) {
        self.jobs.close();
        self.halted.cancel();
        self.closed.cancel();
    }

    pub(crate) async fn stopped(&self) {
        self.closed.cancelled().await;
    }

    /// Takes no more tasks, lets those at work finish within the grace period, and hands on or
    /// fails the rest.
    pub(crate) async fn stop(&self) {
        self.jobs.close();
        let half = millis(self.limits.shutdown_grace_ms) / 2;
        let _ = tokio::time::timeout(half, self.jobs.wait()).await;
        self.draining.cancel();
        if tokio::time::timeout(half, self.jobs.wait()).await.is_err() {
            self.halted.cancel();
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.jobs.wait()).await;
        }
        self.closed.cancel();
    }
}
