//! The host, against real child processes and sockets.

use std::path::Path;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::{Json, Router};
use tokio::sync::mpsc::unbounded_channel;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    Context, FnTool, McpServer, ModelClient, Server, SourceState, SourceStatus, ToolSpec, Toolkit,
    Value, json,
};

use super::requests::{call, legacy, result};
use super::scripted::{Script, text};
use super::setup::{execute_text, gateway_to, host, upstream};
use crate::support::{
    FIXTURE, MOCK, assert_has, builder, closed_port, mcp_and_a2a, mock, names, program, run, serve,
    spawn, tokens, wait_until, with_timeout, write,
};

/// Hosts three servers that work, of which one is `remote`, and four that fail.
async fn host_working_and_failing_servers(remote: &Server) -> Toolkit {
    let config = json!({
        "mcpServers": {
            "old": { "type": "local", "command": [MOCK] },
            "new": { "command": [FIXTURE, "--stdio"] },
            "web.site": { "type": "remote", "url": format!("{}/mcp", remote.url()) },
            "dead": { "command": [MOCK, "die"] },
            "missing": { "command": "no-such-program", "env": { "PATH": "/nowhere" } },
            "gone": { "url": closed_port() },
            "endless": { "command": [MOCK, "endless"] },
        },
    });
    let toolkit = Toolkit::builder().config(config).build().await.unwrap();
    with_timeout(toolkit.ready()).await;
    toolkit
}

fn status_of(toolkit: &Toolkit, server: &str) -> SourceStatus {
    let mut statuses = toolkit.status().into_iter();
    statuses.find(|status| status.name == server).unwrap()
}

fn error_of(toolkit: &Toolkit, server: &str) -> String {
    status_of(toolkit, server).error.expect("an error")
}

#[tokio::test]
async fn servers_of_each_kind_join_although_others_fail() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let toolkit = host_working_and_failing_servers(&remote).await;

    for (server, revision) in [
        ("old", "2025-06-18"),
        ("new", "2026-07-28"),
        ("web.site", "2026-07-28"),
    ] {
        let status = status_of(&toolkit, server);
        assert_eq!(status.error, None, "{server}");
        assert_has(status.protocol.unwrap(), &[revision]);
    }
    for tool in ["new_add", "web_site_add"] {
        let sum = toolkit.execute(tool, json!({ "a": 2, "b": 3 })).await;
        assert_eq!(sum.text(), "5", "{tool}");
    }
    toolkit.close().await;
}

#[tokio::test]
async fn the_status_lists_every_server_with_the_cause_of_its_failure() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let toolkit = host_working_and_failing_servers(&remote).await;

    let statuses = toolkit.status();
    let listed: Vec<_> = statuses.iter().map(|status| &status.name).collect();
    let in_config_order = [
        "old", "new", "web.site", "dead", "missing", "gone", "endless",
    ];
    assert_eq!(listed, in_config_order);

    assert_has(error_of(&toolkit, "dead"), &["exit status: 3"]);
    let stderr = status_of(&toolkit, "dead").stderr.join("\n");
    assert_has(stderr, &["no licence"]);
    assert_has(
        error_of(&toolkit, "missing"),
        &["`no-such-program`", "/nowhere"],
    );
    assert_has(error_of(&toolkit, "gone"), &["cannot connect"]);
    assert_has(error_of(&toolkit, "endless"), &["does not end"]);
    toolkit.close().await;
}

#[tokio::test]
async fn closing_the_toolkit_closes_every_server() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let toolkit = host_working_and_failing_servers(&remote).await;

    toolkit.close().await;

    assert!(names(&toolkit).is_empty());
    for status in toolkit.status() {
        assert_eq!(status.state, SourceState::Closed, "{}", status.name);
    }
}

#[tokio::test]
async fn a_slow_server_does_not_hold_up_start_up() {
    let config = json!({
        "mcpServers": { "slow": { "command": [MOCK, "sleep"] } },
        "toolnexus": { "limits": { "startupWaitMs": 1 } },
    });
    let builder = Toolkit::builder().config(config).server(mock(&[]));

    let toolkit = with_timeout(builder.build()).await.unwrap();

    wait_until(async || toolkit.get("up_pid").is_some()).await;
    let slow = &toolkit.status()[1];
    assert_eq!(slow.name, "slow");
    assert_eq!(slow.state, SourceState::Connecting);
    toolkit.close().await;
}

#[tokio::test]
async fn a_server_that_writes_noise_to_stdout_and_floods_stderr_works() {
    let toolkit = host(mock(&["noisy"])).await;

    assert_eq!(execute_text(&toolkit, "up_cancelled").await, "0");
    toolkit.close().await;
}

#[tokio::test]
async fn a_server_that_exits_on_the_probe_for_the_modern_revision_works() {
    let toolkit = host(mock(&["strict"])).await;

    assert_eq!(execute_text(&toolkit, "up_cancelled").await, "0");
    toolkit.close().await;
}

#[tokio::test]
async fn a_crashed_server_is_started_again_and_its_call_is_not_replayed() {
    let toolkit = host(mock(&[])).await;
    let first_pid = execute_text(&toolkit, "up_pid").await;

    let crash = execute_text(&toolkit, "up_crash").await;
    assert_has(crash, &["the MCP server `up` failed"]);
    wait_until(async || status_of(&toolkit, "up").state == SourceState::Failed).await;
    wait_until(async || status_of(&toolkit, "up").state == SourceState::Connected).await;

    let second_pid = execute_text(&toolkit, "up_pid").await;
    assert!(second_pid.parse::<u32>().is_ok(), "{second_pid}");
    assert_ne!(second_pid, first_pid);

    // A replay of the call would crash the second process too.
    assert_eq!(execute_text(&toolkit, "up_pid").await, second_pid);
    toolkit.close().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn dropping_the_toolkit_ends_the_whole_process_group() {
    use crate::support::is_running;

    // With `linger`, the mock stays on after its stdin has closed.
    let toolkit = host(mock(&["linger"])).await;
    let server = execute_text(&toolkit, "up_pid").await;
    let child = execute_text(&toolkit, "up_spawn").await;
    assert!(is_running(&server));
    assert!(is_running(&child));

    drop(toolkit);

    wait_until(async || !is_running(&server) && !is_running(&child)).await;
}

#[tokio::test]
async fn a_silent_call_times_out_and_is_cancelled() {
    let toolkit = host(mock(&[]).timeout(Duration::from_secs(1))).await;

    let failure = execute_text(&toolkit, "up_silent").await;

    assert_has(failure, &["timed out", "1s"]);
    // The same process still answers, and has counted one cancellation.
    assert_eq!(execute_text(&toolkit, "up_cancelled").await, "1");
    toolkit.close().await;
}

#[tokio::test]
async fn progress_extends_the_timeout_of_a_call() {
    let toolkit = host(mock(&[]).timeout(Duration::from_secs(1))).await;
    let (sender, mut reports) = unbounded_channel();
    let cx = Context::default().with_progress(move |progress| sender.send(progress.done).unwrap());

    // The call takes eight steps of 200 ms, and reports each.
    let outcome = toolkit.execute_with("up_slow", json!({}), cx).await;

    assert_eq!(outcome.text(), "slow but sure");
    assert_eq!(reports.len(), 8);
    assert_eq!(reports.try_recv(), Ok(1.0));
    toolkit.close().await;
}

#[tokio::test]
async fn a_definition_passes_through_whole() {
    let gateway = gateway_to(mock(&[])).await;

    let listed = result(legacy(gateway.url(), "tools/list", json!({}))).await;

    let expected = json!({
        "name": "up_rich_tool",
        "title": "Rich",
        "description": "Has it all.",
        "annotations": { "destructiveHint": true },
        "inputSchema": {
            "type": "object",
            "oneOf": [{ "required": ["a"] }, { "required": ["b"] }],
        },
        "outputSchema": { "type": "object" },
        "_meta": { "k": 1 },
        "future": [1],
    });
    assert_eq!(listed["tools"][0], expected);
    gateway.stop().await;
}

#[tokio::test]
async fn a_result_passes_through_whole() {
    let gateway = gateway_to(mock(&[])).await;

    let result = call(gateway.url(), "up_rich_tool", json!({})).await;

    let content = &result["content"];
    assert_eq!(content[0]["annotations"], json!({ "priority": 1 }));
    assert_eq!(content[1]["uri"], "x://y");
    assert_eq!(result["structuredContent"], json!({ "n": 2 }));
    assert_eq!(result["_meta"]["k"], 1);
    gateway.stop().await;
}

#[tokio::test]
async fn the_text_of_a_structured_result_is_its_json() {
    let gateway = gateway_to(mock(&[])).await;

    let text = execute_text(gateway.service().toolkit(), "up_rich_tool").await;

    assert_eq!(text, r#"{"n":2}"#);
    gateway.stop().await;
}

#[tokio::test]
async fn instructions_pass_through_under_the_name_of_their_server() {
    let gateway = gateway_to(mock(&[])).await;

    let initialized = result(legacy(gateway.url(), "initialize", json!({}))).await;

    assert_eq!(initialized["instructions"], "# up\n\nBe gentle.");
    gateway.stop().await;
}

/// Has the host send the content of `file` as its bearer token.
fn with_token_from(file: &Path, server: McpServer) -> McpServer {
    let value = format!("Bearer {{file:{}}}", file.display());
    server.header("Authorization", &value)
}

#[tokio::test]
async fn a_header_is_expanded_for_each_call() {
    let remote = serve(mcp_and_a2a(builder()).authenticate(tokens())).await;
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "token", "ann-token");
    let toolkit = host(with_token_from(&file, upstream(&remote))).await;
    assert_eq!(execute_text(&toolkit, "up_whoami").await, "ann");

    std::fs::write(&file, "bob-token").unwrap();

    assert_eq!(execute_text(&toolkit, "up_whoami").await, "bob");
}

#[tokio::test]
async fn an_expanded_header_is_redacted_in_errors() {
    let echo_token = async |headers: HeaderMap| {
        let body = format!("bad {:?}", headers["authorization"]);
        (StatusCode::FORBIDDEN, body)
    };
    let url = spawn(Router::new().fallback(echo_token)).await;
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "token", "bob-token");

    let toolkit = host(with_token_from(&file, McpServer::remote("up", url))).await;

    assert_has(error_of(&toolkit, "up"), &["HTTP 403", "Bearer ***"]);
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let target = serve(mcp_and_a2a(builder())).await;
    let target_url = format!("{}/mcp", target.url());
    let redirect = async move || Redirect::temporary(&target_url);
    let url = spawn(Router::new().fallback(redirect)).await;

    let toolkit = host(McpServer::remote("up", url)).await;

    assert_has(error_of(&toolkit, "up"), &["HTTP 307", "not followed"]);
}

#[tokio::test]
async fn a_call_that_reports_progress_without_end_still_times_out() {
    let endless = FnTool::new(ToolSpec::new("endless", ""), async |_, cx| {
        let mut ticks = tokio::time::interval(Duration::from_millis(10));
        for done in 1..u32::MAX {
            ticks.tick().await;
            cx.progress(done, None, "");
        }
        Ok("done")
    });
    let remote = serve(mcp_and_a2a(Toolkit::builder().tool(endless))).await;
    let toolkit = host(upstream(&remote).timeout(Duration::from_millis(200))).await;

    let failure = execute_text(&toolkit, "up_endless").await;

    assert_has(failure, &["timed out"]);
    toolkit.close().await;
}

#[tokio::test]
async fn a_legacy_server_may_ask_questions_only_of_a_toolkit_that_is_attended() {
    let attended = host(mock(&[])).await;
    let unattended = Toolkit::builder().server(mock(&[])).build().await.unwrap();

    for (toolkit, may_ask) in [(attended, true), (unattended, false)] {
        let declared = execute_text(&toolkit, "up_capabilities").await;

        assert_eq!(declared.contains("elicitation"), may_ask, "{declared}");
        toolkit.close().await;
    }
}

#[tokio::test]
async fn a_server_of_each_legacy_revision_is_probed_first_and_then_used() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let script = Script::new(revision).tool(json!({ "name": "t" }), text("ok"));
        let server = script.start().await;

        let toolkit = host(server.up()).await;

        assert_eq!(execute_text(&toolkit, "up_t").await, "ok");
        assert_has(status_of(&toolkit, "up").protocol.unwrap(), &[revision]);
        assert!(server.received("server/discover")[0].at < server.received("initialize")[0].at);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_local_server_of_each_legacy_revision_is_used() {
    // The server gives one result, which fits the handshake, the list and the call.
    let script = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
        case $line in
            *'"initialize"'* | *'"tools/list"'* | *'"tools/call"'*) reply='"result":'$1 ;;
            *) reply='"error":{"code":-32601,"message":"no such method"}' ;;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
    done"#;
    let folder = tempfile::tempdir().unwrap();
    let script = write(folder.path(), "server.sh", script);
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let answer = json!({
            "protocolVersion": revision,
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "script", "version": "1" },
            "tools": [{ "name": "t", "inputSchema": { "type": "object" } }],
            "content": [{ "type": "text", "text": "ok" }],
        });
        let command = ["sh", script.to_str().unwrap(), &answer.to_string()];

        let toolkit = host(McpServer::local("up", command)).await;

        assert_eq!(execute_text(&toolkit, "up_t").await, "ok", "{revision}");
        assert_has(status_of(&toolkit, "up").protocol.unwrap(), &[revision]);
        toolkit.close().await;
    }
}

#[tokio::test]
async fn a_models_callback_lets_a_modern_server_ask_a_toolkit_that_is_not_attended() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let toolkit = Toolkit::builder().server(upstream(&remote)).build().await;
    let model = ScriptedModel::new()
        .call("up_delete", json!({ "id": "7" }))
        .text("done");
    let client = ModelClient::with_provider(model).wait_for(async |request| request.approve());

    let run = client.run("Delete it.", &toolkit.unwrap()).await.unwrap();

    assert_eq!(run.calls[0].1.text, "deleted 7");
}

#[tokio::test]
async fn chat_tells_a_legacy_server_that_it_may_ask_questions() {
    // The model calls the tool, and then repeats its result.
    let complete = async |Json(request): Json<Value>| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let function = json!({ "name": "up_capabilities", "arguments": "{}" });
        let message = match last["role"].as_str() {
            Some("tool") => json!({ "content": last["content"] }),
            _ => json!({ "tool_calls": [{ "id": "1", "function": function }] }),
        };
        Json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
    };
    let model = json!({ "baseUrl": spawn(Router::new().fallback(complete)).await, "model": "m" });
    let config =
        json!({ "mcpServers": { "up": { "command": [MOCK] } }, "toolnexus": { "llm": model } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());

    let ended = run(&mut program(folder.path(), &["chat", "--once", "Go."]), "").await;

    assert!(ended.json()["elicitation"].is_object(), "{}", ended.stdout);
}
