//! Approvals across a crash, replicas and a chain of programs, and the webhook that announces them.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::Child;
#[cfg(unix)]
use toolnexus::a2a::{Message, TaskState};
use toolnexus::{Value, json};

use super::approvals::{by_manager, one_and_two};
use super::gateway::{Gateway, command, config, text};
#[cfg(unix)]
use crate::a2a::task;
use crate::stores::create_postgres;
use crate::support::{assert_has, spawn, wait_until, with_timeout};

const SQLITE: &str = "sqlite:tasks.db";

async fn gateway_on(store: &str) -> Gateway {
    Gateway::start(by_manager(
        &["add"],
        json!({ "mcpServer": { "name": "peer" }, "toolnexus": { "store": store } }),
    ))
    .await
}

async fn an_approval_outlives_a_crash(store: &str) {
    let gateway = gateway_on(store).await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;
    let before = gateway.person("mike").next_approval().await;

    let gateway = gateway.crash_and_restart().await;

    assert_eq!(gateway.person("mike").approve_next().await, before);
    assert_eq!(ann.result_of(&started).await, "3");
}

async fn one_of_two_decisions_on_two_replicas_counts(store: &str) {
    let first = gateway_on(store).await;
    let second = first.replica().await;
    let ann = first.person("ann");
    let mike = first.person("mike");
    let mia = second.person("mia");

    let decide = async {
        let approval = mia.next_approval().await;
        tokio::join!(
            mike.decide(&approval, json!({ "ok": false })),
            mia.decide(&approval, json!({ "ok": true }))
        )
    };
    let (held_call, statuses) = tokio::join!(ann.call("add", one_and_two()), decide);

    match statuses {
        (409, 200) => assert_eq!(text(&held_call), "3"),
        (200, 409) => assert_has(text(&held_call), &["declined"]),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn on_sqlite_an_approval_outlives_a_crash() {
    an_approval_outlives_a_crash(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/postgres"]
async fn on_postgres_an_approval_outlives_a_crash() {
    an_approval_outlives_a_crash(&create_postgres("approval_crash").await).await;
}

#[tokio::test]
async fn on_sqlite_one_of_two_decisions_on_two_replicas_counts() {
    one_of_two_decisions_on_two_replicas_counts(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/postgres"]
async fn on_postgres_one_of_two_decisions_on_two_replicas_counts() {
    one_of_two_decisions_on_two_replicas_counts(&create_postgres("approval_replicas").await).await;
}

/// The tools of the outer gateway that call the inner one's `add`, with their arguments.
fn ways_to_add() -> [(&'static str, Value); 2] {
    let as_task = json!({ "task": one_and_two().to_string() });
    [("in_add", one_and_two()), ("peer_add", as_task)]
}

/// A gateway in front of `inner`, as Bob. It has its tools as `in_*`, and over A2A as `peer_*`.
/// Its agent `boss` has a model that calls `peer_add` and repeats the result.
async fn gateway_in_front_of(inner: &Gateway) -> Gateway {
    let complete = async |Json(request): Json<Value>| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let [_, (name, arguments)] = ways_to_add();
        let call =
            json!({ "id": "1", "function": { "name": name, "arguments": arguments.to_string() } });
        let message = match last["role"].as_str() {
            Some("tool") => json!({ "content": last["content"] }),
            _ => json!({ "tool_calls": [call] }),
        };
        Json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
    };
    let model = json!({ "baseUrl": spawn(Router::new().fallback(complete)).await, "model": "m" });
    let headers = json!({ "Authorization": "Bearer bob-token" });
    Gateway::start(config(json!({
        "mcpServers": { "in": { "url": format!("{}/mcp", inner.url), "headers": headers } },
        "agents": { "peer": { "card": format!("{}/a2a/tools", inner.url), "headers": headers } },
        "a2a": { "name": "boss" },
        "toolnexus": { "store": SQLITE, "llm": model },
    })))
    .await
}

#[tokio::test]
async fn an_approval_in_an_inner_program_holds_the_outer_call() {
    let inner = gateway_on(SQLITE).await;
    let outer = gateway_in_front_of(&inner).await;
    let ann = outer.person("ann");
    let mike = inner.person("mike");

    for (tool, arguments) in ways_to_add() {
        let (result, approval) = tokio::join!(ann.call(tool, arguments), mike.approve_next());

        assert_eq!(text(&result), "3", "{tool}");
        assert_eq!(approval["requester"], "bob");
    }
}

#[tokio::test]
async fn a_chain_goes_on_after_both_programs_have_crashed() {
    for (tool, arguments) in ways_to_add() {
        let inner = gateway_on(SQLITE).await;
        let outer = gateway_in_front_of(&inner).await;
        let ann = outer.person("ann").with_tasks();
        let started = ann.call(tool, arguments).await;
        let params = json!({ "taskId": started["taskId"] });
        wait_until(async || {
            let task = ann.request("tasks/get", params.clone()).await;
            task.to_string().contains("at another server")
        })
        .await;
        // The outer program's managers have no say.
        assert!(outer.person("mike").approvals().await.is_empty());

        let inner = inner.crash_and_restart().await;
        let _outer = outer.crash_and_restart().await;
        inner.person("mike").approve_next().await;

        assert_eq!(ann.result_of(&started).await, "3", "{tool}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_crash_in_the_middle_of_a_poll_neither_fails_the_call_nor_makes_it_again() {
    for (tool, arguments) in ways_to_add() {
        let inner = gateway_on(SQLITE).await;
        let mut outer = gateway_in_front_of(&inner).await;
        let ann = outer.person("ann").with_tasks();
        let started = ann.call(tool, arguments).await;
        let is_waiting = async || {
            let task = ann
                .request("tasks/get", json!({ "taskId": started["taskId"] }))
                .await;
            task.to_string().contains("at another server")
        };
        wait_until(async || is_waiting().await).await;

        // The next poll gets no answer while the inner program is stopped.
        inner.signal("STOP").await;
        wait_until(async || !is_waiting().await).await;
        outer.crash().await;
        inner.signal("CONT").await;
        let _outer = outer.restart().await;
        inner.person("mike").approve_next().await;

        assert_eq!(ann.result_of(&started).await, "3", "{tool}");
        assert!(inner.person("mike").approvals().await.is_empty(), "{tool}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_models_call_goes_on_after_a_crash_in_the_middle_of_a_poll() {
    let inner = gateway_on(SQLITE).await;
    let mut outer = gateway_in_front_of(&inner).await;
    let boss = outer.person("ann").agent("boss").await;
    let id = task(boss.send(Message::user("add")).await).id;
    let state = async || boss.task(&id).await.unwrap().state();

    inner.signal("STOP").await;
    wait_until(async || state().await == TaskState::Working).await;
    outer.crash().await;
    inner.signal("CONT").await;
    let _outer = outer.restart().await;
    inner.person("mike").approve_next().await;

    wait_until(async || state().await.is_final()).await;
    assert_eq!(boss.task(&id).await.unwrap().text(), "3");
}

#[tokio::test]
async fn a_webhook_is_told_of_an_approval_until_it_accepts() {
    let posts = Arc::new(Mutex::new(Vec::new()));
    let received = posts.clone();
    let receive = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["x-key"], "k");
        let mut posts = received.lock().unwrap();
        posts.push(body);
        if posts.len() == 1 {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::OK
        }
    };
    let url = spawn(Router::new().fallback(receive)).await;
    let webhook = json!({ "url": url, "headers": { "X-Key": "k" } });
    let settings = json!({ "toolnexus": { "approval": { "webhook": webhook }, "store": SQLITE } });
    let gateway = Gateway::start(by_manager(&["add"], settings)).await;

    gateway
        .person("ann")
        .with_tasks()
        .call("add", one_and_two())
        .await;

    wait_until(async || posts.lock().unwrap().len() == 2).await;
    let mut expected = gateway.person("mike").next_approval().await;
    expected["approvers"] = json!({ "roles": ["manager"] });
    expected["url"] = format!(
        "{}/approvals/{}",
        gateway.url,
        expected["id"].as_str().unwrap()
    )
    .into();
    assert_eq!(*posts.lock().unwrap(), [expected.clone(), expected]);
}

/// Starts the program on stdio for Ann, on the database of `gateway`, and has her call `add`.
async fn call_on_stdio(gateway: &Gateway) -> Child {
    let arguments = ["--stdio", "--config", "mcp.json", "--caller", "ann"];
    let mut child = command(&gateway.folder, &arguments).spawn().unwrap();
    let params = json!({ "name": "add", "arguments": one_and_two() });
    send_to(
        &mut child,
        json!({ "id": 1, "method": "tools/call", "params": params }),
    )
    .await;
    child
}

async fn send_to(child: &mut Child, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let line = format!("{message}\n");
    let stdin = child.stdin.as_mut().unwrap();
    stdin.write_all(line.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn a_gateway_on_the_same_database_takes_the_decision_for_a_call_on_stdio() {
    let gateway = gateway_on(SQLITE).await;
    let mut child = call_on_stdio(&gateway).await;

    gateway.person("mike").approve_next().await;

    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let response = loop {
        let line = with_timeout(lines.next_line()).await.unwrap().unwrap();
        let message: Value = line.parse().unwrap();
        if message["id"] == 1 {
            break message;
        }
    };
    assert_eq!(text(&response["result"]), "3");
}

#[tokio::test]
async fn a_client_that_cancels_a_held_call_cancels_its_approval() {
    let gateway = gateway_on(SQLITE).await;
    let mike = gateway.person("mike");
    let mut child = call_on_stdio(&gateway).await;
    let approval = mike.next_approval().await;

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    send_to(&mut child, cancel).await;

    wait_until(async || mike.approvals().await.is_empty()).await;
    // It is 410 until the other process has deleted the approval.
    let status = mike.decide(&approval, json!({ "ok": true })).await;
    assert!([404, 410].contains(&status), "{status}");
}
