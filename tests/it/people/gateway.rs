//! The `fixture` program as a company's gateway, and the people who call it.

use std::sync::Arc;

use futures_util::StreamExt as _;
use futures_util::stream::BoxStream;
use reqwest::RequestBuilder;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use toolnexus::a2a::Client;
use toolnexus::{Peer, Value, json};

use crate::mcp::{legacy, modern};
use crate::support::{
    Ended, Log, events, http, listening, program, reply, run, wait_until, with_timeout, write,
};

pub(super) const KEY: &str = "0123456789abcdef0123456789abcdef";

/// Returns a config in which Ann, Bob, Mike and Mia sign in. The last two are managers. `more` is
/// merged into it.
pub(super) fn config(more: Value) -> Value {
    let tokens = ["ann", "bob", "mike", "mia"].map(|name| (name, format!("{name}-token")));
    let auth =
        json!({ "tokens": Value::from_iter(tokens), "roles": { "manager": ["mike", "mia"] } });
    let mut config = json!({ "toolnexus": { "auth": auth } });
    merge(&mut config, more);
    config
}

/// Merges `more` into `into`. A null removes its key.
pub(super) fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            for (key, value) in more {
                if value.is_null() {
                    into.remove(&key);
                } else {
                    merge(into.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (into, more) => *into = more,
    }
}

/// One process, which is killed when this is dropped.
pub(super) struct Gateway {
    pub(super) url: String,
    pub(super) folder: Arc<TempDir>,
    child: Child,
    log: Log,
}

/// The program with these arguments, whose config and token files are in `folder`.
pub(super) fn command(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = program(folder.path(), arguments);
    command.env("XDG_STATE_HOME", folder.path().join("state"));
    command
}

pub(super) fn folder_with(config: &Value) -> Arc<TempDir> {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    Arc::new(folder)
}

impl Gateway {
    pub(super) async fn start(config: Value) -> Self {
        Self::start_in(folder_with(&config), &[]).await
    }

    pub(super) async fn start_in(folder: Arc<TempDir>, arguments: &[&str]) -> Self {
        let (child, url, lines) = listening(&mut command(&folder, arguments)).await;
        let log = Log::of(lines);
        Self {
            url,
            folder,
            child,
            log,
        }
    }

    /// Starts another process with the same config and store.
    pub(super) async fn replica(&self) -> Self {
        Self::start_in(self.folder.clone(), &[]).await
    }

    pub(super) async fn crash(&mut self) {
        self.child.kill().await.unwrap();
    }

    #[cfg(unix)]
    pub(super) async fn signal(&self, name: &str) {
        crate::support::signal(name, self.child.id().unwrap()).await;
    }

    /// Kills the process, and starts another at the same address.
    pub(super) async fn crash_and_restart(mut self) -> Self {
        self.crash().await;
        self.restart().await
    }

    /// Starts another process at the address of this one, which has crashed.
    pub(super) async fn restart(self) -> Self {
        let address = self.url.trim_start_matches("http://");
        Self::start_in(self.folder, &["--addr", address]).await
    }

    /// Saves the config, and waits until the program has applied or refused it. Returns whether it
    /// has applied it.
    pub(super) async fn edit(&self, config: &Value) -> bool {
        self.edit_file("mcp.json", &config.to_string()).await
    }

    pub(super) async fn edit_file(&self, name: &str, text: &str) -> bool {
        const APPLIED: &str = "the config has been read again";
        const REFUSED: &str = "the old config stays";

        let applied = self.count_logged(APPLIED);
        let refused = self.count_logged(REFUSED);
        let new_file = write(self.folder.path(), "new", text);
        std::fs::rename(new_file, self.folder.path().join(name)).unwrap();
        wait_until(async || {
            self.count_logged(APPLIED) + self.count_logged(REFUSED) > applied + refused
        })
        .await;
        self.count_logged(APPLIED) > applied
    }

    pub(super) fn count_logged(&self, text: &str) -> usize {
        self.log.lines_with(&[text]).len()
    }

    /// Waits for a line of the log that has all of `pieces`, and returns it.
    pub(super) async fn logged(&self, pieces: &[&str]) -> String {
        self.log.wait_for(pieces).await
    }

    /// Runs a command of the program, with this config.
    pub(super) async fn run(&self, arguments: &[&str]) -> Ended {
        run(&mut command(&self.folder, arguments), "").await
    }

    pub(super) fn person(&self, name: &str) -> Person {
        Person::at(&self.url, name)
    }
}

/// Someone who calls a gateway with their token.
#[derive(Clone)]
pub(super) struct Person {
    url: String,
    headers: Vec<(&'static str, String)>,
    capabilities: Value,
}

impl Person {
    pub(super) fn at(url: &str, name: &str) -> Self {
        Self::anonymous(url).sending("authorization", &format!("Bearer {name}-token"))
    }

    pub(super) fn anonymous(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            headers: Vec::new(),
            capabilities: json!({}),
        }
    }

    pub(super) fn sending(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.to_owned()));
        self
    }

    /// Gives them a client that supports tasks.
    pub(super) fn with_tasks(mut self) -> Self {
        self.capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
        self
    }

    /// Gives them a client that can open a page and show a form.
    pub(super) fn with_elicitation(mut self) -> Self {
        self.capabilities["elicitation"] = json!({ "form": {}, "url": {} });
        self
    }

    pub(super) fn sign(&self, mut request: RequestBuilder) -> RequestBuilder {
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request
    }

    /// Sends a request of the revision 2026-07-28, and returns all that comes back.
    pub(super) async fn messages(
        &self,
        method: &str,
        mut params: Value,
    ) -> BoxStream<'static, Value> {
        params["_meta"]["capabilities"] = self.capabilities.clone();
        messages(self.sign(modern(&self.url, method, params))).await
    }

    /// Sends a request of the revision 2026-07-28, and returns its result or its error.
    pub(super) async fn request(&self, method: &str, params: Value) -> Value {
        end_of(self.messages(method, params).await).await
    }

    pub(super) async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
        .await
    }

    /// Calls a tool with no arguments, and returns the text of its result or its error.
    pub(super) async fn text(&self, tool: &str) -> String {
        text(&self.call(tool, json!({})).await)
    }

    /// Calls a tool in a new session of the revision 2025-11-25.
    pub(super) async fn call_as_legacy_client(&self, tool: &str, arguments: Value) -> Value {
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
        let opened = self
            .sign(legacy(&self.url, "initialize", hello))
            .send()
            .await
            .unwrap();
        let call = legacy(
            &self.url,
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        );
        let call = call.header("mcp-session-id", &opened.headers()["mcp-session-id"]);
        end_of(messages(self.sign(call)).await).await
    }

    /// Repeats a call whose result `asked` a question, with `answer`.
    pub(super) async fn answer(&self, tool: &str, asked: &Value, answer: Value) -> Value {
        let key = asked["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap();
        let params = json!({
            "name": tool,
            "arguments": {},
            "requestState": asked["requestState"],
            "inputResponses": { key: answer },
        });
        self.request("tools/call", params).await
    }

    /// The names of the tools that they are shown and that start with `prefix`.
    pub(super) async fn tools(&self, prefix: &str) -> Vec<String> {
        let listed = self.request("tools/list", json!({})).await;
        let tools = listed["tools"]
            .as_array()
            .unwrap_or_else(|| panic!("{listed}"));
        let names = tools
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned());
        names.filter(|name| name.starts_with(prefix)).collect()
    }

    /// Waits until the task that a call has `started` has ended, and returns the text of its
    /// result.
    pub(super) async fn result_of(&self, started: &Value) -> String {
        let params =
            json!({ "taskId": started["taskId"].as_str().unwrap_or_else(|| panic!("{started}")) });
        let mut task = Value::Null;
        wait_until(async || {
            task = self.request("tasks/get", params.clone()).await;
            task["status"] != "working"
        })
        .await;
        assert_eq!(task["status"], "completed", "{task}");
        text(&task["result"])
    }

    pub(super) async fn agent(&self, path: &str) -> Client {
        let mut peer = Peer::new(format!("{}/a2a/{path}", self.url));
        for (name, value) in &self.headers {
            peer = peer.header(*name, value);
        }
        Client::connect(peer).await.unwrap()
    }

    pub(super) async fn get(&self, path: &str) -> (u16, Value) {
        reply(self.sign(http().get(format!("{}{path}", self.url)))).await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        reply(self.sign(http().post(format!("{}{path}", self.url)).json(&body))).await
    }

    /// Has the console perform an operation, and returns the body of the response.
    pub(super) async fn in_console(&self, operation: &str, parameters: Value) -> String {
        let request = http().post(format!("{}/console/api/{operation}", self.url));
        let request = request.header("x-toolnexus-console", "1").json(&parameters);
        self.sign(request)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    }

    /// The approvals that they may decide.
    pub(super) async fn approvals(&self) -> Vec<Value> {
        let (status, page) = self.get("/approvals").await;
        assert_eq!(status, 200, "{page}");
        page["approvals"].as_array().unwrap().clone()
    }

    /// Waits until there is an approval that they may decide, and returns the oldest.
    pub(super) async fn next_approval(&self) -> Value {
        wait_until(async || !self.approvals().await.is_empty()).await;
        self.approvals().await.remove(0)
    }

    /// Returns the status with which their decision is answered.
    pub(super) async fn decide(&self, approval: &Value, decision: Value) -> u16 {
        let path = format!("/approvals/{}", approval["id"].as_str().unwrap());
        self.post(&path, decision).await.0
    }

    /// Waits for an approval, gives it, and returns it.
    pub(super) async fn approve_next(&self) -> Value {
        let approval = self.next_approval().await;
        assert_eq!(self.decide(&approval, json!({ "ok": true })).await, 200);
        approval
    }
}

/// The messages of a response, whether that is an event stream or one JSON body.
async fn messages(request: RequestBuilder) -> BoxStream<'static, Value> {
    let response = request.send().await.unwrap();
    if response.headers()["content-type"] == "text/event-stream" {
        return events(response).boxed();
    }
    futures_util::stream::iter([response.json().await.unwrap()]).boxed()
}

pub(super) async fn end_of(mut messages: BoxStream<'static, Value>) -> Value {
    loop {
        let message = with_timeout(messages.next()).await.expect("a response");
        if let Some(end) = message.get("result").or(message.get("error")) {
            return end.clone();
        }
    }
}

/// All the text of a tool's result, or the message of a JSON-RPC error.
#[track_caller]
pub(super) fn text(end: &Value) -> String {
    if let Some(message) = end["message"].as_str() {
        return message.to_owned();
    }
    let blocks = end["content"]
        .as_array()
        .unwrap_or_else(|| panic!("no text in {end}"));
    let texts: Vec<_> = blocks
        .iter()
        .filter_map(|block| block["text"].as_str())
        .collect();
    texts.join("\n")
}
