//! Tools over MCP, in the old revisions and the new.

use std::sync::{Arc, Mutex};

use futures_util::StreamExt as _;
use toolnexus::testing::McpClient;
use toolnexus::{App, Context, Filter, McpProfile, Value, json};

use super::{call, initialize, legacy, modern, result, text_of};
use crate::support::{
    assert_has, both, builder, events, http, reply, serve, soon, suspended, tokens,
};
use crate::toolkit::mirror;

#[tokio::test]
async fn each_revision_is_greeted_in_its_own_way() {
    let server = serve(both(builder())).await;
    for (asked, given) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("1999-01-01", "2025-11-25"),
    ] {
        assert_eq!(
            result(legacy(
                server.url(),
                "initialize",
                json!({ "protocolVersion": asked })
            ))
            .await["protocolVersion"],
            given
        );
    }
    assert_eq!(
        result(legacy(server.url(), "initialize", json!({}))).await["serverInfo"]["name"],
        "toolnexus"
    );
    let discovered = result(modern(server.url(), "server/discover", json!({}))).await;
    assert_eq!(
        [
            &discovered["supportedVersions"][0],
            &discovered["resultType"]
        ],
        ["2026-07-28", "complete"]
    );
}

#[tokio::test]
async fn results_and_error_results_have_their_shape() {
    let server = serve(both(builder())).await;
    let old = result(legacy(
        server.url(),
        "tools/call",
        json!({ "name": "add", "arguments": { "a": 2, "b": 3 } }),
    ))
    .await;
    assert_eq!(
        old,
        json!({ "content": [{ "type": "text", "text": "5" }], "isError": false })
    );
    assert_eq!(
        call(server.url(), "flip", json!({ "point": { "x": 1, "y": 2 } })).await["structuredContent"],
        json!({ "x": 2, "y": 1 })
    );
    for (name, arguments, cause) in [
        ("add", json!({ "a": "two" }), "argument `a`"),
        ("explode", json!({}), "boom"),
        (
            "delete",
            json!({ "id": "7" }),
            "does not support elicitation",
        ),
    ] {
        let failed = call(server.url(), name, arguments).await;
        assert_eq!(failed["isError"], true);
        assert_has(text_of(&failed), &[cause]);
    }
}

#[tokio::test]
async fn bad_requests_get_the_protocols_own_errors() {
    let server = serve(both(builder())).await;
    let (url, add) = (server.url(), json!({ "name": "add" }));
    let raw = |body: &'static str| http().post(format!("{url}/mcp")).body(body);
    let mut renamed = modern(url, "tools/call", add.clone()).build().unwrap();
    renamed
        .headers_mut()
        .insert("mcp-name", "flip".parse().unwrap());
    for (request, status, code, cause) in [
        (raw("{"), 400, -32700, "invalid JSON"),
        (
            raw(r#"{"id": 1, "method": "ping"}"#),
            400,
            -32600,
            "`jsonrpc`",
        ),
        (
            legacy(url, "tools/call", json!({ "name": "ad" })),
            200,
            -32602,
            "did you mean `add`",
        ),
        (
            legacy(url, "tools/call", json!({ "name": 7 })),
            400,
            -32602,
            "`name`",
        ),
        (legacy(url, "nonsense", json!({})), 200, -32601, "nonsense"),
        (modern(url, "ping", json!({})), 404, -32601, "ping"),
        (
            reqwest::RequestBuilder::from_parts(http(), renamed),
            400,
            -32020,
            "mcp-name",
        ),
        (
            legacy(url, "tools/call", add.clone()).header("mcp-protocol-version", "2030-01-01"),
            400,
            -32022,
            "2030-01-01",
        ),
        (
            legacy(url, "tools/call", add).header("mcp-session-id", "gone"),
            404,
            -32600,
            "`initialize` again",
        ),
    ] {
        let (got, body) = reply(request).await;
        assert_eq!(
            (got, &body["error"]["code"]),
            (status, &json!(code)),
            "{body}"
        );
        assert_has(&body["error"]["message"], &[cause]);
    }
}

#[tokio::test]
async fn the_profile_and_the_config_name_and_narrow_the_server() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let profile = McpProfile::new()
        .name("mine")
        .version("9")
        .tools(Filter::all().except(["flip"]));
    let profile = profile.on_call(move |call| {
        seen.lock()
            .unwrap()
            .push(format!("{} {}", call.name, call.outcome.is_error()))
    });
    let server = serve(
        App::new(
            builder()
                .config(json!({ "mcpServer": { "name": "gateway", "tools": ["add", "flip"] } })),
        )
        .mcp(profile),
    )
    .await;
    assert_eq!(
        result(legacy(server.url(), "initialize", json!({}))).await["serverInfo"],
        json!({ "name": "gateway", "version": "9" })
    );
    let listed = result(modern(server.url(), "tools/list", json!({}))).await;
    assert_eq!(
        (
            listed["tools"].as_array().unwrap().len(),
            &listed["tools"][0]["annotations"]
        ),
        (1, &json!({ "readOnlyHint": true }))
    );
    assert_eq!(
        reply(legacy(
            server.url(),
            "tools/call",
            json!({ "name": "flip" })
        ))
        .await
        .1["error"]["code"],
        -32602
    );
    call(server.url(), "add", json!({})).await;
    assert_eq!(*calls.lock().unwrap(), ["add true"]);
}

#[tokio::test]
async fn request_state_is_good_once_for_one_caller_and_one_call() {
    let server = serve(both(builder()).authenticate(tokens())).await;
    let delete = |id: &str, token: &str, mut params: Value| {
        (params["name"], params["arguments"], params["_meta"]) = (
            "delete".into(),
            json!({ "id": id }),
            json!({ "capabilities": { "elicitation": {} } }),
        );
        modern(server.url(), "tools/call", params).bearer_auth(token)
    };
    let asked = result(delete("7", "ann-token", json!({}))).await;
    let (key, question) = asked["inputRequests"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    assert_eq!(
        [&asked["resultType"], &question["params"]["message"]],
        ["input_required", "Delete 7?"]
    );
    let state = asked["requestState"].as_str().unwrap();
    let answer = |state: &str| json!({ "requestState": state, "inputResponses": { key: { "action": "accept" } } });
    let tampered = format!(
        "{}{}",
        if state.starts_with('A') { 'B' } else { 'A' },
        &state[1..]
    );
    for request in [
        delete("8", "ann-token", answer(state)),
        delete("7", "bob-token", answer(state)),
        delete("7", "ann-token", answer(&tampered)),
    ] {
        assert_has(
            &reply(request).await.1["error"]["message"],
            &["was not issued"],
        );
    }
    assert_eq!(
        text_of(&result(delete("7", "ann-token", answer(state))).await),
        "deleted 7"
    );
    assert_has(
        &reply(delete("7", "ann-token", answer(state))).await.1["error"]["message"],
        &["used already"],
    );
}

#[tokio::test(start_paused = true)]
async fn request_state_expires() {
    let service = both(builder()).build().await.unwrap();
    let (client, arguments) = (McpClient::new(&service), json!({ "id": "7" }));
    let mut suspension = suspended(client.call("delete", arguments.clone()).await);
    suspension.answer(suspension.request().approve()).unwrap();
    tokio::time::advance(std::time::Duration::from_secs(16 * 60)).await;
    assert_has(
        client
            .call_with("delete", arguments, Context::default().resuming(suspension))
            .await
            .text(),
        &["has expired"],
    );
}

#[tokio::test]
async fn an_old_client_is_asked_by_elicitation() {
    let server = serve(both(builder())).await;
    let session = initialize(server.url(), json!({ "elicitation": {} })).await;
    let mut stream = events(
        legacy(server.url(), "tools/call", json!({ "name": "enrol" }))
            .header("mcp-session-id", &session)
            .send()
            .await
            .unwrap(),
    );
    for (message, kind, value) in [
        ("Name?", "string", json!("Ann")),
        ("Age?", "integer", json!(41)),
    ] {
        let question = soon(stream.next()).await.unwrap();
        assert_eq!(
            [
                &question["params"]["message"],
                &question["params"]["requestedSchema"]["properties"]["value"]["type"]
            ],
            [message, kind]
        );
        let answer = json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "accept", "content": { "value": value } } });
        assert_eq!(
            reply(
                http()
                    .post(format!("{}/mcp", server.url()))
                    .header("mcp-session-id", &session)
                    .json(&answer)
            )
            .await
            .0,
            202
        );
    }
    assert_eq!(
        text_of(&soon(stream.next()).await.unwrap()["result"]),
        "Ann is 41"
    );
}

#[tokio::test]
async fn progress_is_streamed_and_an_old_client_cancels_by_notification() {
    let server = serve(both(builder())).await;
    let session = initialize(server.url(), json!({})).await;
    let hang = legacy(
        server.url(),
        "tools/call",
        json!({ "name": "hang", "_meta": { "progressToken": "p" } }),
    );
    let mut stream = events(
        hang.header("mcp-session-id", &session)
            .send()
            .await
            .unwrap(),
    );
    assert_eq!(
        soon(stream.next()).await.unwrap()["params"],
        json!({ "progressToken": "p", "progress": 1, "total": 2, "message": "halfway" })
    );
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    http()
        .post(format!("{}/mcp", server.url()))
        .header("mcp-session-id", &session)
        .json(&cancel)
        .send()
        .await
        .unwrap();
    assert_has(
        text_of(&soon(stream.next()).await.unwrap()["result"]),
        &["cancelled"],
    );
}

#[tokio::test]
async fn clients_old_and_new_hear_of_a_changed_list() {
    let server = serve(both(builder())).await;
    let session = initialize(server.url(), json!({})).await;
    let mut old = events(
        http()
            .get(format!("{}/mcp", server.url()))
            .header("mcp-session-id", session)
            .send()
            .await
            .unwrap(),
    );
    let mut new = events(
        modern(
            server.url(),
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        )
        .send()
        .await
        .unwrap(),
    );
    assert_eq!(
        soon(new.next()).await.unwrap()["method"],
        "notifications/subscriptions/acknowledged"
    );
    server
        .service()
        .toolkit()
        .register(mirror("late", json!({})))
        .unwrap();
    for heard in [soon(old.next()).await, soon(new.next()).await] {
        assert_eq!(heard.unwrap()["method"], "notifications/tools/list_changed");
    }
    soon(server.stop()).await;
}
