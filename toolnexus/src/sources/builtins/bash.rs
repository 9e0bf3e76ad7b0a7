//! `bash`: a command in a process group of its own, which ends with the call.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process_wrap::tokio::ChildWrapper;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt as _};
use tokio::time::timeout;

use super::root::Root;
use crate::support::process::spawn_group;
use crate::tool::{ErrorKind, ToolError};

const DEFAULT_TIMEOUT_MS: u64 = 60_000;
/// The bytes that are kept of the start of the output, and as many of its end.
const KEPT: usize = 32 * 1024;
/// How long the pipes are read once the group has been killed. A process that has left the group
/// may hold them open.
const LAST_WORDS: Duration = Duration::from_millis(200);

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

struct Group(Box<dyn ChildWrapper>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

#[derive(Default)]
struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

async fn capture(pipe: Option<impl AsyncRead + Unpin>, captured: &Mutex<Captured>) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 16 * 1024]) else {
        return;
    };
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        let Captured {
            head,
            tail,
            left_out,
        } = &mut *captured.lock();
        let (early, late) = buffer[..count].split_at(count.min(KEPT - head.len()));
        head.extend(early);
        tail.extend(late);
        *left_out += tail.drain(..tail.len().saturating_sub(KEPT)).len();
    }
}

pub(super) async fn run(root: Arc<Root>, given: Bash) -> Result<String, ToolError> {
    let folder = root.resolve(given.workdir.as_deref().unwrap_or("."))?;
    if !folder.is_dir() {
        return Err(root.failed(&folder, "it is no folder"));
    }
    let shell = which::which("bash")
        .or_else(|_| which::which("sh"))
        .map_err(|_| "there is no `bash` and no `sh` on the PATH")?;
    let mut group = Group(spawn_group(shell, |command| {
        command
            .arg("-c")
            .arg(&given.command)
            .current_dir(folder)
            .stdin(Stdio::null());
    })?);
    let (captured, limit) = (
        Mutex::default(),
        Duration::from_millis(given.timeout.unwrap_or(DEFAULT_TIMEOUT_MS)),
    );
    let (stdout, stderr) = (group.0.stdout().take(), group.0.stderr().take());
    let mut reading = std::pin::pin!(futures_util::future::maybe_done(
        futures_util::future::join(capture(stdout, &captured), capture(stderr, &captured))
    ));
    let ended = tokio::select! {
        ended = timeout(limit, group.0.wait()) => ended,
        never = async { (&mut reading).await; std::future::pending().await } => never,
    };
    drop(group);
    let _ = timeout(LAST_WORDS, reading).await;

    let Captured {
        mut head,
        tail,
        left_out,
    } = std::mem::take(&mut *captured.lock());
    if left_out > 0 {
        head.extend(format!("\n[{left_out} bytes are left out]\n").bytes());
    }
    head.extend(tail);
    let output = String::from_utf8_lossy(&head);
    match ended {
        Ok(Ok(status)) if status.success() => Ok(output.into_owned()),
        Ok(status) => Err(format!("{output}\n[{}]", status?).trim_start().into()),
        Err(_) => Err(ToolError::of(
            ErrorKind::Timeout,
            format!("{output}\n[timed out after {limit:?}]").trim_start(),
        )),
    }
}
