//! Entries of MCP servers that are invalid, suspect, misplaced or turned off from elsewhere.

use toolnexus::json;

use super::assert_no_secret;
use crate::config::check_json;
use crate::support::assert_has;

#[tokio::test]
async fn an_invalid_entry_is_reported_and_the_other_entries_are_kept() {
    for (entry, causes) in [
        (
            json!({ "commnd": "x" }),
            vec!["neither `command` nor `url`", "did you mean `command`"],
        ),
        (
            json!({ "command": "x", "url": "http://127.0.0.1:9" }),
            vec!["both `command` and `url`"],
        ),
        (
            json!({ "type": "htp", "url": "http://127.0.0.1:9" }),
            vec!["did you mean `http`"],
        ),
        (
            json!({ "type": "stdio", "url": "http://127.0.0.1:9" }),
            vec!["no `command`"],
        ),
        (
            json!({ "command": "x", "args": [["nested"]] }),
            vec!["`args` must be a list of strings"],
        ),
        (
            json!({ "command": "x", "timeout": "soon" }),
            vec!["`timeout` must be"],
        ),
        (
            json!({ "command": "x", "timeout": -1 }),
            vec!["`timeout` must be"],
        ),
        (
            json!({ "command": "x", "enabled": "maybe" }),
            vec!["`enabled` must be"],
        ),
        (
            json!({ "command": "x", "tools": { "a": "perhaps" } }),
            vec!["`tools` must be"],
        ),
        (json!({ "command": "PIN=1 x" }), vec!["move that to `env`"]),
        // PowerShell's `ConvertTo-Json` writes this for a list that is nested too deeply.
        (
            json!({ "command": "x", "args": "System.Object[]" }),
            vec!["-Depth 10"],
        ),
        (json!({ "command": "cd x && y" }), vec!["needs a shell"]),
        // This Windows path is valid JSON, but its `\t` and `\n` are a tab and a line break.
        (
            json!({ "command": "C:\tools\new.exe" }),
            vec!["double each backslash"],
        ),
        (json!("x"), vec!["an object with `command` or `url`"]),
    ] {
        let config = json!({ "mcpServers": { "bad": entry, "good": { "command": "y" } } });

        let report = check_json(serde_json::to_string_pretty(&config).unwrap()).await;

        assert_eq!(report.status, 1, "{entry}");
        assert_eq!(report.servers[0]["name"], "good", "{entry}");
        assert_eq!(report.servers.get(1), None, "{entry}");
        assert_has(&report.problems, &["mcp.json: line ", "the server `bad`"]);
        assert_has(&report.problems, &causes);
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_is_listed_and_its_cause_named() {
    for (entry, cause) in [
        (
            json!({ "command": "x", "args": ["${NOT_SET_ANYWHERE}"] }),
            "`NOT_SET_ANYWHERE` is not set",
        ),
        (
            json!({ "url": "http://127.0.0.1:9", "headers": { "K": "${input:api-key}" } }),
            "set `API_KEY`",
        ),
        (
            json!({ "command": "x", "envFile": "none.env" }),
            "cannot read none.env",
        ),
        (
            json!({ "url": "http://127.0.0.1:99999/hunter2hunter2hunter2/mcp" }),
            "invalid port number",
        ),
        // A token was written where the name of its variable belongs.
        (
            json!({ "url": "http://127.0.0.1:9", "bearer_token_env_var": "hunter2hunter2hunter2" }),
            "is not set",
        ),
        (
            json!({ "url": "http://127.0.0.1:9", "headers": { "Authorization: hunter2": "" } }),
            "no header name",
        ),
        (
            json!({ "command": "${NOT_SET_ANYWHERE}", "PIN=hunter2": "" }),
            "`PIN=***` is not known",
        ),
        (
            json!({ "url": "localhost:9/mcp?key=hunter2" }),
            "must start with `http://`",
        ),
    ] {
        let report = check_json(json!({ "mcpServers": { "a": entry } })).await;

        assert_eq!(report.status, 1, "{entry}");
        assert_eq!(report.servers[0]["name"], "a", "{entry}");
        assert_has(&report.problems, &["the server `a`", cause]);
        assert_no_secret(&report.problems);
    }
}

/// Asserts that a file with `text` gets a problem that names the file and contains `remark`.
async fn assert_reported(text: &str, remark: &str) {
    let report = check_json(text).await;
    assert_has(report.problems, &["mcp.json", remark]);
}

#[tokio::test]
async fn a_file_without_servers_is_reported() {
    assert_reported("", "it has no servers").await;
    assert_reported(r#"{"mcpServers": {}}"#, "it has no servers").await;
}

#[tokio::test]
async fn a_server_outside_the_usual_section_is_reported() {
    for (text, remark) in [
        (
            r#"{"mcpSevers": {"a": {"command": "x"}}}"#,
            "not under `mcpSevers`",
        ),
        (
            r#"{"mcpServer": {"a": {"command": "x"}}}"#,
            "write `mcpServers`",
        ),
        (
            r#"{"mcpServers": {}, "a": {"command": "x", "args": []}}"#,
            "stands outside `mcpServers`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x"}}, "mcpSevers": {"b": {"command": "x"}}}"#,
            "did you mean `mcpServers`",
        ),
        (r#"{"command": "x"}"#, "is read as `mcp`"),
        (
            r#"{"projects": {"/elsewhere": {"mcpServers": {"a": {"command": "x"}}}}}"#,
            "only in that folder",
        ),
    ] {
        assert_reported(text, remark).await;
    }
}

#[tokio::test]
async fn a_server_that_is_given_twice_is_reported() {
    let text = r#"{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}"#;

    assert_reported(text, "`a` is given twice").await;
}

#[tokio::test]
async fn a_server_that_an_editors_extension_provides_is_reported() {
    let text = r#"{"context_servers": {"a": {"source": "extension", "settings": {}}}}"#;

    assert_reported(text, "extension").await;
}

#[tokio::test]
async fn a_likely_typo_in_an_entry_is_reported() {
    for (entry, remark) in [
        (json!({ "command": "x", "agrs": [] }), "did you mean `args`"),
        (json!({ "command": "x", "args": ["–y"] }), "long dash"),
        (
            json!({ "command": "x", "args": ["$HOME/x"] }),
            "write `${NAME}`",
        ),
        (
            json!({ "command": "x", "args": ["%USERPROFILE%/x"] }),
            "write `${NAME}`",
        ),
        (
            json!({ "url": "http://127.0.0.1:9/?a=1&amp;b=2" }),
            "write `&`",
        ),
    ] {
        let config = json!({ "mcpServers": { "a": entry } });

        assert_reported(&config.to_string(), remark).await;
    }
}

#[tokio::test]
async fn a_list_elsewhere_in_the_file_can_turn_a_server_off() {
    let servers = json!({ "a": { "command": "x" }, "b": { "command": "x" } });
    for config in [
        json!({ "excludeMCPServers": ["a"], "mcpServers": servers }),
        json!({ "allowMCPServers": ["b"], "mcpServers": servers }),
        json!({ "disabledMcpjsonServers": ["a"], "mcpServers": servers }),
        json!({ "mcp": { "excluded": "a" }, "mcpServers": servers }),
    ] {
        let report = check_json(&config).await;

        assert_eq!(report.servers[0]["enabled"], false, "{config}");
        assert_eq!(report.servers[1]["enabled"], true, "{config}");
    }
}
