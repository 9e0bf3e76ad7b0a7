//! A durable tool, and a plain one that waits, as each kind of client sees them.

use std::time::Duration;

use futures_util::StreamExt as _;
use toolnexus::a2a::{self, SendOptions, TaskState, Webhook};
use toolnexus::{A2aProfile, Context, Message, Server, ToolError, ToolSpec, Value, json};

use super::World;
use crate::a2a::{outline, task};
use crate::mcp::{self, Client, accept, legacy, modern, result, text_of};
use crate::support::{assert_has, both, events, http, reply, serve, soon, spawn, until};

/// Longer than a timer that is waited for within one run.
const NAP: Duration = Duration::from_millis(150);

async fn purchase(world: World, cx: Context) -> Result<String, ToolError> {
    world.undoable(&cx, "reserve").await?;
    cx.progress(1, Some(2.0), "reserved");
    let approved = cx.approval("Buy it?").await?;
    cx.sleep(NAP).await?;
    world.step(&cx, "order").await?;
    Ok(format!("approved by {}", approved.by()))
}

/// Serves `purchase` as the durable tool `flow`, and as the tool `plain`, which declares nothing.
async fn shop(world: &World) -> Server {
    let flow = world.tool(ToolSpec::new("flow", "").durable(), |world, _, cx| {
        purchase(world, cx)
    });
    let plain = world.tool(ToolSpec::new("plain", ""), |world, _, cx| {
        purchase(world, cx)
    });
    let wait = world.tool(ToolSpec::new("wait", "").durable(), async |world, _, cx| {
        world.undoable(&cx, "reserve").await?;
        cx.step("tell", |_| world.act(cx.task_id().unwrap()))
            .await?;
        cx.signal::<String>("go").await
    });
    let nap = world.tool(ToolSpec::new("nap", ""), async |world, _, cx| {
        world.step(&cx, "yawn").await?;
        cx.sleep(NAP).await.map(|()| "rested".into())
    });
    let app = both(world.tools().tool(flow).tool(plain).tool(wait).tool(nap))
        .a2a(A2aProfile::new().allow_private_push_urls(true));
    serve(app).await
}

#[tokio::test]
async fn an_mcp_client_that_cannot_follow_tasks_waits_and_is_asked() {
    for name in ["flow", "plain"] {
        for era in 0..2 {
            let world = World::default();
            let server = shop(&world).await;
            let client = &Client::both(server.url()).await[era];
            let call = json!({ "name": name, "_meta": { "progressToken": 1 } });

            let heard = client
                .converse("tools/call", call.clone(), &[accept(json!({}))])
                .await;
            assert_eq!(
                (text_of(&heard.end), &heard.end["isError"]),
                ("approved by anonymous", &json!(false))
            );
            assert_eq!(
                heard.before[0],
                json!({ "progressToken": 1, "progress": 1, "total": 2, "message": "reserved" })
            );
            assert_eq!(heard.before[1]["message"], "Buy it?");
            assert_eq!(world.effects(), ["reserve", "order"]);

            let heard = client
                .converse("tools/call", call, &[json!({ "action": "decline" })])
                .await;
            assert_has(text_of(&heard.end), &["declined"]);
            assert_eq!(heard.end["isError"], true);
            assert_eq!(world.effects()[2..], ["reserve", "undo reserve"]);
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_gets_an_error_once_the_undos_have_run() {
    for name in ["flow", "plain"] {
        let world = World::default();
        let server = shop(&world).await;
        let call = json!({ "name": name });
        for request in [
            modern(server.url(), "tools/call", call.clone()),
            legacy(server.url(), "tools/call", call),
        ] {
            assert_has(
                text_of(&result(request).await),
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
async fn a_state_that_is_sent_twice_answers_once() {
    let world = World::default();
    let server = shop(&world).await;
    let mut call = json!({ "name": "flow", "_meta": { "capabilities": { "elicitation": {} } } });
    let asked = result(modern(server.url(), "tools/call", call.clone())).await;
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    call["inputResponses"] = json!({ key: accept(json!({})) });
    call["requestState"] = asked["requestState"].clone();
    assert_has(
        text_of(&result(modern(server.url(), "tools/call", call.clone())).await),
        &["approved"],
    );
    assert_has(
        reply(modern(server.url(), "tools/call", call)).await.1,
        &["used already"],
    );
    assert_eq!(world.effects(), ["reserve", "order"]);
}

#[tokio::test]
async fn an_mcp_client_that_follows_tasks_gets_one_at_once_or_at_the_first_timer() {
    let world = World::default();
    let server = shop(&world).await;
    let url = server.url();
    let id = mcp::tasks::start(url, "flow", json!({})).await;
    let asked = mcp::tasks::reached(url, &id, "status", "input_required").await;
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    for _ in 0..2 {
        result(mcp::tasks::tasked(
            url,
            "tasks/update",
            json!({ "taskId": id, "inputResponses": { key: accept(json!({})) } }),
        ))
        .await;
    }
    assert_has(
        text_of(&mcp::tasks::reached(url, &id, "status", "completed").await["result"]),
        &["approved"],
    );

    let created = result(mcp::tasks::tasked(
        url,
        "tools/call",
        json!({ "name": "nap" }),
    ))
    .await;
    let ended = mcp::tasks::reached(url, &created["taskId"], "status", "completed").await;
    assert_eq!(text_of(&ended["result"]), "rested");
    assert_eq!(world.effects(), ["reserve", "order", "yawn"]);
}

#[tokio::test]
async fn a_plain_tool_with_an_undo_is_undone_if_its_state_never_comes_back() {
    let world = World::default();
    let own = world.clone();
    let app = move || {
        both(
            own.tools()
                .tool(own.tool(ToolSpec::new("plain", ""), |world, _, cx| {
                    purchase(world, cx)
                })),
        )
    };
    let mut simulation = toolnexus::testing::Simulation::start(app).await.unwrap();
    let url = spawn(simulation.service().router()).await;
    let call = json!({ "name": "plain", "_meta": { "capabilities": { "elicitation": {} } } });
    assert_eq!(
        result(modern(&url, "tools/call", call)).await["resultType"],
        "input_required"
    );
    simulation.advance(400 * 24 * super::HOUR).await.unwrap();
    assert_eq!(world.effects(), ["reserve", "undo reserve"]);
}

#[tokio::test]
async fn an_older_client_that_cancels_while_it_is_asked_has_its_call_cleaned_up() {
    for name in ["plain", "up_ask"] {
        let world = World::default();
        let plain = world.tool(ToolSpec::new("plain", ""), |world, _, cx| {
            purchase(world, cx)
        });
        let server = serve(both(
            world
                .tools()
                .tool(plain)
                .server(crate::support::mock(&["counting"])),
        ))
        .await;
        let session = mcp::initialize(server.url(), json!({ "elicitation": {} })).await;
        let call = legacy(server.url(), "tools/call", json!({ "name": name }))
            .header("mcp-session-id", &session);
        let mut heard = events(call.send().await.unwrap());
        assert_eq!(
            soon(heard.next()).await.unwrap()["method"],
            "elicitation/create"
        );
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        reply(
            http()
                .post(format!("{}/mcp", server.url()))
                .header("mcp-session-id", &session)
                .json(&cancel),
        )
        .await;
        let declined =
            async || text_of(&mcp::call(server.url(), "up_extra0", json!({})).await) == "1";
        until(async || world.count("undo reserve") == 1 || declined().await).await;
        server.stop().await;
    }
}

/// The id of the task of `wait`, once that waits for its signal.
async fn waiting(server: &Server, world: &World) -> String {
    until(async || world.effects().len() == 2).await;
    let id = world.effects().remove(1);
    until(async || {
        server
            .service()
            .task(&id)
            .await
            .unwrap()
            .status
            .text()
            .contains("`go`")
    })
    .await;
    id
}

#[tokio::test]
async fn a_durable_call_goes_on_when_its_client_hangs_up() {
    let world = World::default();
    let server = shop(&world).await;
    let id = tokio::select! {
        ended = mcp::call(server.url(), "wait", json!({})) => panic!("{ended}"),
        id = waiting(&server, &world) => id,
    };
    // A whole call on another connection gives the server time to notice.
    mcp::call(server.url(), "look", json!({})).await;
    server.service().signal(&id, "go", "gone").await.unwrap();
    until(async || server.service().task(&id).await.unwrap().state() == TaskState::Completed).await;
    assert_eq!(world.count("undo reserve"), 0);
}

#[tokio::test]
async fn a_durable_call_is_cancelled_when_its_client_says_so() {
    let world = World::default();
    let server = shop(&world).await;
    let session = mcp::initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", json!({ "name": "wait" }))
        .header("mcp-session-id", &session);
    let cancelling = async {
        let id = waiting(&server, &world).await;
        let notification = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
        reply(
            http()
                .post(format!("{}/mcp", server.url()))
                .header("mcp-session-id", &session)
                .json(&notification),
        )
        .await;
        id
    };
    let (_, id) = tokio::join!(reply(call), cancelling);
    until(async || server.service().task(&id).await.unwrap().state() == TaskState::Canceled).await;
    assert_eq!(world.count("undo reserve"), 1);
}

#[tokio::test]
async fn an_older_client_that_does_not_answer_in_time_gets_the_expiry() {
    for spec in [
        ToolSpec::new("hasty", ""),
        ToolSpec::new("hasty", "").durable(),
    ] {
        let world = World::default();
        let hasty = world.tool(spec, async |world, _, cx| {
            world.undoable(&cx, "reserve").await?;
            cx.approval("Now?")
                .within(NAP)
                .await
                .map(|_| "in time".into())
        });
        let server = serve(both(world.tools().tool(hasty))).await;
        let session = mcp::initialize(server.url(), json!({ "elicitation": {} })).await;
        let call = legacy(server.url(), "tools/call", json!({ "name": "hasty" }))
            .header("mcp-session-id", session);
        let heard: Vec<Value> = soon(events(call.send().await.unwrap()).collect()).await;
        assert_eq!(
            text_of(&heard.last().unwrap()["result"]),
            "expired with no answer: Now?"
        );
        assert_eq!(world.effects(), ["reserve", "undo reserve"]);
    }
}

#[tokio::test]
async fn a_stream_and_a_webhook_follow_a_task_through_its_sleep() {
    let world = World::default();
    let server = shop(&world).await;
    let heard = World::default();
    let inbox = heard.clone();
    let receive = async move |axum::Json(event): axum::Json<Value>| {
        inbox
            .act(
                event["statusUpdate"]["status"]["state"]
                    .as_str()
                    .unwrap_or("other"),
            )
            .await
            .unwrap();
    };
    let webhook = Webhook::new(spawn(axum::Router::new().fallback(receive)).await);
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let asked = task(
        bridge
            .send_with(
                Message::user(json!({ "tool": "flow" })),
                SendOptions::new().webhook(webhook),
            )
            .await,
    );

    let yes = Message::answer(&asked.id, &asked.question().unwrap().approve());
    let (_, sketch) = soon(outline(bridge.stream(yes).await.unwrap())).await;
    assert!(
        sketch[1].starts_with("working sleeping until"),
        "{sketch:?}"
    );
    assert_eq!(
        sketch[2..],
        ["working", "=approved by anonymous.", "completed"]
    );
    until(async || heard.count("TASK_STATE_COMPLETED") == 1).await;
    assert_eq!(world.effects(), ["reserve", "order"]);
}

#[tokio::test]
async fn an_older_client_that_is_being_asked_gets_an_error_when_the_service_stops() {
    let world = World::default();
    let service = both(world.tools()).build().await.unwrap();
    let url = spawn(service.router()).await;
    let session = mcp::initialize(&url, json!({ "elicitation": {} })).await;
    let call =
        legacy(&url, "tools/call", json!({ "name": "book" })).header("mcp-session-id", session);
    let mut heard = events(call.send().await.unwrap());
    assert_eq!(
        soon(heard.next()).await.unwrap()["method"],
        "elicitation/create"
    );
    service.stop().await;
    assert_has(
        soon(heard.next()).await.unwrap(),
        &["the server is stopping"],
    );
}
