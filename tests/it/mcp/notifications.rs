//! Progress, cancellation, log lines, and notifications of a changed list or resource.

use toolnexus::{FnTool, LogLevel, ToolSpec, Value, json};

use super::client::Client;
use super::requests::{
    initialize, legacy, listen_in_session, modern, next_message, post_in_session, stream, text_of,
};
use super::setup::{everything, prompt};
use crate::support::{assert_has, builder, mcp_and_a2a, serve, with_timeout};
use crate::toolkit::mirror;

#[tokio::test]
async fn a_legacy_client_gets_progress_and_then_cancels_the_call_by_notification() {
    let server = serve(mcp_and_a2a(builder())).await;
    let session = initialize(server.url(), json!({})).await;

    let params = json!({ "name": "hang", "_meta": { "progressToken": "p" } });
    let request = legacy(server.url(), "tools/call", params).header("mcp-session-id", &session);
    let mut messages = stream(request).await;
    let progress = next_message(&mut messages).await;
    assert_eq!(
        progress["params"],
        json!({ "progressToken": "p", "progress": 1, "total": 2, "message": "halfway" })
    );

    let cancellation = json!({
        "jsonrpc": "2.0",
        "method": "notifications/cancelled",
        "params": { "requestId": 1 },
    });
    post_in_session(server.url(), &session, cancellation).await;
    let response = next_message(&mut messages).await;
    assert_has(text_of(&response["result"]), &["cancelled"]);
}

/// Calls `edit`, and returns the log lines that the client gets. The tool logs `opening` at the
/// level `debug`, and `overwriting` at the level `warning`.
async fn log_lines(client: &Client, meta: Value) -> Vec<Value> {
    let params = json!({ "name": "edit", "arguments": { "id": 1 }, "_meta": meta });
    let exchange = client.converse("tools/call", params, &[]).await;
    let lines = exchange.before.iter();
    lines.map(|line| line["data"].clone()).collect()
}

#[tokio::test]
async fn a_client_gets_the_log_lines_of_its_own_level() {
    let server = serve(mcp_and_a2a(everything())).await;
    let [legacy, modern] = Client::both(server.url()).await;

    // A legacy client sets a level for its session.
    assert_eq!(log_lines(&legacy, json!({})).await, ["overwriting"]);
    let debug = json!({ "level": "debug" });
    legacy.get("logging/setLevel", debug).await;
    let lines = log_lines(&legacy, json!({})).await;
    assert_eq!(lines, ["opening", "overwriting"]);

    // A modern client gets no lines unless its request names a level.
    assert_eq!(log_lines(&modern, json!({})).await, Vec::<Value>::new());
    let notice = json!({ "io.modelcontextprotocol/logLevel": "notice" });
    assert_eq!(log_lines(&modern, notice).await, ["overwriting"]);
}

#[tokio::test]
async fn legacy_and_modern_clients_are_notified_of_a_new_tool() {
    let server = serve(mcp_and_a2a(builder())).await;
    let session = initialize(server.url(), json!({})).await;
    let mut legacy_stream = stream(listen_in_session(server.url(), &session)).await;
    let params = json!({ "notifications": { "toolsListChanged": true } });
    let mut modern_stream = stream(modern(server.url(), "subscriptions/listen", params)).await;
    let first = next_message(&mut modern_stream).await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");

    let toolkit = server.service().toolkit();
    toolkit.register(mirror("late", json!({}))).unwrap();

    let to_legacy = next_message(&mut legacy_stream).await;
    assert_eq!(to_legacy["method"], "notifications/tools/list_changed");
    let to_modern = next_message(&mut modern_stream).await;
    assert_eq!(to_modern["method"], "notifications/tools/list_changed");

    // The open streams must not keep the server from stopping.
    with_timeout(server.stop()).await;
}

#[tokio::test]
async fn a_subscriber_is_notified_of_only_its_own_resource_and_of_a_new_prompt() {
    let server = serve(mcp_and_a2a(everything())).await;
    let toolkit = server.service().toolkit();
    let [legacy, modern] = Client::both(server.url()).await;

    for (client, new_prompt) in [(legacy, "first"), (modern, "second")] {
        let mut notifications = client.subscribe("notes://2").await;

        // A notification of note 1 would come before that of note 2.
        for id in [1, 2] {
            let edited = toolkit.execute("edit", json!({ "id": id })).await;
            assert!(!edited.is_error(), "{edited:?}");
        }
        let update = next_message(&mut notifications).await;
        assert_eq!(update["params"]["uri"], "notes://2", "{client}");

        // Since this one is next, the edits have caused no further notification.
        toolkit.add_prompt(prompt(new_prompt)).unwrap();
        let change = next_message(&mut notifications).await;
        let method = &change["method"];
        assert_eq!(method, "notifications/prompts/list_changed", "{client}");
    }
}

#[tokio::test]
async fn the_level_of_a_legacy_session_is_info_at_first() {
    let chatty = FnTool::new(ToolSpec::new("chat", ""), async |_, cx| {
        cx.log(LogLevel::Debug, "debug");
        cx.log(LogLevel::Info, "info");
        Ok("done")
    });
    let server = serve(mcp_and_a2a(builder().tool(chatty))).await;
    let client = Client::legacy(server.url()).await;

    let exchange = client
        .converse("tools/call", json!({ "name": "chat" }), &[])
        .await;

    let lines: Vec<_> = exchange.before.iter().map(|line| &line["data"]).collect();
    assert_eq!(lines, ["info"]);
}

#[tokio::test]
async fn legacy_and_modern_clients_are_notified_of_a_changed_list_of_resources() {
    let server = serve(mcp_and_a2a(everything())).await;
    let session = initialize(server.url(), json!({})).await;
    let mut legacy_stream = stream(listen_in_session(server.url(), &session)).await;
    let params = json!({ "notifications": { "resourcesListChanged": true } });
    let mut modern_stream = stream(modern(server.url(), "subscriptions/listen", params)).await;
    // The first message only acknowledges the subscription.
    next_message(&mut modern_stream).await;

    assert!(server.service().toolkit().remove_resource("map://origin"));

    for messages in [&mut legacy_stream, &mut modern_stream] {
        assert_eq!(
            next_message(messages).await["method"],
            "notifications/resources/list_changed"
        );
    }
}
