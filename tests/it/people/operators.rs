//! Who is an operator, and what the audit says of their actions.

use toolnexus::{Message, Value, json};

use super::gateway::{Gateway, Person, config};
use crate::a2a::task;
use crate::support::{MOCK, builder, mcp_and_a2a, serve, tokens};

async fn gateway_that_mia_operates() -> Gateway {
    Gateway::start(config(json!({
        "mcpServers": { "up": { "command": [MOCK] } },
        "toolnexus": { "operators": { "callers": ["mia"] } },
    })))
    .await
}

#[tokio::test]
async fn authentication_or_an_allowed_host_ends_everyones_being_an_operator() {
    let app = || mcp_and_a2a(builder()).console(true);

    for (app, expected) in [
        (app(), true),
        (app().authenticate(tokens()), false),
        (app().allow_host("ai.example"), false),
    ] {
        let server = serve(app).await;
        let ann = Person::at(server.url(), "ann");

        let overview: Value = ann.in_console("overview", json!({})).await.parse().unwrap();

        assert_eq!(overview["operator"], expected);
    }
}

#[tokio::test]
async fn an_operator_cancels_the_task_of_another_caller_and_that_is_audited() {
    let gateway = gateway_that_mia_operates().await;
    let bridge = gateway.person("ann").agent("tools").await;
    let call = Message::user(json!({ "tool": "enrol" }));
    let id = task(bridge.send(call).await).id;

    let about = json!({ "id": id, "scope": { "caller": "ann", "agent": "tools" } });
    gateway.person("mia").in_console("cancel", about).await;

    assert!(bridge.task(&id).await.unwrap().state().is_final());
    let event = format!(r#""kind":"operator","caller":"mia","tool":"{id}","outcome":"canceled""#);
    gateway.logged(&[&event]).await;
}

#[tokio::test]
async fn a_reconnection_by_an_operator_is_audited() {
    let gateway = gateway_that_mia_operates().await;

    let up = json!({ "name": "up" });
    gateway.person("mia").in_console("reconnect", up).await;

    let event = r#""kind":"operator","caller":"mia","tool":"up","outcome":"reconnected""#;
    gateway.logged(&[event]).await;
}

#[tokio::test]
async fn an_operator_cancels_the_task_of_a_caller_whose_token_is_removed() {
    let mut config = config(json!({ "toolnexus": { "operators": { "callers": ["mia"] } } }));
    let gateway = Gateway::start(config.clone()).await;
    let bridge = gateway.person("ann").agent("tools").await;
    let call = Message::user(json!({ "tool": "enrol" }));
    let id = task(bridge.send(call).await).id;
    config["toolnexus"]["auth"]["tokens"] = json!({ "mia": "mia-token", "mike": "mike-token" });
    assert!(gateway.edit(&config).await);

    let about = json!({ "id": id, "scope": { "caller": "ann", "agent": "tools" } });
    gateway.person("mia").in_console("cancel", about).await;

    gateway.logged(&[&id, r#""outcome":"canceled""#]).await;
}
