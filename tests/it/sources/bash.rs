//! The built-in tool `bash`.

use toolnexus::json;

use super::helpers::Workspace;
use crate::support::{assert_has, is_running, program, run, wait_until, write};

#[tokio::test]
async fn a_command_runs_in_its_workdir_with_no_input() {
    let workspace = Workspace::new(&[("d/a", "")]).await;

    // `cat` would wait forever if its input stayed open.
    let arguments = json!({ "command": "ls; cat", "workdir": "d", "description": "Look" });
    let output = workspace.output_of("bash", arguments).await;

    assert_eq!(output, "a\n");
}

#[tokio::test]
async fn a_failing_command_gives_its_stderr_and_its_exit_status() {
    let workspace = Workspace::new(&[]).await;

    let arguments = json!({ "command": "echo no >&2; exit 3" });
    let error = workspace.error_of("bash", arguments).await;

    assert_has(error, &["no\n", "exit status: 3"]);
}

#[tokio::test]
async fn a_workdir_outside_the_root_is_refused() {
    let workspace = Workspace::new(&[]).await;

    let arguments = json!({ "command": "ls", "workdir": ".." });
    let error = workspace.error_of("bash", arguments).await;

    assert_has(error, &["not inside the root"]);
}

#[tokio::test]
async fn a_long_output_keeps_only_its_start_and_its_end() {
    let workspace = Workspace::new(&[]).await;

    let arguments = json!({ "command": "seq 1000000" });
    let output = workspace.output_of("bash", arguments).await;

    assert!(output.len() < 70_000, "{} bytes", output.len());
    assert!(output.starts_with("1\n"));
    assert!(output.contains("bytes are left out"));
    assert!(output.ends_with("\n1000000\n"));
}

/// Waits for the end of the process whose id a command has written to the file `pid`.
async fn wait_until_background_process_ends(workspace: &Workspace) {
    let pid = workspace.text_on_disk("pid");
    wait_until(async || !is_running(&pid)).await;
}

#[tokio::test]
async fn a_background_process_is_killed_when_its_command_ends() {
    let workspace = Workspace::new(&[]).await;

    let command = "sleep 60 & printf $! > pid; echo started";
    let arguments = json!({ "command": command, "timeout": 60_000 });
    let output = workspace.output_of("bash", arguments).await;

    assert_has(output, &["started"]);
    wait_until_background_process_ends(&workspace).await;
}

#[tokio::test]
async fn a_background_process_is_killed_when_its_command_times_out() {
    let workspace = Workspace::new(&[]).await;

    let command = "sleep 60 & printf $! > pid; wait";
    let arguments = json!({ "command": command, "timeout": 1000 });
    let error = workspace.error_of("bash", arguments).await;

    assert_has(error, &["timed out after 1s"]);
    wait_until_background_process_ends(&workspace).await;
}

#[tokio::test]
async fn by_default_a_command_times_out_after_60_seconds() {
    let workspace = Workspace::new(&[]).await;
    tokio::time::pause();

    let arguments = json!({ "command": "sleep 30" });
    let outcome = workspace.toolkit.execute("bash", arguments).await;

    assert_has(outcome.text(), &["timed out after 60s"]);
}

#[tokio::test]
async fn of_a_long_output_32_kib_are_kept_at_each_end() {
    let workspace = Workspace::new(&[("long", &"#".repeat(70_000))]).await;

    let output = workspace
        .output_of("bash", json!({ "command": "cat long" }))
        .await;

    let lines: Vec<_> = output.lines().collect();
    assert_eq!([lines[0].len(), lines[2].len()], [32 * 1024; 2]);
}

#[tokio::test]
async fn a_command_inherits_the_environment_without_the_programs_own_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let auth = json!({ "tokens": { "ci": "${CI_TOKEN}" } });
    let config = json!({ "builtins": true, "toolnexus": { "auth": auth } });
    write(folder.path(), "mcp.json", config.to_string());
    let arguments = json!({ "command": "echo $STAGE ${CI_TOKEN:-unset}" }).to_string();
    let mut command = program(folder.path(), &["call", "bash", "--args", &arguments]);

    let ended = run(
        command.envs([("STAGE", "test"), ("CI_TOKEN", "ci-token")]),
        "",
    )
    .await;

    assert_eq!(ended.stdout.trim(), "test unset");
}

#[tokio::test]
async fn a_command_is_not_confined_to_the_root() {
    let workspace = Workspace::new(&[]).await;
    write(workspace.parent.path(), "outside", "reached");

    let output = workspace
        .output_of("bash", json!({ "command": "cat ../outside" }))
        .await;

    assert_eq!(output, "reached");
}
