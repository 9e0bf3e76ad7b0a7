//! Steps and calls that the code has gone on without, as after a timeout or the other branch of a
//! `select!`.
//!
//! In the first run such work never gave a result. If a replay were given one, it would take
//! another branch than the one whose effects have happened. So the replay is kept waiting too,
//! until it drops the work again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::run::Phase;
use super::schedule::Activity;
use super::{Fact, Journal};
use crate::tool::ToolError;

/// How much longer than twice the first run's time a replay may take to drop the work.
const MARGIN: Duration = Duration::from_secs(2);

/// Records that work was dropped, unless it is told that the work has given its result.
pub(crate) struct InFlight<'a> {
    journal: &'a Journal,
    key: Option<&'a str>,
    since: Instant,
}

impl InFlight<'_> {
    pub(crate) fn land(mut self) {
        self.key = None;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let run = self.journal.run();
        // Work is also dropped with its whole run, and the next run must then take it up.
        let goes_on = run.phase == Phase::Running
            && run.is_inline()
            && run.open.is_empty()
            && run.interruption.is_none();
        drop(run);
        if goes_on && self.journal.has_operation(key) {
            self.journal.append(Fact::Dropped {
                key: key.to_owned(),
                after: self.since.elapsed(),
            });
        }
    }
}

impl Journal {
    pub(crate) fn in_flight<'a>(&'a self, key: &'a str) -> InFlight<'a> {
        InFlight {
            journal: self,
            key: Some(key),
            since: Instant::now(),
        }
    }

    /// How long the work had run when an earlier run dropped it, if one has.
    pub(crate) fn dropped_after(&self, key: &str) -> Option<Duration> {
        self.log()
            .index()
            .operation(&self.0.path, key)?
            .dropped_after
    }

    /// Waits to be dropped again, and fails the call if that does not happen. `what` names the
    /// work.
    pub(crate) async fn stall(&self, what: &str, after: Duration) -> ToolError {
        tokio::time::sleep(after.saturating_mul(2).saturating_add(MARGIN)).await;
        self.interrupt(ToolError::new(format!(
            "an earlier run dropped {what} and went on without it, but the replay waits for it; race work against \
             `cx.sleep` or `cx.signal`, which a replay ends in the same way"
        )));
        self.block(Activity::Blocked(Arc::default())).await
    }
}
