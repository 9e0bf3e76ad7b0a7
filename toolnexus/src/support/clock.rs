//! The clock for timers and expiry. It is the system clock, unless a test moves it manually.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Clock {
    /// The time of a manual clock, which stands still until it is moved. It is `None` for the
    /// system clock.
    manual: Option<Arc<watch::Sender<Timestamp>>>,
}

impl Clock {
    /// Creates a manual clock, set to the current second.
    #[cfg(feature = "testing")]
    pub(crate) fn manual() -> Self {
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Self {
            manual: Some(Arc::new(watch::Sender::new(now))),
        }
    }

    /// Moves a manual clock forward to `time`. It never moves back, and the system clock is not
    /// affected.
    #[cfg(feature = "testing")]
    pub(crate) fn move_to(&self, time: Timestamp) {
        if let Some(manual) = &self.manual {
            manual.send_modify(|now| *now = time.max(*now));
        }
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    pub(crate) fn now(&self) -> Timestamp {
        match &self.manual {
            Some(manual) => *manual.borrow(),
            None => Timestamp::now(),
        }
    }

    /// Converts a time of the system clock to this clock. A time that is an hour ahead of the
    /// system clock gives one that is an hour ahead of this clock.
    pub(crate) fn translate(&self, time: Timestamp) -> Timestamp {
        if self.is_manual() {
            self.after(until(time, Timestamp::now()))
        } else {
            time
        }
    }

    /// The time that is `delay` from now, or the latest possible time if that overflows.
    pub(crate) fn after(&self, delay: Duration) -> Timestamp {
        later(self.now(), delay)
    }

    pub(crate) async fn sleep_until(&self, deadline: Timestamp) {
        match &self.manual {
            Some(manual) => {
                let _ = manual.subscribe().wait_for(|now| *now >= deadline).await;
            }
            None => tokio::time::sleep(until(deadline, self.now())).await,
        }
    }

    /// Sleeps until `deadline`, or forever if there is none.
    pub(crate) async fn sleep_until_or_forever(&self, deadline: Option<Timestamp>) {
        match deadline {
            Some(deadline) => self.sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}

/// How long it is from `now` until `time`, or zero if `time` has passed.
fn until(time: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(now)).unwrap_or_default()
}

/// Adds `delay` to `time`, and gives the latest possible time if that overflows.
pub(crate) fn later(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}
