//! Keeps the end of what a script logs.

use std::collections::VecDeque;
use std::fmt;

use crate::support::messages::clip;

/// The log goes to a model, so it is short.
const MAX_BYTES: usize = 8 * 1024;
const MAX_LINE_CHARS: usize = 2000;

#[derive(Default)]
pub(super) struct Log {
    lines: VecDeque<String>,
    /// The length of `lines`, each with its line end.
    bytes: usize,
    dropped_lines: u64,
}

impl Log {
    pub(super) fn push(&mut self, line: &str) {
        let line = clip(line, MAX_LINE_CHARS).into_owned();
        self.bytes += line.len() + 1;
        self.lines.push_back(line);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len() + 1;
            self.dropped_lines += 1;
        }
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dropped_lines > 0 {
            writeln!(f, "[earlier lines left out: {}]", self.dropped_lines)?;
        }
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
