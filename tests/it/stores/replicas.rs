//! Two processes on one store, of which either can answer.

use futures_util::TryStreamExt as _;
use futures_util::future::join_all;
use toolnexus::a2a::{ListOptions, SendOptions, TaskState};
use toolnexus::{Message, Value, json};

use super::office::{Office, settled};
use super::{control_postgres, postgres};
use crate::a2a::{outline, task};
use crate::mcp::{accept, modern, result, text_of};
use crate::support::{assert_has, http, reply, soon, until};

async fn either_answers(store: &str) {
    let office = Office::new(store, json!({})).await;
    let (a, b) = tokio::join!(office.start(), office.start());
    let (here, there) = (a.agent("clerk").await, b.agent("clerk").await);

    let asked = task(
        here.send_with("ask", SendOptions::new().webhook(office.webhook.clone()))
            .await,
    );
    assert_eq!(
        there
            .tasks(ListOptions::new().artifacts())
            .await
            .unwrap()
            .tasks[0],
        asked
    );
    let events = here.subscribe(&asked.id).await.unwrap();
    let done = task(there.send(Message::user("yes").in_task(&asked.id)).await);
    assert_eq!(
        soon(outline(events)).await.1,
        [
            "task input-required",
            "working",
            "=peek done, charge done, deleted 7.",
            "completed"
        ]
    );
    assert_eq!(office.deliveries(&done).await.len(), 6);

    let streamed = soon(outline(here.stream("recall").await.unwrap())).await.1;
    assert_eq!(
        streamed,
        ["task submitted", "working", "=recall", "+.", "completed"]
    );

    let twice = Message::user("same");
    let (first, second) = tokio::join!(here.send(twice.clone()), there.send(twice));
    assert_eq!((task(first), office.runs("charge same")), (task(second), 1));
    join_all(
        [&here, &there, &here, &there]
            .map(|clerk| clerk.send(Message::user("turn").in_context("c"))),
    )
    .await;
    assert_eq!(
        there
            .send(Message::user("recall").in_context("c"))
            .await
            .unwrap()
            .text(),
        "turn, turn, turn, turn, recall"
    );

    // The run holds its conversation, so the next one in it shows that the cancellation has reached
    // it.
    let stuck = here
        .stream(Message::user("stuck").in_context("d"))
        .await
        .unwrap()
        .try_next()
        .await
        .unwrap();
    let Some(toolnexus::a2a::StreamEvent::Task(stuck)) = stuck else {
        panic!("{stuck:?}")
    };
    office.has_begun(&["charge stuck"]).await;
    assert_eq!(
        there.cancel(&stuck.id).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(
        soon(there.send(Message::user("recall").in_context("d")))
            .await
            .unwrap()
            .text(),
        "stuck, recall"
    );

    let able = |url: &str, method, mut params: Value| {
        params["_meta"]["capabilities"] =
            json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        modern(url, method, params)
    };
    let mut call = json!({ "name": "delete", "arguments": { "id": "7" } });
    let asked = result(able(&a.url, "tools/call", call.clone())).await;
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    (call["requestState"], call["inputResponses"]) = (
        asked["requestState"].clone(),
        json!({ key: accept(json!({})) }),
    );
    assert_eq!(
        text_of(&result(able(&b.url, "tools/call", call.clone())).await),
        "deleted 7"
    );
    assert_has(
        reply(able(&a.url, "tools/call", call)).await.1,
        &["used already"],
    );

    let id =
        result(able(&a.url, "tools/call", json!({ "name": "interview" }))).await["taskId"].take();
    let get = async |url| result(able(url, "tasks/get", json!({ "taskId": id }))).await;
    until(async || get(&b.url).await["status"] == "input_required").await;
    let key = get(&b.url).await["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap()
        .clone();
    result(able(
        &b.url,
        "tasks/update",
        json!({ "taskId": id, "inputResponses": { key: accept(json!({ "value": "Ann" })) } }),
    ))
    .await;
    until(async || get(&a.url).await["result"]["content"][0]["text"] == "hired Ann").await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn more_webhooks_than_connections_to_postgres_all_get_their_events() {
    let office = Office::new(&postgres("webhooks").await, json!({})).await;
    let replica = office.start().await;
    let counter = replica.agent("counter").await;
    let mut ids = Vec::new();
    for _ in 0..8 {
        let id = task(
            counter
                .send_with("stuck", SendOptions::new().return_immediately())
                .await,
        )
        .id;
        for n in 0..16 {
            counter
                .set_webhook(&id, office.webhook.clone().with_id(n.to_string()))
                .await
                .unwrap();
        }
        ids.push(id);
    }
    office.let_go();
    for id in ids {
        let done = settled(&counter, &id).await;
        until(async || {
            office
                .deliveries(&done)
                .await
                .iter()
                .filter(|event| event["status"] == json!(done.status))
                .count()
                == 16
        })
        .await;
    }
}

#[tokio::test]
async fn either_process_answers_on_sqlite() {
    either_answers("sqlite:tasks.db").await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn either_process_answers_on_postgres() {
    either_answers(&postgres("either").await).await;
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn a_paused_replica_on_postgres_cannot_write_over_the_one_that_took_over() {
    use crate::support::signal;

    let office = Office::new(&postgres("paused").await, json!({ "leaseMs": 500 })).await;
    let mut paused = office.start().await;
    let mut ids = Vec::new();
    for name in ["clerk", "courier", "counter"] {
        let message = Message::user("stuck").in_context("c");
        ids.push((
            name,
            task(
                paused
                    .agent(name)
                    .await
                    .send_with(message, SendOptions::new().return_immediately())
                    .await,
            )
            .id,
        ));
    }
    office
        .has_begun(&["charge stuck", "ship stuck", "count stuck"])
        .await;
    signal("STOP", paused.child.id().unwrap()).await;
    office.let_go();
    let other = office.start().await;
    let all = async || {
        join_all(
            ids.iter()
                .map(async |(name, id)| settled(&other.agent(name).await, id).await),
        )
        .await
    };
    let before = all().await;
    assert_eq!(
        before.iter().map(|task| task.state()).collect::<Vec<_>>(),
        [
            TaskState::Completed,
            TaskState::Failed,
            TaskState::Completed
        ]
    );

    signal("CONT", paused.child.id().unwrap()).await;
    signal("TERM", paused.child.id().unwrap()).await;
    soon(paused.child.wait()).await.unwrap();
    assert_eq!(
        (
            all().await,
            office.runs("charge stuck"),
            office.runs("ship stuck")
        ),
        (before, 1, 1)
    );
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn while_postgres_is_down_requests_get_503_and_then_work_goes_on() {
    let office = Office::new(&postgres("outage").await, json!({})).await;
    let replica = office.start().await;
    let (courier, ready) = (replica.agent("courier").await, async || {
        reply(http().get(format!("{}/readyz", replica.url))).await.0
    });
    let id = task(
        courier
            .send_with("stuck", SendOptions::new().return_immediately())
            .await,
    )
    .id;
    office.has_begun(&["ship stuck"]).await;
    let events = courier.subscribe(&id).await.unwrap();

    control_postgres("stop").await;
    office.let_go();
    let refusals = [
        courier.send("lost").await.err(),
        courier.task(&id).await.err(),
    ];
    let question = json!({ "name": "enrol", "_meta": { "capabilities": { "elicitation": {} } } });
    let statuses = (
        ready().await,
        reply(modern(&replica.url, "tools/call", question)).await.0,
    );
    let sum = crate::mcp::call(&replica.url, "add", json!({ "a": 1, "b": 2 })).await;
    control_postgres("start").await;
    assert_eq!(
        (
            refusals.map(|refusal| refusal?.status()),
            statuses,
            text_of(&sum)
        ),
        ([Some(503); 2], (503, 503), "3")
    );

    until(async || ready().await == 200).await;
    assert_eq!(
        soon(outline(events)).await.1,
        ["task working", "=ship done.", "completed"]
    );
    assert_eq!(office.ledger(), ["ship stuck"]);
}
