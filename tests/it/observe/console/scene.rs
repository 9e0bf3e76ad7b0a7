//! The app that the console's tests look at, through its routes and in a browser.
//!
//! The scripts in `tests/interop/browser/console` rely on the names and the texts here.

use std::future::ready;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use fixtures::tools::PACKING;
use tokio::sync::Notify;
use toolnexus::llm::{Completion, Price, ToolCall};
use toolnexus::mcp::{AppView, Visibility};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Approval, ApprovalRule, Arguments, Client, Content, Context, FnTool,
    McpProfile, McpServer, Output, Peer, Request, RequestKind, Server, Service, Skill, TaskContext,
    ToolError, ToolSpec, Toolkit, Value, json, tool,
};

use crate::a2a::{MockPeer, task_saying, v03_card};
use crate::support::{MOCK, builder, mock, serve, spawn, tokens};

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

/// Makes a tool that needs either of two arguments, and returns what it is given.
fn locate_tool() -> FnTool {
    let schema = json!({
        "properties": { "city": { "type": "string" }, "zip": { "type": "string" } },
        "anyOf": [{ "required": ["city"] }, { "required": ["zip"] }],
    });
    let spec = ToolSpec::new("locate", "Find a place.").with_input_schema(schema);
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

/// Says again what it is given, as an echo does.
#[tool]
fn answer_back(text: String) -> String {
    text
}

/// Say a text again.
#[tool]
fn echo(text: String) -> String {
    text
}

/// Pay a supplier, once a manager agrees.
#[tool]
fn pay(supplier: String, cents: u64) -> String {
    format!("paid {supplier} {cents} cents")
}

/// Makes an internal tool, whose result is not for the callers of its agent.
fn credit_tool() -> FnTool {
    let spec = ToolSpec::new("credit", "Look up a customer's credit.").internal();
    FnTool::new(spec, async |_, _| Ok("owes 4711 cents"))
}

/// Buy an item, and keep it for `hours`.
#[tool(durable)]
async fn buy(item: String, hours: u64, cx: Context) -> Result<String, ToolError> {
    cx.step("reserve", async |_| {
        Ok::<_, ToolError>("hold-77".to_owned())
    })
    .undo(async |_: String| Ok::<_, ToolError>(()))
    .await?;
    cx.call("add", json!({ "a": 1000, "b": 234 })).await?;
    cx.approval(format!("Buy {item}?"))
        .by_role("manager")
        .await?;
    let tracking = cx.signal::<String>("shipped").await?;
    cx.sleep(Duration::from_secs(3600 * hours)).await?;
    Ok(format!("{item} came as {tracking}"))
}

/// Makes the tool with which a test sends a task of `buy` its signal.
fn ship_tool(service: Arc<OnceLock<Service>>) -> FnTool {
    let spec = ToolSpec::new("ship", "Say that a purchase has been shipped.");
    FnTool::new(spec, move |arguments: Arguments, _| {
        let service = service.get().cloned().expect("the app is served");
        async move {
            let task = arguments.into_value()["task"].take();
            let id = task.as_str().unwrap_or_default();
            Ok(service.signal(id, "shipped", "parcel-5").await?)
        }
    })
}

/// Ask for a value of the given schema, and return it.
#[tool]
fn survey(schema: Value, cx: Context) -> Result<String, ToolError> {
    let request = Request::new(RequestKind::Input, "Tell us.");
    let answer = cx.request(request.with_data(json!({ "schema": schema })))?;
    Ok(format!("told {}", answer.data().unwrap_or(&Value::Null)))
}

/// Makes an MCP App whose view reports what it is given, and what its sandbox lets it do.
fn probe_tools() -> [FnTool; 3] {
    let view = AppView::new(include_str!("probe.html")).connect_domains(["https://tiles.example"]);
    let specs = [
        ToolSpec::new("probe", "Show a view.").with_view(view),
        ToolSpec::new("for_view", "For the view.").with_visibility(Visibility::App),
        ToolSpec::new("for_model", "For a model.").with_visibility(Visibility::Model),
    ];
    specs.map(|spec| {
        let text = format!("{} has run", spec.name());
        FnTool::new(spec, move |_, _| ready(Ok(text.clone())))
    })
}

/// Makes an agent whose model makes calls that succeed, one that fails and one to be approved.
fn clerk() -> Agent {
    let mut first = Completion::new([
        ToolCall::new("add", json!({ "a": 19, "b": 23 })),
        ToolCall::new("refuse", json!({})),
        ToolCall::new("credit", json!({ "customer": "acme" })),
    ]);
    first.usage.input_tokens = 2000;
    first.usage.output_tokens = 500;
    let answer = format!(
        "It comes to **42**, and the draft is gone.\n\n\
         - One `item`\n- [A page](https://example.com/a) and [a script](javascript:alert(1))\n\n\
         | a | b |\n|---|---|\n| 19 | 23 |\n\n\
         ![A pixel](https://example.com/pixel.png)\n\n{MARKUP}"
    );
    let model = ScriptedModel::new()
        .reply(first)
        .call("delete", json!({ "id": "draft-7" }))
        .text(&answer);
    let client = Client::with_provider(model).price(Price::per_million(5.0, 20.0));
    Agent::over_toolkit("Clerk")
        .description("Keeps the books.")
        .tool(credit_tool())
        .client(client)
}

/// Makes an agent whose model writes a script that is longer than a journal keeps of a call.
fn coder() -> Agent {
    let code = format!(
        "// {}\nlet sum = 0;\nfor (let n = 1; n <= 30; n++) sum += Number(await tools.add({{ a: n, b: 0 }}));\nreturn sum;",
        "Adds up the numbers. ".repeat(20)
    );
    let model = ScriptedModel::new()
        .call("run_code", json!({ "code": code }))
        .text("The sum is 465.");
    Agent::over_toolkit("Coder")
        .code_mode()
        .client(Client::with_provider(model))
}

/// Makes an agent that asks before it does each of the comma-separated things that it is sent.
fn keeper() -> Agent {
    Agent::new("Keeper").handler(async |task: TaskContext| {
        for thing in task.text().split(", ") {
            task.approve(format!("Do {thing}?"))?;
        }
        Ok::<_, ToolError>(format!("did {}", task.text()))
    })
}

/// Makes an agent that answers with a plain message, which names the files that it has been sent.
fn reader() -> Agent {
    Agent::new("Reader").handler(async |task: TaskContext| {
        let parts = task.message().parts.iter();
        let names: Vec<_> = parts.filter_map(|part| part.filename.clone()).collect();
        toolnexus::Message::agent(format!("read {} {names:?}", task.text()))
    })
}

/// Serves an app that has something for every view of the console. Ann is its operator, Mike is a
/// manager, and Bob is neither.
pub(super) async fn serve_scene() -> Server {
    let may_finish = Arc::new(Notify::new());
    let service = Arc::new(OnceLock::new());
    let broken = McpServer::local("billing", [MOCK, "die"]).env("SECRET", "hunter2hunter2");
    let by_manager = ApprovalRule::tools(["pay"]).by_role("manager");
    let approval = Approval::tools(["flip"]).and_rule(by_manager.within(Duration::from_secs(3600)));
    let mut toolkit = builder()
        .function(answer_back)
        .function(echo)
        .function(pay)
        .function(buy)
        .function(survey)
        .tool(ship_tool(service.clone()))
        .tool(order_tool())
        .tool(locate_tool())
        .tool(markup_tool())
        .tool(go_on_tool(may_finish.clone()))
        .skill_of::<PACKING>()
        .skill(Skill::new("markup", MARKUP, MARKUP))
        .server(mock(&["noisy"]))
        .server(broken)
        .approval(approval);
    for tool in probe_tools() {
        toolkit = toolkit.tool(tool);
    }

    let agents = [clerk(), coder(), keeper(), reader(), teller(may_finish)];
    let app = App::new(toolkit)
        .mcp(McpProfile::new().code_mode())
        .a2a(
            agents
                .into_iter()
                .fold(A2aProfile::new(), A2aProfile::agent),
        )
        .console(true)
        .authenticate(tokens().with("mike", "mike-token"))
        .role("manager", ["mike"])
        .operator("ann");
    let server = serve(app).await;
    service.get_or_init(|| server.service().clone());
    server
}

/// Serves two agents that ask for a value: `greeter`, and the peer `far`, which asks in plain text
/// and understands nothing else.
pub(super) async fn serve_askers() -> Server {
    let respond = |_: &str, params: &Value| {
        let message = &params["message"];
        let answer = message["parts"][0]["text"].as_str();
        Ok(match answer.filter(|_| message["taskId"].is_string()) {
            Some(city) => task_saying("completed", &format!("Off to {city}.")),
            None => task_saying("input-required", "Where to?"),
        })
    };
    let far = MockPeer::start(v03_card(), respond).await;
    let greeter = Agent::new("Greeter").handler(async |task: TaskContext| {
        let name: String = task.ask("Your name?")?;
        Ok::<_, ToolError>(format!("Hello, {name}."))
    });
    let toolkit = Toolkit::builder().peer(Peer::from(far.url.as_str()).serve_at("far"));
    let app = App::new(toolkit).a2a(A2aProfile::new().agent(greeter));
    serve(app.console(true).authenticate(tokens())).await
}

/// Serves an app of a thousand tools under a path of another router, and returns its URL.
pub(super) async fn serve_large_nested_app() -> String {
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
