//! The retry policy of a step.

use std::sync::Arc;
use std::time::Duration;

use super::{ErrorKind, ToolError};
use crate::support::backoff::Backoff;

const DEFAULT_FIRST_PAUSE: Duration = Duration::from_secs(1);
const DEFAULT_LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A policy for [`StepFuture::retry`](super::StepFuture::retry): how many attempts a step gets, and
/// how long it pauses between them.
///
/// ```
/// use std::time::Duration;
/// use toolnexus::durable::Retry;
///
/// let policy = Retry::attempts(8)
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
    /// Allows up to this many attempts, including the first.
    ///
    /// By default the pauses start at one second and double up to a minute, and every error is
    /// retried except for the kinds `InvalidArguments` and `Declined`. The kind `OutcomeUnknown` is
    /// never retried.
    pub fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            first_pause: DEFAULT_FIRST_PAUSE,
            longest_pause: DEFAULT_LONGEST_PAUSE,
            filter: None,
        }
    }

    /// Sets the first pause, and the limit up to which later pauses double.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self {
            first_pause: first,
            longest_pause: longest,
            ..self
        }
    }

    /// Retries only the errors that `filter` accepts. A replay has only the kind and the message of
    /// an error, so those are all that `filter` is shown.
    pub fn when(self, filter: impl Fn(&ToolError) -> bool + Send + Sync + 'static) -> Self {
        Self {
            filter: Some(Arc::new(filter)),
            ..self
        }
    }

    /// Returns the pause after the failed attempt of this number, or `None` if it was the last.
    pub(super) fn pause_after(&self, attempt: u32, error: &ToolError) -> Option<Duration> {
        if !self.is_retryable(error) || attempt >= self.attempts {
            return None;
        }
        Some(Backoff::new(self.first_pause, self.longest_pause).after(attempt))
    }

    fn is_retryable(&self, error: &ToolError) -> bool {
        match (&self.filter, error.kind()) {
            // The attempt may have had its effect.
            (_, ErrorKind::OutcomeUnknown) => false,
            (Some(filter), _) => filter(error),
            (None, kind) => !matches!(kind, ErrorKind::InvalidArguments | ErrorKind::Declined),
        }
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
