//! The server's exact JSON, with no client of ours in between.

use futures_util::StreamExt as _;
use toolnexus::a2a::Extension;
use toolnexus::{A2aProfile, Server, Value, json};

use super::Stage;
use crate::support::{assert_has, builder, events, http, reply, serve, tokens, until};

fn rpc(server: &Server, version: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    let request = http()
        .post(format!("{}/a2a/actor", server.url()))
        .json(&json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params }));
    if version.is_empty() {
        request
    } else {
        request.header("A2A-Version", version)
    }
}

fn current(id: &str) -> Value {
    json!({ "message": { "role": "ROLE_USER", "messageId": id, "parts": [{ "text": "hi" }] } })
}

fn legacy(id: &str) -> Value {
    json!({ "message": { "role": "user", "messageId": id, "parts": [{ "kind": "text", "text": "hi" }] } })
}

#[tokio::test]
async fn each_dialect_has_its_own_shape() {
    let server = Stage::new().serve().await;
    let task = reply(rpc(&server, "1.0", "SendMessage", current("1")))
        .await
        .1["result"]["task"]
        .take();
    assert_eq!(
        (&task["status"]["state"], &task["artifacts"][0]["parts"]),
        (
            &json!("TASK_STATE_COMPLETED"),
            &json!([{ "text": "echo: hi" }])
        )
    );

    let task = reply(rpc(&server, "", "message/send", legacy("2"))).await.1["result"].take();
    assert_eq!(
        [
            &task["kind"],
            &task["status"]["state"],
            &task["history"][0]["role"],
            &task["history"][0]["kind"]
        ],
        ["task", "completed", "user", "message"]
    );
    let stream = events(
        rpc(&server, "0.3", "message/stream", legacy("3"))
            .send()
            .await
            .unwrap(),
    );
    let kinds: Vec<_> = stream
        .map(|event| format!("{} {}", event["result"]["kind"], event["result"]["final"]))
        .collect()
        .await;
    assert_eq!(
        kinds,
        [
            r#""task" null"#,
            r#""status-update" false"#,
            r#""artifact-update" null"#,
            r#""status-update" true"#
        ]
    );

    let task = reply(rpc(&server, "", "SendMessage", legacy("4"))).await.1["result"].take();
    assert_eq!(task["status"]["state"], "submitted");
    let get = async || {
        reply(rpc(&server, "", "GetTask", json!({ "id": task["id"] })))
            .await
            .1["result"]
            .take()
    };
    until(async || get().await["status"]["state"] == "completed").await;
    assert_eq!(
        get().await["artifacts"][0]["parts"],
        json!([{ "kind": "text", "text": "echo: hi" }])
    );
}

#[tokio::test]
async fn a_request_that_fits_no_dialect_or_is_malformed_gets_its_code_and_its_cause() {
    let server = Stage::new().serve().await;
    let message = |members: Value| json!({ "message": members });
    for (version, method, params, code, cause) in [
        ("2.0", "SendMessage", current("1"), -32009, "`2.0`"),
        ("1.0", "message/send", legacy("1"), -32009, "0.3"),
        ("", "SendMessage", current("1"), -32009, "A2A-Version"),
        ("0.3", "ListTasks", json!({}), -32009, "A2A-Version"),
        ("1.0", "Nonsense", json!({}), -32601, "Nonsense"),
        ("", "tasks/nonsense", json!({}), -32601, "nonsense"),
        ("", "GetTask", json!({ "id": "x" }), -32001, "`x`"),
        ("1.0", "GetTask", json!({}), -32602, "`id`"),
        (
            "1.0",
            "GetTask",
            json!({ "id": "x", "historyLength": -1 }),
            -32602,
            "historyLength",
        ),
        ("1.0", "GetTask", json!([]), -32602, "object"),
        ("1.0", "SendMessage", json!({}), -32602, "`message`"),
        ("1.0", "SendMessage", current(""), -32602, "messageId"),
        (
            "1.0",
            "SendMessage",
            message(json!({ "role": "ROLE_USER", "messageId": "1", "parts": [] })),
            -32602,
            "parts",
        ),
        (
            "1.0",
            "SendMessage",
            message(json!({ "role": "ROLE_USER", "messageId": "1", "parts": [{ "raw": "?" }] })),
            -32602,
            "base64",
        ),
        (
            "",
            "message/send",
            message(json!({ "role": 1, "parts": [7] })),
            -32602,
            "message.role",
        ),
        (
            "",
            "message/send",
            json!({ "message": [], "configuration": { "pushNotificationConfig": 1 } }),
            -32602,
            "message",
        ),
        (
            "1.0",
            "GetExtendedAgentCard",
            json!({}),
            -32007,
            "no extended card",
        ),
    ] {
        let (status, body) = reply(rpc(&server, version, method, params)).await;
        assert_eq!(
            (status, &body["id"], &body["error"]["code"]),
            (200, &json!("1"), &json!(code)),
            "{body}"
        );
        assert_has(&body["error"]["message"], &[cause]);
    }
    let by_query = http()
        .post(format!("{}/?A2A-Version=1.0", server.url()))
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ListTasks" }));
    assert_eq!(
        reply(by_query).await.1["result"],
        json!({ "tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0 })
    );
    assert_eq!(
        reply(http().post(server.url()).body("{")).await.1["error"]["code"],
        -32700
    );
}

#[tokio::test]
async fn rest_errors_have_their_status_and_reason() {
    let server = Stage::new().serve().await;
    let request = |method: &str, path: &str| {
        http().request(
            method.parse().unwrap(),
            format!("{}/a2a/actor/{path}", server.url()),
        )
    };
    let id = reply(request("POST", "message:send").json(&current("1")))
        .await
        .1["task"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for (request, status, reason) in [
        (request("GET", "tasks/none"), 404, "TASK_NOT_FOUND"),
        (
            request("POST", &format!("tasks/{id}:cancel")),
            400,
            "TASK_NOT_CANCELABLE",
        ),
        (
            request("GET", &format!("tasks/{id}:subscribe")),
            400,
            "UNSUPPORTED_OPERATION",
        ),
        (request("GET", "tasks?pageSize=many"), 400, "INVALID_PARAMS"),
        (
            request("GET", "tasks").header("A2A-Version", "9"),
            400,
            "VERSION_NOT_SUPPORTED",
        ),
        (
            request("POST", "message:send")
                .header("content-type", "text/xml")
                .body("<a/>"),
            415,
            "CONTENT_TYPE_NOT_SUPPORTED",
        ),
        (request("GET", "message:send"), 405, "INVALID_REQUEST"),
        (request("POST", "tasks/x:explode"), 404, "METHOD_NOT_FOUND"),
    ] {
        let (got, body) = reply(request).await;
        assert_eq!(
            (
                got,
                &body["error"]["code"],
                &body["error"]["details"][0]["reason"]
            ),
            (status, &json!(status), &json!(reason))
        );
    }
}

#[tokio::test]
async fn one_card_serves_every_client_and_can_be_cached() {
    let server = serve(
        Stage::new()
            .app(builder(), A2aProfile::new())
            .authenticate(tokens()),
    )
    .await;
    let get = |path: &str| http().get(format!("{}{path}", server.url()));
    let (url, card) = (
        format!("{}/a2a/actor", server.url()),
        reply(get("/a2a/actor/agent-card.json")).await.1,
    );
    let interface = |binding, version| json!({ "url": url, "protocolBinding": binding, "protocolVersion": version });
    assert_eq!(
        card["supportedInterfaces"],
        json!([
            interface("JSONRPC", "1.0"),
            interface("HTTP+JSON", "1.0"),
            interface("JSONRPC", "0.3")
        ])
    );
    assert_eq!(
        [
            &card["url"],
            &card["protocolVersion"],
            &card["preferredTransport"]
        ],
        [&url, "0.3.0", "JSONRPC"]
    );
    assert_eq!(
        card["skills"],
        json!([{ "id": "act", "name": "act", "description": "Acts.", "tags": [] }])
    );
    assert_eq!(
        card["securitySchemes"]["bearer"],
        json!({ "type": "http", "scheme": "bearer", "httpAuthSecurityScheme": { "scheme": "bearer" } })
    );
    assert!(card["security"].is_array() && card["securityRequirements"].is_array());

    let response = get("/a2a/actor/.well-known/agent-card.json")
        .send()
        .await
        .unwrap();
    assert_has(
        response.headers()["cache-control"].to_str().unwrap(),
        &["max-age"],
    );
    assert_eq!(
        reply(
            get("/a2a/actor/agent-card.json").header("if-none-match", &response.headers()["etag"])
        )
        .await
        .0,
        304
    );

    let public = serve(
        Stage::new()
            .app(builder(), A2aProfile::new())
            .public_url("https://agents.example/v1/"),
    )
    .await;
    assert_eq!(
        reply(http().get(format!("{}/.well-known/agent-card.json", public.url())))
            .await
            .1["url"],
        "https://agents.example/v1/"
    );
}

#[tokio::test]
async fn extensions_and_media_types_are_checked() {
    let agent = Stage::new()
        .agent("Actor")
        .extension(Extension::required("urn:a"))
        .extension(Extension::optional("urn:b"))
        .input_modes(["text/*"]);
    let server = serve(toolnexus::App::new(builder()).a2a(A2aProfile::new().agent(agent))).await;
    let send = |part: Value| {
        rpc(
            &server,
            "1.0",
            "SendMessage",
            json!({ "message": { "role": "ROLE_USER", "messageId": "1", "parts": [part] } }),
        )
    };
    assert_eq!(
        reply(send(json!({ "text": "where" }))).await.1["error"]["code"],
        -32008
    );
    assert_eq!(
        reply(
            send(json!({ "raw": "", "mediaType": "image/png" })).header("A2A-Extensions", "urn:a")
        )
        .await
        .1["error"]["code"],
        -32005
    );
    let response = send(json!({ "text": "where" }))
        .header("A2A-Extensions", "urn:unknown, urn:a")
        .send()
        .await
        .unwrap();
    assert_eq!(response.headers()["a2a-extensions"], "urn:a");
    assert_has(response.text().await.unwrap(), &[r#"[\"urn:a\"]"#]);
    for way in super::FULL {
        let agent = toolnexus::a2a::Client::connect(
            super::peer(&server, "", way)
                .extension("urn:a")
                .extension("urn:b"),
        )
        .await
        .unwrap();
        assert_has(
            agent.send("where").await.unwrap().text(),
            &[r#"["urn:a", "urn:b"]"#],
        );
    }
}
