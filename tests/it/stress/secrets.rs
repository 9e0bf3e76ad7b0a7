use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use toolnexus::{Message, json};

use super::capped;
use crate::mcp::modern;
use crate::support::{MOCK, assert_has, closed_port, http, listening, run, signal, soon, spawn};

/// Every secret starts with this.
const PLANTED: &str = "planted";

#[tokio::test]
async fn no_planted_secret_shows_in_a_log_an_error_a_metric_or_a_page() {
    // As careless servers do, it quotes the whole request in its refusal.
    let quote = async |request: Parts| {
        (
            StatusCode::FORBIDDEN,
            [(header::CONTENT_TYPE, "text/plain")],
            format!("{} {:?}", request.uri, request.headers),
        )
    };
    let (url, dead, folder) = (
        spawn(axum::Router::new().fallback(quote)).await,
        closed_port(),
        tempfile::tempdir().unwrap(),
    );
    let headers =
        json!({ "Authorization": "Bearer ${HEADER_KEY}", "X-Api-Key": "planted-in-a-header" });
    let config = json!({
            "mcpServers": {
                "remote": { "url": format!("{url}/mcp?key=${{URL_KEY}}"), "headers": headers },
                "dead": { "url": dead.replace("//", "//user:${URL_KEY}@") },
            "basic": { "url": url.replace("//", "//user:${URL_KEY}@") },
                "dying": { "command": [MOCK, "die"], "env": { "SECRET": "planted-in-env" } },
    // Its tool `env` gives the variable `VALUE`, which it must not have inherited.
                "up": { "command": [MOCK] },
            },
            "agents": { "peer": { "card": format!("{url}/card?key=${{URL_KEY}}"), "headers": headers } },
            "toolnexus": {
                "auth": { "tokens": { "ann": "${VALUE}" } },
                "operators": { "callers": ["ann"] },
                "llm": { "baseUrl": url, "model": "m", "apiKey": "${MODEL_KEY}", "headers": { "X-Api-Key": "planted-for-the-model" } },
                "http": { "get": { "url": format!("{url}/get?key=${{URL_KEY}}"), "headers": headers } },
                "openapi": { "api": { "document": format!("{url}/api?key=${{URL_KEY}}"), "headers": headers } },
            },
        });
    let command = |arguments| {
        let mut command = capped(folder.path(), &config, "", arguments);
        command
            .envs(
                ["HEADER_KEY", "URL_KEY", "MODEL_KEY", "VALUE"]
                    .map(|name| (name, format!("{PLANTED}-{name}"))),
            )
            .env("RUST_LOG", "trace");
        command
    };
    let mut shown = String::new();
    for arguments in [
        &["check"][..],
        &["check", "--json"],
        &["tools", "--json"],
        &["call", "get"],
        &["chat", "--once", "hi"],
    ] {
        let ended = run(&mut command(arguments), "").await;
        shown.extend([ended.stdout, ended.stderr]);
    }

    let (mut child, own, mut log) = listening(&mut command(&[])).await;
    let calls = ["get", "up_env"]
        .map(|name| modern(&own, "tools/call", json!({ "name": name, "arguments": {} })));
    let task = http()
        .post(format!("{own}/a2a/maths-tutor/message:send"))
        .json(&json!({ "message": Message::user("hi") }));
    let pages = ["metrics", "a2a", "a2a/tools/agent-card.json"]
        .map(|path| http().get(format!("{own}/{path}")));
    let views = ["overview", "tools", "calls", "tasks"].map(|view| {
        http()
            .post(format!("{own}/console/api/{view}"))
            .header("x-toolnexus-console", "1")
            .body("{}")
    });
    for request in calls.into_iter().chain([task]).chain(pages).chain(views) {
        shown += &request
            .bearer_auth("planted-VALUE")
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .await
            .unwrap();
    }
    signal("TERM", child.id().unwrap()).await;
    soon(child.wait()).await.unwrap();
    while let Some(line) = soon(log.recv()).await {
        shown += &line;
    }
    assert_has(
        &shown,
        &[
            "HTTP 403",
            "no licence for ***",
            "key=***",
            "Bearer ***",
            "Basic ***",
        ],
    );
    let leaks: Vec<_> = shown
        .lines()
        .filter(|line| line.contains(PLANTED))
        .collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}
