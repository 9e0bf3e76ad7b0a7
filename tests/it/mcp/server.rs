//! The server's handshake, results, errors and profile, in the legacy and modern revisions.

use std::sync::{Arc, Mutex};

use reqwest::RequestBuilder;
use toolnexus::{App, Filter, McpProfile, Server, json};

use super::requests::{call, error, legacy, modern, result, text_of};
use crate::support::{assert_has, builder, http, mcp_and_a2a, reply, serve};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const HEADER_MISMATCH: i64 = -32020;
const UNSUPPORTED_REVISION: i64 = -32022;

#[tokio::test]
async fn initialize_agrees_to_a_known_revision_and_otherwise_offers_the_last_legacy_one() {
    let server = serve(mcp_and_a2a(builder())).await;

    for (requested, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("1999-01-01", "2025-11-25"),
    ] {
        let params = json!({ "protocolVersion": requested });
        let initialized = result(legacy(server.url(), "initialize", params)).await;

        assert_eq!(initialized["protocolVersion"], agreed, "{requested}");
    }
}

#[tokio::test]
async fn the_default_name_of_a_server_is_toolnexus() {
    let server = serve(mcp_and_a2a(builder())).await;

    let initialized = result(legacy(server.url(), "initialize", json!({}))).await;

    assert_eq!(initialized["serverInfo"]["name"], "toolnexus");
}

#[tokio::test]
async fn discovery_offers_the_modern_revision_first() {
    let server = serve(mcp_and_a2a(builder())).await;

    let discovered = result(modern(server.url(), "server/discover", json!({}))).await;

    assert_eq!(discovered["supportedVersions"][0], "2026-07-28");
    assert_eq!(discovered["resultType"], "complete");
}

#[tokio::test]
async fn a_number_is_returned_as_text_content() {
    let server = serve(mcp_and_a2a(builder())).await;

    let params = json!({ "name": "add", "arguments": { "a": 2, "b": 3 } });
    let sum = result(legacy(server.url(), "tools/call", params)).await;

    let expected = json!({ "content": [{ "type": "text", "text": "5" }], "isError": false });
    assert_eq!(sum, expected);
}

#[tokio::test]
async fn a_struct_is_returned_as_structured_content() {
    let server = serve(mcp_and_a2a(builder())).await;

    let flipped = call(server.url(), "flip", json!({ "point": { "x": 1, "y": 2 } })).await;

    assert_eq!(flipped["structuredContent"], json!({ "x": 2, "y": 1 }));
}

#[tokio::test]
async fn a_failed_call_is_an_error_result_that_gives_the_cause() {
    let server = serve(mcp_and_a2a(builder())).await;

    for (tool, arguments, cause) in [
        ("add", json!({ "a": "two" }), "argument `a`"),
        ("explode", json!({}), "boom"),
        (
            "delete",
            json!({ "id": "7" }),
            "does not support elicitation",
        ),
    ] {
        let failed = call(server.url(), tool, arguments).await;

        assert_eq!(failed["isError"], true, "{tool}");
        assert_has(text_of(&failed), &[cause]);
    }
}

/// A request that the server must refuse, and how.
struct BadRequest {
    request: RequestBuilder,
    http_status: u16,
    code: i64,
    message_has: &'static str,
}

#[tokio::test]
async fn bad_requests_get_the_protocols_own_errors() {
    let server = serve(mcp_and_a2a(builder())).await;
    let url = server.url();
    let post_raw = |body: &'static str| http().post(format!("{url}/mcp")).body(body);
    let call_add = || legacy(url, "tools/call", json!({ "name": "add" }));

    // The body of this request names `add`, but its header names `flip`.
    let modern_add = modern(url, "tools/call", json!({ "name": "add" }));
    let mut mismatched = modern_add.build().unwrap();
    let headers = mismatched.headers_mut();
    headers.insert("mcp-name", "flip".parse().unwrap());

    let cases = [
        BadRequest {
            request: post_raw("{"),
            http_status: 400,
            code: PARSE_ERROR,
            message_has: "invalid JSON",
        },
        BadRequest {
            request: post_raw(r#"{"id": 1, "method": "ping"}"#),
            http_status: 400,
            code: INVALID_REQUEST,
            message_has: "`jsonrpc`",
        },
        BadRequest {
            request: legacy(url, "tools/call", json!({ "name": "ad" })),
            http_status: 200,
            code: INVALID_PARAMS,
            message_has: "did you mean `add`",
        },
        BadRequest {
            request: legacy(url, "tools/call", json!({ "name": 7 })),
            http_status: 400,
            code: INVALID_PARAMS,
            message_has: "`name`",
        },
        BadRequest {
            request: legacy(url, "nonsense", json!({})),
            http_status: 200,
            code: METHOD_NOT_FOUND,
            message_has: "nonsense",
        },
        BadRequest {
            request: modern(url, "ping", json!({})),
            http_status: 404,
            code: METHOD_NOT_FOUND,
            message_has: "ping",
        },
        BadRequest {
            request: RequestBuilder::from_parts(http(), mismatched),
            http_status: 400,
            code: HEADER_MISMATCH,
            message_has: "mcp-name",
        },
        BadRequest {
            request: call_add().header("mcp-protocol-version", "2030-01-01"),
            http_status: 400,
            code: UNSUPPORTED_REVISION,
            message_has: "2030-01-01",
        },
        BadRequest {
            request: call_add().header("mcp-session-id", "gone"),
            http_status: 404,
            code: INVALID_REQUEST,
            message_has: "`initialize` again",
        },
    ];
    for case in cases {
        let (status, body) = reply(case.request).await;

        assert_eq!(status, case.http_status, "{body}");
        assert_eq!(body["error"]["code"], case.code, "{body}");
        assert_has(&body["error"]["message"], &[case.message_has]);
    }
}

/// Serves the usual tools with a profile and a config that both name and narrow the server.
async fn serve_with_profile_and_config() -> Server {
    let profile = McpProfile::new()
        .name("mine")
        .version("9")
        .tools(Filter::all().except(["flip"]));
    let config = json!({ "mcpServer": { "name": "gateway", "tools": ["add", "flip"] } });
    serve(App::new(builder().config(config)).mcp(profile)).await
}

#[tokio::test]
async fn the_config_overrides_the_profiles_name_and_keeps_its_version() {
    let server = serve_with_profile_and_config().await;

    let initialized = result(legacy(server.url(), "initialize", json!({}))).await;

    let expected = json!({ "name": "gateway", "version": "9" });
    assert_eq!(initialized["serverInfo"], expected);
}

#[tokio::test]
async fn a_tool_is_served_only_if_both_the_profile_and_the_config_allow_it() {
    let server = serve_with_profile_and_config().await;

    let listed = result(modern(server.url(), "tools/list", json!({}))).await;
    let tools = listed["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 1);
    assert_eq!(tools[0]["annotations"], json!({ "readOnlyHint": true }));

    let call_flip = legacy(server.url(), "tools/call", json!({ "name": "flip" }));
    assert_eq!(error(call_flip).await["code"], INVALID_PARAMS);
}

#[tokio::test]
async fn on_call_sees_a_failed_call_but_not_one_of_a_hidden_tool() {
    #[derive(Debug, PartialEq)]
    struct Call {
        tool: String,
        failed: bool,
    }

    let calls = Arc::new(Mutex::new(Vec::new()));
    let recorded = calls.clone();
    let profile = McpProfile::new()
        .tools(Filter::all().except(["flip"]))
        .on_call(move |event| {
            recorded.lock().unwrap().push(Call {
                tool: event.name.to_owned(),
                failed: event.outcome.is_error(),
            });
        });
    let server = serve(App::new(builder()).mcp(profile)).await;

    let call_flip = legacy(server.url(), "tools/call", json!({ "name": "flip" }));
    error(call_flip).await;
    // This call fails for lack of arguments.
    call(server.url(), "add", json!({})).await;

    let expected = Call {
        tool: "add".to_owned(),
        failed: true,
    };
    assert_eq!(*calls.lock().unwrap(), [expected]);
}
