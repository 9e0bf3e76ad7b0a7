//! Runs the `fixture` program under a cap on its memory, and calls it as anyone or as a named
//! caller.

use std::path::Path;
use std::process::Stdio;

use reqwest::{Body, RequestBuilder};
use tokio::io::AsyncWriteExt as _;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use toolnexus::{Value, json};

use crate::mcp::{call, text_of};
use crate::support::{FIXTURE, Log, http, listening, reply, wait_until, write};

const MEMORY_KIB: usize = 512 * 1024;
/// The gigabyte within which the default limits keep a process.
const PROMISED_KIB: usize = 1_000_000_000 / 1024;

/// The command that runs the `fixture` program in `folder`, with `config` and a cap on its memory.
/// `shell_setup` has shell commands that run first, to set further limits.
pub(super) fn capped_command(folder: &Path, config: &Value, shell_setup: &[&str]) -> Command {
    write(folder, "mcp.json", config.to_string());
    let mut script = format!("ulimit -S -d {MEMORY_KIB}\n");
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

/// Returns `config` with tokens for the callers `ann` and `bob`.
pub(super) fn with_callers(mut config: Value) -> Value {
    config["toolnexus"]["auth"] = json!({ "tokens": { "ann": "ann-token", "bob": "bob-token" } });
    config
}

/// The `fixture` program, serving under a cap on its memory.
pub(super) struct Program {
    pub(super) child: Child,
    pub(super) url: String,
    pub(super) folder: tempfile::TempDir,
    pub(super) log: Log,
}

impl Program {
    pub(super) async fn start(config: Value) -> Self {
        Self::start_with_shell_setup(config, &[]).await
    }

    pub(super) async fn with_limits(limits: Value) -> Self {
        Self::start(json!({ "toolnexus": { "limits": limits } })).await
    }

    /// Starts the program with as much memory as the default limits may take.
    pub(super) async fn with_a_gigabyte(config: Value) -> Self {
        let cap = format!("ulimit -S -d {PROMISED_KIB}");
        Self::start_with_shell_setup(config, &[&cap, "ulimit -S -n 4096"]).await
    }

    pub(super) async fn start_with_shell_setup(config: Value, shell_setup: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), config, shell_setup).await
    }

    pub(super) async fn start_in(
        folder: tempfile::TempDir,
        config: Value,
        shell_setup: &[&str],
    ) -> Self {
        let mut command = capped_command(folder.path(), &config, shell_setup);
        let (child, url, lines) = listening(&mut command).await;
        let log = Log::of(lines);
        Self {
            child,
            url,
            folder,
            log,
        }
    }

    /// How many jobs have begun, by the ledger of `fixtures::office`.
    pub(super) fn jobs_begun(&self) -> usize {
        let ledger = std::fs::read_to_string(self.folder.path().join("ledger"));
        ledger.unwrap_or_default().lines().count()
    }

    /// The memory that the process has written to, which leaves out its code.
    pub(super) fn resident_kib(&self) -> usize {
        let path = format!("/proc/{}/status", self.child.id().unwrap());
        let status = std::fs::read_to_string(path).unwrap();
        let (_, rest) = status.split_once("RssAnon:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Lets every job with `stuck` in its name go on.
    pub(super) fn release_stuck_jobs(&self) {
        write(self.folder.path(), "go", "");
    }

    pub(super) async fn assert_still_serves(&self) {
        let sum = call(&self.url, "add", json!({ "a": 2, "b": 3 })).await;
        assert_eq!(text_of(&sum), "5");
    }

    /// Opens a raw connection, and writes `start` to it.
    pub(super) async fn connect(&self, start: &str) -> TcpStream {
        let address = self.url.trim_start_matches("http://");
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        stream
    }

    /// Someone who calls with the token of `name`, which counts only if there are callers.
    pub(super) fn caller(&self, name: &str) -> Caller {
        Caller::at(&self.url, name)
    }
}

#[derive(Clone)]
pub(super) struct Caller {
    url: String,
    token: String,
    client: reqwest::Client,
}

impl Caller {
    pub(super) fn at(url: &str, name: &str) -> Self {
        Self {
            url: url.to_owned(),
            token: format!("{name}-token"),
            client: http(),
        }
    }

    pub(super) fn post(&self, path: &str, body: impl Into<Body>) -> RequestBuilder {
        let request = self.client.post(format!("{}/{path}", self.url));
        request
            .bearer_auth(&self.token)
            .header("x-toolnexus-console", "1")
            .body(body)
    }

    pub(super) async fn get(&self, path: &str) -> (u16, Value) {
        let request = self.client.get(format!("{}/{path}", self.url));
        reply(request.bearer_auth(&self.token)).await
    }

    /// The request of an old client with no session. `params` is JSON text.
    pub(super) fn rpc(&self, method: &str, params: &str) -> RequestBuilder {
        self.post("mcp", rpc_body(method, params))
    }

    /// Calls a tool with `arguments`, which are JSON text. Returns the status, and the text of the
    /// result or the error.
    pub(super) async fn call(&self, tool: &str, arguments: &str) -> (u16, String) {
        let (status, body) = reply(self.rpc("tools/call", &call_params(tool, arguments))).await;
        let text = body["result"]["content"][0]["text"].as_str();
        let text = text.or(body["error"]["message"].as_str());
        (
            status,
            text.unwrap_or_else(|| panic!("{status} {body}")).to_owned(),
        )
    }

    pub(super) async fn assert_is_served(&self) {
        assert_eq!(
            self.call("add", r#"{"a":2,"b":3}"#).await,
            (200, "5".into())
        );
    }

    /// Sends an agent a message with one part, which is JSON text, and waits for its task.
    pub(super) async fn send(&self, agent: &str, part: &str) -> (u16, Value) {
        self.message(agent, part, "", r#"{"historyLength":0}"#)
            .await
    }

    /// Starts a task as [`send`](Self::send) does, but does not wait for it.
    pub(super) async fn submit(&self, agent: &str, part: &str) -> (u16, Value) {
        self.submit_with(agent, part, "").await
    }

    /// `members` is JSON text with further members of the message, each followed by a comma.
    pub(super) async fn submit_with(&self, agent: &str, part: &str, members: &str) -> (u16, Value) {
        let configuration = r#"{"historyLength":0,"returnImmediately":true}"#;
        self.message(agent, part, members, configuration).await
    }

    async fn message(
        &self,
        agent: &str,
        part: &str,
        members: &str,
        configuration: &str,
    ) -> (u16, Value) {
        let id = toolnexus::Message::user("").message_id;
        let message =
            format!(r#"{{{members}"messageId":"{id}","role":"ROLE_USER","parts":[{part}]}}"#);
        let body = format!(r#"{{"message":{message},"configuration":{configuration}}}"#);
        reply(self.post(&format!("a2a/{agent}/message:send"), body)).await
    }

    /// Waits until the task that a message has `started` is in `state`, such as `COMPLETED`.
    pub(super) async fn wait_for(&self, agent: &str, started: &Value, state: &str) -> Value {
        let id = started["task"]["id"].as_str();
        let id = id.unwrap_or_else(|| panic!("no task: {started}"));
        let path = format!("a2a/{agent}/tasks/{id}?historyLength=0");
        let mut task = Value::Null;
        wait_until(async || {
            task = self.get(&path).await.1;
            task["status"]["state"] == format!("TASK_STATE_{state}")
        })
        .await;
        task
    }
}

pub(super) fn rpc_body(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

pub(super) fn call_params(tool: &str, arguments: &str) -> String {
    format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#)
}

/// A JSON array of about `bytes` bytes that repeats `item`.
pub(super) fn array_of(item: &str, bytes: usize) -> String {
    format!(
        "[{}{item}]",
        format!("{item},").repeat(bytes / (item.len() + 1) - 1)
    )
}

/// The part of a message to the bridge that calls `tool`. `arguments` is JSON text.
pub(super) fn bridge_call(tool: &str, arguments: &str) -> String {
    format!(r#"{{"data":{{"tool":"{tool}","arguments":{arguments}}}}}"#)
}
