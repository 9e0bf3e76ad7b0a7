//! Secrets from the config and the environment never show in what the program prints or serves.

use std::path::Path;

use axum::http::StatusCode;
use axum::http::request::Parts;
use reqwest::RequestBuilder;
use tokio::process::Command;
use toolnexus::{Message, Value, json};

use super::capped_command;
use crate::mcp::modern;
use crate::support::{
    MOCK, assert_has, closed_port, http, listening, run, signal, spawn, with_timeout,
};

/// Every secret starts with this.
const PLANTED: &str = "planted";

/// Refuses each request and quotes it whole, as careless servers do.
async fn refuse_and_quote(request: Parts) -> (StatusCode, String) {
    (
        StatusCode::FORBIDDEN,
        format!("{} {:?}", request.uri, request.headers),
    )
}

/// A config with a secret in each place that can hold one. Its remote sources are at `url`.
fn config_with_secrets(url: &str) -> Value {
    let headers = json!({
        "Authorization": "Bearer ${HEADER_KEY}",
        "X-Api-Key": "planted-in-a-header",
    });
    let with_key = |path: &str| format!("{url}/{path}?key=${{URL_KEY}}");
    let with_password = |url: &str| url.replace("//", "//user:${URL_KEY}@");
    json!({
        "mcpServers": {
            "remote": { "url": with_key("mcp"), "headers": headers },
            "dead": { "url": with_password(&closed_port()) },
            "basic": { "url": with_password(url) },
            // This one prints its secret as it exits.
            "dying": { "command": [MOCK, "die"], "env": { "SECRET": "planted-in-env" } },
            // Its tool `env` returns the variable `VALUE`, which it must not have inherited.
            "up": { "command": [MOCK] },
        },
        "agents": { "peer": { "card": with_key("card"), "headers": headers } },
        "toolnexus": {
            "auth": { "tokens": { "ann": "${VALUE}" } },
            "operators": { "callers": ["ann"] },
            "llm": {
                "baseUrl": url,
                "model": "m",
                "apiKey": "${MODEL_KEY}",
                "headers": { "X-Api-Key": "planted-for-the-model" },
            },
            "http": { "get": { "url": with_key("get"), "headers": headers } },
            "openapi": { "api": { "document": with_key("api"), "headers": headers } },
        },
    })
}

/// The program with secrets in its environment, and with its most detailed log.
fn command_with_secrets(folder: &Path, config: &Value) -> Command {
    let mut command = capped_command(folder, config, &[]);
    for variable in ["HEADER_KEY", "URL_KEY", "MODEL_KEY", "VALUE"] {
        command.env(variable, format!("{PLANTED}-{variable}"));
    }
    command.env("RUST_LOG", "trace");
    command
}

/// Runs each subcommand, and returns all that they print.
async fn output_of_subcommands(folder: &Path, config: &Value) -> String {
    let subcommands: [&[&str]; 5] = [
        &["check"],
        &["check", "--json"],
        &["tools", "--json"],
        &["call", "get"],
        &["chat", "--once", "hi"],
    ];
    let mut output = String::new();
    for arguments in subcommands {
        let ended = run(command_with_secrets(folder, config).args(arguments), "").await;
        output += &ended.stdout;
        output += &ended.stderr;
    }
    output
}

/// Requests that use the sources, followed by those for the pages that could show what happened.
fn requests_to(url: &str) -> Vec<RequestBuilder> {
    let mut requests = Vec::new();
    for tool in ["get", "up_env"] {
        requests.push(modern(
            url,
            "tools/call",
            json!({ "name": tool, "arguments": {} }),
        ));
    }
    let ask_the_model = http()
        .post(format!("{url}/a2a/maths-tutor/message:send"))
        .json(&json!({ "message": Message::user("hi") }));
    requests.push(ask_the_model);
    for page in ["metrics", "a2a", "a2a/tools/agent-card.json"] {
        requests.push(http().get(format!("{url}/{page}")));
    }
    for view in ["overview", "servers", "audit", "tools", "calls", "tasks"] {
        let request = http().post(format!("{url}/console/api/{view}"));
        requests.push(request.header("x-toolnexus-console", "1").body("{}"));
    }
    requests
}

/// Runs the program as a server, and returns its responses and its log.
async fn output_of_server(folder: &Path, config: &Value) -> String {
    let (mut child, url, mut log) = listening(&mut command_with_secrets(folder, config)).await;
    let mut output = String::new();
    for request in requests_to(&url) {
        let response = request.bearer_auth("planted-VALUE").send().await.unwrap();
        output += &response.error_for_status().unwrap().text().await.unwrap();
    }

    signal("TERM", child.id().unwrap()).await;
    with_timeout(child.wait()).await.unwrap();
    while let Some(line) = with_timeout(log.recv()).await {
        output += &line;
    }
    output
}

#[tokio::test]
async fn no_planted_secret_shows_in_a_log_an_error_a_metric_or_a_page() {
    let url = spawn(axum::Router::new().fallback(refuse_and_quote)).await;
    let config = config_with_secrets(&url);
    let folder = tempfile::tempdir().unwrap();

    let mut output = output_of_subcommands(folder.path(), &config).await;
    output += &output_of_server(folder.path(), &config).await;

    // These show that secrets did reach the output, and were redacted there.
    assert_has(
        &output,
        &[
            "HTTP 403",
            "no licence for ***",
            "key=***",
            "Bearer ***",
            "Basic ***",
        ],
    );
    let leaks: Vec<_> = output
        .lines()
        .filter(|line| line.contains(PLANTED))
        .collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}
