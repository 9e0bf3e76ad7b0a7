//! The command `lock`, which records the definition of every tool.

use std::time::Duration;

use super::status::{FAILURE, SUCCESS};
use super::terminal::{self, sanitize};
use crate::app::Local;
use crate::toolkit::Toolkit;

/// How long the lists must stay the same to count as complete, and how often that is waited for.
const QUIET_TIME: Duration = Duration::from_millis(300);
const MAX_QUIET_WAITS: usize = 10;

/// Writes the lock file, and prints what has changed. With `only`, just those sources are recorded.
pub(super) async fn run(local: &Local, only: &[String]) -> i32 {
    let toolkit = &local.toolkit;
    toolkit.ready().await;
    toolkit.list_for(&local.caller).await;
    settle(toolkit).await;

    // A server whose entry is broken is not gone.
    let keeps_absent = local.has_broken_entry;
    let written = match toolkit.write_lock_of(only, keeps_absent) {
        Ok(written) => written,
        Err(error) => {
            terminal::note(sanitize(&format!("error: {error}")));
            return FAILURE;
        }
    };
    for change in &written.changes {
        terminal::print(sanitize(change));
    }
    terminal::print(format_args!("wrote {}", written.path.display()));
    for failure in &written.failures {
        terminal::note(sanitize(&format!("error: {failure}")));
    }
    if written.failures.is_empty() && !local.has_broken_entry {
        SUCCESS
    } else {
        FAILURE
    }
}

/// Waits until the lists have stopped changing. Some servers add tools just after the handshake.
pub(super) async fn settle(toolkit: &Toolkit) {
    let mut changes = toolkit.changes();
    for _ in 0..MAX_QUIET_WAITS {
        let has_changed = tokio::time::timeout(QUIET_TIME, changes.changed()).await;
        if has_changed.is_err() {
            return;
        }
    }
}
