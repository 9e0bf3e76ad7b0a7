//! A config that changes while it is in use.

use toolnexus::{Context, Toolkit, Value, json};

use super::text;
use crate::support::{MOCK, assert_has, soon, until, write};

fn config(servers: &[(&str, &str)]) -> String {
    let entry = |(name, value): &(&str, &str)| {
        (
            (*name).to_owned(),
            json!({ "command": [MOCK], "env": { "VALUE": value } }),
        )
    };
    json!({ "mcpServers": servers.iter().map(entry).collect::<Value>() }).to_string()
}

#[tokio::test]
async fn an_edit_applies_by_itself_and_a_call_in_flight_ends_well() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "mcp.json",
        config(&[("kept", "1"), ("changed", "old"), ("gone", "1")]),
    );
    let toolkit = Toolkit::builder().config(file).build().await.unwrap();
    let (kept, (sender, mut reports)) = (
        text(&toolkit, "kept_pid").await,
        tokio::sync::mpsc::unbounded_channel(),
    );
    let slow = |name| {
        let sender = sender.clone();
        toolkit.execute_with(
            name,
            json!({}),
            Context::default().with_progress(move |_| sender.send(name).unwrap()),
        )
    };
    let editing = async {
        let first = reports.recv().await;
        while reports.recv().await == first {}
        write(
            folder.path(),
            "mcp.json",
            config(&[("kept", "1"), ("changed", "newer"), ("added", "1")]),
        );
        until(async || toolkit.get("added_pid").is_some() && toolkit.get("gone_pid").is_none())
            .await;
    };
    let (changed, gone, ()) =
        soon(async { tokio::join!(slow("changed_slow"), slow("gone_slow"), editing) }).await;
    assert_eq!([changed.text(), gone.text()], ["slow but sure"; 2]);
    until(async || text(&toolkit, "changed_env").await.contains("newer")).await;
    assert_eq!(text(&toolkit, "kept_pid").await, kept);
    toolkit.close().await;
}

#[tokio::test]
async fn a_broken_edit_keeps_what_there_was() {
    let folder = tempfile::tempdir().unwrap();
    let toolkit = Toolkit::builder()
        .config(write(folder.path(), "mcp.json", config(&[("up", "1")])))
        .build()
        .await
        .unwrap();
    let pid = text(&toolkit, "up_pid").await;
    for (edit, cause) in [
        (r#"{"mcpServers": {"#, "mcp.json: line 1"),
        ("", "missing or empty"),
        (r#"{"toolnexus": {"auht": 1}}"#, "`toolnexus.auht`"),
    ] {
        write(folder.path(), "mcp.json", edit);
        assert_has(toolkit.reload().unwrap_err(), &[cause]);
    }
    write(
        folder.path(),
        "mcp.json",
        r#"{"mcpServers": {"up": {"command": 7}}}"#,
    );
    toolkit.reload().unwrap();
    assert_eq!(text(&toolkit, "up_pid").await, pid);
    toolkit.close().await;
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_reads_the_config_again() {
    use crate::support::{listening, program, signal};

    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", config(&[("aa", "1")]));
    let (child, url, _log) = listening(&mut program(folder.path(), &[])).await;
    // With the old size and time, nothing but the signal tells of the edit.
    let (time, draft) = (
        file.metadata().unwrap().modified().unwrap(),
        write(folder.path(), "draft", config(&[("bb", "1")])),
    );
    std::fs::File::options()
        .write(true)
        .open(&draft)
        .unwrap()
        .set_modified(time)
        .unwrap();
    std::fs::rename(draft, file).unwrap();
    signal("HUP", child.id().unwrap()).await;
    until(async || {
        super::result(super::legacy(&url, "tools/list", json!({})))
            .await
            .to_string()
            .contains("bb_pid")
    })
    .await;
}
