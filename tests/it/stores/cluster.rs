//! Runs processes of the `fixture` program on one store, with a fake model and a webhook.
//!
//! The program's agents are in `tests/src/office.rs`:
//!
//! | Agent | What it does | Safe to repeat |
//! |---|---|---|
//! | `clerk` | Calls `peek`, `charge` and `delete`, as the fake model says | Only `peek` |
//! | `courier` | Ships a parcel | No |
//! | `counter` | Sends the chunks `1` to `4` | Yes |
//!
//! Each piece of work adds a line such as `charge {job}` to the ledger, a file that outlives the
//! processes. If the job has `stuck` in its name, the work then blocks until the test releases it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use tokio::process::Child;
use toolnexus::a2a::{Client, SendOptions, Task, Webhook};
use toolnexus::{Message, Value, json};

use super::model;
use crate::a2a::task;
use crate::mcp::accept;
use crate::support::{Log, listening, program, spawn, wait_until, with_timeout, write};

/// The URL of a SQLite file in the cluster's folder.
pub(super) const SQLITE: &str = "sqlite:tasks.db";

/// What the replicas of one deployment share.
pub(super) struct Cluster {
    /// The working directory of each replica, with the config and the ledger.
    pub(super) folder: tempfile::TempDir,
    pub(super) webhook: Webhook,
    inbox: Arc<Mutex<Inbox>>,
}

/// What the webhook has received.
#[derive(Default)]
struct Inbox {
    is_down: bool,
    events_by_task: HashMap<String, Vec<Value>>,
}

async fn receive_event(
    State(inbox): State<Arc<Mutex<Inbox>>>,
    Json(body): Json<Value>,
) -> StatusCode {
    let mut inbox = inbox.lock().unwrap();
    if inbox.is_down {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    // The body has one member: a task, which has an `id`, or an update, which has a `taskId`.
    let event = body.as_object().unwrap().values().next().unwrap();
    let task_id = event
        .get("taskId")
        .unwrap_or(&event["id"])
        .as_str()
        .unwrap();
    let events = inbox.events_by_task.entry(task_id.to_owned()).or_default();
    events.push(event.clone());
    StatusCode::OK
}

impl Cluster {
    /// Prepares a cluster on the store at the URL `store`. It has no replica yet.
    pub(super) async fn new(store: &str, limits: Value) -> Self {
        Self::with(store, limits, false.into()).await
    }

    /// Prepares a cluster whose bridge also has the tool `run_code`.
    pub(super) async fn with_code_mode(store: &str, limits: Value) -> Self {
        Self::with(store, limits, json!({ "gateway": true })).await
    }

    async fn with(store: &str, limits: Value, code_mode: Value) -> Self {
        let inbox = Arc::new(Mutex::new(Inbox::default()));
        let router = Router::new()
            .route("/hook", post(receive_event))
            .fallback(model::complete)
            .with_state(inbox.clone());
        let url = spawn(router).await;

        let config = json!({
            "toolnexus": {
                "store": store,
                "llm": { "baseUrl": url, "model": "m" },
                "push": { "allowPrivateUrls": true, "retryBackoffMs": vec![50; 1000] },
                "limits": limits,
                "codeMode": code_mode,
            },
        });
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "mcp.json", config.to_string());
        Self {
            folder,
            webhook: Webhook::new(format!("{url}/hook")),
            inbox,
        }
    }

    /// Starts a process, whose log goes to the test's output.
    pub(super) async fn start_replica(&self) -> Replica {
        let (child, url, lines) = listening(&mut program(self.folder.path(), &[])).await;
        let log = Log::of(lines);
        Replica { child, url, log }
    }

    /// A line for each piece of work that has started, oldest first.
    pub(super) fn ledger(&self) -> Vec<String> {
        let path = self.folder.path().join("ledger");
        let ledger = std::fs::read_to_string(path).unwrap_or_default();
        ledger.lines().map(str::to_owned).collect()
    }

    /// How often the work with this line in the ledger has started.
    pub(super) fn runs(&self, line: &str) -> usize {
        self.ledger()
            .iter()
            .filter(|logged| *logged == line)
            .count()
    }

    pub(super) async fn wait_until_started(&self, lines: &[&str]) {
        wait_until(async || lines.iter().all(|line| self.runs(line) > 0)).await;
    }

    /// Lets every job with `stuck` in its name go on, now and later.
    pub(super) fn release_stuck_jobs(&self) {
        write(self.folder.path(), "go", "");
    }

    /// While the webhook is down, it answers 503 and keeps nothing.
    #[cfg(unix)]
    pub(super) fn set_webhook_down(&self, is_down: bool) {
        self.inbox.lock().unwrap().is_down = is_down;
    }

    /// Waits until the webhook has received the task's present status, and returns all its events.
    pub(super) async fn deliveries(&self, task: &Task) -> Vec<Value> {
        let status = json!(task.status);
        wait_until(async || {
            self.received(&task.id)
                .iter()
                .any(|event| event["status"] == status)
        })
        .await;
        self.received(&task.id)
    }

    fn received(&self, task_id: &str) -> Vec<Value> {
        let inbox = self.inbox.lock().unwrap();
        inbox
            .events_by_task
            .get(task_id)
            .cloned()
            .unwrap_or_default()
    }
}

/// One process of a cluster.
pub(super) struct Replica {
    pub(super) child: Child,
    pub(super) url: String,
    pub(super) log: Log,
}

impl Replica {
    /// A client of the agent `name`. The agent `tools` calls the tool that a message names.
    pub(super) async fn agent(&self, name: &str) -> Client {
        Client::connect(format!("{}/a2a/{name}", self.url))
            .await
            .unwrap()
    }

    /// Kills the process as `kill -9` does, and waits for its end.
    pub(super) async fn kill(&mut self) {
        with_timeout(self.child.kill()).await.unwrap();
    }

    /// Sends the process a signal, such as `TERM`.
    #[cfg(unix)]
    pub(super) async fn signal(&self, name: &str) {
        crate::support::signal(name, self.child.id().unwrap()).await;
    }

    #[cfg(unix)]
    pub(super) async fn wait_for_exit(&mut self) -> std::process::ExitStatus {
        with_timeout(self.child.wait()).await.unwrap()
    }
}

/// Sends `message` without waiting for its task, and returns the id of that task.
pub(super) async fn submit(agent: &Client, message: impl Into<Message>) -> String {
    let options = SendOptions::new().return_immediately();
    task(agent.send_with(message, options).await).id
}

/// Waits until the task has ended or needs input, and returns it.
pub(super) async fn settled(agent: &Client, id: &str) -> Task {
    wait_until(async || agent.task(id).await.unwrap().state().is_settled()).await;
    agent.task(id).await.unwrap()
}

/// Answers the question of the task `id` with `text`. Returns the task once it has settled again.
pub(super) async fn answer(agent: &Client, id: &str, text: &str) -> Task {
    task(agent.send(Message::user(text).in_task(id)).await)
}

/// Has the fake model list the prompts of a conversation. The last is always `recall`.
pub(super) async fn recall(clerk: &Client, context: &str) -> String {
    let message = Message::user("recall").in_context(context);
    with_timeout(clerk.send(message)).await.unwrap().text()
}

/// The `inputResponses` that answer the question in an MCP result or task with `content`.
pub(super) fn input_responses(asked: &Value, content: Value) -> Value {
    let questions = asked["inputRequests"].as_object().unwrap();
    let key = questions.keys().next().unwrap();
    json!({ key: accept(content) })
}

/// The path of the signal's URL in `text`. The URL names the replica that made it, but any replica
/// serves its path.
pub(super) fn signal_path(text: &str) -> &str {
    &text[text.find("/toolnexus").unwrap()..]
}
