//! Builds single MCP requests over HTTP, and reads their responses.

use futures_util::{Stream, StreamExt as _};
use reqwest::RequestBuilder;
use toolnexus::{Value, json};

use crate::support::{events, http, reply, with_timeout};

pub(super) const MODERN: &str = "2026-07-28";
/// The latest legacy revision.
pub(super) const LEGACY: &str = "2025-11-25";

/// Builds a request of a revision up to 2025-11-25, outside any session. Its id is 1.
pub(crate) fn legacy(url: &str, method: &str, params: Value) -> RequestBuilder {
    http()
        .post(format!("{url}/mcp"))
        .header("accept", "application/json, text/event-stream")
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

/// Builds a request of the revision 2026-07-28, with the metadata and headers that it requires.
///
/// The client declares the capabilities in `params._meta.capabilities`, or none if that is absent.
pub(crate) fn modern(url: &str, method: &str, mut params: Value) -> RequestBuilder {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    let capabilities = meta.as_object_mut().unwrap().remove("capabilities");
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities.unwrap_or(json!({}));

    let request = legacy(url, method, params.clone())
        .header("mcp-protocol-version", MODERN)
        .header("mcp-method", method);
    for key in ["name", "uri", "taskId"] {
        if let Some(name) = params[key].as_str() {
            return request.header("mcp-name", name);
        }
    }
    request
}

/// Sends a request that must succeed, and returns its JSON-RPC result.
pub(crate) async fn result(request: RequestBuilder) -> Value {
    let (_, mut body) = reply(request).await;
    assert!(body["result"].is_object(), "{body}");
    body["result"].take()
}

/// Sends a request that must fail, and returns its JSON-RPC error.
pub(super) async fn error(request: RequestBuilder) -> Value {
    let (_, mut body) = reply(request).await;
    assert!(body["error"].is_object(), "{body}");
    body["error"].take()
}

/// Sends a request, and returns the messages of the event stream that answers it.
pub(super) async fn stream(request: RequestBuilder) -> impl Stream<Item = Value> + Unpin {
    events(request.send().await.unwrap())
}

/// Waits for the next message of a stream that must not have ended.
pub(super) async fn next_message(messages: &mut (impl Stream<Item = Value> + Unpin)) -> Value {
    with_timeout(messages.next())
        .await
        .expect("another message")
}

/// Calls a tool as a modern client, and returns the result.
pub(crate) async fn call(url: &str, name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments });
    result(modern(url, "tools/call", params)).await
}

/// Returns the text of the first content block of a tool's result.
#[track_caller]
pub(crate) fn text_of(result: &Value) -> &str {
    match result["content"][0]["text"].as_str() {
        Some(text) => text,
        None => panic!("no text in {result}"),
    }
}

/// Opens a session as a legacy client, and returns its id.
pub(crate) async fn initialize(url: &str, capabilities: Value) -> String {
    initialize_as(url, LEGACY, capabilities).await
}

pub(super) async fn initialize_as(url: &str, revision: &str, capabilities: Value) -> String {
    let params = json!({ "protocolVersion": revision, "capabilities": capabilities });
    let response = legacy(url, "initialize", params).send().await.unwrap();
    let session = response.headers()["mcp-session-id"].to_str().unwrap();
    session.to_owned()
}

/// Posts an answer or a notification in a legacy session, and returns the HTTP status.
pub(super) async fn post_in_session(url: &str, session: &str, message: Value) -> u16 {
    let request = http()
        .post(format!("{url}/mcp"))
        .header("mcp-session-id", session)
        .json(&message);
    let (status, _) = reply(request).await;
    status
}

/// Builds the request that opens a legacy session's stream of notifications.
pub(super) fn listen_in_session(url: &str, session: &str) -> RequestBuilder {
    http()
        .get(format!("{url}/mcp"))
        .header("mcp-session-id", session)
}

/// Builds the answer of a user who accepts an elicitation, and fills its form with `content`.
pub(crate) fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}
