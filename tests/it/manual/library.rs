//! The promises of the page on the library that no other module tests.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use clap::Parser as _;
use toolnexus::testing::a2a_client;
use toolnexus::{
    A2aProfile, App, Args, Audit, Context, ErrorKind, HttpTool, McpServer, Outcome, Output, Rule,
    Server, TaskContext, ToolError, ToolHooks, ToolSpec, Toolkit, Value, agent, async_trait, json,
    prompt, tool,
};

use super::reference::page::{Page, code_in};
use crate::cli::with_own_flags;
use crate::mcp::legacy;
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, reply, run, serve, spawn, tokens, with_timeout,
};
use crate::toolkit::command_serving;

const PAGE: &str = include_str!("../../../docs/reference/library.md");
const MANIFEST: &str = include_str!("../../../toolnexus/Cargo.toml");

/// Returns the features of the manifest, each with the list that it turns on.
fn features() -> impl Iterator<Item = (&'static str, &'static str)> {
    MANIFEST
        .lines()
        .skip_while(|line| *line != "[features]")
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.split_once(" = ["))
}

fn is_turned_on_by(feature: &str, by: &str) -> bool {
    features().any(|(name, list)| {
        let turns_on = list.contains(&format!("\"{feature}\""));
        turns_on && (name == by || is_turned_on_by(name, by))
    })
}

#[test]
fn the_table_of_features_has_each_feature_and_whether_it_is_a_default() {
    let rows = PAGE
        .lines()
        .skip_while(|line| !line.starts_with("| Feature |"))
        .take_while(|line| line.starts_with('|'));
    let mut listed = BTreeSet::new();
    for row in rows {
        let cells: Vec<_> = row.split('|').collect();
        for name in cells[1].split('`').skip(1).step_by(2) {
            listed.insert((name, cells[2].trim() == "yes"));
        }
    }

    let real: BTreeSet<_> = features()
        .filter(|(name, _)| *name != "default")
        .map(|(name, _)| (name, is_turned_on_by(name, "default")))
        .collect();
    assert_eq!(listed, real);
}

#[test]
fn full_turns_on_every_other_feature() {
    for (name, _) in features().filter(|(name, _)| !["default", "full"].contains(name)) {
        assert!(is_turned_on_by(name, "full"), "{name}");
    }
}

/// Hooks that fail the calls of `add`, and note the name and the outcome of each call.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl ToolHooks for Witness {
    async fn before(&self, tool: &ToolSpec, _: &mut Value, _: &Context) -> Result<(), ToolError> {
        if tool.name() == "add" {
            return Err(std::io::Error::other("no table `rules`").into());
        }
        Ok(())
    }

    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        let line = format!("{}: {}", tool.name(), outcome.text());
        self.0.lock().unwrap().push(line);
    }
}

#[tool]
fn query() -> std::io::Result<()> {
    Err(std::io::Error::other("no table `cards`"))
}

#[tool]
async fn relay(cx: Context) -> String {
    let error = cx.call("query", json!({})).await.unwrap_err();
    error.message().to_owned()
}

#[tokio::test]
async fn a_calling_tool_gets_a_masked_error_and_the_after_hooks_get_the_whole() {
    let witness = Witness::default();
    let builder = Toolkit::builder().function(query).function(relay);
    let builder = builder.hooks(witness.clone()).mask_errors(true);
    let toolkit = builder.build().await.unwrap();

    let relayed = toolkit.execute("relay", json!({})).await.text();

    assert!(relayed.starts_with("internal error (error id"), "{relayed}");
    assert_eq!(witness.0.lock().unwrap()[0], "query: no table `cards`");
}

#[tokio::test]
async fn the_error_of_a_hook_is_masked() {
    let builder = builder().hooks(Witness::default()).mask_errors(true);
    let toolkit = builder.build().await.unwrap();

    let text = toolkit.execute("add", json!({})).await.text();

    assert!(text.starts_with("internal error (error id"), "{text}");
}

#[tool(internal)]
fn open_safe() -> &'static str {
    "open"
}

#[agent(tools(open_safe), handler = guard)]
struct Guard;

async fn guard(task: TaskContext) -> Result<String, ToolError> {
    Ok(task.call("open_safe", json!({})).await?.text())
}

#[tokio::test]
async fn hooks_see_the_call_of_an_internal_tool() {
    let witness = Witness::default();
    let builder = Toolkit::builder().agent_of::<Guard>();
    let app = App::new(builder.hooks(witness.clone())).a2a(A2aProfile::new());
    let service = app.build().await.unwrap();

    let agent = a2a_client(&service, "/a2a/guard").await.unwrap();
    agent.send("Open it.").await.unwrap();

    assert_eq!(*witness.0.lock().unwrap(), ["open_safe: open"]);
}

#[tokio::test]
async fn stopping_a_nested_service_lets_axum_shut_down_despite_an_open_stream() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let router = axum::Router::new().nest("/ai", service.router());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ai/mcp/sse", listener.local_addr().unwrap());
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let server = axum::serve(listener, router).with_graceful_shutdown(async move {
        stopped.await.unwrap();
        service.stop().await;
    });
    let server = tokio::spawn(server.into_future());

    // The request's own timeout must not be what ends the stream.
    let request = http().get(url).timeout(std::time::Duration::from_secs(600));
    let mut stream = request.send().await.unwrap();
    let first = with_timeout(stream.chunk()).await.unwrap().unwrap();
    assert_has(String::from_utf8_lossy(&first), &["/ai/mcp/"]);
    stop.send(()).unwrap();

    with_timeout(server).await.unwrap().unwrap();
}

#[derive(clap::Parser)]
struct Nested {
    #[command(subcommand)]
    command: Own,
}

#[derive(clap::Subcommand)]
enum Own {
    Ai {
        #[command(flatten)]
        toolnexus: Args<Nested>,
    },
}

#[test]
fn our_commands_can_stand_below_a_command_of_the_program() {
    assert!(Nested::try_parse_from(["shop", "ai", "tools", "--json"]).is_ok());
    assert!(Nested::try_parse_from(["shop", "tools", "--json"]).is_err());
}

#[derive(clap::Parser)]
struct Demanding {
    #[arg(long)]
    region: String,
    #[command(flatten)]
    toolnexus: Args<Self>,
}

#[test]
fn a_required_flag_is_required_for_schema_and_completions_too() {
    for command in [&["schema"][..], &["completions", "zsh"]] {
        let with_flag = [&["shop", "--region", "eu"][..], command].concat();
        let without_flag = [&["shop"][..], command].concat();

        assert!(Demanding::try_parse_from(with_flag).is_ok());
        assert!(Demanding::try_parse_from(without_flag).is_err());
    }
}

#[test]
fn a_flag_that_is_not_global_cannot_stand_after_the_command() {
    let parsed = Demanding::try_parse_from(["shop", "schema", "--region", "eu"]);

    assert_eq!(
        parsed.err().unwrap().kind(),
        clap::error::ErrorKind::UnknownArgument
    );
}

#[cfg(debug_assertions)]
#[test]
#[should_panic = "Global arguments cannot be required"]
fn a_required_global_flag_panics_in_a_debug_build() {
    #[derive(clap::Parser)]
    struct Flags {
        #[arg(long, global = true)]
        region: String,
        #[command(flatten)]
        toolnexus: Args<Self>,
    }

    let _ = Flags::try_parse_from(["shop", "--region", "eu", "schema"]);
}

#[test]
fn a_feature_turns_on_what_its_row_says_that_it_implies() {
    let mut checked = 0;
    for row in Page::reference("library").rows(&["Feature"]) {
        if let Some((_, implied)) = row.cell(2).split_once("It implies ") {
            let implied = code_in(implied).next().unwrap();
            assert!(is_turned_on_by(implied, row.name()), "{}", row.name());
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[tool]
async fn fetch_from_safe(cx: Context) -> Result<String, ToolError> {
    Ok(cx.call("open_safe", json!({})).await?.text())
}

#[agent(tools(open_safe, fetch_from_safe), handler = send_for)]
struct Banker;

async fn send_for(task: TaskContext) -> Result<String, ToolError> {
    Ok(task.call("fetch_from_safe", json!({})).await?.text())
}

#[tokio::test]
async fn a_tool_that_runs_for_an_agent_reaches_its_internal_tool_and_the_call_is_audited() {
    let (sender, mut audited) = tokio::sync::mpsc::unbounded_channel();
    let audit = Audit::to(move |event| drop(sender.send(event.tool.to_owned())));
    let app = App::new(Toolkit::builder().agent_of::<Banker>()).a2a(A2aProfile::new());
    let service = app.audit(audit).build().await.unwrap();

    let agent = a2a_client(&service, "/a2a/banker").await.unwrap();

    assert_eq!(agent.send("Fetch it.").await.unwrap().text(), "open");
    while with_timeout(audited.recv()).await.unwrap() != "open_safe" {}
}

#[tokio::test]
async fn the_command_line_has_no_internal_tool() {
    let folder = tempfile::tempdir().unwrap();

    let ended = run(&mut with_own_flags(folder.path(), &["call", "stray"]), "").await;

    assert_has(ended.stdout + &ended.stderr, &["unknown tool `stray`"]);
}

#[tool]
fn pay() -> anyhow::Result<()> {
    Err(anyhow::Error::from(query().unwrap_err()).context("paying"))
}

#[tokio::test]
async fn without_masking_the_caller_gets_all_the_causes_of_an_error() {
    let toolkit = Toolkit::builder().function(pay).build().await.unwrap();

    let text = toolkit.execute("pay", json!({})).await.text();

    assert_eq!(text, "paying: no table `cards`");
}

#[prompt]
fn statement() -> std::io::Result<()> {
    query()
}

#[tokio::test]
async fn the_error_of_a_prompt_is_masked() {
    let builder = Toolkit::builder().function(statement).mask_errors(true);
    let server = serve(mcp_and_a2a(builder)).await;

    let (_, body) = reply(legacy(
        server.url(),
        "prompts/get",
        json!({ "name": "statement" }),
    ))
    .await;

    assert_has(&body["error"]["message"], &["internal error (error id"]);
    assert!(!body.to_string().contains("cards"), "{body}");
}

#[tool(timeout = "1ms")]
async fn stuck() {
    std::future::pending().await
}

#[tokio::test]
async fn a_timeout_and_the_error_result_of_a_server_or_an_api_are_not_masked() {
    let folder = tempfile::tempdir().unwrap();
    let command = command_serving(folder.path(), json!([{ "name": "echo" }]));
    let refuse = async || (StatusCode::BAD_REQUEST, "no such order");
    let api = spawn(Router::new().fallback(refuse)).await;
    let builder = Toolkit::builder()
        .function(stuck)
        .server(McpServer::local("up", command))
        .http(HttpTool::new(ToolSpec::new("api", ""), "GET", api));
    let toolkit = builder.mask_errors(true).build().await.unwrap();
    let failed = json!({ "isError": true, "content": [{ "type": "text", "text": "sold out" }] });

    for (name, arguments, expected) in [
        ("stuck", json!({}), "its timeout of 1ms"),
        ("up_echo", json!({ "result": failed }), "sold out"),
        ("api", json!({}), "no such order"),
    ] {
        let outcome = toolkit.execute(name, arguments).await;

        assert!(outcome.is_error(), "{outcome:?}");
        assert_has(outcome.text(), &[expected]);
    }
    toolkit.close().await;
}

/// Serves a private and a public route, with these `limits`. No access rule gives Bob anything.
async fn serve_routes(limits: Value) -> Server {
    let echo = |path| Router::new().route(path, get(async |body: String| body));
    let app = mcp_and_a2a(builder().config(json!({ "toolnexus": { "limits": limits } })))
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["*"]))
        .routes(echo("/private"))
        .public_routes(echo("/public"));
    serve(app).await
}

fn as_bob(server: &Server, path: &str) -> reqwest::RequestBuilder {
    http()
        .get(format!("{}{path}", server.url()))
        .bearer_auth("bob-token")
}

#[tokio::test]
async fn a_route_passes_no_access_rule_but_the_checks_of_host_origin_and_size() {
    let server = serve_routes(json!({ "requestBytes": 1000 })).await;

    for path in ["/private", "/public"] {
        let request = || as_bob(&server, path);
        for (request, expected) in [
            (request(), 200),
            (request().header("host", "other.example"), 403),
            (request().header("origin", "https://other.example"), 403),
            (request().body("x".repeat(1001)), 413),
        ] {
            assert_eq!(reply(request).await.0, expected, "{path}");
        }
    }
}

#[tokio::test]
async fn only_a_route_that_needs_credentials_has_the_rate_limit() {
    let server = serve_routes(json!({ "requestsPerSecond": 1, "requestBurst": 1 })).await;

    with_timeout(async { while reply(as_bob(&server, "/private")).await.0 != 429 {} }).await;

    for _ in 0..3 {
        assert_eq!(reply(as_bob(&server, "/public")).await.0, 200);
    }
}

#[tokio::test]
async fn execute_has_no_internal_tool() {
    let toolkit = Toolkit::builder()
        .function(open_safe)
        .build()
        .await
        .unwrap();

    let outcome = toolkit.execute("open_safe", json!({})).await;

    assert_has(outcome.text(), &["unknown tool `open_safe`"]);
}

#[tool]
fn sell(is_whole_result: bool) -> Result<(), ToolError> {
    if is_whole_result {
        return Err(ToolError::from_output(Output::from("sold out")));
    }
    Err(ToolError::of(ErrorKind::Unavailable, "sold out"))
}

#[tokio::test]
async fn an_error_that_is_made_of_a_kind_or_of_a_result_is_not_masked() {
    let builder = Toolkit::builder().function(sell).mask_errors(true);
    let toolkit = builder.build().await.unwrap();

    for is_whole_result in [true, false] {
        let arguments = json!({ "is_whole_result": is_whole_result });

        assert_eq!(toolkit.execute("sell", arguments).await.text(), "sold out");
    }
}

#[test]
fn the_manifest_asks_of_other_crates_what_the_page_says() {
    let line_of = |name: &str| {
        let start = format!("{name} = {{");
        MANIFEST
            .lines()
            .find(|line| line.starts_with(&start))
            .unwrap()
    };

    assert_has(PAGE, &["any rusqlite from 0.32 to 0.44", "needs clap 4"]);
    assert_has(line_of("rusqlite"), &[r#"">=0.32, <0.45""#, r#""bundled""#]);
    assert_has(line_of("clap"), &[r#"version = "4""#]);
}
