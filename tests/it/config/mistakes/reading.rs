//! Files that cannot be read at all, because they are malformed, too large or missing.

use std::fs::File;

use toolnexus::json;

use super::assert_no_secret;
use crate::config::{check, check_json};
use crate::support::{assert_has, program, run};

#[tokio::test]
async fn a_syntax_error_gives_its_place_a_fix_and_the_line_without_its_secrets() {
    for (third_line, fix) in [
        (
            r#""a": { "command": "x" "env": { "PIN": "hunter2" } }"#,
            "add a comma",
        ),
        (
            r#""a": { "command": "C:\Users\x.exe", "args": ["hunter2"] }"#,
            "double each backslash",
        ),
        (r#""a": { "env": { "PIN": "hunter2 } }"#, "quotes"),
        (r#""a": { "args": ["hunter2"], ... }"#, "left out"),
        (
            r#""a": { "args": ["hunter2"], "enabled": True }"#,
            "lower case",
        ),
        ("# hunter2", "start a comment with `//`"),
    ] {
        let lines = ["{", r#""mcpServers": {"#, third_line, "}", "}"];

        let report = check_json(lines.join("\n")).await;

        assert_eq!(report.status, 1, "{third_line}");
        assert_eq!(report.servers, json!([]), "{third_line}");
        let expected = ["mcp.json: line 3, column", fix, "    3 | "];
        assert_has(&report.problems, &expected);
        assert_no_secret(&report.problems);
    }
}

#[tokio::test]
async fn two_objects_in_one_file_get_the_advice_to_join_them() {
    let report = check_json("{}\n{}").await;

    assert_has(report.problems, &["line 2", "join the objects"]);
}

#[tokio::test]
async fn html_is_recognised_as_a_web_page() {
    let report = check_json("<!DOCTYPE html>").await;

    assert_has(report.problems, &["web page"]);
}

#[tokio::test]
async fn a_truncated_file_is_said_to_lack_a_closing_bracket() {
    let report = check_json(r#"{"mcpServers": {"#).await;

    assert_has(report.problems, &["closing bracket"]);
}

#[tokio::test]
async fn a_backslash_in_a_toml_string_gets_the_advice_to_use_single_quotes() {
    let toml = ["[mcp_servers.a]", r#"command = "C:\Users""#].join("\n");

    let report = check(&[("c.toml", toml.as_bytes())]).await;

    assert_has(report.problems, &["c.toml: line 2", "single quotes"]);
}

#[tokio::test]
async fn a_file_with_too_many_values_is_refused() {
    // Each repetition has two values: an array and a number.
    let report = check_json("[0,".repeat(1_100_000)).await;

    assert_has(report.problems, &["limit of 2000000 values"]);
}

#[tokio::test]
async fn a_file_that_is_nested_too_deeply_is_refused() {
    let report = check_json("[".repeat(100_000)).await;

    assert_has(report.problems, &["limit of 128 levels"]);
}

#[tokio::test]
async fn a_file_that_is_too_large_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    // The file is sparse, so its gibibyte takes no space on the disk.
    let file = File::create(folder.path().join("mcp.json")).unwrap();
    file.set_len(1 << 30).unwrap();
    drop(file);

    let ended = run(&mut program(folder.path(), &["check", "--offline"]), "").await;

    assert_has(ended.stdout, &["limit of 32 MiB"]);
}

#[tokio::test]
async fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["check", "--offline", "--config", "none.json"];

    let ended = run(&mut program(folder.path(), &arguments), "").await;

    assert_has(ended.stdout, &["none.json: cannot read it"]);
}
