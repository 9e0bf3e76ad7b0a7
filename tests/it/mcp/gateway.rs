//! What a client sees through a gateway, for each pairing of legacy and modern.

use std::future::ready;

use axum::http::HeaderMap;
use axum::middleware::map_request;
use futures_util::StreamExt as _;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use toolnexus::{
    A2aProfile, Agent, App, Context, FnTool, McpProfile, McpServer, Outcome, Server, Skill,
    TaskContext, ToolError, ToolSpec, Toolkit, Value, json,
};

use super::client::{Client, Exchange};
use super::requests::{
    MODERN, accept, initialize, legacy, modern, next_message, post_in_session, result, stream,
    text_of,
};
use super::scripted::Script;
use super::setup::{everything, execute_text, gateway_to, host, upstream};
use crate::support::{
    MINUTE, assert_has, builder, mcp_and_a2a, mock, serve, spawn, suspended, tokens, wait_until,
    with_timeout,
};

/// The MCP revision that a gateway speaks to its one upstream server.
fn upstream_revision(gateway: &Server) -> String {
    let status = gateway.service().toolkit().status().remove(0);
    status.protocol.unwrap()
}

/// Starts two gateways to `server`: one is its legacy client, and the other its modern client.
async fn legacy_and_modern_gateways(server: &Server) -> [Server; 2] {
    // Only the legacy revisions have the HTTP+SSE transport.
    let legacy = gateway_to(McpServer::remote("up", format!("{}/mcp/sse", server.url()))).await;
    let modern = gateway_to(McpServer::remote("up", format!("{}/mcp", server.url()))).await;
    assert_eq!(upstream_revision(&legacy), "MCP 2025-11-25");
    assert_eq!(upstream_revision(&modern), "MCP 2026-07-28");
    [legacy, modern]
}

/// A request to make both directly and through a gateway, and the answers to its questions.
struct Request {
    method: &'static str,
    /// The parameters as the server takes them, with no prefix on the name of a tool or a prompt.
    params: Value,
    answers: Vec<Value>,
}

impl Request {
    fn new(method: &'static str, params: Value) -> Self {
        Self {
            method,
            params,
            answers: Vec::new(),
        }
    }

    /// Builds a tool call that asks for progress and for log lines.
    fn call(name: &str, arguments: Value) -> Self {
        let params = json!({
            "name": name,
            "arguments": arguments,
            "_meta": { "progressToken": "p", "io.modelcontextprotocol/logLevel": "info" },
        });
        Self::new("tools/call", params)
    }

    fn answer(mut self, answer: Value) -> Self {
        self.answers.push(answer);
        self
    }

    /// Returns the parameters as the gateway takes them, with `up_` before a tool or a prompt.
    fn gateway_params(&self) -> Value {
        let mut params = self.params.clone();
        for pointer in ["/name", "/ref/name"] {
            if let Some(Value::String(name)) = params.pointer_mut(pointer) {
                name.insert_str(0, "up_");
            }
        }
        params
    }
}

/// Takes out of an exchange what must differ: the gateway's prefix, and which tools run as tasks,
/// since a modern server does not tell its gateway that.
fn comparable(exchange: &Exchange) -> Value {
    let whole = json!({ "before": exchange.before, "end": exchange.end }).to_string();
    let whole = whole.replace(r#","execution":{"taskSupport":"optional"}"#, "");
    whole.replace("up_", "").parse().unwrap()
}

/// Asserts that a client of either era gets the same from either gateway as from the server.
async fn assert_same_through_a_gateway(requests: &[Request]) {
    let server = serve(mcp_and_a2a(everything())).await;
    for gateway in legacy_and_modern_gateways(&server).await {
        let revision = upstream_revision(&gateway);
        let direct_clients = Client::both(server.url()).await;
        let gateway_clients = Client::both(gateway.url()).await;

        for (direct, indirect) in direct_clients.iter().zip(&gateway_clients) {
            for request in requests {
                let Request {
                    method,
                    params,
                    answers,
                } = request;
                let case = format!("{direct}, {revision} upstream: {method} {params}");

                let expected = direct.converse(method, params.clone(), answers).await;
                let prefixed = request.gateway_params();
                let actual = indirect.converse(method, prefixed, answers).await;

                assert!(expected.before.len() >= answers.len(), "{case}");
                assert_eq!(comparable(&actual), comparable(&expected), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn lists_are_the_same_as_without_a_gateway() {
    assert_same_through_a_gateway(&[
        Request::new("tools/list", json!({})),
        Request::new("prompts/list", json!({})),
        Request::new("resources/list", json!({})),
        Request::new("resources/templates/list", json!({})),
    ])
    .await;
}

#[tokio::test]
async fn tool_results_are_the_same_as_without_a_gateway() {
    assert_same_through_a_gateway(&[
        Request::call("picture", json!({})),
        Request::call("flip", json!({ "point": { "x": 1, "y": 2 } })),
        Request::call("refuse", json!({})),
        Request::call("add", json!({ "a": "two" })),
    ])
    .await;
}

#[tokio::test]
async fn notifications_of_a_call_are_the_same_as_without_a_gateway() {
    let reports_progress = Request::call("steps", json!({ "count": 3 }));
    let logs = Request::call("edit", json!({ "id": 1 }));

    assert_same_through_a_gateway(&[reports_progress, logs]).await;
}

#[tokio::test]
async fn questions_are_the_same_as_without_a_gateway() {
    let roots = json!({ "roots": [{ "uri": "file:///a" }] });
    let sampled = json!({
        "role": "assistant",
        "model": "m",
        "content": { "type": "text", "text": "code" },
    });

    assert_same_through_a_gateway(&[
        Request::call("enrol", json!({}))
            .answer(accept(json!({ "value": "Ann" })))
            .answer(accept(json!({ "value": 41 }))),
        Request::call("delete", json!({ "id": "7" })).answer(json!({ "action": "decline" })),
        Request::call("delete", json!({ "id": "7" })).answer(json!({ "action": "cancel" })),
        Request::call("survey", json!({}))
            .answer(roots)
            .answer(sampled),
    ])
    .await;
}

#[tokio::test]
async fn resources_are_the_same_as_without_a_gateway() {
    assert_same_through_a_gateway(&[
        Request::new("resources/read", json!({ "uri": "notes://7" })),
        Request::new("resources/read", json!({ "uri": "map://picture" })),
    ])
    .await;
}

#[tokio::test]
async fn prompts_are_the_same_as_without_a_gateway() {
    let valid = json!({ "name": "review", "arguments": { "code": "x", "tone": "gentle" } });
    let without_arguments = json!({ "name": "review" });
    let completion = json!({
        "ref": { "type": "ref/prompt", "name": "review" },
        "argument": { "name": "tone", "value": "" },
    });

    assert_same_through_a_gateway(&[
        Request::new("prompts/get", valid),
        Request::new("prompts/get", without_arguments),
        Request::new("completion/complete", completion),
    ])
    .await;
}

#[tokio::test]
async fn a_subscription_reaches_the_server() {
    let server = serve(mcp_and_a2a(everything())).await;
    let gateways = legacy_and_modern_gateways(&server).await;

    for gateway in &gateways {
        for client in Client::both(gateway.url()).await {
            let mut notifications = client.subscribe("notes://2").await;

            // Nothing says when the gateway has subscribed in its turn, so the update is repeated.
            let keep_updating = wait_until(async || {
                server.service().toolkit().resource_updated("notes://2");
                false
            });
            let update = tokio::select! {
                update = notifications.next() => update.unwrap(),
                () = keep_updating => unreachable!("its condition never holds"),
            };

            assert_eq!(update["params"]["uri"], "notes://2", "{client}");
        }
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_the_upstream_call() {
    let gateway = gateway_to(mock(&[])).await;
    let params = json!({ "name": "up_slow", "_meta": { "progressToken": 1 } });
    let request = modern(gateway.url(), "tools/call", params);
    let response = request.send().await.unwrap();

    drop(response);

    // The mock's tool `cancelled` counts the cancellations that it has received.
    let toolkit = gateway.service().toolkit();
    wait_until(async || execute_text(toolkit, "up_cancelled").await == "1").await;
    gateway.stop().await;
}

/// Resumes a call of the mock's tool `ask` with `colour`, and returns its echo of the answer.
async fn answer_colour(toolkit: &Toolkit, outcome: Outcome, colour: &str) -> String {
    let mut suspension = suspended(outcome);
    let answer = suspension.request().reply(colour);
    suspension.answer(answer).unwrap();

    let cx = Context::default().resuming(suspension);
    let resumed = with_timeout(toolkit.execute_with("up_ask", json!({}), cx)).await;
    resumed.text()
}

#[tokio::test]
async fn a_question_that_may_belong_to_another_call_is_put_to_nobody() {
    let toolkit = host(mock(&[])).await;
    let first = with_timeout(toolkit.execute("up_ask", json!({}))).await;

    // A question on stdio does not name its call, and the first call is still open.
    let second = execute_text(&toolkit, "up_ask").await;

    assert!(!second.contains(r#""decline""#), "{second}");
    assert_has(second, &["nobody saw or declined"]);
    assert_has(answer_colour(&toolkit, first, "red").await, &["red"]);
    toolkit.close().await;
}

#[tokio::test]
async fn a_serial_server_puts_each_question_to_its_own_caller() {
    let toolkit = host(mock(&[]).serial()).await;
    let call_and_answer = async |colour| {
        let outcome = with_timeout(toolkit.execute("up_ask", json!({}))).await;
        answer_colour(&toolkit, outcome, colour).await
    };

    let (red, green, blue) = tokio::join!(
        call_and_answer("red"),
        call_and_answer("green"),
        call_and_answer("blue"),
    );

    assert_has(red, &["red"]);
    assert_has(green, &["green"]);
    assert_has(blue, &["blue"]);
    toolkit.close().await;
}

/// Serves the usual tools, and returns their MCP URL and the headers of each call of one.
async fn server_that_records_headers() -> (String, UnboundedReceiver<HeaderMap>) {
    let (sender, receiver) = unbounded_channel();
    let record = move |request: axum::extract::Request| {
        if request.headers().contains_key("mcp-name") {
            sender.send(request.headers().clone()).unwrap();
        }
        ready(request)
    };
    let router = mcp_and_a2a(builder()).router().await.unwrap();
    let url = spawn(router.layer(map_request(record))).await;
    (format!("{url}/mcp"), receiver)
}

#[tokio::test]
async fn only_named_headers_are_forwarded() {
    let (url, mut recorded) = server_that_records_headers().await;
    let config = json!({
        "mcpServers": {
            "plain": { "url": url },
            "forwarding": { "url": url, "forwardHeaders": ["X-Team"] },
        },
    });
    let gateway =
        serve(mcp_and_a2a(Toolkit::builder().config(config)).authenticate(tokens())).await;

    for (tool, expected_team) in [("plain_whoami", None), ("forwarding_whoami", Some("red"))] {
        let request = modern(gateway.url(), "tools/call", json!({ "name": tool }))
            .bearer_auth("ann-token")
            .header("x-team", "red");
        result(request).await;

        let headers = recorded.try_recv().unwrap();
        let team = headers.get("x-team").map(|team| team.to_str().unwrap());
        assert_eq!(team, expected_team, "{tool}");
        assert_eq!(headers.get("authorization"), None, "{tool}");
        let versions = headers.get_all("mcp-protocol-version");
        assert_eq!(versions.iter().count(), 1, "{tool}");
    }
}

#[tokio::test]
async fn a_forwarded_header_does_not_stand_beside_the_protocols_own() {
    let (url, mut recorded) = server_that_records_headers().await;
    let server = json!({ "url": url, "forwardHeaders": ["Mcp-Name"] });
    let config = json!({ "mcpServers": { "up": server } });
    let gateway = serve(mcp_and_a2a(Toolkit::builder().config(config))).await;

    let params = json!({ "name": "up_whoami" });
    result(modern(gateway.url(), "tools/call", params)).await;

    let headers = recorded.try_recv().unwrap();
    let names: Vec<_> = headers.get_all("mcp-name").iter().collect();
    assert_eq!(names, ["whoami"]);
}

#[tokio::test]
async fn a_question_of_an_a2a_peer_reaches_mcp_clients() {
    let hire = async |task: TaskContext| {
        let name = task.ask::<String>("Name?");
        name.map(|name| format!("hired {name}"))
    };
    let agent = Agent::new("Desk")
        .skill(Skill::new("hire", "Hires.", ""))
        .handler(hire);
    let peer = serve(App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(agent))).await;
    let peer_url = format!("{}/a2a/desk", peer.url());
    let gateway = serve(mcp_and_a2a(Toolkit::builder().peer(peer_url))).await;

    for client in Client::both(gateway.url()).await {
        let params = json!({ "name": "Desk_hire", "arguments": { "task": "go" } });
        let answer = accept(json!({ "value": "Ann" }));
        let exchange = client.converse("tools/call", params, &[answer]).await;

        assert_eq!(exchange.before[0]["message"], "Name?", "{client}");
        assert_eq!(text_of(&exchange.end), "hired Ann", "{client}");
    }
}

#[tokio::test]
async fn a_servers_error_for_a_call_becomes_an_error_result() {
    for code in [-32602, -32603, 7] {
        let error = json!({ "code": code, "message": "no such order" });
        let script = Script::new(MODERN).work(move |call| call.error(error.clone()));
        let gateway = gateway_to(script.start().await.up()).await;

        let result = Client::modern(gateway.url()).call("up_work").await;

        assert_eq!(result["isError"], true);
        assert_has(text_of(&result), &["no such order"]);
    }
}

#[tokio::test]
async fn the_instructions_of_a_server_follow_the_gateways_own() {
    let app = App::new(Toolkit::builder().server(mock(&[])));
    let gateway = serve(app.mcp(McpProfile::new().instructions("Be brief."))).await;

    let greeting = result(modern(gateway.url(), "server/discover", json!({}))).await;

    assert_eq!(greeting["instructions"], "Be brief.\n\n# up\n\nBe gentle.");
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_in_each_pairing() {
    // Each call hands the test a channel, which closes when the call is dropped.
    let (sender, mut calls) = unbounded_channel();
    let watch = FnTool::new(ToolSpec::new("watch", ""), move |_, cx| {
        let (running, ended) = tokio::sync::oneshot::channel::<()>();
        sender.send(ended).unwrap();
        async move {
            let _running = running;
            cx.progress(1, None, "");
            std::future::pending::<Result<(), ToolError>>().await
        }
    });
    let server = serve(mcp_and_a2a(builder().tool(watch))).await;
    let call = || json!({ "name": "up_watch", "_meta": { "progressToken": "p" } });
    let method = "notifications/cancelled";
    let cancel = json!({ "jsonrpc": "2.0", "method": method, "params": { "requestId": 1 } });

    for path in ["/mcp/sse", "/mcp"] {
        // The timeout would also cancel the call, so it is longer than the test waits.
        let remote = McpServer::remote("up", format!("{}{path}", server.url()));
        let gateway = gateway_to(remote.timeout(5 * MINUTE)).await;
        let url = gateway.url();
        let session = initialize(url, json!({})).await;
        let request = legacy(url, "tools/call", call()).header("mcp-session-id", &session);
        let mut messages = stream(request).await;
        next_message(&mut messages).await;
        post_in_session(url, &session, cancel.clone()).await;
        with_timeout(calls.try_recv().unwrap()).await.unwrap_err();

        let mut messages = stream(modern(url, "tools/call", call())).await;
        next_message(&mut messages).await;
        drop(messages);
        with_timeout(calls.try_recv().unwrap()).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_toolkit_gets_the_prompt_of_its_server() {
    let server = serve(mcp_and_a2a(everything())).await;
    let toolkit = host(upstream(&server)).await;

    let prompt = toolkit
        .get_prompt("up_review", json!({ "code": "x", "tone": "blunt" }))
        .await;

    assert_has(prompt.unwrap(), &["Review x 1 times."]);
}
