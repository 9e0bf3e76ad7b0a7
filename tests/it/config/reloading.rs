//! Which edits of a config apply, and when. `mcp::reload` and `people::reload` follow the calls and
//! the streams that are open during an edit.

use std::path::PathBuf;

use tempfile::TempDir;
use toolnexus::{Error, Server, Value, json};

use crate::mcp::{legacy, result};
use crate::support::{
    Log, MOCK, assert_has, builder, closed_port, http, listening, mcp_and_a2a, program, reply,
    serve, wait_until, write,
};

/// A server whose config a test edits.
struct Running {
    server: Server,
    file: PathBuf,
    folder: TempDir,
}

impl Running {
    async fn start(config: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = write(folder.path(), "mcp.json", config.to_string());
        let server = serve(mcp_and_a2a(builder().config(&file))).await;
        Self {
            server,
            file,
            folder,
        }
    }

    fn edit(&self, config: &Value) -> Result<(), Error> {
        std::fs::write(&self.file, config.to_string()).unwrap();
        self.server.service().toolkit().reload()
    }

    fn has_tool(&self, name: &str) -> bool {
        self.server.service().toolkit().get(name).is_some()
    }
}

fn with_mock() -> Value {
    json!({ "mcpServers": { "up": { "command": MOCK } } })
}

/// Sets the member of `config` at a dotted `path`.
fn set(mut config: Value, path: &str, value: &Value) -> Value {
    let mut member = &mut config;
    for key in path.split('.') {
        member = &mut member[key];
    }
    *member = value.clone();
    config
}

/// Each of the settings that the manual calls the rules, with a value.
fn rules() -> [(&'static str, Value); 5] {
    [
        (
            "toolnexus.access",
            json!([{ "callers": ["*"], "tools": ["*"] }]),
        ),
        ("toolnexus.approval", json!({ "tools": ["add"] })),
        ("toolnexus.overrides", json!({ "add": { "title": "Sum" } })),
        ("toolnexus.endpoints", json!({ "sums": ["add"] })),
        ("mcpServer.tools", json!(["*"])),
    ]
}

/// A config whose server never finishes starting.
fn with_silent_mock() -> Value {
    set(with_mock(), "mcpServers.up.args", &json!(["sleep"]))
}

#[tokio::test]
async fn the_old_connection_takes_calls_until_the_new_one_is_up() {
    let running = Running::start(with_mock()).await;
    let toolkit = running.server.service().toolkit();
    let pid = toolkit.execute("up_pid", json!({})).await.text();

    running.edit(&with_silent_mock()).unwrap();

    assert_eq!(toolkit.execute("up_pid", json!({})).await.text(), pid);
}

#[tokio::test]
async fn the_old_connection_takes_no_call_after_an_edit_that_may_forbid_one() {
    let others = [
        ("toolnexus.auth.tokens", json!({ "ann": "ann-token" })),
        ("mcpServers.up.excludeTools", json!(["env"])),
        ("mcpServers.up.prefix", json!("other")),
        ("mcpServers.up.inheritEnv", json!(false)),
        ("mcpServers.up.sandboxEnabled", json!(true)),
        ("mcpServers.up.forwardHeaders", json!(["x-user"])),
    ];
    for (path, value) in rules().into_iter().chain(others) {
        let running = Running::start(with_mock()).await;
        assert!(running.has_tool("up_pid"));

        running
            .edit(&set(with_silent_mock(), path, &value))
            .unwrap();

        assert!(!running.has_tool("up_pid"), "{path}");
    }
}

#[tokio::test]
async fn a_broken_edit_of_what_a_server_inherits_stops_it() {
    let running = Running::start(with_mock()).await;
    assert!(running.has_tool("up_pid"));

    let broken = set(with_mock(), "mcpServers.up.inheritEnv", &json!("none"));
    running.edit(&broken).unwrap();

    assert!(!running.has_tool("up_pid"));
}

#[tokio::test]
async fn the_old_config_stays_while_its_file_is_missing() {
    let running = Running::start(with_mock()).await;

    std::fs::remove_file(&running.file).unwrap();

    let error = running.server.service().toolkit().reload().unwrap_err();
    assert_has(error, &["missing or empty"]);
    assert!(running.has_tool("up_pid"));
}

#[tokio::test]
async fn no_rule_changes_together_with_tools_that_take_a_restart() {
    let running = Running::start(json!({ "toolnexus": {} })).await;

    for (tools, value) in [
        (
            "toolnexus.http",
            json!({ "order": { "url": closed_port() } }),
        ),
        (
            "toolnexus.openapi",
            json!({ "shop": { "document": "api.json" } }),
        ),
        ("toolnexus.subagents", json!({ "critic": {} })),
        ("toolnexus.skills", json!(["."])),
        ("toolnexus.builtins", json!({ "root": "." })),
        ("builtins", json!(true)),
        ("a2a", json!(true)),
    ] {
        for (rule, its_value) in rules() {
            let config = set(set(json!({}), tools, &value), rule, &its_value);

            let error = running.edit(&config).expect_err(rule);

            assert_has(error, &[&format!("`{tools}`"), "takes a restart"]);
        }
    }
}

#[tokio::test]
async fn a_rule_with_an_empty_list_of_callers_or_scopes_is_not_applied() {
    let running = Running::start(json!({ "toolnexus": {} })).await;

    for rule in [
        json!({ "callers": [], "scopes": ["admin"], "tools": ["*"] }),
        json!({ "callers": ["ann"], "scopes": [], "tools": ["*"] }),
    ] {
        let error = running.edit(&json!({ "toolnexus": { "access": [rule] } }));

        assert_has(error.unwrap_err(), &["restricts nobody"]);
    }
}

#[tokio::test]
async fn the_tools_that_mcp_serves_change_at_once() {
    let running = Running::start(json!({ "toolnexus": {} })).await;

    running
        .edit(&json!({ "mcpServer": { "tools": ["add"] } }))
        .unwrap();

    let listed = result(legacy(running.server.url(), "tools/list", json!({}))).await;
    assert_eq!(listed["tools"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn the_operators_change_at_once() {
    let config = json!({ "toolnexus": {
        "auth": { "tokens": { "ann": "ann-token" } },
        "access": [{ "callers": ["*"], "tools": ["*"] }],
    }});
    let running = Running::start(config.clone()).await;
    let status = async || {
        let request = http().get(format!("{}/metrics", running.server.url()));
        reply(request.bearer_auth("ann-token")).await.0
    };
    assert_eq!(status().await, 403);

    let edited = set(config, "toolnexus.operators.callers", &json!(["ann"]));
    running.edit(&edited).unwrap();

    assert_eq!(status().await, 200);
}

#[tokio::test]
async fn an_edit_of_an_env_file_restarts_its_server() {
    let running = Running::start(json!({ "toolnexus": {} })).await;
    write(running.folder.path(), "up.env", "VALUE=old");
    let config = set(with_mock(), "mcpServers.up.envFile", &json!("up.env"));
    running.edit(&config).unwrap();
    let toolkit = running.server.service().toolkit();
    let sees = async |value: &str| {
        let outcome = toolkit.execute("up_env", json!({})).await;
        outcome.text().contains(&format!(r#""value":"{value}""#))
    };
    wait_until(async || sees("old").await).await;

    write(running.folder.path(), "up.env", "VALUE=newer");

    wait_until(async || sees("newer").await).await;
}

#[tokio::test]
async fn an_edit_of_the_lock_file_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        r#"{"toolnexus": {"lock": "tools.lock"}}"#,
    );
    let (_server, _, lines) = listening(&mut program(folder.path(), &[])).await;
    let log = Log::of(lines);

    write(folder.path(), "tools.lock", "damaged");

    log.wait_for(&["the old config stays", "tools.lock"]).await;
}
