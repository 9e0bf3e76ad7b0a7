//! Push notifications, to webhooks on loopback. The address guard has tests of its own, with no
//! socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::post;
use toolnexus::a2a::{Client, Error, SendOptions, Task, TaskState, Webhook};
use toolnexus::{Agent, App, Message, Server, SqlStore, json};

use super::common::agents::{self, Worker, profile_with, serve_agents, start_paused_task};
use super::common::client::{
    JSON_RPC_V1, JSON_RPC_V03, REST_V1, STANDARD_PROTOCOLS, V1_PROTOCOLS, connect, error_code, task,
};
use super::common::codes::{PUSH_NOT_SUPPORTED, TASK_NOT_FOUND};
use super::common::events::{Event, read_to_end};
use super::common::receiver::Receiver;
use crate::support::{assert_has, builder, http, serve, spawn, wait_until};

/// Serves agents that may push to loopback, and that retry a failed delivery twice with no wait.
async fn serve_with_push(agents: impl IntoIterator<Item = Agent>) -> Server {
    let profile = profile_with(agents)
        .allow_private_push_urls(true)
        .push_retry_backoff([Duration::ZERO; 2]);
    serve(App::new(builder()).a2a(profile)).await
}

async fn send_hi_with_webhook(client: &Client, webhook: Webhook) -> Task {
    let options = SendOptions::new().webhook(webhook);
    task(client.send_with("hi", options).await)
}

/// Reads the value of a counter from `/metrics`.
async fn counter(server: &Server, name: &str) -> u32 {
    let request = http().get(format!("{}/metrics", server.url()));
    let metrics = request.send().await.unwrap().text().await.unwrap();
    let prefix = format!("{name} ");
    let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
    value.expect("the counter exists").parse().unwrap()
}

#[tokio::test]
async fn a_delivery_has_the_credentials_of_its_webhook() {
    let server = serve_with_push([agents::echo()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let mut receiver = Receiver::start().await;
        let webhook = receiver
            .webhook()
            .with_token("t-1")
            .with_authentication("Bearer", "c-1");

        send_hi_with_webhook(&client, webhook).await;

        let headers = receiver.next().await.headers;
        assert_eq!(headers["x-a2a-notification-token"], "t-1", "{protocol:?}");
        assert_eq!(headers["authorization"], "Bearer c-1", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_v1_webhook_gets_the_events_in_order() {
    let server = serve_with_push([agents::echo()]).await;
    for protocol in V1_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let mut receiver = Receiver::start().await;

        send_hi_with_webhook(&client, receiver.webhook()).await;

        let first = receiver.next().await;
        let content_type = &first.headers["content-type"];
        assert_eq!(content_type, "application/a2a+json", "{protocol:?}");
        let state = &first.body["task"]["status"]["state"];
        assert_eq!(state, "TASK_STATE_SUBMITTED", "{protocol:?}");
        first.respond(StatusCode::OK);

        let rest = receiver.accept_until_completed().await;
        let expected = [
            Event::Status(TaskState::Working),
            Event::whole_artifact("echo: hi"),
            Event::Status(TaskState::Completed),
        ];
        assert_eq!(rest, expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_v03_webhook_gets_the_whole_task_for_each_event() {
    let server = serve_with_push([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V03).await;
    let mut receiver = Receiver::start().await;

    send_hi_with_webhook(&client, receiver.webhook()).await;

    assert_eq!(receiver.accept().await["status"]["state"], "submitted");
    assert_eq!(receiver.accept().await["status"]["state"], "working");
    // The third event is the artifact, which leaves the state as it is.
    assert_eq!(receiver.accept().await["status"]["state"], "working");
    let last = receiver.accept().await;
    assert_eq!(last["status"]["state"], "completed");
    let parts = json!([{ "kind": "text", "text": "echo: hi" }]);
    assert_eq!(last["artifacts"][0]["parts"], parts);
}

#[tokio::test]
async fn the_webhook_of_a_repeated_message_gets_the_first_task() {
    let server = serve_with_push([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let mut receiver = Receiver::start().await;
    let message = Message::user("hi");
    client.send(message.clone()).await.unwrap();

    let options = SendOptions::new().webhook(receiver.webhook());
    let first_task = task(client.send_with(message, options).await);

    assert_eq!(receiver.accept().await, json!({ "task": first_task }));
}

#[tokio::test]
async fn webhooks_can_be_added_read_and_deleted() {
    let worker = Worker::without_chunks();
    let server = serve_with_push([worker.agent()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/worker", protocol).await;
        let deleted_receiver = Receiver::start().await;
        let mut kept_receiver = Receiver::start().await;
        let id = start_paused_task(&client).await;

        // The first webhook has an id with slashes, which the REST binding must escape.
        let webhook = deleted_receiver
            .webhook()
            .with_id("/a/b")
            .with_authentication("Basic", "c");
        let deleted = client.set_webhook(&id, webhook).await.unwrap();
        assert_eq!(deleted.id(), "/a/b", "{protocol:?}");
        assert_eq!(deleted.task_id(), id, "{protocol:?}");

        // The second webhook gets its id from the server.
        let webhook = kept_receiver.webhook();
        let kept = client.set_webhook(&id, webhook).await.unwrap();
        let read_back = client.webhook(&id, kept.id()).await.unwrap();
        assert_eq!(read_back, kept, "{protocol:?}");
        let listed = client.webhooks(&id).await.unwrap();
        assert_eq!(listed, [deleted, kept.clone()], "{protocol:?}");

        // Deleting is idempotent.
        client.delete_webhook(&id, "/a/b").await.unwrap();
        client.delete_webhook(&id, "/a/b").await.unwrap();
        assert_eq!(client.webhooks(&id).await.unwrap(), [kept], "{protocol:?}");
        let result = client.webhook(&id, "/a/b").await;
        assert_eq!(error_code(result), TASK_NOT_FOUND, "{protocol:?}");

        // Only the remaining webhook learns that the task completed. Dialects differ in case.
        worker.resume_one();
        let body = kept_receiver.accept().await.to_string().to_lowercase();
        assert!(body.contains("completed"), "{protocol:?}: {body}");
        assert!(deleted_receiver.is_empty(), "{protocol:?}");
    }
}

#[tokio::test]
async fn a_delivery_that_fails_or_is_redirected_is_retried_until_its_attempts_run_out() {
    let server = serve_with_push([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let mut receiver = Receiver::start().await;
    send_hi_with_webhook(&client, receiver.webhook()).await;

    // All three attempts at the first event fail, so it is given up.
    for status in [
        StatusCode::INTERNAL_SERVER_ERROR,
        StatusCode::TEMPORARY_REDIRECT,
        StatusCode::TOO_MANY_REQUESTS,
    ] {
        let attempt = receiver.next().await;
        let expected = Event::Task(TaskState::Submitted);
        assert_eq!(attempt.event(), expected, "the attempt that gets {status}");
        attempt.respond(status);
    }

    // The second event fails once, and so arrives again.
    let attempt = receiver.next().await;
    assert_eq!(attempt.event(), Event::Status(TaskState::Working));
    attempt.respond(StatusCode::SERVICE_UNAVAILABLE);
    let expected = [
        Event::Status(TaskState::Working),
        Event::whole_artifact("echo: hi"),
        Event::Status(TaskState::Completed),
    ];
    assert_eq!(receiver.accept_until_completed().await, expected);

    wait_until(async || {
        let failed = counter(&server, "toolnexus_webhook_events_failed_total").await;
        let delivered = counter(&server, "toolnexus_webhook_events_delivered_total").await;
        failed == 1 && delivered == 3
    })
    .await;
}

#[tokio::test]
async fn a_stuck_webhook_loses_its_oldest_events_without_delaying_anything_else() {
    let worker = Worker::with_chunks(150);
    let server = serve_with_push([worker.agent(), agents::echo()]).await;
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let mut stuck = Receiver::start().await;
    let id = start_paused_task(&client).await;
    client.set_webhook(&id, stuck.webhook()).await.unwrap();
    let stream = client.subscribe(&id).await.unwrap();

    // The webhook gets the first chunk, and does not respond.
    worker.resume_one();
    let unanswered = stuck.next().await;

    // A subscriber still gets the task, 150 chunks and the final status.
    assert_eq!(read_to_end(stream).await.events.len(), 152);

    // The webhook of another task gets its four events too.
    let mut healthy = Receiver::start().await;
    let echo_client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    send_hi_with_webhook(&echo_client, healthy.webhook()).await;
    assert_eq!(healthy.accept_until_completed().await.len(), 4);

    // Of the 150 events behind the first chunk, only the latest 100 are kept.
    wait_until(async || counter(&server, "toolnexus_webhook_events_dropped_total").await == 50)
        .await;
    unanswered.respond(StatusCode::OK);
    let rest = stuck.accept_until_completed().await;
    assert_eq!(rest.len(), 100);
    assert_eq!(rest[0], Event::next_chunk("51"));
}

/// Sends a message with a webhook to the agent `Echo`, and returns the error that refuses it.
async fn refusal_of(server: &Server, webhook: Webhook) -> Error {
    let client = connect(server, "/a2a/echo", JSON_RPC_V1).await;
    let options = SendOptions::new().webhook(webhook);
    client.send_with("hi", options).await.unwrap_err()
}

#[tokio::test]
async fn by_default_a_private_url_is_refused_before_the_task_starts() {
    let runs = Arc::new(AtomicU32::new(0));
    let server = serve_agents([agents::counting_echo(&runs)]).await;
    let receiver = Receiver::start().await;

    let error = refusal_of(&server, receiver.webhook()).await;

    assert_has(error, &["non-public"]);
    assert_eq!(runs.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_url_that_is_not_http_is_refused_before_the_task_starts() {
    let runs = Arc::new(AtomicU32::new(0));
    let server = serve_with_push([agents::counting_echo(&runs)]).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let webhook = Webhook::new(format!("file://{}", file.path().display()));

    let error = refusal_of(&server, webhook).await;

    assert_has(error, &["`http://`"]);
    assert_eq!(runs.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_token_with_a_line_break_is_refused_before_the_task_starts() {
    let runs = Arc::new(AtomicU32::new(0));
    let server = serve_with_push([agents::counting_echo(&runs)]).await;
    let receiver = Receiver::start().await;

    let error = refusal_of(&server, receiver.webhook().with_token("a\r\nX: b")).await;

    assert_has(error, &["header"]);
    assert_eq!(runs.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn with_push_disabled_a_webhook_is_refused_before_the_task_starts() {
    let runs = Arc::new(AtomicU32::new(0));
    let config = json!({ "toolnexus": { "push": { "enabled": false } } });
    let profile = profile_with([agents::counting_echo(&runs)]);
    let server = serve(App::new(builder().config(config)).a2a(profile)).await;
    let receiver = Receiver::start().await;

    let error = refusal_of(&server, receiver.webhook()).await;

    assert_has(error, &[&PUSH_NOT_SUPPORTED.to_string()]);
    assert_eq!(runs.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_task_has_at_most_16_webhooks() {
    let server = serve_with_push([agents::asker()]).await;
    let client = connect(&server, "/a2a/asker", REST_V1).await;
    let receiver = Receiver::start().await;
    let asked = task(client.send("hi").await);
    assert_eq!(asked.state(), TaskState::InputRequired);

    for number in 1..=16 {
        let webhook = receiver.webhook().with_id(number.to_string());
        client.set_webhook(&asked.id, webhook).await.unwrap();
    }

    let one_too_many = receiver.webhook().with_id("17");
    let result = client.set_webhook(&asked.id, one_too_many).await;
    assert_has(result.unwrap_err(), &["taskWebhooks"]);
}

#[tokio::test]
async fn a_message_that_is_sent_again_has_its_webhook_told_the_tasks_state_again() {
    let server = serve_with_push([agents::echo()]).await;
    for protocol in V1_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let mut receiver = Receiver::start().await;
        let message = Message::user("hi");
        let options = SendOptions::new().webhook(receiver.webhook());
        let first = task(client.send_with(message.clone(), options.clone()).await);
        receiver.accept_until_completed().await;

        for _ in 0..2 {
            task(client.send_with(message.clone(), options.clone()).await);

            // The last delivery may come again first, if its success had not been stored yet.
            while receiver.accept().await["task"] != json!(first) {}
        }
        assert_eq!(client.webhooks(&first.id).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_repeated_message_costs_a_webhook_none_of_the_events_that_it_has_yet_to_get() {
    let server = serve_with_push([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let mut receiver = Receiver::start().await;
    let message = Message::user("hi");
    let options = SendOptions::new().webhook(receiver.webhook());
    task(client.send_with(message.clone(), options.clone()).await);
    receiver.accept().await;
    let _unanswered = receiver.next().await;

    task(client.send_with(message, options).await);

    let expected = [
        Event::Status(TaskState::Working),
        Event::whole_artifact("echo: hi"),
        Event::Status(TaskState::Completed),
    ];
    assert_eq!(receiver.accept_until_completed().await, expected);
    assert_eq!(
        receiver.next().await.event(),
        Event::Task(TaskState::Completed)
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_delivery_does_not_go_through_the_proxy_of_the_environment() {
    use crate::support::{disguised, listening, program, write};

    let mut proxy = Receiver::start().await;
    let mut receiver = Receiver::start().await;
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "push": { "allowPrivateUrls": true } } });
    write(folder.path(), "mcp.json", config.to_string());
    let mut command = program(folder.path(), &[]);
    command
        .env("HTTP_PROXY", proxy.url.trim_end_matches("/hook"))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let (_server, url, _) = listening(&mut command).await;
    let bridge = Client::connect(format!("{url}/a2a/tools")).await.unwrap();

    let options = SendOptions::new().webhook(Webhook::new(disguised(&receiver.url)));
    let call = Message::user(json!({ "tool": "whoami" }));
    bridge.send_with(call, options).await.unwrap();

    tokio::select! {
        _ = proxy.next() => panic!("the proxy has got the delivery"),
        delivery = receiver.next() => {
            assert_eq!(delivery.event(), Event::Task(TaskState::Submitted));
        }
    }
}

#[tokio::test]
async fn a_url_that_was_allowed_when_it_was_registered_is_checked_again_at_each_delivery() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/tasks.db", folder.path().display());
    let serve_allowing = async |is_allowed| {
        let profile = profile_with([agents::asker()])
            .allow_private_push_urls(is_allowed)
            .push_retry_backoff([]);
        let store = SqlStore::open(&url).await.unwrap();
        serve(App::new(builder()).a2a(profile).store(store)).await
    };
    let receiver = Receiver::start().await;
    let server = serve_allowing(true).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    let id = task(client.send("hi").await).id;
    client.set_webhook(&id, receiver.webhook()).await.unwrap();
    server.stop().await;

    let server = serve_allowing(false).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    client.cancel(&id).await.unwrap();

    wait_until(async || counter(&server, "toolnexus_webhook_events_failed_total").await > 0).await;
    assert!(receiver.is_empty());
}

#[tokio::test]
async fn a_delivery_follows_no_redirect() {
    let server = serve_with_push([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let router = Router::new()
        .route("/hook", post(async || Redirect::temporary("/elsewhere")))
        .route("/elsewhere", post(async || StatusCode::OK));
    let webhook = Webhook::new(format!("{}/hook", spawn(router).await));

    send_hi_with_webhook(&client, webhook).await;

    let failed = async || counter(&server, "toolnexus_webhook_events_failed_total").await;
    let delivered = async || counter(&server, "toolnexus_webhook_events_delivered_total").await;
    wait_until(async || failed().await + delivered().await > 0).await;
    assert_eq!(delivered().await, 0);
}
