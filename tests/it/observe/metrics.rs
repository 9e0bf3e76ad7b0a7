//! Metrics, as Prometheus scrapes them and as the `on_metric` callback gets them.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt as _;
use tokio::process::Command;
use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::Style;
use toolnexus::{
    A2aProfile, Agent, App, Context, FnTool, McpProfile, McpServer, Message, Metric, Rule, Server,
    SourceState, ToolSpec, Toolkit, ToolkitBuilder, json,
};

use crate::interop::variable;
use crate::llm::provider::{Provider, ScriptedResponse, calls, whole};
use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, builder, http, mcp_and_a2a, mock, reply, run, serve, suspended, tokens,
    wait_until, with_timeout,
};

/// The name of a server that fails to start. It has characters that a label must escape.
const BROKEN_SERVER: &str = r#"a "quoted"\ name"#;

/// The most tool names that get a label of their own.
const MAX_TOOL_LABELS: usize = 2000;

fn metrics_request(server: &Server) -> reqwest::RequestBuilder {
    http().get(format!("{}/metrics", server.url()))
}

async fn scrape(server: &Server) -> String {
    let response = metrics_request(server).send().await.unwrap();
    response.text().await.unwrap()
}

/// Adds two servers to the usual tools: `up` connects, and `BROKEN_SERVER` does not.
fn with_upstreams() -> ToolkitBuilder {
    let broken = McpServer::local(BROKEN_SERVER, [MOCK, "die"]);
    builder().server(mock(&[])).server(broken)
}

/// Makes an app with the agent `Tutor`, whose model fails once, calls `add` and then answers.
async fn tutor_app(toolkit: ToolkitBuilder) -> App {
    let unavailable = ScriptedResponse {
        status: 503,
        ..whole(json!("busy"))
    };
    let answer = whole(json!({
        "choices": [{ "message": { "content": "5" } }],
        "usage": { "prompt_tokens": 7, "completion_tokens": 2 },
    }));
    let provider = Provider::start([unavailable, calls("add", r#"{"a":2,"b":3}"#), answer]).await;

    mcp_and_a2a(toolkit)
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Tutor")))
        .client(provider.client(Style::OpenAi))
}

/// Serves an app from `tutor_app`, and gives it work to count: one task of the tutor, and then a
/// call that fails, a call that suspends and a call of an unknown tool.
async fn serve_and_use(app: App) -> Server {
    let server = serve(app).await;

    let tutor_url = format!("{}/a2a/tutor", server.url());
    let tutor = a2a::Client::connect(tutor_url).await.unwrap();
    assert_eq!(tutor.send("2 + 3").await.unwrap().text(), "5");

    for (tool, arguments) in [
        ("refuse", json!({})),
        ("delete", json!({ "id": "7" })),
        ("made_up", json!({})),
    ] {
        let params = json!({
            "name": tool,
            "arguments": arguments,
            "_meta": { "capabilities": { "elicitation": {} } },
        });
        reply(modern(server.url(), "tools/call", params)).await;
    }
    server
}

/// Returns the metrics of a server over `toolkit` that has done the work of `serve_and_use`.
async fn metrics_after_use(toolkit: ToolkitBuilder) -> String {
    let server = serve_and_use(tutor_app(toolkit).await).await;
    let metrics = scrape(&server).await;
    server.stop().await;
    metrics
}

#[tokio::test]
async fn tool_calls_are_counted_by_outcome_and_timed() {
    let metrics = metrics_after_use(builder()).await;

    let expected = [
        r#"toolnexus_tool_calls_total{outcome="done",source="native",tool="add"} 1"#,
        r#"toolnexus_tool_calls_total{outcome="failed",source="native",tool="refuse"} 1"#,
        r#"toolnexus_tool_calls_total{outcome="suspended",source="native",tool="delete"} 1"#,
        r#"toolnexus_tool_call_duration_seconds_count{source="native",tool="add"} 1"#,
    ];
    assert_has(metrics, &expected);
}

#[tokio::test]
async fn a_call_of_an_unknown_tool_is_counted_without_its_name() {
    let metrics = metrics_after_use(builder()).await;

    assert_has(&metrics, &["toolnexus_unknown_tool_calls_total 1"]);
    assert!(!metrics.contains("made_up"), "{metrics}");
}

#[tokio::test]
async fn model_requests_and_their_tokens_are_counted() {
    let metrics = metrics_after_use(builder()).await;

    let expected = [
        r#"toolnexus_model_requests_total{model="Some/Model:1",outcome="done"} 2"#,
        r#"toolnexus_model_requests_total{model="Some/Model:1",outcome="failed"} 1"#,
        r#"toolnexus_model_request_duration_seconds_count{model="Some/Model:1"} 3"#,
        r#"toolnexus_model_tokens_total{direction="input",model="Some/Model:1"} 7"#,
        r#"toolnexus_model_tokens_total{direction="output",model="Some/Model:1"} 2"#,
    ];
    assert_has(metrics, &expected);
}

#[tokio::test]
async fn tasks_are_counted_by_state() {
    let metrics = metrics_after_use(builder()).await;

    let expected = [
        r#"toolnexus_tasks_total{state="submitted"} 1"#,
        r#"toolnexus_tasks_total{state="completed"} 1"#,
        r#"toolnexus_tasks_open{state="working"} 0"#,
    ];
    assert_has(metrics, &expected);
}

#[tokio::test]
async fn each_upstream_server_is_reported_as_up_or_down() {
    let metrics = metrics_after_use(with_upstreams()).await;

    let expected = [
        r#"toolnexus_upstream_up{name="up",source="mcp"} 1"#,
        r#"toolnexus_upstream_tools{name="up",source="mcp"} 12"#,
        r#"toolnexus_upstream_up{name="a \"quoted\"\\ name",source="mcp"} 0"#,
    ];
    assert_has(metrics, &expected);
}

#[tokio::test]
#[ignore = "needs promtool, which tests/interop/console installs"]
async fn promtool_accepts_the_metrics() {
    let metrics = metrics_after_use(with_upstreams()).await;
    let mut promtool = Command::new(variable("PROMTOOL"));
    promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());

    let ended = run(&mut promtool, &metrics).await;

    assert_eq!(ended.stderr, "");
    assert_eq!(ended.status, 0);
}

/// An owned copy of the parts of a `Metric` that the test compares.
#[derive(Debug, PartialEq)]
enum Recorded {
    ToolCall { tool: String, text: String },
    UnknownTool,
    ModelRequest { failed: bool, input_tokens: u64 },
    Task(TaskState),
    Upstream { name: String, state: SourceState },
    Other,
}

impl From<Metric<'_>> for Recorded {
    fn from(metric: Metric<'_>) -> Self {
        match metric {
            Metric::ToolCall { tool, outcome, .. } => Self::ToolCall {
                tool: tool.name().to_owned(),
                text: outcome.unwrap().text(),
            },
            Metric::UnknownTool => Self::UnknownTool,
            Metric::ModelRequest {
                failed,
                input_tokens,
                ..
            } => Self::ModelRequest {
                failed,
                input_tokens,
            },
            Metric::Task(state) => Self::Task(state),
            Metric::Upstream(status) => Self::Upstream {
                name: status.name.clone(),
                state: status.state,
            },
            _ => Self::Other,
        }
    }
}

#[tokio::test]
async fn the_callback_gets_calls_model_requests_tasks_and_upstreams() {
    let recorded = Arc::new(Mutex::new(Vec::new()));
    let sink = recorded.clone();
    let app = tutor_app(with_upstreams())
        .await
        .on_metric(move |metric| sink.lock().unwrap().push(Recorded::from(metric)));

    let server = serve_and_use(app).await;

    for expected in [
        Recorded::Upstream {
            name: "up".to_owned(),
            state: SourceState::Connected,
        },
        Recorded::Upstream {
            name: BROKEN_SERVER.to_owned(),
            state: SourceState::Failed,
        },
        Recorded::ModelRequest {
            failed: true,
            input_tokens: 0,
        },
        Recorded::ModelRequest {
            failed: false,
            input_tokens: 7,
        },
        Recorded::ToolCall {
            tool: "add".to_owned(),
            text: "5".to_owned(),
        },
        Recorded::Task(TaskState::Completed),
        Recorded::UnknownTool,
    ] {
        let recorded = recorded.lock().unwrap();
        assert!(
            recorded.contains(&expected),
            "no {expected:?} in {recorded:?}"
        );
    }
    server.stop().await;
}

#[tokio::test]
async fn a_callback_that_panics_does_not_break_the_call() {
    let builder = builder().on_metric(|metric| {
        if matches!(metric, Metric::UnknownTool) {
            panic!("the callback is broken");
        }
    });
    let toolkit = builder.build().await.unwrap();

    let outcome = toolkit.execute("none", json!({})).await;

    assert_has(outcome.text(), &["unknown tool"]);
}

/// Builds the usual toolkit, and a server over it whose metrics can be scraped.
async fn toolkit_and_server() -> (Toolkit, Server) {
    let toolkit = builder().build().await.unwrap();
    let server = serve(App::new(toolkit.clone()).mcp(McpProfile::new())).await;
    (toolkit, server)
}

#[tokio::test]
async fn a_dropped_call_is_counted_as_abandoned() {
    let (toolkit, server) = toolkit_and_server().await;

    // This polls the call once, and then drops it.
    let outcome = toolkit.execute("hang", json!({})).now_or_never();
    assert!(outcome.is_none());

    let expected = r#"{outcome="abandoned",source="native",tool="hang"} 1"#;
    assert_has(scrape(&server).await, &[expected]);
}

#[tokio::test]
async fn tool_names_beyond_the_limit_share_one_label() {
    let (toolkit, server) = toolkit_and_server().await;

    // The name of an unknown tool must not use up a label.
    let unknown = toolkit.execute("none", json!({})).await;
    assert_has(unknown.text(), &["unknown tool"]);

    for number in 0..MAX_TOOL_LABELS + 10 {
        let name = format!("tool_{number}");
        let tool = FnTool::new(ToolSpec::new(&name, ""), async |_, _| Ok(()));
        toolkit.register(tool).unwrap();
        let outcome = with_timeout(toolkit.execute(&name, json!({}))).await;
        assert!(!outcome.is_error(), "{outcome:?}");
        toolkit.remove(&name);
    }

    let expected = r#"{outcome="done",source="native",tool="(other)"} 10"#;
    assert_has(scrape(&server).await, &[expected]);
}

#[tokio::test]
async fn with_access_rules_the_metrics_are_for_operators() {
    let config = json!({ "toolnexus": { "operators": { "callers": ["ann"] } } });
    let app = mcp_and_a2a(Toolkit::builder().config(config))
        .authenticate(tokens())
        .allow(Rule::callers(["*"]).tools(["*"]));
    let server = serve(app).await;

    for (token, expected) in [("ann-token", 200), ("bob-token", 403)] {
        let (status, _) = reply(metrics_request(&server).bearer_auth(token)).await;
        assert_eq!(status, expected, "{token}");
    }
}

#[tokio::test]
async fn a_call_that_is_declined_is_counted_as_suspended_and_then_as_failed() {
    let (toolkit, server) = toolkit_and_server().await;
    let arguments = json!({ "id": "7" });
    let mut question = suspended(toolkit.execute("delete", arguments.clone()).await);

    question.answer(question.request().decline("no")).unwrap();
    let cx = Context::default().resuming(question);
    let _ = toolkit.execute_with("delete", arguments, cx).await;

    let expected = [
        r#"{outcome="suspended",source="native",tool="delete"} 1"#,
        r#"{outcome="failed",source="native",tool="delete"} 1"#,
    ];
    assert_has(scrape(&server).await, &expected);
}

#[tokio::test]
async fn the_open_tasks_are_those_that_run_and_those_that_wait_for_their_turn() {
    let config = json!({ "toolnexus": { "limits": { "runningTasks": 1 } } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    for _ in 0..3 {
        let body = json!({
            "message": Message::user(json!({ "tool": "hang" })),
            "configuration": { "returnImmediately": true },
        });
        let send = http().post(format!("{}/a2a/tools/message:send", server.url()));
        reply(send.json(&body)).await;
    }

    wait_until(async || {
        let metrics = scrape(&server).await;
        metrics.contains(r#"tasks_open{state="working"} 1"#)
            && metrics.contains(r#"tasks_open{state="submitted"} 2"#)
    })
    .await;
}

#[tokio::test]
async fn a_server_that_is_stopped_for_being_idle_counts_as_up() {
    let config = json!({ "mcpServers": { "up": { "command": MOCK, "idleMs": "1ms" } } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    let toolkit = server.service().toolkit();
    wait_until(async || toolkit.status()[0].state == SourceState::Idle).await;

    assert_has(
        scrape(&server).await,
        &[r#"upstream_up{name="up",source="mcp"} 1"#],
    );
}
