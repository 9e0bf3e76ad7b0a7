//! The targets of the log, and what a store has of a new task.

use std::time::SystemTime;

use toolnexus::a2a::{Client, SendOptions, TaskState};
use toolnexus::{
    A2aProfile, Agent, App, Limits, Message, Server, SqlStore, TaskContext, Toolkit, Value, json,
};

use super::folder_with;
use crate::a2a::task;
use crate::stores::execute;
use crate::support::{assert_has, program, run, serve};

/// The log of a call that fails, under the filter `rust_log`.
async fn log_with(rust_log: &str, flags: &[&str]) -> String {
    let folder = folder_with(json!({ "mcpServers": {} }));
    let mut command = program(folder.path(), &["call", "refuse"]);
    command.args(flags).env("RUST_LOG", rust_log);
    run(&mut command, "").await.stderr
}

#[tokio::test]
async fn the_target_toolnexus_selects_the_lines_of_the_library() {
    assert_has(log_with("toolnexus=warn", &[]).await, &["out of stock"]);
    assert_eq!(log_with("warn,toolnexus=off", &[]).await, "");
}

#[tokio::test]
async fn the_target_of_the_audit_is_unchanged() {
    let log = log_with("off", &["--caller", "ann", "--log-format", "json"]).await;

    let line: Value = log.parse().expect(&log);
    assert_eq!(line["target"], "toolnexus::audit");
}

#[tokio::test]
async fn the_target_of_spans_is_unchanged() {
    let with_spans = log_with("warn,toolnexus::trace=debug", &[]).await;
    let without_spans = log_with("warn,toolnexus::trace=info", &[]).await;

    assert_has(with_spans, &["execute_tool"]);
    assert!(!without_spans.contains("execute_tool"), "{without_spans}");
}

fn echo_app() -> App {
    let echo = Agent::new("Echo").handler(async |task: TaskContext| task.text());
    App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(echo))
}

async fn start(app: App) -> (Server, Client) {
    let server = serve(app).await;
    let client = Client::connect(server.url()).await.unwrap();
    (server, client)
}

#[tokio::test]
async fn on_sqlite_a_task_whose_caller_does_not_wait_is_stored_as_not_yet_started() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let store = SqlStore::open(&url).await.unwrap();
    // With no change to its state, a task stays as it was first stored.
    let refuse_changes = "CREATE TRIGGER frozen BEFORE INSERT ON toolnexus_events \
        BEGIN SELECT RAISE(FAIL, 'frozen'); END";
    execute(&url, refuse_changes).await;
    let (_server, echo) = start(echo_app().store(store)).await;

    let options = SendOptions::new().return_immediately();
    let id = task(echo.send_with("hi", options).await).id;

    assert_eq!(echo.task(&id).await.unwrap().state(), TaskState::Submitted);
}

#[tokio::test]
async fn ended_tasks_in_memory_get_three_eighths_of_stored_bytes() {
    const MIB: usize = 1024 * 1024;
    let mut limits = Limits::default();
    limits.stored_bytes = 32 * MIB;
    let silent = Agent::new("Silent").handler(async |_: TaskContext| ());
    let app = App::new(Toolkit::builder().limits(limits));
    let (_server, agent) = start(app.a2a(A2aProfile::new().agent(silent))).await;

    // With the rest of its record, each task takes a little less than 1 MiB.
    let mut ids = Vec::new();
    for _ in 0..16 {
        let message = Message::user("x".repeat(1000 * 1024));
        ids.push(task(agent.send(message).await).id);
    }

    let mut kept = 0;
    for id in &ids {
        kept += usize::from(agent.task(id).await.is_ok());
    }
    assert_eq!(kept, 32 * 3 / 8);
}

#[tokio::test]
async fn the_ids_of_a_task_and_of_its_new_context_begin_with_the_clock() {
    let clock = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u16;
    let (_server, echo) = start(echo_app()).await;

    let before = clock();
    let sent = task(echo.send("hi").await);
    let elapsed = clock().wrapping_sub(before);

    for id in [sent.id, sent.context_id] {
        let made_at = u16::from_str_radix(&id[..4], 16).unwrap();
        assert!(made_at.wrapping_sub(before) <= elapsed, "{id}");
    }
}
