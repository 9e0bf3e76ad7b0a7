//! A purchase that outlives its server: `cargo run --example purchasing`.
//!
//! `workflow.rs` has the tool. This file plays the buyer, the manager and the vendor, and restarts
//! the server between their moves. The tasks are in a SQLite file, so nothing has to be installed.

mod workflow;

use std::error::Error;
use std::path::Path;

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{self, Task, TaskState};
use toolnexus::{
    A2aProfile, App, BearerTokens, Caller, McpProfile, Message, Peer, Server, SqlStore, Toolkit,
    json,
};
use workflow::Purchasing;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

async fn start(folder: &Path, address: &str) -> Result<Server> {
    let store = SqlStore::open(&format!("sqlite:{}", folder.join("tasks.db").display())).await?;
    let toolkit = Toolkit::builder().discover().state(Purchasing {
        ledger: folder.join("ledger"),
    });
    let app = App::new(toolkit)
        .mcp(McpProfile::new())
        .a2a(A2aProfile::new())
        .store(store)
        .authenticate(BearerTokens::new().with("buyer", "buyer-token"));
    Ok(app.serve(address).await?)
}

/// Starts another server at the same address, so that the URL which the vendor has stays valid.
async fn restart(server: Server, folder: &Path) -> Result<Server> {
    let address = server.addr().to_string();
    server.stop().await;
    println!("  (the server restarts)");
    start(folder, &address).await
}

async fn connect_as_buyer(server: &Server) -> Result<a2a::Client> {
    let bridge = Peer::new(format!("{}/a2a/tools", server.url()))
        .header("Authorization", "Bearer buyer-token");
    Ok(a2a::Client::connect(bridge).await?)
}

async fn buy(server: &Server, item: &str, cents: u64) -> Result<Task> {
    println!("buyer: buy {item}");
    let call =
        Message::user(json!({ "tool": "buy", "arguments": { "item": item, "cents": cents } }));
    let buyer = connect_as_buyer(server).await?;
    let reply = buyer.send(call).await?;
    Ok(reply.into_task().ok_or("the reply is not a task")?)
}

/// Waits until `condition` holds for a task, and checks it again after each of the task's events.
async fn wait_until(server: &Server, id: &str, condition: fn(&Task) -> bool) -> Result<Task> {
    let buyer = connect_as_buyer(server).await?;
    // Subscribing fails if the task has already ended, and the condition may hold all the same.
    let mut subscription = buyer.subscribe(id).await.ok();
    loop {
        let task = buyer.task(id).await?;
        if condition(&task) {
            println!("task ({}): {}", task.state(), task.text());
            return Ok(task);
        }
        let events = subscription.as_mut().ok_or("the task has no stream")?;
        if events.try_next().await?.is_none() {
            return Err("the task has gone another way".into());
        }
    }
}

fn is_waiting_for_shipment(task: &Task) -> bool {
    task.status.text().contains("shipped")
}

fn has_ended(task: &Task) -> bool {
    task.state().is_final()
}

fn read_ledger(folder: &Path) -> std::io::Result<String> {
    std::fs::read_to_string(folder.join("ledger"))
}

/// Plays the vendor, who posts a tracking number to the URL that came with the order.
async fn ship_laptop(folder: &Path) -> Result<()> {
    let ledger = read_ledger(folder)?;
    let url = ledger
        .lines()
        .find_map(|line| line.strip_prefix("order laptop "))
        .ok_or("nothing was ordered")?;
    println!("vendor: POST {url}");
    let http = reqwest::Client::builder().no_proxy().build()?;
    let response = http.post(url).json(&"parcel 1Z999").send().await?;
    response.error_for_status()?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let manager = Caller::named("manager");
    let server = start(folder, "127.0.0.1:0").await?;

    // The first purchase is approved and shipped, with a restart before each of the two.
    let task = buy(&server, "laptop", 120_000).await?;
    let question = task.question().ok_or("nobody is asked")?;
    println!("task ({}): {}", task.state(), question.prompt());

    let server = restart(server, folder).await?;
    println!("manager: yes");
    let yes = question.approve();
    server.service().answer(&task.id, yes, &manager).await?;
    wait_until(&server, &task.id, is_waiting_for_shipment).await?;

    let server = restart(server, folder).await?;
    ship_laptop(folder).await?;
    let task = wait_until(&server, &task.id, has_ended).await?;
    assert_eq!(
        task.text(),
        "laptop came as parcel 1Z999, approved by manager"
    );

    // The second purchase is declined, which undoes its reservation.
    let task = buy(&server, "yacht", 90_000_000).await?;
    println!("manager: no");
    let question = task.question().ok_or("nobody is asked")?;
    let no = question.decline("we have one");
    server.service().answer(&task.id, no, &manager).await?;
    let task = wait_until(&server, &task.id, has_ended).await?;
    assert_eq!(task.state(), TaskState::Failed);
    server.stop().await;

    let ledger = read_ledger(folder)?;
    println!("\nEach request was made once:\n{ledger}");
    let requests: Vec<_> = ledger
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(request, _detail)| request)
        .collect();
    assert_eq!(
        requests,
        [
            "reserve laptop",
            "order laptop",
            "pay laptop",
            "reserve yacht",
            "release yacht"
        ]
    );
    Ok(())
}
