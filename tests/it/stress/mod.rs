//! Hostile clients, peers and conditions. The program runs under a cap on its memory, refuses, and
//! serves the next request.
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

/// The `fixture` program with this config. `shell` may set further limits.
fn capped(folder: &Path, config: &Value, shell: &str, arguments: &[&str]) -> Command {
    write(folder, "mcp.json", config.to_string());
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            &format!(r#"ulimit -d {MEMORY_KIB}; {shell} exec "$0" "$@""#),
            FIXTURE,
        ])
        .args(arguments);
    command
        .current_dir(folder)
        .env_remove("RUST_LOG")
        .envs([("TOKIO_WORKER_THREADS", "2"), ("MALLOC_ARENA_MAX", "2")])
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

struct Program {
    child: Child,
    url: String,
    _log: UnboundedReceiver<String>,
    _folder: tempfile::TempDir,
}

impl Program {
    async fn start(config: Value, shell: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (child, url, log) = listening(&mut capped(folder.path(), &config, shell, &[])).await;
        Self {
            child,
            url,
            _log: log,
            _folder: folder,
        }
    }

    async fn still_serves(&self) {
        assert_eq!(
            text_of(&call(&self.url, "add", json!({ "a": 2, "b": 3 })).await),
            "5"
        );
    }
}
