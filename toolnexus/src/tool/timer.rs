//! Durable timers, whose deadlines are recorded so that they outlive the process.

use std::panic::Location;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::journal::{Fact, Journal, Recorded, Sleep, State, Waits};
use super::{Context, ToolError};
use crate::support::ids::fingerprint;

/// The length of the hash of a sleep's location in the source.
const SITE_HASH_BYTES: usize = 8;

impl Context {
    /// Waits for `time`, counted from when the call first reached this sleep.
    ///
    /// A task is suspended meanwhile, so it holds no running slot, and any replica can wake it. A
    /// replay matches a sleep by its length and its location in the source, or failing that by
    /// either of them.
    ///
    /// Some sleeps wait in this process without suspending, and so count towards the tool's
    /// timeout: those of up to 100 ms, those of a task whose store has no timers, and those of a
    /// call that cannot become a task, as under [`Toolkit::execute`](crate::Toolkit::execute).
    ///
    /// # Errors
    ///
    /// Fails, and fails the whole call, within the body of a step.
    #[track_caller]
    pub fn sleep(
        &self,
        time: Duration,
    ) -> impl Future<Output = Result<(), ToolError>> + Send + use<> {
        let journal = self.journal.clone();
        let sleep = Sleep {
            site: fingerprint(
                &[Location::caller().to_string().as_bytes()],
                SITE_HASH_BYTES,
            ),
            length: time,
        };
        let key = journal
            .check_outside_step()
            .map(|()| journal.sleep_key(&sleep));
        async move { journal.sleep(&key?, time, Some(sleep)).await }
    }
}

impl Journal {
    /// Waits for the timer `key`, which ends `time` after it was first reached. `sleep` is `None`
    /// for the pause of a retry, whose key is the same on each run.
    pub(super) async fn sleep(
        &self,
        key: &str,
        time: Duration,
        sleep: Option<Sleep>,
    ) -> Result<(), ToolError> {
        if let State::Ended(position, result) = self.reach(key) {
            return self.replay(position, &result).await.map(drop);
        }

        let deadline = self.start_timer(key, time, sleep);
        let clock = self.log().clock();
        if clock.now() < deadline {
            let waits = Waits {
                timer: Some(deadline),
                ..Waits::default()
            };
            self.wait(waits, clock.sleep_until(deadline)).await?;
        }

        self.end_wait(key, deadline, Recorded::Value(Value::Null))
            .await
            .map(drop)
    }

    /// Returns the deadline of the operation `key`. If no earlier run has set one, this records the
    /// deadline `time` from now.
    pub(super) fn start_timer(&self, key: &str, time: Duration, sleep: Option<Sleep>) -> Timestamp {
        if let Some(deadline) = self.deadline(key) {
            return deadline;
        }
        let deadline = self.log().clock().after(time);
        self.append(Fact::Timer {
            key: key.to_owned(),
            deadline,
            sleep,
        });
        deadline
    }

    /// Fails if the call is a task whose store has no timers. `action` completes the sentence "the
    /// task store cannot".
    pub(super) fn check_timers(&self, action: &str) -> Result<(), ToolError> {
        match self.log().task() {
            Some(task) if !task.supports_timers() => Err(ToolError::new(format!(
                "the task store cannot {action}; implement `TaskStore::timers` for it, or use a \
                 store of this crate"
            ))),
            _ => Ok(()),
        }
    }
}
