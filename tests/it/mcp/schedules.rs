//! When a host tries again, polls and gives up. Each test runs on a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse as _;
use tokio::time::{Instant, sleep};
use toolnexus::{FnTool, McpServer, Metric, SourceState, ToolSpec, Toolkit, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN};
use super::scripted::{Script, Scripted, open_stream};
use super::setup::{gateway_to, host, upstream};
use crate::support::{MINUTE, assert_has, mcp_and_a2a, serve};

const SECOND: Duration = Duration::from_secs(1);

/// Pauses the clock, and has it move on in small steps. It would otherwise jump to the timeout of
/// any request that waits for its socket.
fn run_clock_in_steps() {
    tokio::time::pause();
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(10)).await;
        }
    });
}

fn gaps_between(times: &[Instant]) -> Vec<Duration> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

fn times_of(server: &Scripted, method: &str) -> Vec<Instant> {
    let received = server.received(method);
    received.iter().map(|request| request.at).collect()
}

#[tokio::test(start_paused = true)]
async fn the_delay_before_a_restart_doubles_from_a_quarter_of_a_second_to_a_minute() {
    let failures = Arc::new(Mutex::new(Vec::new()));
    let recorded = failures.clone();
    let builder = Toolkit::builder().on_metric(move |metric| {
        if matches!(metric, Metric::Upstream(status) if status.state == SourceState::Failed) {
            recorded.lock().unwrap().push(Instant::now());
        }
    });
    let builder = builder.server(McpServer::local("up", ["no-such-program"]));
    let _toolkit = builder.build().await.unwrap();

    sleep(4 * MINUTE).await;

    let gaps = gaps_between(&failures.lock().unwrap());
    let quarters: Vec<_> = gaps.iter().map(|gap| gap.as_millis() / 250).collect();
    assert_eq!(quarters, [1, 2, 4, 8, 16, 32, 64, 128, 240, 240]);
}

/// A server whose list expires at once. Its tool is `old` in the first `changes_at` listings, and
/// then `new`.
fn expiring(changes_at: usize) -> Script {
    Script::new(MODERN).on("tools/list", move |list| {
        let name = if list.earlier < changes_at {
            "old"
        } else {
            "new"
        };
        list.result(json!({ "tools": [{ "name": name }], "ttlMs": 1 }))
    })
}

#[tokio::test]
async fn a_list_that_stays_the_same_is_polled_from_every_second_to_about_every_five_minutes() {
    let server = expiring(usize::MAX).start().await;
    let _toolkit = host(server.up()).await;
    run_clock_in_steps();

    sleep(24 * MINUTE).await;

    let gaps = gaps_between(&times_of(&server, "tools/list"));
    let expected = [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300];
    assert!(gaps.len() >= expected.len(), "{gaps:?}");
    for (gap, seconds) in gaps.iter().zip(expected) {
        // Up to a quarter is added at random, and the request itself takes some steps.
        let least = seconds * SECOND;
        assert!((least..least * 5 / 4 + SECOND).contains(gap), "{gaps:?}");
    }
}

#[tokio::test]
async fn an_expired_list_is_read_again_for_a_client_that_lists_before_the_next_poll() {
    let server = expiring(6).start().await;
    let gateway = gateway_to(server.up()).await;
    run_clock_in_steps();
    while server.received("tools/list").len() < 6 {
        sleep(SECOND).await;
    }

    // The next poll is over half a minute away.
    sleep(SECOND).await;
    tokio::time::resume();
    let listed = Client::modern(gateway.url())
        .get("tools/list", json!({}))
        .await;

    assert_has(listed, &["up_new"]);
}

#[tokio::test]
async fn the_poll_of_a_task_is_retried_for_about_a_minute_and_a_half() {
    let created = json!({ "resultType": "task", "taskId": "t1", "status": "working" });
    let script = Script::new(MODERN)
        .tool(json!({ "name": "work" }), created)
        .on("tasks/get", |_| {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        });
    let server = script.start().await;
    let toolkit = host(server.up()).await;
    run_clock_in_steps();

    let outcome = toolkit.execute("up_work", json!({})).await;

    assert_has(outcome.text(), &["503"]);
    let waited: Duration = gaps_between(&times_of(&server, "tasks/get")).iter().sum();
    assert!((85..100).contains(&waited.as_secs()), "{waited:?}");
}

#[tokio::test]
async fn progress_extends_a_call_to_ten_times_its_timeout() {
    let endless = FnTool::new(ToolSpec::new("endless", ""), async |_, cx| {
        for done in 1..u32::MAX {
            cx.progress(done, None, "");
            sleep(SECOND).await;
        }
        Ok("done")
    });
    let remote = serve(mcp_and_a2a(Toolkit::builder().tool(endless))).await;
    let toolkit = host(upstream(&remote).timeout(10 * SECOND)).await;
    run_clock_in_steps();
    let started = Instant::now();

    let outcome = toolkit.execute("up_endless", json!({})).await;

    assert_has(outcome.text(), &["timed out"]);
    assert_eq!(started.elapsed().as_secs(), 100);
}

/// Has three calls time out on a server that then does not answer `probe` either.
async fn assert_restarts_after_the_third_timeout(revision: &'static str, probe: &'static str) {
    let at_start = usize::from(revision == MODERN);
    let script = Script::new(revision)
        .work(|_| open_stream(String::new()))
        .on(probe, move |request| {
            if request.earlier == at_start {
                return open_stream(String::new());
            }
            request
                .result(json!({ "supportedVersions": [MODERN], "capabilities": { "tools": {} } }))
        });
    let server = script.start().await;
    let toolkit = host(server.up().timeout(5 * SECOND)).await;
    run_clock_in_steps();

    for connections in [1, 1, 2] {
        assert_has(
            toolkit.execute("up_work", json!({})).await.text(),
            &["timed out"],
        );
        sleep(15 * SECOND).await;

        assert_eq!(server.received("tools/list").len(), connections);
    }
}

#[tokio::test]
async fn a_legacy_server_is_restarted_if_three_calls_and_then_a_ping_time_out() {
    assert_restarts_after_the_third_timeout(LEGACY, "ping").await;
}

#[tokio::test]
async fn a_modern_server_is_restarted_if_three_calls_and_then_discovery_time_out() {
    assert_restarts_after_the_third_timeout(MODERN, "server/discover").await;
}
