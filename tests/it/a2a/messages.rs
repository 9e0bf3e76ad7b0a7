//! Sending a message to an agent, and what comes back.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt as _;
use tokio::sync::Notify;
use toolnexus::a2a::{ListOptions, SendOptions, StreamEvent, TaskState};
use toolnexus::{Artifact, Message, Part, Reply, TaskContext, json, testing};

use super::common::agents::{self, Worker, serve_agents, start_paused_task};
use super::common::client::{
    ALL_PROTOCOLS, HYBRID, JSON_RPC_V1, STANDARD_PROTOCOLS, connect, error_code, plain_message,
    task,
};
use super::common::codes::{TASK_NOT_FOUND, UNSUPPORTED_OPERATION};
use super::common::events::{Event, read_to_end};
use crate::support::{wait_until, with_timeout};

#[tokio::test]
async fn a_message_gives_a_completed_task_with_the_message_in_its_history() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        let done = task(client.send("hi").await);

        assert_eq!(done.state(), TaskState::Completed, "{protocol:?}");
        assert_eq!(done.text(), "echo: hi", "{protocol:?}");
        let message = &done.history[0];
        assert_eq!(message.text(), "hi", "{protocol:?}");
        assert_eq!(message.task_id.as_ref(), Some(&done.id), "{protocol:?}");
        // The client did not fall back to another protocol.
        assert_eq!(client.binding(), protocol.binding);
        assert_eq!(client.dialect(), protocol.dialect);
    }
}

#[tokio::test]
async fn a_task_can_be_read_again_with_or_without_its_history() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let done = task(client.send("hi").await);

        let whole = client.task(&done.id).await.unwrap();
        let without_history = client.task_with_history(&done.id, 0).await.unwrap();

        assert_eq!(whole, done, "{protocol:?}");
        assert_eq!(without_history.history, [], "{protocol:?}");
    }
}

#[tokio::test]
async fn reading_an_unknown_task_is_task_not_found() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        // The id has characters that the REST binding must escape in its path.
        let result = client.task("no/such:task?").await;

        assert_eq!(error_code(result), TASK_NOT_FOUND, "{protocol:?}");
    }
}

#[tokio::test]
async fn every_kind_of_part_makes_the_round_trip() {
    let mirror = agents::named("Mirror").handler(async |task: TaskContext| {
        let mut artifact = Artifact::new("");
        artifact.parts = task.message().parts.clone();
        artifact
    });
    let server = serve_agents([mirror]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/mirror", protocol).await;
        let message = Message::user("some text")
            .with(Part::bytes([0, 255, 62, 63], "image/png").named("a.png"))
            .with(Part::url("https://files.example/a", "text/csv"))
            .with(json!({ "n": 2, "big": u64::MAX, "f": 2.5 }));

        let done = task(client.send(message.clone()).await);

        assert_eq!(done.artifacts[0].parts, message.parts, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_handlers_error_fails_the_task() {
    let server = serve_agents([agents::failing()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/failing", protocol).await;

        let ended = task(client.send("hi").await);

        assert_eq!(ended.state(), TaskState::Failed, "{protocol:?}");
        assert_eq!(ended.status.text(), "it broke", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_handlers_panic_fails_only_its_own_task() {
    // All rounds share the server, so each shows that it survived the panic of the round before.
    let server = serve_agents([agents::panicking()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/panicking", protocol).await;

        let ended = task(client.send("hi").await);

        assert_eq!(ended.state(), TaskState::Failed, "{protocol:?}");
        let reason = ended.status.text();
        assert_eq!(reason, "the agent panicked: boom", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_handler_can_reject_a_task() {
    let rejecting = agents::named("Rejecting").handler(async |_| Reply::reject("not my job"));
    let server = serve_agents([rejecting]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/rejecting", protocol).await;

        let ended = task(client.send("hi").await);

        assert_eq!(ended.state(), TaskState::Rejected, "{protocol:?}");
        assert_eq!(ended.status.text(), "not my job", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_plain_reply_arrives_as_a_message_without_a_task() {
    let server = serve_agents([agents::greeter()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/greeter", protocol).await;

        let reply = plain_message(client.send("hi").await);

        assert_eq!(reply.text(), "hello", "{protocol:?}");
        assert_eq!(reply.task_id, None, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_plain_reply_is_the_only_event_of_a_stream() {
    let server = serve_agents([agents::greeter()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/greeter", protocol).await;

        let stream = client.stream("hi").await.unwrap();

        let events = read_to_end(stream).await.events;
        assert_eq!(events, [Event::Message("hello".into())], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_caller_who_does_not_wait_gets_a_task_instead_of_a_plain_reply() {
    let server = serve_agents([agents::greeter()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/greeter", protocol).await;

        let options = SendOptions::new().return_immediately();
        let started = task(client.send_with("hi", options).await);

        assert_eq!(started.state(), TaskState::Submitted, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_hybrid_client_gets_a_plain_reply_as_the_artifact_of_a_task() {
    let server = serve_agents([agents::greeter()]).await;
    let client = connect(&server, "/a2a/greeter", HYBRID).await;

    let done = task(client.send("hi").await);

    assert_eq!(done.artifacts[0].text(), "hello");
}

#[tokio::test]
async fn a_message_to_a_running_task_is_refused() {
    let server = serve_agents([Worker::without_chunks().agent()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let client = connect(&server, "/a2a/worker", protocol).await;
        let id = start_paused_task(&client).await;

        let result = client.send(Message::user("hurry").in_task(&id)).await;

        assert_eq!(error_code(result), UNSUPPORTED_OPERATION, "{protocol:?}");
        let state = client.task(&id).await.unwrap().state();
        assert_eq!(state, TaskState::Working, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_message_to_a_completed_task_is_refused() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;
        let done = task(client.send("hi").await);

        let result = client.send(Message::user("more").in_task(done.id)).await;

        assert_eq!(error_code(result), UNSUPPORTED_OPERATION, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_message_to_an_unknown_task_is_task_not_found() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/echo", protocol).await;

        let result = client.send(Message::user("more").in_task("none")).await;

        assert_eq!(error_code(result), TASK_NOT_FOUND, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_plain_reply_is_listed_as_a_completed_task() {
    let server = serve_agents([agents::greeter()]).await;
    let client = connect(&server, "/a2a/greeter", JSON_RPC_V1).await;
    plain_message(client.send("hi").await);

    let list = client.tasks(ListOptions::new()).await.unwrap();

    let states: Vec<_> = list.tasks.iter().map(|task| task.state()).collect();
    assert_eq!(states, [TaskState::Completed]);
}

#[tokio::test]
async fn a_stream_whose_handler_is_silent_for_long_gets_its_plain_reply_as_an_artifact() {
    let gate = Arc::new(Notify::new());
    let handlers_gate = gate.clone();
    let slow = agents::named("Slow").handler(move |_: TaskContext| {
        let gate = handlers_gate.clone();
        async move {
            gate.notified().await;
            Message::agent("hello")
        }
    });
    let server = serve_agents([slow]).await;
    let client = connect(&server, "/a2a/slow", JSON_RPC_V1).await;
    let mut stream = with_timeout(client.stream("hi")).await.unwrap();
    let first = with_timeout(stream.try_next()).await.unwrap();
    let Some(StreamEvent::Task(started)) = first else {
        panic!("the stream starts with {first:?}");
    };

    gate.notify_one();

    while with_timeout(stream.try_next()).await.unwrap().is_some() {}
    let done = client.task(&started.id).await.unwrap();
    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(done.artifacts[0].text(), "hello");
}

#[tokio::test(start_paused = true)]
async fn a_stream_waits_two_seconds_for_a_plain_reply() {
    let slow = agents::named("Slow").handler(async |task: TaskContext| {
        tokio::time::sleep(Duration::from_millis(task.text().parse().unwrap())).await;
        Message::agent("hello")
    });
    let service = agents::app_with([slow]).build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();

    for (millis, has_task) in [("1900", false), ("2100", true)] {
        let transcript = read_to_end(client.stream(millis).await.unwrap()).await;

        assert_eq!(transcript.task_id.is_some(), has_task, "{millis}");
    }
}

#[tokio::test]
async fn a_caller_who_does_not_wait_finds_a_plain_reply_as_the_artifact() {
    let server = serve_agents([agents::greeter()]).await;
    let client = connect(&server, "/a2a/greeter", JSON_RPC_V1).await;

    let options = SendOptions::new().return_immediately();
    let id = task(client.send_with("hi", options).await).id;

    wait_until(async || client.task(&id).await.unwrap().state() == TaskState::Completed).await;
    assert_eq!(client.task(&id).await.unwrap().artifacts[0].text(), "hello");
}

#[tokio::test]
async fn the_part_that_a_handler_returns_is_the_artifact_of_its_completed_task() {
    let painter = agents::named("Painter").handler(async |_| Part::bytes([1], "image/png"));
    let server = serve_agents([painter]).await;
    let client = connect(&server, "/a2a/painter", JSON_RPC_V1).await;

    let done = task(client.send("hi").await);

    assert_eq!(done.state(), TaskState::Completed);
    assert_eq!(done.artifacts[0].parts, [Part::bytes([1], "image/png")]);
}
