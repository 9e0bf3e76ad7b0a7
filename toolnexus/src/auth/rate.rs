//! Limits each caller's request rate with a token bucket.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Caller;
use crate::support::limits::{Limits, exceeded};
use crate::support::lru::Lru;

/// The token buckets of all callers.
///
/// A bucket is stored as the time at which it will be full again, so nothing has to refill it. Each
/// request moves that time later, and is refused if the time would be more than a whole burst
/// ahead.
pub(crate) struct RateLimiter {
    per_second: u32,
    burst: u32,
    /// When each caller's bucket will be full again, by the caller's name.
    full_at: Mutex<Lru<String, Instant>>,
}

impl RateLimiter {
    pub(crate) fn new(limits: &Limits) -> Self {
        let per_second = limits.requests_per_second;
        // All buckets have the same size, so only their number is bounded and each weighs 0.
        let buckets = Lru::new(limits.stored_items, 0, Duration::MAX);
        Self {
            per_second,
            burst: limits.request_burst.max(per_second),
            full_at: Mutex::new(buckets),
        }
    }

    /// Takes one request from the caller's bucket, or returns the error message if it is empty.
    pub(crate) fn charge(&self, caller: &Caller) -> Result<(), String> {
        // A rate of zero means that there is no limit.
        let Some(refill_time) = Duration::from_secs(1).checked_div(self.per_second) else {
            return Ok(());
        };
        let name = caller.name().unwrap_or_default();
        let now = Instant::now();

        let mut buckets = self.full_at.lock();
        let full_at = buckets.get(name).map_or(now, |full_at| now.max(*full_at)) + refill_time;
        if full_at - now > refill_time * self.burst {
            return Err(exceeded(
                "this caller's rate",
                self.per_second as usize,
                "requests a second",
                "requestsPerSecond",
            ));
        }
        buckets.insert(name.to_owned(), full_at, 0);
        Ok(())
    }
}
