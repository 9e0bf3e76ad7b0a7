//! A host whose server lets its lists expire, ends its streams, or sits behind a failing proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response};
use toolnexus::{Value, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN, call, next_message, text_of};
use super::scripted::{Received, Script, ending_stream, notification, open_stream, text};
use super::setup::{execute_text, gateway_to, host};
use crate::support::{assert_has, names, wait_until};

/// A switch that a test flips, and a script reads.
#[derive(Clone, Default)]
struct Switch(Arc<AtomicBool>);

impl Switch {
    fn set(&self, is_on: bool) {
        self.0.store(is_on, Ordering::Relaxed);
    }

    fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A server whose tool is called `old` until the switch is on, and then `new`.
fn renaming(revision: &'static str, ttl_ms: u32) -> (Script, Switch) {
    let switch = Switch::default();
    let is_new = switch.clone();
    let script =
        Script::new(revision)
            .always("tools/call", text("ok"))
            .on("tools/list", move |list| {
                let name = if is_new.is_on() { "new" } else { "old" };
                list.result(json!({ "tools": [{ "name": name }], "ttlMs": ttl_ms }))
            });
    (script, switch)
}

#[tokio::test]
async fn a_list_that_has_expired_is_read_again_and_clients_hear_of_the_change() {
    let (script, is_new) = renaming(MODERN, 500);
    let gateway = gateway_to(script.start().await.up()).await;
    let client = Client::modern(gateway.url());
    let mut notifications = client.subscribe("none://1").await;

    is_new.set(true);

    let change = next_message(&mut notifications).await;
    assert_eq!(change["method"], "notifications/tools/list_changed");
    assert_has(client.get("tools/list", json!({})).await, &["up_new"]);
}

#[tokio::test]
async fn a_list_that_is_still_fresh_is_not_read_again() {
    let (script, _) = renaming(MODERN, 3_600_000);
    let server = script.start().await;
    let gateway = gateway_to(server.up()).await;

    for client in Client::both(gateway.url()).await {
        client.get("tools/list", json!({})).await;
        client.call("up_unknown").await;
    }

    assert_eq!(server.received("tools/list").len(), 1);
}

#[tokio::test]
async fn a_list_that_cannot_be_read_again_is_kept_until_it_can() {
    let script = Script::new(MODERN).on("tools/list", |list| match list.earlier {
        1 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        earlier => {
            let name = if earlier == 0 { "old" } else { "new" };
            list.result(json!({ "tools": [{ "name": name }], "ttlMs": 1 }))
        }
    });
    let toolkit = host(script.start().await.up()).await;

    wait_until(async || {
        let names = names(&toolkit);
        assert_eq!(names.len(), 1);
        names == ["up_new"]
    })
    .await;
}

#[tokio::test]
async fn a_call_whose_headers_are_refused_is_sent_again_with_those_of_the_new_schema() {
    let script = Script::new(MODERN)
        .on("tools/list", |list| {
            let mut region = json!({ "type": "string" });
            if list.earlier > 0 {
                region["x-mcp-header"] = "Region".into();
            }
            let tool =
                json!({ "name": "t", "inputSchema": { "properties": { "region": region } } });
            list.result(json!({ "tools": [tool], "ttlMs": 3_600_000 }))
        })
        .on("tools/call", |call| match call.header("mcp-param-region") {
            Some(region) => call.result(text(region)),
            None => {
                let error = call.error(json!({ "code": -32020, "message": "header mismatch" }));
                (StatusCode::BAD_REQUEST, error).into_response()
            }
        });
    let toolkit = host(script.start().await.up()).await;

    let outcome = toolkit.execute("up_t", json!({ "region": "eu" })).await;

    assert_eq!(outcome.text(), "eu");
    let schema = || toolkit.tools()[0].spec().input_schema().to_string();
    wait_until(async || schema().contains("Region")).await;
}

#[tokio::test]
async fn a_subscription_that_the_server_ends_in_any_way_is_opened_again() {
    let endings: [fn(&Received) -> Response; 4] = [
        |listen| listen.result(json!({})),
        |listen| listen.error(json!({ "code": -32603, "message": "shutting down" })),
        |_| ending_stream(String::new()),
        |_| StatusCode::BAD_GATEWAY.into_response(),
    ];
    let try_ending = async |end: fn(&Received) -> Response| {
        let (script, is_new) = renaming(MODERN, 0);
        let server = script
            .capability("tools", json!({ "listChanged": true }))
            .on("subscriptions/listen", move |listen| {
                if listen.earlier == 0 {
                    return end(listen);
                }
                is_new.set(true);
                let change = notification("notifications/tools/list_changed", json!({}));
                open_stream(format!("data: {change}\n\n"))
            });
        let toolkit = host(server.start().await.up()).await;

        wait_until(async || names(&toolkit) == ["up_new"]).await;
    };

    futures_util::future::join_all(endings.map(try_ending)).await;
}

#[tokio::test]
async fn the_stream_for_notifications_is_reopened_with_its_last_id_after_its_delay() {
    let script = Script::new(LEGACY).on("GET", |get| match get.earlier {
        0 => ending_stream("id: e7\nretry: 1500\ndata:\n\n".into()),
        _ => open_stream(String::new()),
    });
    let server = script.start().await;
    let _toolkit = host(server.up()).await;

    let opened = server.wait_for(2, "GET").await;

    assert_eq!(opened[1].header("last-event-id"), Some("e7"));
    assert!(opened[1].at - opened[0].at >= Duration::from_millis(1500));
}

#[tokio::test]
async fn a_call_is_resumed_for_as_long_as_its_server_gives_new_ids() {
    let id_of_call = Arc::new(std::sync::OnceLock::new());
    let id = id_of_call.clone();
    let script = Script::new(LEGACY)
        .work(move |call| {
            id_of_call.set(call.message["id"].clone()).unwrap();
            ending_stream("id: 0\nretry: 10\ndata:\n\n".into())
        })
        .on("GET", move |get| match get.header("last-event-id") {
            None => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            Some(_) if (3..5).contains(&get.earlier) => StatusCode::BAD_GATEWAY.into_response(),
            Some("8") => {
                let done = json!({ "jsonrpc": "2.0", "id": id.get(), "result": text("at last") });
                ending_stream(format!("data: {done}\n\n"))
            }
            Some(last) => {
                let next = last.parse::<u8>().unwrap() + 1;
                ending_stream(format!("id: {next}\ndata:\n\n"))
            }
        });
    let toolkit = host(script.start().await.up()).await;

    assert_eq!(execute_text(&toolkit, "up_work").await, "at last");
}

#[tokio::test]
async fn a_restarted_server_that_says_it_is_not_initialized_gets_a_new_handshake() {
    let is_initialized = Switch::default();
    let (setter, getter) = (is_initialized.clone(), is_initialized.clone());
    let script = Script::new(LEGACY)
        .on("notifications/initialized", move |_| {
            setter.set(true);
            StatusCode::ACCEPTED.into_response()
        })
        .work(move |call| {
            if getter.is_on() {
                return call.result(text("ok"));
            }
            let error = json!({ "code": -32000, "message": "Bad Request: Server not initialized" });
            (StatusCode::BAD_REQUEST, call.error(error)).into_response()
        });
    let server = script.start().await;
    let toolkit = host(server.up()).await;

    is_initialized.set(false);

    assert_eq!(execute_text(&toolkit, "up_work").await, "ok");
    assert_eq!(server.received("initialize").len(), 2);
}

fn task(status: &str) -> Value {
    json!({ "taskId": "t1", "status": status, "pollIntervalMs": 400 })
}

#[tokio::test]
async fn a_task_is_polled_at_its_interval_and_outlives_a_poll_that_fails() {
    let script = Script::new(MODERN)
        .work(|call| {
            let mut created = task("working");
            created["resultType"] = "task".into();
            call.result(created)
        })
        .on("tasks/get", |get| match get.earlier {
            1 => get.result(task("working")),
            0 | 2 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            _ => {
                let mut completed = task("completed");
                completed["result"] = text("done");
                get.result(completed)
            }
        });
    let server = script.start().await;
    let gateway = gateway_to(server.up()).await;

    let result = call(gateway.url(), "up_work", json!({})).await;

    assert_eq!(text_of(&result), "done");
    assert_eq!(server.received("tasks/cancel").len(), 0);
    for polls in server.received("tasks/get").windows(2) {
        assert!(polls[1].at - polls[0].at >= Duration::from_millis(400));
    }
}

#[tokio::test]
async fn the_result_of_a_legacy_task_is_asked_for_again_when_a_proxy_ends_the_request() {
    let working = json!({ "taskId": "t1", "status": "working", "pollInterval": 20 });
    let definition = json!({ "name": "t", "execution": { "taskSupport": "required" } });
    let script = Script::new(LEGACY)
        .capability("tasks", json!({ "requests": { "tools": { "call": {} } } }))
        .tool(definition, json!({ "task": working }))
        .always("tasks/get", working)
        .on("tasks/result", |request| match request.earlier {
            0 => StatusCode::GATEWAY_TIMEOUT.into_response(),
            1 => ending_stream(String::new()),
            _ => request.result(text("done")),
        });
    let server = script.start().await;
    let toolkit = host(server.up()).await;

    assert_eq!(execute_text(&toolkit, "up_t").await, "done");
    assert_eq!(server.received("tools/call").len(), 1);
    assert_eq!(server.received("tasks/cancel").len(), 0);
}

#[tokio::test]
async fn a_server_without_tasks_is_not_asked_for_one_whatever_its_tool_says() {
    let definition = json!({ "name": "t", "execution": { "taskSupport": "required" } });
    let server = Script::new(LEGACY).tool(definition, text("done"));
    let server = server.start().await;

    execute_text(&host(server.up()).await, "up_t").await;

    assert_eq!(server.received("tools/call")[0].params().get("task"), None);
}

#[tokio::test]
async fn an_error_about_another_kind_of_session_does_not_repeat_the_call() {
    let script = Script::new(LEGACY)
        .on("initialize", |hello| {
            let greeting = json!({ "protocolVersion": LEGACY, "capabilities": { "tools": {} } });
            ([("mcp-session-id", "s1")], hello.result(greeting)).into_response()
        })
        .work(|call| {
            let error = json!({ "code": -32602, "message": "there is no browser session 7" });
            (StatusCode::BAD_REQUEST, call.error(error)).into_response()
        });
    let server = script.start().await;

    let error = execute_text(&host(server.up()).await, "up_work").await;

    assert_has(error, &["browser session 7"]);
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_call_whose_headers_are_always_refused_is_sent_only_twice() {
    let script = Script::new(MODERN).work(|call| {
        let error = call.error(json!({ "code": -32020, "message": "header mismatch" }));
        (StatusCode::BAD_REQUEST, error).into_response()
    });
    let server = script.start().await;
    let toolkit = host(server.up()).await;

    let outcome = toolkit.execute("up_work", json!({})).await;

    assert_has(outcome.text(), &["header mismatch"]);
    assert_eq!(server.received("tools/call").len(), 2);
}
