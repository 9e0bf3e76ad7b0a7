//! Files that are broken or ambiguous.

use toolnexus::json;

use super::{check, check_json};
use crate::support::{assert_has, program, run, write};

#[tokio::test]
async fn broken_syntax_gives_the_place_the_cure_and_the_line_without_its_secrets() {
    for (line, cure) in [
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
        let report = check_json(format!("{{\n\"mcpServers\": {{\n{line}\n}}\n}}")).await;
        assert_eq!((report.status, &report.servers), (1, &json!([])));
        assert_has(
            &report.problems,
            &["mcp.json: line 3, column", cure, "    3 | "],
        );
        assert!(!report.problems.contains("hunter2"), "{}", report.problems);
    }
    assert_has(
        check_json("{}\n{}").await.problems,
        &["line 2", "join the objects"],
    );
    assert_has(check_json("<!DOCTYPE html>").await.problems, &["web page"]);
    assert_has(
        check_json(r#"{"mcpServers": {"#).await.problems,
        &["closing bracket"],
    );
    assert_has(
        check(&[("c.toml", b"[mcp_servers.a]\ncommand = \"C:\\Users\"")])
            .await
            .problems,
        &["c.toml: line 2", "single quotes"],
    );
}

#[tokio::test]
async fn one_bad_entry_costs_no_other() {
    for (entry, words) in [
        (
            json!({ "commnd": "x" }),
            &["neither `command` nor `url`", "did you mean `command`"][..],
        ),
        (
            json!({ "command": "x", "url": "http://127.0.0.1:9" }),
            &["both `command` and `url`"],
        ),
        (
            json!({ "type": "htp", "url": "http://127.0.0.1:9" }),
            &["did you mean `http`"],
        ),
        (
            json!({ "type": "stdio", "url": "http://127.0.0.1:9" }),
            &["no `command`"],
        ),
        (
            json!({ "command": "x", "args": [["nested"]] }),
            &["`args` must be a list of strings"],
        ),
        (
            json!({ "command": "x", "timeout": "soon" }),
            &["`timeout` must be"],
        ),
        (
            json!({ "command": "x", "timeout": -1 }),
            &["`timeout` must be"],
        ),
        (
            json!({ "command": "x", "enabled": "maybe" }),
            &["`enabled` must be"],
        ),
        (
            json!({ "command": "x", "tools": { "a": "perhaps" } }),
            &["`tools` must be"],
        ),
        (json!({ "command": "PIN=1 x" }), &["move that to `env`"]),
        (
            json!({ "command": "x", "args": "System.Object[]" }),
            &["-Depth 10"],
        ),
        (json!({ "command": "cd x && y" }), &["needs a shell"]),
        (
            json!({ "command": "C:\tools\new.exe" }),
            &["double each backslash"],
        ),
        (json!("x"), &["an object with `command` or `url`"]),
    ] {
        let report = check_json(format!(
            "{:#}",
            json!({ "mcpServers": { "bad": entry, "good": { "command": "y" } } })
        ))
        .await;
        assert_eq!(
            (
                report.status,
                &report.servers[0]["name"],
                report.servers.get(1)
            ),
            (1, &json!("good"), None),
            "{entry}"
        );
        assert_has(
            report.problems,
            &[&["mcp.json: line ", "the server `bad`"], words].concat(),
        );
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
        assert_eq!(
            (report.status, &report.servers[0]["name"]),
            (1, &json!("a"))
        );
        assert_has(&report.problems, &["the server `a`", cause]);
        assert!(!report.problems.contains("hunter2"));
    }
}

#[tokio::test]
async fn nothing_is_dropped_in_silence() {
    for (text, remark) in [
        ("", "it has no servers"),
        (r#"{"mcpServers": {}}"#, "it has no servers"),
        (
            r#"{"mcpSevers": {"a": {"command": "x"}}}"#,
            "not under `mcpSevers`",
        ),
        (
            r#"{"mcpServer": {"a": {"command": "x"}}}"#,
            "write `mcpServers`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}"#,
            "`a` is given twice",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x", "agrs": []}}}"#,
            "did you mean `args`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x", "args": ["–y"]}}}"#,
            "long dash",
        ),
        (
            r#"{"mcpServers": {}, "a": {"command": "x", "args": []}}"#,
            "stands outside `mcpServers`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x"}}, "mcpSevers": {"b": {"command": "x"}}}"#,
            "did you mean `mcpServers`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x", "args": ["$HOME/x"]}}}"#,
            "write `${NAME}`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x", "args": ["%USERPROFILE%/x"]}}}"#,
            "write `${NAME}`",
        ),
        (
            r#"{"mcpServers": {"a": {"url": "http://127.0.0.1:9/?a=1&amp;b=2"}}}"#,
            "write `&`",
        ),
        (
            r#"{"context_servers": {"a": {"source": "extension", "settings": {}}}}"#,
            "extension",
        ),
        (r#"{"command": "x"}"#, "is read as `mcp`"),
        (
            r#"{"projects": {"/elsewhere": {"mcpServers": {"a": {"command": "x"}}}}}"#,
            "only in that folder",
        ),
    ] {
        assert_has(check_json(text).await.problems, &["mcp.json", remark]);
    }
}

#[tokio::test]
async fn a_mistake_in_our_own_settings_stops_start_up() {
    let tokens = r#"{"tokens": {"ci": "hunter2"}}"#;
    for (members, cause) in [
        (
            format!(r#""toolnexus": {{"atuh": {tokens}}}"#),
            "`toolnexus.atuh`: unknown key; did you mean `auth`?",
        ),
        (
            r#""toolnexus": {"auth": {"token": {"ci": "hunter2"}}}"#.into(),
            "did you mean `tokens`?",
        ),
        (
            r#""toolnexus": {"auth": {"tokens": "hunter2"}}"#.into(),
            "`toolnexus.auth.tokens`: expected an object",
        ),
        (r#""toolnexus": {"auth": null}"#.into(), "`tokens` is empty"),
        (
            r#""toolnexus": {"auth": {"tokens": {}}}"#.into(),
            "`tokens` is empty",
        ),
        (
            r#""toolnexus": {"auth": {"tokens": {"ci": "${NOT_SET_ANYWHERE}"}}}"#.into(),
            "is not set",
        ),
        (
            r#""toolnexus": {"auth": {"tokens": {"a": "hunter2", "b": "hunter2"}}}"#.into(),
            "another caller's",
        ),
        (
            format!(r#""toolnexus": {{"auth": {tokens}}}, "toolnexus": {{}}"#),
            "given twice",
        ),
        (
            format!(r#""toolnexsus": {{"auth": {tokens}}}"#),
            "did you mean `toolnexus`?",
        ),
        (
            format!(r#""mcpServers": {{"toolnexus": {{"auth": {tokens}}}}}"#),
            "move it to the top level",
        ),
        (format!(r#""toolnexus.auth": {tokens}"#), "nest it"),
        (
            format!(
                r#""mcp": {{"servers": {{"a": {{"command": "x", "toolnexus": {{"auth": {tokens}}}}}}}}}"#
            ),
            "move it to the top level",
        ),
        (format!(r#""auth": {tokens}"#), "move it under `toolnexus`"),
        (
            r#""toolnexus": {"limits": {"requestByte": 1}}"#.into(),
            "did you mean `requestBytes`",
        ),
        (
            r#""toolnexus": {"store": "redis://me:hunter2@db"}"#.into(),
            "is not known",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "mcp.json", format!("{{{members}}}"));
        let ended = run(&mut program(folder.path(), &[]), "").await;
        assert_eq!(ended.status, 1, "{members}");
        assert_has(&ended.stderr, &[cause]);
        assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
    }
    assert_has(
        check_json(r#"{"toolnexus": {"lml": {}, "stoer": ""}}"#)
            .await
            .problems,
        &["`llm`", "`store`"],
    );
}

#[tokio::test]
async fn lists_elsewhere_in_a_file_turn_servers_off() {
    for list in [
        r#""excludeMCPServers": ["a"]"#,
        r#""allowMCPServers": ["b"]"#,
        r#""disabledMcpjsonServers": ["a"]"#,
        r#""mcp": {"excluded": "a"}"#,
    ] {
        let report = check_json(format!(
            r#"{{{list}, "mcpServers": {{"a": {{"command": "x"}}, "b": {{"command": "x"}}}}}}"#
        ))
        .await;
        assert_eq!(
            [&report.servers[0]["enabled"], &report.servers[1]["enabled"]],
            [false, true],
            "{list}"
        );
    }
}

#[tokio::test]
async fn files_past_the_limits_are_refused() {
    assert_has(
        check_json("[0,".repeat(1_100_000)).await.problems,
        &["limit of 2000000 values"],
    );
    assert_has(
        check_json("[".repeat(100_000)).await.problems,
        &["limit of 128 levels"],
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::File::create(folder.path().join("mcp.json"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    assert_has(
        run(&mut program(folder.path(), &["check", "--offline"]), "")
            .await
            .stdout,
        &["limit of 32 MiB"],
    );
    assert_has(
        run(
            &mut program(
                folder.path(),
                &["check", "--offline", "--config", "none.json"],
            ),
            "",
        )
        .await
        .stdout,
        &["none.json: cannot read it"],
    );
}
