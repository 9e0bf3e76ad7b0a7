//! Exponential backoff, for retries and for polling.

use std::time::Duration;

/// A series of delays that starts at `first` and doubles until it reaches `longest`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The delay after the given attempt. Attempts count from 1.
    pub(crate) fn after(self, attempt: u32) -> Duration {
        let factor = 2u32.saturating_pow(attempt.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));

    #[test]
    fn delays_double_up_to_the_longest() {
        let seconds = [1, 2, 3, 4, 5].map(|attempt| BACKOFF.after(attempt).as_secs());
        assert_eq!(seconds, [1, 2, 4, 5, 5]);
    }

    #[test]
    fn a_huge_attempt_or_delay_does_not_overflow() {
        assert_eq!(BACKOFF.after(u32::MAX), Duration::from_secs(5));
        assert_eq!(
            Backoff::new(Duration::MAX, Duration::MAX).after(2),
            Duration::MAX
        );
    }
}
