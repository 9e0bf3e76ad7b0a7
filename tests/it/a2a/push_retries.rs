//! When a delivery to a webhook is tried again.

use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;
use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::{App, Value, json, testing};

use super::common::agents::{self, profile_with};
use super::common::events::Event;
use super::common::receiver::Receiver;
use crate::manual::reference::page::{Page, Row, code_in};
use crate::support::{MINUTE, builder};

/// Moves the paused clock on in small steps until `receiver` has a delivery. Returns the whole
/// seconds that this took.
async fn seconds_until_delivery(receiver: &Receiver) -> u64 {
    let start = Instant::now();
    while start.elapsed() < 2 * MINUTE {
        // This lets the sockets be served. Waiting for them would let the clock jump to a timeout.
        for _ in 0..200 {
            tokio::task::yield_now().await;
        }
        if !receiver.is_empty() {
            return start.elapsed().as_secs();
        }
        tokio::time::advance(Duration::from_millis(50)).await;
    }
    panic!("no delivery has come");
}

/// Fails each attempt at a task's first event, under these settings of `toolnexus.push`. Returns
/// the milliseconds before each retry, rounded down to whole seconds.
async fn waits_under(mut push: Value) -> Vec<u64> {
    push["allowPrivateUrls"] = true.into();
    let builder = builder().config(json!({ "toolnexus": { "push": push } }));
    let app = App::new(builder).a2a(profile_with([agents::echo()]));
    let service = app.build().await.unwrap();
    let client = testing::a2a_client(&service, "/").await.unwrap();
    let mut receiver = Receiver::start().await;
    let options = SendOptions::new().webhook(receiver.webhook());
    client.send_with("hi", options).await.unwrap();
    let mut attempt = receiver.next().await;

    tokio::time::pause();
    let mut waits = Vec::new();
    loop {
        attempt.respond(StatusCode::SERVICE_UNAVAILABLE);
        let seconds = seconds_until_delivery(&receiver).await;
        attempt = receiver.next().await;
        if attempt.event() != Event::Task(TaskState::Submitted) {
            return waits;
        }
        waits.push(1000 * seconds);
    }
}

#[tokio::test]
async fn by_default_a_delivery_is_retried_after_the_waits_that_the_manual_gives() {
    let rows = Page::reference("config").rows(&["Key", "Type", "Default"]);
    let is_wanted =
        |row: &&Row| row.heading == "`toolnexus.push`" && row.name() == "retryBackoffMs";
    let default = rows.iter().find(is_wanted).unwrap().cell(2);
    let expected: Vec<u64> = serde_json::from_str(code_in(default).next().unwrap()).unwrap();

    assert_eq!(waits_under(json!({})).await, expected);
}

#[tokio::test]
async fn the_config_sets_the_number_of_retries_and_the_wait_before_each() {
    let waits = waits_under(json!({ "retryBackoffMs": [7000, 2000] })).await;

    assert_eq!(waits, [7000, 2000]);
}
