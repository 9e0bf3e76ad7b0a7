//! What stays in memory after its request: tasks, the pages that list them, and sessions.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{StreamExt as _, stream};
use tokio::sync::Semaphore;
use toolnexus::{A2aProfile, Agent, App, Limits, TaskContext, Value, json};

use super::program::{Caller, Program, array_of, with_callers};
use crate::support::{assert_has, builder, reply, serve, wait_until};

const MIB: usize = 1 << 20;

/// Stores 50 tasks with `metadata` each, and checks that pages of fewer give each of them once.
async fn assert_pages_are_bounded(store: &str, metadata: &str) {
    let program = Program::with_a_gigabyte(json!({ "toolnexus": { "store": store } })).await;
    let anyone = program.caller("anyone");
    let members = format!(r#""metadata":{{"a":{metadata}}},"#);
    let mut sent = HashSet::new();
    for _ in 0..50 {
        let (_, started) = anyone
            .submit_with("echo", r#"{"text":"hi"}"#, &members)
            .await;
        sent.insert(anyone.wait_for("echo", &started, "COMPLETED").await["id"].take());
    }

    let mut listed = Vec::new();
    let mut token = String::new();
    loop {
        let (status, page) = anyone
            .get(&format!("a2a/echo/tasks?pageToken={token}"))
            .await;
        assert_eq!((status, &page["totalSize"]), (200, &json!(50)));
        let tasks = page["tasks"].as_array().unwrap();
        assert!((1..25).contains(&tasks.len()), "{}", tasks.len());
        listed.extend(tasks.iter().map(|task| task["id"].clone()));

        token = page["nextPageToken"].as_str().unwrap().to_owned();
        if token.is_empty() {
            break;
        }
    }
    assert_eq!(listed.len(), 50);
    assert_eq!(HashSet::from_iter(listed), sent);

    // What a list leaves out takes no room on its page.
    let (_, page) = anyone.get("a2a/echo/tasks?historyLength=0").await;
    assert_eq!(page["tasks"].as_array().unwrap().len(), 50);

    let (_, all) = reply(anyone.post("console/api/tasks", "{}")).await;
    assert_eq!(all["tasks"].as_array().unwrap().len(), 50);
}

#[tokio::test]
async fn a_page_of_tasks_in_memory_is_bounded_by_bytes() {
    assert_pages_are_bounded("memory", &array_of(r#"{"":0}"#, MIB / 16)).await;
}

#[tokio::test]
async fn a_page_of_tasks_in_sqlite_is_bounded_by_bytes() {
    assert_pages_are_bounded("sqlite:tasks.db", &format!(r#""{}""#, "x".repeat(2 * MIB))).await;
}

/// Their trees would take 1.5 GB.
#[tokio::test]
async fn tasks_with_2_mib_of_zeros_each_are_all_kept_and_can_be_listed() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let anyone = program.caller("anyone");
    let members = format!(r#""metadata":{{"a":{}}},"#, array_of("0", 2 * MIB));
    let submit = async |_| {
        // The task before may still hold its memory.
        while anyone
            .submit_with("echo", r#"{"text":"hi"}"#, &members)
            .await
            .0
            == 429
        {}
    };
    stream::iter(0..20).for_each(submit).await;

    let mut page = Value::Null;
    wait_until(async || {
        page = anyone.get("a2a/echo/tasks").await.1;
        page["error"].is_null()
    })
    .await;

    assert_eq!(page["totalSize"], 20);
    assert_eq!(page["tasks"].as_array().unwrap().len(), 1);
    program.assert_still_serves().await;
}

#[tokio::test]
async fn answers_cannot_make_a_task_too_large_to_read() {
    let program = Program::with_limits(json!({ "inFlightBytes": 16 * MIB })).await;
    let anyone = program.caller("anyone");
    let send = async |round: usize, task_id: &Value| {
        let message = json!({
            "messageId": format!("tck-input-required-{round}"),
            "taskId": task_id,
            "role": "ROLE_USER",
            "parts": [{ "text": "more" }],
            "metadata": { "padding": "x".repeat(MIB / 2) },
        });
        reply(anyone.post(
            "a2a/tck/message:send",
            json!({ "message": message }).to_string(),
        ))
        .await
    };
    let (_, started) = send(0, &Value::Null).await;

    let mut last = (200, Value::Null);
    for round in 1..20 {
        last = send(round, &started["task"]["id"]).await;
        if last.0 != 200 {
            break;
        }
    }

    assert_eq!(last.0, 413);
    assert_has(last.1, &["with this answer", "inFlightBytes"]);
    anyone.wait_for("tck", &started, "INPUT_REQUIRED").await;
}

/// On this test's one thread both tasks end before either sender is woken.
#[tokio::test]
async fn a_sender_whose_task_is_evicted_before_the_response_is_told_that_it_has_run() {
    let gate = Arc::new(Semaphore::new(0));
    let begun = Arc::new(AtomicUsize::new(0));
    let agent = Agent::new("Gate").handler({
        let (gate, begun) = (gate.clone(), begun.clone());
        move |task: TaskContext| {
            let gate = gate.clone();
            begun.fetch_add(1, Ordering::Relaxed);
            async move {
                // With no event before its end, the run would hand the task to its sender.
                task.working("waiting").await;
                drop(gate.acquire().await);
            }
        }
    });
    let mut limits = Limits::default();
    limits.stored_items = 1;
    let server =
        serve(App::new(builder().limits(limits)).a2a(A2aProfile::new().agent(agent))).await;
    let anyone = Caller::at(server.url(), "anyone");
    let send = || anyone.send("gate", r#"{"text":"hi"}"#);
    let open_gate = async {
        wait_until(async || begun.load(Ordering::Relaxed) == 2).await;
        gate.close();
    };

    let ((_, first), (_, second), ()) = tokio::join!(send(), send(), open_gate);

    assert_has(
        json!([first, second]),
        &["COMPLETED", "has run", "storedItems"],
    );
}

/// Opens a session, and subscribes it to `count` URIs of 8 kB. Returns its id.
async fn subscribed_session(caller: &Caller, count: usize) -> String {
    let hello = r#"{"protocolVersion":"2025-03-26","capabilities":{}}"#;
    let opened = caller.rpc("initialize", hello).send().await.unwrap();
    let id = opened.headers()["mcp-session-id"]
        .to_str()
        .unwrap()
        .to_owned();

    let subscribe = |number| {
        let params = json!({ "uri": format!("notes://{number}{}", "x".repeat(8000)) });
        json!({ "jsonrpc": "2.0", "id": number, "method": "resources/subscribe", "params": params })
    };
    let requests: Vec<_> = (0..count).map(subscribe).collect();
    for batch in requests.chunks(100) {
        let request = caller.post("mcp", json!(batch).to_string());
        let (_, results) = reply(request.header("mcp-session-id", &id)).await;
        assert_eq!(results[0]["result"], json!({}), "{results}");
    }
    id
}

async fn ping(caller: &Caller, session: &str) -> u16 {
    reply(caller.rpc("ping", "{}").header("mcp-session-id", session))
        .await
        .0
}

/// Each takes 8 MB, and sessions have 32 MiB of `storedBytes`.
#[tokio::test]
async fn sessions_are_weighed_and_a_flood_of_them_ends_only_its_own() {
    let program = Program::start(with_callers(json!({}))).await;
    let ann = program.caller("ann");
    let bob = program.caller("bob");
    let of_bob = subscribed_session(&bob, 1).await;

    let mut of_ann = Vec::new();
    for _ in 0..6 {
        of_ann.push(subscribed_session(&ann, 1000).await);
    }

    assert_eq!(ping(&ann, &of_ann[0]).await, 404);
    assert_eq!(ping(&ann, &of_ann[5]).await, 200);
    assert_eq!(ping(&bob, &of_bob).await, 200);
}

#[tokio::test]
async fn a_task_that_is_larger_than_page_bytes_has_a_page_to_itself() {
    let program = Program::with_limits(json!({ "pageBytes": MIB })).await;
    let anyone = program.caller("anyone");
    let members = format!(r#""metadata":{{"a":"{}"}},"#, "x".repeat(MIB + 1));
    for _ in 0..2 {
        let (_, started) = anyone
            .submit_with("echo", r#"{"text":"hi"}"#, &members)
            .await;
        anyone.wait_for("echo", &started, "COMPLETED").await;
    }

    let (_, page) = anyone.get("a2a/echo/tasks").await;

    assert_eq!(page["totalSize"], 2);
    assert_eq!(page["tasks"].as_array().unwrap().len(), 1);
}
