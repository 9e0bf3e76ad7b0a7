//! Shuts the runtime down.

use std::time::Duration;

use tokio::time::timeout;

use super::Runtime;
use crate::support::limits::millis;

/// How long halted runs get to release their leases or to store their failure.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(1);

impl Runtime {
    /// Ends every run at once and writes nothing more, as a crash would.
    #[cfg(feature = "testing")]
    pub(crate) fn halt(&self) {
        self.tracker.close();
        self.halted.cancel();
        self.closed.cancel();
    }

    /// Waits until the runtime has shut down.
    pub(crate) async fn stopped(&self) {
        self.closed.cancelled().await;
    }

    /// Stops admitting tasks, and gives the running ones the grace period to finish. The rest are
    /// handed over to another process, or fail.
    pub(crate) async fn stop(&self) {
        self.tracker.close();
        let half_grace = millis(self.limits.shutdown_grace_ms) / 2;
        let _ = timeout(half_grace, self.tracker.wait()).await;

        self.draining.cancel();
        if timeout(half_grace, self.tracker.wait()).await.is_err() {
            self.halted.cancel();
            let _ = timeout(HAND_OVER_TIMEOUT, self.tracker.wait()).await;
        }
        self.closed.cancel();
    }
}
