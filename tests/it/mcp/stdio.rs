//! A gateway on stdio, and a server on stdio that does not know the probe.

use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use toolnexus::{Value, json};

use super::requests::{call, text_of};
use crate::support::{Log, MOCK, listening, logging, program, with_timeout, write};

fn folder_with_mock(fault: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "up": { "command": [MOCK, fault] } } });
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

/// The one client of a gateway on stdio.
struct StdioClient {
    gateway: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl StdioClient {
    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let input = self.gateway.stdin.as_mut().unwrap();
        let line = format!("{message}\n");
        input.write_all(line.as_bytes()).await.unwrap();
    }

    /// Returns the next request or response.
    async fn receive(&mut self) -> Value {
        loop {
            let line = with_timeout(self.output.next_line()).await.unwrap();
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    /// Answers the next request with one root, and waits until the server has it.
    async fn give_root(&mut self, uri: &str) {
        let question = self.receive().await;
        assert_eq!(question["method"], "roots/list");
        let roots = json!({ "roots": [{ "uri": uri }] });
        self.send(json!({ "id": question["id"], "result": roots }))
            .await;

        let expected = roots.to_string();
        for id in 2..1000 {
            let params = json!({ "name": "up_extra0" });
            self.send(json!({ "id": id, "method": "tools/call", "params": params }))
                .await;
            if text_of(&self.receive().await["result"]) == expected {
                return;
            }
        }
        panic!("the server never gets {uri}");
    }
}

#[tokio::test]
async fn a_server_asks_the_one_client_for_its_roots_as_it_starts_and_whenever_they_change() {
    let folder = folder_with_mock("rooted");
    let mut gateway = program(folder.path(), &["--stdio", "--config", "mcp.json"])
        .spawn()
        .unwrap();
    let output = BufReader::new(gateway.stdout.take().unwrap()).lines();
    let mut client = StdioClient { gateway, output };

    let capabilities = json!({ "roots": { "listChanged": true } });
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
    let initialize = json!({ "id": 1, "method": "initialize", "params": hello });
    client.send(initialize).await;
    client.receive().await;
    let initialized = json!({ "method": "notifications/initialized" });
    client.send(initialized).await;
    client.give_root("file:///first").await;

    let changed = json!({ "method": "notifications/roots/list_changed" });
    client.send(changed).await;
    client.give_root("file:///second").await;
}

#[tokio::test]
async fn what_a_server_prints_about_the_probe_is_logged_only_at_debug() {
    let folder = folder_with_mock("complaining");

    for (level, expected) in [("info", 0), ("debug", 40)] {
        let mut command = program(folder.path(), &[]);
        let (_gateway, lines) = logging(command.env("RUST_LOG", level));
        let log = Log::of(lines);
        let line = log.wait_for(&["listening on "]).await;
        let url = line.strip_prefix("listening on ").unwrap();

        call(url, "up_extra0", json!({})).await;

        // Lines are logged in order, so this one comes after any about the probe.
        log.wait_for(&["a later error"]).await;
        assert_eq!(log.lines_with(&["is not a request"]).len(), expected);
        assert_eq!(log.lines_with(&["ready to serve"]).len(), 1);
    }
}

#[tokio::test]
async fn of_a_flood_200_lines_of_stderr_and_20_warnings_are_logged() {
    let folder = folder_with_mock("flooding");
    let (_gateway, url, lines) = listening(&mut program(folder.path(), &[])).await;
    let log = Log::of(lines);

    call(&url, "up_extra0", json!({})).await;

    log.wait_for(&["lines on the stderr of `up` were dropped"])
        .await;
    log.wait_for(&["warnings about the MCP server `up` were dropped"])
        .await;
    assert_eq!(log.lines_with(&["up: a line of log"]).len(), 200);
    assert_eq!(log.lines_with(&["not JSON-RPC"]).len(), 20);
}
