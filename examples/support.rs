//! A support agent with a skill, a team, an approval and a remote peer:
//! `cargo run --example support`.
//!
//! It needs no key and no network: the model follows a script, and the peer runs on loopback.

use std::error::Error;
use std::sync::{Arc, Mutex};

use toolnexus::a2a::{self, TaskState};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Client, Context, Message, Skill, State, TaskContext, ToolError,
    Toolkit, agent, json, skill, tool,
};

/// The orders that have been refunded.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<u32>>>);

impl Ledger {
    fn record(&self, order: u32) {
        self.0.lock().unwrap().push(order);
    }

    fn refunds(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}

/// Refund an order, once a person agrees.
#[tool(destructive)]
fn refund(order: u32, ledger: State<Ledger>, cx: Context) -> Result<String, ToolError> {
    cx.approve(format!("Refund order {order}?"))?;
    ledger.record(order);
    Ok(format!("refunded order {order}"))
}

/// Handles a parcel that has not arrived.
#[skill]
const MISSING_PARCEL: &str =
    "Ask the courier where the parcel is. If it is lost, have billing refund the order.";

/// Makes refunds.
#[agent(tools(refund))]
struct Billing;

/// Helps customers with their orders.
#[agent(skills(MISSING_PARCEL), team(Billing), tools("Courier_*"))]
struct Support;

/// Another company's agent. Its skill becomes our tool `Courier_track`.
fn courier() -> Agent {
    Agent::new("Courier")
        .skill(Skill::new("track", "Says where a parcel is.", ""))
        .handler(async |task: TaskContext| format!("{}: lost in transit", task.text()))
}

/// What a model would say, in order. A member of a team runs on the model of the agent that calls
/// it.
fn script() -> ScriptedModel {
    ScriptedModel::new()
        .call("skill", json!({ "name": "missing-parcel" }))
        .call("Courier_track", json!({ "task": "order 1042" }))
        .call("billing", json!({ "task": "Refund order 1042." }))
        // Billing gives the next two replies, and then Support goes on.
        .call("refund", json!({ "order": 1042 }))
        .text("Order 1042 is refunded.")
        .text("Your parcel was lost, so we have refunded you.")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let peer = App::default()
        .a2a(A2aProfile::new().agent(courier()))
        .serve("127.0.0.1:0")
        .await?;

    let model = script();
    let ledger = Ledger::default();
    let toolkit = Toolkit::builder()
        .discover()
        .state(ledger.clone())
        .peer(peer.url());
    let desk = App::new(toolkit)
        .a2a(A2aProfile::new())
        .client(Client::with_provider(model.clone()))
        .serve("127.0.0.1:0")
        .await?;
    let support = a2a::Client::connect(format!("{}/a2a/support", desk.url())).await?;

    let complaint = "Order 1042 never arrived.";
    println!("customer: {complaint}");
    let reply = support.send(complaint).await?;
    let task = reply.into_task().ok_or("the reply is not a task")?;
    println!("support ({}): {}", task.state(), task.status.text());
    assert_eq!(task.state(), TaskState::InputRequired);
    assert!(
        ledger.refunds().is_empty(),
        "nothing is refunded before the approval"
    );

    println!("customer: yes");
    let yes = task.question().ok_or("the task asks nothing")?.approve();
    let reply = support.send(Message::answer(task.id, &yes)).await?;
    let task = reply.into_task().ok_or("the task is gone")?;
    println!("support ({}): {}", task.state(), task.text());
    assert_eq!(task.state(), TaskState::Completed);
    assert_eq!(ledger.refunds(), [1042]);

    // A script goes on whatever its tools return, so check what the model was told.
    let last_request = model.requests().pop().ok_or("the model was never asked")?;
    let results: Vec<_> = last_request
        .messages
        .iter()
        .flat_map(|message| message.results())
        .map(|result| &result.text)
        .collect();
    println!("support's tools said: {results:#?}");
    assert!(results[0].contains("Ask the courier"));
    assert_eq!(
        results[1..],
        ["order 1042: lost in transit", "Order 1042 is refunded."]
    );

    desk.stop().await;
    peer.stop().await;
    Ok(())
}
