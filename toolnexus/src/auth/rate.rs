//! A token bucket for each caller.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Caller;
use crate::support::limits::{Limits, exceeded};
use crate::support::lru::Lru;

pub(crate) struct Rates {
    per_second: u32,
    burst: u32,
    /// When each caller's bucket is full again.
    full_at: Mutex<Lru<String, Instant>>,
}

impl Rates {
    pub(crate) fn new(limits: &Limits) -> Self {
        let per_second = limits.requests_per_second;
        Self {
            per_second,
            burst: limits.request_burst.max(per_second),
            full_at: Mutex::new(Lru::new(limits.stored_items, 0, Duration::MAX)),
        }
    }

    /// Counts one request, unless the caller has none left.
    pub(crate) fn charge(&self, caller: &Caller) -> Result<(), String> {
        let Some(cost) = Duration::from_secs(1).checked_div(self.per_second) else {
            return Ok(());
        };
        let (name, now, mut buckets) = (
            caller.name().unwrap_or_default(),
            Instant::now(),
            self.full_at.lock(),
        );
        let full_at = buckets.get(name).map_or(now, |at| now.max(*at)) + cost;
        if full_at - now > cost * self.burst {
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
