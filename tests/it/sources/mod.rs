//! HTTP tools, OpenAPI, the built-ins, sub-agents, and what keeps a large toolkit small.

mod builtins;
mod compaction;
mod files;
mod http;
mod openapi;
mod real_apis;
mod search;
mod teams;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse as _;
use toolnexus::{Outcome, Toolkit, Value, json};

use crate::support::{soon, spawn};

/// A service that answers with the request it got. The paths `/status/N` and `/slow` do otherwise.
async fn echo() -> String {
    let answer = async |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let headers: Value = headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
            .collect();
        let seen = axum::Json(
            json!({ "line": format!("{method} {uri}"), "headers": headers, "body": body }),
        );
        match uri.path().strip_prefix("/status/") {
            Some(status) => (status.parse::<StatusCode>().unwrap(), seen).into_response(),
            None if uri.path() == "/slow" => std::future::pending().await,
            None => seen.into_response(),
        }
    };
    spawn(axum::Router::new().fallback(answer)).await
}

async fn done(toolkit: &Toolkit, name: &str, arguments: Value) -> String {
    match soon(toolkit.execute(name, arguments)).await {
        Outcome::Done(output) => output.text(),
        other => panic!("{name}: {other:?}"),
    }
}

async fn failed(toolkit: &Toolkit, name: &str, arguments: Value) -> String {
    match soon(toolkit.execute(name, arguments.clone())).await {
        Outcome::Failed(error) => format!("{:?}: {error}", error.kind()),
        other => panic!("{name} {arguments}: {other:?}"),
    }
}

/// The request that a call has made of [`echo`].
async fn sent(toolkit: &Toolkit, name: &str, arguments: Value) -> Value {
    done(toolkit, name, arguments).await.parse().unwrap()
}

#[tokio::test]
async fn each_source_of_a_config_works_in_the_loop_over_mcp_and_through_the_bridge() {
    use toolnexus::testing::{McpClient, ScriptedModel, a2a_client};

    let (url, folder) = (echo().await, tempfile::tempdir().unwrap());
    crate::support::write(
        folder.path(),
        "api.yaml",
        "openapi: 3.1.0\npaths:\n  /pets: {get: {operationId: list}}",
    );
    crate::support::write(folder.path(), "work/note", "remember");
    let settings = json!({
        "http": { "ping": { "url": format!("{url}/ping") } },
        "openapi": { "shop": { "document": "api.yaml", "baseUrl": url } },
        "subagents": { "critic": { "description": "Finds faults." } },
        "builtins": { "root": "work" },
    });
    let file = crate::support::write(
        folder.path(),
        "mcp.json",
        json!({ "builtins": true, "toolnexus": settings }).to_string(),
    );
    for (name, arguments, expected) in [
        ("ping", json!({}), "GET /ping"),
        ("shop_list", json!({}), "GET /pets"),
        ("read", json!({ "path": "note" }), "remember"),
        ("critic", json!({ "task": "Look." }), "flawless"),
    ] {
        let member = ScriptedModel::new().text("flawless").text("flawless");
        let app = crate::support::both(Toolkit::builder().config(&file))
            .client(toolnexus::Client::with_provider(member));
        let service = app.serve_builtins().build().await.unwrap();
        let model = ScriptedModel::new()
            .call(name, arguments.clone())
            .text("flawless")
            .text("so it is");
        let call = toolnexus::Message::user(json!({ "tool": name, "arguments": arguments }));
        for said in [
            toolnexus::Client::with_provider(model)
                .run("go", service.toolkit())
                .await
                .unwrap()
                .calls
                .remove(0)
                .1
                .text,
            McpClient::new(&service).call(name, arguments).await.text(),
            a2a_client(&service, "/a2a/tools")
                .await
                .unwrap()
                .send(call)
                .await
                .unwrap()
                .text(),
        ] {
            crate::support::assert_has(said, &[expected]);
        }
    }
}
