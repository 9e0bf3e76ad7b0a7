//! A point in time, as A2A writes it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A point in time, written as RFC 3339 in UTC. It converts to and from [`SystemTime`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    /// The current time, truncated to microseconds, which every client and database can represent.
    pub fn now() -> Self {
        let now = jiff::Timestamp::now();
        Self(jiff::Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
    }

    /// Wraps a time without truncating it.
    pub(crate) fn from_exact(time: jiff::Timestamp) -> Self {
        Self(time)
    }

    pub(crate) fn exact(self) -> jiff::Timestamp {
        self.0
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        time.0.into()
    }
}

impl From<SystemTime> for Timestamp {
    /// Converts a system time. One that is out of range becomes the earliest or latest timestamp.
    fn from(time: SystemTime) -> Self {
        let limit = if time < SystemTime::UNIX_EPOCH {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        };
        Self(time.try_into().unwrap_or(limit))
    }
}

impl std::fmt::Display for Timestamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
