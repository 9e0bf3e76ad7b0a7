//! Servers that start at their first call and stop when idle, and those that are down.

use futures_util::future::join_all;
use toolnexus::{Caller, Context, Rule, SourceState, Value, json};

use super::lock::{locked, poison};
use super::site::{Site, get, open, reload, seen, state, text, with};
use crate::mcp::{call, everything, modern, text_of};
use crate::support::{
    MINUTE, MOCK, assert_has, mcp_and_a2a, names, reply, serve, skip_time, suspended, tokens,
    wait_until,
};

async fn lazy_site(more: Value) -> Site {
    let site = Site::with(with(json!({ "lazy": true }), more), locked());
    site.lock().await;
    site
}

#[tokio::test]
async fn a_lazy_server_is_listed_without_a_start_and_started_once_by_its_first_calls() {
    let site = lazy_site(json!({})).await;
    let toolkit = site.toolkit().await;

    assert_eq!(names(&toolkit), ["up_get", "up_put"]);
    assert_eq!(
        toolkit.get("up_get").unwrap().spec().input_schema(),
        &get()["inputSchema"]
    );
    assert!(toolkit.read_resource("any://thing").await.is_err());
    assert_eq!(state(&toolkit), SourceState::Idle);
    assert!(site.events().is_empty());

    join_all([(); 3].map(|()| seen(&toolkit, "up_put", json!({})))).await;

    assert_eq!(site.events(), ["start", "put", "put", "put"]);
    assert_eq!(state(&toolkit), SourceState::Connected);
}

#[tokio::test]
async fn an_idle_server_stops_keeps_its_tools_and_starts_again() {
    for entry in [
        json!({ "lazy": true, "idleMs": 100 }),
        json!({ "lazy": false, "idleMs": 100 }),
    ] {
        let site = lazy_site(entry).await;
        let toolkit = site.toolkit().await;
        let first = seen(&toolkit, "up_put", json!({})).await["pid"].clone();

        wait_until(async || state(&toolkit) == SourceState::Idle).await;

        #[cfg(target_os = "linux")]
        assert!(!crate::support::is_running(&first.to_string()));
        assert_eq!(names(&toolkit), ["up_get", "up_put"]);
        assert_ne!(seen(&toolkit, "up_put", json!({})).await["pid"], first);
    }
}

#[tokio::test]
async fn no_call_is_lost_around_a_stop() {
    let site = lazy_site(json!({ "idleMs": 1 })).await;
    let toolkit = site.toolkit().await;

    // The server is checked for use every 100 ms, so these calls fall before, on and after a stop.
    for pause in (90..115).step_by(2) {
        seen(&toolkit, "up_put", json!({})).await;
        tokio::time::sleep(std::time::Duration::from_millis(pause)).await;
    }

    assert_eq!(site.events().iter().filter(|it| *it == "put").count(), 13);
}

#[tokio::test]
async fn a_slow_call_and_an_open_question_keep_the_server_running() {
    let site = Site::with(
        json!({ "command": [MOCK], "lazy": true, "idleMs": 50 }),
        json!({}),
    );
    let toolkit = site.builder().attended().build().await.unwrap();

    assert_eq!(text(&toolkit, "up_slow", json!({})).await, "slow but sure");

    let mut suspension = suspended(toolkit.execute("up_ask", json!({})).await);
    tokio::time::sleep(std::time::Duration::from_millis(400)).await;
    let answer = suspension.request().reply(json!({ "colour": "red" }));
    suspension.answer(answer).unwrap();
    let cx = Context::default().resuming(suspension);
    assert_has(
        toolkit.execute_with("up_ask", json!({}), cx).await.text(),
        &["red"],
    );
}

#[tokio::test]
async fn the_call_that_starts_a_changed_server_is_not_sent() {
    let site = lazy_site(json!({})).await;
    let toolkit = site.toolkit().await;
    poison(&site);

    assert_has(
        text(&toolkit, "up_get", json!({})).await,
        &["`up_get` is withheld"],
    );

    assert_eq!(site.events(), ["start"]);
    assert_eq!(names(&toolkit), ["up_put"]);
}

#[tokio::test]
async fn check_starts_a_lazy_server_to_compare_it() {
    let site = lazy_site(json!({})).await;
    poison(&site);

    assert_eq!(site.check_offline().await.status, 0);
    assert_eq!(site.check().await.status, 1);
}

#[tokio::test]
async fn a_server_that_is_not_running_is_listed_from_a_new_lock_file() {
    for entry in [json!({}), json!({ "perCaller": true })] {
        let site = lazy_site(entry).await;
        let toolkit = site.toolkit().await;

        site.define(json!([open("new")]));
        site.lock().await;
        reload(&toolkit).await;

        wait_until(async || names(&toolkit) == ["up_new"]).await;
        assert!(site.events().is_empty());
    }
}

#[tokio::test]
async fn without_a_lock_file_it_starts_once_to_list_its_tools() {
    let site = Site::with(json!({ "lazy": true }), json!({}));
    let toolkit = site.toolkit().await;

    wait_until(async || state(&toolkit) == SourceState::Idle).await;

    assert_has(
        &toolkit.status()[0].warnings[0],
        &["starts once to list its tools"],
    );
    seen(&toolkit, "up_put", json!({})).await;
    assert_eq!(site.events(), ["start", "start", "put"]);
}

#[tokio::test]
async fn each_caller_starts_their_own_process_of_a_lazy_server() {
    let site = lazy_site(json!({ "perCaller": true })).await;
    let toolkit = site.toolkit().await;
    assert!(site.events().is_empty());

    for name in ["ann", "bob"] {
        let cx = Context::default().with_caller(Caller::named(name));
        assert!(
            !toolkit
                .execute_with("up_put", json!({}), cx)
                .await
                .is_error()
        );
    }

    assert_eq!(site.events(), ["start", "put", "start", "put"]);
}

#[tokio::test]
async fn a_lazy_server_that_has_crashed_is_started_by_the_next_call() {
    let site = lazy_site(json!({})).await;
    let toolkit = site.toolkit().await;

    let crash = text(&toolkit, "up_put", json!({ "script": "kill -9 $PPID" })).await;

    assert_has(crash, &["the MCP server `up` failed"]);
    seen(&toolkit, "up_put", json!({})).await;
    assert_eq!(site.events(), ["start", "put", "start", "put"]);
}

#[tokio::test]
async fn a_lazy_server_that_cannot_start_says_why_and_is_tried_at_each_call() {
    let site = lazy_site(json!({})).await;
    let toolkit = site.toolkit().await;
    site.write("tools.json", "no JSON");

    assert_has(
        text(&toolkit, "up_put", json!({})).await,
        &["`up` failed: it ended"],
    );
    assert_eq!(names(&toolkit), ["up_get", "up_put"]);

    site.define(json!([get(), open("put")]));
    seen(&toolkit, "up_put", json!({})).await;
}

#[tokio::test]
async fn a_call_of_a_tool_whose_server_is_down_says_so_to_whoever_may_use_it() {
    let renamed = json!({ "overrides": { "up_get": { "name": "customer" } } });
    let site = Site::with(json!({ "command": ["no-such-program"] }), renamed);
    let open = serve(mcp_and_a2a(site.builder())).await;

    for name in ["up_put", "customer"] {
        let result = call(open.url(), name, json!({})).await;
        assert_eq!(result["isError"], true);
        assert_has(
            text_of(&result),
            &["the MCP server `up` is down", "was not found"],
        );
    }
    assert_has(
        text(open.service().toolkit(), "other", json!({})).await,
        &["unknown tool"],
    );

    let app = mcp_and_a2a(site.builder()).authenticate(tokens());
    let closed = serve(app.allow(Rule::callers(["bob"]).tools(["other"]))).await;
    let request = modern(closed.url(), "tools/call", json!({ "name": "up_put" }));
    assert_has(
        reply(request.bearer_auth("bob-token")).await.1,
        &["unknown tool `up_put`"],
    );
}

#[tokio::test]
async fn a_source_with_no_prefix_that_is_down_is_named_as_a_possible_cause() {
    let site = Site::with(
        json!({ "command": ["no-such-program"], "prefix": false }),
        json!({}),
    );

    let error = text(&site.toolkit().await, "put", json!({})).await;

    assert_has(
        error,
        &["no tool `put` at present, and the MCP server `up` is down"],
    );
}

#[tokio::test]
async fn a_withheld_tool_comes_back_once_its_server_has_undone_the_change() {
    let site = lazy_site(json!({ "idleMs": 100 })).await;
    let toolkit = site.toolkit().await;
    let arguments = json!({ "org": "a", "id": 1 });
    poison(&site);
    assert_has(
        text(&toolkit, "up_get", arguments.clone()).await,
        &["is withheld"],
    );
    wait_until(async || state(&toolkit) == SourceState::Idle).await;

    site.define(json!([get(), open("put")]));

    assert_eq!(
        seen(&toolkit, "up_get", arguments.clone()).await["arguments"],
        arguments
    );
}

#[tokio::test]
async fn a_lazy_server_with_no_tools_is_started_to_list_what_else_it_has() {
    let site = Site::with(json!({ "lazy": true }), locked());
    site.define(json!([]));
    site.lock().await;

    let _toolkit = site.toolkit().await;

    assert_eq!(site.events(), ["start"]);
}

#[tokio::test]
async fn an_idle_time_that_seems_meant_as_seconds_gets_a_warning() {
    let checked = Site::with(json!({ "idleMs": 60 }), json!({}))
        .check_offline()
        .await;

    assert_has(checked.problems, &["`idleMs` is 60 milliseconds"]);
}

#[tokio::test]
async fn listing_the_tools_of_a_server_with_a_process_for_each_caller_starts_none() {
    let site = Site::with(json!({ "perCaller": true }), json!({}));
    let server = serve(mcp_and_a2a(site.builder()).authenticate(tokens())).await;

    for token in ["ann-token", "bob-token"] {
        let list = modern(server.url(), "tools/list", json!({}));
        assert_has(reply(list.bearer_auth(token)).await.1, &["up_get"]);
    }

    assert_eq!(site.events(), ["start"]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_start_of_a_lazy_server_does_not_count_against_the_timeout_of_its_call() {
    let site = lazy_site(json!({})).await;
    // The test is about time, so the server must really be slow.
    let slow_start = json!(["sh", "-c", r#"sleep 3; exec "$0" defined tools.json"#, MOCK]);
    let entry = json!({ "command": slow_start, "cwd": site.path, "lazy": true, "timeout": "2s" });
    site.configure(entry, locked());
    let toolkit = site.toolkit().await;
    assert_eq!(state(&toolkit), SourceState::Idle);

    seen(&toolkit, "up_put", json!({})).await;
}

#[tokio::test]
async fn the_prompts_and_resources_of_a_lazy_server_appear_once_it_has_run() {
    let server = serve(mcp_and_a2a(everything())).await;
    let entry = json!({ "url": format!("{}/mcp", server.url()), "lazy": true, "prefix": "crm" });
    let site = Site::new();
    let config = json!({ "mcpServers": { "up": entry }, "toolnexus": locked() });
    site.write("mcp.json", config);
    site.lock().await;
    let toolkit = site.toolkit().await;
    assert!(toolkit.prompts().is_empty() && toolkit.resources().is_empty());

    assert_eq!(
        text(&toolkit, "crm_add", json!({ "a": 1, "b": 2 })).await,
        "3"
    );

    assert_eq!(toolkit.prompts()[0]["name"], "crm_review");
    assert!(!toolkit.resources().is_empty());
}

#[tokio::test]
async fn by_default_a_lazy_server_stops_after_15_idle_minutes() {
    let site = lazy_site(json!({})).await;
    let toolkit = site.toolkit().await;
    seen(&toolkit, "up_put", json!({})).await;

    skip_time(14 * MINUTE).await;
    seen(&toolkit, "up_put", json!({})).await;
    assert_eq!(site.events(), ["start", "put", "put"]);

    skip_time(15 * MINUTE).await;
    wait_until(async || state(&toolkit) == SourceState::Idle).await;
}

#[tokio::test(start_paused = true)]
async fn by_default_a_start_may_take_30_seconds_or_the_timeout_if_that_is_longer() {
    for (timeout, expected) in [("20s", "30s"), ("45s", "45s")] {
        let entry = json!({ "command": [MOCK, "sleep"], "timeout": timeout });
        let toolkit = Site::with(entry, json!({}))
            .builder()
            .build()
            .await
            .unwrap();

        toolkit.ready().await;

        assert_has(toolkit.status()[0].error.as_ref().unwrap(), &[expected]);
    }
}
