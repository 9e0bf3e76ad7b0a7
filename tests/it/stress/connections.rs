//! More connections than the process may have, and those that are open when it stops.

use axum::{Json, Router};
use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::Child;
use toolnexus::json;

use super::program::{Program, call_params, capped_command, rpc_body, with_callers};
use crate::support::{assert_has, http, run, signal, spawn, wait_until, with_timeout};

const FEW_FILES: [&str; 1] = ["ulimit -S -n 256"];
const STUCK: &str = r#"{"data":[],"job":"stuck"}"#;

#[tokio::test]
async fn idle_connections_make_room_for_callers_and_for_calls_of_the_model() {
    let completion =
        json!({ "choices": [{ "message": { "content": "ok" }, "finish_reason": "stop" }] });
    let url = spawn(Router::new().fallback(Json(completion))).await;
    // Without the long timeout, the idle connections would go by themselves.
    let settings =
        json!({ "llm": { "baseUrl": url, "model": "m" }, "limits": { "readTimeoutMs": 600_000 } });
    let program =
        Program::start_with_shell_setup(json!({ "toolnexus": settings }), &FEW_FILES).await;
    let anyone = program.caller("anyone");
    let busy_caller = program.caller("anyone");
    let busy = tokio::spawn(async move { busy_caller.call("weigh", STUCK).await });
    wait_until(async || program.jobs_begun() == 1).await;

    let mut idle = Vec::new();
    for start in [
        "",
        "POST /mcp HTTP/1.1\r\n",
        "GET /healthz HTTP/1.1\r\n\r\n",
    ]
    .repeat(100)
    {
        idle.push(program.connect(start).await);
    }

    let (_, sent) = anyone.send("maths-tutor", r#"{"text":"hi"}"#).await;
    assert_eq!(sent["task"]["artifacts"][0]["parts"][0]["text"], "ok");
    assert_eq!(with_timeout(idle[0].read(&mut [0])).await.unwrap(), 0);
    program
        .log
        .wait_for(&["`toolnexus.limits.connections`"])
        .await;

    // The oldest connection of all has a call under way, and so has stayed.
    program.release_stuck_jobs();
    assert_eq!(busy.await.unwrap(), (200, "0".into()));
}

#[tokio::test]
async fn slow_calls_of_one_caller_leave_connections_for_another_and_for_probes() {
    let program = Program::start_with_shell_setup(with_callers(json!({})), &FEW_FILES).await;
    let ann = program.caller("ann");

    // 256 files allow 171 connections and 150 requests, of which one caller may have 112.
    let stuck = std::iter::repeat_n(ann.clone(), 112);
    let stuck = stuck.map(|ann| tokio::spawn(async move { ann.call("weigh", STUCK).await }));
    let mut calls: FuturesUnordered<_> = stuck.collect();
    wait_until(async || program.jobs_begun() == 112).await;

    // These stay below 171, beyond which a connection that is slow to speak would be closed.
    let further = futures_util::stream::iter(112..300).map(|_| ann.call("weigh", STUCK));
    let mut further = further.buffer_unordered(40);
    while let Some((status, text)) = with_timeout(further.next()).await {
        assert_eq!(status, 429);
        assert_has(text, &["ulimit -n", "connections", "callerShare"]);
    }

    program.caller("bob").assert_is_served().await;
    let probe = http().get(format!("{}/readyz", program.url)).send().await;
    assert_eq!(probe.unwrap().status(), 200);
    program.release_stuck_jobs();
    while let Some(ended) = with_timeout(calls.next()).await {
        assert_eq!(ended.unwrap().0, 200);
    }
}

/// Together they would take 300 MB.
#[tokio::test]
async fn long_heads_that_never_end_are_dropped_once_they_take_too_much() {
    let program =
        Program::start_with_shell_setup(json!({}), &["ulimit -S -n 4096", "ulimit -S -d 200000"])
            .await;
    let value = vec![b'a'; 380_000];

    let mut streams = Vec::new();
    for _ in 0..800 {
        let mut stream = program.connect("GET /a2a HTTP/1.1\r\nx-long: ").await;
        // The server closes most of them.
        let _ = with_timeout(stream.write_all(&value)).await;
        streams.push(stream);
    }

    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_call_that_outlasts_the_grace_period_gets_an_error_result() {
    let program = Program::with_limits(json!({ "shutdownGraceMs": 200 })).await;
    let anyone = program.caller("anyone");
    let call = tokio::spawn(async move { anyone.call("weigh", STUCK).await });
    wait_until(async || program.jobs_begun() == 1).await;

    signal("TERM", program.child.id().unwrap()).await;

    let (status, text) = with_timeout(call).await.unwrap();
    assert_eq!(status, 200);
    assert_has(text, &["the server stopped", "outcome is unknown"]);
}

#[tokio::test]
async fn a_call_on_stdio_that_outlasts_the_grace_period_gets_an_error_result() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "limits": { "shutdownGraceMs": 200 } } });
    let mut command = capped_command(folder.path(), &config, &[]);
    let call = rpc_body("tools/call", &call_params("weigh", STUCK));

    let ended = run(
        command.args(["--stdio", "--config", "mcp.json"]),
        &format!("{call}\n"),
    )
    .await;

    assert_eq!(ended.json()["result"]["isError"], true);
    assert_has(&ended.stdout, &["the server stopped"]);
}

#[tokio::test]
async fn the_preface_of_http_2_is_not_served() {
    // An empty frame of settings follows the preface, and a server of HTTP/2 would send its own.
    const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let program = Program::start(json!({})).await;

    let mut stream = program.connect(PREFACE).await;

    let first_byte = with_timeout(stream.read_u8()).await;
    assert!(matches!(first_byte, Err(_) | Ok(b'H')), "{first_byte:?}");
    program.assert_still_serves().await;
}

/// Whether the process has a TCP socket open.
fn has_tcp_socket(child: &Child) -> bool {
    let process = format!("/proc/{}", child.id().unwrap());
    let read_table = |name| std::fs::read_to_string(format!("{process}/net/{name}"));
    let tables = read_table("tcp").unwrap() + &read_table("tcp6").unwrap_or_default();
    let files = std::fs::read_dir(format!("{process}/fd")).unwrap();
    let targets: Vec<_> = files
        .filter_map(|file| file.ok()?.path().read_link().ok())
        .collect();

    let mut inodes = tables
        .lines()
        .filter_map(|line| line.split_whitespace().nth(9));
    inodes.any(|inode| targets.contains(&format!("socket:[{inode}]").into()))
}

#[tokio::test]
async fn serving_on_stdio_opens_no_port() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = capped_command(folder.path(), &json!({}), &[]);
    let mut child = command.arg("--stdio").spawn().unwrap();
    let call = rpc_body("tools/call", &call_params("add", r#"{"a":2,"b":3}"#)) + "\n";

    let stdin = child.stdin.as_mut().unwrap();
    stdin.write_all(call.as_bytes()).await.unwrap();
    with_timeout(child.stdout.as_mut().unwrap().read_u8())
        .await
        .unwrap();

    assert!(!has_tcp_socket(&child));
    // The same check does find the port of a server.
    let on_http = Program::start(json!({})).await;
    wait_until(async || has_tcp_socket(&on_http.child)).await;
}
