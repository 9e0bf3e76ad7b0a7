//! The limits on tasks, on their events and on their subscribers.

use std::time::Duration;

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::{Agent, App, Message, Server, Value, json, testing};

use super::common::agents::{self, Worker, profile_with, start_paused_task};
use super::common::client::{JSON_RPC_V1, connect, error_code, task};
use super::common::codes::TASK_NOT_FOUND;
use super::common::events::{Event, read_to_end};
use super::common::receiver::Receiver;
use crate::support::{assert_has, builder, http, reply, serve, wait_until, with_timeout};

fn app_with_limits(limits: Value, agents: impl IntoIterator<Item = Agent>) -> App {
    let config = json!({ "toolnexus": { "limits": limits } });
    App::new(builder().config(config)).a2a(profile_with(agents))
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_is_cut_off_alone() {
    let worker = Worker::with_chunks(1000);
    let app = app_with_limits(json!({ "streamEvents": 100 }), [worker.agent()]);
    let service = app.build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();
    let id = start_paused_task(&client).await;
    let slow = client.subscribe(&id).await.unwrap();
    let quick = client.subscribe(&id).await.unwrap();

    // The quick subscriber gets the task, 1000 chunks and the final status.
    worker.resume_one();
    assert_eq!(read_to_end(quick).await.events.len(), 1002);

    tokio::time::advance(Duration::from_secs(5)).await;
    let error = slow.try_collect::<Vec<_>>().await.unwrap_err();
    assert_has(error, &["100 events", "streamEvents"]);
}

#[tokio::test]
async fn tasks_past_the_limits_wait_and_then_get_429() {
    let worker = Worker::without_chunks();
    let limits = json!({ "runningTasks": 1, "waitingTasks": 1 });
    let server = serve(app_with_limits(limits, [worker.agent()])).await;
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;

    // The first task runs, and the second one is queued.
    start_paused_task(&client).await;
    let options = SendOptions::new().return_immediately();
    let queued = task(client.send_with("hi", options).await);

    // A third task is refused over JSON-RPC.
    let error = client.send("hi").await.unwrap_err();
    assert_eq!(error.status(), Some(429));
    assert!(error.is_transient());
    assert_has(error, &["waitingTasks"]);

    // It is refused over REST too.
    let request = http()
        .post(format!("{}/a2a/worker/message:send", server.url()))
        .json(&json!({ "message": Message::user("hi") }));
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["retry-after"], "1");

    // The queued task starts only once the first one has ended.
    let queued_state = async || client.task(&queued.id).await.unwrap().state();
    assert_eq!(queued_state().await, TaskState::Submitted);
    worker.resume_one();
    wait_until(async || queued_state().await == TaskState::Working).await;
    worker.resume_one();
    wait_until(async || queued_state().await == TaskState::Completed).await;
}

#[tokio::test]
async fn a_full_store_deletes_the_oldest_ended_task_but_no_running_one() {
    let agents = [Worker::without_chunks().agent(), agents::echo()];
    let server = serve(app_with_limits(json!({ "storedItems": 2 }), agents)).await;
    let worker_client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let echo_client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let running_id = start_paused_task(&worker_client).await;
    let oldest_ended = task(echo_client.send("a").await);

    echo_client.send("b").await.unwrap();
    echo_client.send("c").await.unwrap();

    let result = echo_client.task(&oldest_ended.id).await;
    assert_eq!(error_code(result), TASK_NOT_FOUND);
    assert!(worker_client.subscribe(&running_id).await.is_ok());
}

#[tokio::test]
async fn a_task_with_too_many_events_fails() {
    let worker = Worker::with_chunks(1_000_000_000);
    let app = app_with_limits(json!({ "taskEvents": 50 }), [worker.agent()]);
    let server = serve(app).await;
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let id = start_paused_task(&client).await;
    let stream = client.subscribe(&id).await.unwrap();

    worker.resume_one();

    let events = with_timeout(read_to_end(stream)).await.events;
    let Some(Event::StatusWithText(TaskState::Failed, reason)) = events.last() else {
        panic!("the task did not fail: {events:?}");
    };
    assert_has(reason, &["taskEvents"]);
}

#[tokio::test]
async fn hops_sets_how_many_programs_a_request_may_have_passed() {
    let server = serve(app_with_limits(json!({ "hops": 2 }), [agents::echo()])).await;

    for (hops, expected) in [("2", 200), ("3", 508)] {
        let request = http().get(format!("{}/a2a/echo/tasks", server.url()));

        let (status, _) = reply(request.header("toolnexus-hops", hops)).await;

        assert_eq!(status, expected, "{hops}");
    }
}

/// Serves an agent that may push to loopback.
async fn serve_pushing(limits: Value, agent: Agent) -> Server {
    let config = json!({ "toolnexus": { "limits": limits, "push": { "allowPrivateUrls": true } } });
    serve(App::new(builder().config(config)).a2a(profile_with([agent]))).await
}

#[tokio::test]
async fn task_webhooks_sets_how_many_webhooks_a_task_may_have() {
    let server = serve_pushing(json!({ "taskWebhooks": 2 }), agents::asker()).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    let receiver = Receiver::start().await;
    let id = task(client.send("hi").await).id;
    let add = async |name: &str| {
        client
            .set_webhook(&id, receiver.webhook().with_id(name))
            .await
    };

    add("first").await.unwrap();
    add("second").await.unwrap();

    assert_has(add("third").await.unwrap_err(), &["taskWebhooks"]);
}

#[tokio::test]
async fn webhook_events_sets_how_many_events_wait_for_a_webhook() {
    let worker = Worker::with_chunks(10);
    let server = serve_pushing(json!({ "webhookEvents": 3 }), worker.agent()).await;
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let mut receiver = Receiver::start().await;
    let options = SendOptions::new()
        .webhook(receiver.webhook())
        .return_immediately();
    client.send_with("hi", options).await.unwrap();
    receiver.accept().await;
    receiver.accept().await;
    let unanswered = receiver.next().await;
    assert_has(unanswered.event(), &["paused"]);

    // Ten chunks and the final status queue up behind that delivery.
    worker.resume_one();
    wait_until(async || {
        let metrics = http()
            .get(format!("{}/metrics", server.url()))
            .send()
            .await
            .unwrap();
        metrics
            .text()
            .await
            .unwrap()
            .contains("webhook_events_dropped_total 8\n")
    })
    .await;
    drop(unanswered);

    let expected = [
        Event::next_chunk("8"),
        Event::next_chunk("9"),
        Event::Status(TaskState::Completed),
    ];
    assert_eq!(receiver.accept_until_completed().await, expected);
}
