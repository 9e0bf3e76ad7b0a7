//! Feeds the parser that `PARSER` names through the public API. A panic anywhere, even a caught
//! one, is a finding.

#![no_main]

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use tokio::runtime::Runtime;
use toolnexus::llm::{Endpoint, Style};
use toolnexus::{
    A2aProfile, Agent, App, Builtins, Client, Context, Dialect, Filter, FnTool, Limits, McpProfile,
    Skill, TaskContext, ToolError, ToolSpec, Toolkit, json, tool,
};
use tower::ServiceExt as _;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
});
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap());

/// Add two integers, once a person agrees.
#[tool]
async fn add(a: i32, b: Option<i32>, cx: Context) -> Result<i64, ToolError> {
    if b.is_some() {
        cx.approve("Add?")?;
    }
    Ok(i64::from(a) + i64::from(b.unwrap_or(0)))
}

static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let mut limits = Limits::default();
    limits.stored_items = 100;
    let agents = A2aProfile::new()
        .push_notifications(false)
        .agent(Agent::new("Echo").handler(async |task: TaskContext| task.text()));
    let toolkit = Toolkit::builder()
        .discover()
        .limits(limits)
        .skill(Skill::new("s", "A skill.", "Text."));
    let app = App::new(toolkit).mcp(McpProfile::new()).a2a(agents);
    RUNTIME.block_on(app.router()).unwrap()
});

fn post(path: &str, headers: &[(&str, &str)], body: &[u8]) {
    let mut request = axum::http::Request::post(path);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request.body(Body::from(body.to_vec())).unwrap();
    let exchange = async {
        let response = ROUTER.clone().oneshot(request).await.unwrap();
        axum::body::to_bytes(response.into_body(), usize::MAX).await
    };
    // The router starts on the runtime, so it cannot be started from inside it.
    LazyLock::force(&ROUTER);
    RUNTIME.block_on(async {
        // A subscription stays open.
        let _ = tokio::time::timeout(Duration::from_millis(20), exchange).await;
    });
}

static REPLY: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// A client for each style. All ask one provider on loopback, which sends `REPLY`.
static CLIENTS: LazyLock<[Client; 3]> = LazyLock::new(|| {
    let reply = async || {
        let reply = REPLY.lock().unwrap().clone();
        let content_type = if reply.starts_with(b"{") {
            "application/json"
        } else {
            "text/event-stream"
        };
        ([("content-type", content_type)], reply)
    };
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, Router::new().fallback(reply)).into_future());
    [Style::OpenAi, Style::Anthropic, Style::Responses].map(|style| {
        Client::with_provider(Endpoint::new(&url, style, "m"))
            .retries(0)
            .max_turns(2)
    })
});

fn assemble(reply: &[u8]) {
    *REPLY.lock().unwrap() = reply.to_vec();
    let toolkit = Toolkit::default();
    for client in &*CLIENTS {
        let run = client.run("hi", &toolkit).on_text(|_| {});
        let _ = RUNTIME.block_on(run.into_future());
    }
}

/// A last file that cannot be read stops start-up, so nothing that the first one names is started
/// or dialled.
fn read_config(text: &[u8]) {
    for name in ["mcp.json", "config.toml"] {
        let file = FOLDER.path().join(name);
        std::fs::write(&file, text).unwrap();
        let missing = FOLDER.path().join("missing.json");
        let builder = Toolkit::builder().config(file).config(missing);
        assert!(RUNTIME.block_on(builder.build()).is_err());
    }
}

fn adapt(schema: &[u8]) {
    let Ok(schema) = serde_json::from_slice(schema) else {
        return;
    };
    let spec = ToolSpec::new("t", "").with_input_schema(schema);
    let tool = FnTool::new(spec, async |_, _| Ok(()));
    let toolkit = Toolkit::default();
    toolkit.register(tool).unwrap();
    for dialect in [
        Dialect::OpenAi,
        Dialect::Responses,
        Dialect::Anthropic,
        Dialect::Gemini,
    ] {
        let declaration = toolkit.declarations(dialect).as_slice()[0].to_string();
        assert!(declaration.starts_with('{'));
    }
}

/// A patch that fails must leave the folder as it was.
fn patch(text: &[u8]) {
    const BEFORE: &str = "one\r\ntwo\n\né\nthree";
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("a"), BEFORE).unwrap();
    let builder = Toolkit::builder()
        .builtins(Builtins::new(root.path()).tools(Filter::only(["apply_patch"])));
    let toolkit = RUNTIME.block_on(builder.build()).unwrap();
    let text = String::from_utf8_lossy(text);
    let arguments = json!({ "patchText": format!("*** Begin Patch\n{text}\n*** End Patch") });

    let outcome = RUNTIME.block_on(toolkit.execute("apply_patch", arguments));

    if outcome.is_error() {
        assert_eq!(root.path().read_dir().unwrap().count(), 1);
        let after = std::fs::read_to_string(root.path().join("a")).unwrap();
        assert_eq!(after, BEFORE);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| match PARSER.as_str() {
    "mcp" => {
        post("/mcp", &[], input);
        post(
            "/mcp",
            &[
                ("mcp-protocol-version", "2026-07-28"),
                ("mcp-method", "tools/call"),
                ("mcp-name", "add"),
            ],
            input,
        );
    }
    "a2a" => {
        for path in ["/a2a/echo", "/a2a/tools", "/a2a/echo/message:send"] {
            post(path, &[], input);
            post(path, &[("a2a-version", "1.0")], input);
        }
    }
    "config" => read_config(input),
    "skill" => drop(Skill::parse(input)),
    "stream" => assemble(input),
    "schema" => adapt(input),
    "patch" => patch(input),
    other => panic!("there is no parser called {other}"),
});
