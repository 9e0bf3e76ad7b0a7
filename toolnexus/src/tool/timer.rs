//! Timers that outlive the process.

use std::panic::Location;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::journal::{Fact, Journal, Recorded, Sleep, State, Waits};
use super::{Context, ToolError};
use crate::support::ids::fingerprint;

impl Context {
    /// Waits for `time`, counted from when the call first came here.
    ///
    /// A task is suspended meanwhile, so it holds no running slot, and any replica can wake it. A
    /// call that is no task and has no server to make it one, as under
    /// [`Toolkit::execute`](crate::Toolkit::execute), waits in this process. A replay knows a sleep
    /// by its length and its place in the source, or by either of them.
    ///
    /// # Errors
    ///
    /// Within the body of a step.
    #[track_caller]
    pub fn sleep(
        &self,
        time: Duration,
    ) -> impl Future<Output = Result<(), ToolError>> + Send + use<> {
        let journal = self.journal.clone();
        let sleep = Sleep {
            site: fingerprint(&[Location::caller().to_string().as_bytes()], 8),
            length: time,
        };
        let key = journal
            .check_outside_step()
            .map(|()| journal.sleep_key(&sleep));
        async move { journal.sleep(&key?, time, Some(sleep)).await }
    }
}

impl Journal {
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
            self.wait(
                Waits {
                    timer: Some(deadline),
                    ..Waits::default()
                },
                clock.sleep_until(deadline),
            )
            .await?;
        }
        self.end_wait(key, deadline, Recorded::Value(Value::Null))
            .await
            .map(drop)
    }

    /// The deadline of the operation `key`, which is `time` from now unless an earlier run has set
    /// it.
    pub(super) fn start_timer(&self, key: &str, time: Duration, sleep: Option<Sleep>) -> Timestamp {
        self.deadline(key).unwrap_or_else(|| {
            let deadline = self.log().clock().after(time);
            self.append(Fact::Timer {
                key: key.to_owned(),
                deadline,
                sleep,
            });
            deadline
        })
    }

    /// Refuses what the task's store cannot support. `what` completes "it cannot".
    pub(super) fn check_timers(&self, what: &str) -> Result<(), ToolError> {
        match self.log().task() {
            Some(task) if !task.keeps_timers() => Err(ToolError::new(format!(
                "the task store cannot {what}; implement `TaskStore::timers` for it, or use a store of this crate"
            ))),
            _ => Ok(()),
        }
    }
}
