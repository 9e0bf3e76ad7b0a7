//! What a waiting task holds on servers and peers is kept across a restart, and released when the
//! task is cancelled or expires.

use toolnexus::a2a::{self, ListOptions, TaskState};
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::toolkit::Override;
use toolnexus::{
    A2aProfile, Agent, App, Approval, ApprovalRule, Hint, Limits, McpServer, Message, Server,
    Skill, TaskContext, ToolError, Toolkit, ToolkitBuilder, json,
};

use super::HOUR;
use super::simulation::{advance, approve, cancel, expect_completed, expect_failed};
use super::world::World;
use crate::a2a::task;
use crate::support::{
    MINUTE, assert_has, http, mcp_and_a2a, mock, reply, serve, tokens, wait_until, with_timeout,
};

/// The buyer's names for the vendor's tool `book`: through its A2A agent, and through MCP.
const REMOTE_TOOLS: [&str; 2] = ["Vendor_sell", "up_book"];

/// Serves the tool `book` over MCP, and an agent that calls it over A2A.
async fn start_vendor(world: &World) -> Server {
    let agent = Agent::over_toolkit("Vendor")
        .skill(Skill::new("sell", "Sells.", ""))
        .handler(async |task: TaskContext| task.call("book", json!({})).await);
    serve(mcp_and_a2a(world.tools()).a2a(A2aProfile::new().agent(agent))).await
}

/// Calls the tool that the message names, and gives up after an hour.
async fn buy(task: TaskContext) -> Result<String, ToolError> {
    let tool = task.text();
    tokio::select! {
        output = task.call(&tool, json!({ "task": "a seat" })) => Ok(output?.text()),
        slept = task.sleep(HOUR) => {
            slept?;
            Err("too late".into())
        }
    }
}

/// An app whose durable agent `buyer` calls the tool that the message names.
fn buyer_app(toolkit: ToolkitBuilder) -> App {
    let buyer = Agent::over_toolkit("Buyer")
        .durable()
        .handler(async |task: TaskContext| {
            task.call(&task.text(), json!({ "task": "a seat" })).await
        });
    App::new(toolkit).a2a(A2aProfile::new().agent(buyer))
}

/// Simulates the agent `buyer`, which has `vendor` both as a peer and as the MCP server `up`.
async fn start_buyer(vendor: &Server) -> Simulation {
    let url = vendor.url().to_owned();
    let app = move || {
        let toolkit = Toolkit::builder()
            .peer(url.as_str())
            .server(McpServer::remote("up", format!("{url}/mcp")));
        let buyer = Agent::over_toolkit("Buyer").durable().handler(buy);
        App::new(toolkit).a2a(A2aProfile::new().agent(buyer))
    };
    Simulation::start(app).await.unwrap()
}

async fn assert_all_tasks_are_cancelled(vendor: &Server) {
    let client = a2a::Client::connect(vendor.url()).await.unwrap();
    for task in client.tasks(ListOptions::new()).await.unwrap().tasks {
        assert_eq!(task.state(), TaskState::Canceled);
    }
}

#[tokio::test]
async fn remote_work_goes_on_after_a_restart() {
    for tool in REMOTE_TOOLS {
        let world = World::default();
        let vendor = start_vendor(&world).await;
        let mut simulation = start_buyer(&vendor).await;
        let task = with_timeout(simulation.send("buyer", tool)).await.unwrap();

        simulation.restart().await.unwrap();
        let task = approve(&mut simulation, &task).await;

        assert_eq!(expect_completed(&task), "booked");
        assert_eq!(world.effects(), ["seat"]);
    }
}

#[tokio::test]
async fn a_remote_task_is_cancelled_when_its_caller_is() {
    for tool in REMOTE_TOOLS {
        let world = World::default();
        let vendor = start_vendor(&world).await;
        let mut simulation = start_buyer(&vendor).await;
        let task = with_timeout(simulation.send("buyer", tool)).await.unwrap();
        assert_eq!(task.status.text(), "Keep the seat?");
        simulation.restart().await.unwrap();

        cancel(&mut simulation, &task).await;

        assert_eq!(world.effects(), ["seat", "undo seat"], "{tool}");
        assert_all_tasks_are_cancelled(&vendor).await;
    }
}

#[tokio::test]
async fn a_remote_task_is_cancelled_when_its_caller_gives_up() {
    for tool in REMOTE_TOOLS {
        let world = World::default();
        let vendor = start_vendor(&world).await;
        let mut simulation = start_buyer(&vendor).await;
        let task = with_timeout(simulation.send("buyer", tool)).await.unwrap();
        assert_eq!(task.status.text(), "Keep the seat?");
        simulation.restart().await.unwrap();

        let task = advance(&mut simulation, HOUR, &task).await;

        assert_eq!(expect_failed(&task), "too late");
        assert_eq!(world.effects(), ["seat", "undo seat"], "{tool}");
        assert_all_tasks_are_cancelled(&vendor).await;
    }
}

#[tokio::test]
async fn a_question_that_a_peer_asks_again_takes_the_next_answer() {
    let agent = Agent::new("Vendor")
        .skill(Skill::new("sell", "Sells.", ""))
        .handler(async |task: TaskContext| {
            let count = task.ask::<u32>("How many?")?;
            Ok::<_, ToolError>(format!("{count} sold"))
        });
    let vendor = serve(mcp_and_a2a(Toolkit::builder()).a2a(A2aProfile::new().agent(agent))).await;
    let mut simulation = start_buyer(&vendor).await;
    let task = with_timeout(simulation.send("buyer", "Vendor_sell"))
        .await
        .unwrap();

    let not_a_number = task.question().unwrap().reply("some");
    let task = with_timeout(simulation.answer(&task.id, not_a_number))
        .await
        .unwrap();
    let three = task.question().unwrap().reply("3");
    let task = with_timeout(simulation.answer(&task.id, three))
        .await
        .unwrap();

    assert_eq!(expect_completed(&task), "3 sold");
}

/// The tool of `serial_server` that returns how many of its questions got an error.
const COUNT_UNANSWERED: &str = "up_extra0";

/// A toolkit with an MCP server that takes one call at a time. Its tool `up_ask` keeps a call open
/// while it asks, so no other call gets through until that question is closed.
fn serial_server() -> ToolkitBuilder {
    Toolkit::builder().server(mock(&["counting"]).serial())
}

#[tokio::test]
async fn cancelling_a_task_ends_a_servers_open_question_and_frees_the_server() {
    let mut simulation = Simulation::start(|| App::new(serial_server()))
        .await
        .unwrap();
    let task = with_timeout(simulation.call("up_ask", json!({})))
        .await
        .unwrap();
    assert_eq!(task.status.text(), "Which colour?");

    cancel(&mut simulation, &task).await;

    let unanswered = with_timeout(simulation.call(COUNT_UNANSWERED, json!({})))
        .await
        .unwrap();
    assert_eq!(expect_completed(&unanswered), "1");
}

#[tokio::test]
async fn a_servers_open_question_that_expires_fails_its_task_and_frees_the_server() {
    let mut limits = Limits::default();
    limits.question_ttl_ms = 200;
    let server = serve(mcp_and_a2a(serial_server().limits(limits))).await;
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let ask = Message::user(json!({ "tool": "up_ask" }));
    let id = task(bridge.send(ask).await).id;

    wait_until(async || bridge.task(&id).await.unwrap().state().is_final()).await;

    let expired = bridge.task(&id).await.unwrap();
    assert_has(expect_failed(&expired), &["expired", "Which colour?"]);
    let count = Message::user(json!({ "tool": COUNT_UNANSWERED }));
    let unanswered = with_timeout(bridge.send(count)).await.unwrap();
    assert_eq!(unanswered.text(), "1");
}

#[tokio::test]
async fn an_approval_that_waits_long_at_a_server_is_noticed_within_a_minute() {
    let world = World::default();
    let rule = ApprovalRule::tools(["charge"]).by_caller("bob");
    let vendor = mcp_and_a2a(world.tools().approval(Approval::rule(rule)));
    let vendor = serve(vendor.authenticate(tokens())).await;
    let server = McpServer::remote("up", format!("{}/mcp", vendor.url()))
        .header("Authorization", "Bearer ann-token");
    let app = move || mcp_and_a2a(Toolkit::builder().server(server.clone()));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = with_timeout(simulation.call("up_charge", json!({})))
        .await
        .unwrap();
    // The polls grow further apart all this while.
    for _ in 0..3 {
        advance(&mut simulation, 10 * MINUTE, &task).await;
    }

    let approvals = format!("{}/approvals", vendor.url());
    let (_, open) = reply(http().get(&approvals).bearer_auth("bob-token")).await;
    let id = open["approvals"][0]["id"].as_str().unwrap();
    let decision = http()
        .post(format!("{approvals}/{id}"))
        .json(&json!({ "ok": true }));
    assert_eq!(reply(decision.bearer_auth("bob-token")).await.0, 200);
    wait_until(async || world.count("charge") == 1).await;
    let task = advance(&mut simulation, MINUTE, &task).await;

    assert_eq!(expect_completed(&task), "charge");
}

#[tokio::test]
async fn after_a_crash_a_servers_tool_is_called_again_only_if_its_hints_allow_that() {
    let vendor = start_vendor(&World::default()).await;
    for (tool, can_be_unknown) in [("up_look", false), ("up_charge", true)] {
        let mut was_unknown = false;
        each_crash(async |crash| {
            let url = format!("{}/mcp", vendor.url());
            let app = move || {
                let toolkit = Toolkit::builder().server(McpServer::remote("up", url.clone()));
                let buyer = Agent::over_toolkit("Buyer").durable();
                let buyer = buyer
                    .handler(async |task: TaskContext| task.call(&task.text(), json!({})).await);
                App::new(toolkit).a2a(A2aProfile::new().agent(buyer))
            };
            let mut simulation = Simulation::start_with(app, crash).await.unwrap();

            let task = with_timeout(simulation.send("buyer", tool)).await.unwrap();

            if task.state() != TaskState::Completed {
                assert_has(expect_failed(&task), &["outcome is unknown"]);
                was_unknown = true;
            }
        })
        .await;
        assert_eq!(was_unknown, can_be_unknown, "{tool}");
    }
}

#[tokio::test]
async fn a_call_on_a_server_that_a_crash_interrupts_is_neither_rejoined_nor_repeated() {
    let mut was_left_behind = false;
    each_crash(async |crash| {
        let world = World::default();
        let vendor = start_vendor(&world).await;
        let url = format!("{}/mcp", vendor.url());
        let app =
            move || buyer_app(Toolkit::builder().server(McpServer::remote("up", url.clone())));
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let task = with_timeout(simulation.send("buyer", "up_book"))
            .await
            .unwrap();

        if task.question().is_none() {
            assert_has(expect_failed(&task), &["outcome is unknown"]);
            was_left_behind |= world.count("seat") == 1;
        }
        assert!(world.count("seat") <= 1);
    })
    .await;
    assert!(was_left_behind);
}

#[tokio::test]
async fn after_a_crash_a_peer_is_called_again_only_if_the_hints_of_its_tool_allow_that() {
    let agent = Agent::new("Vendor")
        .skill(Skill::new("sell", "Sells.", ""))
        .handler(async |_: TaskContext| Ok::<_, ToolError>("sold".to_owned()));
    let vendor = serve(App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(agent))).await;
    for is_idempotent in [false, true] {
        let mut was_unknown = false;
        each_crash(async |crash| {
            let url = vendor.url().to_owned();
            let app = move || {
                let toolkit = Toolkit::builder().peer(url.as_str());
                let change = Override::new().hint(Hint::Idempotent, is_idempotent);
                buyer_app(toolkit.override_tool("Vendor_sell", change))
            };
            let mut simulation = Simulation::start_with(app, crash).await.unwrap();

            let task = with_timeout(simulation.send("buyer", "Vendor_sell"))
                .await
                .unwrap();

            if task.state() != TaskState::Completed {
                assert_has(expect_failed(&task), &["outcome is unknown"]);
                was_unknown = true;
            }
        })
        .await;
        assert_eq!(was_unknown, !is_idempotent);
    }
}
