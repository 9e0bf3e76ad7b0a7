//! What each command logs, and at which level.

use toolnexus::{Value, json};

use super::collector::{TRACE_ID, traceparent};
use crate::mcp::legacy;
use crate::support::{Log, assert_has, listening, program, reply, run, write};

#[tokio::test]
async fn a_line_of_a_traced_request_has_its_trace_id() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, url, lines) = listening(&mut program(folder.path(), &[])).await;
    let call = legacy(&url, "tools/call", json!({ "name": "refuse" }));

    reply(call.header("traceparent", traceparent())).await;

    let line = Log::of(lines).wait_for(&["`refuse` failed"]).await;
    assert_has(line, &["trace_id", TRACE_ID]);
}

#[tokio::test]
async fn a_declined_approval_is_logged_as_info() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(
        folder.path(),
        &["call", "delete", "--args", r#"{"id":"7"}"#],
    );

    let ended = run(command.env("RUST_LOG", "info"), "n\n").await;

    assert_has(
        ended.stderr,
        &["INFO the call of `delete` failed: declined"],
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_cancellation_is_logged_as_info() {
    use crate::support::{logging, signal, wait_until};

    let folder = tempfile::tempdir().unwrap();
    let arguments = ["call", "weigh", "--args", r#"{"data":[],"job":"stuck"}"#];
    let (child, lines) = logging(program(folder.path(), &arguments).env("RUST_LOG", "info"));
    wait_until(async || folder.path().join("ledger").exists()).await;

    signal("INT", child.id().unwrap()).await;

    let line = Log::of(lines).wait_for(&["`weigh` failed"]).await;
    assert_has(line, &["INFO"]);
}

#[tokio::test]
async fn lock_logs_no_warning() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"mcpServers": {}}"#);

    let of_tools = run(&mut program(folder.path(), &["tools"]), "").await;
    let of_lock = run(
        &mut program(folder.path(), &["lock", "--lock", "tools.lock"]),
        "",
    )
    .await;

    assert_has(of_tools.stderr, &["WARN"]);
    assert!(!of_lock.stderr.contains("WARN"), "{}", of_lock.stderr);
}

#[tokio::test]
async fn no_line_is_dropped_from_a_burst_of_failed_calls() {
    const CALLS: usize = 300;
    let folder = tempfile::tempdir().unwrap();
    let params = json!({ "name": "refuse" });
    let call = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
    let input: String = (0..CALLS).map(|id| call(id).to_string() + "\n").collect();

    let ended = run(&mut program(folder.path(), &["--stdio"]), &input).await;

    assert_eq!(ended.stderr.matches("`refuse` failed").count(), CALLS);
}

#[tokio::test]
async fn with_a_json_log_the_error_that_ends_a_command_stays_plain_text() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"mcpServers": {}}"#);
    let arguments = ["chat", "--once", "hi", "--log-format", "json"];

    let ended = run(&mut program(folder.path(), &arguments), "").await;

    let (log, error) = ended.stderr.split_once("\nerror: ").expect(&ended.stderr);
    assert_has(error, &["no model is configured"]);
    for line in log.lines() {
        assert!(line.parse::<Value>().expect(line).is_object());
    }
}
