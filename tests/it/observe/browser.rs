//! Serves the apps that `tests/interop/browser/console.mjs` works through in Chromium.
//!
//! The assertions are in that script, which relies on the names and the texts here.

use std::future::ready;
use std::sync::Arc;

use axum::Router;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use fixtures::tools::PACKING;
use tokio::process::Command;
use tokio::sync::Notify;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Approval, Client, Content, FnTool, McpProfile, McpServer, Output,
    Server, Skill, TaskContext, ToolSpec, Toolkit, json,
};

use crate::interop::variable;
use crate::support::{MOCK, builder, mcp_and_a2a, mock, serve, spawn, tokens};

/// HTML that the page must show as text wherever it appears.
const MARKUP: &str = r#"<img src=x onerror="document.title='run'"><b>bold</b>"#;

/// Makes a tool whose schema needs each kind of form field, and which returns its arguments.
fn order_tool() -> FnTool {
    let schema = json!({
        "properties": {
            "customer": {
                "type": "string",
                "description": "Who it is for.",
                "x-mcp-header": "Customer",
            },
            "speed": { "type": "string", "enum": ["standard", "express"], "default": "standard" },
            "serial": { "type": "integer", "maximum": i64::MAX },
            "items": {
                "type": "array",
                "items": { "$ref": "#/$defs/item" },
                "description": "What to send.",
            },
            "extra": {},
        },
        "required": ["customer", "items"],
        "$defs": {
            "item": {
                "type": "object",
                "properties": {
                    "name": { "type": "string" },
                    "parts": { "type": "array", "items": { "$ref": "#/$defs/item" } },
                },
                "required": ["name"],
            },
        },
    });
    let spec = ToolSpec::new("order", "Place an order, and give it back as it was taken.")
        .with_input_schema(schema);
    FnTool::new(spec, async |arguments, _| Ok(arguments.into_value()))
}

/// Makes a tool that has HTML in its description and its result, and returns an SVG image too.
fn markup_tool() -> FnTool {
    let svg = concat!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="80" height="80">"#,
        r#"<circle cx="40" cy="40" r="40" fill="teal"/></svg>"#,
    );
    let image = json!({
        "type": "image",
        "mimeType": "image/svg+xml",
        "data": BASE64_STANDARD.encode(svg),
    });
    FnTool::new(ToolSpec::new("markup", MARKUP), move |_, _| {
        ready(Ok(Output::from(MARKUP).with(Content::from(image.clone()))))
    })
}

/// Makes an agent that streams its first words, and then waits for `may_finish`. That shows that
/// the page displays a chunk before the task has ended.
fn teller(may_finish: Arc<Notify>) -> Agent {
    Agent::new("Teller")
        .description("Tells a story, slowly.")
        .handler(move |task: TaskContext| {
            let may_finish = may_finish.clone();
            async move {
                task.chunk("story", "Once upon ").await;
                may_finish.notified().await;
                let ending = format!("a time: {}", task.text());
                task.last_chunk("story", ending).await;
            }
        })
}

/// Makes the tool that the browser calls once it has seen the teller's first words.
fn go_on_tool(may_finish: Arc<Notify>) -> FnTool {
    let spec = ToolSpec::new("go_on", "Let the teller finish.");
    FnTool::new(spec, move |_, _| {
        may_finish.notify_one();
        ready(Ok(()))
    })
}

/// Makes an agent whose model makes a call that succeeds, one that fails and one to be approved.
fn clerk() -> Agent {
    let model = ScriptedModel::new()
        .calls([("add", json!({ "a": 19, "b": 23 })), ("refuse", json!({}))])
        .call("delete", json!({ "id": "draft-7" }))
        .text("It comes to 42, and the draft is gone.");
    Agent::over_toolkit("Clerk")
        .description("Keeps the books.")
        .client(Client::with_provider(model))
}

/// Serves an app that has something for every view of the console, with Ann as its operator.
async fn serve_full_app() -> Server {
    let may_finish = Arc::new(Notify::new());
    let broken = McpServer::local("billing", [MOCK, "die"]).env("SECRET", "hunter2hunter2");
    let toolkit = builder()
        .tool(order_tool())
        .tool(markup_tool())
        .tool(go_on_tool(may_finish.clone()))
        .skill_of::<PACKING>()
        .skill(Skill::new("markup", MARKUP, MARKUP))
        .server(mock(&["noisy"]))
        .server(broken)
        .approval(Approval::tools(["flip"]));
    let app = mcp_and_a2a(toolkit)
        .a2a(A2aProfile::new().agent(clerk()).agent(teller(may_finish)))
        .console(true)
        .authenticate(tokens())
        .operator("ann");
    serve(app).await
}

/// Serves an app of a thousand tools under a path of another router, and returns its URL.
async fn serve_large_nested_app() -> String {
    let mut toolkit = Toolkit::builder();
    for number in 0..1000 {
        let description = format!("Does the thing number {number}.");
        let spec = ToolSpec::new(format!("tool_{number}"), description);
        toolkit = toolkit.tool(FnTool::new(spec, async |_, _| Ok("done")));
    }
    let app = App::new(toolkit).mcp(McpProfile::new()).console(true);
    let router = Router::new().nest("/in", app.router().await.unwrap());
    spawn(router).await + "/in"
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn the_console_works_in_chromium() {
    let server = serve_full_app().await;
    let nested_url = serve_large_nested_app().await;

    let status = Command::new("node")
        .args([&variable("BROWSER_TEST"), server.url(), &nested_url])
        .kill_on_drop(true)
        .status()
        .await
        .unwrap();

    assert!(status.success());
    server.stop().await;
}
