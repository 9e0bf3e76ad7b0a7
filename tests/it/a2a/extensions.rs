//! The extensions and the media types that an agent declares.

use toolnexus::a2a::{Client, Extension};
use toolnexus::{Peer, Server, TaskContext, Value, json};

use super::common::agents::{self, serve_agents};
use super::common::client::{STANDARD_PROTOCOLS, json_rpc, peer};
use super::common::codes::{CONTENT_TYPE_NOT_SUPPORTED, EXTENSION_REQUIRED};
use crate::support::reply;

/// Serves an agent that requires the extension `urn:a`, supports `urn:b` and accepts only text. It
/// replies with the extensions that are active.
async fn serve_strict_agent() -> Server {
    let agent = agents::named("Strict")
        .extension(Extension::required("urn:a"))
        .extension(Extension::optional("urn:b"))
        .input_modes(["text/*"])
        .handler(async |task: TaskContext| task.extensions().join(" and "));
    serve_agents([agent]).await
}

fn send_part(server: &Server, part: Value) -> reqwest::RequestBuilder {
    let url = format!("{}/a2a/strict", server.url());
    let params = json!({ "message": { "role": "ROLE_USER", "messageId": "1", "parts": [part] } });
    json_rpc(&url, Some("1.0"), "SendMessage", params)
}

#[tokio::test]
async fn a_request_without_a_required_extension_is_refused() {
    let server = serve_strict_agent().await;

    let (_, body) = reply(send_part(&server, json!({ "text": "hi" }))).await;

    assert_eq!(body["error"]["code"], EXTENSION_REQUIRED);
}

#[tokio::test]
async fn a_part_of_an_undeclared_media_type_is_refused() {
    let server = serve_strict_agent().await;
    let image = json!({ "raw": "", "mediaType": "image/png" });

    let (_, body) = reply(send_part(&server, image).header("A2A-Extensions", "urn:a")).await;

    assert_eq!(body["error"]["code"], CONTENT_TYPE_NOT_SUPPORTED);
}

#[tokio::test]
async fn an_unknown_extension_is_not_activated() {
    let server = serve_strict_agent().await;
    let request =
        send_part(&server, json!({ "text": "hi" })).header("A2A-Extensions", "urn:unknown, urn:a");

    let response = request.send().await.unwrap();

    assert_eq!(response.headers()["a2a-extensions"], "urn:a");
    let body: Value = response.json().await.unwrap();
    let artifact = &body["result"]["task"]["artifacts"][0];
    assert_eq!(artifact["parts"][0]["text"], "urn:a");
}

#[tokio::test]
async fn the_client_activates_the_extensions_of_its_peer() {
    let server = serve_strict_agent().await;
    for protocol in STANDARD_PROTOCOLS {
        let peer = peer(&server, "", protocol)
            .extension("urn:a")
            .extension("urn:b");
        let client = Client::connect(peer).await.unwrap();

        let active = client.send("hi").await.unwrap().text();

        assert_eq!(active, "urn:a and urn:b", "{protocol:?}");
    }
}

#[tokio::test]
async fn the_client_activates_no_extension_that_it_was_not_given() {
    let server = serve_strict_agent().await;
    let unaware = Client::connect(server.url()).await.unwrap();
    let aware = Client::connect(Peer::new(server.url()).extension("urn:a"))
        .await
        .unwrap();

    let refused = unaware.send("hi").await.unwrap_err();
    let active = aware.send("hi").await.unwrap().text();

    assert_eq!(refused.code(), Some(EXTENSION_REQUIRED));
    assert_eq!(active, "urn:a");
}
