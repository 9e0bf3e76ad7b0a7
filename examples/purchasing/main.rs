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
        .store(store);
    Ok(app
        .authenticate(BearerTokens::new().with("buyer", "buyer-token"))
        .serve(address)
        .await?)
}

/// Starts another server at the same address, so that the URL which the vendor has stays valid.
async fn restart(server: Server, folder: &Path) -> Result<Server> {
    let address = server.addr().to_string();
    server.stop().await;
    println!("  (the server restarts)");
    start(folder, &address).await
}

async fn buyer(server: &Server) -> Result<a2a::Client> {
    let bridge = Peer::new(format!("{}/a2a/tools", server.url()))
        .header("Authorization", "Bearer buyer-token");
    Ok(a2a::Client::connect(bridge).await?)
}

async fn buy(server: &Server, item: &str, cents: u64) -> Result<Task> {
    println!("buyer: buy {item}");
    let call =
        Message::user(json!({ "tool": "buy", "arguments": { "item": item, "cents": cents } }));
    Ok(buyer(server)
        .await?
        .send(call)
        .await?
        .into_task()
        .ok_or("the reply is not a task")?)
}

/// Follows a task until `is_there` holds for it.
async fn follow(server: &Server, id: &str, is_there: impl Fn(&Task) -> bool) -> Result<Task> {
    let buyer = buyer(server).await?;
    // A task that has ended has no stream.
    let mut events = buyer.subscribe(id).await.ok();
    loop {
        let task = buyer.task(id).await?;
        if is_there(&task) {
            println!("task ({}): {}", task.state(), task.text());
            return Ok(task);
        }
        events
            .as_mut()
            .ok_or("the task has no stream")?
            .try_next()
            .await?
            .ok_or("the task has gone another way")?;
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let ledger = || std::fs::read_to_string(folder.join("ledger"));
    let manager = Caller::named("manager");
    let server = start(folder, "127.0.0.1:0").await?;

    let task = buy(&server, "laptop", 120_000).await?;
    let question = task.question().ok_or("nobody is asked")?;
    println!("task ({}): {}", task.state(), question.prompt());

    let server = restart(server, folder).await?;
    println!("manager: yes");
    server
        .service()
        .answer(&task.id, question.approve(), &manager)
        .await?;
    follow(&server, &task.id, |task| {
        task.status.text().contains("shipped")
    })
    .await?;

    let server = restart(server, folder).await?;
    let orders = ledger()?;
    let url = orders
        .lines()
        .find_map(|line| line.strip_prefix("order laptop "))
        .ok_or("nothing was ordered")?;
    println!("vendor: POST {url}");
    let http = toolnexus::llm::Endpoint::http_client_builder()
        .no_proxy()
        .build()?;
    http.post(url)
        .json(&"parcel 1Z999")
        .send()
        .await?
        .error_for_status()?;
    let task = follow(&server, &task.id, |task| task.state().is_final()).await?;
    assert_eq!(
        task.text(),
        "laptop came as parcel 1Z999, approved by manager"
    );

    // A no undoes the reservation.
    let task = buy(&server, "yacht", 90_000_000).await?;
    println!("manager: no");
    let refusal = task
        .question()
        .ok_or("nobody is asked")?
        .decline("we have one");
    server.service().answer(&task.id, refusal, &manager).await?;
    let task = follow(&server, &task.id, |task| task.state().is_final()).await?;
    assert_eq!(task.state(), TaskState::Failed);
    server.stop().await;

    let ledger = ledger()?;
    println!("\nEach request was made once:\n{ledger}");
    let requests: Vec<_> = ledger
        .lines()
        .filter_map(|line| Some(line.rsplit_once(' ')?.0))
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
