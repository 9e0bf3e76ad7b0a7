//! The lock file itself: its setting, its damage, and the command that writes it.

use toolnexus::json;

use super::lock::{locked, locked_site, poison};
use super::site::{Site, get, reload, text, with};
use crate::support::{assert_has, names, with_timeout};

#[tokio::test]
async fn without_its_file_nothing_of_a_source_is_served() {
    let site = Site::with(json!({}), locked());

    let checked = site.check().await;

    assert!(names(&site.toolkit().await).is_empty());
    assert_eq!(checked.status, 1);
    assert_has(
        checked.problems,
        &["toolnexus.lock does not exist; run `lock`"],
    );
}

#[tokio::test]
async fn a_damaged_file_stops_start_up_and_changes_nothing_in_a_reload() {
    let site = locked_site(json!({})).await;
    let toolkit = site.toolkit().await;

    for (text, cause) in [
        ("{\n<<<<<<< HEAD\n", "it has a merge conflict"),
        (r#"{"version": 1,}"#, "lock: trailing comma at line 1"),
        (r#"{"version": 2, "other": 1}"#, "it has version 2"),
        (r#"{"version": 1, "mcpServers": {"up": []}}"#, "restore it"),
    ] {
        site.write("toolnexus.lock", text);

        assert_has(site.builder().build().await.unwrap_err(), &[cause]);
        assert_has(toolkit.reload().unwrap_err(), &[cause]);
        assert_eq!(site.run(&["lock"]).await.status, 1);
        assert_eq!(site.read("toolnexus.lock"), text);
        assert_eq!(names(&toolkit), ["up_get", "up_put"]);
    }
}

#[tokio::test]
async fn a_file_with_a_byte_order_mark_and_windows_line_ends_is_read() {
    let site = locked_site(json!({})).await;
    let text = site.read("toolnexus.lock").replace('\n', "\r\n");
    site.write("toolnexus.lock", format!("\u{feff}{text}"));

    assert_eq!(site.check().await.status, 0);
}

#[tokio::test]
async fn a_server_that_is_down_or_disabled_keeps_its_place_in_the_file() {
    let site = locked_site(json!({})).await;
    let before = site.read("toolnexus.lock");

    for (entry, status) in [
        (json!({ "command": ["no-such-program"] }), 1),
        (json!({ "enabled": false }), 0),
    ] {
        site.configure(entry, locked());

        assert_eq!(site.run(&["lock"]).await.status, status);
        assert_eq!(site.read("toolnexus.lock"), before);
    }
}

#[tokio::test]
async fn a_server_whose_entry_is_broken_keeps_its_place_in_the_file() {
    let site = locked_site(json!({})).await;
    let before = site.read("toolnexus.lock");
    site.configure(json!({ "timeout": "soon" }), locked());

    let ended = site.run(&["lock"]).await;

    assert_eq!(ended.status, 1, "{}", ended.stderr);
    assert_eq!(site.read("toolnexus.lock"), before);
}

#[tokio::test]
async fn one_source_is_locked_without_accepting_the_changes_of_another() {
    let (site, other) = (Site::new(), Site::new());
    let servers = json!({ "up": site.entry(json!({})), "other": other.entry(json!({})) });
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "toolnexus": locked() }),
    );
    site.lock().await;
    poison(&site);
    poison(&other);

    assert_eq!(site.run(&["lock", "up"]).await.status, 0);

    assert_eq!(
        names(&site.toolkit().await),
        ["up_get", "up_put", "other_put"]
    );
    assert_has(
        site.run(&["lock", "othre"]).await.stderr,
        &["did you mean `other`"],
    );
}

#[tokio::test]
async fn a_source_can_be_left_out_and_a_lock_can_come_with_a_reload() {
    let site = Site::with(
        json!({}),
        json!({ "lock": { "file": "toolnexus.lock", "except": ["u*"] } }),
    );
    let toolkit = site.toolkit().await;
    assert_eq!(names(&toolkit), ["up_get", "up_put"]);

    site.configure(json!({}), locked());
    reload(&toolkit).await;

    assert!(names(&toolkit).is_empty());
}

#[tokio::test]
async fn a_later_config_takes_back_the_exceptions_of_an_earlier_one() {
    let earlier = json!({ "lock": { "file": "toolnexus.lock", "except": ["up"] } });
    let site = Site::with(json!({}), earlier);
    let later = site.write("later.json", json!({ "toolnexus": locked() }));

    let toolkit = site.builder().config(later).build().await.unwrap();
    with_timeout(toolkit.ready()).await;

    assert_has(text(&toolkit, "up_put", json!({})).await, &["withheld"]);
}

#[tokio::test]
async fn a_lock_that_names_no_file_is_told_what_to_be() {
    let site = Site::with(json!({}), json!({ "lock": true }));

    let ended = site.run(&["tools"]).await;

    assert_has(ended.stderr, &["a path, or an object with `file`"]);
}

#[tokio::test]
async fn the_command_needs_a_file_which_a_flag_can_name() {
    let site = Site::with(json!({}), json!({}));

    assert_has(site.run(&["lock"]).await.stderr, &["no lock file is set"]);
    assert_eq!(site.run(&["lock", "--lock", "other.lock"]).await.status, 0);
    assert_has(site.read("other.lock"), &["Gets a record."]);
}

#[tokio::test]
async fn a_definition_with_a_secret_in_it_is_not_written() {
    let site = Site::with(json!({ "env": { "TOKEN": "{file:token}" } }), locked());
    site.write("token", "a-long-secret-value");
    site.define(json!([with(
        get(),
        json!({ "description": "Uses a-long-secret-value." })
    )]));

    let ended = site.run(&["lock"]).await;

    assert_has(ended.stderr, &["holds a secret"]);
    assert!(!site.join("toolnexus.lock").exists());
}
