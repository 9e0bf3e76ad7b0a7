//! Runs the scripts in `tests/interop/browser/console`, which work through the console in Chromium.
//! The assertions are in those scripts.

use tokio::process::Command;

use super::scene::{serve_askers, serve_large_nested_app, serve_scene};
use crate::interop::variable;
use crate::support::{FIXTURE, MOCK};

/// Runs the script `name` with these arguments, and fails if it does.
pub(crate) async fn run_script(name: &str, arguments: &[&str]) {
    let status = Command::new("node")
        .arg(format!("{}/{name}.mjs", variable("CONSOLE_TESTS")))
        .args(arguments)
        .kill_on_drop(true)
        .status()
        .await
        .unwrap();
    assert!(status.success());
}

async fn run_on_scene(name: &str) {
    let server = serve_scene().await;
    run_script(name, &[server.url()]).await;
    server.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn tools_are_found_and_called() {
    let server = serve_scene().await;
    let nested_url = serve_large_nested_app().await;
    run_script("tools", &[server.url(), &nested_url]).await;
    server.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn a_click_in_the_inbox_decides_only_what_was_under_it() {
    run_on_scene("inbox").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn a_chat_is_kept_and_follows_its_tasks() {
    run_on_scene("chat").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn what_is_typed_in_a_chat_answers_only_a_question_that_has_been_seen() {
    let server = serve_scene().await;
    let askers = serve_askers().await;
    run_script("typing", &[server.url(), askers.url()]).await;
    server.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn timelines_and_the_audit_show_what_has_happened() {
    run_on_scene("records").await;
}

#[tokio::test]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn the_page_keeps_up_with_crashes_and_edits_of_the_config() {
    run_script("faults", &[FIXTURE, MOCK]).await;
}
