//! Limits each caller's request rate with a token bucket.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Caller;
use crate::support::limits::{Limits, exceeded};
use crate::support::lru::Lru;

/// How fast one caller may send requests.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    per_second: u32,
    burst: u32,
}

impl Rate {
    pub(crate) const fn new(per_second: u32, burst: u32) -> Self {
        Self { per_second, burst }
    }

    pub(crate) fn of(limits: &Limits) -> Self {
        let per_second = limits.requests_per_second;
        Self::new(per_second, limits.request_burst.max(per_second))
    }
}

/// The token buckets of all callers.
///
/// A bucket is stored as the time at which it will be full again, so nothing has to refill it. Each
/// request moves that time later, and is refused if the time would be more than a whole burst
/// ahead.
pub(crate) struct RateLimiter {
    /// When each caller's bucket will be full again, by the caller's name.
    full_at: Mutex<Lru<String, Instant>>,
}

impl RateLimiter {
    /// Creates a limiter that remembers the buckets of up to `max_callers`.
    pub(crate) fn new(max_callers: usize) -> Self {
        // All buckets have the same size, so only their number is bounded and each weighs 0.
        let buckets = Lru::new(max_callers, 0, Duration::MAX);
        Self {
            full_at: Mutex::new(buckets),
        }
    }

    /// Takes one request from the caller's bucket, or returns the error message if it is empty.
    pub(crate) fn charge(&self, caller: &Caller, rate: Rate) -> Result<(), String> {
        // A rate of zero means that there is no limit.
        let Some(refill_time) = Duration::from_secs(1).checked_div(rate.per_second) else {
            return Ok(());
        };
        let name = caller.name().unwrap_or_default();
        let now = Instant::now();

        let mut buckets = self.full_at.lock();
        let burst_time = refill_time * rate.burst;
        // A bucket that is further from full than this rate allows was drained before a reload, and
        // starts afresh.
        let full_at = match buckets.get(name) {
            Some(full_at) if *full_at <= now + burst_time => now.max(*full_at),
            _ => now,
        } + refill_time;
        if full_at - now > burst_time {
            return Err(exceeded(
                "this caller's rate",
                rate.per_second as usize,
                "requests a second",
                "requestsPerSecond",
            ));
        }
        buckets.insert(name.to_owned(), full_at, 0);
        Ok(())
    }
}
