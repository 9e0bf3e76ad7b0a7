//! MCP Apps: the views of a program's own tools, and those of its servers through a gateway.

use toolnexus::mcp::{AppView, Icon, Visibility};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    App, Filter, FnTool, McpProfile, Message, ModelClient, Resource, Rule, Server, ToolSearch,
    ToolSpec, Toolkit, ToolkitBuilder, Value, a2a, json, prompt, resource, tool,
};

use super::client::Client;
use super::requests::{LEGACY, MODERN, legacy, modern, result, text_of};
use super::scripted::{Script, text};
use super::setup::{gateway_to, prompt, upstream};
use crate::support::{assert_has, mcp_and_a2a, program, reply, run, serve, tokens, write};

const EXTENSION: &str = "io.modelcontextprotocol/ui";
const VIEW_TYPE: &str = "text/html;profile=mcp-app";

/// Shows a map.
#[tool(
    ui(
        html = "views/map.html",
        resource_domains("https://*.tiles.example"),
        connect_domains("wss://live.example"),
        permissions(geolocation),
        prefers_border,
    ),
    icon(src = "views/pin.svg", sizes("any"), theme = "dark"),
    icon = "https://example.com/pin.png",
    meta("com.example/tier" = 2)
)]
fn show_map() -> &'static str {
    "a map"
}

/// Zooms in.
#[tool(ui(visibility = "app"))]
fn zoom() -> &'static str {
    "zoomed"
}

fn own_app() -> ToolkitBuilder {
    Toolkit::builder().function(show_map).function(zoom)
}

fn settings() -> Value {
    json!({ "mimeTypes": [VIEW_TYPE] })
}

/// A client that shows views.
async fn host_of(server: &Server, revision: &str) -> Client {
    let capabilities = json!({ "extensions": { EXTENSION: settings() } });
    Client::of(server.url(), revision, capabilities).await
}

async fn tool_names(client: &Client) -> Vec<String> {
    let listed = client.get("tools/list", json!({})).await;
    let tools = listed["tools"].as_array().unwrap().iter();
    tools
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}

/// Reads the view of the tool at `index` in the list.
async fn view_of(client: &Client, index: usize) -> Value {
    let listed = client.get("tools/list", json!({})).await;
    let uri = &listed["tools"][index]["_meta"]["ui"]["resourceUri"];
    let mut read = client.get("resources/read", json!({ "uri": uri })).await;
    assert_eq!(read["contents"][0]["uri"], *uri, "{read}");
    read["contents"][0].take()
}

#[tokio::test]
async fn a_tool_has_its_view_with_the_settings_for_its_sandbox() {
    let server = serve(mcp_and_a2a(own_app())).await;

    for revision in ["2025-06-18", MODERN] {
        let view = view_of(&host_of(&server, revision).await, 0).await;

        assert_eq!(view["mimeType"], VIEW_TYPE);
        assert_eq!(view["text"], include_str!("views/map.html"));
        let expected = json!({
            "csp": {
                "connectDomains": ["wss://live.example"],
                "resourceDomains": ["https://*.tiles.example"],
            },
            "permissions": { "geolocation": {} },
            "prefersBorder": true,
        });
        assert_eq!(view["_meta"]["ui"], expected);
    }
}

#[tokio::test]
async fn a_tool_for_views_is_listed_only_for_a_client_that_shows_them() {
    let server = serve(mcp_and_a2a(own_app())).await;

    for revision in [LEGACY, MODERN] {
        let plain = Client::of(server.url(), revision, json!({})).await;
        let host = host_of(&server, revision).await;

        assert_eq!(tool_names(&plain).await, ["show_map"]);
        assert_eq!(tool_names(&host).await, ["show_map", "zoom"]);
        assert_eq!(text_of(&host.call("zoom").await), "zoomed");
    }
}

#[tokio::test]
async fn a_model_is_not_offered_a_tool_for_views_and_cannot_call_it() {
    let toolkit = own_app().build().await.unwrap();
    let model = ScriptedModel::new().call("zoom", json!({})).text("no");

    let client = ModelClient::with_provider(model.clone());
    let run = client.run("Zoom in.", &toolkit).await.unwrap();

    assert_eq!(model.requests()[0].tools().len(), 1);
    assert_has(&run.calls[0].1.text, &["unknown tool"]);
    assert_eq!(toolkit.execute("zoom", json!({})).await.text(), "zoomed");
}

#[tokio::test]
async fn a_tool_for_views_is_out_of_reach_of_tool_search_and_of_agents_over_a2a() {
    let profile = McpProfile::new().tool_search(ToolSearch::above(0));
    let server = serve(mcp_and_a2a(own_app()).mcp(profile)).await;
    let host = host_of(&server, MODERN).await;
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", server.url()));
    let bridge = bridge.await.unwrap();

    let wrapped = json!({ "name": "call_tool", "arguments": { "name": "zoom" } });
    let over_a2a = bridge.send(Message::user(json!({ "tool": "zoom" }))).await;

    assert_has(host.get("tools/call", wrapped).await, &["unknown tool"]);
    assert_has(format!("{over_a2a:?}"), &["unknown tool"]);
    assert!(!bridge.card().as_json().to_string().contains("zoom"));
    assert_has(tool_names(&host).await.join(" "), &["show_map", "zoom"]);
}

/// A server with a view that no list has. Its tool `refresh` is for that view, and gives `name`.
pub(super) fn remote_app(revision: &'static str, name: &'static str) -> Script {
    let with_view = json!({ "ui": { "resourceUri": "ui://app/main.html" } });
    let for_view = json!({ "ui": { "visibility": ["app"] } });
    let for_model = json!({ "ui": { "visibility": ["model"] } });
    Script::new(revision)
        .tool(json!({ "name": "show", "_meta": with_view }), text("shown"))
        .tool(json!({ "name": "refresh", "_meta": for_view }), text(name))
        .tool(json!({ "name": "wipe", "_meta": for_model }), text("wiped"))
        .on("resources/read", move |read| {
            assert_eq!(read.params()["uri"], "ui://app/main.html");
            let page = json!({ "uri": "ui://app/main.html", "mimeType": VIEW_TYPE, "text": name });
            read.result(json!({ "contents": [page] }))
        })
}

#[tokio::test]
async fn a_gateway_announces_the_extension_to_its_clients_and_to_its_servers() {
    let old = remote_app(LEGACY, "old").start().await;
    let new = remote_app(MODERN, "new").start().await;
    let builder = Toolkit::builder()
        .server(old.named("old"))
        .server(new.named("new"));
    let gateway = serve(mcp_and_a2a(builder)).await;

    let hello = json!({ "protocolVersion": LEGACY, "capabilities": {} });
    let greeting = result(legacy(gateway.url(), "initialize", hello)).await;
    let discovered = result(modern(gateway.url(), "server/discover", json!({}))).await;

    let [initialize, list] = [old.received("initialize"), new.received("tools/list")];
    for capabilities in [
        &greeting["capabilities"],
        &discovered["capabilities"],
        &initialize[0].params()["capabilities"],
        &list[0].params()["_meta"]["io.modelcontextprotocol/clientCapabilities"],
    ] {
        assert_eq!(capabilities["extensions"][EXTENSION], settings());
    }
}

#[tokio::test]
async fn a_view_is_read_through_a_gateway_and_calls_its_tools_by_their_bare_names() {
    let gateway = gateway_to(remote_app(LEGACY, "up").start().await.up()).await;

    for revision in [LEGACY, MODERN] {
        let host = host_of(&gateway, revision).await;

        assert_eq!(view_of(&host, 0).await["text"], "up");
        assert_eq!(text_of(&host.call("refresh").await), "up");
        assert_has(host.call("wipe").await, &["unknown tool"]);
    }
}

#[tokio::test]
async fn the_tools_of_a_server_without_views_have_no_bare_names() {
    let script = Script::new(MODERN).tool(json!({ "name": "plain" }), text("ok"));
    let gateway = gateway_to(script.start().await.up()).await;

    let refusal = host_of(&gateway, MODERN).await.call("plain").await;

    assert_has(refusal, &["unknown tool"]);
}

async fn two_apps() -> ToolkitBuilder {
    Toolkit::builder()
        .server(remote_app(MODERN, "one").start().await.named("one"))
        .server(remote_app(MODERN, "two").start().await.named("two"))
}

#[tokio::test]
async fn two_servers_with_one_uri_each_keep_their_view_and_a_bare_name_is_not_guessed() {
    let gateway = serve(mcp_and_a2a(two_apps().await)).await;
    let host = host_of(&gateway, MODERN).await;

    assert_eq!(view_of(&host, 0).await["text"], "one");
    assert_eq!(view_of(&host, 3).await["text"], "two");
    assert_has(host.call("refresh").await, &["`one`", "`two`", "prefix"]);

    let shared = json!({ "uri": "ui://app/main.html" });
    assert_has(
        host.get("resources/read", shared).await,
        &["there is no resource"],
    );
}

#[tokio::test]
async fn a_listed_view_is_listed_under_the_uri_that_its_tool_has() {
    let view = json!({ "uri": "ui://app/main.html", "name": "main" });
    let mut builder = Toolkit::builder();
    for name in ["one", "two"] {
        let script = remote_app(MODERN, name)
            .capability("resources", json!({}))
            .always("resources/list", json!({ "resources": [view] }));
        builder = builder.server(script.start().await.named(name));
    }
    let gateway = serve(mcp_and_a2a(builder)).await;
    let host = host_of(&gateway, MODERN).await;

    let listed = host.get("resources/list", json!({})).await;

    assert_eq!(
        listed["resources"][0]["uri"],
        view_of(&host, 0).await["uri"]
    );
    assert_eq!(
        listed["resources"][1]["uri"],
        view_of(&host, 3).await["uri"]
    );
}

#[tokio::test]
async fn a_call_that_may_be_meant_for_an_excluded_tool_does_not_go_to_another_server() {
    let one = remote_app(MODERN, "one").start().await.named("one");
    let builder = Toolkit::builder()
        .server(one.tools(Filter::all().except(["refresh"])))
        .server(remote_app(MODERN, "two").start().await.named("two"));
    let gateway = serve(mcp_and_a2a(builder)).await;

    let refusal = host_of(&gateway, MODERN).await.call("refresh").await;

    assert_has(refusal, &["more than one tool"]);
}

#[tokio::test]
async fn a_bare_name_passes_two_gateways() {
    let inner = gateway_to(remote_app(LEGACY, "up").start().await.up()).await;
    let outer = gateway_to(upstream(&inner)).await;
    let host = host_of(&outer, MODERN).await;

    assert_eq!(view_of(&host, 0).await["text"], "up");
    assert_eq!(text_of(&host.call("refresh").await), "up");
}

#[tokio::test]
async fn a_bare_name_is_found_among_lists_that_its_caller_has_yet_to_be_given() {
    let script = remote_app(LEGACY, "up").on("tools/list", |list| {
        let view = json!({ "ui": { "resourceUri": "ui://app/main.html" } });
        let mut tools = vec![json!({ "name": "show", "_meta": view })];
        tools.extend(list.header("x-user").map(|_| json!({ "name": "refresh" })));
        list.result(json!({ "tools": tools }))
    });
    let server = script.start().await.up();
    let gateway = gateway_to(server.per_caller().forward_header("x-user")).await;

    let call = modern(gateway.url(), "tools/call", json!({ "name": "refresh" }));

    assert_eq!(text_of(&result(call.header("x-user", "ann")).await), "up");
}

#[tokio::test]
async fn the_headers_of_a_call_by_a_bare_name_must_match_its_arguments() {
    let region = json!({ "type": "string", "x-mcp-header": "Region" });
    let definition = json!({ "name": "move", "inputSchema": { "properties": { "to": region } } });
    let script = remote_app(MODERN, "up").tool(definition, text("moved"));
    let gateway = gateway_to(script.start().await.up()).await;

    let params = json!({ "name": "move", "arguments": { "to": "eu" } });
    let call = modern(gateway.url(), "tools/call", params).header("mcp-param-region", "us");

    assert_eq!(reply(call).await.1["error"]["code"], -32020);
}

#[tokio::test]
async fn a_bare_name_and_a_view_are_under_the_access_rules_of_their_tools() {
    let toolkit = two_apps().await.build().await.unwrap();
    let first_view = toolkit.tools()[0].spec().meta("ui").unwrap()["resourceUri"].clone();
    let app = App::new(toolkit)
        .mcp(McpProfile::new())
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["two_*"]))
        .allow(Rule::callers(["bob"]).tools(["one_show"]));
    let gateway = serve(app).await;
    let send = async |token, method, params| {
        let (_, response) = reply(modern(gateway.url(), method, params).bearer_auth(token)).await;
        response
    };
    let refresh = json!({ "name": "refresh" });
    let first_view = json!({ "uri": first_view });

    let by_ann = send("ann-token", "tools/call", refresh.clone()).await;
    let by_bob = send("bob-token", "tools/call", refresh).await;
    assert_eq!(text_of(&by_ann["result"]), "two");
    assert_has(&by_bob["error"], &["unknown tool"]);

    let by_ann = send("ann-token", "resources/read", first_view.clone()).await;
    let by_bob = send("bob-token", "resources/read", first_view).await;
    assert!(by_ann["error"].is_object(), "{by_ann}");
    assert_eq!(by_bob["result"]["contents"][0]["text"], "one");
}

#[tokio::test]
async fn the_builders_attach_a_view_as_the_attribute_does() {
    let spec = ToolSpec::new("chart", "")
        .with_view(AppView::new("\u{feff}<!doctype html>").frame_domains(["https://a.example"]))
        .with_visibility(Visibility::Model);
    let tool = FnTool::new(spec, async |_, _| Ok("a chart"));
    let server = serve(mcp_and_a2a(Toolkit::builder().tool(tool))).await;

    let view = view_of(&host_of(&server, MODERN).await, 0).await;

    assert_eq!(view["text"], "<!doctype html>");
    let csp = json!({ "frameDomains": ["https://a.example"] });
    assert_eq!(view["_meta"]["ui"]["csp"], csp);
}

/// The legend.
#[resource(uri = "map://legend", icon = "https://example.com/a.png", meta("k" = "v"))]
fn legend() -> &'static str {
    "legend"
}

/// Asks for the way.
#[prompt(icon = "https://example.com/a.png", meta("k" = "v"))]
fn directions() -> &'static str {
    "Which way?"
}

#[tokio::test]
async fn tools_resources_and_prompts_have_icons_and_meta_from_attributes_and_builders() {
    let icon = Icon::new("https://example.com/a.png");
    let read = FnTool::new(ToolSpec::new("scale", ""), async |_, _| Ok("1:100"));
    let scale = Resource::new("map://scale", read).with_icon(icon.clone());
    let builder = own_app()
        .function(legend)
        .function(directions)
        .resource(scale.with_meta("k", "v"))
        .prompt(prompt("hello").with_icon(icon).with_meta("k", "v"));
    let server = serve(mcp_and_a2a(builder)).await;
    let client = Client::modern(server.url());

    let tool = &client.get("tools/list", json!({})).await["tools"][0];
    assert_eq!(tool["_meta"]["com.example/tier"], 2);
    assert_has(
        &tool["icons"][0],
        &["data:image/svg+xml;base64,", "dark", "any"],
    );
    assert_eq!(
        tool["icons"][1],
        json!({ "src": "https://example.com/pin.png" })
    );

    for (method, list) in [("resources/list", "resources"), ("prompts/list", "prompts")] {
        let listed = client.get(method, json!({})).await;
        for entry in [&listed[list][0], &listed[list][1]] {
            assert_eq!(
                entry["icons"],
                json!([{ "src": "https://example.com/a.png" }])
            );
            assert_eq!(entry["_meta"], json!({ "k": "v" }), "{entry}");
        }
    }
}

#[tokio::test]
async fn the_command_line_marks_a_tool_for_views_and_shows_all_of_its_result() {
    let definition = json!({ "name": "poll", "_meta": { "ui": { "visibility": ["app"] } } });
    let content = [
        json!({ "type": "text", "text": "Stale." }),
        json!({ "type": "text", "text": "{ \"n\": 1 }" }),
    ];
    let result = json!({ "content": content, "structuredContent": { "n": 1 } });
    let server = Script::new(MODERN).tool(definition, result).start().await;
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        json!({ "mcpServers": { "up": { "url": server.url } } }).to_string(),
    );
    let command = async |arguments: &[&str]| run(&mut program(folder.path(), arguments), "").await;

    let table = command(&["tools"]).await.stdout;
    let marked: Vec<_> = table
        .lines()
        .filter(|line| line.contains("(views only)"))
        .collect();
    assert!(
        matches!(marked[..], [line] if line.starts_with("up_poll")),
        "{table}"
    );
    let listed = command(&["tools", "--json"]).await.json();
    let marked = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["viewsOnly"] == true);
    assert_eq!(
        marked.map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["up_poll"]
    );

    let called = command(&["call", "up_poll"]).await;
    assert_eq!(called.stdout, "{\"n\":1}\n");
    assert!(called.stderr.ends_with("Stale.\n"), "{}", called.stderr);
}

#[tokio::test]
async fn a_tool_of_the_gateway_that_has_a_bare_name_gets_a_warning() {
    // The fixture has a tool `add` of its own.
    let script = remote_app(MODERN, "up").tool(json!({ "name": "add" }), text("added"));
    let config = json!({ "mcpServers": { "up": { "url": script.start().await.url } } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());

    let log = run(&mut program(folder.path(), &["tools"]), "")
        .await
        .stderr;

    let is_warning = |line: &&str| line.contains("reaches another tool");
    let warnings: Vec<_> = log.lines().filter(is_warning).collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert_has(warnings[0], &["WARN", "`up`", "`add`"]);
}

/// Shows an atlas.
#[tool(ui(
    html = "views/based.html",
    base_uri_domains("https://atlas.example"),
    resource_domains("https://atlas.example"),
))]
fn atlas() -> &'static str {
    "an atlas"
}

#[tokio::test]
async fn a_view_with_a_base_may_load_a_relative_url() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(atlas))).await;

    let view = view_of(&host_of(&server, MODERN).await, 0).await;

    assert_has(view["text"].as_str().unwrap(), &[r#"src="atlas.js""#]);
    let origins = &view["_meta"]["ui"]["csp"]["baseUriDomains"];
    assert_eq!(*origins, json!(["https://atlas.example"]));
}
