//! The limit on each caller's requests per second.

use std::time::Duration;

use toolnexus::a2a::Client;
use toolnexus::{Message, Service, json, testing};

use crate::support::{assert_has, builder, mcp_and_a2a, tokens};

async fn connect_to_bridge(service: &Service, token: &str) -> Client {
    let peer = testing::peer(service, "/a2a/tools/agent-card.json")
        .header("Authorization", format!("Bearer {token}"));
    Client::connect(peer).await.unwrap()
}

/// Calls a tool until the rate limit refuses a call, and returns how many calls passed.
async fn calls_until_limited(bridge: &Client) -> u32 {
    let mut passed = 0;
    loop {
        let call = Message::user(json!({ "tool": "whoami" }));
        match bridge.send(call).await {
            Ok(_) => passed += 1,
            Err(error) => {
                assert_eq!(error.status(), Some(429));
                assert_has(error, &["requestsPerSecond"]);
                return passed;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_a_rate_of_their_own() {
    let limits = json!({ "requestsPerSecond": 2, "requestBurst": 6 });
    let config = json!({ "toolnexus": { "limits": limits } });
    let app = mcp_and_a2a(builder().config(config)).authenticate(tokens());
    let service = app.build().await.unwrap();
    let ann = connect_to_bridge(&service, "ann-token").await;
    let bob = connect_to_bridge(&service, "bob-token").await;

    // Fetching the card took one of the six requests of each caller's burst.
    assert_eq!(calls_until_limited(&ann).await, 5);
    assert_eq!(calls_until_limited(&bob).await, 5);

    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(calls_until_limited(&ann).await, 2);
}
