//! What only the oldest revisions have: batches, and the HTTP+SSE transport.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use toolnexus::{Context, Server, Toolkit, Value, json};

use super::requests::{next_message, text_of};
use super::scripted::text;
use super::setup::{everything, execute_text};
use crate::support::{
    assert_has, events, http, mcp_and_a2a, program, reply, run, serve, spawn, suspended, tokens,
    with_timeout,
};

async fn post_batch(server: &Server, batch: &[Value]) -> (u16, Value) {
    reply(http().post(format!("{}/mcp", server.url())).json(batch)).await
}

fn add_one_and_two() -> Value {
    json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": { "name": "add", "arguments": { "a": 1, "b": 2 } },
    })
}

fn notification() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })
}

#[tokio::test]
async fn a_batch_gets_one_response_for_each_request() {
    let server = serve(mcp_and_a2a(everything())).await;
    let invalid_request = json!(7);

    let batch = [add_one_and_two(), notification(), invalid_request];
    let (_, responses) = post_batch(&server, &batch).await;

    assert_eq!(text_of(&responses[0]["result"]), "3");
    assert_eq!(responses[1]["error"]["code"], -32600);
}

#[tokio::test]
async fn a_batch_of_only_notifications_is_accepted() {
    let server = serve(mcp_and_a2a(everything())).await;

    let (status, _) = post_batch(&server, &[notification()]).await;

    assert_eq!(status, 202);
}

#[tokio::test]
async fn an_empty_or_oversized_batch_is_refused() {
    let server = serve(mcp_and_a2a(everything())).await;

    for size in [0, 101] {
        let (status, _) = post_batch(&server, &vec![add_one_and_two(); size]).await;

        assert_eq!(status, 400, "a batch of {size}");
    }
}

/// The values of `type` in a config that reach an HTTP+SSE server. With `remote`, the host has to
/// detect the transport.
const SSE_TYPES: [&str; 2] = ["sse", "remote"];

/// Hosts the HTTP+SSE endpoint of `server` as `up`, with Ann's token.
async fn host_over_sse(server: &Server, config_type: &str) -> Toolkit {
    let config = json!({
        "mcpServers": {
            "up": {
                "type": config_type,
                "url": format!("{}/mcp/sse", server.url()),
                "headers": { "Authorization": "Bearer ann-token" },
            },
        },
    });
    let builder = Toolkit::builder().config(config).attended();
    builder.build().await.unwrap()
}

#[tokio::test]
async fn the_sse_transport_carries_a_call() {
    let server = serve(mcp_and_a2a(everything()).authenticate(tokens())).await;

    for config_type in SSE_TYPES {
        let toolkit = host_over_sse(&server, config_type).await;

        let caller = execute_text(&toolkit, "up_whoami").await;

        assert_eq!(caller, "ann", "{config_type}: {:?}", toolkit.status());
    }
}

#[tokio::test]
async fn the_sse_transport_carries_a_question() {
    let server = serve(mcp_and_a2a(everything()).authenticate(tokens())).await;
    let arguments = json!({ "id": "7" });

    for config_type in SSE_TYPES {
        let toolkit = host_over_sse(&server, config_type).await;
        let outcome = with_timeout(toolkit.execute("up_delete", arguments.clone())).await;
        let mut suspension = suspended(outcome);

        suspension.answer(suspension.request().approve()).unwrap();
        let cx = Context::default().resuming(suspension);
        let resumed = with_timeout(toolkit.execute_with("up_delete", arguments.clone(), cx)).await;

        assert_eq!(resumed.text(), "deleted 7", "{config_type}");
    }
}

/// Opens an HTTP+SSE stream with `token`. Returns the stream, which must be kept, and a function
/// that posts a `ping` to its session with any token.
pub(crate) async fn open_sse(
    server: &Server,
    token: &str,
) -> (
    reqwest::Response,
    impl AsyncFn(&str) -> (u16, Value) + use<>,
) {
    let request = http().get(format!("{}/mcp/sse", server.url()));
    let mut stream = request.bearer_auth(token).send().await.unwrap();

    // The first event gives the path to which the client posts its messages.
    let chunk = stream.chunk().await.unwrap().unwrap();
    let mut lines = std::str::from_utf8(&chunk).unwrap().lines();
    let path = lines.find_map(|line| line.strip_prefix("data: ")).unwrap();
    let url = format!("{}{path}", server.url());

    let ping = async move |token: &str| {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
        reply(http().post(&url).bearer_auth(token).json(&message)).await
    };
    (stream, ping)
}

#[tokio::test]
async fn another_caller_cannot_post_to_an_sse_stream() {
    let server = serve(mcp_and_a2a(everything()).authenticate(tokens())).await;
    let (_stream, ping) = open_sse(&server, "ann-token").await;

    let (_, bobs_response) = ping("bob-token").await;
    assert_has(bobs_response, &["the session is unknown"]);

    let (anns_status, _) = ping("ann-token").await;
    assert_eq!(anns_status, 202);
}

#[tokio::test]
async fn the_announced_endpoint_is_under_the_public_url() {
    let server = serve(mcp_and_a2a(everything()).public_url("https://example.com/gw/")).await;

    let request = http().get(format!("{}/mcp/sse", server.url()));
    let first = request
        .send()
        .await
        .unwrap()
        .chunk()
        .await
        .unwrap()
        .unwrap();

    assert_has(first.escape_ascii(), &["data: /gw/mcp/sse?session="]);
}

const LEGACY_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

fn hello(revision: &str) -> Value {
    let params = json!({ "protocolVersion": revision, "capabilities": {} });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

#[tokio::test]
async fn each_legacy_revision_is_served_over_sse() {
    let server = serve(mcp_and_a2a(everything())).await;

    for revision in LEGACY_REVISIONS {
        let mut stream = http()
            .get(format!("{}/mcp/sse", server.url()))
            .send()
            .await
            .unwrap();
        let chunk = stream.chunk().await.unwrap().unwrap();
        let mut lines = std::str::from_utf8(&chunk).unwrap().lines();
        let path = lines.find_map(|line| line.strip_prefix("data: ")).unwrap();
        for message in [hello(revision), notification(), add_one_and_two()] {
            reply(
                http()
                    .post(format!("{}{path}", server.url()))
                    .json(&message),
            )
            .await;
        }

        let mut responses = events(stream);
        assert_eq!(
            next_message(&mut responses).await["result"]["protocolVersion"],
            revision
        );
        assert_eq!(text_of(&next_message(&mut responses).await["result"]), "3");
    }
}

#[tokio::test]
async fn each_legacy_revision_is_served_over_stdio() {
    let folder = tempfile::tempdir().unwrap();

    for revision in LEGACY_REVISIONS {
        let input = format!(
            "{}\n{}\n{}\n",
            hello(revision),
            notification(),
            add_one_and_two()
        );

        let ended = run(&mut program(folder.path(), &["--stdio"]), &input).await;

        let agreed = format!(r#""protocolVersion":"{revision}""#);
        assert_has(ended.stdout, &[&agreed, r#""text":"3""#]);
    }
}

/// Serves HTTP+SSE in `revision` alone, with one tool `t`, and returns the URL.
async fn spawn_sse_server(revision: &'static str) -> String {
    let (sender, _) = tokio::sync::broadcast::channel::<String>(16);
    let responses = sender.clone();
    let open = async move || {
        let endpoint = "event: endpoint\ndata: /messages\n\n".to_owned();
        let later = stream::unfold(responses.subscribe(), async |mut receiver| {
            Some((receiver.recv().await.ok()?, receiver))
        });
        let chunks = stream::iter([endpoint])
            .chain(later)
            .map(Ok::<_, Infallible>);
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(chunks),
        )
    };
    let receive = async move |Json(message): Json<Value>| {
        let result = match message["method"].as_str() {
            _ if message["id"].is_null() => return StatusCode::ACCEPTED,
            Some("initialize") => {
                json!({ "protocolVersion": revision, "capabilities": { "tools": {} } })
            }
            Some("tools/list") => {
                json!({ "tools": [{ "name": "t", "inputSchema": { "type": "object" } }] })
            }
            _ => text("ok"),
        };
        let response = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
        sender
            .send(format!("event: message\ndata: {response}\n\n"))
            .unwrap();
        StatusCode::ACCEPTED
    };
    spawn(
        Router::new()
            .route("/", get(open))
            .route("/messages", post(receive)),
    )
    .await
}

#[tokio::test]
async fn the_host_speaks_each_legacy_revision_over_sse() {
    for revision in LEGACY_REVISIONS {
        let entry = json!({ "type": "sse", "url": spawn_sse_server(revision).await });
        let config = json!({ "mcpServers": { "up": entry } });

        let toolkit = Toolkit::builder().config(config).build().await.unwrap();
        with_timeout(toolkit.ready()).await;

        assert_eq!(execute_text(&toolkit, "up_t").await, "ok");
        assert_has(toolkit.status().remove(0).protocol.unwrap(), &[revision]);
    }
}
