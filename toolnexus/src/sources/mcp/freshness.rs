//! Keeps lists fresh whose server gives them a time to live.
//!
//! Lists that have expired are read again when someone needs them. Our own clients rely on being
//! told of changes, so the lists are also polled, less and less often while they stay the same.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::support::backoff::Backoff;
use crate::support::limits::millis;

/// Lists count as fresh for at least this long, so that a burst of requests reads them once.
const MIN_TIME_TO_LIVE: Duration = Duration::from_millis(250);
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5 * 60);

/// Returns how long a page of a modern server's list stays fresh, or `None` if it does until the
/// server announces a change. `capability` is the one that covers the list.
pub(super) fn time_to_live(ttl_ms: Option<&Value>, capability: &Value) -> Option<Duration> {
    let ttl_ms = ttl_ms.and_then(Value::as_u64).unwrap_or(0);
    // Zero is what the SDKs send by default, and then the announcements are all that is needed.
    let is_announced = ttl_ms == 0 && capability["listChanged"] == true;
    (!is_announced).then(|| millis(ttl_ms).max(MIN_TIME_TO_LIVE))
}

/// Returns the delay before lists are polled that have been the same `times_unchanged` in a row.
pub(super) fn poll_delay(time_to_live: Duration, times_unchanged: u32) -> Duration {
    let backoff = Backoff::new(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
    let delay = backoff.after(times_unchanged.saturating_add(1));
    // Up to a quarter is added, so that replicas which have started together do not poll together.
    let jitter = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0;
    delay.max(time_to_live).mul_f64(1.0 + jitter)
}

/// When the lists of one session expire, if they do.
#[derive(Default)]
pub(super) struct Freshness(watch::Sender<Option<Instant>>);

impl Freshness {
    /// Notes that the lists have just been read, or that this has failed.
    pub(super) fn renew(&self, time_to_live: Option<Duration>) {
        let expiry = time_to_live.map(|time| Instant::now() + time);
        self.0.send_replace(expiry);
    }

    /// Makes the lists count as expired, without waking those who wait for them to be read.
    pub(super) fn expire(&self) {
        self.0.send_if_modified(|expiry| {
            *expiry = Some(Instant::now());
            false
        });
    }

    /// If the lists have expired, calls `read_again` and waits until they have been read.
    pub(super) async fn refresh(&self, read_again: impl FnOnce()) {
        let mut expiry = self.0.subscribe();
        if expiry.borrow().is_some_and(|time| time <= Instant::now()) {
            read_again();
            let _ = expiry.changed().await;
        }
    }
}
