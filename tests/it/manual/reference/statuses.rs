//! The statuses, headers and page sizes in `docs/reference/routes.md` that no test of their own
//! subject checks.

use axum::http::StatusCode;
use axum::{Json, Router};
use fixtures::agents::Echo;
use reqwest::RequestBuilder;
use tokio::sync::mpsc::unbounded_channel;
use toolnexus::a2a::Client;
use toolnexus::{A2aProfile, Agent, App, Context, Message, Server, ToolError, Value, json, tool};

use crate::mcp::{initialize, legacy};
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, reply, serve, spawn, tokens, wait_until, with_timeout,
};

fn get(server: &Server, path: &str) -> RequestBuilder {
    http().get(format!("{}{path}", server.url()))
}

fn post(server: &Server, path: &str, body: Value) -> RequestBuilder {
    http().post(format!("{}{path}", server.url())).json(&body)
}

fn send(server: &Server, agent: &str, message: Message) -> RequestBuilder {
    let path = format!("/a2a/{agent}/message:send");
    post(server, &path, json!({ "message": message }))
}

async fn serve_echo() -> Server {
    serve(mcp_and_a2a(builder().agent_of::<Echo>())).await
}

#[tokio::test]
async fn the_root_agent_is_that_of_the_config_or_else_the_default() {
    for (config, expected) in [
        (json!({ "a2a": { "name": "Configured" } }), "Configured"),
        (json!({ "toolnexus": {} }), "Marked"),
    ] {
        let agents = A2aProfile::new()
            .agent(Agent::new("First"))
            .agent(Agent::new("Marked").as_default())
            .agent(Agent::new("Last"));
        let server = serve(App::new(builder().config(config)).a2a(agents)).await;

        let (_, card) = reply(get(&server, "/.well-known/agent.json")).await;

        assert_eq!(card["name"], expected);
    }
}

#[tokio::test]
async fn a_notification_gets_202_and_a_delete_ends_its_session() {
    let server = serve_echo().await;
    let session = initialize(server.url(), json!({})).await;
    let status =
        async |request: RequestBuilder| reply(request.header("mcp-session-id", &session)).await.0;
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let delete = || http().delete(format!("{}/mcp", server.url()));

    assert_eq!(status(post(&server, "/mcp", notification)).await, 202);
    assert_eq!(reply(delete()).await.0, 405);
    assert_eq!(status(delete()).await, 200);
    assert_eq!(status(legacy(server.url(), "ping", json!({}))).await, 404);
}

#[tokio::test]
async fn a_post_for_an_sse_stream_that_has_ended_gets_404() {
    let server = serve_echo().await;
    let mut stream = get(&server, "/mcp/sse").send().await.unwrap();
    let first = String::from_utf8(stream.chunk().await.unwrap().unwrap().into()).unwrap();
    let path = first
        .lines()
        .find_map(|line| line.strip_prefix("data: "))
        .unwrap();
    let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
    let status = async || reply(post(&server, path, ping.clone())).await.0;
    assert_eq!(status().await, 202);

    drop(stream);

    wait_until(async || status().await == 404).await;
}

#[tokio::test]
async fn the_metadata_without_mcp_in_its_path_is_that_of_the_whole_server() {
    let jwt = json!({ "issuer": spawn(Router::new()).await, "audience": "us" });
    let config = json!({ "toolnexus": { "auth": { "jwt": jwt } } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    let (_, metadata) = reply(get(&server, "/.well-known/oauth-protected-resource")).await;

    assert_eq!(metadata["resource"], server.url());
}

#[tokio::test]
async fn without_card_keys_there_is_no_set_of_keys() {
    let server = serve_echo().await;

    assert_eq!(
        reply(get(&server, "/a2a/.well-known/jwks.json")).await.0,
        404
    );
}

#[tokio::test]
async fn a_page_of_another_origin_is_not_allowed_cookies() {
    let app = mcp_and_a2a(builder()).authenticate(tokens());
    let server = serve(app.allow_origin("https://app.test")).await;
    let request = get(&server, "/a2a").header("origin", "https://app.test");

    let response = request.bearer_auth("ann-token").send().await.unwrap();

    assert_eq!(
        response.headers()["access-control-allow-origin"],
        "https://app.test"
    );
    assert_eq!(
        response.headers().get("access-control-allow-credentials"),
        None
    );
}

#[tokio::test]
async fn a_503_for_a_stopping_server_or_for_missing_keys_has_retry_after() {
    let app = mcp_and_a2a(builder().agent_of::<Echo>());
    let service = app.build().await.unwrap();
    let stopped = spawn(service.router()).await;
    service.stop().await;
    let message = json!({ "message": Message::user("hi") });
    let jwt = json!({ "issuer": spawn(Router::new()).await, "audience": "us" });
    let config = json!({ "toolnexus": { "auth": { "jwt": jwt } } });
    let without_keys = serve(mcp_and_a2a(builder().config(config))).await;
    // Its header is `{"alg":"ES256"}`, and its claims are `{}`.
    let token = "eyJhbGciOiJFUzI1NiJ9.e30.AAAA";

    for request in [
        http()
            .post(format!("{stopped}/a2a/echo/message:send"))
            .json(&message),
        get(&without_keys, "/a2a").bearer_auth(token),
    ] {
        let response = request.send().await.unwrap();

        assert_eq!(response.status(), 503);
        assert!(
            response.headers().contains_key("retry-after"),
            "{}",
            response.url()
        );
    }
}

#[tokio::test]
async fn each_listed_agent_has_the_members_that_the_page_names() {
    let server = serve_echo().await;

    let (_, list) = reply(get(&server, "/a2a")).await;

    let members = list["agents"][0].as_object().unwrap().keys();
    assert_eq!(
        Vec::from_iter(members),
        ["name", "description", "path", "card", "url"]
    );
}

#[tokio::test]
async fn a_failed_task_and_an_error_over_json_rpc_get_200_but_an_unknown_agent_does_not() {
    let server = serve_echo().await;
    let get_task =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": { "id": "x" } });
    let failing = Message::user(json!({ "tool": "refuse" }));

    for (request, expected, piece) in [
        (send(&server, "tools", failing), 200, "TASK_STATE_FAILED"),
        (post(&server, "/a2a/echo", get_task.clone()), 200, "-32001"),
        (post(&server, "/a2a/nobody", get_task), 404, "error"),
    ] {
        let (status, body) = reply(request).await;

        assert_eq!(status, expected, "{body}");
        assert_has(body, &[piece]);
    }
}

#[tokio::test]
async fn a_405_names_the_method_that_the_path_takes() {
    let server = serve_echo().await;

    let response = get(&server, "/a2a/echo/message:send").send().await.unwrap();

    assert_eq!(response.headers()["allow"], "POST");
}

/// Serves an app in which Bob must approve each call of `whoami`, and has Ann start `count` of
/// them. Returns the last task too.
async fn with_approvals(count: usize) -> (Server, Value) {
    let rule = json!({ "tools": ["whoami"], "by": { "callers": ["bob"] } });
    let config = json!({ "toolnexus": { "approval": { "rules": [rule] } } });
    let server = serve(mcp_and_a2a(builder().config(config)).authenticate(tokens())).await;
    let mut last = Value::Null;
    for _ in 0..count {
        let call = send(&server, "tools", Message::user(json!({ "tool": "whoami" })));
        last = reply(call.bearer_auth("ann-token")).await.1["task"].take();
    }
    (server, last)
}

#[tokio::test]
async fn a_page_has_50_tasks_or_approvals_and_up_to_100_on_request() {
    let (server, _) = with_approvals(101).await;

    for (path, token, list, expected) in [
        ("/a2a/tools/tasks", "ann-token", "tasks", 50),
        ("/a2a/tools/tasks?pageSize=100", "ann-token", "tasks", 100),
        ("/approvals", "bob-token", "approvals", 50),
        ("/approvals?limit=100", "bob-token", "approvals", 100),
    ] {
        let (_, page) = reply(get(&server, path).bearer_auth(token)).await;

        assert_eq!(
            page[list].as_array().map(Vec::len),
            Some(expected),
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_reason_of_a_refusal_is_cut_at_2000_characters() {
    let (server, task) = with_approvals(1).await;
    let (_, page) = reply(get(&server, "/approvals").bearer_auth("bob-token")).await;
    let path = format!(
        "/approvals/{}",
        page["approvals"][0]["id"].as_str().unwrap()
    );
    let refusal = json!({ "ok": false, "reason": "é".repeat(3000) });

    reply(post(&server, &path, refusal).bearer_auth("bob-token")).await;

    let path = format!("/a2a/tools/tasks/{}", task["id"].as_str().unwrap());
    let mut kept = 0;
    wait_until(async || {
        let (_, task) = reply(get(&server, &path).bearer_auth("ann-token")).await;
        kept = task["status"].to_string().matches('é').count();
        kept > 0
    })
    .await;
    assert!((1990..=2000).contains(&kept), "{kept}");
}

#[tokio::test]
async fn a_decision_that_fails_gets_its_cause_as_error() {
    let (server, _) = with_approvals(0).await;

    let decision = post(&server, "/approvals/unknown", json!({ "ok": true }));
    let (status, body) = reply(decision.bearer_auth("bob-token")).await;

    assert_eq!(status, 404);
    assert!(body["error"].is_string(), "{body}");
}

#[tokio::test]
async fn a_webhook_that_fails_is_not_told_again_of_an_approval_that_has_closed() {
    let (sender, mut posts) = unbounded_channel();
    // The approval of `whoami` is decided while its first post is under way.
    let fail = async move |Json(approval): Json<Value>| {
        if approval["tool"] == "whoami" {
            let decision = http().post(approval["url"].as_str().unwrap());
            reply(
                decision
                    .bearer_auth("bob-token")
                    .json(&json!({ "ok": true })),
            )
            .await;
        }
        sender.send(approval["tool"].clone()).unwrap();
        StatusCode::SERVICE_UNAVAILABLE
    };
    let webhook = spawn(Router::new().fallback(fail)).await;
    let rule = json!({ "tools": ["whoami", "refuse"], "by": { "callers": ["bob"] } });
    let config = json!({ "toolnexus": { "approval": { "rules": [rule], "webhook": webhook } } });
    let server = serve(mcp_and_a2a(builder().config(config)).authenticate(tokens())).await;

    // A retry for the first would be due well before the second retry for the one that stays open.
    for (tool, count) in [("whoami", 1), ("refuse", 3)] {
        let call = send(&server, "tools", Message::user(json!({ "tool": tool })));
        reply(call.bearer_auth("ann-token")).await;

        for _ in 0..count {
            assert_eq!(with_timeout(posts.recv()).await.unwrap(), tool);
        }
    }
}

/// Posts an empty body to its own signal, and returns the value that arrives.
#[tool(durable)]
async fn ring(cx: Context) -> Result<String, ToolError> {
    let rung = cx.signal::<Value>("rung");
    let url = rung.url()?;
    let post = async |_| http().post(url.clone()).send().await.map(drop);
    cx.step("post", post).await?;
    Ok(format!("rung with {}", rung.await?))
}

#[tokio::test]
async fn an_empty_body_gives_a_signal_the_value_null() {
    let server = serve(mcp_and_a2a(builder().function(ring))).await;

    let (_, sent) = reply(send(
        &server,
        "tools",
        Message::user(json!({ "tool": "ring" })),
    ))
    .await;

    assert_has(sent, &["rung with null"]);
}

/// Posts to its own signal, and returns the URL of that signal.
#[tool(durable)]
async fn knock(cx: Context) -> Result<String, ToolError> {
    let knocked = cx.signal::<Value>("knocked");
    let url = knocked.url()?;
    let post = async |_| http().post(url.clone()).send().await.map(drop);
    cx.step("post", post).await?;
    knocked.await?;
    Ok(url)
}

#[tokio::test]
async fn a_signal_gets_404_once_the_store_has_deleted_its_task() {
    let config = json!({ "toolnexus": { "limits": { "storedItems": 1 } } });
    let server = serve(mcp_and_a2a(builder().function(knock).config(config))).await;
    let bridge = Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let call = || Message::user(json!({ "tool": "knock" }));
    let url = bridge.send(call()).await.unwrap().text();
    let status = async || reply(http().post(&url)).await.0;
    assert_eq!(status().await, 202);

    bridge.send(call()).await.unwrap();

    wait_until(async || status().await == 404).await;
}
