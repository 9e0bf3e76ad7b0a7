//! Servers, agents and models whose replies never end, or that call each other in a circle.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::{IntoResponse as _, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use toolnexus::{
    A2aProfile, Agent, McpServer, Message, Peer, Server, TaskContext, Toolkit, Value, json,
};

use super::Program;
use crate::mcp::{call, text_of};
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, reply, serve, spawn, wait_until, with_timeout,
};

const MESSAGE_BYTES: usize = 1 << 20;

/// A response of `start`, and then `piece` again and again. It ends only after a gigabyte, which is
/// more than the program may hold.
fn endless(media_type: &'static str, start: &'static str, piece: &str) -> Response {
    let chunk = Bytes::from(piece.repeat((1 << 16) / piece.len()));
    let chunks = stream::iter([start.into()]).chain(stream::repeat(chunk).take(1 << 14));
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    ([("content-type", media_type)], body).into_response()
}

async fn endless_json() -> Response {
    endless("application/json", "[", "0,")
}

pub(super) fn rpc_result(request: &Value, result: Value) -> Response {
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}

pub(super) fn discovery_result(request: &Value) -> Response {
    let server = json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } });
    rpc_result(request, server)
}

/// An MCP server whose tool `body` replies with endless JSON, and `event` with an endless event.
async fn mcp_with_endless_replies(Json(request): Json<Value>) -> Response {
    match request["method"].as_str().unwrap() {
        "server/discover" => discovery_result(&request),
        "tools/list" => rpc_result(
            &request,
            json!({ "tools": [{ "name": "body" }, { "name": "event" }] }),
        ),
        _ if request["params"]["name"] == "body" => endless_json().await,
        _ => endless("text/event-stream", "data: ", "x"),
    }
}

/// An MCP server whose list of tools always has another page.
async fn mcp_with_endless_pages(Json(request): Json<Value>) -> Response {
    match request["method"].as_str().unwrap() {
        "server/discover" => discovery_result(&request),
        "tools/list" => {
            let tool = json!({ "name": "x".repeat(100), "description": "y".repeat(5000) });
            let page = json!({ "tools": [tool], "nextCursor": request["id"].to_string() });
            rpc_result(&request, page)
        }
        _ => endless("text/event-stream", "data: ", "x"),
    }
}

/// The card of an agent with the skill `ask`, which is on the same host as its card.
pub(super) async fn agent_card(headers: HeaderMap) -> Json<Value> {
    let host = headers["host"].to_str().unwrap();
    Json(json!({
        "name": "peer",
        "supportedInterfaces": [{
            "url": format!("http://{host}/rpc"),
            "protocolBinding": "JSONRPC",
            "protocolVersion": "1.0",
        }],
        "skills": [{ "id": "ask" }],
    }))
}

#[tokio::test]
async fn an_endless_reply_to_a_tool_call_is_cut_off() {
    let mcp_url = spawn(Router::new().fallback(mcp_with_endless_replies)).await;
    let url = spawn(
        Router::new()
            .route("/card", get(agent_card))
            .fallback(endless_json),
    )
    .await;
    let program = Program::start(json!({
        "mcpServers": { "up": { "url": mcp_url } },
        "agents": { "peer": { "card": format!("{url}/card") } },
        "toolnexus": {
            "http": { "get": { "url": url } },
            "limits": { "messageBytes": MESSAGE_BYTES },
        },
    }))
    .await;

    for (tool, arguments) in [
        ("up_body", json!({})),
        ("up_event", json!({})),
        ("get", json!({})),
        ("peer_ask", json!({ "task": "hi" })),
    ] {
        let result = call(&program.url, tool, arguments).await;
        assert_has(text_of(&result), &["messageBytes"]);
    }

    program.assert_still_serves().await;
}

async fn endless_completion() -> Response {
    let delta = json!({ "choices": [{ "delta": { "content": "and so on " } }] });
    endless("text/event-stream", "", &format!("data: {delta}\n\n"))
}

#[tokio::test]
async fn an_endless_reply_of_a_model_fails_its_task() {
    let url = spawn(Router::new().fallback(endless_completion)).await;
    let program = Program::start(json!({
        "toolnexus": {
            "llm": { "baseUrl": format!("{url}/v1"), "model": "m" },
            "limits": { "messageBytes": MESSAGE_BYTES },
        },
    }))
    .await;

    let request = http()
        .post(format!("{}/a2a/maths-tutor/message:send", program.url))
        .json(&json!({ "message": Message::user("hi") }));
    let (_, task) = reply(request).await;

    assert_has(task, &["TASK_STATE_FAILED", "messageBytes"]);
    program.assert_still_serves().await;
}

/// Waits until the console shows the source `name` with an error that mentions `cause`.
async fn wait_for_source_error(program: &Program, name: &str, cause: &str) {
    wait_until(async || {
        let request = http()
            .post(format!("{}/console/api/servers", program.url))
            .header("x-toolnexus-console", "1")
            .body("{}");
        let (_, servers) = reply(request).await;
        let sources = servers["sources"].as_array().unwrap();
        sources
            .iter()
            .any(|source| source["name"] == name && source["error"].to_string().contains(cause))
    })
    .await;
}

#[tokio::test]
async fn a_source_that_never_finishes_describing_itself_is_shown_as_failed() {
    let pages_url = spawn(Router::new().fallback(mcp_with_endless_pages)).await;
    let card_url = spawn(Router::new().fallback(endless_json)).await;

    let program = Program::start(json!({
        "mcpServers": {
            "pages": { "url": pages_url },
            "line": { "command": ["cat", "/dev/zero"] },
        },
        "agents": { "card": { "card": card_url } },
        "toolnexus": { "limits": { "messageBytes": MESSAGE_BYTES } },
    }))
    .await;

    wait_for_source_error(&program, "pages", "does not end").await;
    wait_for_source_error(&program, "line", "messageBytes").await;
    wait_for_source_error(&program, "card", "messageBytes").await;
    program.assert_still_serves().await;
}

/// Serves the agent `name`, which passes each task on to the tool `next`.
async fn start_forwarder(name: &str, next: &'static str) -> Server {
    let forward = move |task: TaskContext| async move {
        task.call(next, json!({ "task": "Your turn." })).await
    };
    let agent = Agent::over_toolkit(name).handler(forward);
    serve(mcp_and_a2a(Toolkit::builder()).a2a(A2aProfile::new().agent(agent))).await
}

async fn add_peer(server: &Server, peer: &Server) {
    let toolkit = server.service().toolkit();
    toolkit.add_peer(Peer::new(peer.url()));
    toolkit.ready().await;
}

#[tokio::test]
async fn agents_that_call_each_other_in_a_circle_are_stopped() {
    let ping = start_forwarder("ping", "pong_ask").await;
    let pong = start_forwarder("pong", "ping_ask").await;
    add_peer(&ping, &pong).await;
    add_peer(&pong, &ping).await;

    let toolkit = ping.service().toolkit();
    let outcome = with_timeout(toolkit.execute("pong_ask", json!({ "task": "Go." }))).await;

    assert_has(outcome.text(), &["circle", "hops"]);
}

fn add_upstream(gateway: &Server, name: &str, upstream: &Server) {
    let server = McpServer::remote(name, format!("{}/mcp", upstream.url()));
    gateway.service().toolkit().add_server(server);
}

/// What `gateway` says about the tools of its upstream server that it has skipped.
fn skipped_tools(gateway: &Server) -> String {
    gateway.service().toolkit().status()[0].skipped.concat()
}

#[tokio::test]
async fn gateways_that_list_each_other_skip_the_tools_that_go_in_a_circle() {
    let first = serve(mcp_and_a2a(builder())).await;
    let second = serve(mcp_and_a2a(Toolkit::builder())).await;

    add_upstream(&first, "the-other-gateway", &second);
    add_upstream(&second, "the-first-gateway", &first);

    let skipped = || skipped_tools(&first) + &skipped_tools(&second);
    wait_until(async || !skipped().is_empty()).await;
    assert_has(skipped(), &["circle"]);
}
