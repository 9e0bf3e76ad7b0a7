//! The host, against real child processes and sockets.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Redirect;
use toolnexus::{Context, McpServer, SourceState, Toolkit, json};

use super::{call, hosting, legacy, result, text};
use crate::support::{
    FIXTURE, MOCK, assert_has, both, builder, closed_port, mock, names, serve, soon, spawn, tokens,
    until,
};

#[tokio::test]
async fn servers_of_each_kind_join_and_one_that_fails_costs_no_other() {
    let remote = serve(both(builder())).await;
    let servers = json!({
        "old": { "type": "local", "command": [MOCK] },
        "new": { "command": [FIXTURE, "--stdio"] },
        "web.site": { "type": "remote", "url": format!("{}/mcp", remote.url()) },
        "dead": { "command": [MOCK, "die"] },
        "missing": { "command": "no-such-program", "env": { "PATH": "/nowhere" } },
        "gone": { "url": closed_port() },
        "endless": { "command": [MOCK, "endless"] },
    });
    let toolkit = Toolkit::builder()
        .config(json!({ "mcpServers": servers }))
        .build()
        .await
        .unwrap();
    soon(toolkit.ready()).await;
    let said: Vec<_> = toolkit
        .status()
        .into_iter()
        .map(|status| {
            format!(
                "{} {:?}",
                status.error.or(status.protocol).unwrap(),
                status.stderr
            )
        })
        .collect();
    let expected: [&[_]; 7] = [
        &["2025-06-18"],
        &["2026-07-28"],
        &["2026-07-28"],
        &["exit status: 3", "no licence"],
        &["`no-such-program`", "/nowhere"],
        &["cannot connect"],
        &["does not end"],
    ];
    said.iter()
        .zip(expected)
        .for_each(|(said, expected)| assert_has(said, expected));
    for name in ["new_add", "web_site_add"] {
        assert_eq!(
            toolkit
                .execute(name, json!({ "a": 2, "b": 3 }))
                .await
                .text(),
            "5"
        );
    }
    toolkit.close().await;
    assert!(
        names(&toolkit).is_empty()
            && toolkit
                .status()
                .iter()
                .all(|status| status.state == SourceState::Closed)
    );
}

#[tokio::test]
async fn a_slow_server_does_not_hold_up_start_up() {
    let config = json!({ "mcpServers": { "slow": { "command": [MOCK, "sleep"] } }, "toolnexus": { "limits": { "startupWaitMs": 1 } } });
    let toolkit = soon(Toolkit::builder().config(config).server(mock(&[])).build())
        .await
        .unwrap();
    until(async || toolkit.get("up_pid").is_some()).await;
    assert_eq!(toolkit.status()[1].state, SourceState::Connecting);
    toolkit.close().await;
}

#[tokio::test]
async fn noise_on_stdout_a_full_stderr_and_an_exit_on_the_probe_are_survived() {
    for fault in ["noisy", "strict"] {
        let toolkit = hosting(mock(&[fault])).await;
        assert_eq!(text(&toolkit, "up_cancelled").await, "0", "{fault}");
        toolkit.close().await;
    }
}

#[tokio::test]
async fn a_crashed_server_is_started_again_and_its_call_is_not_replayed() {
    let toolkit = hosting(mock(&[])).await;
    let first = text(&toolkit, "up_pid").await;
    assert_has(
        text(&toolkit, "up_crash").await,
        &["the MCP server `up` failed"],
    );
    until(async || toolkit.status()[0].state == SourceState::Failed).await;
    until(async || toolkit.status()[0].state == SourceState::Connected).await;
    let second = text(&toolkit, "up_pid").await;
    assert!(
        second != first
            && second.parse::<u32>().is_ok()
            && second == text(&toolkit, "up_pid").await
    );
    toolkit.close().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn dropping_the_toolkit_ends_the_whole_process_group() {
    let toolkit = hosting(mock(&["linger"])).await;
    let pids = [
        text(&toolkit, "up_pid").await,
        text(&toolkit, "up_spawn").await,
    ];
    assert!(pids.iter().all(|pid| crate::support::is_running(pid)));
    drop(toolkit);
    until(async || !pids.iter().any(|pid| crate::support::is_running(pid))).await;
}

#[tokio::test]
async fn a_silent_call_times_out_and_is_cancelled_and_progress_extends_the_time() {
    let toolkit = hosting(mock(&[]).timeout(Duration::from_secs(1))).await;
    assert_has(text(&toolkit, "up_silent").await, &["timed out", "1s"]);
    assert_eq!(text(&toolkit, "up_cancelled").await, "1");
    let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let cx = Context::default().with_progress(move |progress| sender.send(progress.done).unwrap());
    assert_eq!(
        toolkit.execute_with("up_slow", json!({}), cx).await.text(),
        "slow but sure"
    );
    assert_eq!((reports.len(), reports.try_recv()), (8, Ok(1.0)));
    toolkit.close().await;
}

#[tokio::test]
async fn definitions_results_and_instructions_pass_through_whole() {
    let gateway = serve(both(Toolkit::builder().server(mock(&[])))).await;
    let definition = json!({
        "name": "up_rich_tool", "title": "Rich", "description": "Has it all.", "annotations": { "destructiveHint": true }, "future": [1], "_meta": { "k": 1 },
        "inputSchema": { "type": "object", "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] }, "outputSchema": { "type": "object" },
    });
    assert_eq!(
        result(legacy(gateway.url(), "tools/list", json!({}))).await["tools"][0],
        definition
    );
    let called = call(gateway.url(), "up_rich_tool", json!({})).await;
    assert_eq!(
        (
            &called["content"][0]["annotations"],
            &called["content"][1]["uri"]
        ),
        (&json!({ "priority": 1 }), &json!("x://y"))
    );
    assert_eq!(
        (&called["structuredContent"], &called["_meta"]["k"]),
        (&json!({ "n": 2 }), &json!(1))
    );
    assert_eq!(
        text(gateway.service().toolkit(), "up_rich_tool").await,
        r#"{"n":2}"#
    );
    assert_eq!(
        result(legacy(gateway.url(), "initialize", json!({}))).await["instructions"],
        "# up\n\nBe gentle."
    );
    gateway.stop().await;
}

#[tokio::test]
async fn a_header_is_expanded_for_each_call_and_hidden_in_errors() {
    let (folder, remote) = (
        tempfile::tempdir().unwrap(),
        serve(both(builder()).authenticate(tokens())).await,
    );
    let file = crate::support::write(folder.path(), "token", "ann-token");
    let header = format!("Bearer {{file:{}}}", file.display());
    let toolkit = hosting(
        McpServer::remote("up", format!("{}/mcp", remote.url())).header("Authorization", &header),
    )
    .await;
    assert_eq!(text(&toolkit, "up_whoami").await, "ann");
    std::fs::write(&file, "bob-token").unwrap();
    assert_eq!(text(&toolkit, "up_whoami").await, "bob");

    let echo = async |headers: HeaderMap| {
        (
            axum::http::StatusCode::FORBIDDEN,
            format!("bad {:?}", headers["authorization"]),
        )
    };
    let toolkit = hosting(
        McpServer::remote("up", spawn(axum::Router::new().fallback(echo)).await)
            .header("Authorization", &header),
    )
    .await;
    assert_has(
        toolkit.status()[0].error.as_ref().unwrap(),
        &["HTTP 403", "Bearer ***"],
    );
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let target = serve(both(builder())).await;
    let to = format!("{}/mcp", target.url());
    let toolkit = hosting(McpServer::remote(
        "up",
        spawn(axum::Router::new().fallback(async move || Redirect::temporary(&to))).await,
    ))
    .await;
    assert_has(
        toolkit.status()[0].error.as_ref().unwrap(),
        &["HTTP 307", "not followed"],
    );
}
