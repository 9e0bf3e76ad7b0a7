use std::sync::{Arc, Mutex};

use toolnexus::llm::Style;
use toolnexus::{
    A2aProfile, Agent, FnTool, McpServer, Metric, Rule, Server, ToolSpec, Toolkit, json,
};

use crate::llm::provider::{Provider, Reply, calls, whole};
use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, both, builder, http, mock, reply, run, serve, soon, tokens,
};

async fn scrape(server: &Server) -> String {
    http()
        .get(format!("{}/metrics", server.url()))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap()
}

/// A server that has done one of everything, and the events that its callback got.
async fn worked() -> (Server, Vec<String>) {
    let answer = json!({ "choices": [{ "message": { "content": "5" } }], "usage": { "prompt_tokens": 7, "completion_tokens": 2 } });
    let provider = Provider::start([
        Reply {
            status: 503,
            ..whole(json!("busy"))
        },
        calls("add", r#"{"a":2,"b":3}"#),
        whole(answer),
    ])
    .await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let app = both(
        builder()
            .server(mock(&[]))
            .server(McpServer::local("a \"quoted\"\\ name", [MOCK, "die"])),
    )
    .a2a(A2aProfile::new().agent(Agent::over_toolkit("Tutor")))
    .client(provider.client(Style::OpenAi))
    .on_metric(move |metric| {
        noted.lock().unwrap().push(match metric {
            Metric::ToolCall { tool, outcome, .. } => {
                format!("{} {}", tool.name(), outcome.unwrap().text())
            }
            Metric::ModelRequest {
                failed,
                input_tokens,
                ..
            } => format!("model {failed} {input_tokens}"),
            Metric::Upstream(status) => format!("{} {}", status.name, status.state),
            other => format!("{other:?}"),
        });
    });
    let server = serve(app).await;
    let agent = toolnexus::a2a::Client::connect(format!("{}/a2a/tutor", server.url()))
        .await
        .unwrap();
    assert_eq!(agent.send("2 + 3").await.unwrap().text(), "5");
    for (name, arguments) in [
        ("refuse", json!({})),
        ("delete", json!({ "id": "7" })),
        ("made_up", json!({})),
    ] {
        let params = json!({ "name": name, "arguments": arguments, "_meta": { "capabilities": { "elicitation": {} } } });
        reply(modern(server.url(), "tools/call", params)).await;
    }
    let seen = seen.lock().unwrap().clone();
    (server, seen)
}

#[tokio::test]
async fn calls_models_tasks_and_upstreams_are_counted() {
    let (server, seen) = worked().await;
    let text = scrape(&server).await;
    assert_has(
        &text,
        &[
            r#"toolnexus_tool_calls_total{outcome="done",source="native",tool="add"} 1"#,
            r#"toolnexus_tool_calls_total{outcome="failed",source="native",tool="refuse"} 1"#,
            r#"toolnexus_tool_calls_total{outcome="suspended",source="native",tool="delete"} 1"#,
            r#"toolnexus_tool_call_duration_seconds_count{source="native",tool="add"} 1"#,
            "toolnexus_unknown_tool_calls_total 1",
            r#"toolnexus_model_requests_total{model="Some/Model:1",outcome="done"} 2"#,
            r#"toolnexus_model_requests_total{model="Some/Model:1",outcome="failed"} 1"#,
            r#"toolnexus_model_request_duration_seconds_count{model="Some/Model:1"} 3"#,
            r#"toolnexus_model_tokens_total{direction="input",model="Some/Model:1"} 7"#,
            r#"toolnexus_model_tokens_total{direction="output",model="Some/Model:1"} 2"#,
            r#"toolnexus_tasks_total{state="submitted"} 1"#,
            r#"toolnexus_tasks_total{state="completed"} 1"#,
            r#"toolnexus_tasks_open{state="working"} 0"#,
            r#"toolnexus_upstream_up{name="up",source="mcp"} 1"#,
            r#"toolnexus_upstream_up{name="a \"quoted\"\\ name",source="mcp"} 0"#,
        ],
    );
    assert!(!text.contains("made_up"));
    assert_has(
        seen.join("\n"),
        &[
            "up connected",
            "name failed",
            "model true 0",
            "model false 7",
            "add 5",
            "Task(Completed)",
            "UnknownTool",
        ],
    );
    server.stop().await;
}

#[tokio::test]
#[ignore = "needs promtool, which tests/interop/console installs"]
async fn promtool_accepts_the_metrics() {
    let (server, _) = worked().await;
    let mut promtool = tokio::process::Command::new(crate::interop::variable("PROMTOOL"));
    let piped = std::process::Stdio::piped;
    let ended = run(
        promtool
            .args(["check", "metrics"])
            .stdin(piped())
            .stdout(piped())
            .stderr(piped()),
        &scrape(&server).await,
    )
    .await;
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
    server.stop().await;
}

#[tokio::test]
async fn names_without_end_share_a_label_and_a_dropped_call_counts() {
    let toolkit = builder()
        .on_metric(|metric| assert!(!matches!(metric, Metric::UnknownTool), "this costs no call"))
        .build()
        .await
        .unwrap();
    let server =
        serve(toolnexus::App::new(toolkit.clone()).mcp(toolnexus::McpProfile::new())).await;
    assert!(futures_util::FutureExt::now_or_never(toolkit.execute("hang", json!({}))).is_none());
    assert_has(
        toolkit.execute("none", json!({})).await.text(),
        &["unknown tool"],
    );
    for n in 0..2009 {
        let name = format!("tool_{n}");
        toolkit
            .register(FnTool::new(ToolSpec::new(&name, ""), async |_, _| Ok(())))
            .unwrap();
        assert!(!soon(toolkit.execute(&name, json!({}))).await.is_error());
        toolkit.remove(&name);
    }
    assert_has(
        scrape(&server).await,
        &[
            r#"{outcome="abandoned",source="native",tool="hang"} 1"#,
            r#"{outcome="done",source="native",tool="(other)"} 10"#,
        ],
    );
}

#[tokio::test]
async fn with_access_rules_the_metrics_are_for_operators() {
    let config = json!({ "toolnexus": { "operators": { "callers": ["ann"] } } });
    let server = serve(
        both(Toolkit::builder().config(config))
            .authenticate(tokens())
            .allow(Rule::callers(["*"]).tools(["*"])),
    )
    .await;
    for (token, status) in [("ann-token", 200), ("bob-token", 403)] {
        assert_eq!(
            reply(
                http()
                    .get(format!("{}/metrics", server.url()))
                    .bearer_auth(token)
            )
            .await
            .0,
            status
        );
    }
}
