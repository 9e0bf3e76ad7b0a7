//! What becomes of each kind of task when its process is killed or drained, and started again.

use std::time::{Duration, Instant};

use sqlx::{Connection as _, SqliteConnection};
use toolnexus::a2a::{SendOptions, Task, TaskState};
use toolnexus::{Message, json};

use super::cluster::{Cluster, Replica, SQLITE, answer, input_responses, recall, settled, submit};
use super::databases::{execute, sqlite_url};
use super::model::APPROVED_ANSWER;
use crate::a2a::task;
use crate::mcp::tasks::tasked;
use crate::mcp::{self, result, text_of};
use crate::support::{assert_has, http, reply, wait_until};

/// A crash, and an orderly shutdown.
const STOP_SIGNALS: [&str; 2] = ["KILL", "TERM"];

#[tokio::test]
async fn tasks_and_their_conversation_go_on_after_a_crash_as_if_there_had_been_none() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let mut replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let finished = task(clerk.send(Message::user("one").in_context("chat")).await);
    let asking = task(clerk.send(Message::user("ask").in_context("chat")).await);

    replica.kill().await;
    let replica = cluster.start_replica().await;

    let clerk = replica.agent("clerk").await;
    assert_eq!(clerk.task(&finished.id).await.unwrap(), finished);
    assert_eq!(clerk.task(&asking.id).await.unwrap(), asking);
    assert_eq!(
        answer(&clerk, &asking.id, "yes").await.text(),
        APPROVED_ANSWER
    );
    assert_eq!(recall(&clerk, "chat").await, "one, ask, recall");
    assert_eq!(
        cluster.ledger().len(),
        4,
        "each job peeks once and charges once"
    );
}

#[tokio::test]
async fn events_that_a_webhook_has_not_taken_are_delivered_after_a_crash() {
    let cluster = Cluster::new(SQLITE, json!({ "webhookEvents": 1 })).await;
    let mut replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    cluster.set_webhook_down(true);
    let options = SendOptions::new().webhook(cluster.webhook.clone());
    let finished = task(clerk.send_with("one", options).await);

    replica.kill().await;
    cluster.set_webhook_down(false);
    let _replica = cluster.start_replica().await;

    let events = cluster.deliveries(&finished).await;
    let states: Vec<_> = events
        .iter()
        .map(|event| event["status"]["state"].as_str())
        .collect();
    // The third event is the artifact, which has no state.
    assert_eq!(
        states,
        [
            Some("TASK_STATE_SUBMITTED"),
            Some("TASK_STATE_WORKING"),
            None,
            Some("TASK_STATE_COMPLETED")
        ]
    );
}

#[tokio::test]
async fn a_file_url_keeps_tasks_across_a_crash_in_a_database_in_that_folder() {
    let cluster = Cluster::new("file:data", json!({})).await;
    let mut replica = cluster.start_replica().await;
    let finished = task(replica.agent("clerk").await.send("one").await);

    replica.kill().await;
    let replica = cluster.start_replica().await;

    let clerk = replica.agent("clerk").await;
    assert_eq!(clerk.task(&finished.id).await.unwrap(), finished);
    assert!(cluster.folder.path().join("data/toolnexus.db").is_file());
}

/// A task that was started on one replica, and is looked up on a later one.
struct Started {
    agent: &'static str,
    id: String,
}

impl Started {
    async fn on(replica: &Replica, agent: &'static str, message: impl Into<Message>) -> Self {
        let id = submit(&replica.agent(agent).await, message).await;
        Self { agent, id }
    }

    async fn settled_on(&self, replica: &Replica) -> Task {
        settled(&replica.agent(self.agent).await, &self.id).await
    }
}

fn stuck_call(tool: &str) -> Message {
    Message::user(json!({ "tool": tool, "arguments": { "job": "stuck call" } }))
}

#[track_caller]
fn assert_completed_with(task: Task, text: &str) {
    assert_eq!(task.state(), TaskState::Completed, "{task:?}");
    assert_has(task.text(), &[text]);
}

#[track_caller]
fn assert_failed_as_unsafe(task: Task) {
    assert_eq!(task.state(), TaskState::Failed, "{task:?}");
    assert_has(task.text(), &["not declared safe to repeat"]);
}

#[tokio::test]
async fn interrupted_work_runs_again_only_if_that_is_safe() {
    for stop in STOP_SIGNALS {
        // No lease expires in this test: a process that is alone knows that the others are gone.
        let limits = json!({ "leaseMs": 3_600_000, "shutdownGraceMs": 50, "runningTasks": 5 });
        let cluster = Cluster::new(SQLITE, limits).await;
        let mut replica = cluster.start_replica().await;
        let model_run = Started::on(&replica, "clerk", "stuck").await;
        let unsafe_handler = Started::on(&replica, "courier", "stuck").await;
        let safe_handler = Started::on(&replica, "counter", "stuck").await;
        let unsafe_call = Started::on(&replica, "tools", stuck_call("charge")).await;
        let safe_call = Started::on(&replica, "tools", stuck_call("peek")).await;
        // The five running slots are taken, so this one does not start.
        let queued = Started::on(&replica, "courier", "queued").await;
        cluster
            .wait_until_started(&[
                "peek stuck",
                "charge stuck",
                "ship stuck",
                "count stuck",
                "charge stuck call",
                "peek stuck call",
            ])
            .await;

        replica.signal(stop).await;
        replica.wait_for_exit().await;
        cluster.release_stuck_jobs();
        let replica = cluster.start_replica().await;

        assert_completed_with(
            model_run.settled_on(&replica).await,
            "peek done, Error: the call was interrupted, and its outcome is unknown",
        );
        assert_failed_as_unsafe(unsafe_handler.settled_on(&replica).await);
        assert_completed_with(safe_handler.settled_on(&replica).await, "1234");
        assert_failed_as_unsafe(unsafe_call.settled_on(&replica).await);
        assert_completed_with(safe_call.settled_on(&replica).await, "peek done");
        assert_completed_with(queued.settled_on(&replica).await, "ship done");
        for line in [
            "charge stuck",
            "ship stuck",
            "charge stuck call",
            "ship queued",
        ] {
            assert_eq!(cluster.runs(line), 1, "{line} after {stop}");
        }
        for line in ["peek stuck", "peek stuck call"] {
            assert_eq!(cluster.runs(line), 2, "{line} after {stop}");
        }
    }
}

#[tokio::test]
async fn answered_tasks_finish_after_a_restart_whether_or_not_they_had_resumed() {
    for stop in STOP_SIGNALS {
        let limits = json!({ "shutdownGraceMs": 50, "runningTasks": 1 });
        let cluster = Cluster::new(SQLITE, limits).await;
        let mut replica = cluster.start_replica().await;
        let counter = replica.agent("counter").await;
        let courier = replica.agent("courier").await;
        // Both ask first. The counter then gets stuck after its third chunk, in the only running
        // slot, so the courier has its answer but does not resume.
        let resumed = task(counter.send("confirm at 3").await).id;
        let queued = task(courier.send("confirm").await).id;
        submit(&counter, Message::user("yes").in_task(&resumed)).await;
        cluster.wait_until_started(&["count confirm stuck"]).await;
        submit(&courier, Message::user("yes").in_task(&queued)).await;

        replica.signal(stop).await;
        replica.wait_for_exit().await;
        cluster.release_stuck_jobs();
        let replica = cluster.start_replica().await;

        let counted = settled(&replica.agent("counter").await, &resumed).await;
        assert_eq!(
            counted.text(),
            "1234",
            "no chunk is sent twice after {stop}"
        );
        let shipped = settled(&replica.agent("courier").await, &queued).await;
        assert_eq!(shipped.text(), "ship done", "{stop}");
    }
}

#[tokio::test]
async fn a_task_that_is_taken_over_too_often_fails() {
    let cluster = Cluster::new(SQLITE, json!({ "taskTakeovers": 1 })).await;
    let mut replica = cluster.start_replica().await;
    let counting = Started::on(&replica, "counter", "stuck").await;

    for runs in [1, 2] {
        wait_until(async || cluster.runs("count stuck") == runs).await;
        replica.kill().await;
        replica = cluster.start_replica().await;
    }

    let ended = counting.settled_on(&replica).await;
    assert_has(ended.status.text(), &["taskTakeovers"]);
}

/// Sends the replica `signal`, and waits until it says that it is not ready.
async fn start_draining(replica: &Replica, signal: &str) {
    replica.signal(signal).await;
    wait_until(async || {
        let response = http().get(format!("{}/readyz", replica.url)).send().await;
        response.is_ok_and(|response| response.status() == 503)
    })
    .await;
}

#[tokio::test]
async fn a_draining_process_stays_healthy_and_refuses_only_new_tasks() {
    for signal in ["TERM", "INT"] {
        let cluster = Cluster::new(SQLITE, json!({ "shutdownGraceMs": 60_000 })).await;
        let replica = cluster.start_replica().await;
        let courier = replica.agent("courier").await;
        let id = submit(&courier, "stuck").await;
        cluster.wait_until_started(&["ship stuck"]).await;

        start_draining(&replica, signal).await;

        let (health, _) = reply(http().get(format!("{}/healthz", replica.url))).await;
        assert_eq!(health, 200);
        wait_until(async || courier.send("late").await.unwrap_err().status() == Some(503)).await;
        assert_eq!(courier.task(&id).await.unwrap().state(), TaskState::Working);
    }
}

#[tokio::test]
async fn a_draining_process_lets_running_work_finish_before_it_exits() {
    for signal in ["TERM", "INT"] {
        let cluster = Cluster::new(SQLITE, json!({ "shutdownGraceMs": 60_000 })).await;
        let mut replica = cluster.start_replica().await;
        let id = submit(&replica.agent("courier").await, "stuck").await;
        start_draining(&replica, signal).await;

        cluster.release_stuck_jobs();

        assert!(replica.wait_for_exit().await.success());
        let replica = cluster.start_replica().await;
        let courier = replica.agent("courier").await;
        assert_eq!(courier.task(&id).await.unwrap().text(), "ship done");
    }
}

#[tokio::test]
async fn a_process_whose_work_never_ends_exits_with_success_after_the_grace_period() {
    let grace = Duration::from_secs(1);
    let cluster = Cluster::new(SQLITE, json!({ "shutdownGraceMs": grace.as_millis() })).await;
    let mut replica = cluster.start_replica().await;
    submit(&replica.agent("courier").await, "stuck").await;
    submit(&replica.agent("counter").await, "stuck").await;
    cluster
        .wait_until_started(&["ship stuck", "count stuck"])
        .await;
    let start = Instant::now();

    replica.signal("TERM").await;

    assert_eq!(replica.wait_for_exit().await.code(), Some(0));
    assert!(start.elapsed() >= grace);
}

#[tokio::test]
async fn a_backup_made_while_serving_has_the_tasks_of_that_moment_and_no_later_ones() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let folder = cluster.folder.path();
    let mut replica = cluster.start_replica().await;
    let clerk = replica.agent("clerk").await;
    let asking = task(clerk.send("ask").await);
    let backup = folder.join("backup.db");
    let make_backup = format!("VACUUM INTO '{}'", backup.display());
    execute(&sqlite_url(folder), &make_backup).await;
    let later = task(clerk.send("later").await);

    replica.kill().await;
    for log in ["tasks.db-wal", "tasks.db-shm"] {
        std::fs::remove_file(folder.join(log)).unwrap();
    }
    std::fs::rename(backup, folder.join("tasks.db")).unwrap();
    let replica = cluster.start_replica().await;

    let clerk = replica.agent("clerk").await;
    let answered = answer(&clerk, &asking.id, "yes").await;
    assert_eq!(answered.text(), APPROVED_ANSWER);
    assert!(clerk.task(&later.id).await.is_err());
}

#[tokio::test]
async fn a_request_state_that_was_given_out_before_a_crash_still_works() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let mut replica = cluster.start_replica().await;
    let mut call = json!({ "name": "delete", "arguments": { "id": "7" } });
    let asked = result(tasked(&replica.url, "tools/call", call.clone())).await;
    call["requestState"] = asked["requestState"].clone();
    call["inputResponses"] = input_responses(&asked, json!({}));

    replica.kill().await;
    let replica = cluster.start_replica().await;

    let answered = result(tasked(&replica.url, "tools/call", call)).await;
    assert_eq!(text_of(&answered), "deleted 7");
}

#[tokio::test]
async fn an_mcp_call_that_is_no_task_is_not_replayed_even_if_that_would_be_safe() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let mut replica = cluster.start_replica().await;
    tokio::select! {
        ended = mcp::call(&replica.url, "peek", json!({ "job": "stuck" })) => panic!("{ended}"),
        () = cluster.wait_until_started(&["peek stuck"]) => {}
    }
    let later_task = Started::on(&replica, "tools", stuck_call("peek")).await;
    cluster.wait_until_started(&["peek stuck call"]).await;

    replica.kill().await;
    cluster.release_stuck_jobs();
    let replica = cluster.start_replica().await;

    assert_completed_with(later_task.settled_on(&replica).await, "peek done");
    assert_eq!(cluster.runs("peek stuck"), 1);
}

#[tokio::test]
async fn on_sqlite_the_task_of_a_waiting_caller_counts_as_started_once_it_is_stored() {
    // This keeps a task as it was first stored, however late the crash comes.
    const FREEZE: &str = "CREATE TRIGGER freeze BEFORE UPDATE ON toolnexus_tasks \
                          BEGIN SELECT RAISE(ABORT, 'frozen'); END";
    for (agent, is_safe) in [("courier", false), ("counter", true)] {
        let cluster = Cluster::new(SQLITE, json!({})).await;
        let url = sqlite_url(cluster.folder.path());
        let mut replica = cluster.start_replica().await;
        let client = replica.agent(agent).await;
        execute(&url, FREEZE).await;
        let sending = tokio::spawn(async move { client.send("stuck").await });
        let mut database = SqliteConnection::connect(&url).await.unwrap();
        let mut id: Option<String> = None;
        wait_until(async || {
            let select = sqlx::query_scalar("SELECT id FROM toolnexus_tasks");
            id = select.fetch_optional(&mut database).await.unwrap();
            id.is_some()
        })
        .await;

        replica.kill().await;
        sending.abort();
        database.close().await.unwrap();
        execute(&url, "DROP TRIGGER freeze").await;
        cluster.release_stuck_jobs();
        let replica = cluster.start_replica().await;

        let ended = settled(&replica.agent(agent).await, &id.unwrap()).await;
        if is_safe {
            assert_completed_with(ended, "1234");
        } else {
            assert_failed_as_unsafe(ended);
        }
    }
}
