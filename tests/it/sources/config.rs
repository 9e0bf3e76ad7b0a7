//! The tools that a config file declares work in the model loop, over MCP and over the A2A bridge.

use std::path::Path;

use tempfile::TempDir;
use toolnexus::testing::{McpClient, ScriptedModel, a2a_client};
use toolnexus::{Client, Message, Service, Toolkit, Value, json};

use super::helpers::spawn_echo_server;
use crate::manual::reference::page::Page;
use crate::support::{assert_has, mcp_and_a2a, write};

/// Serves a config with an HTTP tool, an OpenAPI document, a sub-agent and the built-in tools.
async fn serve_each_kind_of_source() -> (TempDir, Service) {
    let url = spawn_echo_server().await;
    let folder = tempfile::tempdir().unwrap();
    let document = "openapi: 3.1.0\npaths:\n  /pets: {get: {operationId: list}}";
    write(folder.path(), "api.yaml", document);
    write(folder.path(), "work/note", "remember");
    let config = json!({
        "builtins": true,
        "toolnexus": {
            "http": { "ping": { "url": format!("{url}/ping") } },
            "openapi": { "shop": { "document": "api.yaml", "baseUrl": url } },
            "subagents": { "critic": { "description": "Finds faults." } },
            "builtins": { "root": "work" },
        },
    });
    let config_file = write(folder.path(), "mcp.json", config.to_string());

    // The sub-agent runs on this model when it is called over MCP, and again over the bridge.
    let model = ScriptedModel::new().text("flawless").text("flawless");
    let app = mcp_and_a2a(Toolkit::builder().config(&config_file))
        .client(Client::with_provider(model))
        .serve_builtins();
    (folder, app.build().await.unwrap())
}

async fn call_in_model_loop(service: &Service, tool: &str, arguments: &Value) -> String {
    // A sub-agent runs on the model that calls it, and so takes the first of the two answers.
    let model = ScriptedModel::new()
        .call(tool, arguments.clone())
        .text("flawless")
        .text("so it is");
    let client = Client::with_provider(model);
    let run = client.run("go", service.toolkit()).await.unwrap();
    let (_, result) = &run.calls[0];
    result.text.clone()
}

async fn call_over_mcp(service: &Service, tool: &str, arguments: &Value) -> String {
    let client = McpClient::new(service);
    client.call(tool, arguments.clone()).await.text()
}

async fn call_over_bridge(service: &Service, tool: &str, arguments: &Value) -> String {
    let bridge = a2a_client(service, "/a2a/tools").await.unwrap();
    let call = Message::user(json!({ "tool": tool, "arguments": arguments }));
    bridge.send(call).await.unwrap().text()
}

async fn assert_works_everywhere(tool: &str, arguments: Value, expected: &str) {
    let (_folder, service) = serve_each_kind_of_source().await;

    let in_model_loop = call_in_model_loop(&service, tool, &arguments).await;
    assert_has(in_model_loop, &[expected]);

    let over_mcp = call_over_mcp(&service, tool, &arguments).await;
    assert_has(over_mcp, &[expected]);

    let over_bridge = call_over_bridge(&service, tool, &arguments).await;
    assert_has(over_bridge, &[expected]);
}

#[tokio::test]
async fn an_http_tool_works_everywhere() {
    assert_works_everywhere("ping", json!({}), "GET /ping").await;
}

#[tokio::test]
async fn an_openapi_operation_works_everywhere() {
    assert_works_everywhere("shop_list", json!({}), "GET /pets").await;
}

#[tokio::test]
async fn a_built_in_tool_works_everywhere() {
    assert_works_everywhere("read", json!({ "path": "note" }), "remember").await;
}

#[tokio::test]
async fn a_sub_agent_works_everywhere() {
    assert_works_everywhere("critic", json!({ "task": "Look." }), "flawless").await;
}

#[test]
fn each_example_that_the_page_names_exists() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");

    for row in Page::reference("sources").rows(&["Source", "Config"]) {
        let name = row.cell(4).trim_matches('`');

        assert!(examples.join(format!("{name}.rs")).is_file(), "{name}");
    }
}

#[tokio::test]
async fn an_override_applies_to_a_built_in_tool_and_to_an_http_tool() {
    let url = spawn_echo_server().await;
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "work/note", "remember");
    let overrides = json!({
        "read": { "name": "read_note", "preset": { "path": "note" } },
        "pet": { "name": "first_pet", "preset": { "id": "1" } },
    });
    let config = json!({
        "builtins": true,
        "toolnexus": {
            "http": { "pet": { "url": format!("{url}/pets/{{id}}") } },
            "builtins": { "root": "work" },
            "overrides": overrides,
        },
    });
    let config_file = write(folder.path(), "mcp.json", config.to_string());
    let toolkit = Toolkit::builder()
        .config(&config_file)
        .build()
        .await
        .unwrap();

    for (old, new, expected) in [
        ("read", "read_note", "remember"),
        ("pet", "first_pet", "GET /pets/1"),
    ] {
        assert_has(toolkit.execute(new, json!({})).await.text(), &[expected]);
        assert_has(
            toolkit.execute(old, json!({})).await.text(),
            &["unknown tool"],
        );
    }
}
