//! The callback for tasks that end, and what becomes of tasks when the service stops.

use std::sync::{Arc, Mutex};

use futures_util::StreamExt as _;
use toolnexus::a2a::TaskState;
use toolnexus::{App, testing};

use super::common::agents::{self, Worker, app_with, profile_with, start_paused_task};
use super::common::client::{JSON_RPC_V1, connect, task};
use crate::support::{builder, serve};

#[tokio::test]
async fn on_task_fires_once_when_a_task_ends_however_it_does() {
    let ended = Arc::new(Mutex::new(Vec::new()));
    let recorded = ended.clone();
    let agents = [
        agents::echo(),
        agents::asker(),
        agents::panicking(),
        Worker::without_chunks().agent(),
    ];
    let profile = profile_with(agents).on_task(move |record| {
        let agent = record.scope().agent().to_owned();
        let state = record.task().state();
        recorded.lock().unwrap().push((agent, state));
        panic!("a panic in the callback must not affect the server");
    });
    let server = serve(App::new(builder()).a2a(profile)).await;

    for path in ["/a2a/echo", "/a2a/asker", "/a2a/panicking"] {
        let client = connect(&server, path, JSON_RPC_V1).await;
        client.send("hi").await.unwrap();
    }
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let id = start_paused_task(&client).await;
    client.cancel(&id).await.unwrap();
    server.stop().await;

    // The asker's task is absent because it still waits for input.
    let expected = [
        ("echo".to_owned(), TaskState::Completed),
        ("panicking".to_owned(), TaskState::Failed),
        ("worker".to_owned(), TaskState::Canceled),
    ];
    assert_eq!(*ended.lock().unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn stopping_fails_only_the_tasks_that_outlast_the_grace_period() {
    let worker = Worker::without_chunks();
    let service = app_with([worker.agent()]).build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();
    let resumed_id = start_paused_task(&client).await;
    let stuck_id = start_paused_task(&client).await;

    // The first task is resumed after the service has begun to stop.
    tokio::join!(service.stop(), async { worker.resume_one() });

    let resumed = client.task(&resumed_id).await.unwrap();
    assert_eq!(resumed.state(), TaskState::Completed);
    let stuck = client.task(&stuck_id).await.unwrap();
    assert_eq!(stuck.state(), TaskState::Failed);
    assert_eq!(stuck.text(), "the server stopped before the task was done");
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_the_stream_of_a_task_that_waits_for_input() {
    let service = app_with([agents::asker()]).build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();
    let asked = task(client.send("hi").await);
    let stream = client.subscribe(&asked.id).await.unwrap();

    service.stop().await;

    // The stream has the task, and then an error.
    let items: Vec<_> = stream.collect().await;
    assert_eq!(items.len(), 2, "{items:?}");
    assert!(items[1].is_err(), "{items:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stopped_service_refuses_new_tasks_with_503() {
    let service = app_with([agents::echo()]).build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();

    service.stop().await;

    let error = client.send("hi").await.unwrap_err();
    assert_eq!(error.status(), Some(503));
}
