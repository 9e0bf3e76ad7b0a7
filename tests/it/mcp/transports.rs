//! What only the oldest revisions have: batches, and the HTTP+SSE transport.

use toolnexus::{Context, Server, Toolkit, Value, json};

use super::everything;
use crate::support::{assert_has, both, http, reply, serve, soon, suspended, tokens};

#[tokio::test]
async fn a_batch_gets_one_response_for_each_request() {
    let server = serve(both(everything())).await;
    let post = async |batch| reply(http().post(format!("{}/mcp", server.url())).json(&batch)).await;
    let add = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "add", "arguments": { "a": 1, "b": 2 } } });
    let note = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let (_, responses) = post(json!([add, note, 7])).await;
    assert_eq!(
        (
            super::text_of(&responses[0]["result"]),
            &responses[1]["error"]["code"]
        ),
        ("3", &json!(-32600))
    );
    assert_eq!(
        (
            post(json!([note])).await.0,
            post(json!([])).await.0,
            post(json!(vec![add; 101])).await.0
        ),
        (202, 400, 400)
    );
}

#[tokio::test]
async fn the_sse_transport_carries_calls_and_questions_and_is_found_without_a_type() {
    let server = serve(both(everything()).authenticate(tokens())).await;
    for kind in ["sse", "remote"] {
        let entry = json!({ "type": kind, "url": format!("{}/mcp/sse", server.url()), "headers": { "Authorization": "Bearer ann-token" } });
        let toolkit = Toolkit::builder()
            .config(json!({ "mcpServers": { "up": entry } }))
            .attended()
            .build()
            .await
            .unwrap();
        assert_eq!(
            super::text(&toolkit, "up_whoami").await,
            "ann",
            "{:?}",
            toolkit.status()
        );
        let mut asked = suspended(soon(toolkit.execute("up_delete", json!({ "id": "7" }))).await);
        asked.answer(asked.request().approve()).unwrap();
        let resumed = toolkit.execute_with(
            "up_delete",
            json!({ "id": "7" }),
            Context::default().resuming(asked),
        );
        assert_eq!(soon(resumed).await.text(), "deleted 7");
    }
}

/// Opens a stream, and gives a way to post a `ping` to it with any token.
pub(crate) async fn open_sse(
    server: &Server,
    token: &str,
) -> (
    reqwest::Response,
    impl AsyncFn(&str) -> (u16, Value) + use<>,
) {
    let mut stream = http()
        .get(format!("{}/mcp/sse", server.url()))
        .bearer_auth(token)
        .send()
        .await
        .unwrap();
    let first = String::from_utf8(stream.chunk().await.unwrap().unwrap().into()).unwrap();
    let url = format!(
        "{}{}",
        server.url(),
        first
            .lines()
            .find_map(|line| line.strip_prefix("data: "))
            .unwrap()
    );
    (stream, async move |token: &str| {
        reply(
            http()
                .post(&url)
                .bearer_auth(token)
                .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" })),
        )
        .await
    })
}

#[tokio::test]
async fn another_caller_cannot_post_to_an_sse_stream() {
    let server = serve(both(everything()).authenticate(tokens())).await;
    let (_stream, ping) = open_sse(&server, "ann-token").await;
    assert_has(ping("bob-token").await.1, &["the session is unknown"]);
    assert_eq!(ping("ann-token").await.0, 202);
}
