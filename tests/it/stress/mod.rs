//! Hostile clients, peers and conditions. The `fixture` program runs under a cap on its memory, and
//! must refuse what is too much and then serve the next request.
#![cfg(target_os = "linux")]

mod clients;
mod peers;
mod secrets;

use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use toolnexus::{Value, json};

use crate::mcp::{call, text_of};
use crate::support::{FIXTURE, listening, write};

const MEMORY_KIB: usize = 512 * 1024;

/// The command that runs the `fixture` program in `folder`, with `config` and a cap on its memory.
/// `shell_setup` has shell commands that run first, to set further limits.
fn capped_command(folder: &Path, config: &Value, shell_setup: &[&str]) -> Command {
    write(folder, "mcp.json", config.to_string());
    let mut script = format!("ulimit -d {MEMORY_KIB}\n");
    for line in shell_setup {
        script += &format!("{line}\n");
    }
    script += r#"exec "$0" "$@""#;

    let mut command = Command::new("sh");
    command
        .args(["-c", &script, FIXTURE])
        .current_dir(folder)
        .env_remove("RUST_LOG")
        // Threads and arenas count towards the cap, so their number must not grow with the cores.
        .env("TOKIO_WORKER_THREADS", "2")
        .env("MALLOC_ARENA_MAX", "2")
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The `fixture` program, serving under a cap on its memory.
struct Program {
    child: Child,
    url: String,
    _log: UnboundedReceiver<String>,
    _folder: tempfile::TempDir,
}

impl Program {
    async fn start(config: Value) -> Self {
        Self::start_with_shell_setup(config, &[]).await
    }

    async fn start_with_shell_setup(config: Value, shell_setup: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = capped_command(folder.path(), &config, shell_setup);
        let (child, url, log) = listening(&mut command).await;
        Self {
            child,
            url,
            _log: log,
            _folder: folder,
        }
    }

    async fn assert_still_serves(&self) {
        let sum = call(&self.url, "add", json!({ "a": 2, "b": 3 })).await;
        assert_eq!(text_of(&sum), "5");
    }
}
