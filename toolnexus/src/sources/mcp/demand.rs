//! Tells when a session that starts on demand is needed, and when it may end.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::upstream::{Availability, Upstream};

/// How many open questions may each keep a session in use.
const MAX_HOLDS: usize = 256;
/// The delay before a session whose caller subscribes to a resource connects again unasked.
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(5);
/// The minimum time between two checks of whether a session is idle.
pub(super) const MIN_IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Upstream {
    /// Whether the session connects only when something needs it, as a caller's own does.
    pub(super) fn starts_on_demand(&self) -> bool {
        self.owner.is_some() || self.server.stops_when_idle()
    }

    /// Waits until there is a reason to connect.
    pub(super) async fn needed(&self) {
        let has_subscribers = !self.subscribers.borrow().is_empty();
        let is_subscribed = has_subscribers && (self.owner.is_some() || self.is_in_use());
        tokio::select! {
            () = self.connection_needed.notified() => {}
            () = self.logged_in() => {}
            () = sleep(RESUBSCRIBE_DELAY), if is_subscribed => {}
        }
    }

    /// Whether something would be lost if the session ended now.
    pub(super) fn is_in_use(&self) -> bool {
        #[cfg(feature = "oauth")]
        if self.login().is_some_and(|login| login.is_listening()) {
            return true;
        }
        let is_held = (self.holds.lock().values()).any(|until| *until > Instant::now());
        is_held || !self.calls.is_empty() || self.has_held_calls()
    }

    /// Counts the session as in use for `time`, or until `reason` is released.
    pub(super) fn keep_in_use(&self, reason: &str, time: Duration) {
        if !self.starts_on_demand() {
            return;
        }
        let mut holds = self.holds.lock();
        holds.retain(|_, until| *until > Instant::now());
        if holds.len() < MAX_HOLDS || holds.contains_key(reason) {
            holds.insert(reason.to_owned(), Instant::now() + time);
        }
    }

    pub(super) fn release(&self, reason: &str) {
        self.holds.lock().remove(reason);
    }

    /// Starts the time after which a shared session stops, if it ever does.
    pub(super) fn note_use(&self) {
        if self.server.stops_when_idle() {
            *self.last_used.lock() = Some(Instant::now());
        }
    }

    /// Waits until a shared session has been idle for its timeout, and takes its connection out of
    /// `availability`. One that has only been started to list its tools is idle at once.
    pub(super) async fn until_idle(&self, availability: &watch::Sender<Availability>) {
        if self.owner.is_some() || !self.server.stops_when_idle() {
            return std::future::pending().await;
        }
        let deadline = || Some((*self.last_used.lock())? + self.server.max_idle_time());
        // A call counts as in flight before it looks for the connection. So it either finds none,
        // or is seen here.
        let end_if_idle = |availability: &mut Availability| {
            if self.is_in_use() {
                self.note_use();
                return false;
            }
            let is_idle = deadline().is_none_or(|deadline| deadline <= Instant::now());
            if is_idle {
                *availability = Availability::Idle;
            }
            is_idle
        };

        loop {
            let earliest = Instant::now() + MIN_IDLE_CHECK_INTERVAL;
            sleep_until(deadline().map_or(earliest, |deadline| deadline.max(earliest))).await;
            if availability.send_if_modified(end_if_idle) {
                return;
            }
        }
    }
}
