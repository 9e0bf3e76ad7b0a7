//! Tools, skills and upstream servers in the console, under access rules.

use fixtures::tools::PACKING;
use toolnexus::{
    McpProfile, McpServer, OpenApi, Rule, Server, ToolSearch, ToolkitBuilder, Value, json,
};

use super::Console;
use crate::a2a::{MockPeer, v03_card};
use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, builder, closed_port, mcp_and_a2a, mock, names, reply, serve, tokens,
    toolkit, wait_until,
};

/// Serves `toolkit` with Ann as its operator. Its one rule gives Bob `refuse` and the tools of the
/// server `up`, and gives Ann nothing.
async fn serve_with_rule(toolkit: ToolkitBuilder) -> Server {
    let app = mcp_and_a2a(toolkit)
        .console(true)
        .authenticate(tokens())
        .operator("ann")
        .allow(Rule::callers(["bob"]).tools(["refuse", "up_*"]));
    serve(app).await
}

/// Adds two servers to the usual tools: `up` writes a log, and `broken` prints a secret and exits.
fn with_noisy_and_broken_servers() -> ToolkitBuilder {
    let broken = McpServer::local("broken", [MOCK, "die"]).env("SECRET", "hunter2hunter2");
    builder().server(mock(&["noisy"])).server(broken)
}

#[tokio::test]
async fn an_operator_sees_every_server_and_its_log_without_secrets() {
    let server = serve_with_rule(with_noisy_and_broken_servers()).await;

    let servers = Console::of(&server, "ann").get("servers").await;

    let sources = servers["sources"].to_string();
    assert_has(&sources, &["a line of log"]);
    assert_has(&sources, &["no licence for", r#""state":"failed""#]);
    assert!(!sources.contains("hunter2"), "{sources}");
    server.stop().await;
}

#[tokio::test]
async fn another_caller_sees_only_the_servers_of_their_tools_and_no_log() {
    let server = serve_with_rule(with_noisy_and_broken_servers()).await;

    let servers = Console::of(&server, "bob").get("servers").await;

    let sources = servers["sources"].as_array().unwrap();
    assert_eq!(sources.len(), 1);
    assert_eq!(sources[0]["state"], "connected");
    assert!(!servers.to_string().contains("line of log"), "{servers}");
    assert_eq!(servers.get("config"), None);
    server.stop().await;
}

#[tokio::test]
async fn the_rules_decide_which_tools_and_skills_are_listed_even_for_an_operator() {
    let server = serve_with_rule(builder().server(mock(&[])).skill_of::<PACKING>()).await;
    let ann = Console::of(&server, "ann");
    let bob = Console::of(&server, "bob");

    let bobs_tools = bob.get("tools").await;
    assert_eq!(bobs_tools[0]["definition"]["name"], "refuse");
    assert_eq!(bobs_tools[1]["origin"], "up");
    assert_eq!(bob.get("skills").await, json!([]));
    assert_eq!(ann.get("tools").await, json!([]));
    server.stop().await;
}

#[tokio::test]
async fn the_tools_that_search_and_code_mode_add_are_listed_once_beside_all_the_others() {
    let search = ToolSearch::above(1).pin(["add"]);
    let profile = McpProfile::new().code_mode().tool_search(search);
    let app = mcp_and_a2a(builder()).mcp(profile).console(true);
    let server = serve(app.authenticate(tokens())).await;

    let tools = Console::of(&server, "bob").get("tools").await;

    let tools = tools.as_array().unwrap().iter();
    let listed: Vec<_> = tools.map(|tool| &tool["definition"]["name"]).collect();
    let mut expected = names(&toolkit().await);
    expected.extend(["search_tools", "describe_tool", "run_code"].map(String::from));
    assert_eq!(json!(listed), json!(expected));
}

#[tokio::test]
async fn a_caller_sees_the_error_of_their_own_call() {
    let server = serve_with_rule(builder()).await;
    let call = modern(server.url(), "tools/call", json!({ "name": "refuse" }));
    reply(call.bearer_auth("bob-token")).await;

    let log = Console::of(&server, "bob").get("calls").await;

    assert_eq!(log["calls"][0]["error"], "out of stock");
}

/// Returns the id of the process that now runs the server `up`.
async fn upstream_pid(server: &Server) -> u32 {
    let toolkit = server.service().toolkit();
    let outcome = toolkit.execute("up_pid", json!({})).await;
    outcome.text().parse().unwrap()
}

#[tokio::test]
async fn only_an_operator_can_reconnect_a_server() {
    let server = serve_with_rule(builder().server(mock(&[]))).await;
    let ann = Console::of(&server, "ann");
    let bob = Console::of(&server, "bob");
    let first_pid = upstream_pid(&server).await;

    let up = json!({ "name": "up" });
    assert_eq!(bob.status("reconnect", &up).await, 403);
    assert_eq!(ann.status("reconnect", &up).await, 200);

    wait_until(async || upstream_pid(&server).await != first_pid).await;
    server.stop().await;
}

#[tokio::test]
async fn an_unknown_server_cannot_be_reconnected() {
    let server = serve_with_rule(builder().server(mock(&[]))).await;
    let ann = Console::of(&server, "ann");

    let status = ann.status("reconnect", &json!({ "name": "none" })).await;

    assert_eq!(status, 400);
    server.stop().await;
}

#[tokio::test]
async fn a_crash_is_still_shown_to_an_operator_once_the_server_is_up_again() {
    let server = serve_with_rule(builder().server(mock(&["noisy"]))).await;
    let toolkit = server.service().toolkit();

    assert!(toolkit.execute("up_crash", json!({})).await.is_error());
    wait_until(async || !toolkit.execute("up_pid", json!({})).await.is_error()).await;

    let servers = Console::of(&server, "ann").get("servers").await;
    let failure = &servers["sources"][0]["lastFailure"];
    assert_has(&failure["cause"], &["exit", "9"]);
    assert_has(&failure["stderr"], &["a line of log"]);
    let shown_to_bob = Console::of(&server, "bob").get("servers").await;
    assert_eq!(shown_to_bob["sources"][0].get("lastFailure"), None);
    server.stop().await;
}

#[tokio::test]
async fn the_state_of_a_peer_and_of_an_api_is_shown() {
    let peer = MockPeer::start(v03_card(), |_: &str, _: &Value| Ok(Value::Null)).await;
    let document = json!({ "openapi": "3.0.3", "paths": { "/a": { "get": {} } } });
    let api = OpenApi::from_value("api", document).base_url(closed_port());
    let server = serve_with_rule(builder().peer(peer.url.as_str()).openapi(api)).await;

    let servers = Console::of(&server, "ann").get("servers").await;

    let sources = servers["sources"].as_array().unwrap();
    for kind in ["a2a", "openapi"] {
        let source = sources.iter().find(|source| source["source"] == kind);
        assert_eq!(source.expect(kind)["state"], "connected", "{kind}");
    }
    server.stop().await;
}
