//! Processes of the `fixture` program on one store, with their model, their ledger and a webhook.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use tokio::process::Child;
use toolnexus::a2a::{Client, Task, Webhook};
use toolnexus::{Value, json};

use crate::support::{listening, program, soon, spawn, until, write};

pub(super) struct Office {
    pub(super) folder: tempfile::TempDir,
    pub(super) webhook: Webhook,
    pub(super) inbox: Arc<Mutex<Inbox>>,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) is_closed: bool,
    events: HashMap<String, Vec<Value>>,
}

pub(super) struct Replica {
    pub(super) child: Child,
    pub(super) url: String,
}

/// For a job it calls `peek` and `charge`, then `delete` if the job says `ask`, and answers with
/// all results. If the job starts with `own`, the answer names it. To `delegate` it calls its team.
/// To `recall` it answers with what the user has said so far.
async fn model(Json(request): Json<Value>) -> Json<Value> {
    let messages = request["messages"].as_array().unwrap();
    let said = |role: &'static str, from: usize| {
        messages[from..]
            .iter()
            .filter(move |message| message["role"] == role)
            .map(|message| message["content"].as_str().unwrap())
    };
    let start = messages
        .iter()
        .rposition(|message| message["role"] == "user")
        .unwrap();
    let (job, results) = (
        messages[start]["content"].as_str().unwrap(),
        said("tool", start).collect::<Vec<_>>(),
    );
    let call = |name, arguments: Value| json!({ "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
    let message = match results.len() {
        _ if job == "recall" => {
            json!({ "content": said("user", 0).collect::<Vec<_>>().join(", ") })
        }
        0 if job == "delegate" => json!({ "tool_calls": [
            call("bookkeeper", json!({ "task": "books of delegate" })),
            call("clerk", json!({ "task": "ask for delegate" })),
        ] }),
        0 => {
            json!({ "tool_calls": [call("peek", json!({ "job": job })), call("charge", json!({ "job": job }))] })
        }
        2 if job.contains("ask") => json!({ "tool_calls": [call("delete", json!({ "id": "7" }))] }),
        _ if job.starts_with("own") => {
            json!({ "content": format!("{job}: {}", results.join(", ")) })
        }
        _ => json!({ "content": results.join(", ") }),
    };
    Json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
}

impl Office {
    pub(super) async fn new(store: &str, limits: Value) -> Self {
        let (folder, inbox) = (
            tempfile::tempdir().unwrap(),
            Arc::new(Mutex::new(Inbox::default())),
        );
        let shared = inbox.clone();
        let receive = async move |Json(event): Json<Value>| {
            let (mut inbox, body) = (
                shared.lock().unwrap(),
                event.as_object().unwrap().values().next().unwrap(),
            );
            if inbox.is_closed {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            inbox
                .events
                .entry(
                    body.get("taskId")
                        .unwrap_or(&body["id"])
                        .as_str()
                        .unwrap()
                        .to_owned(),
                )
                .or_default()
                .push(body.clone());
            StatusCode::OK
        };
        let url = spawn(
            axum::Router::new()
                .route("/hook", axum::routing::post(receive))
                .fallback(model),
        )
        .await;
        let push = json!({ "allowPrivateUrls": true, "retryBackoffMs": vec![50; 1000] });
        let settings = json!({ "store": store, "llm": { "baseUrl": url, "model": "m" }, "push": push, "limits": limits });
        write(
            folder.path(),
            "mcp.json",
            json!({ "toolnexus": settings }).to_string(),
        );
        Self {
            folder,
            webhook: Webhook::new(format!("{url}/hook")),
            inbox,
        }
    }

    pub(super) async fn start(&self) -> Replica {
        let (child, url, mut log) = listening(&mut program(self.folder.path(), &[])).await;
        tokio::spawn(async move {
            while let Some(line) = log.recv().await {
                eprintln!("{line}");
            }
        });
        Replica { child, url }
    }

    pub(super) fn ledger(&self) -> Vec<String> {
        std::fs::read_to_string(self.folder.path().join("ledger"))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    pub(super) fn runs(&self, line: &str) -> usize {
        self.ledger().iter().filter(|known| *known == line).count()
    }

    pub(super) async fn has_begun(&self, lines: &[&str]) {
        until(async || lines.iter().all(|line| self.runs(line) > 0)).await;
    }

    pub(super) fn let_go(&self) {
        write(self.folder.path(), "go", "");
    }

    /// What the webhook has been sent of a task, once that ends with its present status.
    pub(super) async fn deliveries(&self, task: &Task) -> Vec<Value> {
        let heard = || {
            self.inbox
                .lock()
                .unwrap()
                .events
                .get(&task.id)
                .cloned()
                .unwrap_or_default()
        };
        until(async || {
            heard()
                .iter()
                .any(|event| event["status"] == json!(task.status))
        })
        .await;
        heard()
    }
}

impl Replica {
    pub(super) async fn agent(&self, name: &str) -> Client {
        Client::connect(format!("{}/a2a/{name}", self.url))
            .await
            .unwrap()
    }

    /// As `kill -9` does.
    pub(super) async fn kill(&mut self) {
        soon(self.child.kill()).await.unwrap();
    }
}

/// The task, once it has ended or waits for input.
pub(super) async fn settled(agent: &Client, id: &str) -> Task {
    until(async || agent.task(id).await.unwrap().state().is_settled()).await;
    agent.task(id).await.unwrap()
}
