//! A config that changes while it is in use.

use tokio::sync::mpsc::unbounded_channel;
use toolnexus::{Context, Toolkit, Value, json};

use super::setup::execute_text;
use crate::support::{MOCK, assert_has, wait_until, with_timeout, write};

/// The config entry of a mock server whose tool `env` reports `value`.
fn mock_entry(value: &str) -> Value {
    json!({ "command": [MOCK], "env": { "VALUE": value } })
}

/// The text of a config that has one mock server, named `name`.
fn config_with_server(name: &str) -> String {
    json!({ "mcpServers": { name: mock_entry("1") } }).to_string()
}

#[tokio::test]
async fn an_edit_applies_by_itself_and_lets_calls_in_flight_finish() {
    let before = json!({
        "mcpServers": {
            "kept": mock_entry("1"),
            "changed": mock_entry("old"),
            "gone": mock_entry("1"),
        },
    });
    let after = json!({
        "mcpServers": {
            "kept": mock_entry("1"),
            "changed": mock_entry("newer"),
            "added": mock_entry("1"),
        },
    });
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", before.to_string());
    let toolkit = Toolkit::builder().config(file).build().await.unwrap();
    let kept_pid = execute_text(&toolkit, "kept_pid").await;

    // Each call sends its tool's name whenever it reports progress.
    let (sender, mut reports) = unbounded_channel();
    let call = |tool| {
        let sender = sender.clone();
        let cx = Context::default().with_progress(move |_| sender.send(tool).unwrap());
        toolkit.execute_with(tool, json!({}), cx)
    };
    let edit = async {
        // Both calls are in flight once a second name has been reported.
        let first_name = reports.recv().await;
        while reports.recv().await == first_name {}

        write(folder.path(), "mcp.json", after.to_string());
        wait_until(async || {
            toolkit.get("added_pid").is_some() && toolkit.get("gone_pid").is_none()
        })
        .await;
    };
    let (changed, gone, ()) =
        with_timeout(async { tokio::join!(call("changed_slow"), call("gone_slow"), edit) }).await;

    assert_eq!(changed.text(), "slow but sure");
    assert_eq!(gone.text(), "slow but sure");
    wait_until(async || {
        let environment = execute_text(&toolkit, "changed_env").await;
        environment.contains("newer")
    })
    .await;
    assert_eq!(execute_text(&toolkit, "kept_pid").await, kept_pid);
    toolkit.close().await;
}

#[tokio::test]
async fn a_broken_edit_keeps_the_running_server() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", config_with_server("up"));
    let toolkit = Toolkit::builder().config(file).build().await.unwrap();
    let pid = execute_text(&toolkit, "up_pid").await;

    // A fault in the file as a whole fails the reload.
    for (edit, cause) in [
        (r#"{"mcpServers": {"#, "mcp.json: line 1"),
        ("", "missing or empty"),
        (r#"{"toolnexus": {"auht": 1}}"#, "`toolnexus.auht`"),
    ] {
        write(folder.path(), "mcp.json", edit);
        assert_has(toolkit.reload().unwrap_err(), &[cause]);
    }

    // A fault in one server's entry does not.
    let broken_entry = r#"{"mcpServers": {"up": {"command": 7}}}"#;
    write(folder.path(), "mcp.json", broken_entry);
    toolkit.reload().unwrap();

    assert_eq!(execute_text(&toolkit, "up_pid").await, pid);
    toolkit.close().await;
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_reads_the_config_again() {
    use super::requests::{legacy, result};
    use crate::support::{listening, program, signal};

    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", config_with_server("aa"));
    let (child, url, _log) = listening(&mut program(folder.path(), &[])).await;

    // The new file has the old size and time, so that nothing but the signal tells of the edit.
    let modified = file.metadata().unwrap().modified().unwrap();
    let draft = write(folder.path(), "draft", config_with_server("bb"));
    let opened = std::fs::File::options().write(true).open(&draft).unwrap();
    opened.set_modified(modified).unwrap();
    std::fs::rename(draft, file).unwrap();
    signal("HUP", child.id().unwrap()).await;

    wait_until(async || {
        let listed = result(legacy(&url, "tools/list", json!({}))).await;
        listed.to_string().contains("bb_pid")
    })
    .await;
}
