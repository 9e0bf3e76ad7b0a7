//! The tool `bash`. Each command gets its own process group, which is killed when the call ends.

use std::collections::VecDeque;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, maybe_done};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt as _};
use tokio::time::timeout;

use super::root::Root;
use crate::support::process::spawn_group;
use crate::tool::{ErrorKind, ToolError};

const DEFAULT_TIMEOUT_MS: u64 = 60_000;
const READ_BUFFER_BYTES: usize = 16 * 1024;

/// This many bytes are kept from the start of the output, and as many from its end.
const KEPT_BYTES: usize = 32 * 1024;

/// How long the pipes are still read after the group has been killed. They may never close, because
/// a process that has left the group can hold them open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Bash {
    /// The command line.
    command: String,
    /// Where it starts. By default the root folder.
    workdir: Option<String>,
    /// In milliseconds. The default is 60000.
    #[schemars(range(min = 1, max = 3_600_000))]
    timeout: Option<u64>,
    /// What it is for, in a few words.
    #[expect(dead_code, reason = "it is for the person who approves the call")]
    description: Option<String>,
}

/// The start and the end of a command's output, with stdout and stderr interleaved.
#[derive(Default)]
struct CapturedOutput {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The number of bytes between `head` and `tail` that were discarded.
    omitted: usize,
}

impl CapturedOutput {
    fn push(&mut self, bytes: &[u8]) {
        let head_room = KEPT_BYTES - self.head.len();
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(head_room));
        self.head.extend(for_head);
        self.tail.extend(for_tail);

        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.omitted += excess;
    }

    fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.omitted > 0 {
            bytes.extend(format!("\n[{} bytes are left out]\n", self.omitted).bytes());
        }
        bytes.extend(self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Reads `pipe` into `captured` until it closes or fails.
async fn capture(pipe: Option<impl AsyncRead + Unpin>, captured: &Mutex<CapturedOutput>) {
    let Some(mut pipe) = pipe else {
        return;
    };
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        captured.lock().push(&buffer[..count]);
    }
}

pub(super) async fn run(root: Arc<Root>, arguments: Bash) -> Result<String, ToolError> {
    let folder = root.resolve(arguments.workdir.as_deref().unwrap_or("."))?;
    if !folder.is_dir() {
        return Err(root.error_at(&folder, "it is no folder"));
    }
    let shell = which::which("bash")
        .or_else(|_| which::which("sh"))
        .map_err(|_| "there is no `bash` and no `sh` on the PATH")?;
    let mut group = spawn_group(shell, |command| {
        command
            .arg("-c")
            .arg(&arguments.command)
            .current_dir(folder)
            .stdin(Stdio::null());
    })?;

    let captured = Mutex::default();
    let stdout = capture(group.child.stdout().take(), &captured);
    let stderr = capture(group.child.stderr().take(), &captured);
    // `maybe_done` makes it safe to await this again after it has finished.
    let mut reading = pin!(maybe_done(join(stdout, stderr)));

    // The pipes are read meanwhile, but only the shell's exit or the timeout ends the wait.
    let limit = Duration::from_millis(arguments.timeout.unwrap_or(DEFAULT_TIMEOUT_MS));
    let keep_reading = async {
        (&mut reading).await;
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = timeout(limit, group.child.wait()) => ended,
        never = keep_reading => never,
    };
    drop(group);
    let _ = timeout(DRAIN_TIMEOUT, reading).await;

    let output = std::mem::take(&mut *captured.lock()).into_text();
    match ended {
        Ok(Ok(status)) if status.success() => Ok(output),
        Ok(status) => Err(format!("{output}\n[{}]", status?).trim_start().into()),
        Err(_) => Err(ToolError::of(
            ErrorKind::Timeout,
            format!("{output}\n[timed out after {limit:?}]").trim_start(),
        )),
    }
}
