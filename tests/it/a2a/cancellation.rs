//! Cancelling a task in each of its states.

use toolnexus::a2a::TaskState;

use super::common::agents::{self, Worker, serve_agents, start_paused_task};
use super::common::client::{STANDARD_PROTOCOLS, connect, error_code, task};
use super::common::codes::{TASK_NOT_CANCELABLE, TASK_NOT_FOUND};
use super::common::events::{Event, read_to_end};

#[tokio::test]
async fn cancelling_a_running_task_reaches_the_handler_and_discards_its_later_output() {
    for protocol in STANDARD_PROTOCOLS {
        let worker = Worker::with_chunks(3);
        let server = serve_agents([worker.agent()]).await;
        let client = connect(&server, "/a2a/worker", protocol).await;
        let id = start_paused_task(&client).await;
        let stream = client.subscribe(&id).await.unwrap();

        let cancelled = client.cancel(&id).await.unwrap();
        worker.wait_for_cancellation().await;

        let expected = [
            Event::Task(TaskState::Working),
            Event::Status(TaskState::Canceled),
        ];
        assert_eq!(read_to_end(stream).await.events, expected, "{protocol:?}");
        assert_eq!(cancelled.artifacts, [], "{protocol:?}");

        // Cancelling again is no error, and shows that the handler's chunks changed nothing.
        let cancelled_again = client.cancel(&id).await.unwrap();
        assert_eq!(cancelled_again, cancelled, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_task_that_waits_for_input_can_be_cancelled() {
    let server = serve_agents([agents::asker()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/asker", protocol).await;
        let asked = task(client.send("hi").await);

        let cancelled = client.cancel(&asked.id).await.unwrap();

        assert_eq!(cancelled.state(), TaskState::Canceled, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_completed_task_cannot_be_cancelled() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let done = task(client.send("hi").await);

        let result = client.cancel(&done.id).await;

        assert_eq!(error_code(result), TASK_NOT_CANCELABLE, "{protocol:?}");
    }
}

#[tokio::test]
async fn cancelling_an_unknown_task_is_task_not_found() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        let result = client.cancel("none").await;

        assert_eq!(error_code(result), TASK_NOT_FOUND, "{protocol:?}");
    }
}
