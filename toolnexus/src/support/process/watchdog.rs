//! Ends a child's process group if this program is killed, and so cannot end it itself.
//!
//! Linux can signal a child when its parent dies, but not the processes that the child has started,
//! and the real server behind `npx` or `uvx` is one of those. So each child gets a shell beside it,
//! which waits on a pipe from this program. The system closes that pipe however the program ends.

use std::process::Stdio;

use tokio::process::{Child, Command};

/// Waits for the end of its input, and then stops the process group `$1`.
const SCRIPT: &str = r#"read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1""#;

/// The shell that watches over one process group. Dropping it ends the shell, and not the group.
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub(super) fn spawn(group: u32) -> std::io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", SCRIPT, "toolnexus-watchdog", &group.to_string()])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to this program's own group must not reach it.
            .process_group(0)
            .spawn()
            .map(Self)
    }
}

impl Drop for Watchdog {
    /// Kills the shell before its pipe closes.
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}
