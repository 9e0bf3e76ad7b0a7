//! The times that a script reads in one step.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Times in milliseconds since 1970, each with how often in a row it was read. A loop that watches
/// the clock therefore adds one entry for each millisecond. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Readings(VecDeque<(i64, u64)>);

impl Readings {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, time: i64) {
        match self.0.back_mut() {
            Some((last, count)) if *last == time => *count += 1,
            _ => self.0.push_back((time, 1)),
        }
    }

    /// Takes the earliest reading.
    pub(super) fn pop(&mut self) -> Option<i64> {
        let (time, count) = self.0.pop_front()?;
        if count > 1 {
            self.0.push_front((time, count - 1));
        }
        Some(time)
    }
}
