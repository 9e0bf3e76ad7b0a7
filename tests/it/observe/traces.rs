//! When a program exports traces, and how one that exports none passes the trace context on.

use axum::Router;
use axum::http::HeaderMap;
use reqwest::RequestBuilder;
use toolnexus::{HttpTool, McpServer, Peer, Server, ToolSpec, Toolkit, Value, json};

use super::collector::{Collector, traceparent};
use crate::mcp::{modern, result, text_of};
use crate::support::{assert_has, mcp_and_a2a, program, run, serve, spawn};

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
