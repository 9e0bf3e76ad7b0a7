//! Steps and calls whose futures the code has dropped, as after a timeout or in the losing branch
//! of a `select!`.
//!
//! In the first run such work never returned a result. If a replay were given one, it would take
//! another branch than the one whose effects have happened. So the work stays pending in the replay
//! too, until the code drops it again.

use std::time::Duration;

use tokio::time::Instant;

use super::run::Phase;
use super::{Fact, Journal};
use crate::tool::ToolError;

/// A replay must drop the work within this multiple of the first run's time, plus [`MARGIN`].
const TIME_FACTOR: u32 = 2;
const MARGIN: Duration = Duration::from_secs(2);

/// A guard that records a step or a call as dropped, unless [`finish`](Self::finish) is called.
pub(crate) struct InFlight<'a> {
    journal: &'a Journal,
    key: &'a str,
    started: Instant,
    is_finished: bool,
}

impl InFlight<'_> {
    /// Notes that the work has returned its result.
    pub(crate) fn finish(mut self) {
        self.is_finished = true;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }

        // Work is also dropped along with its whole run, and the next run must then continue it.
        let run = self.journal.run();
        let is_dropped_by_code = run.phase == Phase::Running
            && run.is_inline()
            && run.open.is_empty()
            && run.interruption.is_none();
        drop(run);

        if is_dropped_by_code && self.journal.has_operation(self.key) {
            self.journal.append(Fact::Dropped {
                key: self.key.to_owned(),
                after: self.started.elapsed(),
            });
        }
    }
}

impl Journal {
    /// Returns the guard for the operation `key`, which is about to begin its work.
    pub(crate) fn in_flight<'a>(&'a self, key: &'a str) -> InFlight<'a> {
        InFlight {
            journal: self,
            key,
            started: Instant::now(),
            is_finished: false,
        }
    }

    /// Returns how long the operation had been running when an earlier run dropped it, if one did.
    pub(crate) fn dropped_after(&self, key: &str) -> Option<Duration> {
        self.log()
            .index()
            .operation(self.path(), key)?
            .dropped_after
    }

    /// Stays pending in place of work that an earlier run dropped `after` it had begun, and fails
    /// the call if the replay does not drop it too. `what` names the work.
    pub(crate) async fn wait_to_be_dropped(&self, what: &str, after: Duration) -> ToolError {
        tokio::time::sleep(after.saturating_mul(TIME_FACTOR).saturating_add(MARGIN)).await;
        self.interrupt(ToolError::new(format!(
            "an earlier run dropped {what} and went on without it, but the replay waits for it; \
             race work against `cx.sleep` or `cx.signal`, which a replay ends in the same way"
        )));
        self.defer().await
    }
}
