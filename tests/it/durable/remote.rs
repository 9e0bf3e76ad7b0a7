//! What a waiting task holds on servers and peers is released when it is cancelled or expires.

use toolnexus::a2a::{self, ListOptions, TaskState};
use toolnexus::testing::Simulation;
use toolnexus::{
    A2aProfile, Agent, App, McpServer, Server, Skill, TaskContext, ToolError, Toolkit, json,
};

use super::{HOUR, World, after, approve, completed, failed};
use crate::support::{assert_has, both, mock, serve, soon, until};

/// A peer whose tool here is `Vendor_sell`, and a server whose tool is `up_book`. Both ask after a
/// step with an undo.
async fn vendor(world: &World) -> Server {
    let agent = Agent::over_toolkit("Vendor")
        .skill(Skill::new("sell", "Sells.", ""))
        .handler(async |task: TaskContext| task.call("book", json!({})).await);
    serve(both(world.tools()).a2a(A2aProfile::new().agent(agent))).await
}

/// An agent that calls the tool which its message names, and gives up after an hour.
async fn buy(task: TaskContext) -> Result<String, ToolError> {
    let name = task.text();
    tokio::select! {
        output = task.call(&name, json!({ "task": "a seat" })) => Ok(output?.text()),
        slept = task.sleep(HOUR) => slept.and(Err("too late".into())),
    }
}

async fn buyer(vendor: &Server) -> Simulation {
    let url = vendor.url().to_owned();
    let app = move || {
        let toolkit = Toolkit::builder()
            .peer(url.as_str())
            .server(McpServer::remote("up", format!("{url}/mcp")));
        App::new(toolkit)
            .a2a(A2aProfile::new().agent(Agent::over_toolkit("Buyer").durable().handler(buy)))
    };
    Simulation::start(app).await.unwrap()
}

#[tokio::test]
async fn remote_work_goes_on_after_a_restart() {
    for tool in ["Vendor_sell", "up_book"] {
        let world = World::default();
        let vendor = vendor(&world).await;
        let mut simulation = buyer(&vendor).await;
        let task = soon(simulation.send("buyer", tool)).await.unwrap();
        simulation.restart().await.unwrap();
        assert_eq!(completed(&approve(&mut simulation, &task).await), "booked");
        assert_eq!(world.effects(), ["seat"]);
    }
}

#[tokio::test]
async fn a_peers_task_and_a_servers_task_are_cancelled_with_ours() {
    for tool in ["Vendor_sell", "up_book"] {
        for expires in [false, true] {
            let world = World::default();
            let vendor = vendor(&world).await;
            let mut simulation = buyer(&vendor).await;
            let task = soon(simulation.send("buyer", tool)).await.unwrap();
            assert_eq!(task.status.text(), "Keep the seat?");
            simulation.restart().await.unwrap();
            if expires {
                assert_eq!(
                    failed(&after(&mut simulation, HOUR, &task).await),
                    "too late"
                );
            } else {
                assert_eq!(
                    soon(simulation.cancel(&task.id)).await.unwrap().state(),
                    TaskState::Canceled
                );
            }
            assert_eq!(world.effects(), ["seat", "undo seat"], "{tool}");
            let theirs = a2a::Client::connect(vendor.url())
                .await
                .unwrap()
                .tasks(ListOptions::new())
                .await
                .unwrap()
                .tasks;
            assert!(
                theirs
                    .iter()
                    .all(|task| task.state() == TaskState::Canceled)
            );
        }
    }
}

#[tokio::test]
async fn a_held_question_is_declined_and_its_turn_freed_when_its_task_is_cancelled() {
    let app = || App::new(Toolkit::builder().server(mock(&["counting"]).serial()));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = soon(simulation.call("up_ask", json!({}))).await.unwrap();
    assert_eq!(task.status.text(), "Which colour?");
    assert_eq!(
        soon(simulation.cancel(&task.id)).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(
        completed(&soon(simulation.call("up_extra0", json!({}))).await.unwrap()),
        "1"
    );
}

#[tokio::test]
async fn a_held_question_that_expires_ends_its_task_and_frees_its_turn() {
    let mut limits = toolnexus::Limits::default();
    limits.question_ttl_ms = 200;
    let server = serve(both(
        Toolkit::builder()
            .server(mock(&["counting"]).serial())
            .limits(limits),
    ))
    .await;
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let call = |tool| toolnexus::Message::user(json!({ "tool": tool }));
    let id = crate::a2a::task(bridge.send(call("up_ask")).await).id;
    until(async || bridge.task(&id).await.unwrap().state().is_final()).await;
    assert_has(
        failed(&bridge.task(&id).await.unwrap()),
        &["expired", "Which colour?"],
    );
    assert_eq!(
        soon(bridge.send(call("up_extra0"))).await.unwrap().text(),
        "1"
    );
}

#[tokio::test]
async fn a_peers_question_that_is_put_again_takes_the_next_answer() {
    let agent = Agent::new("Vendor")
        .skill(Skill::new("sell", "Sells.", ""))
        .handler(async |task: TaskContext| {
            task.ask::<u32>("How many?")
                .map(|count| format!("{count} sold"))
        });
    let vendor = serve(both(Toolkit::builder()).a2a(A2aProfile::new().agent(agent))).await;
    let mut simulation = buyer(&vendor).await;
    let mut task = soon(simulation.send("buyer", "Vendor_sell")).await.unwrap();
    for text in ["some", "3"] {
        task = soon(simulation.answer(&task.id, task.question().unwrap().reply(text)))
            .await
            .unwrap();
    }
    assert_eq!(completed(&task), "3 sold");
}
