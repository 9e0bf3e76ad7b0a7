//! Servers, processes and waits that many tests need. Everything is on loopback.

use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fixtures::tools;
use futures_util::{Stream, StreamExt as _};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use toolnexus::{
    A2aProfile, App, BearerTokens, McpProfile, McpServer, Outcome, Server, Suspension, Toolkit,
    ToolkitBuilder, Value,
};

pub(crate) const FIXTURE: &str = env!("CARGO_BIN_EXE_fixture");
pub(crate) const MOCK: &str = env!("CARGO_BIN_EXE_mock");
/// Only a test that is going to fail waits this long.
const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);

/// Asserts that `text` contains each of `pieces`.
#[track_caller]
pub(crate) fn assert_has(text: impl ToString, pieces: &[&str]) {
    let text = text.to_string();
    for piece in pieces {
        assert!(text.contains(piece), "no {piece:?} in: {text}");
    }
}

/// Awaits `future`, and fails the test instead of hanging.
pub(crate) async fn with_timeout<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future)
        .await
        .expect("it happens in time")
}

/// Waits for something that sends no event.
pub(crate) async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    with_timeout(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// Moves tokio's clock on by `time`. The clock then runs again, so that sockets can still be used:
/// a clock that stays paused would jump to the timeout of any request that waits for one.
pub(crate) async fn skip_time(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// A builder with the fixture's tools.
pub(crate) fn builder() -> ToolkitBuilder {
    Toolkit::builder()
        .function(tools::add)
        .function(tools::flip)
        .function(tools::refuse)
        .function(tools::explode)
        .function(tools::delete)
        .function(tools::enrol)
        .function(tools::whoami)
        .function(tools::hang)
        .function(tools::steps)
        .function(tools::picture)
}

pub(crate) async fn toolkit() -> Toolkit {
    builder().build().await.unwrap()
}

/// The names of the tools in `toolkit`.
pub(crate) fn names(toolkit: &Toolkit) -> Vec<String> {
    toolkit
        .tools()
        .iter()
        .map(|tool| tool.spec().name().to_owned())
        .collect()
}

/// The scripted stdio server, named `up`, with the faults that its arguments name.
pub(crate) fn mock(faults: &[&str]) -> McpServer {
    McpServer::local("up", [&[MOCK], faults].concat())
}

#[track_caller]
pub(crate) fn suspended(outcome: Outcome) -> Suspension {
    match outcome {
        Outcome::Suspended(suspension) => suspension,
        other => panic!("no question: {other:?}"),
    }
}

pub(crate) fn mcp_and_a2a(builder: ToolkitBuilder) -> App {
    App::new(builder)
        .mcp(McpProfile::new())
        .a2a(A2aProfile::new())
}

/// Bearer tokens for the callers `ann` and `bob`.
pub(crate) fn tokens() -> BearerTokens {
    BearerTokens::new()
        .with("ann", "ann-token")
        .with("bob", "bob-token")
}

pub(crate) async fn serve(app: App) -> Server {
    app.serve("127.0.0.1:0").await.unwrap()
}

/// Serves a scripted peer for as long as the test's runtime lives, and gives its URL.
pub(crate) async fn spawn(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// Serves a peer that never answers. It pauses tokio's clock once it has its one request, so that
/// the clock jumps to the client's timeout.
pub(crate) async fn spawn_silent() -> String {
    let stay_silent = async || {
        tokio::time::pause();
        std::future::pending::<()>().await;
    };
    spawn(axum::Router::new().fallback(stay_silent)).await
}

/// The same server as at `url`, under an address that does not count as loopback, and so is not
/// exempt from a proxy. Linux connects `0.0.0.0` to loopback.
#[cfg(target_os = "linux")]
pub(crate) fn disguised(url: &str) -> String {
    url.replace("127.0.0.1", "0.0.0.0")
}

/// The URL of a port that was just given up, so that nothing listens on it.
pub(crate) fn closed_port() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    format!("http://{}", listener.local_addr().unwrap())
}

pub(crate) fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .timeout(TIMEOUT)
        .build()
        .unwrap()
}

/// Sends a request, and returns the status and the JSON body, or null for any other body.
pub(crate) async fn reply(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    (status, response.json().await.unwrap_or_default())
}

/// The JSON in each server-sent event.
pub(crate) fn events(response: reqwest::Response) -> impl Stream<Item = Value> + Unpin {
    let events = futures_util::stream::unfold(
        (response, Vec::new()),
        async |(mut response, mut buffer)| {
            loop {
                if let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let line: Vec<_> = buffer.drain(..=end).collect();
                    if let Some(json) = line.strip_prefix(b"data:")
                        && !json.trim_ascii().is_empty()
                    {
                        return Some((serde_json::from_slice(json).unwrap(), (response, buffer)));
                    }
                } else {
                    buffer.extend(response.chunk().await.unwrap()?);
                }
            }
        },
    );
    events.boxed()
}

/// Writes a file below `folder`, with any folders that it needs, and returns its path.
pub(crate) fn write(folder: &Path, path: &str, content: impl AsRef<[u8]>) -> std::path::PathBuf {
    let path = folder.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// The `fixture` program, in `folder`.
pub(crate) fn program(folder: &Path, arguments: &[&str]) -> Command {
    command_in(folder, FIXTURE, arguments)
}

fn command_in(folder: &Path, program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(folder)
        .env_remove("RUST_LOG")
        .env("XDG_STATE_HOME", folder)
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The `fixture` program, in `folder` and on a terminal. All that it shows there comes on stdout.
#[cfg(target_os = "linux")]
pub(crate) fn program_on_terminal(folder: &Path, arguments: &str) -> Command {
    let line = format!(r#""$PROGRAM" {arguments}"#);
    let mut command = command_in(folder, "script", &["-qec", &line, "/dev/null"]);
    command.env("PROGRAM", FIXTURE).env("SHELL", "/bin/sh");
    command
}

/// The exit status and the output of a program.
pub(crate) struct Ended {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

/// Runs a program to its end, with `input` on its stdin.
pub(crate) async fn run(command: &mut Command, input: &str) -> Ended {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // The program may end without reading its input.
    let _ = stdin.write_all(input.as_bytes()).await;
    drop(stdin);

    let output = with_timeout(child.wait_with_output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Starts a program, and gives the lines of its log.
pub(crate) fn logging(command: &mut Command) -> (Child, UnboundedReceiver<String>) {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let (sender, log) = unbounded_channel();
    tokio::spawn(async move {
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = sender.send(line);
        }
    });
    (child, log)
}

/// Starts a server, and gives its URL and the further lines of its log.
pub(crate) async fn listening(command: &mut Command) -> (Child, String, UnboundedReceiver<String>) {
    let (child, mut log) = logging(command);
    loop {
        let line = with_timeout(log.recv()).await.expect("it starts");
        if let Some(url) = line.strip_prefix("listening on ") {
            return (child, url.to_owned(), log);
        }
    }
}

/// The lines that a server has logged since it began to listen.
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Collects `lines`, and prints them for a test that fails to show.
    pub(crate) fn of(mut lines: UnboundedReceiver<String>) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let collected = log.clone();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                println!("{line}");
                collected.lock().unwrap().push(line);
            }
        });
        Self(log)
    }

    /// The lines so far that have all of `pieces`.
    pub(crate) fn lines_with(&self, pieces: &[&str]) -> Vec<String> {
        let has_all = |line: &&String| pieces.iter().all(|piece| line.contains(piece));
        self.0
            .lock()
            .unwrap()
            .iter()
            .filter(has_all)
            .cloned()
            .collect()
    }

    /// Waits for a line that has all of `pieces`, and returns it.
    pub(crate) async fn wait_for(&self, pieces: &[&str]) -> String {
        wait_until(async || !self.lines_with(pieces).is_empty()).await;
        self.lines_with(pieces).remove(0)
    }
}

/// Starts a server, and gives all that it logs before it listens.
pub(crate) async fn start_up_log(command: &mut Command) -> (Child, String) {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut log = String::new();
    loop {
        let line = with_timeout(lines.next_line()).await.unwrap().expect(&log);
        if line.starts_with("listening on ") {
            return (child, log);
        }
        log += &(line + "\n");
    }
}

/// Signals a process that the test started.
#[cfg(unix)]
pub(crate) async fn signal(name: &str, pid: impl ToString) {
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$1""#, name, &pid.to_string()]);
    assert!(kill.status().await.unwrap().success());
}

/// A zombie counts as ended: reaping an orphan is up to the machine's init.
#[cfg(target_os = "linux")]
pub(crate) fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}
