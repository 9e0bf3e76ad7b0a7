//! Who may see and do what through the console's routes.

mod admission;
mod audit;
pub(crate) mod browser;
mod listing;
mod markdown;
mod operators;
mod privacy;
mod scene;
mod sources;
mod tasks;
mod timeline;

use reqwest::RequestBuilder;
use toolnexus::{Message, Part, Server, Value, json};

use crate::support::{http, reply, wait_until};

/// Builds a request as the console's own page does, but without a token.
fn request(url: &str, operation: &str, body: &Value) -> RequestBuilder {
    http()
        .post(format!("{url}/console/api/{operation}"))
        .header("x-toolnexus-console", "1")
        .json(body)
}

/// The console of one server, as one caller uses it.
struct Console {
    url: String,
    token: String,
}

impl Console {
    /// Signs in as `caller`, whose token is their name and `-token`.
    fn of(server: &Server, caller: &str) -> Self {
        Self {
            url: server.url().to_owned(),
            token: format!("{caller}-token"),
        }
    }

    async fn send(&self, operation: &str, body: &Value) -> (u16, Value) {
        reply(request(&self.url, operation, body).bearer_auth(&self.token)).await
    }

    /// Runs an operation, and returns the HTTP status.
    async fn status(&self, operation: &str, body: &Value) -> u16 {
        let (status, _) = self.send(operation, body).await;
        status
    }

    /// Runs an operation that must succeed, and returns the response's body.
    async fn get_with(&self, operation: &str, body: &Value) -> Value {
        let (status, response) = self.send(operation, body).await;
        assert_eq!(status, 200, "{operation}: {response}");
        response
    }

    /// Sends a message to an agent, waits until its task has ended or waits, and returns that task
    /// as an operation names it.
    async fn start(&self, agent: &str, part: impl Into<Part>) -> Value {
        let request = http()
            .post(format!("{}/a2a/{agent}/message:send", self.url))
            .bearer_auth(&self.token)
            .json(&json!({ "message": Message::user(part) }));
        let (_, sent) = reply(request).await;
        let caller = self.token.trim_end_matches("-token");
        json!({ "scope": { "caller": caller, "agent": agent }, "id": sent["task"]["id"] })
    }

    /// Calls a tool through the A2A bridge, as [`start`](Self::start) does.
    async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.start("tools", json!({ "tool": tool, "arguments": arguments }))
            .await
    }

    /// Approves or declines the question of `task`, and returns that question.
    async fn decide(&self, task: &Value, ok: bool) -> Value {
        let question = self.get_with("question", task).await;
        let mut body = task.clone();
        body["answer"] = json!({ "id": question["request"]["id"], "ok": ok });
        self.get_with("answer", &body).await;
        question
    }

    /// Waits until the whole timeline of `task` meets `condition`, and returns it.
    async fn timeline_once(&self, task: &Value, condition: impl Fn(&Value) -> bool) -> Value {
        wait_until(async || condition(&self.get_with("timeline", task).await)).await;
        self.get_with("timeline", task).await
    }

    /// Runs an operation that takes no parameters and must succeed, and returns the body.
    async fn get(&self, operation: &str) -> Value {
        self.get_with(operation, &json!({})).await
    }
}
