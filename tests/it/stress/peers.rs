use std::convert::Infallible;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::{IntoResponse as _, Response};
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use toolnexus::{A2aProfile, Agent, McpServer, Message, Peer, TaskContext, Toolkit, Value, json};

use super::Program;
use crate::mcp::{call, text_of};
use crate::support::{assert_has, both, http, reply, serve, soon, spawn, until};

/// It ends after a gigabyte, which is more than the program may hold.
fn endless(media_type: &'static str, start: &'static str, piece: &str) -> Response {
    let piece = axum::body::Bytes::from(piece.repeat((1 << 16) / piece.len()));
    let chunks = stream::iter([start.into()]).chain(stream::repeat(piece).take(1 << 14));
    (
        [("content-type", media_type)],
        Body::from_stream(chunks.map(Ok::<_, Infallible>)),
    )
        .into_response()
}

/// An MCP server whose tools' replies never end. With `pages`, neither does its list.
async fn server(pages: bool) -> String {
    let answer = async move |Json(request): Json<Value>| {
        let result = match (
            request["method"].as_str().unwrap(),
            request["params"]["name"].as_str(),
        ) {
            ("server/discover", _) => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } })
            }
            ("tools/list", _) if pages => {
                json!({ "tools": [{ "name": "x".repeat(100), "description": "y".repeat(5000) }], "nextCursor": request["id"].to_string() })
            }
            ("tools/list", _) => json!({ "tools": [{ "name": "body" }, { "name": "event" }] }),
            (_, Some("body")) => return endless("application/json", "[", "0,"),
            _ => return endless("text/event-stream", "data: ", "x"),
        };
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
    };
    spawn(Router::new().fallback(answer)).await
}

#[tokio::test]
async fn replies_and_lists_without_end_are_cut_off() {
    let card = async |headers: HeaderMap| {
        let interface = json!({ "url": format!("http://{}/rpc", headers["host"].to_str().unwrap()), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
        Json(
            json!({ "name": "peer", "supportedInterfaces": [interface], "skills": [{ "id": "ask" }] }),
        )
    };
    let words = "data: {\"choices\":[{\"delta\":{\"content\":\"and so on \"}}]}\n\n";
    let others = Router::new()
        .route("/card", axum::routing::get(card))
        .route(
            "/v1/chat/completions",
            axum::routing::post(async || endless("text/event-stream", "", words)),
        );
    let others = spawn(others.fallback(async || endless("application/json", "[", "0,"))).await;
    let config = json!({
        "mcpServers": { "up": { "url": server(false).await }, "pages": { "url": server(true).await }, "line": { "command": ["cat", "/dev/zero"] } },
        "agents": { "peer": { "card": format!("{others}/card") }, "card": { "card": others } },
        "toolnexus": { "llm": { "baseUrl": format!("{others}/v1"), "model": "m" }, "http": { "get": { "url": others } }, "limits": { "messageBytes": 1 << 20 } },
    });
    let program = Program::start(config, "").await;
    for (name, arguments) in [
        ("up_body", json!({})),
        ("up_event", json!({})),
        ("get", json!({})),
        ("peer_ask", json!({ "task": "hi" })),
    ] {
        assert_has(
            text_of(&call(&program.url, name, arguments).await),
            &["messageBytes"],
        );
    }
    let asked = http()
        .post(format!("{}/a2a/maths-tutor/message:send", program.url))
        .json(&json!({ "message": Message::user("hi") }));
    assert_has(reply(asked).await.1, &["TASK_STATE_FAILED", "messageBytes"]);
    for (name, cause) in [
        ("pages", "does not end"),
        ("line", "messageBytes"),
        ("card", "messageBytes"),
    ] {
        let overview = || {
            http()
                .post(format!("{}/console/api/overview", program.url))
                .header("x-toolnexus-console", "1")
        };
        let is_meant =
            |source: &Value| source["name"] == name && source["error"].to_string().contains(cause);
        until(async || {
            reply(overview()).await.1["sources"]
                .as_array()
                .unwrap()
                .iter()
                .any(is_meant)
        })
        .await;
    }
    program.still_serves().await;
}

#[tokio::test]
async fn agents_that_call_each_other_in_a_circle_are_stopped() {
    let start = async |name, other: &'static str| {
        let pass_on = move |task: TaskContext| async move {
            task.call(other, json!({ "task": "Your turn." })).await
        };
        serve(
            both(Toolkit::builder())
                .a2a(A2aProfile::new().agent(Agent::over_toolkit(name).handler(pass_on))),
        )
        .await
    };
    let (ping, pong) = (
        start("ping", "pong_ask").await,
        start("pong", "ping_ask").await,
    );
    for (one, other) in [(&ping, &pong), (&pong, &ping)] {
        one.service().toolkit().add_peer(Peer::new(other.url()));
        one.service().toolkit().ready().await;
    }
    assert_has(
        soon(
            ping.service()
                .toolkit()
                .execute("pong_ask", json!({ "task": "Go." })),
        )
        .await
        .text(),
        &["circle", "hops"],
    );
}

#[tokio::test]
async fn gateways_that_list_each_other_come_to_rest() {
    let (one, other) = (
        serve(both(crate::support::builder())).await,
        serve(both(Toolkit::builder())).await,
    );
    one.service().toolkit().add_server(McpServer::remote(
        "the-other-gateway",
        format!("{}/mcp", other.url()),
    ));
    other.service().toolkit().add_server(McpServer::remote(
        "the-first-gateway",
        format!("{}/mcp", one.url()),
    ));
    let left_out = || {
        [&one, &other]
            .map(|server| server.service().toolkit().status()[0].skipped.concat())
            .concat()
    };
    until(async || !left_out().is_empty()).await;
    assert_has(left_out(), &["circle"]);
}
