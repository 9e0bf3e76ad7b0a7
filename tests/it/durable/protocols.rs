//! A durable tool, and a plain one that waits, as each kind of client sees them.
//!
//! A legacy client speaks a revision of MCP with sessions, and a modern one speaks 2026-07-28.

use std::time::Duration;

use futures_util::StreamExt as _;
use reqwest::RequestBuilder;
use toolnexus::a2a::{self, SendOptions, TaskState, Webhook};
use toolnexus::testing::Simulation;
use toolnexus::{
    A2aProfile, Arguments, Context, Message, Server, ToolError, ToolSpec, Value, json,
};

use super::PAST_RETENTION;
use super::service::{wait_for_end, wait_until_it_awaits_signal};
use super::world::World;
use crate::a2a::{outline, task};
use crate::mcp::{self, Client, accept, legacy, modern, result, text_of};
use crate::support::{
    assert_has, events, http, mcp_and_a2a, mock, reply, serve, spawn, wait_until, with_timeout,
};

/// Long enough that a sleep suspends its call. A shorter one is waited out within one run.
const NAP: Duration = Duration::from_millis(150);

/// The names under which the shop serves `purchase`: declared durable, and with nothing declared.
const PURCHASE_TOOLS: [&str; 2] = ["durable", "plain"];

async fn purchase(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    world.undoable_step(&cx, "reserve").await?;
    cx.progress(1, Some(2.0), "reserved");
    let approved = cx.approval("Buy it?").await?;
    cx.sleep(NAP).await?;
    world.step(&cx, "order").await?;
    Ok(format!("approved by {}", approved.by()))
}

/// Reserves, logs the id of its task, and waits for the signal `go`.
async fn wait(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    world.undoable_step(&cx, "reserve").await?;
    cx.step("tell", |_| world.act(cx.task_id().unwrap()))
        .await?;
    cx.signal::<String>("go").await
}

async fn listen(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    world.step(&cx, "tune in").await?;
    cx.signal::<String>("go").await
}

async fn nap(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    world.step(&cx, "yawn").await?;
    cx.sleep(NAP).await?;
    Ok("rested".into())
}

async fn start_shop(world: &World) -> Server {
    let tools = world
        .tools()
        .tool(world.tool(ToolSpec::new("durable", "").durable(), purchase))
        .tool(world.tool(ToolSpec::new("plain", ""), purchase))
        .tool(world.tool(ToolSpec::new("wait", "").durable(), wait))
        .tool(world.tool(ToolSpec::new("listen", ""), listen))
        .tool(world.tool(ToolSpec::new("nap", ""), nap));
    serve(mcp_and_a2a(tools).a2a(A2aProfile::new().allow_private_push_urls(true))).await
}

/// Waits until the tool `wait` awaits its signal, and returns the id of its task.
async fn id_of_waiting_task(server: &Server, world: &World) -> String {
    wait_until(async || world.effects().len() == 2).await;
    let id = world.effects().remove(1);
    wait_until_it_awaits_signal(server, &id, "go").await;
    id
}

/// The `inputResponses` that approve the question in a result or a task.
fn approval_of(asked: &Value) -> Value {
    let questions = asked["inputRequests"].as_object().unwrap();
    let key = questions.keys().next().unwrap();
    json!({ key: accept(json!({})) })
}

/// The session of a legacy client.
struct Session {
    url: String,
    id: String,
}

impl Session {
    async fn open(url: &str, capabilities: Value) -> Self {
        Self {
            url: url.to_owned(),
            id: mcp::initialize(url, capabilities).await,
        }
    }

    fn call(&self, tool: &str) -> RequestBuilder {
        legacy(&self.url, "tools/call", json!({ "name": tool })).header("mcp-session-id", &self.id)
    }

    /// Calls `tool` and reads up to its question. Returns the rest of the call's messages.
    async fn call_until_asked(
        &self,
        tool: &str,
    ) -> impl futures_util::Stream<Item = Value> + Unpin + use<> {
        let mut messages = events(self.call(tool).send().await.unwrap());
        let first = with_timeout(messages.next()).await.unwrap();
        assert_eq!(first["method"], "elicitation/create");
        messages
    }

    /// Cancels the request that `call` made, whose id is always 1.
    async fn cancel_call(&self) {
        let notification = json!({
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": { "requestId": 1 },
        });
        let request = http()
            .post(format!("{}/mcp", self.url))
            .header("mcp-session-id", &self.id);
        reply(request.json(&notification)).await;
    }
}

#[tokio::test]
async fn a_client_without_tasks_gets_progress_the_question_and_the_result_in_one_call() {
    for tool in PURCHASE_TOOLS {
        let world = World::default();
        let server = start_shop(&world).await;
        for client in Client::both(server.url()).await {
            let earlier_effects = world.effects().len();
            let call = json!({ "name": tool, "_meta": { "progressToken": 1 } });

            let heard = client
                .converse("tools/call", call, &[accept(json!({}))])
                .await;

            assert_eq!(text_of(&heard.end), "approved by anonymous");
            assert_eq!(heard.end["isError"], false);
            assert_eq!(
                heard.before[0],
                json!({ "progressToken": 1, "progress": 1, "total": 2, "message": "reserved" })
            );
            assert_eq!(heard.before[1]["message"], "Buy it?");
            assert_eq!(world.effects()[earlier_effects..], ["reserve", "order"]);
        }
    }
}

#[tokio::test]
async fn a_client_without_tasks_that_declines_gets_an_error_once_the_undos_have_run() {
    for tool in PURCHASE_TOOLS {
        let world = World::default();
        let server = start_shop(&world).await;
        for client in Client::both(server.url()).await {
            let earlier_effects = world.effects().len();
            let call = json!({ "name": tool, "_meta": { "progressToken": 1 } });
            let decline = json!({ "action": "decline" });

            let heard = client.converse("tools/call", call, &[decline]).await;

            assert_has(text_of(&heard.end), &["declined"]);
            assert_eq!(heard.end["isError"], true);
            assert_eq!(
                world.effects()[earlier_effects..],
                ["reserve", "undo reserve"]
            );
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_gets_an_error_once_the_undos_have_run() {
    for tool in PURCHASE_TOOLS {
        let world = World::default();
        let server = start_shop(&world).await;
        let modern_call = modern(server.url(), "tools/call", json!({ "name": tool }));
        let legacy_call = legacy(server.url(), "tools/call", json!({ "name": tool }));

        for call in [modern_call, legacy_call] {
            let refusal = result(call).await;
            assert_has(
                text_of(&refusal),
                &["does not support elicitation", "Buy it?"],
            );
        }

        assert_eq!(
            world.effects(),
            ["reserve", "undo reserve", "reserve", "undo reserve"]
        );
    }
}

#[tokio::test]
async fn a_request_state_can_be_used_only_once() {
    let world = World::default();
    let server = start_shop(&world).await;
    let mut call = json!({ "name": "durable", "_meta": { "capabilities": { "elicitation": {} } } });
    let asked = result(modern(server.url(), "tools/call", call.clone())).await;
    call["inputResponses"] = approval_of(&asked);
    call["requestState"] = asked["requestState"].clone();

    let first = result(modern(server.url(), "tools/call", call.clone())).await;
    let (_, second) = reply(modern(server.url(), "tools/call", call)).await;

    assert_has(text_of(&first), &["approved"]);
    assert_has(second, &["used already"]);
    assert_eq!(world.effects(), ["reserve", "order"]);
}

#[tokio::test]
async fn a_plain_tool_is_undone_if_its_request_state_never_comes_back() {
    let world = World::default();
    let app = world.app(|world| {
        let plain = world.tool(ToolSpec::new("plain", ""), purchase);
        mcp_and_a2a(world.tools().tool(plain))
    });
    let mut simulation = Simulation::start(app).await.unwrap();
    let url = spawn(simulation.service().router()).await;
    let call = json!({ "name": "plain", "_meta": { "capabilities": { "elicitation": {} } } });
    let asked = result(modern(&url, "tools/call", call)).await;
    assert_eq!(asked["resultType"], "input_required");

    simulation.advance(PAST_RETENTION).await.unwrap();

    assert_eq!(world.effects(), ["reserve", "undo reserve"]);
}

#[tokio::test]
async fn a_durable_tool_is_an_mcp_task_from_the_start_and_takes_a_repeated_answer_once() {
    let world = World::default();
    let server = start_shop(&world).await;
    let url = server.url();
    let id = mcp::tasks::start(url, "durable", json!({})).await;
    let asked = mcp::tasks::reached(url, &id, "status", "input_required").await;

    let update = json!({ "taskId": id, "inputResponses": approval_of(&asked) });
    for _ in 0..2 {
        result(mcp::tasks::tasked(url, "tasks/update", update.clone())).await;
    }

    let ended = mcp::tasks::reached(url, &id, "status", "completed").await;
    assert_has(text_of(&ended["result"]), &["approved"]);
    assert_eq!(world.effects(), ["reserve", "order"]);
}

#[tokio::test]
async fn a_plain_tool_becomes_an_mcp_task_at_its_first_timer() {
    let world = World::default();
    let server = start_shop(&world).await;
    let url = server.url();

    let created = result(mcp::tasks::tasked(
        url,
        "tools/call",
        json!({ "name": "nap" }),
    ))
    .await;

    let ended = mcp::tasks::reached(url, &created["taskId"], "status", "completed").await;
    assert_eq!(text_of(&ended["result"]), "rested");
    assert_eq!(world.effects(), ["yawn"]);
}

#[tokio::test]
async fn a_plain_tool_becomes_an_mcp_task_at_its_first_signal() {
    let world = World::default();
    let server = start_shop(&world).await;
    let url = server.url();
    let call = mcp::tasks::tasked(url, "tools/call", json!({ "name": "listen" }));

    let created = result(call).await;
    let id = created["taskId"].as_str().unwrap();
    server.service().signal(id, "go", "heard").await.unwrap();

    let ended = mcp::tasks::reached(url, &created["taskId"], "status", "completed").await;
    assert_eq!(text_of(&ended["result"]), "heard");
    assert_eq!(world.effects(), ["tune in"]);
}

#[tokio::test]
async fn a_legacy_client_that_cancels_while_it_is_asked_has_its_call_undone() {
    let world = World::default();
    let server = start_shop(&world).await;
    let session = Session::open(server.url(), json!({ "elicitation": {} })).await;
    let _open_call = session.call_until_asked("plain").await;

    session.cancel_call().await;

    wait_until(async || world.count("undo reserve") == 1).await;
    server.stop().await;
}

#[tokio::test]
async fn a_legacy_client_that_cancels_while_it_is_asked_ends_the_upstream_question() {
    let tools = World::default().tools().server(mock(&["counting"]));
    let server = serve(mcp_and_a2a(tools)).await;
    let session = Session::open(server.url(), json!({ "elicitation": {} })).await;
    let _open_call = session.call_until_asked("up_ask").await;

    session.cancel_call().await;

    wait_until(async || {
        // This tool of the mock returns how many of its questions got an error.
        let unanswered = mcp::call(server.url(), "up_extra0", json!({})).await;
        text_of(&unanswered) == "1"
    })
    .await;
    server.stop().await;
}

#[tokio::test]
async fn a_durable_call_goes_on_when_its_client_disconnects() {
    let world = World::default();
    let server = start_shop(&world).await;

    // The call's connection is dropped once its task waits.
    let id = tokio::select! {
        ended = mcp::call(server.url(), "wait", json!({})) => panic!("the call ended: {ended}"),
        id = id_of_waiting_task(&server, &world) => id,
    };
    // A whole call on another connection gives the server time to notice.
    mcp::call(server.url(), "look", json!({})).await;
    server.service().signal(&id, "go", "gone").await.unwrap();

    assert_eq!(
        wait_for_end(&server, &id).await.state(),
        TaskState::Completed
    );
    assert_eq!(world.count("undo reserve"), 0);
}

#[tokio::test]
async fn a_durable_call_is_cancelled_when_its_client_says_so() {
    let world = World::default();
    let server = start_shop(&world).await;
    let session = Session::open(server.url(), json!({})).await;

    let cancel_once_it_waits = async {
        let id = id_of_waiting_task(&server, &world).await;
        session.cancel_call().await;
        id
    };
    let (_, id) = tokio::join!(reply(session.call("wait")), cancel_once_it_waits);

    assert_eq!(
        wait_for_end(&server, &id).await.state(),
        TaskState::Canceled
    );
    assert_eq!(world.count("undo reserve"), 1);
}

#[tokio::test]
async fn a_legacy_client_that_does_not_answer_in_time_is_told_that_the_question_expired() {
    let plain = ToolSpec::new("hasty", "");
    let durable = ToolSpec::new("hasty", "").durable();
    for spec in [plain, durable] {
        let world = World::default();
        let hasty = world.tool(spec, async |world, _, cx| {
            world.undoable_step(&cx, "reserve").await?;
            cx.approval("Now?").within(NAP).await?;
            Ok("in time".into())
        });
        let server = serve(mcp_and_a2a(world.tools().tool(hasty))).await;
        let session = Session::open(server.url(), json!({ "elicitation": {} })).await;

        let response = session.call("hasty").send().await.unwrap();
        let messages: Vec<Value> = with_timeout(events(response).collect()).await;

        let last = messages.last().unwrap();
        assert_eq!(text_of(&last["result"]), "expired with no answer: Now?");
        assert_eq!(world.effects(), ["reserve", "undo reserve"]);
    }
}

#[tokio::test]
async fn a_legacy_client_that_is_being_asked_gets_an_error_when_the_service_stops() {
    let service = mcp_and_a2a(World::default().tools()).build().await.unwrap();
    let url = spawn(service.router()).await;
    let session = Session::open(&url, json!({ "elicitation": {} })).await;
    let mut messages = session.call_until_asked("book").await;

    service.stop().await;

    assert_has(
        with_timeout(messages.next()).await.unwrap(),
        &["the server is stopping"],
    );
}

/// Serves a webhook that logs the state of each status update in `states`.
async fn start_webhook(states: &World) -> Webhook {
    let states = states.clone();
    let receive = async move |axum::Json(event): axum::Json<Value>| {
        if let Some(state) = event["statusUpdate"]["status"]["state"].as_str() {
            states.act(state).await.unwrap();
        }
    };
    Webhook::new(spawn(axum::Router::new().fallback(receive)).await)
}

#[tokio::test]
async fn an_a2a_stream_and_a_webhook_follow_a_task_through_its_sleep() {
    let world = World::default();
    let server = start_shop(&world).await;
    let pushed_states = World::default();
    let options = SendOptions::new().webhook(start_webhook(&pushed_states).await);
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let call = Message::user(json!({ "tool": "durable" }));
    let asked = task(bridge.send_with(call, options).await);

    let yes = Message::answer(&asked.id, &asked.question().unwrap().approve());
    let (_, streamed) = with_timeout(outline(bridge.stream(yes).await.unwrap())).await;

    assert!(
        streamed[1].starts_with("working sleeping until"),
        "{streamed:?}"
    );
    assert_eq!(
        streamed[2..],
        ["working", "=approved by anonymous.", "completed"]
    );
    wait_until(async || pushed_states.count("TASK_STATE_COMPLETED") == 1).await;
    assert_eq!(world.effects(), ["reserve", "order"]);
}

#[tokio::test]
async fn a_modern_client_without_tasks_cannot_cancel_a_durable_call_by_a_notification() {
    let world = World::default();
    let server = start_shop(&world).await;
    let call = modern(server.url(), "tools/call", json!({ "name": "wait" }));
    let params = json!({ "requestId": 1 });
    let method = "notifications/cancelled";
    let cancel = http()
        .post(format!("{}/mcp", server.url()))
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method)
        .json(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));

    let cancel_and_then_signal = async {
        let id = id_of_waiting_task(&server, &world).await;
        assert_eq!(reply(cancel).await.0, 202);
        server.service().signal(&id, "go", "heard").await.unwrap();
        id
    };
    let (_, id) = tokio::join!(reply(call), cancel_and_then_signal);

    let ended = wait_for_end(&server, &id).await;
    assert_eq!(ended.state(), TaskState::Completed);
}

#[tokio::test]
async fn the_status_of_an_mcp_task_says_which_signal_it_waits_for() {
    let server = start_shop(&World::default()).await;

    let id = mcp::tasks::start(server.url(), "wait", json!({})).await;

    let reason = "waiting for the signal `go`";
    let waiting = mcp::tasks::reached(server.url(), &id, "statusMessage", reason).await;
    assert_eq!(waiting["status"], "working");
}
