//! OAuth logins to a remote server.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use toolnexus::{Context, McpServer, OAuth, RequestKind, Toolkit, json};

use super::authorization_server::AuthorizationServer;
use super::setup::{execute_text, host};
use crate::support::{assert_has, program, run, suspended, with_timeout, write};

/// Opens a page as a browser would, and returns the HTTP status after its redirects.
async fn visit(page: &str) -> u16 {
    let browser = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::limited(2))
        .build()
        .unwrap();
    let response = with_timeout(browser.get(page).send()).await.unwrap();
    response.status().as_u16()
}

fn token_file(folder: &TempDir) -> PathBuf {
    folder.path().join("state/tokens.json")
}

/// Hosts `server` as `up`, with its tokens kept in `folder`.
async fn host_with_oauth(server: &AuthorizationServer, folder: &TempDir) -> Toolkit {
    let oauth = OAuth::new().token_file(token_file(folder));
    host(McpServer::remote("up", &server.mcp_url).oauth(oauth)).await
}

/// Calls a tool that must suspend for a login, logs in, and returns the text of the resumed call.
async fn call_and_log_in(toolkit: &Toolkit, tool: &str) -> String {
    let mut suspension = suspended(with_timeout(toolkit.execute(tool, json!({}))).await);
    assert_eq!(suspension.request().kind(), RequestKind::Authorization);

    // A callback with another state is refused, and does not spoil the real one.
    let page = suspension.request().url().unwrap();
    let page_with_wrong_state = page.replace("state=", "state=x");
    assert_eq!(visit(&page_with_wrong_state).await, 400);
    assert_eq!(visit(page).await, 200);

    suspension.answer(suspension.request().approve()).unwrap();
    let cx = Context::default().resuming(suspension);
    with_timeout(toolkit.execute_with(tool, json!({}), cx))
        .await
        .text()
}

/// Asserts that the server takes a call, with no further login.
async fn assert_logged_in(toolkit: &Toolkit) {
    // The token is checked in front of the app, so the tool itself sees no caller.
    assert_eq!(execute_text(toolkit, "up_whoami").await, "anonymous");
}

#[tokio::test]
async fn a_login_is_a_suspension_only_for_a_caller_that_can_answer() {
    let server = AuthorizationServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let toolkit = host_with_oauth(&server, &folder).await;

    let unattended = Context::default().unattended();
    let refused = toolkit
        .execute_with("up_login", json!({}), unattended)
        .await;
    assert_has(refused.text(), &["run `login up`"]);

    assert_eq!(call_and_log_in(&toolkit, "up_login").await, "logged in");
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_the_token_file() {
    use std::os::unix::fs::PermissionsExt as _;

    let server = AuthorizationServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let toolkit = host_with_oauth(&server, &folder).await;

    call_and_log_in(&toolkit, "up_login").await;

    let permissions = token_file(&folder).metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);
}

#[tokio::test]
async fn expired_tokens_are_refreshed_and_kept_for_a_later_host() {
    let server = AuthorizationServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let toolkit = host_with_oauth(&server, &folder).await;
    call_and_log_in(&toolkit, "up_login").await;

    // The second refresh works only with the refresh token that the first one got.
    for _ in 0..2 {
        server.expire_access_token();
        assert_logged_in(&toolkit).await;
    }

    let later_toolkit = host_with_oauth(&server, &folder).await;
    assert_logged_in(&later_toolkit).await;
}

#[tokio::test]
async fn a_refresh_that_fails_during_an_outage_needs_no_new_login() {
    let server = AuthorizationServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let toolkit = host_with_oauth(&server, &folder).await;
    call_and_log_in(&toolkit, "up_login").await;

    server.start_outage();
    server.expire_access_token();
    let outcome = with_timeout(toolkit.execute("up_whoami", json!({}))).await;
    assert!(outcome.is_error(), "{outcome:?}");

    server.end_outage();
    assert_logged_in(&toolkit).await;
}

#[tokio::test]
async fn a_call_suspends_for_a_new_login_once_the_refresh_token_is_refused() {
    let server = AuthorizationServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    let toolkit = host_with_oauth(&server, &folder).await;
    call_and_log_in(&toolkit, "up_login").await;
    assert_logged_in(&toolkit).await;

    server.expire_both_tokens();

    assert_eq!(call_and_log_in(&toolkit, "up_whoami").await, "anonymous");
}

/// Makes a folder whose `mcp.json` names `server` as `up`.
fn folder_with_config(server: &AuthorizationServer) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "up": { "url": server.mcp_url } } });
    write(folder.path(), "mcp.json", config.to_string());
    folder
}

#[tokio::test]
async fn the_login_command_suggests_a_server_for_a_misspelt_name() {
    let server = AuthorizationServer::start().await;
    let folder = folder_with_config(&server);

    let ended = run(&mut program(folder.path(), &["login", "upp"]), "").await;

    assert_has(ended.stderr, &["did you mean `up`"]);
}

#[tokio::test]
async fn the_login_command_logs_in_for_later_runs() {
    let server = AuthorizationServer::start().await;
    let folder = folder_with_config(&server);

    let mut login = program(folder.path(), &["login", "up"]).spawn().unwrap();
    let mut stdout = BufReader::new(login.stdout.take().unwrap()).lines();
    let page = with_timeout(stdout.next_line()).await.unwrap().unwrap();
    assert_eq!(visit(&page).await, 200);
    let status = with_timeout(login.wait()).await.unwrap();
    assert!(status.success());

    let called = run(&mut program(folder.path(), &["call", "up_whoami"]), "").await;
    assert_eq!(called.stdout, "anonymous\n");
    assert!(!called.stderr.contains("access-0"), "the token is logged");
}
