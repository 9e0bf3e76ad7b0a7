//! Which series of the metrics a call, a task or a source is counted in.

use axum::Router;
use fixtures::offers;
use futures_util::FutureExt as _;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    App, Context, FnTool, McpProfile, McpServer, Message, ModelClient, Rule, Server, SqlStore,
    ToolError, ToolSpec, Toolkit, ToolkitBuilder, Value, json, prompt, resource,
};

use crate::a2a::{MockPeer, v03_card};
use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, builder, closed_port, http, mcp_and_a2a, reply, serve, spawn, tokens,
    wait_until, write,
};

/// The text of `/metrics`, which is asked for as Ann.
async fn scrape(server: &Server) -> String {
    let request = http().get(format!("{}/metrics", server.url()));
    let response = request.bearer_auth("ann-token").send().await.unwrap();
    response.text().await.unwrap()
}

fn with_offers() -> ToolkitBuilder {
    builder().function(offers::note).function(offers::review)
}

fn review_arguments() -> Value {
    json!({ "code": "x", "tone": "blunt" })
}

#[tokio::test]
async fn what_a_caller_may_not_use_is_counted_as_if_it_did_not_exist() {
    let app = mcp_and_a2a(with_offers()).authenticate(tokens());
    let rule = Rule::callers(["bob"]).tools(["whoami"]);
    let server = serve(app.operator("ann").allow(rule)).await;

    for (method, params) in [
        ("tools/call", json!({ "name": "refuse" })),
        ("resources/read", json!({ "uri": "notes://7" })),
        (
            "prompts/get",
            json!({ "name": "review", "arguments": review_arguments() }),
        ),
    ] {
        reply(modern(server.url(), method, params).bearer_auth("bob-token")).await;
    }

    let expected = [
        "unknown_tool_calls_total 1",
        r#"resource_reads_total{outcome="refused",resource="(other)"} 1"#,
        r#"prompt_gets_total{outcome="refused",prompt="(other)"} 1"#,
    ];
    assert_has(scrape(&server).await, &expected);
}

/// Fails, asks a question or never ends, as `how` says.
async fn behave(how: &str, cx: Context) -> Result<String, ToolError> {
    match how {
        "fail" => return Err("no".into()),
        "ask" => cx.approve("Go on?")?,
        _ => std::future::pending().await,
    }
    Ok(String::new())
}

#[resource(uri = "acts://{how}")]
async fn act(how: String, cx: Context) -> Result<String, ToolError> {
    behave(&how, cx).await
}

/// Behaves as it is told to.
#[prompt]
async fn play(how: String, cx: Context) -> Result<String, ToolError> {
    behave(&how, cx).await
}

#[tokio::test]
async fn a_resource_and_a_prompt_are_counted_as_failed_suspended_or_abandoned() {
    let server = serve(mcp_and_a2a(builder().function(act).function(play))).await;
    let toolkit = server.service().toolkit();

    for how in ["fail", "ask"] {
        let meta = json!({ "capabilities": { "elicitation": {} } });
        let read = json!({ "uri": format!("acts://{how}"), "_meta": meta });
        let get = json!({ "name": "play", "arguments": { "how": how }, "_meta": meta });
        reply(modern(server.url(), "resources/read", read)).await;
        reply(modern(server.url(), "prompts/get", get)).await;
    }
    // Each of these is polled once, and then dropped.
    let read = toolkit.read_resource("acts://hang");
    assert!(read.now_or_never().is_none());
    let get = toolkit.get_prompt("play", json!({ "how": "hang" }));
    assert!(get.now_or_never().is_none());

    let metrics = scrape(&server).await;
    for outcome in ["failed", "suspended", "abandoned"] {
        let reads = format!(r#"{{outcome="{outcome}",resource="acts://{{how}}"}} 1"#);
        let gets = format!(r#"{{outcome="{outcome}",prompt="play"}} 1"#);
        assert_has(&metrics, &[&reads, &gets]);
    }
}

#[tokio::test]
async fn a_uri_that_is_passed_to_a_server_which_does_not_list_it_gets_no_label() {
    let upstream = serve(mcp_and_a2a(with_offers())).await;
    let up = McpServer::remote("up", format!("{}/mcp", upstream.url()));
    let gateway = serve(mcp_and_a2a(Toolkit::builder().server(up))).await;

    let params = json!({ "uri": "made://up" });
    reply(modern(gateway.url(), "resources/read", params)).await;

    let expected = r#"resource_reads_total{outcome="failed",resource="(other)"} 1"#;
    assert_has(scrape(&gateway).await, &[expected]);
}

async fn run_model(toolkit: &Toolkit) {
    let client = ModelClient::with_provider(ScriptedModel::new().text("ok"));
    client.run("hi", toolkit).await.unwrap();
}

#[tokio::test]
async fn resources_prompts_and_models_share_the_2000_names_with_the_tools() {
    let toolkit = with_offers().build().await.unwrap();
    let server = serve(App::new(toolkit.clone()).mcp(McpProfile::new())).await;
    for number in 0..2000 {
        let name = format!("tool_{number}");
        let tool = FnTool::new(ToolSpec::new(&name, ""), async |_, _| Ok(()));
        toolkit.register(tool).unwrap();
        assert!(!toolkit.execute(&name, json!({})).await.is_error());
        toolkit.remove(&name);
    }

    toolkit.read_resource("notes://7").await.unwrap();
    toolkit
        .get_prompt("review", review_arguments())
        .await
        .unwrap();
    run_model(&toolkit).await;

    let expected = [
        r#"resource_reads_total{outcome="done",resource="(other)"} 1"#,
        r#"prompt_gets_total{outcome="done",prompt="(other)"} 1"#,
        r#"model_requests_total{model="(other)",outcome="done"} 1"#,
    ];
    assert_has(scrape(&server).await, &expected);
}

#[tokio::test]
async fn a_model_without_a_price_has_no_cost() {
    let toolkit = builder().build().await.unwrap();
    let server = serve(App::new(toolkit.clone()).mcp(McpProfile::new())).await;

    run_model(&toolkit).await;

    let metrics = scrape(&server).await;
    assert_has(&metrics, &["model_requests_total{"]);
    assert!(!metrics.contains("model_cost_total"), "{metrics}");
}

#[tokio::test]
async fn a_task_that_asks_is_counted_as_input_required_by_its_own_replica_alone() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let start = async || {
        let store = SqlStore::open(&url).await.unwrap();
        serve(mcp_and_a2a(builder()).store(store)).await
    };
    let server = start().await;
    let replica = start().await;

    let message = Message::user(json!({ "tool": "delete", "arguments": { "id": "7" } }));
    let send = http().post(format!("{}/a2a/tools/message:send", server.url()));
    reply(send.json(&json!({ "message": message }))).await;

    let counted = r#"tasks_total{state="input-required"} 1"#;
    wait_until(async || scrape(&server).await.contains(counted)).await;
    assert!(!scrape(&replica).await.contains("tasks_total{"));
}

#[tokio::test]
async fn peers_and_apis_are_reported_as_up_or_down_and_a_disabled_server_not_at_all() {
    let peer = MockPeer::start(v03_card(), |_: &str, _: &Value| Ok(Value::Null)).await;
    let nothing = spawn(Router::new()).await;
    let folder = tempfile::tempdir().unwrap();
    let document = json!({ "openapi": "3.0.3", "paths": { "/a": { "get": {}, "put": {} } } });
    let document = write(folder.path(), "api.json", document.to_string());
    let config = json!({
        "mcpServers": { "off": { "command": MOCK, "enabled": false } },
        "agents": { "lib": { "card": peer.url }, "gone": { "card": nothing } },
        "toolnexus": { "openapi": {
            "shop": { "document": document, "baseUrl": closed_port() },
            "lost": { "document": format!("{nothing}/api.json") },
        } },
    });
    let server = serve(mcp_and_a2a(Toolkit::builder().config(config))).await;
    server.service().toolkit().ready().await;

    let metrics = scrape(&server).await;

    let expected = [
        r#"upstream_up{name="lib",source="a2a"} 1"#,
        r#"upstream_up{name="gone",source="a2a"} 0"#,
        r#"upstream_up{name="shop",source="openapi"} 1"#,
        r#"upstream_up{name="lost",source="openapi"} 0"#,
        r#"upstream_tools{name="shop",source="openapi"} 2"#,
    ];
    assert_has(&metrics, &expected);
    assert!(!metrics.contains(r#"name="off""#), "{metrics}");
}
