//! Streaming a task's events, and subscribing to a task that is already running.

use futures_util::TryStreamExt as _;
use futures_util::future::join_all;
use toolnexus::TaskContext;
use toolnexus::a2a::{StreamEvent, TaskState};

use super::common::agents::{self, Worker, serve_agents, start_paused_task};
use super::common::client::{JSON_RPC_V1, STANDARD_PROTOCOLS, connect, error_code, task};
use super::common::codes::{TASK_NOT_FOUND, UNSUPPORTED_OPERATION};
use super::common::events::{Event, read_to_end};
use crate::support::with_timeout;

#[tokio::test]
async fn a_stream_has_the_task_its_progress_and_its_chunks() {
    let worker = Worker::with_chunks(3);
    let server = serve_agents([worker.agent()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/worker", protocol).await;
        worker.resume_one();

        let stream = client.stream("hi").await.unwrap();

        let transcript = read_to_end(stream).await;
        let expected = [
            Event::Task(TaskState::Submitted),
            Event::Status(TaskState::Working),
            Event::StatusWithText(TaskState::Working, "paused".into()),
            Event::first_chunk("0"),
            Event::next_chunk("1"),
            Event::next_chunk("2"),
            Event::Status(TaskState::Completed),
        ];
        assert_eq!(transcript.events, expected, "{protocol:?}");

        // The stored task has the chunks joined into one part.
        let stored = client.task(&transcript.task_id.unwrap()).await.unwrap();
        assert_eq!(stored.artifacts[0].parts, ["012".into()], "{protocol:?}");
    }
}

#[tokio::test]
async fn subscribing_to_a_completed_task_is_refused() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let done = task(client.send("hi").await);

        let result = client.subscribe(&done.id).await;

        assert_eq!(error_code(result), UNSUPPORTED_OPERATION, "{protocol:?}");
    }
}

#[tokio::test]
async fn subscribing_to_an_unknown_task_is_task_not_found() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        let result = client.subscribe("none").await;

        assert_eq!(error_code(result), TASK_NOT_FOUND, "{protocol:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn all_subscribers_see_the_same_events_even_if_one_leaves() {
    let worker = Worker::with_chunks(500);
    let server = serve_agents([worker.agent()]).await;
    let client = connect(&server, "/a2a/worker", JSON_RPC_V1).await;
    let id = start_paused_task(&client).await;
    let mut streams = Vec::new();
    for protocol in STANDARD_PROTOCOLS.repeat(3) {
        let subscriber = connect(&server, "/a2a/worker", protocol).await;
        streams.push(subscriber.subscribe(&id).await.unwrap());
    }

    drop(streams.pop());
    worker.resume_one();
    let transcripts = with_timeout(join_all(streams.into_iter().map(read_to_end))).await;

    // A stream has the task, 500 chunks and the final status.
    let first = &transcripts[0];
    assert_eq!(first.events.len(), 502);
    assert_eq!(first.events[500], Event::next_chunk("499"));
    assert_eq!(first.events[501], Event::Status(TaskState::Completed));
    for (subscriber, transcript) in transcripts.iter().enumerate() {
        assert_eq!(transcript, first, "subscriber {subscriber}");
    }
}

#[tokio::test]
async fn a_stream_stays_open_while_its_task_waits_for_a_signal() {
    let listener = agents::named("Listener")
        .handler(async |task: TaskContext| task.signal::<String>("go").await);
    let server = serve_agents([listener]).await;
    let client = connect(&server, "/a2a/listener", JSON_RPC_V1).await;
    let mut stream = client.stream("hi").await.unwrap();
    let id = loop {
        let event = with_timeout(stream.try_next()).await.unwrap();
        if let StreamEvent::StatusUpdate(update) = event.expect("an event")
            && update.status.text().contains("waiting for the signal")
        {
            break update.task_id;
        }
    };

    server.service().signal(&id, "go", "gone").await.unwrap();

    let rest = with_timeout(read_to_end(stream)).await.events;
    assert_eq!(rest.last(), Some(&Event::Status(TaskState::Completed)));
}
