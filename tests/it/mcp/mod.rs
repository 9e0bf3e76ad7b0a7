//! MCP: the server, the host, and the two together as a gateway.

mod host;
mod server;

use toolnexus::{Value, json};

use crate::support::{http, reply};

pub(crate) fn legacy(url: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    let request = http().post(format!("{url}/mcp")).header("accept", "application/json, text/event-stream");
    request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

/// A request of the revision 2026-07-28. It has no capabilities unless its `_meta` names some.
pub(crate) fn modern(url: &str, method: &str, mut params: Value) -> reqwest::RequestBuilder {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] =
        meta.as_object_mut().unwrap().remove("capabilities").unwrap_or(json!({}));
    let name = ["name", "uri", "taskId"].into_iter().find_map(|key| params[key].as_str()).map(str::to_owned);
    let request = legacy(url, method, params).header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
    name.into_iter().fold(request, |request, name| request.header("mcp-name", name))
}

pub(crate) async fn result(request: reqwest::RequestBuilder) -> Value {
    let mut body = reply(request).await.1;
    assert!(body["result"].is_object(), "{body}");
    body["result"].take()
}

pub(crate) async fn call(url: &str, name: &str, arguments: Value) -> Value {
    result(modern(url, "tools/call", json!({ "name": name, "arguments": arguments }))).await
}

#[track_caller]
pub(crate) fn text_of(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

/// Opens a session, and gives its id.
async fn initialize(url: &str, capabilities: Value) -> String {
    let response = legacy(url, "initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities }))
        .send()
        .await
        .unwrap();
    response.headers()["mcp-session-id"].to_str().unwrap().to_owned()
}
