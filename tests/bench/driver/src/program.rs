//! A contestant's process, and what the kernel has counted of it.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

pub const SERVER_CORE: &str = "0";
/// The core of the driver, of upstream servers and of the provider.
pub const LOAD_CORE: &str = "1";
pub const BOTH_CORES: &str = "0,1";
const MAX_UNREAD_LINES: usize = 1000;

/// How to start a contestant.
#[derive(Clone)]
pub struct Launch {
    command: Vec<String>,
    variables: Vec<(&'static str, String)>,
    core: &'static str,
}

pub struct Program {
    child: Child,
    output: mpsc::Receiver<String>,
    pub addr: String,
    /// Its working directory, which is new and is on the disk of the build.
    _folder: TempDir,
}

pub fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .expect("tests/bench/run starts the driver")
        .into()
}

pub fn built(name: &str) -> String {
    folder("CARGO_TARGET_DIR")
        .join("release")
        .join(name)
        .display()
        .to_string()
}

pub fn output(command: &mut std::process::Command) -> Result<String> {
    let ended = command.output()?;
    ensure!(
        ended.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&ended.stderr)
    );
    Ok(String::from_utf8(ended.stdout)?)
}

impl Launch {
    pub fn of(name: &str) -> Self {
        Self {
            command: vec![built(name)],
            variables: Vec::new(),
            core: SERVER_CORE,
        }
    }

    pub fn python(script: &str) -> Self {
        let script = folder("BENCH_ROOT").join("tests/bench/python").join(script);
        Self::of("../python/bin/python").args(&[&script.to_string_lossy()])
    }

    pub fn on(self, core: &'static str) -> Self {
        Self { core, ..self }
    }

    pub fn args(mut self, more: &[&str]) -> Self {
        self.command
            .extend(more.iter().map(|argument| argument.to_string()));
        self
    }

    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    /// Returns once it says that it listens.
    pub async fn start(&self) -> Result<Program> {
        let (reader, writer) = std::io::pipe()?;
        let new_folder = tempfile::tempdir_in(folder("CARGO_TARGET_DIR"))?;
        let mut command = Command::new("taskset");
        command
            .current_dir(&new_folder)
            .args(["--cpu-list", self.core])
            .args(&self.command)
            .envs(self.variables.clone())
            .env_remove("RUST_LOG");
        let child = command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .kill_on_drop(true)
            .spawn()?;
        drop(command);
        let mut program = Program {
            child,
            output: drain(pipe::Receiver::from_owned_fd(reader.into())?),
            addr: String::new(),
            _folder: new_folder,
        };
        program.addr = program
            .expect("listening on ")
            .await?
            .trim_start_matches("http://")
            .to_owned();
        Ok(program)
    }
}

/// Keeps reading a program's output, since a server that logs each call would stop at a full pipe.
/// The lines that nobody asks for are dropped.
fn drain(output: pipe::Receiver) -> mpsc::Receiver<String> {
    let (sender, unread) = mpsc::channel(MAX_UNREAD_LINES);
    tokio::spawn(async move {
        let mut lines = BufReader::new(output).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = sender.try_send(line);
        }
    });
    unread
}

impl Program {
    /// The rest of the next line that starts with `start`.
    async fn expect(&mut self, start: &str) -> Result<String> {
        let mut said = String::new();
        loop {
            let line = tokio::time::timeout(Duration::from_secs(120), self.output.recv()).await?;
            let line = line.with_context(|| format!("it ended, after saying:\n{said}"))?;
            match line.strip_prefix(start) {
                Some(rest) => return Ok(rest.to_owned()),
                None => said += &(line + "\n"),
            }
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    /// Has a program that serves nothing do its work this many times.
    pub async fn run(&mut self, runs: usize) -> Result<()> {
        self.child
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all(format!("{runs}\n").as_bytes())
            .await?;
        self.expect("done").await.map(drop)
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!(
            "/proc/{}/{file}",
            self.child.id().context("it has ended")?
        ))?)
    }

    /// User and system time, of all its threads and none of its children.
    pub fn cpu_us(&self) -> Result<f64> {
        const US_PER_TICK: f64 = 10_000.0;
        let stat = self.read("stat")?;
        // `utime` and `stime` are the 12th and 13th fields after the name of the command.
        let ticks = stat
            .rsplit(") ")
            .next()
            .unwrap_or_default()
            .split(' ')
            .skip(11)
            .take(2)
            .map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? * US_PER_TICK)
    }

    /// All that it has passed to `write`.
    pub fn written_bytes(&self) -> Result<f64> {
        Ok(self
            .read("io")?
            .lines()
            .find_map(|line| line.strip_prefix("wchar: "))
            .context("no such count")?
            .parse()?)
    }

    /// A figure of `/proc/PID/status`, such as `VmRSS` for its memory or `VmHWM` for the peak.
    pub fn megabytes(&self, which: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix(which)?.split_whitespace().nth(1))
            .context("no such count")?;
        Ok(kib.parse::<f64>()? * 1024.0 / 1e6)
    }
}
