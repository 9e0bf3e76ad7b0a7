//! The time that timers and expiry go by. It is the system's, unless a test sets it by hand.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Clock {
    /// Its time, if it stands still until it is moved.
    manual: Option<Arc<watch::Sender<Timestamp>>>,
}

impl Clock {
    /// A clock that stands at the current second.
    #[cfg(feature = "testing")]
    pub(crate) fn manual() -> Self {
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Self {
            manual: Some(Arc::new(watch::Sender::new(now))),
        }
    }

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
        self.manual
            .as_ref()
            .map_or_else(Timestamp::now, |manual| *manual.borrow())
    }

    /// The time of this clock that is as far ahead as `time` is of the system's.
    pub(crate) fn translate(&self, time: Timestamp) -> Timestamp {
        if self.is_manual() {
            self.after(until(time, Timestamp::now()))
        } else {
            time
        }
    }

    /// `time` from now, or the end of time.
    pub(crate) fn after(&self, time: Duration) -> Timestamp {
        later(self.now(), time)
    }

    pub(crate) async fn sleep_until(&self, deadline: Timestamp) {
        match &self.manual {
            Some(manual) => drop(manual.subscribe().wait_for(|now| *now >= deadline).await),
            None => tokio::time::sleep(until(deadline, self.now())).await,
        }
    }

    /// With no deadline it never returns.
    pub(crate) async fn sleep_until_any(&self, deadline: Option<Timestamp>) {
        match deadline {
            Some(deadline) => self.sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}

fn until(time: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(now)).unwrap_or_default()
}

/// `by` after `time`, or the end of time.
pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
