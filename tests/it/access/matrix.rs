//! Every route and method against no token, a bad one and another caller's, on a real process with
//! a database.

use reqwest::Method;
use toolnexus::a2a::{Client, SendOptions, Webhook};
use toolnexus::{Message, Peer, Value, json};

use crate::a2a::task;
use crate::mcp::{legacy, modern, result};
use crate::support::{closed_port, http, listening, program, spawn, write};

const SECRET: &str = "private-words";

/// The status, and all of the response that comes within its first piece.
async fn send(request: reqwest::RequestBuilder, token: Option<&str>) -> (u16, String) {
    let mut response = token
        .into_iter()
        .fold(request, |request, token| request.bearer_auth(token))
        .send()
        .await
        .unwrap();
    let head = format!("{:?}", response.headers());
    (
        response.status().as_u16(),
        head + &String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap_or_default()),
    )
}

#[tokio::test]
async fn nothing_is_let_in_and_nothing_leaks() {
    // A model that repeats all it is sent shows any conversation that it is given.
    let parrot = async |body: String| {
        axum::Json(
            json!({ "choices": [{ "message": { "content": body }, "finish_reason": "stop" }] }),
        )
    };
    let (folder, model) = (
        tempfile::tempdir().unwrap(),
        spawn(axum::Router::new().fallback(parrot)).await,
    );
    let settings = json!({
        "auth": { "tokens": { "ann": "ann-token", "bob": "bob-token" } }, "store": "sqlite:tasks.db",
        "llm": { "baseUrl": model, "model": "m" }, "push": { "allowPrivateUrls": true },
    });
    write(
        folder.path(),
        "mcp.json",
        json!({ "toolnexus": settings }).to_string(),
    );
    let (_child, url, _log) = listening(&mut program(folder.path(), &[])).await;
    let connect = async |path: &str, name: &str| {
        Client::connect(
            Peer::new(format!("{url}/a2a/{path}"))
                .header("Authorization", format!("Bearer {name}-token")),
        )
        .await
        .unwrap()
    };

    let (bridge, delete) = (
        connect("tools", "ann").await,
        json!({ "tool": "delete", "arguments": { "id": SECRET } }),
    );
    let webhook = Webhook::new(closed_port()).with_id("w").with_token(SECRET);
    let asked = task(
        bridge
            .send_with(
                Message::user(delete).in_context("c"),
                SendOptions::new().webhook(webhook.clone()),
            )
            .await,
    );
    connect("clerk", "ann")
        .await
        .send(Message::user(SECRET).in_context("c"))
        .await
        .unwrap();
    let able = |method: &str, mut params: Value| {
        params["_meta"]["capabilities"] =
            json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        modern(&url, method, params)
    };
    let mcp_task = result(
        able(
            "tools/call",
            json!({ "name": "peek", "arguments": { "job": SECRET } }),
        )
        .bearer_auth("ann-token"),
    )
    .await["taskId"]
        .take();
    let state = result(able("tools/call", json!({ "name": "enrol" })).bearer_auth("ann-token"))
        .await["requestState"]
        .take();
    let opened = legacy(&url, "initialize", json!({}))
        .bearer_auth("ann-token")
        .send()
        .await
        .unwrap();
    let session = &opened.headers()["mcp-session-id"];

    // The requests for something of Ann's, and those for things that any caller has their own of.
    let (mut hers, mut anyones, id) = (Vec::new(), Vec::new(), &asked.id);
    let (base, hook) = (
        format!("{url}/a2a/tools"),
        json!({ "id": "w", "url": closed_port() }),
    );
    let answer = json!({ "message": Message::user("yes").in_task(id) });
    let old_answer = json!({ "message": { "role": "user", "messageId": "m", "taskId": id, "parts": [{ "kind": "text", "text": "yes" }] } });
    let rpc = |to: &str, version: &str, method: &str, params: &Value| {
        http()
            .post(to)
            .header("a2a-version", version)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    };
    let (by_id, by_task) = (
        json!({ "id": id, "pushNotificationConfigId": "w" }),
        json!({ "taskId": id, "id": "w", "url": hook["url"] }),
    );
    for (version, methods, params) in [
        ("1.0", "SendMessage SendStreamingMessage", &answer),
        ("1.0", "GetTask CancelTask SubscribeToTask", &by_id),
        (
            "1.0",
            "CreateTaskPushNotificationConfig GetTaskPushNotificationConfig ListTaskPushNotificationConfigs DeleteTaskPushNotificationConfig",
            &by_task,
        ),
        (
            "0.3",
            "message/send message/stream SendMessage",
            &old_answer,
        ),
        (
            "0.3",
            "tasks/get GetTask tasks/cancel tasks/resubscribe tasks/pushNotificationConfig/get tasks/pushNotificationConfig/list tasks/pushNotificationConfig/delete",
            &by_id,
        ),
        (
            "0.3",
            "tasks/pushNotificationConfig/set",
            &json!({ "taskId": id, "pushNotificationConfig": hook }),
        ),
    ] {
        hers.extend(
            methods
                .split(' ')
                .map(|method| rpc(&base, version, method, params)),
        );
    }
    for (method, path, body) in [
        (Method::POST, "message:send", &answer),
        (Method::POST, "message:stream", &answer),
        (Method::GET, "tasks/ID", &hook),
        (Method::POST, "tasks/ID:cancel", &by_id),
        (Method::GET, "tasks/ID:subscribe", &by_id),
        (Method::POST, "tasks/ID:subscribe", &by_id),
        (Method::POST, "tasks/ID/pushNotificationConfigs", &hook),
        (Method::GET, "tasks/ID/pushNotificationConfigs", &hook),
        (Method::GET, "tasks/ID/pushNotificationConfigs/w", &hook),
        (Method::DELETE, "tasks/ID/pushNotificationConfigs/w", &hook),
    ] {
        hers.push(
            http()
                .request(method, format!("{base}/{}", path.replace("ID", id)))
                .header("a2a-version", "1.0")
                .json(body),
        );
    }
    hers.extend(
        ["tasks/get", "tasks/update", "tasks/cancel"]
            .map(|method| able(method, json!({ "taskId": mcp_task, "inputResponses": {} }))),
    );
    hers.push(able(
        "tools/call",
        json!({ "name": "enrol", "requestState": state }),
    ));
    hers.push(legacy(&url, "ping", json!({})).header("mcp-session-id", session));
    hers.extend([Method::GET, Method::DELETE].map(|method| {
        http()
            .request(method, format!("{url}/mcp"))
            .header("mcp-session-id", session)
    }));

    anyones.push(rpc(
        &format!("{url}/a2a/clerk"),
        "1.0",
        "SendMessage",
        &json!({ "message": Message::user("what did I say?").in_context("c") }),
    ));
    anyones.extend(
        ["ListTasks", "GetExtendedAgentCard"]
            .map(|method| rpc(&base, "1.0", method, &json!({ "contextId": "c" }))),
    );
    anyones.push(rpc(
        &format!("{url}/"),
        "0.3",
        "agent/getAuthenticatedExtendedCard",
        &json!({}),
    ));
    let paths = [
        "a2a",
        "a2a/",
        "metrics",
        "mcp/sse",
        "a2a/tools/tasks?contextId=c",
        "a2a/tools/agent-card.json",
        "a2a/echo/extendedAgentCard",
        "a2a/none/agent-card.json",
    ];
    anyones.extend(paths.map(|path| http().get(format!("{url}/{path}"))));
    anyones.extend(
        ["mcp/", "mcp/sse?session=1"]
            .map(|path| http().post(format!("{url}/{path}")).json(&json!([]))),
    );
    let methods = "server/discover tools/list tools/call prompts/list prompts/get resources/list resources/templates/list resources/read \
                   completion/complete skills/list skills/get resources/directory/read subscriptions/listen";
    anyones.extend(methods.split(' ').map(|method| able(method, json!({}))));
    anyones.extend(
        [
            "initialize",
            "ping",
            "tools/list",
            "logging/setLevel",
            "resources/subscribe",
        ]
        .map(|method| legacy(&url, method, json!({}))),
    );

    for (is_hers, request) in hers
        .iter()
        .map(|request| (true, request))
        .chain(anyones.iter().map(|request| (false, request)))
    {
        for token in [None, Some("eve-token"), Some("bob-token")] {
            let (status, response) = send(request.try_clone().unwrap(), token).await;
            let case = format!("{request:?} with {token:?}: {status} {response}");
            assert_eq!(status == 401, token != Some("bob-token"), "{case}");
            assert!(
                !response.contains(SECRET) && (is_hers || !response.contains(id)),
                "{case}"
            );
            let is_not_found = [
                "there is no task",
                "was not issued",
                "the session is unknown",
            ]
            .iter()
            .any(|words| response.contains(words));
            assert!(status == 401 || !is_hers || is_not_found, "{case}");
        }
    }
    assert_eq!(
        (
            bridge.task(id).await.unwrap(),
            bridge.webhooks(id).await.unwrap()[0].url()
        ),
        (asked.clone(), webhook.url())
    );
    assert!(
        send(anyones.remove(0), Some("ann-token"))
            .await
            .1
            .contains(SECRET),
        "the model does repeat her conversation to her"
    );

    for path in [
        "healthz",
        "readyz",
        ".well-known/agent-card.json",
        "a2a/clerk/agent-card.json",
    ] {
        assert_eq!(send(http().get(format!("{url}/{path}")), None).await.0, 200);
    }
}
