//! The database of version 2, which has journals, timers and signals, and the test that writes it.

use toolnexus::a2a::{Client, ListOptions, Task};
use toolnexus::{Message, json};

use super::{approve_all, cluster_on_copy_of, cluster_without_retention, task_in, tasks_in};
use crate::a2a::task;
use crate::stores::cluster::{Replica, SQLITE, recall, signal_path, submit};
use crate::stores::databases::{execute, sqlite_url};
use crate::stores::model::APPROVED_ANSWER;
use crate::support::{assert_has, http, wait_until};

const DATABASE: &[u8] = include_bytes!("../../../databases/version-2.db");

#[tokio::test]
#[ignore = "writes the fixture of the format version that is not released yet"]
async fn write_the_database_of_version_2() {
    let cluster = cluster_without_retention(SQLITE).await;
    let mut replica = cluster.start_replica().await;

    // One task of a model ends, and two ask in the same conversation.
    let clerk = replica.agent("clerk").await;
    for job in ["one", "ask first", "ask second"] {
        clerk
            .send(Message::user(job).in_context("shared"))
            .await
            .unwrap();
    }

    // A handler asks, and so do the members of a team.
    let bookkeeper = replica.agent("bookkeeper").await;
    bookkeeper
        .send(Message::user("books").in_context("handler"))
        .await
        .unwrap();
    let manager = replica.agent("manager").await;
    manager
        .send(Message::user("delegate").in_context("team"))
        .await
        .unwrap();

    // A call is in flight when the process is killed.
    submit(&clerk, Message::user("stuck").in_context("cut off")).await;
    cluster.wait_until_started(&["charge stuck"]).await;

    // Three purchases are each named after what they wait for.
    let bridge = replica.agent("tools").await;
    start_purchase(&bridge, "approval").await;
    start_approved_purchase(&bridge, "signal").await;
    let timer = start_approved_purchase(&bridge, "timer").await;
    let order_with_signal_url = cluster.ledger().pop().unwrap();
    send_tracking_number(&replica, signal_path(&order_with_signal_url)).await;
    wait_for_status(&bridge, &timer.id, "sleeping").await;

    replica.kill().await;
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/databases/version-2.db");
    let _ = std::fs::remove_file(fixture);
    execute(
        &sqlite_url(cluster.folder.path()),
        &format!("VACUUM INTO '{fixture}'"),
    )
    .await;
}

/// Buys `item` in a context of the same name. Returns once the purchase asks for approval.
async fn start_purchase(bridge: &Client, item: &str) -> Task {
    let call = Message::user(json!({ "tool": "buy", "arguments": { "item": item, "cents": 5 } }));
    task(bridge.send(call.in_context(item)).await)
}

/// Buys `item` and approves that. Returns once the purchase waits for the signal `shipped`.
async fn start_approved_purchase(bridge: &Client, item: &str) -> Task {
    let asked = start_purchase(bridge, item).await;
    let yes = Message::answer(&asked.id, &asked.question().unwrap().approve());
    submit(bridge, yes).await;
    wait_for_status(bridge, &asked.id, "`shipped`").await;
    asked
}

async fn wait_for_status(agent: &Client, id: &str, text: &str) {
    wait_until(async || agent.task(id).await.unwrap().status.text().contains(text)).await;
}

async fn send_tracking_number(replica: &Replica, signal_path: &str) {
    let request = http().post(format!("{}{signal_path}", replica.url));
    let response = request.json("1Z").send().await.unwrap();
    assert_eq!(response.status(), 202);
}

#[tokio::test]
async fn the_database_opens_and_its_tasks_resume() {
    let cluster = cluster_on_copy_of(DATABASE).await;
    let replica = cluster.start_replica().await;

    tasks_that_share_a_conversation_resume(&replica).await;
    an_interrupted_task_is_taken_over(&replica).await;
    a_handler_and_a_team_resume(&replica).await;
    a_sleeping_purchase_wakes(&replica).await;
    end_the_waiting_purchases(&replica).await;

    // The last word of a line is a detail, such as a key, that differs from file to file.
    let ledger = cluster.ledger();
    let mut work: Vec<_> = ledger
        .iter()
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    work.sort_unstable();
    assert_eq!(
        work,
        ["pay timer", "peek", "release approval", "release signal"]
    );
}

async fn tasks_that_share_a_conversation_resume(replica: &Replica) {
    let clerk = replica.agent("clerk").await;
    // The first task had ended already.
    for asked in tasks_in(&clerk, "shared").await.into_iter().skip(1) {
        let approved = approve_all(&clerk, asked).await;
        assert_eq!(approved.task.text(), APPROVED_ANSWER);
    }
    assert_eq!(
        recall(&clerk, "shared").await,
        "one, ask first, ask second, recall"
    );
}

async fn an_interrupted_task_is_taken_over(replica: &Replica) {
    let interrupted = task_in(&replica.agent("clerk").await, "cut off").await;
    assert_has(interrupted.text(), &["peek done", "its outcome is unknown"]);
}

async fn a_handler_and_a_team_resume(replica: &Replica) {
    let books = "invoice\npaying, paid Acme in EUR for pens, closing, deleted 7";
    for (agent, context) in [("bookkeeper", "handler"), ("manager", "team")] {
        let agent = replica.agent(agent).await;
        let asked = task_in(&agent, context).await;
        let approved = approve_all(&agent, asked).await;
        assert_has(approved.task.text(), &[books]);
    }
}

async fn a_sleeping_purchase_wakes(replica: &Replica) {
    let purchase = task_in(&replica.agent("tools").await, "timer").await;
    assert_eq!(purchase.text(), "timer came as 1Z, approved by anonymous");
}

/// Ends the two purchases that still wait, so that the ledger shows their undos.
async fn end_the_waiting_purchases(replica: &Replica) {
    let bridge = replica.agent("tools").await;
    for item in ["approval", "signal"] {
        let listed = bridge
            .tasks(ListOptions::new().context(item))
            .await
            .unwrap();
        let id = &listed.tasks[0].id;
        // This fails if the file is so old that the wait has expired. The undos run either way.
        let _ = bridge.cancel(id).await;
        wait_until(async || bridge.task(id).await.unwrap().state().is_final()).await;
    }
}
