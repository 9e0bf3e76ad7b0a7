//! Configs that the first release accepted, and the limits that have changed.

use toolnexus::json;

use super::{folder_with, members, run_in};
use crate::manual::reference::page::Page;
use crate::support::{FIXTURE, MOCK, assert_has, closed_port, program, run, write};

#[tokio::test]
async fn each_mistake_that_is_said_to_stop_start_up_does_and_names_its_cure() {
    for (member, cure) in [
        (
            r#""access": [{ "callers": ["ann"], "tools": ["add"] }]"#,
            "move it under `toolnexus`",
        ),
        (
            r#""approval": { "destructive": true }"#,
            "move it under `toolnexus`",
        ),
        (
            r#""overrides": { "add": { "name": "sum" } }"#,
            "move it under `toolnexus`",
        ),
        (r#""inheritEnv": false"#, "in each server's entry"),
        (r#""sandboxEnable": true"#, "did you mean `sandboxEnabled`"),
        (
            r#""toolnexus": { "access": [{ "callers": ["ann"], "tools": [], "tools": ["*"] }] }"#,
            "`tools` is given twice; remove one",
        ),
    ] {
        let folder = folder_with(format!(r#"{{ "mcpServers": {{}}, {member} }}"#));

        let ended = run_in(&folder, &["serve", "--stdio", "--config", "mcp.json"]).await;

        assert_eq!(ended.status, 1, "{member}");
        assert_has(ended.stderr, &[cure]);
    }
}

#[tokio::test]
async fn each_mistake_that_is_said_to_fail_a_server_fails_only_that_one() {
    for (key, value, cure) in [
        ("forwardHeader", json!(["X-User"]), "`forwardHeaders`"),
        ("perCaler", json!(true), "`perCaller`"),
        ("oauth", json!({ "grnt": "token_exchange" }), "`grant`"),
        ("blockedTools", json!(["put"]), "`excludeTools`"),
    ] {
        let url = closed_port();
        let servers = json!({ "good": { "url": url }, "bad": { "url": url, key: value } });
        let folder = folder_with(json!({ "mcpServers": servers }));

        let ended = run_in(&folder, &["check", "--offline", "--json"]).await;

        let report = ended.json();
        assert_eq!(members(&report["servers"], "name"), ["good"], "{key}");
        assert_has(&report["problems"], &[cure]);
    }
}

#[tokio::test]
async fn the_file_of_a_variable_and_an_env_file_in_utf_32_or_unmarked_utf_16_are_refused() {
    let text = "VALUE=abc";
    let utf_16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let marked = "\u{feff}".chars().chain(text.chars());
    let utf_32: Vec<_> = marked.flat_map(|it| u32::from(it).to_le_bytes()).collect();

    for entry in [
        json!({ "command": [MOCK], "envFile": "values" }),
        json!({ "command": [MOCK], "env": { "VALUE": "{file:values}" } }),
    ] {
        for bytes in [&utf_16, &utf_32] {
            let folder = folder_with(json!({ "mcpServers": { "up": entry } }));
            write(folder.path(), "values", bytes);

            let ended = run_in(&folder, &["call", "up_env"]).await;

            assert_has(ended.stdout, &["save it as UTF-8"]);
        }
    }
}

#[tokio::test]
async fn a_server_gets_the_variable_of_a_flag_from_its_own_env() {
    let child = json!({
        "command": [FIXTURE, "--stdio"],
        "env": { "TOOLNEXUS_CALLER": "bob" },
    });
    let folder = folder_with(json!({ "mcpServers": { "child": child } }));
    let mut command = program(folder.path(), &["call", "child_whoami"]);

    let ended = run(command.env("TOOLNEXUS_CALLER", "ann"), "").await;

    assert_eq!(ended.stdout, "bob\n", "{}", ended.stderr);
}

/// Another test compares the page on limits with the program.
#[test]
fn each_changed_limit_has_the_default_that_the_page_on_limits_gives() {
    let defaults = Page::reference("limits").rows(&["Setting", "Default"]);

    for row in Page::reference("upgrading").rows(&["Setting", "What has changed"]) {
        let name = row.name();
        let default = defaults.iter().find(|it| it.name() == name).expect(name);
        // Its default has not changed, but only how it is divided.
        if name != "storedBytes" {
            assert_has(row.cell(1), &[&format!(" {}", default.cell(1))]);
        }
    }
}

#[tokio::test]
async fn a_top_level_key_that_may_be_another_programs_gets_only_a_warning() {
    for member in [
        r#""access": [{ "tools": ["add"] }]"#,
        r#""lock": "tools.lock""#,
        r#""redact": ["hunter2hunter2"]"#,
    ] {
        let folder = folder_with(format!(r#"{{ "mcpServers": {{}}, {member} }}"#));

        let ended = run_in(&folder, &["serve", "--stdio", "--config", "mcp.json"]).await;

        assert_eq!(ended.status, 0, "{member}");
        assert_has(ended.stderr, &["WARN", "move it under `toolnexus`"]);
    }
}
