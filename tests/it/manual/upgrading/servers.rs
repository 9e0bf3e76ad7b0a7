//! What the host sends to a remote MCP server, and makes of its replies.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use axum::{Json, Router};
use ring::digest::{SHA256, digest};
use toolnexus::{Server, Toolkit, Value, json};

use super::{folder_with, run_in};
use crate::mcp::{call, legacy, modern, result, text_of};
use crate::support::{MOCK, assert_has, builder, mcp_and_a2a, serve, spawn, suspended, write};

/// Starts a server of 2025-11-25, and returns its URL. Its tool `headers` gives two headers of the
/// call as text, and so does `count`, although that promises structured content.
async fn start_server() -> String {
    spawn(Router::new().route("/mcp", post(respond))).await + "/mcp"
}

async fn respond(headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let object = json!({ "type": "object" });
    let result = match request["method"].as_str() {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        Some("initialize") => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {}, "tasks": { "requests": { "tools": { "call": {} } } } },
        }),
        Some("tools/list") => json!({ "tools": [
            { "name": "slow", "inputSchema": object, "execution": { "taskSupport": "required" } },
            { "name": "headers", "inputSchema": object },
            { "name": "count", "inputSchema": object, "outputSchema": object },
        ] }),
        Some("tools/call") => {
            let sessions = Vec::from_iter(headers.get_all("mcp-session-id"));
            let text = format!("{sessions:?} {:?}", headers.get("authorization"));
            json!({ "content": [{ "type": "text", "text": text }] })
        }
        _ => return StatusCode::BAD_REQUEST.into_response(),
    };
    let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    ([("mcp-session-id", "its-own")], Json(response)).into_response()
}

fn config_with(entry: Value) -> Value {
    json!({ "mcpServers": { "up": entry } })
}

async fn start_gateway() -> Server {
    let config = config_with(json!({ "url": start_server().await }));
    serve(mcp_and_a2a(Toolkit::builder().config(config))).await
}

#[tokio::test]
async fn a_login_that_the_first_release_has_saved_is_still_used() {
    let url = start_server().await;
    let origin = url.trim_end_matches("/mcp");
    let folder = folder_with(config_with(json!({ "url": url })));
    // The first release named the file after a hash of the URL's length and the URL.
    let hashed = [&(url.len() as u64).to_le_bytes(), url.as_bytes()].concat();
    let hash = digest(&SHA256, &hashed);
    let name = u128::from_be_bytes(hash.as_ref()[..16].try_into().unwrap());
    let saved = json!({
        "credentials": {
            "client_id": "c1",
            "token_response": {
                "access_token": "saved",
                "token_type": "bearer",
                "expires_in": 3_000_000_000_u64,
                "refresh_token": "again",
            },
            "granted_scopes": [],
            "token_received_at": 1_700_000_000,
            "issuer": origin,
        },
        "metadata": {
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "issuer": origin,
            "jwks_uri": null,
            "scopes_supported": null,
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        },
        "client_secret": null,
        "resource": url,
    });
    let path = format!("toolnexus/oauth/{name:032x}.json");
    write(folder.path(), &path, saved.to_string());

    let ended = run_in(&folder, &["call", "up_headers"]).await;

    assert_has(ended.stdout, &["Bearer saved"]);
}

#[tokio::test]
async fn a_configured_session_id_is_replaced_by_that_of_the_server() {
    let entry = json!({ "url": start_server().await, "headers": { "Mcp-Session-Id": "mine" } });
    let folder = folder_with(config_with(entry));

    let ended = run_in(&folder, &["call", "up_headers"]).await;

    assert_has(ended.stdout, &[r#"["its-own"]"#]);
}

#[tokio::test]
async fn text_alone_is_an_error_from_a_servers_tool_that_has_an_output_schema() {
    let gateway = start_gateway().await;

    let result = call(gateway.url(), "up_count", json!({})).await;

    assert_eq!(result["isError"], true);
    assert_has(result, &["it has no structured content", "its-own"]);
}

#[tokio::test]
async fn a_tool_that_requires_a_task_is_listed_as_one_that_allows_it() {
    let gateway = start_gateway().await;

    let listed = result(legacy(gateway.url(), "tools/list", json!({}))).await;

    assert_eq!(listed["tools"][0]["execution"]["taskSupport"], "optional");
}

#[tokio::test]
async fn a_forwarded_session_id_is_replaced_by_that_of_the_server() {
    let entry = json!({ "url": start_server().await, "forwardHeaders": ["Mcp-Session-Id"] });
    let gateway = serve(mcp_and_a2a(Toolkit::builder().config(config_with(entry)))).await;
    let call = modern(gateway.url(), "tools/call", json!({ "name": "up_headers" }));

    let result = result(call.header("mcp-session-id", "mine")).await;

    assert_has(text_of(&result), &[r#"["its-own"]"#]);
}

#[tokio::test]
async fn a_configured_mcp_name_is_replaced_by_that_of_the_tool() {
    // This server refuses a call whose header names another tool.
    let server = serve(mcp_and_a2a(builder())).await;
    let url = format!("{}/mcp", server.url());
    let entry = json!({ "url": url, "headers": { "Mcp-Name": "mine" } });
    let folder = folder_with(config_with(entry));

    let ended = run_in(&folder, &["call", "up_whoami"]).await;

    assert_eq!(ended.stdout, "anonymous\n", "{}", ended.stderr);
}

#[tokio::test]
async fn an_override_that_says_a_servers_tool_is_not_destructive_exempts_it_from_approval() {
    let mut config = config_with(json!({ "url": start_server().await }));
    config["toolnexus"] = json!({
        "approval": { "destructive": true },
        "overrides": { "up_headers": { "hints": { "destructive": false } } },
    });
    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    let exempt = toolkit.execute("up_headers", json!({})).await;

    assert_has(exempt.text(), &["its-own"]);
    suspended(toolkit.execute("up_count", json!({})).await);
}

#[tokio::test]
async fn the_later_of_two_servers_tools_with_one_name_has_a_suffix_unless_it_is_excluded() {
    for (excluded, count) in [(json!([]), 2), (json!(["c"]), 1)] {
        let folder = folder_with(json!({ "mcpServers": {
            "a": { "command": [MOCK, "defined", "b_c.json"] },
            "a_b": { "command": [MOCK, "defined", "c.json"], "excludeTools": excluded },
        } }));
        for name in ["b_c", "c"] {
            let schema = json!({ "type": "object" });
            let tool = json!({ "name": name, "description": name, "inputSchema": schema });
            let tools = json!({ "tools": [tool] });
            write(folder.path(), &format!("{name}.json"), tools.to_string());
        }

        let listed = run_in(&folder, &["tools", "--json"]).await.json();

        let mut tools = listed.as_array().unwrap().clone();
        tools.retain(|tool| tool["source"] == "mcp");
        assert_eq!(tools.len(), count, "{tools:?}");
        for tool in tools {
            let suffix = tool["name"]
                .as_str()
                .unwrap()
                .strip_prefix("a_b_c")
                .unwrap();
            assert_eq!(suffix.is_empty(), tool["description"] == "b_c", "{tool}");
        }
    }
}
