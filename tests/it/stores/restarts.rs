//! Each kind of task across a crash, and across a drain.

use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::{Message, json};

use super::office::{Office, Replica, settled};
use crate::a2a::task;
use crate::support::{assert_has, http, reply, signal, soon, until};

async fn begin(replica: &Replica, agent: &str, message: impl Into<Message>) -> String {
    task(
        replica
            .agent(agent)
            .await
            .send_with(message, SendOptions::new().return_immediately())
            .await,
    )
    .id
}

#[tokio::test]
async fn finished_tasks_conversations_questions_and_deliveries_outlive_a_crash() {
    let office = Office::new("file:data", json!({ "webhookEvents": 1 })).await;
    let mut replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    office.inbox.lock().unwrap().is_closed = true;
    let done = task(
        clerk
            .send_with(
                Message::user("one").in_context("c"),
                SendOptions::new().webhook(office.webhook.clone()),
            )
            .await,
    );
    let asked = task(clerk.send(Message::user("ask").in_context("c")).await);
    replica.kill().await;

    office.inbox.lock().unwrap().is_closed = false;
    let replica = office.start().await;
    let clerk = replica.agent("clerk").await;
    assert_eq!(
        [
            clerk.task(&done.id).await.unwrap(),
            clerk.task(&asked.id).await.unwrap()
        ],
        [done.clone(), asked.clone()]
    );
    assert_eq!(
        clerk
            .send(Message::user("yes").in_task(asked.id))
            .await
            .unwrap()
            .text(),
        "peek done, charge done, deleted 7"
    );
    assert_eq!(
        clerk
            .send(Message::user("recall").in_context("c"))
            .await
            .unwrap()
            .text(),
        "one, ask, recall"
    );
    assert_eq!(office.ledger().len(), 4);
    let states: Vec<_> = office
        .deliveries(&done)
        .await
        .iter()
        .map(|event| event["status"]["state"].clone())
        .collect();
    assert_eq!(
        json!(states),
        json!([
            "TASK_STATE_SUBMITTED",
            "TASK_STATE_WORKING",
            null,
            "TASK_STATE_COMPLETED"
        ])
    );
    assert!(office.folder.path().join("data/toolnexus.db").is_file());
}

#[tokio::test]
async fn work_that_is_cut_off_runs_again_only_if_that_is_safe() {
    for stop in ["KILL", "TERM"] {
        // No lease lapses in this test: a process that is alone knows that the others are gone.
        let office = Office::new(
            "sqlite:tasks.db",
            json!({ "leaseMs": 3_600_000, "shutdownGraceMs": 50, "runningTasks": 5 }),
        )
        .await;
        let mut replica = office.start().await;
        let call =
            |tool| Message::user(json!({ "tool": tool, "arguments": { "job": "stuck call" } }));
        let unsafe_to_repeat = "not declared safe to repeat";
        let cases = [
            (
                "clerk",
                "stuck".into(),
                "peek done, Error: the call was interrupted, and its outcome is unknown",
            ),
            ("courier", "stuck".into(), unsafe_to_repeat),
            ("counter", "stuck".into(), "1234"),
            ("tools", call("charge"), unsafe_to_repeat),
            ("tools", call("peek"), "peek done"),
            ("courier", "queued".into(), "ship done"),
        ];
        let mut ids = Vec::new();
        for (agent, message, _) in &cases {
            ids.push(begin(&replica, agent, message.clone()).await);
        }
        office
            .has_begun(&[
                "peek stuck",
                "charge stuck",
                "ship stuck",
                "count stuck",
                "charge stuck call",
                "peek stuck call",
            ])
            .await;
        signal(stop, replica.child.id().unwrap()).await;
        soon(replica.child.wait()).await.unwrap();

        office.let_go();
        let replica = office.start().await;
        for ((agent, _, expected), id) in cases.iter().zip(ids) {
            let ended = settled(&replica.agent(agent).await, &id).await;
            assert_has(ended.text(), &[expected]);
            assert_eq!(
                ended.state() == TaskState::Failed,
                *expected == unsafe_to_repeat
            );
        }
        let lines = [
            "charge stuck",
            "ship stuck",
            "charge stuck call",
            "ship queued",
            "peek stuck",
            "peek stuck call",
        ];
        assert_eq!(
            lines.map(|line| office.runs(line)),
            [1, 1, 1, 1, 2, 2],
            "{stop}"
        );
    }
}

#[tokio::test]
async fn a_task_that_is_cut_off_again_and_again_fails() {
    let office = Office::new("sqlite:tasks.db", json!({ "taskTakeovers": 1 })).await;
    let mut replica = office.start().await;
    let id = begin(&replica, "counter", "stuck").await;
    for runs in [1, 2] {
        until(async || office.runs("count stuck") == runs).await;
        replica.kill().await;
        replica = office.start().await;
    }
    assert_has(
        settled(&replica.agent("counter").await, &id)
            .await
            .status
            .text(),
        &["taskTakeovers"],
    );
}

#[tokio::test]
async fn a_drain_turns_readyz_false_and_lets_running_work_finish() {
    let office = Office::new("sqlite:tasks.db", json!({ "shutdownGraceMs": 60_000 })).await;
    let mut replica = office.start().await;
    let (courier, id) = (
        replica.agent("courier").await,
        begin(&replica, "courier", "stuck").await,
    );
    signal("TERM", replica.child.id().unwrap()).await;
    until(async || {
        http()
            .get(format!("{}/readyz", replica.url))
            .send()
            .await
            .is_ok_and(|response| response.status() == 503)
    })
    .await;
    assert_eq!(
        reply(http().get(format!("{}/healthz", replica.url)))
            .await
            .0,
        200
    );
    until(async || courier.send("late").await.unwrap_err().status() == Some(503)).await;
    assert_eq!(courier.task(&id).await.unwrap().state(), TaskState::Working);
    office.let_go();
    assert!(soon(replica.child.wait()).await.unwrap().success());
    assert_eq!(
        office
            .start()
            .await
            .agent("courier")
            .await
            .task(&id)
            .await
            .unwrap()
            .text(),
        "ship done"
    );
}

#[tokio::test]
async fn an_answered_task_that_had_not_gone_on_runs_and_one_that_had_sends_no_chunk_twice() {
    for stop in ["KILL", "TERM"] {
        let office = Office::new(
            "sqlite:tasks.db",
            json!({ "shutdownGraceMs": 50, "runningTasks": 1 }),
        )
        .await;
        let mut replica = office.start().await;
        let mut ids = Vec::new();
        for (agent, text) in [("counter", "confirm at 3"), ("courier", "confirm")] {
            ids.push((agent, task(replica.agent(agent).await.send(text).await).id));
        }
        for (agent, id) in &ids {
            begin(&replica, agent, Message::user("yes").in_task(id)).await;
            office.has_begun(&["count confirm stuck"]).await;
        }
        signal(stop, replica.child.id().unwrap()).await;
        soon(replica.child.wait()).await.unwrap();
        office.let_go();
        let replica = office.start().await;
        for ((agent, id), expected) in ids.iter().zip(["1234", "ship done"]) {
            assert_eq!(
                settled(&replica.agent(agent).await, id).await.text(),
                expected,
                "{stop}"
            );
        }
    }
}
