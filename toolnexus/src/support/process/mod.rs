//! Starts child processes, and stops each together with every process that it has started.
//!
//! A wrapper such as `npx` starts the real server as its own child, and killing only the wrapper
//! would orphan that server. So each child gets a process group on Unix, and a job object on
//! Windows. If this program is killed, Windows ends the job, and on Unix a watchdog ends the group.

mod environment;
mod sandbox;
mod stderr;
#[cfg(unix)]
mod watchdog;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::support::messages::quoted;
use crate::support::vars::Vars;
pub(crate) use environment::Inheritance;
#[cfg(feature = "cli")]
pub(crate) use environment::is_common;
#[cfg(feature = "config")]
pub(crate) use environment::withhold;
use sandbox::Command;
pub(crate) use sandbox::{Confinement, warnings as sandbox_warnings};
pub(crate) use stderr::Probe;
use stderr::Stderr;

/// The environment variable that counts how many toolnexus programs are ancestors of a process.
const DEPTH_VARIABLE: &str = "TOOLNEXUS_DEPTH";
/// The depth at which no child is started, since a config is probably starting its own program.
const MAX_DEPTH: u32 = 4;
/// How long a child gets to exit after its stdin closes, and again after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_millis(750);

/// The command line and environment of a child, with variables already expanded. No shell is
/// involved.
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) inheritance: Inheritance,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) sandbox: Option<Confinement>,
}

/// A running child. Dropping it kills the child and its descendants.
pub(crate) struct Process {
    group: Group,
    stderr_tail: Arc<Mutex<VecDeque<String>>>,
    probe: Arc<Mutex<Probe>>,
    /// The task that reads stderr. It finishes when the pipe closes.
    stderr_reader: JoinHandle<()>,
    sandbox: Option<sandbox::Resources>,
}

/// A child with all that it starts. Dropping it kills them.
pub(crate) struct Group {
    pub(crate) child: Box<dyn ChildWrapper>,
    is_killed: bool,
    #[cfg(unix)]
    _watchdog: Option<watchdog::Watchdog>,
}

impl Group {
    pub(crate) fn kill(&mut self) {
        if !self.is_killed {
            self.is_killed = true;
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Process {
    /// Starts the child. Its stderr goes to the log under `label`, with secrets hidden.
    pub(crate) fn spawn(
        launch: Launch,
        label: &str,
        vars: &Vars,
        probe: Probe,
    ) -> Result<(Self, ChildStdin, ChildStdout), String> {
        let depth = nesting_depth();
        if depth >= MAX_DEPTH {
            return Err(format!(
                "servers are nested {depth} deep, so a config probably starts its own program; \
                 remove that entry"
            ));
        }

        let mut child = Command {
            program: locate(&launch)?,
            arguments: launch.arguments.iter().map(OsString::from).collect(),
            env: launch.inheritance.variables(),
            cwd: working_directory(&launch)?,
        };
        let depth = (DEPTH_VARIABLE.to_owned(), (depth + 1).to_string());
        for (name, value) in launch.env.iter().chain([&depth]) {
            // Windows ignores case, and would otherwise take the inherited `Path` for `PATH`.
            if cfg!(windows) {
                child
                    .env
                    .retain(|inherited, _| !inherited.eq_ignore_ascii_case(name));
            }
            child.env.insert(name.into(), value.into());
        }

        let mut sandbox = None;
        if let Some(confinement) = &launch.sandbox {
            let confined = sandbox::confine(child, confinement, label);
            let (command, resources) = confined.map_err(|cause| unenforceable(&cause))?;
            child = command;
            sandbox = Some(resources);
        }
        let spawned = spawn_group(child.program, |command| {
            command
                .args(child.arguments)
                .env_clear()
                .envs(child.env)
                .current_dir(child.cwd)
                .stdin(Stdio::piped());
        });
        let mut group = spawned
            .map_err(|error| format!("cannot start {}: {error}", quoted(&launch.program)))?;

        let child = &mut group.child;
        let stdin = child.stdin().take().expect("stdin is piped");
        let stdout = child.stdout().take().expect("stdout is piped");
        let stderr = child.stderr().take().expect("stderr is piped");

        let stderr_tail = Arc::default();
        let probe = Arc::new(Mutex::new(probe));
        let log = Stderr {
            label: label.to_owned(),
            vars: vars.clone(),
            tail: Arc::clone(&stderr_tail),
            probe: probe.clone(),
        };
        let stderr_reader = tokio::spawn(log.read(stderr));

        let process = Self {
            group,
            stderr_tail,
            probe,
            stderr_reader,
            sandbox,
        };
        Ok((process, stdin, stdout))
    }

    /// Says how the child has taken the probe, if it was sent one.
    pub(crate) fn end_probe(&self, was_understood: bool) {
        let mut probe = self.probe.lock();
        if was_understood {
            *probe = Probe::None;
        } else if *probe == Probe::Pending {
            *probe = Probe::Refused(Instant::now());
        }
    }

    /// The last lines of the child's stderr, which are updated as it writes more.
    pub(crate) fn stderr(&self) -> Arc<Mutex<VecDeque<String>>> {
        self.stderr_tail.clone()
    }

    /// Waits for the child to exit. Returns `None` if its status cannot be read.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.group.child.wait().await.ok()
    }

    /// Stops the process group: waits for the child to exit, then sends SIGTERM on Unix, and then
    /// kills it. Close the child's stdin first, which asks it to exit.
    ///
    /// Returns how the child has ended if it did so before any signal, and the last lines of its
    /// stderr.
    pub(crate) async fn end(mut self) -> (Option<String>, Vec<String>) {
        let status = timeout(GRACE_PERIOD, self.exited()).await.ok().flatten();

        #[cfg(unix)]
        if self
            .group
            .child
            .signal(rustix::process::Signal::TERM.as_raw())
            .is_ok()
        {
            // The pipe closes once every process that inherited it has exited.
            let _ = timeout(GRACE_PERIOD, &mut self.stderr_reader).await;
        }

        self.group.kill();
        let _ = timeout(GRACE_PERIOD, self.exited()).await;
        if !self.stderr_reader.is_finished() {
            let _ = timeout(GRACE_PERIOD, &mut self.stderr_reader).await;
        }

        let stderr = Vec::from(std::mem::take(&mut *self.stderr_tail.lock()));
        let ending = status.map(|status| match sandbox::setup_failure(&stderr) {
            Some(cause) if self.sandbox.is_some() => unenforceable(&format!("bubblewrap: {cause}")),
            _ => format!("it ended ({status})"),
        });
        (ending, stderr)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stderr_reader.abort();
    }
}

/// Starts a child with piped stdout and stderr in a process group of its own, so that killing it
/// kills its descendants too.
pub(crate) fn spawn_group(
    program: PathBuf,
    prepare: impl FnOnce(&mut tokio::process::Command),
) -> std::io::Result<Group> {
    let mut command = CommandWrap::with_new(program, |command| {
        for name in environment::WITHHELD.lock().iter() {
            command.env_remove(name);
        }
        prepare(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    });
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command
        .wrap(process_wrap::tokio::JobObject)
        // This has the job end when its last handle closes, as it does when this program is killed.
        .wrap(process_wrap::tokio::KillOnDrop);
    let child = command.spawn()?;

    Ok(Group {
        #[cfg(unix)]
        _watchdog: child.id().and_then(|group| {
            let watchdog = watchdog::Watchdog::spawn(group);
            let warn =
                |error: &_| tracing::warn!("a child could outlive a crash: /bin/sh: {error}");
            watchdog.inspect_err(warn).ok()
        }),
        child,
        is_killed: false,
    })
}

fn unenforceable(cause: &str) -> String {
    format!("it is not started, because its sandbox cannot be enforced: {cause}")
}

/// How many toolnexus programs are ancestors of this process.
fn nesting_depth() -> u32 {
    std::env::var(DEPTH_VARIABLE)
        .ok()
        .and_then(|depth| depth.parse().ok())
        .unwrap_or(0)
}

/// Finds the program as a shell would, which on Windows includes finding `npx.cmd` for `npx`.
fn locate(launch: &Launch) -> Result<PathBuf, String> {
    let search_path = match launch.env.iter().find(|(name, _)| name == "PATH") {
        Some((_, path)) => OsString::from(path),
        None => std::env::var_os("PATH").unwrap_or_default(),
    };
    let cwd = working_directory(launch)?;

    which::which_in(&launch.program, Some(&search_path), &cwd).map_err(|_| {
        let program = quoted(&launch.program);
        let is_path = launch.program.contains(['/', '\\']);
        if is_path {
            format!(
                "the command {program} is not an executable file, seen from {}",
                cwd.display()
            )
        } else {
            format!(
                "the command {program} was not found; install it, or give its full path \
                 (PATH is {})",
                search_path.display()
            )
        }
    })
}

/// The absolute path of the folder in which the child runs.
fn working_directory(launch: &Launch) -> Result<PathBuf, String> {
    let cwd = launch.cwd.as_deref().unwrap_or(".".as_ref());
    match std::path::absolute(cwd) {
        Ok(cwd) if cwd.is_dir() => Ok(cwd),
        _ => Err(format!(
            "its `cwd` {} is not a folder",
            launch.cwd.clone().unwrap_or_default().display()
        )),
    }
}
