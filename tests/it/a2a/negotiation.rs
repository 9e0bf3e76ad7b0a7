//! How the client chooses a dialect. It starts with the one that the card suggests, falls back to
//! another if the peer does not know the method or the version, and keeps the one that worked.

use toolnexus::a2a::{Client, Dialect};
use toolnexus::{Value, json};

use super::common::codes::{INTERNAL_ERROR, METHOD_NOT_FOUND, VERSION_NOT_SUPPORTED};
use super::common::mock_peer::{
    MockPeer, speaks_hybrid, task_in_state, unversioned_card, v03_card,
};
use crate::support::assert_has;

fn speaks_v1(method: &str, _params: &Value) -> Result<Value, i64> {
    match method {
        "SendMessage" => Ok(json!({ "task": task_in_state("TASK_STATE_COMPLETED") })),
        _ => Err(METHOD_NOT_FOUND),
    }
}

fn speaks_v03(method: &str, _params: &Value) -> Result<Value, i64> {
    match method {
        "message/send" => Ok(task_in_state("completed")),
        _ => Err(VERSION_NOT_SUPPORTED),
    }
}

/// Makes a card in the form of A2A 1.0. Its first interface is one that the client has to skip.
fn card_with_interface(version: &str) -> Value {
    json!({
        "supportedInterfaces": [
            { "url": "/x", "protocolBinding": "GRPC" },
            { "url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": version },
        ],
    })
}

/// Calls the peer's skill twice, so that the second call shows which dialect the client kept.
async fn call_twice(client: &Client) {
    for call in ["first", "second"] {
        let outcome = client.tools()[0].execute(json!({ "task": "whales" })).await;
        assert_eq!(outcome.text(), "found", "the {call} call");
    }
}

#[tokio::test]
async fn an_unversioned_interface_is_tried_in_v1_and_then_in_v03() {
    let peer = MockPeer::start(card_with_interface(""), speaks_v03).await;
    let client = Client::connect(peer.url.as_str()).await.unwrap();
    assert_eq!(client.dialect(), Dialect::V1);

    call_twice(&client).await;

    assert_eq!(client.dialect(), Dialect::V03);
    let expected = ["SendMessage", "message/send", "message/send"];
    assert_eq!(peer.methods(), expected);
}

#[tokio::test]
async fn a_v03_interface_is_tried_in_v03_and_then_in_v1() {
    let peer = MockPeer::start(card_with_interface("0.3"), speaks_v1).await;
    let client = Client::connect(peer.url.as_str()).await.unwrap();
    assert_eq!(client.dialect(), Dialect::V03);

    call_twice(&client).await;

    assert_eq!(client.dialect(), Dialect::V1);
    let expected = ["message/send", "SendMessage", "SendMessage"];
    assert_eq!(peer.methods(), expected);
}

#[tokio::test]
async fn a_v03_card_is_tried_in_v03_and_then_in_hybrid() {
    let peer = MockPeer::start(v03_card(), speaks_hybrid).await;
    let client = Client::connect(peer.url.as_str()).await.unwrap();
    assert_eq!(client.dialect(), Dialect::V03);

    call_twice(&client).await;

    assert_eq!(client.dialect(), Dialect::Hybrid);
    let expected = [
        "message/send",
        "SendMessage",
        "GetTask",
        "SendMessage",
        "GetTask",
    ];
    assert_eq!(peer.methods(), expected);
}

#[tokio::test]
async fn an_unversioned_card_is_tried_in_hybrid_and_then_in_v03() {
    let peer = MockPeer::start(unversioned_card(), speaks_v03).await;
    let client = Client::connect(peer.url.as_str()).await.unwrap();
    assert_eq!(client.dialect(), Dialect::Hybrid);

    call_twice(&client).await;

    assert_eq!(client.dialect(), Dialect::V03);
    let expected = ["SendMessage", "message/send", "message/send"];
    assert_eq!(peer.methods(), expected);
}

#[tokio::test]
async fn an_internal_error_is_not_retried_in_another_dialect() {
    let peer = MockPeer::start(unversioned_card(), |_, _| Err(INTERNAL_ERROR)).await;
    let client = Client::connect(peer.url.as_str()).await.unwrap();

    let error = client.send("hi").await.unwrap_err();

    assert_has(error, &[&INTERNAL_ERROR.to_string()]);
    assert_eq!(peer.requests().len(), 1);
}

#[tokio::test]
async fn an_interface_of_any_version_1_is_tried_in_v1_and_then_in_v03() {
    for version in ["1.0", "1.7"] {
        let peer = MockPeer::start(card_with_interface(version), speaks_v03).await;
        let client = Client::connect(peer.url.as_str()).await.unwrap();

        call_twice(&client).await;

        let expected = ["SendMessage", "message/send", "message/send"];
        assert_eq!(peer.methods(), expected, "{version}");
    }
}
