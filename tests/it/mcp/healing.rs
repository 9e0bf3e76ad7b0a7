//! A host whose servers change, forget it or die.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse as _;
use futures_util::StreamExt as _;
use toolnexus::{McpServer, Value, json};

use super::{Client, call, hosting, text};
use crate::support::{MOCK, assert_has, listening, program, soon, spawn, write};

#[tokio::test]
async fn an_expired_session_is_opened_again_and_the_call_runs_once() {
    let (session, runs) = (Arc::new(AtomicU32::new(1)), Arc::new(AtomicU32::new(0)));
    let current = session.clone();
    let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
        let current = current.load(Ordering::Relaxed).to_string();
        let result = match request["method"].as_str().unwrap() {
            "initialize" => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } })
            }
            _ if headers
                .get("mcp-session-id")
                .is_none_or(|id| id != &current) =>
            {
                return StatusCode::NOT_FOUND.into_response();
            }
            "tools/list" => {
                json!({ "tools": [{ "name": "count", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => {
                json!({ "content": [{ "type": "text", "text": runs.fetch_add(1, Ordering::Relaxed).to_string() }] })
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        (
            [("mcp-session-id", current)],
            Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })),
        )
            .into_response()
    };
    let toolkit = hosting(McpServer::remote(
        "up",
        spawn(axum::Router::new().route("/", axum::routing::post(answer))).await,
    ))
    .await;
    for expected in ["0", "1", "2"] {
        assert_eq!(text(&toolkit, "up_count").await, expected);
        session.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn clients_hear_only_of_a_real_change_and_a_new_description_is_logged() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        json!({ "mcpServers": { "up": { "command": [MOCK] } } }).to_string(),
    );
    let (_child, url, mut log) = listening(&mut program(folder.path(), &[])).await;
    let [_, client] = Client::both(&url).await;
    let mut heard = client.follow("notes://1").await;
    for name in ["up_announce", "up_grow"] {
        call(&url, name, json!({})).await;
    }
    assert_eq!(
        soon(heard.next()).await.unwrap()["method"],
        "notifications/tools/list_changed"
    );
    assert_has(client.get("tools/list", json!({})).await, &["up_extra0"]);
    call(&url, "up_announce", json!({})).await;
    // It answers in order, so once this is done the list has been asked for again.
    call(&url, "up_slow", json!({})).await;
    call(&url, "edit", json!({ "id": 1 })).await;
    assert_eq!(
        soon(heard.next()).await.unwrap()["method"],
        "notifications/resources/updated"
    );
    while !soon(log.recv())
        .await
        .unwrap()
        .contains("has changed the description or a schema of `up_pid`")
    {}
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn after_a_hundred_kills_under_load_every_call_has_ended_and_nothing_has_leaked() {
    use crate::support::{is_running, signal, until};

    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "up": { "command": [MOCK] } } });
    write(folder.path(), "mcp.json", config.to_string());
    let (gateway, url, _log) = listening(&mut program(folder.path(), &[])).await;
    let descriptors = || {
        std::fs::read_dir(format!("/proc/{}/fd", gateway.id().unwrap()))
            .unwrap()
            .count()
    };
    let (at_first, done) = (descriptors(), toolnexus::CancellationToken::new());
    let ask = async |name| super::text_of(&soon(call(&url, name, json!({}))).await).to_owned();
    let load = async || {
        let mut calls = 0;
        while !done.is_cancelled() {
            let said = ask("up_pid").await;
            assert!(
                said.parse::<u32>().is_ok() || said.contains("the MCP server `up` failed"),
                "{said}"
            );
            calls += 1;
        }
        calls
    };
    let killing = async {
        let mut pids = Vec::new();
        while pids.len() < 200 {
            let (server, child) = (ask("up_pid").await, ask("up_spawn").await);
            if [&server, &child]
                .iter()
                .all(|pid| pid.parse::<u32>().is_ok())
                && !pids.contains(&server)
            {
                signal("KILL", &server).await;
                pids.extend([server, child]);
            }
        }
        done.cancel();
        pids
    };
    let (pids, calls) = tokio::join!(
        killing,
        futures_util::future::join_all([(); 4].map(|()| load()))
    );
    assert!(calls.iter().all(|calls| *calls > 0));
    until(async || ask("up_pid").await.parse::<u32>().is_ok()).await;
    until(async || descriptors() <= at_first && !pids.iter().any(|pid| is_running(pid))).await;
    assert!(
        pids.iter()
            .step_by(2)
            .all(|server| std::fs::metadata(format!("/proc/{server}")).is_err()),
        "a zombie is left"
    );
}
