//! Logs a child's stderr, and keeps its last lines for error messages.
//!
//! The pipe must be read all the time, because the child would block once it is full.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use parking_lot::Mutex;
use tokio::process::ChildStderr;
use tokio::time::{Instant, timeout_at};

use crate::support::messages::one_line;
use crate::support::net::lines::{Line, Lines};
use crate::support::throttle::Throttle;
use crate::support::vars::Vars;

/// How many of the last lines are kept.
const TAIL_LINES: usize = 10;

/// A longer line is replaced by a placeholder.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// How many lines are logged in ten seconds.
const LOGGED_LINES: u64 = 200;

/// How much of a line is logged and kept.
const MAX_LOGGED_CHARS: usize = 500;

/// How long, and for how many lines, a complaint is held back to see whether a probe has caused it.
const HOLD_TIME: Duration = Duration::from_secs(1);
const MAX_HELD_LINES: usize = 1000;

/// How long after a refused probe the last of its lines may still be in the pipe.
const PIPE_DELAY: Duration = Duration::from_millis(50);

/// The words, in lower case, by which a line is taken for the start of a complaint.
const COMPLAINTS: [&str; 12] = [
    "discover",
    "error",
    "exception",
    "fail",
    "invalid",
    "not found",
    "panic",
    "traceback",
    "unknown",
    "unsupported",
    "validat",
    "warn",
];

/// The state of a first request that the child may not know. Many answer it with a page of errors,
/// which says nothing about their health.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    /// There is no such request, or the child has understood it.
    None,
    Pending,
    Refused(Instant),
}

/// Where the lines of one child go.
pub(super) struct Stderr {
    pub(super) label: String,
    pub(super) vars: Vars,
    pub(super) tail: Arc<Mutex<VecDeque<String>>>,
    pub(super) probe: Arc<Mutex<Probe>>,
}

impl Stderr {
    /// Reads `pipe` until it closes.
    pub(super) async fn read(self, pipe: ChildStderr) {
        let what = format!("lines on the stderr of `{}`", self.label);
        let throttle = Throttle::new(LOGGED_LINES, what);
        let lines = stream::unfold(Lines::new(pipe, MAX_LINE_BYTES), async |mut lines| {
            Some((lines.next().await.ok()??, lines))
        });
        let mut lines = std::pin::pin!(lines.map(|line| self.to_text(line)).fuse());

        while let Some(line) = lines.next().await {
            if !(self.may_be_about_probe() && is_complaint(&line)) {
                self.log(line, &throttle);
                continue;
            }

            let mut held = vec![line];
            let mut after_probe = None;
            let deadline = Instant::now() + HOLD_TIME;
            while held.len() < MAX_HELD_LINES
                && let Ok(Some(line)) = timeout_at(deadline, lines.next()).await
            {
                if !self.may_be_about_probe() {
                    after_probe = Some(line);
                    break;
                }
                held.push(line);
            }

            let probe = *self.probe.lock();
            // A child that exits during the probe is started again without one.
            let has_ended = probe == Probe::Pending && lines.is_done();
            let is_flood = probe == Probe::Pending && held.len() == MAX_HELD_LINES;
            for line in held {
                if matches!(probe, Probe::Refused(_)) || has_ended || is_flood {
                    tracing::debug!("{}: {line}", self.label);
                    if has_ended {
                        self.keep(line);
                    }
                } else {
                    self.log(line, &throttle);
                }
            }
            if let Some(line) = after_probe {
                self.log(line, &throttle);
            }
        }
    }

    fn may_be_about_probe(&self) -> bool {
        match *self.probe.lock() {
            Probe::None => false,
            Probe::Pending => true,
            Probe::Refused(time) => time.elapsed() < PIPE_DELAY,
        }
    }

    fn to_text(&self, line: Line) -> String {
        let text = match line {
            Line::Whole(bytes) => self.vars.redact(String::from_utf8_lossy(&bytes).trim_end()),
            Line::TooLong { .. } => "(a very long line)".to_owned(),
        };
        one_line(&text, MAX_LOGGED_CHARS)
    }

    fn log(&self, line: String, throttle: &Throttle) {
        if throttle.allows() {
            tracing::info!("{}: {line}", self.label);
        }
        self.keep(line);
    }

    fn keep(&self, line: String) {
        let mut tail = self.tail.lock();
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line);
    }
}

fn is_complaint(line: &str) -> bool {
    let line = line.to_lowercase();
    COMPLAINTS.iter().any(|word| line.contains(word))
}
