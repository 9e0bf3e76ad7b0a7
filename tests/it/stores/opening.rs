//! Opening a store: its URL, its schema's version, and how long it keeps things.

use futures_util::future::try_join_all;
use toolnexus::a2a::TaskState;
use toolnexus::{Message, SqlStore, json};

use super::cluster::{Cluster, SQLITE, recall, submit};
use super::databases::{create_postgres, execute, sqlite_url};
use crate::a2a::task;
use crate::support::{assert_has, closed_port, listening, program, run, wait_until, write};

/// The A2A error code for a task that does not exist.
const TASK_NOT_FOUND: i64 = -32001;

/// Opens a new database six times at once. A migration that ran twice would fail.
async fn check_concurrent_opens(url: &str) {
    try_join_all((0..6).map(|_| SqlStore::open(url)))
        .await
        .unwrap();
}

async fn check_newer_schema_is_refused(url: &str) {
    SqlStore::open(url).await.unwrap();
    execute(
        url,
        "UPDATE toolnexus_schema SET version = 99 WHERE version = 2",
    )
    .await;

    // The second attempt shows that the first has left the version as it was.
    for _ in 0..2 {
        let error = SqlStore::open(url).await.unwrap_err();
        assert_has(error, &["the version 99", "run a newer release"]);
    }
}

#[tokio::test]
async fn sqlite_migrates_once_when_it_is_opened_concurrently() {
    let folder = tempfile::tempdir().unwrap();
    check_concurrent_opens(&sqlite_url(folder.path())).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn postgres_migrates_once_when_it_is_opened_concurrently() {
    check_concurrent_opens(&create_postgres("migration").await).await;
}

#[tokio::test]
async fn sqlite_refuses_a_newer_schema() {
    let folder = tempfile::tempdir().unwrap();
    check_newer_schema_is_refused(&sqlite_url(folder.path())).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn postgres_refuses_a_newer_schema() {
    check_newer_schema_is_refused(&create_postgres("versions").await).await;
}

#[tokio::test]
async fn sqlite_leaves_a_file_with_a_newer_schema_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    execute(&url, "CREATE TABLE toolnexus_schema (version)").await;
    execute(&url, "INSERT INTO toolnexus_schema VALUES (99)").await;
    let file = folder.path().join("tasks.db");
    let before = std::fs::read(&file).unwrap();

    assert!(SqlStore::open(&url).await.is_err());

    assert!(
        std::fs::read(&file).unwrap() == before,
        "the file has changed"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_new_sqlite_file_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt as _;

    let folder = tempfile::tempdir().unwrap();

    SqlStore::open(&sqlite_url(folder.path())).await.unwrap();

    let metadata = folder.path().join("tasks.db").metadata().unwrap();
    assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_store_that_cannot_be_used_stops_start_up_and_shows_no_password() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "notes.txt",
        "These are notes, and no database at all.",
    );
    let unknown_scheme = closed_port().replace("http://", "mysql://me:hunter2@");
    let nothing_listens = closed_port().replace("http://", "postgres://me:hunter2@");

    for (url, cause) in [
        ("sqlite:notes.txt", "not a database"),
        (
            "sqlite:notes.txt/tasks.db",
            "cannot open notes.txt/tasks.db",
        ),
        ("sqlite::memory:", "is a path"),
        (&unknown_scheme, "`mysql` is not known"),
        ("postgres://me:hunter2@[", "must look like"),
        (&nothing_listens, "refused"),
    ] {
        let ended = run(&mut program(folder.path(), &["--store", url]), "").await;

        assert_eq!(ended.status, 1, "{url}");
        assert_has(&ended.stderr, &[cause]);
        assert!(!ended.stderr.contains("hunter2"), "{url}");
    }
}

#[tokio::test]
async fn retention_deletes_idle_tasks_and_conversations_but_no_running_task() {
    let cluster = Cluster::new(SQLITE, json!({ "storeRetentionMs": 500 })).await;
    let replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let running = submit(&clerk, "stuck").await;
    clerk
        .send(Message::user("one").in_context("chat"))
        .await
        .unwrap();
    // This task is younger than the conversation, so it is deleted no sooner.
    let youngest = task(clerk.send("two").await).id;

    wait_until(async || {
        let found = clerk.task(&youngest).await;
        found.is_err_and(|error| error.code() == Some(TASK_NOT_FOUND))
    })
    .await;

    assert_eq!(recall(&clerk, "chat").await, "recall");
    assert_eq!(
        clerk.task(&running).await.unwrap().state(),
        TaskState::Working
    );
}

#[tokio::test]
async fn the_path_of_a_store_in_a_config_starts_from_the_configs_folder() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "store": SQLITE } });
    write(folder.path(), "etc/mcp.json", config.to_string());

    let _running = listening(&mut program(folder.path(), &["--config", "etc/mcp.json"])).await;

    assert!(folder.path().join("etc/tasks.db").exists());
    assert!(!folder.path().join("tasks.db").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_task_whose_webhook_is_owed_a_delivery_is_kept_for_another_week() {
    const DAY_MS: u64 = 24 * 60 * 60 * 1000;
    let cluster = Cluster::new(SQLITE, json!({ "storeRetentionMs": 500 })).await;
    cluster.set_webhook_down(true);
    let replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let options = toolnexus::a2a::SendOptions::new().webhook(cluster.webhook.clone());
    let owing = task(clerk.send_with("one", options).await).id;
    let age_by_days = async |days: u64| {
        let sql = format!(
            "UPDATE toolnexus_tasks SET changed_at = changed_at - {}",
            days * DAY_MS
        );
        execute(&sqlite_url(cluster.folder.path()), &sql).await;
    };
    let is_deleted = async |id: &str| {
        let found = clerk.task(id).await;
        found.is_err_and(|error| error.code() == Some(TASK_NOT_FOUND))
    };

    age_by_days(6).await;
    let younger = task(clerk.send("two").await).id;
    wait_until(async || is_deleted(&younger).await).await;
    assert!(!is_deleted(&owing).await);

    age_by_days(1).await;
    wait_until(async || is_deleted(&owing).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_database_server_gets_ten_seconds_to_accept_a_connection() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me@{}/tasks", silent.local_addr().unwrap());
    let start = tokio::time::Instant::now();

    let error = SqlStore::open(&url).await.unwrap_err();

    assert_has(error, &["does not answer"]);
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test]
async fn the_command_call_does_not_open_the_store() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let folder = cluster.folder.path();
    let call = ["call", "buy", "--args", r#"{"item": "pen", "cents": 5}"#];

    let ended = run(&mut program(folder, &call), "yes\n").await;

    assert_has(ended.stdout + &ended.stderr, &["`shipped` cannot arrive"]);
    assert!(!folder.join("tasks.db").exists());
}

#[tokio::test]
async fn retention_deletes_a_task_that_waits_for_input_once_it_has_been_idle_for_that_long() {
    let cluster = Cluster::new(SQLITE, json!({ "storeRetentionMs": 3_600_000 })).await;
    let mut replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let younger = task(courier.send("confirm").await);
    let older = task(courier.send("confirm").await);
    replica.kill().await;
    for (id, minutes) in [(&younger.id, 50), (&older.id, 61)] {
        let age = minutes * 60_000;
        let sql =
            format!("UPDATE toolnexus_tasks SET changed_at = changed_at - {age} WHERE id = '{id}'");
        execute(&sqlite_url(cluster.folder.path()), &sql).await;
    }

    // A process prunes as it starts.
    let replica = cluster.start_replica().await;

    let courier = replica.agent("courier").await;
    wait_until(async || {
        let found = courier.task(&older.id).await;
        found.is_err_and(|error| error.code() == Some(TASK_NOT_FOUND))
    })
    .await;
    assert_eq!(
        courier.task(&younger.id).await.unwrap().state(),
        TaskState::InputRequired
    );
}
