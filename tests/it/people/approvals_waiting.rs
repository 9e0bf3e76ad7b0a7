//! What a requester sees while a call waits for an approver, and how the call then goes on.

use axum::{Json, Router};
use futures_util::{StreamExt as _, TryStreamExt as _};
use toolnexus::a2a::{StreamEvent, TaskState};
use toolnexus::serving::ApprovalWebhook;
use toolnexus::{Message, Value, json};

use super::approvals::{by_manager, one_and_two};
use super::gateway::{Gateway, command, config, folder_with, text};
use crate::a2a::task;
use crate::support::{
    MOCK, assert_has, builder, closed_port, http, mcp_and_a2a, run, spawn, tokens, wait_until,
    with_timeout, write,
};

async fn gateway() -> Gateway {
    Gateway::start(by_manager(&["add"], json!({}))).await
}

#[tokio::test]
async fn an_mcp_task_is_working_and_says_who_must_approve() {
    let gateway = gateway().await;
    let ann = gateway.person("ann").with_tasks();
    let started = ann.call("add", one_and_two()).await;
    gateway.person("mike").next_approval().await;

    let params = json!({ "taskId": started["taskId"] });
    let task = ann.request("tasks/get", params).await;

    assert_eq!(task["status"], "working");
    assert_has(&task["statusMessage"], &["the role `manager`"]);
}

#[tokio::test]
async fn an_a2a_stream_ends_where_the_approval_is_needed() {
    let gateway = gateway().await;
    let bridge = gateway.person("ann").agent("tools").await;
    let call = Message::user(json!({ "tool": "add", "arguments": one_and_two() }));

    let stream = bridge.stream(call).await.unwrap();
    let events: Vec<_> = with_timeout(stream.try_collect()).await.unwrap();

    let state = match events.last().unwrap() {
        StreamEvent::StatusUpdate(update) => update.status.state,
        StreamEvent::Task(task) => task.state(),
        other => panic!("{other:?}"),
    };
    assert_eq!(state, TaskState::AuthRequired);
}

#[tokio::test]
async fn the_command_chat_cannot_wait_for_an_approver() {
    let complete = async |Json(request): Json<Value>| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let function = json!({ "name": "add", "arguments": one_and_two().to_string() });
        let message = match last["role"].as_str() {
            Some("tool") => json!({ "content": last["content"] }),
            _ => json!({ "tool_calls": [{ "id": "1", "function": function }] }),
        };
        Json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
    };
    let model = json!({ "baseUrl": spawn(Router::new().fallback(complete)).await, "model": "m" });
    let folder = folder_with(&by_manager(
        &["add"],
        json!({ "toolnexus": { "llm": model } }),
    ));

    let mut chat = command(&folder, &["chat", "--once", "Add.", "--caller", "ann"]);
    let ended = run(&mut chat, "yes\n").await;

    assert_has(
        ended.stdout + &ended.stderr,
        &["nobody was asked", "manager"],
    );
}

#[tokio::test]
async fn the_second_rule_asks_only_once_the_first_has_its_approval() {
    let rules = json!([
        { "tools": ["add"], "by": { "roles": ["manager"] } },
        { "tools": ["add"], "by": { "callers": ["bob"] } },
    ]);
    let settings = json!({ "toolnexus": { "approval": { "rules": rules } } });
    let gateway = Gateway::start(config(settings)).await;
    let [ann, bob, mike] = ["ann", "bob", "mike"].map(|name| gateway.person(name));

    ann.with_tasks().call("add", one_and_two()).await;
    mike.next_approval().await;
    assert!(bob.approvals().await.is_empty());

    mike.approve_next().await;
    bob.next_approval().await;
}

#[tokio::test]
async fn a_held_call_that_is_sent_again_asks_for_a_second_approval() {
    let gateway = gateway().await;
    let meta = json!({ "progressToken": 7 });
    let params = json!({ "name": "add", "arguments": one_and_two(), "_meta": meta });

    for _ in 0..2 {
        let mut messages = gateway
            .person("ann")
            .messages("tools/call", params.clone())
            .await;
        with_timeout(messages.next()).await.unwrap();
    }

    wait_until(async || gateway.person("mike").approvals().await.len() == 2).await;
}

#[tokio::test]
async fn an_approved_call_runs_in_its_requesters_session_on_the_replica_of_the_decision() {
    let more = json!({
        "mcpServers": { "up": { "command": [MOCK, "defined", "tools.json"], "perCaller": true } },
        "toolnexus": { "store": "sqlite:tasks.db" },
    });
    let folder = folder_with(&by_manager(&["up_put"], more));
    let tools = json!({ "tools": [{ "name": "get" }, { "name": "put" }] });
    write(folder.path(), "tools.json", tools.to_string());
    let first = Gateway::start_in(folder, &[]).await;
    let second = first.replica().await;
    let pid_in = |result: String| result.parse::<Value>().unwrap()["pid"].as_u64().unwrap();
    let ann = first.person("ann").with_tasks();

    let started = ann.call("up_put", json!({})).await;
    second.person("mike").approve_next().await;

    let pid = pid_in(ann.result_of(&started).await);
    assert_eq!(pid, pid_in(second.person("ann").text("up_get").await));
    assert_ne!(pid, pid_in(first.person("ann").text("up_get").await));
}

#[tokio::test]
async fn a_forwarded_token_makes_its_owner_the_requester_at_an_inner_gateway() {
    let inner = gateway().await;
    let url = format!("{}/mcp", inner.url);
    let entry = json!({ "url": url, "perCaller": true, "forwardHeaders": ["Authorization"] });
    let outer = Gateway::start(config(json!({ "mcpServers": { "in": entry } }))).await;
    let mike = outer.person("mike");

    let decide = async {
        let approval = inner.person("mia").next_approval().await;
        let own_yes = inner
            .person("mike")
            .decide(&approval, json!({ "ok": true }))
            .await;
        inner.person("mia").approve_next().await;
        own_yes
    };
    let (result, own_yes) = tokio::join!(mike.call("in_add", one_and_two()), decide);

    assert_eq!(own_yes, 403);
    assert_eq!(text(&result), "3");
}

#[tokio::test]
async fn a_rule_with_approvers_or_a_webhook_gives_a_router_of_your_own_the_approvals() {
    let rule = json!({ "tools": ["add"], "by": { "callers": ["bob"] } });
    let with_rule = builder().config(json!({ "toolnexus": { "approval": { "rules": [rule] } } }));
    let webhook = ApprovalWebhook::new(closed_port());

    for app in [
        mcp_and_a2a(with_rule),
        mcp_and_a2a(builder()).approval_webhook(webhook),
    ] {
        let url = spawn(app.authenticate(tokens()).router().await.unwrap()).await;

        let request = http().get(format!("{url}/approvals"));
        let response = request.bearer_auth("ann-token").send().await.unwrap();

        assert_eq!(response.status(), 200);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_call_that_an_override_marks_as_idempotent_is_made_again_after_a_crash() {
    let overrides = json!({ "up_put": { "hints": { "idempotent": true } } });
    let more = json!({
        "mcpServers": { "up": { "command": [MOCK, "defined", "tools.json"] } },
        "toolnexus": { "store": "sqlite:tasks.db", "overrides": overrides },
    });
    let folder = folder_with(&by_manager(&["up_put"], more));
    write(folder.path(), "tools.json", r#"{"tools":[{"name":"put"}]}"#);
    let gateway = Gateway::start_in(folder.clone(), &[]).await;
    let ann = gateway.person("ann").with_tasks();
    let script = "if [ -e started ]; then echo again; else touch started; sleep 30; fi";

    let started = ann.call("up_put", json!({ "script": script })).await;
    gateway.person("mike").approve_next().await;
    wait_until(async || folder.path().join("started").exists()).await;
    let _gateway = gateway.crash_and_restart().await;

    assert_has(ann.result_of(&started).await, &["again"]);
}

#[tokio::test]
async fn a_held_call_is_audited_as_suspended_with_the_id_of_its_approval() {
    let gateway = gateway().await;
    let [ann, mike] = ["ann", "mike"].map(|name| gateway.person(name));

    let (_, approval) = tokio::join!(ann.call("add", one_and_two()), mike.approve_next());

    gateway.logged(&[r#""tool":"add","outcome":"done""#]).await;
    assert_eq!(gateway.count_logged(r#""outcome":"suspended""#), 2);
    gateway
        .logged(&["suspended", approval["id"].as_str().unwrap()])
        .await;
}

#[tokio::test]
async fn the_log_of_a_declined_call_and_of_its_task_lacks_the_arguments() {
    let gateway = gateway().await;
    let mike = gateway.person("mike");
    let bridge = gateway.person("ann").agent("tools").await;
    let call = json!({ "tool": "add", "arguments": { "a": "private}?" } });
    let id = task(bridge.send(Message::user(call)).await).id;

    let refusal = json!({ "ok": false, "reason": "too much" });
    mike.decide(&mike.next_approval().await, refusal).await;

    let cause = "declined: Allow `add` with …? (by mike: too much)";
    gateway
        .logged(&["INFO", "the call of `add` failed", cause])
        .await;
    gateway.logged(&[&format!("the task {id}"), cause]).await;
    assert_eq!(gateway.count_logged("private"), 0);
    assert_has(bridge.task(&id).await.unwrap().status.text(), &["private"]);
}

#[tokio::test]
async fn the_log_of_an_expired_call_lacks_the_arguments_however_long_they_are() {
    let rule = json!({ "tools": ["add"], "by": { "roles": ["manager"] }, "withinMs": 1 });
    let settings = json!({ "toolnexus": { "approval": { "rules": [rule] } } });
    let gateway = Gateway::start(config(settings)).await;

    let arguments = json!({ "a": "private".repeat(1000) });
    gateway.person("ann").call("add", arguments).await;

    gateway
        .logged(&["expired with no answer: Allow `add` with …"])
        .await;
    assert_eq!(gateway.count_logged("private"), 0);
}
