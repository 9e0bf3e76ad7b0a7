//! A host whose servers change their tools, forget its session or die.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use tokio::sync::Notify;
use toolnexus::{McpServer, Value, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN, call, next_message};
use super::scripted::{Script, notification, open_stream};
use super::setup::{execute_text, host, write_mock_config};
use crate::support::{Log, assert_has, listening, logging, program, spawn, with_timeout, write};

/// A legacy server that knows one session at a time. Its tool `count` returns its earlier runs.
#[derive(Default)]
struct ExpiringServer {
    session: AtomicU32,
    runs: AtomicU32,
}

impl ExpiringServer {
    fn expire_session(&self) {
        self.session.fetch_add(1, Ordering::Relaxed);
    }

    async fn handle(
        State(server): State<Arc<Self>>,
        headers: HeaderMap,
        Json(request): Json<Value>,
    ) -> Response {
        let method = request["method"].as_str().unwrap();
        let session = server.session.load(Ordering::Relaxed).to_string();
        let in_session = headers
            .get("mcp-session-id")
            .is_some_and(|id| id == &session);
        if method != "initialize" && !in_session {
            return StatusCode::NOT_FOUND.into_response();
        }

        let result = match method {
            "initialize" => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } })
            }
            "tools/list" => {
                json!({ "tools": [{ "name": "count", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => {
                let earlier_runs = server.runs.fetch_add(1, Ordering::Relaxed);
                json!({ "content": [{ "type": "text", "text": earlier_runs.to_string() }] })
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        ([("mcp-session-id", session)], Json(response)).into_response()
    }
}

#[tokio::test]
async fn an_expired_session_is_opened_again_and_the_call_runs_once() {
    let server = Arc::new(ExpiringServer::default());
    let router = Router::new()
        .route("/", post(ExpiringServer::handle))
        .with_state(server.clone());
    let toolkit = host(McpServer::remote("up", spawn(router).await)).await;

    for earlier_runs in ["0", "1", "2"] {
        assert_eq!(execute_text(&toolkit, "up_count").await, earlier_runs);
        server.expire_session();
    }
}

#[tokio::test]
async fn clients_are_notified_only_if_the_tool_list_has_really_changed() {
    let folder = tempfile::tempdir().unwrap();
    write_mock_config(folder.path());
    let (_gateway, url, _log) = listening(&mut program(folder.path(), &[])).await;
    let client = Client::modern(&url);
    let mut notifications = client.subscribe("notes://1").await;

    // Both tools have the mock announce a changed list, but only `grow` adds a tool to it.
    call(&url, "up_announce", json!({})).await;
    call(&url, "up_grow", json!({})).await;
    let first = next_message(&mut notifications).await;
    assert_eq!(first["method"], "notifications/tools/list_changed");
    assert_has(client.get("tools/list", json!({})).await, &["up_extra0"]);

    // The mock answers in order, so by the end of `slow` the list has been asked for again.
    call(&url, "up_announce", json!({})).await;
    call(&url, "up_slow", json!({})).await;

    // A notification of the unchanged list would have come before that of this edit.
    call(&url, "edit", json!({ "id": 1 })).await;
    let second = next_message(&mut notifications).await;
    assert_eq!(second["method"], "notifications/resources/updated");
}

#[tokio::test]
async fn a_changed_description_is_logged() {
    let folder = tempfile::tempdir().unwrap();
    write_mock_config(folder.path());
    let (_gateway, url, mut log) = listening(&mut program(folder.path(), &[])).await;

    // The mock's descriptions include its number of extra tools, which `grow` raises.
    call(&url, "up_grow", json!({})).await;

    loop {
        let line = with_timeout(log.recv()).await.unwrap();
        if line.contains("has changed the description or a schema of `up_pid`") {
            break;
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn after_a_hundred_kills_under_load_every_call_has_ended_and_nothing_has_leaked() {
    use futures_util::future::join_all;
    use toolnexus::CancellationToken;

    use super::requests::text_of;
    use crate::support::{is_running, signal, wait_until};

    const KILLS: usize = 100;
    const CALLERS: usize = 4;

    let folder = tempfile::tempdir().unwrap();
    write_mock_config(folder.path());
    let (gateway, url, _log) = listening(&mut program(folder.path(), &[])).await;
    let descriptor_folder = format!("/proc/{}/fd", gateway.id().unwrap());
    let open_descriptors = || std::fs::read_dir(&descriptor_folder).unwrap().count();
    let descriptors_at_start = open_descriptors();
    let call_text = async |tool| {
        let result = with_timeout(call(&url, tool, json!({}))).await;
        text_of(&result).to_owned()
    };
    let is_pid = |text: &str| text.parse::<u32>().is_ok();

    let kills_done = CancellationToken::new();
    let keep_calling = async || {
        let mut calls = 0;
        while !kills_done.is_cancelled() {
            let text = call_text("up_pid").await;
            let failed = text.contains("the MCP server `up` failed");
            assert!(is_pid(&text) || failed, "{text}");
            calls += 1;
        }
        calls
    };
    let mut servers = Vec::new();
    let mut children = Vec::new();
    let keep_killing = async {
        while servers.len() < KILLS {
            // Each server starts a child before it is killed, and the host must end that too.
            let server = call_text("up_pid").await;
            let child = call_text("up_spawn").await;
            let is_new = !servers.contains(&server) && !children.contains(&server);
            if is_pid(&server) && is_pid(&child) && is_new {
                signal("KILL", &server).await;
                servers.push(server);
                children.push(child);
            }
        }
        kills_done.cancel();
    };
    let callers = join_all((0..CALLERS).map(|_| keep_calling()));
    let ((), calls_by_caller) = tokio::join!(keep_killing, callers);

    for calls in calls_by_caller {
        assert!(calls > 0);
    }
    wait_until(async || is_pid(&call_text("up_pid").await)).await;
    wait_until(async || {
        let any_running = servers.iter().chain(&children).any(|pid| is_running(pid));
        !any_running && open_descriptors() <= descriptors_at_start
    })
    .await;
    for server in servers {
        let entry = std::fs::metadata(format!("/proc/{server}"));
        assert!(entry.is_err(), "the server {server} is left as a zombie");
    }
}

#[tokio::test]
async fn a_changed_schema_is_logged() {
    let script = Script::new(MODERN).on("tools/list", |list| {
        let schema = json!({ "type": "object", "maxProperties": list.earlier });
        list.result(json!({ "tools": [{ "name": "t", "inputSchema": schema }], "ttlMs": 1 }))
    });
    let config = json!({ "mcpServers": { "up": { "url": script.start().await.url } } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());

    let (_gateway, lines) = logging(&mut program(folder.path(), &[]));

    let warning = ["WARN", "has changed the description or a schema of `up_t`"];
    Log::of(lines).wait_for(&warning).await;
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_reopened_with_its_last_id() {
    let breaks = Arc::new(Notify::new());
    let signal = breaks.clone();
    let script = Script::new(LEGACY)
        .capability("tools", json!({ "listChanged": true }))
        .on("GET", move |get| {
            if get.earlier > 0 {
                return open_stream(String::new());
            }
            let change = notification("notifications/tools/list_changed", json!({}));
            let event = format!("id: e7\nretry: 10\ndata: {change}\n\n");
            let signal = signal.clone();
            let failure = stream::once(async move {
                signal.notified().await;
                Err(std::io::Error::other("broken"))
            });
            let body = Body::from_stream(stream::iter([Ok(event)]).chain(failure));
            ([("content-type", "text/event-stream")], body).into_response()
        });
    let server = script.start().await;
    let _toolkit = host(server.up()).await;
    // The second listing shows that the event has arrived.
    server.wait_for(2, "tools/list").await;

    breaks.notify_one();

    let opened = server.wait_for(2, "GET").await;
    assert_eq!(opened[1].header("last-event-id"), Some("e7"));
}
