//! What the commands do with a server, a peer and an API that answer, fail or stay silent.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use tempfile::TempDir;
use toolnexus::{Value, json};

use crate::a2a::{MockPeer, v03_card};
use crate::support::{Ended, MOCK, assert_has, closed_port, program, run, spawn, write};

fn folder_with(config: Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

async fn run_in(folder: &TempDir, arguments: &[&str]) -> Ended {
    run(&mut program(folder.path(), arguments), "").await
}

/// A config with a server, a peer and an API, each at its own path below `url`.
fn one_of_each(url: &str) -> Value {
    json!({
        "mcpServers": { "up": { "url": format!("{url}/server") } },
        "agents": { "lib": { "card": format!("{url}/peer.json") } },
        "toolnexus": { "openapi": { "shop": { "document": format!("{url}/api.json") } } },
    })
}

#[tokio::test]
async fn check_contacts_each_server_peer_and_api_unless_it_is_offline() {
    let paths = Arc::new(Mutex::new(BTreeSet::new()));
    let recorded = paths.clone();
    let record = async move |uri: Uri| {
        recorded.lock().unwrap().insert(uri.path().to_owned());
        StatusCode::NOT_FOUND
    };
    let folder = folder_with(one_of_each(&spawn(Router::new().fallback(record)).await));

    assert_eq!(run_in(&folder, &["check", "--offline"]).await.status, 0);
    assert!(paths.lock().unwrap().is_empty());

    run_in(&folder, &["check"]).await;
    for path in ["/server", "/peer.json", "/api.json"] {
        assert!(paths.lock().unwrap().contains(path), "{path}");
    }
}

#[tokio::test]
async fn the_report_of_check_leaves_a_variable_unexpanded_after_it_has_used_its_value() {
    let command = json!([MOCK, "${WORD}"]);
    let folder = folder_with(json!({ "mcpServers": { "up": { "command": command } } }));
    let mut check = program(folder.path(), &["check", "--json"]);

    let report = run(check.env("WORD", "plain"), "").await.json();

    assert_eq!(report["servers"][0]["status"], "connected");
    assert_eq!(report["servers"][0]["command"], command);
}

#[tokio::test]
async fn a_problem_in_the_report_of_check_is_an_error_or_a_warning() {
    for (entry, level, status) in [
        (json!({ "command": MOCK, "unknown": 1 }), "warning", 0),
        (json!({ "command": MOCK, "timeout": "soon" }), "error", 1),
    ] {
        let folder = folder_with(json!({ "mcpServers": { "up": entry } }));

        let ended = run_in(&folder, &["check", "--offline", "--json"]).await;

        assert_eq!(ended.json()["problems"][0]["level"], level);
        assert_eq!(ended.status, status);
    }
}

#[tokio::test]
async fn lock_records_only_the_peer_or_the_api_that_it_names() {
    let peer = MockPeer::start(v03_card(), |_: &str, _: &Value| Ok(Value::Null)).await;
    let api = json!({ "document": "api.json", "baseUrl": closed_port() });
    let folder = folder_with(json!({
        "agents": { "lib": { "card": peer.url } },
        "toolnexus": { "openapi": { "shop": api } },
    }));
    let document = json!({ "openapi": "3.0.3", "paths": { "/a": { "get": {} } } });
    write(folder.path(), "api.json", document.to_string());

    for (named, other) in [("lib", "shop"), ("shop", "lib")] {
        let ended = run_in(&folder, &["lock", named, "--lock", named]).await;

        assert_eq!(ended.status, 0, "{}", ended.stderr);
        let file = std::fs::read_to_string(folder.path().join(named)).unwrap();
        assert_has(&file, &[&format!("\"{named}\"")]);
        assert!(!file.contains(&format!("\"{other}\"")), "{file}");
    }
}

#[tokio::test]
async fn lock_fails_if_it_cannot_reach_a_peer_or_an_api() {
    let all = one_of_each(&spawn(Router::new()).await);

    for (key, name) in [("agents", "`lib`"), ("toolnexus", "`shop`")] {
        let folder = folder_with(json!({ key: all[key] }));

        let ended = run_in(&folder, &["lock", "--lock", "tools.lock"]).await;

        assert_eq!(ended.status, 1, "{key}");
        assert_has(ended.stderr, &[name]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_that_a_signal_interrupts_has_the_status_130() {
    use crate::support::{signal, with_timeout};

    for (line, signal_name) in [
        ("tools", "INT"),
        ("check", "TERM"),
        ("lock --lock tools.lock", "INT"),
        ("login up", "TERM"),
        ("chat --once hi", "INT"),
        ("call up_any", "TERM"),
    ] {
        let (sender, mut requests) = tokio::sync::mpsc::unbounded_channel();
        let stay_silent = async move || {
            let _ = sender.send(());
            std::future::pending::<()>().await;
        };
        let url = spawn(Router::new().fallback(stay_silent)).await;
        let folder = folder_with(json!({
            "mcpServers": { "up": { "url": url } },
            "toolnexus": { "llm": { "baseUrl": url, "model": "m" } },
        }));
        let arguments = Vec::from_iter(line.split(' '));
        let mut child = program(folder.path(), &arguments).spawn().unwrap();
        with_timeout(requests.recv()).await;

        signal(signal_name, child.id().unwrap()).await;

        let status = with_timeout(child.wait()).await.unwrap();
        assert_eq!(status.code(), Some(130), "{line}");
    }
}
