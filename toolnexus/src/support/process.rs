//! Child processes that end with everything they started.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::support::messages::{clip, quoted};
use crate::support::net::lines::{Line, Lines};
use crate::support::vars::Vars;

/// Counts how many programs like this one stand above a child.
const DEPTH_VARIABLE: &str = "TOOLNEXUS_DEPTH";
const MAX_DEPTH: u32 = 4;
const STDERR_LINES: usize = 10;
/// How long a child gets to end after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(750);

/// The variables that hold this program's own secrets. The environment is the whole process's, and
/// so is this.
static WITHHELD: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Keeps the secrets that `template` reads from every child that is not given them by name.
#[cfg(feature = "config")]
pub(crate) fn withhold(template: &str) {
    let mut withheld = WITHHELD.lock();
    withheld.extend(
        crate::support::vars::names_in(template)
            .filter(|name| !matches!(*name, "HOME" | "PATH" | "USER"))
            .map(Into::into),
    );
    withheld.sort();
    withheld.dedup();
}

/// What to start, with its variables expanded. No shell is involved.
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: Option<PathBuf>,
}

pub(crate) struct Process {
    child: Box<dyn ChildWrapper>,
    stderr: Arc<Mutex<VecDeque<String>>>,
    draining: JoinHandle<()>,
    killed: bool,
}

impl Process {
    /// Starts the child. Its stderr goes to the log under `label`, with secrets hidden.
    pub(crate) fn spawn(
        launch: Launch,
        label: &str,
        vars: &Vars,
    ) -> Result<(Self, ChildStdin, ChildStdout), String> {
        let depth = std::env::var(DEPTH_VARIABLE)
            .ok()
            .and_then(|depth| depth.parse().ok())
            .unwrap_or(0);
        if depth >= MAX_DEPTH {
            return Err(format!(
                "servers are nested {depth} deep, so a config probably starts its own program; remove that entry"
            ));
        }
        let program = locate(&launch)?;
        let spawned = spawn_group(program, |command| {
            command
                .args(&launch.arguments)
                .envs(launch.env.clone())
                .env(DEPTH_VARIABLE, (depth + 1).to_string())
                .stdin(Stdio::piped());
            if let Some(cwd) = &launch.cwd {
                command.current_dir(cwd);
            }
        });
        let mut child = spawned
            .map_err(|error| format!("cannot start {}: {error}", quoted(&launch.program)))?;
        let (Some(stdin), Some(stdout), Some(pipe)) = (
            child.stdin().take(),
            child.stdout().take(),
            child.stderr().take(),
        ) else {
            unreachable!("all three streams are piped")
        };
        let stderr = Arc::default();
        let draining = tokio::spawn(drain(
            pipe,
            Arc::clone(&stderr),
            label.to_owned(),
            vars.clone(),
        ));
        Ok((
            Self {
                child,
                stderr,
                draining,
                killed: false,
            },
            stdin,
            stdout,
        ))
    }

    pub(crate) fn stderr(&self) -> Arc<Mutex<VecDeque<String>>> {
        self.stderr.clone()
    }

    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Ends the process group, gently first. Close its stdin before.
    ///
    /// Gives the child's exit status if it ended unprompted, and the last lines of its stderr.
    pub(crate) async fn end(mut self) -> (Option<ExitStatus>, Vec<String>) {
        let status = timeout(GRACE, self.exited()).await.ok().flatten();
        #[cfg(unix)]
        if self
            .child
            .signal(rustix::process::Signal::TERM.as_raw())
            .is_ok()
        {
            // The pipe closes once every process that inherited it has gone.
            let _ = timeout(GRACE, &mut self.draining).await;
        }
        self.kill();
        let _ = timeout(GRACE, self.exited()).await;
        if !self.draining.is_finished() {
            let _ = timeout(GRACE, &mut self.draining).await;
        }
        (status, std::mem::take(&mut *self.stderr.lock()).into())
    }

    fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        self.draining.abort();
    }
}

/// Starts a child whose output is piped, and whose killing kills all that it has started. A wrapper
/// such as npx starts the real server, and killing only the wrapper would orphan that.
pub(crate) fn spawn_group(
    program: PathBuf,
    prepare: impl FnOnce(&mut tokio::process::Command),
) -> std::io::Result<Box<dyn ChildWrapper>> {
    let mut command = CommandWrap::with_new(program, |command| {
        WITHHELD.lock().iter().for_each(|name| {
            command.env_remove(name);
        });
        prepare(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    });
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject);
    command.spawn()
}

/// Finds the program as a shell would, `npx.cmd` on Windows included.
fn locate(launch: &Launch) -> Result<PathBuf, String> {
    let own_path = launch
        .env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map(|(_, path)| OsString::from(path));
    let path = own_path
        .or_else(|| std::env::var_os("PATH"))
        .unwrap_or_default();
    let cwd = std::path::absolute(launch.cwd.as_deref().unwrap_or(".".as_ref()))
        .ok()
        .filter(|cwd| cwd.is_dir());
    let cwd = cwd.ok_or_else(|| {
        format!(
            "its `cwd` {} is not a folder",
            launch.cwd.clone().unwrap_or_default().display()
        )
    })?;
    which::which_in(&launch.program, Some(&path), &cwd).map_err(|_| {
        match launch.program.contains(['/', '\\']) {
            true => {
                format!(
                    "the command {} is not an executable file, seen from {}",
                    quoted(&launch.program),
                    cwd.display()
                )
            }
            false => format!(
                "the command {} was not found; install it, or give its full path (PATH is {})",
                quoted(&launch.program),
                path.display()
            ),
        }
    })
}

/// Reads stderr as it comes: a full pipe would hang the child.
async fn drain(pipe: ChildStderr, tail: Arc<Mutex<VecDeque<String>>>, label: String, vars: Vars) {
    let mut lines = Lines::new(pipe, 64 * 1024);
    while let Ok(Some(line)) = lines.next().await {
        let text = match line {
            Line::Whole(bytes) => vars.redact(String::from_utf8_lossy(&bytes).trim_end()),
            Line::TooLong => "(a very long line)".to_owned(),
        };
        let text = clip(&text, 500).replace(char::is_control, " ");
        tracing::info!("{label}: {text}");
        let mut tail = tail.lock();
        if tail.len() == STDERR_LINES {
            tail.pop_front();
        }
        tail.push_back(text);
    }
}
