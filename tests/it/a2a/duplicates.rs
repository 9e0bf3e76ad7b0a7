//! Sending is idempotent: a message with the same id and content as an earlier one does no work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use toolnexus::a2a::TaskState;
use toolnexus::{Message, json};

use super::common::agents::{self, serve_agents};
use super::common::client::{ALL_PROTOCOLS, JSON_RPC_V1, connect, task};
use super::common::events::{Event, read_to_end};

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_copies_of_a_message_in_any_protocol_share_one_task() {
    let runs = Arc::new(AtomicU32::new(0));
    let server = serve_agents([agents::counting_echo(&runs)]).await;
    let mut clients = Vec::new();
    for protocol in ALL_PROTOCOLS.repeat(3) {
        clients.push(connect(&server, "/a2a/echo", protocol).await);
    }
    let message = Message::user("hi");

    let sends = clients.iter().map(|client| client.send(message.clone()));
    let responses = join_all(sends).await;

    let first = responses[0].as_ref().unwrap();
    for (copy, response) in responses.iter().enumerate() {
        assert_eq!(response.as_ref(), Ok(first), "copy {copy}");
    }
    assert_eq!(runs.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn streaming_a_repeated_message_gives_only_the_completed_task() {
    let server = serve_agents([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let message = Message::user("hi");
    client.send(message.clone()).await.unwrap();

    let stream = client.stream(message).await.unwrap();

    let events = read_to_end(stream).await.events;
    assert_eq!(events, [Event::Task(TaskState::Completed)]);
}

#[tokio::test]
async fn the_same_message_id_with_other_content_is_no_duplicate() {
    let server = serve_agents([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let message = Message::user("hi");
    let first = task(client.send(message.clone()).await);

    let second = task(client.send(message.with("changed")).await);

    assert_ne!(second.id, first.id);
}

#[tokio::test]
async fn a_message_with_its_json_keys_in_another_order_is_a_duplicate() {
    let server = serve_agents([agents::echo()]).await;
    let client = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let message = Message::user("hi");
    let original = message.clone().with(json!({ "a": 1, "b": 2 }));
    let reordered = message.with(json!({ "b": 2, "a": 1 }));

    let first = task(client.send(original).await);
    let second = task(client.send(reordered).await);

    assert_eq!(second.id, first.id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_answer_does_not_answer_the_next_question() {
    let server = serve_agents([agents::asker()]).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    let asked = task(client.send("hi").await);
    let answer = Message::user("Ann").in_task(asked.id);

    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "/a2a/asker", protocol).await;

        let latest = task(client.send(answer.clone()).await);

        assert_eq!(latest.status.text(), "Delete 7?", "{protocol:?}");
    }
}
