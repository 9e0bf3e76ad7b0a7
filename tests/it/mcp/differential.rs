//! npm's `server-everything`, called directly and through the gateway.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use toolnexus::{Value, json};

use super::accept;
use crate::support::{program, soon, write};

/// A client on stdio that reads raw JSON, so that it can hide no difference.
struct Piped {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    prefix: &'static str,
}

impl Piped {
    async fn start(command: &mut Command, prefix: &'static str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut client = Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
            prefix,
        };
        let capabilities =
            json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
        client.ask("initialize", &hello).await;
        client
            .send(json!({ "method": "notifications/initialized" }))
            .await;
        client
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    /// The questions, the progress and the result of a request. In `params`, `*` stands for the
    /// prefix.
    async fn ask(&mut self, method: &str, params: &Value) -> Vec<Value> {
        let params: Value = params
            .to_string()
            .replace('*', self.prefix)
            .parse()
            .unwrap();
        self.send(json!({ "id": "call", "method": method, "params": params }))
            .await;
        let mut heard = Vec::new();
        loop {
            let mut message: Value = soon(self.lines.next_line())
                .await
                .unwrap()
                .unwrap()
                .parse()
                .unwrap();
            let answer = match message["method"].as_str() {
                None => {
                    break heard.push(message.get("result").unwrap_or(&message["error"]).clone());
                }
                Some("roots/list") => json!({ "roots": [] }),
                Some("elicitation/create") => accept(json!({ "name": "Ann" })),
                Some("sampling/createMessage") => {
                    json!({ "role": "assistant", "model": "m", "content": { "type": "text", "text": "hi" } })
                }
                Some(_) => Value::Null,
            };
            if matches!(
                message["method"].as_str(),
                Some("elicitation/create" | "sampling/createMessage" | "notifications/progress")
            ) {
                heard.push(message["params"].take());
            }
            if message.get("id").is_some() {
                self.send(json!({ "id": message["id"], "result": answer }))
                    .await;
            }
        }
        heard
    }
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/run installs"]
async fn definitions_and_results_are_the_same_through_the_gateway() {
    let (script, folder) = (
        crate::interop::variable("EVERYTHING"),
        tempfile::tempdir().unwrap(),
    );
    let config = json!({ "mcpServers": { "up": { "command": ["node", script, "stdio"] } }, "toolnexus": { "limits": { "startupWaitMs": 60000 } } });
    write(folder.path(), "up.json", config.to_string());
    let mut direct = Piped::start(Command::new("node").args([&script, "stdio"]), "").await;
    let mut gateway = Piped::start(
        &mut program(folder.path(), &["--stdio", "--config", "up.json"]),
        "up_",
    )
    .await;

    let lists = [
        ("tools/list", "tools"),
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ];
    for (method, member) in lists {
        let mut expected = direct.ask(method, &json!({})).await[0][member].take();
        let listed = gateway.ask(method, &json!({})).await[0][member].take();
        assert!(expected.as_array().unwrap().len() > 1, "{expected}");
        for entry in expected.as_array_mut().unwrap() {
            if !method.starts_with("resources") {
                entry["name"] = format!("up_{}", entry["name"].as_str().unwrap()).into();
            }
            assert!(
                listed.as_array().unwrap().contains(entry),
                "{entry} is not in {listed}"
            );
        }
    }

    let call = |name: &str, arguments| {
        (
            "tools/call",
            json!({ "name": format!("*{name}"), "arguments": arguments, "_meta": { "progressToken": "p" } }),
        )
    };
    let team = json!({ "type": "ref/prompt", "name": "*completable-prompt" });
    for (method, params) in [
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
        (
            "prompts/get",
            json!({ "name": "*args-prompt", "arguments": { "city": "Oslo" } }),
        ),
        (
            "prompts/get",
            json!({ "name": "*args-prompt", "arguments": {} }),
        ),
        (
            "resources/read",
            json!({ "uri": "demo://resource/static/document/architecture.md" }),
        ),
        (
            "completion/complete",
            json!({ "ref": team, "argument": { "name": "department", "value": "E" } }),
        ),
    ] {
        let expected = direct.ask(method, &params).await;
        assert!(
            !json!(expected).to_string().contains("not found"),
            "{expected:?}"
        );
        assert_eq!(gateway.ask(method, &params).await, expected, "{params}");
    }

    // It takes this call only as a task of 2025-11-25, which the gateway follows for its client.
    let researched = gateway
        .ask(
            "tools/call",
            &json!({ "name": "*simulate-research-query", "arguments": { "topic": "tea" } }),
        )
        .await;
    crate::support::assert_has(researched.last().unwrap(), &["Research Report: tea"]);
}
