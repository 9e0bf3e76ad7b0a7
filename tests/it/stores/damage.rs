//! A row that cannot be decoded affects only its own task, and the log names it.

use sqlx::{Connection as _, SqliteConnection};
use toolnexus::a2a::{Client, ListOptions, SendOptions, TaskState};
use toolnexus::{Message, json};

use super::cluster::{Cluster, Replica, answer, recall, settled, submit};
use super::databases::{create_postgres, execute, sqlite_url};
use crate::a2a::task;
use crate::support::{assert_has, http, reply, with_timeout};

/// A cluster on `store`, or on SQLite if there is none, with the URL at which the test reaches it.
async fn cluster_on(store: Option<String>) -> (Cluster, String) {
    let url = store.as_deref().unwrap_or(super::cluster::SQLITE);
    let cluster = Cluster::new(url, json!({ "leaseMs": 500 })).await;
    let url = store.unwrap_or_else(|| sqlite_url(cluster.folder.path()));
    (cluster, url)
}

/// Asserts that `select` finds a row in the SQLite file at `url`.
async fn assert_is_kept(url: &str, select: &'static str) {
    let mut database = SqliteConnection::connect(url).await.unwrap();
    let row = sqlx::query(select).fetch_optional(&mut database).await;
    assert!(row.unwrap().is_some(), "{select}");
}

/// Statements that each damage the task `ID` in another way.
const DAMAGE: [&str; 5] = [
    "UPDATE toolnexus_tasks SET record = substr(record, 1, length(record) / 2) WHERE id = 'ID'",
    "UPDATE toolnexus_tasks SET record = substr(record, 1, 5) WHERE id = 'ID'",
    "UPDATE toolnexus_tasks SET record = '7' WHERE id = 'ID'",
    "UPDATE toolnexus_events SET events = '[{\"what\":1}]' WHERE task_id = 'ID' AND from_version = 0",
    "DELETE FROM toolnexus_events WHERE task_id = 'ID' AND from_version = 0",
];
const NOT_UTF_8: &str =
    "UPDATE toolnexus_tasks SET record = substr(record, 1, 300) || x'e282' WHERE id = 'ID'";

async fn damaged_tasks_fail_alone_after_a_crash(store: Option<String>, damage: &[&str]) {
    let (cluster, url) = cluster_on(store).await;
    let mut replica = cluster.start_replica().await;
    let counter = replica.agent("counter").await;
    let mut ids = Vec::new();
    for job in 0..20 {
        ids.push(submit(&counter, format!("{job} stuck")).await);
        cluster
            .wait_until_started(&[&format!("count {job} stuck")])
            .await;
    }
    replica.kill().await;
    for (statement, id) in damage.iter().zip(&ids) {
        execute(&url, &statement.replace("ID", id)).await;
    }

    cluster.release_stuck_jobs();
    let replica = cluster.start_replica().await;
    let counter = replica.agent("counter").await;

    // The log must name them before anyone has asked for them.
    let (damaged, whole) = ids.split_at(damage.len());
    for id in damaged {
        replica.log.wait_for(&[id, "damaged", "has failed"]).await;
    }
    for id in whole {
        assert_eq!(settled(&counter, id).await.state(), TaskState::Completed);
    }
    for id in damaged {
        let task = counter.task(id).await.unwrap();
        assert_eq!(task.state(), TaskState::Failed);
        assert_has(task.status.text(), &["damaged"]);
    }
    let listed = counter.tasks(ListOptions::new()).await.unwrap();
    assert_eq!(listed.tasks.len(), 20);
    assert_console_lists_tasks(&replica).await;
}

async fn assert_console_lists_tasks(replica: &Replica) {
    let request = http().post(format!("{}/console/api/tasks", replica.url));
    let (status, tasks) = reply(request.header("x-toolnexus-console", "1").body("{}")).await;
    assert_eq!(status, 200);
    assert!(tasks["tasks"].as_array().unwrap().len() > 10);
}

#[tokio::test]
async fn damaged_tasks_fail_alone_after_a_crash_on_sqlite() {
    damaged_tasks_fail_alone_after_a_crash(None, &[&DAMAGE[..], &[NOT_UTF_8]].concat()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn damaged_tasks_fail_alone_after_a_crash_on_postgres() {
    damaged_tasks_fail_alone_after_a_crash(Some(create_postgres("damage").await), &DAMAGE).await;
}

#[tokio::test]
async fn a_damaged_task_that_had_completed_is_not_reported_as_failed() {
    let (cluster, url) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let shipped = task(courier.send("a parcel").await);

    execute(&url, &DAMAGE[0].replace("ID", &shipped.id)).await;

    let task = courier.task(&shipped.id).await.unwrap();
    assert_eq!(
        (task.state(), &task.context_id),
        (TaskState::Completed, &shipped.context_id)
    );
    assert_has(task.status.text(), &["cannot be shown"]);
    replica.log.wait_for(&[&shipped.id, "damaged"]).await;
}

#[tokio::test]
async fn a_row_that_is_too_damaged_to_take_its_failure_stops_no_list() {
    let (cluster, url) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let asked = task(courier.send("confirm 1").await);
    task(courier.send("confirm 2").await);

    execute(
        &url,
        &format!(
            "UPDATE toolnexus_tasks SET version = 'abc' WHERE id = '{}'",
            asked.id
        ),
    )
    .await;

    let list = crate::support::http().get(format!("{}/a2a/courier/tasks", replica.url));
    let (_, page) = crate::support::reply(list).await;
    assert_has(page, &["TASK_STATE_FAILED", "TASK_STATE_INPUT_REQUIRED"]);
    replica.log.wait_for(&[&asked.id, "damaged"]).await;
}

#[tokio::test]
async fn a_damaged_task_that_waits_fails_when_it_is_answered_and_runs_nothing() {
    let (cluster, url) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let asked = task(courier.send("confirm 1").await);
    let other = task(courier.send("confirm 2").await);

    execute(&url, &DAMAGE[0].replace("ID", &asked.id)).await;

    let refusal = courier.send(Message::user("yes").in_task(&asked.id)).await;
    assert_has(refusal.unwrap_err(), &["failed"]);
    assert_eq!(
        answer(&courier, &other.id, "yes").await.state(),
        TaskState::Completed
    );
    assert_eq!(cluster.ledger(), ["ship confirm 2"]);
}

#[tokio::test]
async fn a_damaged_webhook_gets_no_more_deliveries_and_stops_neither_its_task_nor_another_webhook()
{
    let (cluster, url) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let options = SendOptions::new().webhook(cluster.webhook.clone().with_id("whole"));
    let asked = task(courier.send_with("confirm", options).await);
    let second = cluster.webhook.clone().with_id("damaged");
    courier.set_webhook(&asked.id, second).await.unwrap();

    let damage =
        "UPDATE toolnexus_webhooks SET delivery = '{', job = '[' WHERE job LIKE '%damaged%'";
    execute(&url, damage).await;

    let shipped = answer(&courier, &asked.id, "yes").await;
    assert_eq!(shipped.state(), TaskState::Completed);
    replica
        .log
        .wait_for(&["webhook", &asked.id, "damaged"])
        .await;
    let options = SendOptions::new().webhook(cluster.webhook.clone());
    let later = task(courier.send_with("later", options).await);
    cluster.deliveries(&later).await;

    // Both webhooks have one URL, so the end would be there twice if both had been sent it.
    let events = cluster.deliveries(&shipped).await;
    let end = json!(shipped.status);
    let ends = events.iter().filter(|event| event["status"] == end);
    assert_eq!(ends.count(), 1);
    assert_is_kept(
        &url,
        "SELECT 1 FROM toolnexus_webhooks WHERE delivery = '{' AND job = '['",
    )
    .await;
}

#[tokio::test]
async fn a_damaged_conversation_fails_its_own_tasks_at_once() {
    let cluster = Cluster::new(super::cluster::SQLITE, json!({})).await;
    let replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    recall(&clerk, "broken").await;

    let damage = "UPDATE toolnexus_messages SET messages = '[{'";
    execute(&sqlite_url(cluster.folder.path()), damage).await;

    let sent = with_timeout(clerk.send(Message::user("recall").in_context("broken"))).await;
    assert_eq!(task(sent).state(), TaskState::Failed);
    replica
        .log
        .wait_for(&["conversation `broken`", "damaged"])
        .await;
    assert_eq!(recall(&clerk, "other").await, "recall");
    let select = "SELECT 1 FROM toolnexus_messages WHERE messages = '[{'";
    assert_is_kept(&sqlite_url(cluster.folder.path()), select).await;
}

/// Starts a purchase, which reserves its budget and then asks for approval. Returns its id.
async fn start_purchase(bridge: &Client) -> String {
    let buy = json!({ "tool": "buy", "arguments": { "item": "pen", "cents": 5 } });
    task(bridge.send(Message::user(buy)).await).id
}

#[tokio::test]
async fn a_damaged_task_runs_no_undo_says_so_and_keeps_its_record() {
    let (cluster, url) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let bridge = replica.agent("tools").await;
    let id = start_purchase(&bridge).await;
    let mut database = SqliteConnection::connect(&url).await.unwrap();
    let mut read_record = async || -> String {
        let select = sqlx::query_scalar("SELECT record FROM toolnexus_tasks");
        select.fetch_one(&mut database).await.unwrap()
    };
    execute(&url, &DAMAGE[0].replace("ID", &id)).await;
    let damaged = read_record().await;

    let failed = bridge.task(&id).await.unwrap();

    assert_eq!(failed.state(), TaskState::Failed);
    assert_has(failed.status.text(), &["damaged", "are not undone"]);
    assert_eq!(cluster.ledger().len(), 1);
    assert_eq!(read_record().await, damaged);
}

#[tokio::test]
async fn an_undo_that_fails_is_logged_with_its_task() {
    let (cluster, _) = cluster_on(None).await;
    let replica = cluster.start_replica().await;
    let bridge = replica.agent("tools").await;
    let id = start_purchase(&bridge).await;
    // The undo cannot append to a folder.
    let ledger = cluster.folder.path().join("ledger");
    std::fs::remove_file(&ledger).unwrap();
    std::fs::create_dir(&ledger).unwrap();

    bridge.cancel(&id).await.unwrap();

    replica
        .log
        .wait_for(&["ERROR", &id, "the undo of the step `reserve` failed"])
        .await;
}
