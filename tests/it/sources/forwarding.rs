//! Headers that are forwarded from a caller's request to an API.

use toolnexus::testing::McpClient;
use toolnexus::{OpenApi, Service, Toolkit, Value, json};

use super::helpers::{request_of, spawn_echo_server};
use super::openapi::{api_with, document_with};
use super::replies::tool_at;
use crate::support::{assert_has, mcp_and_a2a, spawn, write};

/// The same request, as a hand-written tool and as an operation.
const TOOLS: [&str; 2] = ["t", "x_t"];

/// Serves both [`TOOLS`] with `settings`, for the echo server's `path`.
async fn serve(path: &str, settings: Value) -> Service {
    let url = spawn_echo_server().await;
    let operation = json!({
        "operationId": "t",
        "parameters": [{ "name": "x-user", "in": "header" }],
        "security": [{ "oauth": [] }],
    });
    let folder = tempfile::tempdir().unwrap();
    let document = document_with(json!({ path: { "get": operation } }));

    let mut api = settings.clone();
    api["document"] = json!(write(folder.path(), "api.json", document.to_string()));
    api["baseUrl"] = url.as_str().into();
    api["credentials"] = json!({ "oauth": "own-token" });
    let mut tool = settings;
    tool["url"] = format!("{url}{path}").into();
    let config = json!({ "toolnexus": { "http": { "t": tool }, "openapi": { "x": api } } });
    mcp_and_a2a(Toolkit::builder().config(config))
        .build()
        .await
        .unwrap()
}

async fn headers_sent(client: &McpClient, tool: &str) -> Value {
    let request: Value = client.call(tool, json!({})).await.text().parse().unwrap();
    request["headers"].clone()
}

#[tokio::test]
async fn each_caller_sends_their_own_value_of_the_named_header_and_no_other() {
    let service = serve("/a", json!({ "forwardHeaders": ["X-User"] })).await;
    let ann = McpClient::new(&service)
        .header("X-User", "ann")
        .header("X-Other", "1");
    let bob = McpClient::new(&service).header("X-User", "bob");
    let nobody = McpClient::new(&service);

    for tool in TOOLS {
        let of_ann = headers_sent(&ann, tool).await;

        assert_eq!(of_ann["x-user"], "ann");
        assert_eq!(of_ann.get("x-other"), None);
        assert_eq!(headers_sent(&bob, tool).await["x-user"], "bob");
        assert_eq!(headers_sent(&nobody, tool).await.get("x-user"), None);
    }
}

#[tokio::test]
async fn a_caller_without_the_header_does_not_get_the_programs_own() {
    let settings = json!({ "forwardHeaders": ["X-User"], "headers": { "X-User": "service" } });
    let service = serve("/a", settings).await;
    let ann = McpClient::new(&service).header("X-User", "ann");

    for tool in TOOLS {
        let refusal = McpClient::new(&service).call(tool, json!({})).await.text();
        let of_program = request_of(service.toolkit(), tool, json!({})).await;

        assert_has(refusal, &["needs the header `x-user` from each caller"]);
        assert_eq!(headers_sent(&ann, tool).await["x-user"], "ann");
        assert_eq!(of_program["headers"]["x-user"], "service");
    }
}

#[tokio::test]
async fn a_forwarded_header_takes_the_place_of_a_credential() {
    let service = serve("/a", json!({ "forwardHeaders": ["Authorization"] })).await;
    let ann = McpClient::new(&service).header("Authorization", "Bearer of-ann");

    let refusal = McpClient::new(&service).call("x_t", json!({})).await.text();

    assert_has(refusal, &["needs the header `authorization`"]);
    assert_eq!(
        headers_sent(&ann, "x_t").await["authorization"],
        "Bearer of-ann"
    );
}

#[tokio::test]
async fn an_argument_cannot_stand_in_for_a_forwarded_header() {
    let service = serve("/a", json!({ "forwardHeaders": ["X-User"] })).await;

    let outcome = McpClient::new(&service)
        .call("x_t", json!({ "x-user": "root" }))
        .await;

    assert_has(outcome.text(), &["unknown argument `x-user`"]);
}

#[tokio::test]
async fn a_callers_secret_is_redacted_from_an_error() {
    let service = serve("/status/403", json!({ "forwardHeaders": ["X-Api-Key"] })).await;
    let ann = McpClient::new(&service).header("X-Api-Key", "key-of-ann");

    for tool in TOOLS {
        assert_has(
            ann.call(tool, json!({})).await.text(),
            &[r#""x-api-key":"***""#],
        );
    }
}

#[tokio::test]
async fn a_fetched_document_cannot_send_a_callers_header_to_another_origin() {
    let mut document = document_with(json!({ "/a": { "get": {} } }));
    document["servers"] = json!([{ "url": spawn_echo_server().await }]);
    let url = spawn(axum::Router::new().fallback(axum::Json(document))).await;
    let api = OpenApi::new("x", url).forward_header("X-User");

    let toolkit = Toolkit::builder().openapi(api).build().await.unwrap();

    assert_has(
        toolkit.status().remove(0).error.unwrap(),
        &["is sent no secret"],
    );
}

#[tokio::test]
async fn forwarding_is_refused_where_it_could_not_work() {
    let url = spawn_echo_server().await;

    let built = tool_at(&url).forward_header("X-User").build();
    let imported = api_with(json!({})).forward_header("X-User").import().await;
    let misnamed = Toolkit::builder()
        .http(tool_at(&url).forward_header("X User"))
        .build()
        .await;

    assert_has(built.unwrap_err(), &["a toolkit's builder"]);
    assert_has(imported.unwrap_err(), &["a toolkit's builder"]);
    assert_has(
        misnamed.unwrap_err(),
        &["`X User`, which is no header's name"],
    );
}
