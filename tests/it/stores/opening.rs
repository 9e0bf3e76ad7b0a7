//! Opening a store: its URL, its schema's version, and how long it keeps things.

use futures_util::future::try_join_all;
use toolnexus::a2a::TaskState;
use toolnexus::{Message, SqlStore, json};

use super::office::Office;
use super::{execute, postgres, sqlite};
use crate::a2a::task;
use crate::support::{assert_has, closed_port, program, run, until};

async fn migrates_once_and_refuses_a_newer_schema(url: &str) {
    try_join_all([(); 6].map(|()| SqlStore::open(url)))
        .await
        .unwrap();
    execute(
        url,
        "UPDATE toolnexus_schema SET version = 99 WHERE version = 2",
    )
    .await;
    for _ in 0..2 {
        assert_has(
            SqlStore::open(url).await.unwrap_err(),
            &["the version 99", "run a newer release"],
        );
    }
}

#[tokio::test]
async fn sqlite_migrates_once_and_leaves_a_newer_schema_untouched() {
    let [folder, newer] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    migrates_once_and_refuses_a_newer_schema(&sqlite(folder.path())).await;
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(
            &folder
                .path()
                .join("tasks.db")
                .metadata()
                .unwrap()
                .permissions()
        ) & 0o777,
        0o600
    );

    execute(
        &sqlite(newer.path()),
        "CREATE TABLE toolnexus_schema (version); INSERT INTO toolnexus_schema VALUES (99)",
    )
    .await;
    let bytes = || std::fs::read(newer.path().join("tasks.db")).unwrap();
    let before = bytes();
    assert!(SqlStore::open(&sqlite(newer.path())).await.is_err() && bytes() == before);
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn postgres_migrates_once_and_refuses_a_newer_schema() {
    migrates_once_and_refuses_a_newer_schema(&postgres("versions").await).await;
}

#[tokio::test]
async fn a_store_that_cannot_be_used_stops_start_up_and_shows_no_password() {
    let folder = tempfile::tempdir().unwrap();
    crate::support::write(
        folder.path(),
        "notes.txt",
        "These are notes, and no database at all.",
    );
    for (url, cause) in [
        ("sqlite:notes.txt".to_owned(), "not a database"),
        (
            "sqlite:notes.txt/tasks.db".to_owned(),
            "cannot open notes.txt/tasks.db",
        ),
        ("sqlite::memory:".to_owned(), "is a path"),
        ("mysql://me:hunter2@db".to_owned(), "`mysql` is not known"),
        ("postgres://me:hunter2@[".to_owned(), "must look like"),
        (
            closed_port().replace("http://", "postgres://me:hunter2@"),
            "refused",
        ),
    ] {
        let ended = run(&mut program(folder.path(), &["--store", &url]), "").await;
        assert_has(&ended.stderr, &[cause]);
        assert!(ended.status == 1 && !ended.stderr.contains("hunter2"));
    }
}

#[tokio::test]
async fn idle_tasks_and_conversations_are_pruned_and_work_is_not() {
    let office = Office::new("sqlite:tasks.db", json!({ "storeRetentionMs": 500 })).await;
    let replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    let stuck = task(
        clerk
            .send_with(
                "stuck",
                toolnexus::a2a::SendOptions::new().return_immediately(),
            )
            .await,
    )
    .id;
    clerk
        .send(Message::user("one").in_context("c"))
        .await
        .unwrap();
    // This one is younger than the conversation, so it goes no sooner.
    let last = task(clerk.send("two").await).id;
    until(async || {
        clerk
            .task(&last)
            .await
            .is_err_and(|error| error.code() == Some(-32001))
    })
    .await;
    assert_eq!(
        clerk
            .send(Message::user("recall").in_context("c"))
            .await
            .unwrap()
            .text(),
        "recall"
    );
    assert_eq!(
        clerk.task(&stuck).await.unwrap().state(),
        TaskState::Working
    );
}
