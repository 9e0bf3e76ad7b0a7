//! Where the files of other hosts have their servers, and which servers their lists reach. The
//! rules for tools are tested in `shaping::hosts`.

use toolnexus::{Toolkit, Value, json};

use super::{check, check_json};
use crate::support::{MOCK, assert_has, program, run, write};

fn server_a() -> Value {
    json!({ "a": { "command": "x" } })
}

#[tokio::test]
async fn servers_are_found_under_settings_in_a_list_and_in_the_project_of_the_working_directory() {
    for layout in [
        json!({ "settings": { "mcp": { "servers": server_a() } } }),
        json!({ "settings": { "mcp.servers": server_a() } }),
        json!([{ "name": "a", "command": "x" }]),
        json!({ "projects": { ".": { "mcpServers": server_a() } } }),
    ] {
        let report = check_json(&layout).await;

        assert_eq!(report.servers[0]["name"], "a", "{layout}");
    }
}

#[tokio::test]
async fn keys_without_quotes_are_read_with_a_warning() {
    let report = check_json(r#"{ mcpServers: { a: { command: "x" } } }"#).await;

    assert_eq!(report.servers[0]["name"], "a");
    assert_has(report.problems, &["warning", "keys with no quotes"]);
}

/// Whether the server `a` of one file is enabled, beside a `second` file.
async fn is_enabled_beside(second: &Value) -> bool {
    let first = json!({ "mcpServers": server_a() }).to_string();
    let second = second.to_string();

    let report = check(&[("a.json", first.as_bytes()), ("b.json", second.as_bytes())]).await;

    report.servers[0]["enabled"] == true
}

#[tokio::test]
async fn a_list_of_servers_to_turn_off_holds_for_every_file() {
    for mut second in [
        json!({ "disabledMcpServers": ["a"] }),
        json!({ "disabledMcpjsonServers": ["a"] }),
        json!({ "deniedMcpServers": [{ "serverName": "a" }] }),
        json!({ "excludeMCPServers": ["a"] }),
        json!({ "mcp": { "excluded": ["a"] } }),
    ] {
        assert!(!is_enabled_beside(&second).await, "{second}");

        second["mcpServers"] = json!({ "b": { "command": "x" } });
        assert!(!is_enabled_beside(&second).await, "{second}");
    }
}

fn lists_that_allow_only_b() -> [Value; 3] {
    [
        json!({ "allowedMcpServers": [{ "serverName": "b" }] }),
        json!({ "allowMCPServers": ["b"] }),
        json!({ "mcp": { "allowed": ["b"] } }),
    ]
}

#[tokio::test]
async fn a_list_of_the_only_servers_to_use_holds_for_its_own_file() {
    for mut config in lists_that_allow_only_b() {
        config["mcpServers"] = server_a();

        let report = check_json(&config).await;

        assert_eq!(report.servers[0]["enabled"], false, "{config}");
    }
}

#[tokio::test]
async fn in_a_file_with_no_servers_such_a_list_holds_for_every_file() {
    for second in lists_that_allow_only_b() {
        assert!(!is_enabled_beside(&second).await, "{second}");
    }
}

#[tokio::test]
async fn a_file_with_only_such_a_list_keeps_the_servers_that_it_names_and_gets_no_warning() {
    let servers = br#"{"mcpServers": {"b": {"command": "x"}}}"#;
    for list in lists_that_allow_only_b().map(|it| it.to_string()) {
        let report = check(&[("list.json", list.as_bytes()), ("b.json", servers)]).await;

        assert_eq!(report.servers[0]["enabled"], true, "{list}");
        assert_eq!(report.problems, "", "{list}");
    }
}

#[tokio::test]
async fn in_a_file_with_servers_such_a_list_leaves_the_other_files_alone() {
    for mut second in lists_that_allow_only_b() {
        second["mcpServers"] = json!({ "b": { "command": "x" } });

        assert!(is_enabled_beside(&second).await, "{second}");
    }
}

#[tokio::test]
async fn a_rule_for_a_server_from_elsewhere_gets_no_warning() {
    let permissions = json!({ "deny": ["mcp__git__push"] });

    let report = check_json(json!({ "mcpServers": server_a(), "permissions": permissions })).await;

    assert_eq!(report.problems, "");
}

#[tokio::test]
async fn a_rule_with_a_condition_on_the_arguments_holds_for_every_call() {
    let permissions = json!({ "deny": ["mcp__up__pid(path:/etc/*)"] });
    let config = json!({ "mcpServers": { "up": { "command": MOCK } }, "permissions": permissions });

    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    assert!(toolkit.get("up_env").is_some() && toolkit.get("up_pid").is_none());
    toolkit.close().await;
}

#[tokio::test]
async fn the_experimental_environment_local_is_accepted() {
    let entry = json!({ "command": "x", "experimental_environment": "local" });

    let report = check_json(json!({ "mcpServers": { "a": entry } })).await;

    assert_eq!(report.problems, "");
}

/// Whether a server with `entry` inherits `variable`, in a file that has `settings` too.
async fn inherits(mut entry: Value, mut settings: Value, variable: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let tools = write(
        folder.path(),
        "tools.json",
        r#"{"tools": [{"name": "show"}]}"#,
    );
    entry["command"] = json!([MOCK, "defined", tools]);
    settings["mcpServers"] = json!({ "up": entry });
    write(folder.path(), "mcp.json", settings.to_string());
    let mut command = program(folder.path(), &["call", "up_show"]);

    let seen = run(command.env(variable, "C"), "").await.json();

    seen["env"][variable].is_string()
}

#[tokio::test]
async fn a_blocked_variable_is_inherited_if_inherit_env_names_it() {
    let redaction = json!({ "environmentVariableRedaction": { "blocked": ["REGION"] } });
    let settings = json!({ "security": redaction });

    assert!(!inherits(json!({}), settings.clone(), "REGION").await);
    assert!(inherits(json!({ "inheritEnv": ["REGION"] }), settings, "REGION").await);
}

#[tokio::test]
async fn env_vars_leaves_a_server_the_usual_variables_of_a_shell() {
    for (variable, expected) in [("LANG", true), ("TERM", true), ("REGION", false)] {
        let is_inherited = inherits(json!({ "env_vars": [] }), json!({}), variable).await;

        assert_eq!(is_inherited, expected, "{variable}");
    }
}
