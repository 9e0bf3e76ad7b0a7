//! When a program exports traces, and how one that exports none passes the trace context on.

use axum::Router;
use axum::http::HeaderMap;
use reqwest::RequestBuilder;
use toolnexus::llm::Style;
use toolnexus::{
    A2aProfile, Agent, App, HttpTool, McpServer, Message, Peer, Server, ToolSpec, Toolkit, Value,
    json,
};

use super::collector::{Collector, TRACE_ID, traceparent};
use crate::llm::provider::{Provider, http_error, says};
use crate::mcp::{legacy, modern, result, text_of};
use crate::support::{
    Log, assert_has, http, listening, mcp_and_a2a, program, reply, run, serve, spawn,
};

/// Runs `call whoami` with the collector's URL and one more environment variable, and returns the
/// program's stderr.
async fn call_with_variable(collector: &Collector, name: &str, value: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["call", "whoami"]);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env(name, value);

    let ended = run(&mut command, "").await;
    assert_eq!(ended.stdout, "anonymous\n");
    ended.stderr
}

#[tokio::test]
async fn a_short_command_exports_protobuf_before_it_ends() {
    let collector = Collector::start().await;

    call_with_variable(&collector, "OTEL_EXPORTER_OTLP_HEADERS", "x-key=7").await;

    let exports = collector.exports();
    assert_eq!(exports.len(), 1);
    assert_eq!(exports[0].headers["content-type"], "application/x-protobuf");
    assert_eq!(exports[0].headers["x-key"], "7");
    let body = String::from_utf8_lossy(&exports[0].body);
    assert_has(body, &["execute_tool whoami", "toolnexus-tests"]);
}

#[tokio::test]
async fn an_unsupported_protocol_is_reported_and_nothing_is_exported() {
    let collector = Collector::start().await;

    let stderr = call_with_variable(&collector, "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").await;

    assert_has(stderr, &["no traces are exported", "`http/protobuf`"]);
    assert!(collector.exports().is_empty());
}

#[tokio::test]
async fn a_disabled_sdk_exports_nothing() {
    let collector = Collector::start().await;

    call_with_variable(&collector, "OTEL_SDK_DISABLED", "true").await;

    assert!(collector.exports().is_empty());
}

#[tokio::test]
async fn the_sampler_that_the_environment_names_is_used() {
    let collector = Collector::start().await;

    call_with_variable(&collector, "OTEL_TRACES_SAMPLER", "always_off").await;

    assert!(collector.exports().is_empty());
}

#[tokio::test]
async fn the_programs_own_spans_are_exported_from_the_level_info_up() {
    let collector = Collector::start().await;

    call_with_variable(&collector, "FIXTURE_TRACING", "spans").await;

    let export = collector.exports().remove(0);
    let body = String::from_utf8_lossy(&export.body);
    assert_has(&body, &["own info span"]);
    assert!(!body.contains("own debug span"), "{body}");
}

#[tokio::test]
async fn the_programs_own_subscriber_gets_the_spans_in_the_callers_trace() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &[]);
    let (_server, url, lines) = listening(command.env("FIXTURE_TRACING", "subscriber")).await;
    let call = legacy(&url, "tools/call", json!({ "name": "whoami" }));

    reply(call.header("traceparent", traceparent())).await;

    let line = Log::of(lines).wait_for(&["`execute_tool whoami`"]).await;
    assert_has(line, &[TRACE_ID]);
}

#[tokio::test]
async fn the_span_of_a_request_that_a_model_refuses_has_the_type_of_its_error() {
    let collector = Collector::start().await;
    let provider = Provider::start([http_error(400, "no")]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["chat", "--once", "hi", "--model", "m"]);
    command
        .args(["--base-url", &provider.url])
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);

    run(&mut command, "").await;

    let export = collector.exports().remove(0);
    assert_has(
        String::from_utf8_lossy(&export.body),
        &["chat m", "error.type"],
    );
}

#[tokio::test]
async fn a_task_that_is_answered_goes_on_in_the_trace_of_its_answer() {
    let echo_url = spawn(Router::new().fallback(echo_trace_context)).await;
    let settings =
        json!({ "http": { "echo": { "url": echo_url } }, "approval": { "tools": ["echo"] } });
    let toolkit = Toolkit::builder().config(json!({ "toolnexus": settings }));
    let server = serve(mcp_and_a2a(toolkit)).await;
    let send = async |message: Value, trace: String| {
        let request = http().post(format!("{}/a2a/tools/message:send", server.url()));
        let request = request.header("traceparent", trace);
        reply(request.json(&json!({ "message": message }))).await.1
    };
    let call = json!(Message::user(json!({ "tool": "echo" })));
    let asked = send(call, traceparent().replace(TRACE_ID, &"1".repeat(32))).await;
    let mut answer = json!(Message::user("yes"));
    answer["taskId"] = asked["task"]["id"].clone();

    let ended = send(answer, traceparent()).await;

    assert_has(ended, &["TASK_STATE_COMPLETED", TRACE_ID]);
}

/// Three servers that export nothing. The first calls the second over MCP, which calls the third
/// over A2A, whose HTTP tool calls an endpoint that echoes the trace context.
struct Chain {
    first: Server,
    _second: Server,
    _third: Server,
}

impl Chain {
    async fn start() -> Self {
        let echo_url = spawn(Router::new().fallback(echo_trace_context)).await;
        let echo = HttpTool::new(ToolSpec::new("echo", ""), "GET", echo_url);
        let third = serve(mcp_and_a2a(Toolkit::builder().http(echo))).await;

        let peer = Peer::new(format!("{}/a2a/tools", third.url()));
        let second = serve(mcp_and_a2a(Toolkit::builder().peer(peer))).await;

        let upstream = McpServer::remote("up", format!("{}/mcp", second.url()));
        let first = serve(mcp_and_a2a(Toolkit::builder().server(upstream))).await;
        Self {
            first,
            _second: second,
            _third: third,
        }
    }

    /// Builds a call that goes through the whole chain, with `meta` as its `_meta`.
    fn call(&self, meta: Value) -> RequestBuilder {
        let params = json!({
            "name": "up_toolnexus_echo",
            "arguments": { "task": "{}" },
            "_meta": meta,
        });
        modern(self.first.url(), "tools/call", params)
    }
}

async fn echo_trace_context(headers: HeaderMap) -> String {
    let parent = headers.get("traceparent");
    let state = headers.get("tracestate");
    format!("traceparent: {parent:?}, tracestate: {state:?}")
}

#[tokio::test]
async fn a_trace_context_in_the_metadata_is_passed_on() {
    let chain = Chain::start().await;
    let meta = json!({ "traceparent": traceparent(), "tracestate": "a=1" });

    let echoed = result(chain.call(meta)).await;

    assert_has(text_of(&echoed), &[&traceparent(), "a=1"]);
}

#[tokio::test]
async fn a_trace_context_in_a_header_is_passed_on() {
    let chain = Chain::start().await;
    let request = chain.call(json!({})).header("traceparent", traceparent());

    let echoed = result(request).await;

    assert_has(text_of(&echoed), &[&traceparent()]);
}

#[tokio::test]
async fn a_malformed_trace_context_is_dropped() {
    let chain = Chain::start().await;

    for malformed in [json!(7), json!("00-x\r\nx-admin: 1")] {
        let echoed = result(chain.call(json!({ "traceparent": malformed }))).await;

        let expected = "traceparent: None, tracestate: None";
        assert_eq!(text_of(&echoed), expected, "{malformed}");
    }
}

#[tokio::test]
async fn a_trace_context_reaches_the_model_of_a_server_that_exports_nothing() {
    let provider = Provider::start([says("ok")]).await;
    let app = App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(Agent::new("Desk")));
    let server = serve(app.client(provider.client(Style::OpenAi))).await;
    let request = http().post(format!("{}/a2a/desk/message:send", server.url()));
    let request = request.header("traceparent", traceparent());

    reply(request.json(&json!({ "message": Message::user("hi") }))).await;

    assert_has(provider.header("traceparent").unwrap(), &[TRACE_ID]);
}
