//! When a task is taken over, and what its old run may still do.

use sqlx::{Connection as _, SqliteConnection};
use toolnexus::a2a::TaskState;
use toolnexus::store::{Scope, TaskStore as _};
use toolnexus::testing::a2a_client;
use toolnexus::{
    A2aProfile, Agent, App, Caller, CancellationToken, FnTool, SqlStore, TaskContext, ToolError,
    ToolSpec, Toolkit, json,
};

use super::cluster::{Cluster, SQLITE, settled, submit};
use super::databases::{execute, sqlite_url};
use crate::support::with_timeout;

#[tokio::test]
async fn a_process_that_is_not_alone_takes_a_task_over_only_after_lease_ms() {
    let cluster = Cluster::new(SQLITE, json!({ "leaseMs": 3_600_000 })).await;
    let url = sqlite_url(cluster.folder.path());
    let mut first = cluster.start_replica().await;
    let counter = first.agent("counter").await;
    let leased = submit(&counter, "leased stuck").await;
    let lapsed = submit(&counter, "lapsed stuck").await;
    cluster
        .wait_until_started(&["count leased stuck", "count lapsed stuck"])
        .await;
    // This has the file open as another process would, so the next one does not start alone.
    let _bystander = SqlStore::open(&url).await.unwrap();
    first.kill().await;
    for (id, minutes) in [(&leased, 50), (&lapsed, 61)] {
        let age = minutes * 60_000;
        let sql = format!("UPDATE toolnexus_tasks SET touched = touched - {age} WHERE id = '{id}'");
        execute(&url, &sql).await;
    }
    let mut database = SqliteConnection::connect(&url).await.unwrap();
    let mut last_renewal = async || -> Option<i64> {
        let select = sqlx::query_scalar("SELECT touched FROM toolnexus_tasks WHERE id = $1");
        select
            .bind(leased.as_str())
            .fetch_one(&mut database)
            .await
            .unwrap()
    };
    let before = last_renewal().await;
    cluster.release_stuck_jobs();

    let second = cluster.start_replica().await;

    // One statement claims every task whose lease has lapsed.
    let counter = second.agent("counter").await;
    assert_eq!(settled(&counter, &lapsed).await.text(), "1234");
    assert_eq!(last_renewal().await, before);
    assert_eq!(
        counter.task(&leased).await.unwrap().state(),
        TaskState::Working
    );
}

#[tokio::test]
async fn a_run_whose_task_has_been_taken_over_starts_no_further_step_or_unsafe_call() {
    for next in ["step", "idempotent step", "charge"] {
        assert!(!starts_after_takeover(next).await, "{next}");
    }
}

/// Takes a task over while its run is paused, and returns whether its old run still starts `next`.
async fn starts_after_takeover(next: &'static str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(&sqlite_url(folder.path())).await.unwrap();
    let (work, mut begun) = tokio::sync::mpsc::unbounded_channel();
    let release = CancellationToken::new();
    let released = release.clone();
    let begin = move || {
        work.send(()).unwrap();
        let released = released.clone();
        async move {
            released.cancelled().await;
            Ok::<_, ToolError>(())
        }
    };
    let begin_in_tool = begin.clone();
    let charge = FnTool::new(ToolSpec::new("charge", ""), move |_, _| begin_in_tool());
    let agent = Agent::new("worker").tool(charge);
    let agent = agent.durable().handler(move |task: TaskContext| {
        let begin = begin.clone();
        async move {
            // No write follows this pause, so only the start of `next` can find the takeover.
            begin().await?;
            match next {
                "step" => task.step(next, |_| begin()).await,
                "idempotent step" => task.step(next, |_| begin()).idempotent().await,
                tool => task.call(tool, json!({})).await.map(drop),
            }
        }
    });
    let app = App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(agent));
    let service = app.store(store.clone()).build().await.unwrap();
    let id = submit(&a2a_client(&service, "/").await.unwrap(), "job").await;
    with_timeout(begun.recv()).await.unwrap();

    // This is the write with which another process takes a task over.
    let scope = Scope::new(&Caller::default(), None, "worker");
    let version = store.get(&scope, &id).await.unwrap().unwrap().version();
    let takeover = [serde_json::from_value(json!("takenOver")).unwrap()];
    assert!(store.append(&scope, &id, version, &takeover).await.unwrap());
    release.cancel();
    // This waits for every run.
    with_timeout(service.stop()).await;

    let record = store.get(&scope, &id).await.unwrap().unwrap();
    assert_eq!(record.version(), version + 1, "the old run has written");
    !begun.is_empty()
}
