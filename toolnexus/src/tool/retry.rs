//! When a step that has failed is tried again.

use std::sync::Arc;
use std::time::Duration;

use super::{ErrorKind, ToolError};
use crate::support::backoff::Backoff;

/// How often a step is tried, and how long it pauses in between, for
/// [`StepFuture::retry`](super::StepFuture::retry).
///
/// ```
/// use std::time::Duration;
/// use toolnexus::durable::Retry;
///
/// let patient = Retry::attempts(8)
///     .backoff(Duration::from_secs(5), Duration::from_secs(600))
///     .when(|error| error.message().contains("503"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Retry {
    attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
    filter: Option<Arc<Filter>>,
}

type Filter = dyn Fn(&ToolError) -> bool + Send + Sync;

impl Retry {
    /// Up to this many attempts, the first included. The pauses start at one second, and double up
    /// to a minute.
    ///
    /// Every error is tried again but for the kinds `InvalidArguments` and `Declined`.
    pub fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            first_pause: Duration::from_secs(1),
            longest_pause: Duration::from_secs(60),
            filter: None,
        }
    }

    /// Sets the first pause, and the longest that doubling it may give.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self {
            first_pause: first,
            longest_pause: longest,
            ..self
        }
    }

    /// Tries again only after the errors that `filter` accepts. A replay has only the kind and the
    /// message of an error, so those are all that `filter` is shown.
    pub fn when(self, filter: impl Fn(&ToolError) -> bool + Send + Sync + 'static) -> Self {
        Self {
            filter: Some(Arc::new(filter)),
            ..self
        }
    }

    /// The pause after the attempt of this number has failed, or `None` if it was the last.
    pub(super) fn pause_after(&self, attempt: u32, error: &ToolError) -> Option<Duration> {
        let is_worth_it = match (&self.filter, error.kind()) {
            // The attempt may have had its effect.
            (_, ErrorKind::OutcomeUnknown) => false,
            (Some(filter), _) => filter(error),
            (None, kind) => !matches!(kind, ErrorKind::InvalidArguments | ErrorKind::Declined),
        };
        let backoff = Backoff::new(self.first_pause, self.longest_pause);
        (is_worth_it && attempt < self.attempts).then(|| backoff.after(attempt))
    }
}

impl std::fmt::Debug for Retry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Retry")
            .field("attempts", &self.attempts)
            .field("first_pause", &self.first_pause)
            .field("longest_pause", &self.longest_pause)
            .finish_non_exhaustive()
    }
}
