//! Every route and method against no token, an unknown one and another caller's, on a real process
//! with a database.

use axum::{Json, Router};
use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use tempfile::TempDir;
use tokio::process::Child;
use toolnexus::a2a::{SendOptions, Task, Webhook};
use toolnexus::{Message, Value, json};

use super::common::connect;
use crate::a2a::task;
use crate::mcp::{legacy, modern, result};
use crate::support::{closed_port, http, listening, program, reply, spawn, write};

/// Ann puts this text in everything that she stores, and no other caller may ever see it.
const SECRET: &str = "private-words";
const CONTEXT_ID: &str = "c";
const WEBHOOK_ID: &str = "w";

#[tokio::test]
async fn no_request_reaches_or_reveals_another_callers_data() {
    let server = ServerProcess::start().await;
    let url = &server.url;
    let ann = AnnsData::create(url).await;

    // Bob is told that what Ann owns does not exist.
    let mut requests = json_rpc_requests_for_task(url, &ann.task.id);
    requests.extend(rest_requests_for_task(url, &ann.task.id));
    requests.extend(mcp_requests_for_anns_data(url, &ann));
    for request in requests {
        let response = send_as_everyone_but_ann(&request, &[SECRET]).await;
        let is_not_found = response.contains("there is no task")
            || response.contains("was not issued")
            || response.contains("the session is unknown");
        assert!(is_not_found, "{request:?}: {response}");
    }

    // What any caller may ask for does not even reveal the id of Ann's task.
    for request in requests_open_to_any_caller(url) {
        send_as_everyone_but_ann(&request, &[SECRET, &ann.task.id]).await;
    }

    // Only a manager may decide Ann's approval, or even learn of it.
    for decision in [true, false] {
        let decide = http().post(format!("{url}/approvals/{}", ann.approval_id));
        let decide = decide.json(&json!({ "ok": decision }));
        let response = send_as_everyone_but_ann(&decide, &[SECRET]).await;
        assert!(response.contains("there is no approval"), "{response}");
    }
    let list = http().get(format!("{url}/approvals"));
    send_as_everyone_but_ann(&list, &[SECRET, &ann.approval_id]).await;
    assert_eq!(approval_for_mike(url).await["id"], ann.approval_id);

    // None of those requests changed Ann's task or its webhook.
    let bridge = connect(url, "tools", "ann-token").await.unwrap();
    assert_eq!(bridge.task(&ann.task.id).await.unwrap(), ann.task);
    let webhooks = bridge.webhooks(&ann.task.id).await.unwrap();
    assert_eq!(webhooks[0].url(), ann.webhook_url);

    // Ann does get her own conversation back, so a leak of it would have been seen.
    let response = send(ask_clerk_to_recall(url).bearer_auth("ann-token")).await;
    assert!(response.text.contains(SECRET), "{}", response.text);
}

#[tokio::test]
async fn an_approver_sees_the_request_and_nothing_else_of_its_task() {
    let server = ServerProcess::start().await;
    let url = &server.url;
    let ann = AnnsData::create(url).await;
    let task_id = &ann.approval_task_id;

    let mut requests = json_rpc_requests_for_task(url, task_id);
    requests.extend(rest_requests_for_task(url, task_id));
    for request in requests {
        let response = send(request.bearer_auth("mike-token")).await;
        assert!(
            response.text.contains("there is no task"),
            "{}",
            response.text
        );
    }
    assert!(!approval_for_mike(url).await.to_string().contains(task_id));
}

#[tokio::test]
async fn the_route_for_logins_does_nothing_for_a_state_that_it_did_not_give() {
    let server = ServerProcess::start().await;
    let callback = || http().get(format!("{}/toolnexus/login?code=c&state=s", server.url));

    for request in [
        callback(),
        callback().bearer_auth("eve-token"),
        callback().bearer_auth("bob-token"),
    ] {
        assert_eq!(send(request).await.status, 400);
    }
    assert_eq!(
        send(callback().header("host", "evil.example")).await.status,
        403
    );
}

#[tokio::test]
async fn probes_discovery_metadata_and_the_cards_of_fixed_agents_need_no_token() {
    let server = ServerProcess::start().await;
    for path in [
        "/healthz",
        "/readyz",
        "/.well-known/agent-card.json",
        "/a2a/clerk/agent-card.json",
        "/.well-known/oauth-protected-resource",
        "/.well-known/oauth-protected-resource/mcp",
    ] {
        let response = send(http().get(format!("{}{path}", server.url))).await;

        assert_eq!(response.status, 200, "{path}");
    }
}

/// The `fixture` program, with the callers Ann, Bob and Mike. It is killed when this is dropped.
struct ServerProcess {
    url: String,
    _child: Child,
    _folder: TempDir,
}

impl ServerProcess {
    async fn start() -> Self {
        // A model that repeats its whole request reveals any conversation that it is given.
        let repeat_request = async |body: String| {
            let choice = json!({ "message": { "content": body }, "finish_reason": "stop" });
            Json(json!({ "choices": [choice] }))
        };
        let model_url = spawn(Router::new().fallback(repeat_request)).await;

        let config = json!({
            "toolnexus": {
                "auth": {
                    "tokens": { "ann": "ann-token", "bob": "bob-token", "mike": "mike-token" },
                    "roles": { "manager": ["mike"] },
                    "jwt": { "issuer": closed_port(), "audience": "us" },
                },
                "approval": { "rules": [{ "tools": ["flip"], "by": { "roles": ["manager"] } }] },
                "store": "sqlite:tasks.db",
                "llm": { "baseUrl": model_url, "model": "m" },
                "push": { "allowPrivateUrls": true },
            },
        });
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "mcp.json", config.to_string());
        let (child, url, _log) = listening(&mut program(folder.path(), &[])).await;
        Self {
            url,
            _child: child,
            _folder: folder,
        }
    }
}

/// One of each thing that a caller can own. Ann also has a conversation with the agent `clerk`.
struct AnnsData {
    /// An A2A task that waits for an approval.
    task: Task,
    webhook_url: String,
    /// An approval that Mike must give, and the A2A task that waits for it.
    approval_id: String,
    approval_task_id: String,
    mcp_task_id: Value,
    /// The state with which an MCP call that asked a question is resumed.
    mcp_request_state: Value,
    mcp_session_id: HeaderValue,
}

impl AnnsData {
    async fn create(url: &str) -> Self {
        let bridge = connect(url, "tools", "ann-token").await.unwrap();
        let delete = json!({ "tool": "delete", "arguments": { "id": SECRET } });
        let message = Message::user(delete).in_context(CONTEXT_ID);
        let webhook_url = closed_port();
        let webhook = Webhook::new(&webhook_url)
            .with_id(WEBHOOK_ID)
            .with_token(SECRET);
        let options = SendOptions::new().webhook(webhook);
        let flip = Message::user(json!({ "tool": "flip", "arguments": { "note": SECRET } }));
        let approval_task_id = task(bridge.send(flip).await).id;
        let approval_id = approval_for_mike(url).await["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let task = task(bridge.send_with(message, options).await);

        let clerk = connect(url, "clerk", "ann-token").await.unwrap();
        let message = Message::user(SECRET).in_context(CONTEXT_ID);
        clerk.send(message).await.unwrap();

        let params = json!({ "name": "peek", "arguments": { "job": SECRET } });
        let call = mcp_with_capabilities(url, "tools/call", params);
        let mcp_task_id = result(call.bearer_auth("ann-token")).await["taskId"].take();

        let call = mcp_with_capabilities(url, "tools/call", json!({ "name": "enrol" }));
        let mcp_request_state = result(call.bearer_auth("ann-token")).await["requestState"].take();

        let initialize = legacy(url, "initialize", json!({})).bearer_auth("ann-token");
        let response = initialize.send().await.unwrap();
        let mcp_session_id = response.headers()["mcp-session-id"].clone();

        Self {
            task,
            webhook_url,
            approval_id,
            approval_task_id,
            mcp_task_id,
            mcp_request_state,
            mcp_session_id,
        }
    }
}

async fn approval_for_mike(url: &str) -> Value {
    let (_, mut page) = reply(
        http()
            .get(format!("{url}/approvals"))
            .bearer_auth("mike-token"),
    )
    .await;
    page["approvals"][0].take()
}

struct Response {
    status: u16,
    /// The headers and the first chunk of the body. A stream may never send the rest.
    text: String,
}

async fn send(request: RequestBuilder) -> Response {
    let mut response = request.send().await.unwrap();
    let first_chunk = response.chunk().await.unwrap().unwrap_or_default();
    let body = String::from_utf8_lossy(&first_chunk);
    Response {
        status: response.status().as_u16(),
        text: format!("{:?}{body}", response.headers()),
    }
}

/// Sends a request with no token, with an unknown token and with Bob's. Asserts that only Bob gets
/// past authentication and that nobody sees a `private` text, and returns Bob's response.
async fn send_as_everyone_but_ann(request: &RequestBuilder, private: &[&str]) -> String {
    let copy = || request.try_clone().unwrap();
    let anonymous = send(copy()).await;
    let unknown = send(copy().bearer_auth("eve-token")).await;
    let bob = send(copy().bearer_auth("bob-token")).await;

    assert_eq!(anonymous.status, 401, "{request:?}: {}", anonymous.text);
    assert_eq!(unknown.status, 401, "{request:?}: {}", unknown.text);
    assert_ne!(bob.status, 401, "{request:?}: {}", bob.text);
    for response in [&anonymous.text, &unknown.text, &bob.text] {
        for text in private {
            assert!(!response.contains(text), "{request:?}: {response}");
        }
    }
    bob.text
}

fn a2a_json_rpc(agent_url: &str, version: &str, method: &str, params: &Value) -> RequestBuilder {
    http()
        .post(agent_url)
        .header("a2a-version", version)
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

/// Builds the MCP request of a client that supports elicitation and tasks.
fn mcp_with_capabilities(url: &str, method: &str, mut params: Value) -> RequestBuilder {
    params["_meta"]["capabilities"] = json!({
        "elicitation": {},
        "extensions": { "io.modelcontextprotocol/tasks": {} },
    });
    modern(url, method, params)
}

fn json_rpc_requests_for_task(url: &str, task_id: &str) -> Vec<RequestBuilder> {
    let bridge_url = format!("{url}/a2a/tools");
    let v1 = |method: &str, params: &Value| a2a_json_rpc(&bridge_url, "1.0", method, params);
    let v03 = |method: &str, params: &Value| a2a_json_rpc(&bridge_url, "0.3", method, params);

    let ids = json!({ "id": task_id, "pushNotificationConfigId": WEBHOOK_ID });
    let v1_answer = json!({ "message": Message::user("yes").in_task(task_id) });
    let v1_webhook = json!({ "taskId": task_id, "id": WEBHOOK_ID, "url": closed_port() });
    let v03_answer = json!({
        "message": {
            "role": "user",
            "messageId": "m",
            "taskId": task_id,
            "parts": [{ "kind": "text", "text": "yes" }],
        },
    });
    let v03_webhook = json!({
        "taskId": task_id,
        "pushNotificationConfig": { "id": WEBHOOK_ID, "url": closed_port() },
    });

    vec![
        v1("SendMessage", &v1_answer),
        v1("SendStreamingMessage", &v1_answer),
        v1("GetTask", &ids),
        v1("CancelTask", &ids),
        v1("SubscribeToTask", &ids),
        v1("CreateTaskPushNotificationConfig", &v1_webhook),
        v1("GetTaskPushNotificationConfig", &v1_webhook),
        v1("ListTaskPushNotificationConfigs", &v1_webhook),
        v1("DeleteTaskPushNotificationConfig", &v1_webhook),
        v03("message/send", &v03_answer),
        v03("message/stream", &v03_answer),
        v03("tasks/get", &ids),
        v03("tasks/cancel", &ids),
        v03("tasks/resubscribe", &ids),
        v03("tasks/pushNotificationConfig/set", &v03_webhook),
        v03("tasks/pushNotificationConfig/get", &ids),
        v03("tasks/pushNotificationConfig/list", &ids),
        v03("tasks/pushNotificationConfig/delete", &ids),
        // These two are the methods of the hybrid dialect.
        v03("SendMessage", &v03_answer),
        v03("GetTask", &ids),
    ]
}

fn rest_requests_for_task(url: &str, task_id: &str) -> Vec<RequestBuilder> {
    let bridge_url = format!("{url}/a2a/tools");
    let task_url = format!("{bridge_url}/tasks/{task_id}");
    let webhooks_url = format!("{task_url}/pushNotificationConfigs");
    let webhook_url = format!("{webhooks_url}/{WEBHOOK_ID}");

    let answer = json!({ "message": Message::user("yes").in_task(task_id) });
    let ids = json!({ "id": task_id, "pushNotificationConfigId": WEBHOOK_ID });
    let webhook = json!({ "id": WEBHOOK_ID, "url": closed_port() });

    let client = http();
    let requests = [
        (client.post(format!("{bridge_url}/message:send")), &answer),
        (client.post(format!("{bridge_url}/message:stream")), &answer),
        (client.get(&task_url), &webhook),
        (client.post(format!("{task_url}:cancel")), &ids),
        (client.get(format!("{task_url}:subscribe")), &ids),
        (client.post(format!("{task_url}:subscribe")), &ids),
        (client.post(&webhooks_url), &webhook),
        (client.get(&webhooks_url), &webhook),
        (client.get(&webhook_url), &webhook),
        (client.delete(&webhook_url), &webhook),
    ];
    requests
        .into_iter()
        .map(|(request, body)| request.header("a2a-version", "1.0").json(body))
        .collect()
}

fn mcp_requests_for_anns_data(url: &str, ann: &AnnsData) -> Vec<RequestBuilder> {
    let task = json!({ "taskId": ann.mcp_task_id, "inputResponses": {} });
    let resumed_call = json!({ "name": "enrol", "requestState": ann.mcp_request_state });
    let in_session =
        |request: RequestBuilder| request.header("mcp-session-id", &ann.mcp_session_id);
    vec![
        mcp_with_capabilities(url, "tasks/get", task.clone()),
        mcp_with_capabilities(url, "tasks/update", task.clone()),
        mcp_with_capabilities(url, "tasks/cancel", task),
        mcp_with_capabilities(url, "tools/call", resumed_call),
        in_session(legacy(url, "ping", json!({}))),
        in_session(http().get(format!("{url}/mcp"))),
        in_session(http().delete(format!("{url}/mcp"))),
    ]
}

/// Builds a message to the agent `clerk`, with the context id of Ann's conversation.
fn ask_clerk_to_recall(url: &str) -> RequestBuilder {
    let params = json!({ "message": Message::user("what did I say?").in_context(CONTEXT_ID) });
    a2a_json_rpc(&format!("{url}/a2a/clerk"), "1.0", "SendMessage", &params)
}

/// Builds the requests that name nothing of Ann's, or only what each caller has their own of.
fn requests_open_to_any_caller(url: &str) -> Vec<RequestBuilder> {
    let bridge_url = format!("{url}/a2a/tools");
    let root_url = format!("{url}/");
    let in_context = json!({ "contextId": CONTEXT_ID });
    let mut requests = vec![
        ask_clerk_to_recall(url),
        a2a_json_rpc(&bridge_url, "1.0", "ListTasks", &in_context),
        a2a_json_rpc(&bridge_url, "1.0", "GetExtendedAgentCard", &in_context),
        a2a_json_rpc(
            &root_url,
            "0.3",
            "agent/getAuthenticatedExtendedCard",
            &json!({}),
        ),
    ];

    for path in [
        "/a2a",
        "/a2a/",
        "/metrics",
        "/mcp/sse",
        &format!("/a2a/tools/tasks?contextId={CONTEXT_ID}"),
        "/a2a/tools/agent-card.json",
        "/a2a/echo/extendedAgentCard",
        "/a2a/none/agent-card.json",
    ] {
        requests.push(http().get(format!("{url}{path}")));
    }
    for path in ["/mcp/", "/mcp/sse?session=1"] {
        requests.push(http().post(format!("{url}{path}")).json(&json!([])));
    }
    for method in [
        "server/discover",
        "tools/list",
        "tools/call",
        "prompts/list",
        "prompts/get",
        "resources/list",
        "resources/templates/list",
        "resources/read",
        "completion/complete",
        "skills/list",
        "skills/get",
        "resources/directory/read",
        "subscriptions/listen",
    ] {
        requests.push(mcp_with_capabilities(url, method, json!({})));
    }
    for method in [
        "initialize",
        "ping",
        "tools/list",
        "logging/setLevel",
        "resources/subscribe",
    ] {
        requests.push(legacy(url, method, json!({})));
    }
    requests
}
