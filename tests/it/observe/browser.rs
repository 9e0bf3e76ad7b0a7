//! Serves what `tests/interop/browser/console.mjs` works through in Chromium.

use std::sync::Arc;

use base64::Engine as _;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, Approval, Client, Content, FnTool, McpServer, Output, Skill, TaskContext,
    ToolSpec, Toolkit, json,
};

use crate::interop::variable;
use crate::support::{MOCK, both, builder, mock, serve, spawn, tokens};

const MARKUP: &str = r#"<img src=x onerror="document.title='run'"><b>bold</b>"#;

fn tools() -> toolnexus::ToolkitBuilder {
    let item = json!({ "type": "object", "properties": { "name": { "type": "string" }, "parts": { "type": "array", "items": { "$ref": "#/$defs/item" } } }, "required": ["name"] });
    let schema = json!({
        "properties": {
            "customer": { "type": "string", "description": "Who it is for.", "x-mcp-header": "Customer" },
            "speed": { "type": "string", "enum": ["standard", "express"], "default": "standard" },
            "serial": { "type": "integer", "maximum": i64::MAX },
            "items": { "type": "array", "items": { "$ref": "#/$defs/item" }, "description": "What to send." },
            "extra": {},
        },
        "required": ["customer", "items"],
        "$defs": { "item": item },
    });
    let order = ToolSpec::new("order", "Place an order, and give it back as it was taken.")
        .with_input_schema(schema);
    let svg = r#"<svg xmlns="http://www.w3.org/2000/svg" width="80" height="80"><circle cx="40" cy="40" r="40" fill="teal"/></svg>"#;
    let image = json!({ "type": "image", "mimeType": "image/svg+xml", "data": base64::prelude::BASE64_STANDARD.encode(svg) });
    builder()
        .tool(FnTool::new(order, async |arguments, _| {
            Ok(arguments.into_value())
        }))
        .tool(FnTool::new(ToolSpec::new("markup", MARKUP), move |_, _| {
            std::future::ready(Ok(Output::from(MARKUP).with(Content::from(image.clone()))))
        }))
        .skill_of::<fixtures::tools::PACKING>()
        .skill(Skill::new("markup", MARKUP, MARKUP))
        .server(mock(&["noisy"]))
        .server(McpServer::local("billing", [MOCK, "die"]).env("SECRET", "hunter2hunter2"))
        .approval(Approval::tools(["flip"]))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn the_console_works_in_chromium() {
    // The teller goes on only once the browser has seen its first words, and has called `go_on`.
    let heard = Arc::new(tokio::sync::Notify::new());
    let told = heard.clone();
    let go_on = FnTool::new(
        ToolSpec::new("go_on", "Let the teller finish."),
        move |_, _| {
            told.notify_one();
            std::future::ready(Ok(()))
        },
    );
    let teller = Agent::new("Teller")
        .description("Tells a story, slowly.")
        .handler(move |task: TaskContext| {
            let heard = heard.clone();
            async move {
                task.chunk("story", "Once upon ").await;
                heard.notified().await;
                task.last_chunk("story", format!("a time: {}", task.text()))
                    .await;
            }
        });
    let model = ScriptedModel::new()
        .calls([("add", json!({ "a": 19, "b": 23 })), ("refuse", json!({}))])
        .call("delete", json!({ "id": "draft-7" }))
        .text("It comes to 42, and the draft is gone.");
    let clerk = Agent::over_toolkit("Clerk")
        .description("Keeps the books.")
        .client(Client::with_provider(model));
    let app = both(tools().tool(go_on))
        .a2a(A2aProfile::new().agent(clerk).agent(teller))
        .console(true);
    let server = serve(app.authenticate(tokens()).operator("ann")).await;

    let plain = |n| {
        FnTool::new(
            ToolSpec::new(format!("tool_{n}"), format!("Does the thing number {n}.")),
            async |_, _| Ok("done"),
        )
    };
    let large = toolnexus::App::new(
        (0..1000)
            .map(plain)
            .fold(Toolkit::builder(), toolnexus::ToolkitBuilder::tool),
    );
    let large = large
        .mcp(toolnexus::McpProfile::new())
        .console(true)
        .router()
        .await
        .unwrap();
    let nested = spawn(axum::Router::new().nest("/in", large)).await + "/in";

    let mut browser = tokio::process::Command::new("node");
    assert!(
        browser
            .args([&variable("BROWSER_TEST"), server.url(), &nested])
            .kill_on_drop(true)
            .status()
            .await
            .unwrap()
            .success()
    );
    server.stop().await;
}
