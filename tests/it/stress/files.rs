//! A file that stalls, as one on a network drive can, holds up only the work that needs it.
//!
//! A named pipe stands for that file, since reading one blocks until its writer closes it. The
//! program has a single worker thread here, so a read on the runtime would stop everything.

use std::fs::File;
use std::io::Write as _;
use std::path::Path;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use toolnexus::{McpServer, OAuth, Toolkit, Value, json};

use super::program::Program;
use crate::support::{signal, spawn, with_timeout, write};

/// Starts the program with `config`, and with the file `token` beside it.
async fn start(config: Value) -> Program {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "token", "first");
    Program::start_in(folder, config, &["export TOKIO_WORKER_THREADS=1"]).await
}

fn replace_with_pipe(path: &Path) {
    let pipe = path.with_extension("pipe");
    let made = std::process::Command::new("mkfifo").arg(&pipe).status();
    assert!(made.unwrap().success());
    std::fs::rename(pipe, path).unwrap();
}

/// Waits until the program is reading the pipe, and returns the end that keeps it waiting.
async fn wait_for_reader(pipe: &Path) -> File {
    let mut options = tokio::fs::OpenOptions::new();
    with_timeout(options.write(true).open(pipe))
        .await
        .unwrap()
        .into_std()
        .await
}

#[tokio::test]
async fn a_header_from_a_file_that_stalls_holds_up_only_its_own_call() {
    // The token itself would be redacted from the result.
    let show_token = async |headers: HeaderMap| headers["x-token"].to_str().unwrap().to_uppercase();
    let url = spawn(Router::new().fallback(show_token)).await;
    let tool = json!({ "url": url, "headers": { "x-token": "{file:token}" } });
    let program = start(json!({ "toolnexus": { "http": { "get": tool } } })).await;
    let anyone = program.caller("anyone");
    assert_eq!(anyone.call("get", "{}").await.1, "FIRST");

    let token = program.folder.path().join("token");
    replace_with_pipe(&token);
    let call = tokio::spawn(async move { anyone.call("get", "{}").await });
    let mut writer = wait_for_reader(&token).await;

    program.assert_still_serves().await;
    writer.write_all(b"second").unwrap();
    drop(writer);
    assert_eq!(with_timeout(call).await.unwrap().1, "SECOND");
}

#[tokio::test]
async fn a_reload_that_stalls_holds_up_no_request() {
    let server = json!({ "command": ["true"], "envFile": "token", "enabled": false });
    let program = start(json!({ "mcpServers": { "up": server } })).await;

    let env_file = program.folder.path().join("token");
    replace_with_pipe(&env_file);
    signal("HUP", program.child.id().unwrap()).await;
    let writer = wait_for_reader(&env_file).await;

    program.assert_still_serves().await;
    drop(writer);
    program
        .log
        .wait_for(&["the config has been read again"])
        .await;
}

/// This runs in the test's own process, whose runtime has a single thread too.
#[tokio::test]
async fn a_token_file_that_stalls_holds_up_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = write(folder.path(), "tokens.json", "");
    replace_with_pipe(&tokens);
    let url = spawn(Router::new().fallback(StatusCode::UNAUTHORIZED)).await;
    let toolkit = Toolkit::default();
    toolkit.add_server(McpServer::remote("up", url).oauth(OAuth::new().token_file(&tokens)));

    let (is_reading, reading) = tokio::sync::oneshot::channel();
    let (is_responsive, responsive) = std::sync::mpsc::channel();
    let stall = std::thread::spawn(move || {
        let _writer = File::options().write(true).open(&tokens).unwrap();
        is_reading.send(()).unwrap();
        let outcome = responsive.recv_timeout(Duration::from_secs(20));
        std::fs::remove_file(tokens).unwrap();
        outcome
    });
    with_timeout(reading).await.unwrap();
    let _ = is_responsive.send(());

    assert_eq!(stall.join().unwrap(), Ok(()));
}
