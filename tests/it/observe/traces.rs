use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use toolnexus::{HttpTool, McpServer, Message, Peer, ToolSpec, Toolkit, Value, json};

use crate::llm::provider::{Provider, calls, says};
use crate::mcp::{modern, result, text_of};
use crate::support::{
    assert_has, both, http, listening, program, reply, run, serve, soon, spawn, write,
};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const SPAN: &str = "b7ad6b7169203331";

fn traceparent() -> String {
    format!("00-{TRACE}-{SPAN}-01")
}

/// A collector's URL, and the requests that it gets.
async fn collector() -> (String, Arc<Mutex<Vec<(HeaderMap, Bytes)>>>) {
    let received = Arc::<Mutex<Vec<_>>>::default();
    let noted = received.clone();
    let take =
        async move |headers: HeaderMap, body: Bytes| noted.lock().unwrap().push((headers, body));
    (
        spawn(axum::Router::new().route("/v1/traces", axum::routing::post(take))).await,
        received,
    )
}

fn attribute(holder: &Value, key: &str) -> String {
    let found = holder["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|attribute| attribute["key"] == key);
    found
        .map(|found| found["value"].to_string())
        .unwrap_or_default()
}

#[cfg(unix)]
#[tokio::test]
async fn one_trace_goes_through_the_loop_and_a_second_program() {
    let (folder, (endpoint, received)) = (tempfile::tempdir().unwrap(), collector().await);
    let start = async |name, arguments: &[&str]| {
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_SERVICE_NAME", name),
        ];
        listening(program(folder.path(), arguments).envs(variables)).await
    };
    let (back, back_url, _) = start("back", &[]).await;
    let provider = Provider::start([
        calls("up_refuse", "{}"),
        calls("Echo_echo", r#"{"task":"hi"}"#),
        says("done"),
    ])
    .await;
    let config = json!({
        "mcpServers": { "up": { "url": format!("{back_url}/mcp") } },
        "agents": { "peer": { "card": format!("{back_url}/a2a/echo") } },
        "a2a": { "name": "Front" },
        "toolnexus": { "llm": { "baseUrl": provider.url, "model": "m" }, "auth": { "tokens": { "ann": "ann-token" } } },
    });
    write(folder.path(), "front.json", config.to_string());
    let (front, url, mut log) =
        start("front", &["--config", "front.json", "--log-format", "json"]).await;

    let request = http()
        .post(format!("{url}/a2a/front/message:send"))
        .bearer_auth("ann-token")
        .header("traceparent", traceparent());
    assert_has(
        reply(request.json(&json!({ "message": Message::user("private words") })))
            .await
            .1,
        &["done"],
    );
    assert_has(provider.header("traceparent").unwrap(), &[TRACE]);
    let line: Value = soon(log.recv()).await.unwrap().parse().unwrap();
    assert_eq!(
        (&line["target"], &line["spans"][0]["trace_id"]),
        (&json!("toolnexus::audit"), &json!(TRACE))
    );
    for mut child in [front, back] {
        crate::support::signal("TERM", child.id().unwrap()).await;
        assert!(soon(child.wait()).await.unwrap().success());
    }

    let mut spans = Vec::new();
    for (_, body) in received.lock().unwrap().iter() {
        assert!(!String::from_utf8_lossy(body).contains("private words"));
        let batch = &serde_json::from_slice::<Value>(body).unwrap()["resourceSpans"][0];
        let service = if attribute(&batch["resource"], "service.name").contains("front") {
            "front"
        } else {
            "back"
        };
        spans.extend(
            batch["scopeSpans"][0]["spans"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|span| span["traceId"] == TRACE)
                .map(|span| (service, span.clone())),
        );
    }
    let named = |service, name: &str| {
        &spans
            .iter()
            .find(|(of, span)| *of == service && span["name"] == name)
            .unwrap_or_else(|| panic!("no {name}: {spans:?}"))
            .1
    };
    let ancestry = |span| {
        let parent = |span: &&Value| {
            spans
                .iter()
                .map(|(_, other)| other)
                .find(|other| other["spanId"] == span["parentSpanId"])
        };
        std::iter::successors(Some(span), parent)
            .map(|span| span["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" < ")
    };
    let top = "run < invoke_agent front < SendMessage";
    assert_eq!(
        ancestry(named("back", "execute_tool refuse")),
        format!("execute_tool refuse < tools/call < execute_tool up_refuse < {top}")
    );
    assert_has(
        ancestry(named("back", "invoke_agent echo")),
        &[&format!("execute_tool Echo_echo < {top}")],
    );
    assert_eq!(named("front", "SendMessage")["parentSpanId"], SPAN);
    assert_has(
        attribute(named("front", "chat m"), "gen_ai.provider.name"),
        &["openai"],
    );
    assert_has(
        attribute(named("front", "chat m"), "gen_ai.usage.input_tokens"),
        &["intValue"],
    );
    assert_has(
        attribute(named("back", "execute_tool refuse"), "gen_ai.tool.name"),
        &["refuse"],
    );
    assert_eq!(named("back", "execute_tool refuse")["status"]["code"], 2);
}

#[tokio::test]
async fn a_short_command_sends_protobuf_before_it_ends() {
    let (folder, (endpoint, received)) = (tempfile::tempdir().unwrap(), collector().await);
    let call = async |variables: &[(&str, &str)]| {
        let mut command = program(folder.path(), &["call", "whoami"]);
        let ended = run(
            command
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
                .envs(variables.iter().copied()),
            "",
        )
        .await;
        assert_eq!(ended.stdout, "anonymous\n");
        ended.stderr
    };
    assert_has(
        call(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).await,
        &["no traces are exported", "`http/protobuf`"],
    );
    call(&[("OTEL_SDK_DISABLED", "true")]).await;
    call(&[("OTEL_EXPORTER_OTLP_HEADERS", "x-key=7")]).await;
    let [(headers, body)] = &received.lock().unwrap()[..] else {
        panic!("one of the three exports")
    };
    assert_eq!(
        [&headers["content-type"], &headers["x-key"]],
        ["application/x-protobuf", "7"]
    );
    assert_has(
        String::from_utf8_lossy(body),
        &["execute_tool whoami", "toolnexus-tests"],
    );
}

#[tokio::test]
async fn programs_that_export_nothing_pass_the_context_on() {
    let echo = async |headers: HeaderMap| {
        format!(
            "{:?}",
            ["traceparent", "tracestate"].map(|name| headers.get(name))
        )
    };
    let seen = HttpTool::new(
        ToolSpec::new("seen", ""),
        "GET",
        spawn(axum::Router::new().fallback(echo)).await,
    );
    let last = serve(both(Toolkit::builder().http(seen))).await;
    let middle = serve(both(
        Toolkit::builder().peer(Peer::new(format!("{}/a2a/tools", last.url()))),
    ))
    .await;
    let first = serve(both(
        Toolkit::builder().server(McpServer::remote("up", format!("{}/mcp", middle.url()))),
    ))
    .await;
    let call = |meta| {
        modern(
            first.url(),
            "tools/call",
            json!({ "name": "up_toolnexus_seen", "arguments": { "task": "{}" }, "_meta": meta }),
        )
    };

    let stated = result(call(
        json!({ "traceparent": traceparent(), "tracestate": "a=1" }),
    ))
    .await;
    assert_has(text_of(&stated), &[&traceparent(), "a=1"]);
    assert_has(
        text_of(&result(call(json!({})).header("traceparent", traceparent())).await),
        &[&traceparent()],
    );
    for odd in [json!(7), json!("00-x\r\nx-admin: 1")] {
        assert_eq!(
            text_of(&result(call(json!({ "traceparent": odd }))).await),
            "[None, None]"
        );
    }
}
