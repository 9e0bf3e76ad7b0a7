//! Compares npm's `server-everything`, called directly, with the same server behind the gateway.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use toolnexus::{Value, json};

use super::requests::accept;
use crate::interop::variable;
use crate::support::{assert_has, program, with_timeout, write};

/// A client on stdio that reads raw JSON, so that it can hide no difference.
struct StdioClient {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// Everything that the server sent for one request.
#[derive(Debug, PartialEq)]
struct Transcript {
    /// The parameters of each elicitation, sampling request and progress notification.
    questions_and_progress: Vec<Value>,
    /// The request's result, or its error if it failed.
    response: Value,
}

impl StdioClient {
    async fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut client = Self { child, lines };

        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {
                "elicitation": { "form": {}, "url": {} },
                "sampling": {},
                "roots": {},
            },
            "clientInfo": { "name": "test", "version": "1" },
        });
        client.request("initialize", &params).await;
        let initialized = json!({ "method": "notifications/initialized" });
        client.send(initialized).await;
        client
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let line = format!("{message}\n");
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(line.as_bytes()).await.unwrap();
    }

    async fn receive(&mut self) -> Value {
        let line = with_timeout(self.lines.next_line()).await.unwrap();
        line.expect("another message").parse().unwrap()
    }

    /// Makes a request, and answers the server's questions until the response comes.
    async fn request(&mut self, method: &str, params: &Value) -> Transcript {
        let request = json!({ "id": "call", "method": method, "params": params });
        self.send(request).await;

        let mut questions_and_progress = Vec::new();
        loop {
            let message = self.receive().await;
            let Some(method) = message["method"].as_str() else {
                let response = message.get("result").unwrap_or(&message["error"]);
                return Transcript {
                    questions_and_progress,
                    response: response.clone(),
                };
            };
            if matches!(
                method,
                "elicitation/create" | "sampling/createMessage" | "notifications/progress"
            ) {
                questions_and_progress.push(message["params"].clone());
            }
            if let Some(id) = message.get("id") {
                let answer = json!({ "id": id, "result": answer_to(method) });
                self.send(answer).await;
            }
        }
    }

    /// Requests a list, and returns the entries under the result's `member`.
    async fn list(&mut self, method: &str, member: &str) -> Vec<Value> {
        let listed = self.request(method, &json!({})).await.response;
        listed[member].as_array().unwrap().clone()
    }
}

fn answer_to(method: &str) -> Value {
    match method {
        "roots/list" => json!({ "roots": [] }),
        "elicitation/create" => accept(json!({ "name": "Ann" })),
        "sampling/createMessage" => json!({
            "role": "assistant",
            "model": "m",
            "content": { "type": "text", "text": "hi" },
        }),
        _ => Value::Null,
    }
}

async fn start_direct() -> StdioClient {
    let script = variable("EVERYTHING");
    StdioClient::start(Command::new("node").args([&script, "stdio"])).await
}

/// Starts a gateway that hosts the server as `up`. The folder holds its config, and must be kept.
async fn start_gateway() -> (StdioClient, TempDir) {
    let config = json!({
        "mcpServers": { "up": { "command": ["node", variable("EVERYTHING"), "stdio"] } },
        "toolnexus": { "limits": { "startupWaitMs": 60000 } },
    });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "up.json", config.to_string());

    let mut command = program(folder.path(), &["--stdio", "--config", "up.json"]);
    (StdioClient::start(&mut command).await, folder)
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/run installs"]
async fn definitions_are_the_same_through_the_gateway() {
    let mut direct = start_direct().await;
    let (mut gateway, _folder) = start_gateway().await;

    for (method, member, prefix) in [
        ("tools/list", "tools", "up_"),
        ("prompts/list", "prompts", "up_"),
        // A resource is known by its URI, so its name gets no prefix.
        ("resources/list", "resources", ""),
        ("resources/templates/list", "resourceTemplates", ""),
    ] {
        let originals = direct.list(method, member).await;
        let listed = gateway.list(method, member).await;

        assert!(originals.len() > 1, "{method}: {originals:?}");
        for mut expected in originals {
            let name = expected["name"].as_str().unwrap();
            expected["name"] = format!("{prefix}{name}").into();
            // The gateway follows a task for a client that asks for none.
            if expected["execution"]["taskSupport"] == "required" {
                expected["execution"]["taskSupport"] = "optional".into();
            }
            assert!(listed.contains(&expected), "no {expected} in {listed:?}");
        }
    }
}

/// The method and parameters of each request to compare, with `prefix` on each tool and prompt.
fn requests(prefix: &str) -> Vec<(&'static str, Value)> {
    let call = |name: &str, arguments: Value| {
        let params = json!({
            "name": format!("{prefix}{name}"),
            "arguments": arguments,
            "_meta": { "progressToken": "p" },
        });
        ("tools/call", params)
    };
    let get_prompt = |name: &str, arguments: Value| {
        let params = json!({ "name": format!("{prefix}{name}"), "arguments": arguments });
        ("prompts/get", params)
    };
    let document = json!({ "uri": "demo://resource/static/document/architecture.md" });
    let completion = json!({
        "ref": { "type": "ref/prompt", "name": format!("{prefix}completable-prompt") },
        "argument": { "name": "department", "value": "E" },
    });

    vec![
        call("echo", json!({ "message": "h\u{e9}llo" })),
        call("get-sum", json!({ "a": 1.5, "b": 2 })),
        call("get-sum", json!({ "a": "one" })),
        call("get-tiny-image", json!({})),
        call(
            "get-annotated-message",
            json!({ "messageType": "error", "includeImage": true }),
        ),
        call("get-resource-links", json!({ "count": 3 })),
        call("get-structured-content", json!({ "location": "Chicago" })),
        call(
            "gzip-file-as-resource",
            json!({ "data": "data:text/plain;base64,aGk=", "outputType": "resource" }),
        ),
        call(
            "trigger-long-running-operation",
            json!({ "duration": 0.2, "steps": 2 }),
        ),
        call("trigger-elicitation-request", json!({})),
        call("trigger-sampling-request", json!({ "prompt": "hello" })),
        get_prompt("args-prompt", json!({ "city": "Oslo" })),
        get_prompt("args-prompt", json!({})),
        ("resources/read", document),
        ("completion/complete", completion),
    ]
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/run installs"]
async fn results_are_the_same_through_the_gateway() {
    let mut direct = start_direct().await;
    let (mut gateway, _folder) = start_gateway().await;

    for ((method, params), (_, prefixed_params)) in requests("").iter().zip(requests("up_")) {
        let expected = direct.request(method, params).await;
        let actual = gateway.request(method, &prefixed_params).await;

        // A misspelt name would fail alike on both sides, and so prove nothing.
        let printed = format!("{expected:?}");
        assert!(!printed.contains("not found"), "{printed}");
        assert_eq!(actual, expected, "{method} {params}");
    }
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/run installs"]
async fn the_gateway_follows_an_upstream_task_for_a_client_without_tasks() {
    let (mut gateway, _folder) = start_gateway().await;

    // The server takes this call only as a task of the revision 2025-11-25.
    let params = json!({ "name": "up_simulate-research-query", "arguments": { "topic": "tea" } });
    let transcript = gateway.request("tools/call", &params).await;

    assert_has(transcript.response, &["Research Report: tea"]);
}
