//! Clients that stall, send too much or fill the disk.

use futures_util::future::join_all;
use futures_util::{StreamExt as _, stream};
use reqwest::{Body, Client, RequestBuilder};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use toolnexus::{Message, Value, json};

use super::Program;
use crate::support::{assert_has, http, reply, wait_until, with_timeout};

/// The head of a request, without the blank line that would end it.
const UNFINISHED_HEAD: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";

/// One path for each part of the server that reads a request's body.
const PATHS_WITH_A_BODY: [&str; 4] = [
    "mcp",
    "a2a/echo",
    "a2a/echo/message:send",
    "console/api/timeline",
];

impl Program {
    /// Posts `body` to `path`, and returns the text of the response.
    async fn post(&self, path: &str, body: impl Into<Body>) -> String {
        let response = self.caller("anyone").post(path, body).send().await;
        response.unwrap().text().await.unwrap()
    }

    /// The request that starts a task of `agent`, and does not wait for it.
    fn submit(&self, client: &Client, agent: &str, message: Message) -> RequestBuilder {
        let body = json!({ "message": message, "configuration": { "returnImmediately": true } });
        client
            .post(format!("{}/a2a/{agent}/message:send", self.url))
            .json(&body)
    }
}

/// The start of a request that announces a body of `length` bytes, and has only the first.
fn unfinished_body(length: usize) -> String {
    format!("{UNFINISHED_HEAD}content-length: {length}\r\n\r\n{{")
}

/// Reads all that the server sends before it closes the connection.
async fn read_until_closed(mut stream: TcpStream) -> String {
    let mut received = Vec::new();
    // A reset closes the connection too, so an error is fine.
    let _ = with_timeout(stream.read_to_end(&mut received)).await;
    String::from_utf8_lossy(&received).into()
}

/// Writes `bytes` again and again, until the server closes the connection.
async fn write_until_closed(mut stream: TcpStream, bytes: &[u8]) {
    with_timeout(async { while stream.write_all(bytes).await.is_ok() {} }).await;
}

#[tokio::test]
async fn connections_that_stall_before_the_end_of_their_head_are_dropped() {
    let program = Program::with_limits(json!({ "readTimeoutMs": 300 })).await;
    let mut stalled = Vec::new();
    for _ in 0..100 {
        stalled.push(program.connect("").await);
        stalled.push(program.connect(UNFINISHED_HEAD).await);
    }

    program.assert_still_serves().await;
    for stream in stalled {
        assert!(!read_until_closed(stream).await.contains("200"));
    }
    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_body_that_stalls_gets_408() {
    let program = Program::with_limits(json!({ "readTimeoutMs": 300 })).await;

    let stalled = program.connect(&unfinished_body(100)).await;

    program.assert_still_serves().await;
    assert_has(read_until_closed(stalled).await, &["408", "readTimeoutMs"]);
}

#[tokio::test]
async fn a_body_that_ends_early_gets_400() {
    let program = Program::with_limits(json!({ "readTimeoutMs": 300 })).await;

    let mut half_closed = program.connect(&unfinished_body(100)).await;
    half_closed.shutdown().await.unwrap();

    program.assert_still_serves().await;
    assert_has(read_until_closed(half_closed).await, &["400", "broke off"]);
}

#[tokio::test]
async fn a_body_that_arrives_a_byte_at_a_time_is_dropped() {
    let program = Program::with_limits(json!({ "readTimeoutMs": 300 })).await;
    let mut dripping = program.connect(&unfinished_body(100_000)).await;

    // `until` pauses between writes for much less than the timeout, so the body never stalls.
    wait_until(async || dripping.write_all(b" ").await.is_err()).await;

    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped() {
    let program = Program::with_limits(json!({ "writeTimeoutMs": 300 })).await;
    let requests = "GET /a2a/tools/agent-card.json HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(100);

    write_until_closed(program.connect("").await, requests.as_bytes()).await;

    program.assert_still_serves().await;
}

#[tokio::test]
async fn an_endless_body_is_refused_on_every_route() {
    let program = Program::with_limits(json!({ "requestBytes": 1 << 20 })).await;

    for path in PATHS_WITH_A_BODY {
        let chunks = stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 16]));
        let gigabyte = Body::wrap_stream(chunks.take(1 << 14));
        assert_has(program.post(path, gigabyte).await, &["requestBytes"]);
    }

    program.assert_still_serves().await;
}

#[tokio::test]
async fn deeply_nested_json_is_refused_on_every_route() {
    let program = Program::with_limits(json!({ "requestBytes": 1 << 20 })).await;
    let start = r#"{"jsonrpc":"2.0","id":1,"method":"x","params":{"a":"#;
    let body = format!("{start}{}", "[".repeat(500_000));

    for path in PATHS_WITH_A_BODY {
        assert_has(program.post(path, body.clone()).await, &["jsonDepth"]);
    }

    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_client_that_sends_an_endless_header_is_dropped() {
    let program = Program::with_limits(json!({ "requestBytes": 1 << 20 })).await;
    let stream = program.connect("GET /a2a HTTP/1.1\r\nx-long: ").await;

    write_until_closed(stream, &[b'a'; 1 << 16]).await;

    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_flood_of_tasks_is_refused_past_the_limits() {
    let program = Program::with_limits(json!({ "runningTasks": 50, "waitingTasks": 450 })).await;
    let client = http();
    let submit_endless_task = async |_| {
        let hang = Message::user(json!({ "tool": "hang" }));
        let (status, _) = reply(program.submit(&client, "tools", hang)).await;
        status
    };

    let statuses: Vec<_> = stream::iter(0..1500)
        .map(submit_endless_task)
        .buffer_unordered(32)
        .collect()
        .await;

    let accepted = statuses.iter().filter(|status| **status == 200).count();
    let refused = statuses.iter().filter(|status| **status == 429).count();
    assert_eq!(accepted, 500);
    assert_eq!(refused, 1000);
    program.assert_still_serves().await;
}

/// Starts a task of 2,000 bytes, and returns the status and the body of the response.
/// A 503 must have `Retry-After`.
async fn submit_large_task(program: &Program, client: &Client) -> (u16, Value) {
    let request = program.submit(client, "echo", Message::user("x".repeat(2000)));
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    assert_eq!(
        response.headers().contains_key("retry-after"),
        status == 503
    );
    (status, response.json().await.unwrap())
}

/// Starts tasks, eight at a time, until one gets 503. Returns the ids of those that were
/// acknowledged.
async fn fill_the_disk(program: &Program, client: &Client) -> Vec<String> {
    let mut acknowledged = Vec::new();
    let mut is_full = false;
    while !is_full {
        let batch = (0..8).map(|_| submit_large_task(program, client));
        for (status, body) in join_all(batch).await {
            match status {
                200 => acknowledged.push(body["task"]["id"].as_str().unwrap().to_owned()),
                503 => is_full = true,
                _ => panic!("{status} {body}"),
            }
        }
    }
    acknowledged
}

fn lift_file_size_limit(program: &Program) {
    let pid = program.child.id().unwrap().to_string();
    let status = std::process::Command::new("prlimit")
        .args(["--pid", &pid, "--fsize=unlimited:"])
        .status()
        .unwrap();
    assert!(status.success());
}

#[tokio::test]
async fn a_full_disk_is_a_503_with_retry_after_and_loses_nothing_that_was_acknowledged() {
    let config = json!({ "toolnexus": { "store": "sqlite:tasks.db" } });
    // A limit on the size of files stands for a full disk. With SIGXFSZ ignored, a write past that
    // limit fails instead of killing the process.
    let small_disk = ["trap '' XFSZ", "ulimit -S -f 4000"];
    let program = Program::start_with_shell_setup(config, &small_disk).await;
    let client = http();

    let acknowledged = with_timeout(fill_the_disk(&program, &client)).await;
    assert!(!acknowledged.is_empty());
    program.assert_still_serves().await;

    lift_file_size_limit(&program);
    let (status, _) = submit_large_task(&program, &client).await;
    assert_eq!(status, 200);
    for id in acknowledged {
        let url = format!("{}/a2a/echo/tasks/{id}", program.url);
        wait_until(async || {
            let (_, task) = reply(client.get(&url)).await;
            task["status"]["state"] == "TASK_STATE_COMPLETED"
        })
        .await;
    }
}
