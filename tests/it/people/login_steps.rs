//! Where the browser returns from a login, and how the login is then finished.

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::Child;
use toolnexus::{Value, json};

use super::crm::Crm;
use super::gateway::{Gateway, command, folder_with, merge};
use super::logins::{browser, code_at, enter, link_for, log_in_on, open, per_caller, question};
use crate::support::{closed_port, with_timeout};

/// Starts the command `login crm` with `flags`, and returns it with the link that it prints.
pub(super) async fn start_login(folder: &TempDir, flags: &[&str]) -> (Child, String) {
    let mut login = command(folder, &["login", "crm"])
        .args(flags)
        .spawn()
        .unwrap();
    let mut link = String::new();
    let mut stdout = BufReader::new(login.stdout.as_mut().unwrap());
    with_timeout(stdout.read_line(&mut link)).await.unwrap();
    assert!(link.starts_with("http"), "{link}");
    (login, link.trim().to_owned())
}

/// Has an operator start the login that serves everyone, and returns where their browser is sent.
async fn callback_of_shared_login(entry: Value, mut settings: Value) -> String {
    let crm = Crm::start().await;
    let mut config = crm.config(entry);
    settings["toolnexus"]["operators"] = json!({ "callers": ["ann"] });
    merge(&mut config, settings);
    let gateway = Gateway::start(config).await;
    let ann = gateway.person("ann").with_elicitation();

    let asked = ann.call("crm_login", json!({})).await;

    log_in_on(question(&asked)["url"].as_str().unwrap(), "team").await
}

#[track_caller]
fn assert_returns_to_loopback(callback: &str) {
    let is_local = callback.starts_with("http://127.0.0.1:");
    assert!(is_local && callback.contains("/callback?"), "{callback}");
}

#[tokio::test]
async fn without_a_public_url_a_shared_login_returns_to_a_port_of_its_own() {
    assert_returns_to_loopback(&callback_of_shared_login(json!({}), json!({})).await);
}

#[tokio::test]
async fn a_shared_login_returns_to_its_callback_port_in_spite_of_a_public_url() {
    let closed = closed_port();
    let port: u16 = closed.rsplit(':').next().unwrap().parse().unwrap();
    let entry = json!({ "oauth": { "callbackPort": port } });
    let settings = json!({ "toolnexus": { "publicUrl": "https://corp.example" } });

    let callback = callback_of_shared_login(entry, settings).await;

    let expected = format!("http://127.0.0.1:{port}/callback?");
    assert!(callback.starts_with(&expected), "{callback}");
}

#[tokio::test]
async fn a_login_in_a_terminal_returns_to_a_port_of_its_own_in_spite_of_a_public_url() {
    let crm = Crm::start().await;
    let folder = folder_with(&per_caller(
        &crm,
        json!({ "publicUrl": "https://corp.example" }),
    ));

    let (_login, link) = start_login(&folder, &["--caller", "ann"]).await;

    assert_returns_to_loopback(&log_in_on(&link, "annie").await);
}

#[tokio::test]
async fn with_authentication_the_command_login_makes_the_login_that_serves_everyone() {
    let crm = Crm::start().await;
    let folder = folder_with(&crm.config(json!({})));

    let (mut login, link) = start_login(&folder, &[]).await;
    open(&log_in_on(&link, "team").await, &browser()).await;
    assert!(with_timeout(login.wait()).await.unwrap().success());

    let gateway = Gateway::start_in(folder, &[]).await;
    for name in ["ann", "bob"] {
        assert_eq!(gateway.person(name).text("crm_whoami").await, "team");
    }
}

#[tokio::test]
async fn the_fifth_try_at_the_code_still_counts() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    let code = code_at(&log_in_on(&link_for(&ann).await, "annie").await).await;

    for _ in 0..4 {
        enter("AAAA-AAAA", &ann).await;
    }

    assert_eq!(enter(&code, &ann).await, "logged in");
}
