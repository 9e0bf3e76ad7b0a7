//! The keys with which other hosts restrict servers and tools.

use toolnexus::{Outcome, Toolkit, Value, json};

use super::site::{Checked, Site, open, with};
use crate::support::{assert_has, run};

/// Says what happens to a call of `get`, which is read-only, and to one of `put`.
async fn verdicts(toolkit: &Toolkit) -> [&'static str; 2] {
    let verdict = async |name| match toolkit.execute(name, json!({})).await {
        Outcome::Done(_) => "runs",
        Outcome::Suspended(_) => "asks",
        _ => "denied",
    };
    [verdict("up_get").await, verdict("up_put").await]
}

fn site() -> Site {
    let site = Site::new();
    let read_only = json!({ "annotations": { "readOnlyHint": true } });
    site.define(json!([with(open("get"), read_only), open("put")]));
    site
}

fn restrictions() -> Vec<(Value, [&'static str; 2])> {
    let zed = |rules| json!({ "agent": { "tool_permissions": rules } });
    let profile = json!({
        "enable_all_context_servers": false,
        "context_servers": { "up": { "tools": { "get": true } } },
    });
    let amp = json!([
        { "tool": "mcp__up__get", "action": "allow" },
        { "tool": "mcp__*", "action": "ask" },
    ]);
    let amp_servers = json!([{ "matches": { "command": "*mock*" }, "action": "reject" }]);
    let by_pattern = json!({
        "mcp:up:get": { "default": "allow", "always_confirm": [{ "pattern": "." }] },
        "mcp:up:put": { "always_deny": [{ "pattern": "." }] },
    });
    vec![
        (zed(json!({ "tools": by_pattern })), ["asks", "denied"]),
        (json!({ "excludeTools": ["up__put"] }), ["runs", "denied"]),
        (
            json!({ "permissions": { "deny": ["mcp__up__put", "Bash(rm:*)"] } }),
            ["runs", "denied"],
        ),
        (
            json!({ "permissions": { "ask": ["mcp__up"], "deny": ["mcp__*__get"] } }),
            ["denied", "asks"],
        ),
        (
            json!({ "permissions": { "deny": ["mcp__u", "mcp__upper__put"] } }),
            ["runs", "runs"],
        ),
        (
            json!({ "tools": { "exclude": ["put"], "confirmationRequired": ["mcp_up_get"] } }),
            ["asks", "denied"],
        ),
        (
            json!({ "tools": { "up*": false, "up_get": true } }),
            ["runs", "denied"],
        ),
        (
            json!({ "permission": { "*": "ask", "up_p?t": "deny" } }),
            ["asks", "denied"],
        ),
        (
            json!({ "permission": { "bash": "ask" }, "tools": { "write": false } }),
            ["runs", "runs"],
        ),
        (
            zed(json!({ "default": "confirm", "tools": { "mcp:up:put": { "default": "deny" } } })),
            ["asks", "denied"],
        ),
        (
            json!({ "agent": { "default_profile": "p", "profiles": { "p": profile } } }),
            ["runs", "denied"],
        ),
        (
            json!({ "amp.tools.disable": ["mcp__up__g*"] }),
            ["denied", "runs"],
        ),
        (json!({ "amp.permissions": amp }), ["runs", "asks"]),
        (
            json!({ "disabledMcpjsonServers": ["up"] }),
            ["denied", "denied"],
        ),
        (
            json!({ "deniedMcpServers": [{ "serverName": "up" }] }),
            ["denied", "denied"],
        ),
        (json!({ "allowedMcpServers": [] }), ["denied", "denied"]),
        (
            json!({ "allowedMcpServers": [{ "serverName": "up" }] }),
            ["runs", "runs"],
        ),
        (
            json!({ "allowedMcpServers": [{ "serverName": "up" }, { "serverCommand": ["x"] }] }),
            ["denied", "denied"],
        ),
        (
            json!({ "amp.mcpPermissions": amp_servers }),
            ["denied", "denied"],
        ),
    ]
}

#[tokio::test]
async fn what_a_hosts_file_forbids_or_asks_about_holds() {
    let site = site();
    for (settings, expected) in restrictions() {
        let servers = json!({ "mcpServers": { "up": site.entry(json!({})) } });
        site.write("mcp.json", with(servers, settings.clone()));

        assert_eq!(
            verdicts(&site.toolkit().await).await,
            expected,
            "{settings}"
        );
    }
}

#[tokio::test]
async fn it_also_holds_from_a_file_of_settings_beside_that_of_the_servers() {
    let site = site();
    site.configure(json!({}), json!({}));
    for (settings, expected) in restrictions() {
        let builder = Toolkit::builder().config(settings.clone());
        let toolkit = builder.config(site.join("mcp.json")).build().await.unwrap();

        assert_eq!(verdicts(&toolkit).await, expected, "{settings}");
    }
}

#[tokio::test]
async fn codexs_approval_modes_hold() {
    let site = site();
    for (entry, expected) in [
        (
            json!({ "default_tools_approval_mode": "prompt" }),
            ["asks", "asks"],
        ),
        (
            json!({ "default_tools_approval_mode": "writes" }),
            ["runs", "asks"],
        ),
        (
            json!({ "tools": { "get": { "approval_mode": "prompt" } } }),
            ["asks", "runs"],
        ),
        (
            json!({
                "default_tools_approval_mode": "prompt",
                "tools": { "put": { "approval_mode": "approve" } },
            }),
            ["asks", "runs"],
        ),
        (
            json!({ "default_tools_approval_mode": "sometimes" }),
            ["denied", "denied"],
        ),
    ] {
        site.configure(entry.clone(), json!({}));

        assert_eq!(verdicts(&site.toolkit().await).await, expected, "{entry}");
    }
}

#[tokio::test]
async fn a_remote_server_is_allowed_by_its_host_and_not_by_its_path() {
    let site = Site::new();
    let servers = json!({
        "in": { "url": "https://api.corp.example/mcp" },
        "out": { "url": "https://other.example/x.corp.example/mcp" },
    });
    let allowed = json!([{ "serverUrl": "https://*.corp.example/*" }]);
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "allowedMcpServers": allowed }),
    );

    let servers = site.check_offline().await.servers;

    assert_eq!(
        (&servers[0]["enabled"], &servers[1]["enabled"]),
        (&json!(true), &json!(false))
    );
}

#[tokio::test]
async fn a_project_with_no_servers_of_its_own_turns_off_the_users() {
    let site = Site::new();
    let project =
        json!({ site.path.to_str().unwrap(): { "mcpServers": {}, "disabledMcpServers": ["up"] } });
    site.write(
        "mcp.json",
        json!({ "mcpServers": { "up": site.entry(json!({})) }, "projects": project }),
    );

    assert_eq!(site.check_offline().await.servers[0]["enabled"], false);
}

#[tokio::test]
async fn geminis_sandbox_fails_a_local_entry_that_says_nothing_of_its_own() {
    let site = Site::new();
    for (entry, status) in [(json!({}), 1), (json!({ "sandboxEnabled": false }), 0)] {
        let servers = json!({ "up": site.entry(entry), "remote": { "url": "http://127.0.0.1:9" } });
        site.write(
            "mcp.json",
            json!({ "mcpServers": servers, "tools": { "sandbox": "docker" } }),
        );

        let checked = site.check_offline().await;

        assert_eq!(checked.status, status, "{}", checked.problems);
        assert_eq!(
            checked.servers.as_array().unwrap().last().unwrap()["name"],
            "remote"
        );
    }
}

#[tokio::test]
async fn geminis_list_of_blocked_variables_holds() {
    let site = Site::new();
    let security =
        json!({ "environmentVariableRedaction": { "enabled": true, "blocked": ["ONE"] } });
    site.write(
        "mcp.json",
        json!({ "mcpServers": { "up": site.entry(json!({})) }, "security": security }),
    );
    let variables = [("ONE", "1"), ("TWO", "2"), ("A_TOKEN", "3")];

    let seen = run(site.program(&["call", "up_put"]).envs(variables), "")
        .await
        .json();

    assert_eq!(
        variables.map(|(name, _)| seen["env"][name].is_string()),
        [false, true, false]
    );
}

#[tokio::test]
async fn an_unknown_key_that_seems_to_restrict_fails_its_entry() {
    let check = async |entry| -> Checked { Site::with(entry, json!({})).check_offline().await };

    for entry in [
        json!({ "blockedTools": ["put"] }),
        json!({ "includeTool": ["get"] }),
        json!({ "available_tools": ["get"] }),
        json!({ "readOnly": true }),
        json!({ "require_approval": "always" }),
    ] {
        let checked = check(entry).await;
        assert_eq!(checked.status, 1);
        assert_has(checked.problems, &["seems to restrict it"]);
    }
    for entry in [
        json!({ "blockedTools": [] }),
        json!({ "readOnly": false }),
        json!({ "require_approval": "never" }),
        json!({ "autoConfirm": ["get"] }),
        json!({ "blockchain": "main", "alwaysAllowed": ["get"], "disabledAt": "2026-01-01" }),
        json!({ "_disabled_args": ["-v"], "skipConfirmation": true, "disableTelemetry": true }),
    ] {
        assert_eq!(check(entry).await.status, 0);
    }
}

#[tokio::test]
async fn a_key_that_leaves_tools_out_is_never_taken_for_one_that_lets_them_in() {
    for key in ["blockedTools", "disallowedTools", "denied_tools"] {
        let site = Site::with(json!({ key: ["put"] }), json!({}));

        let checked = site.check_offline().await;

        assert_has(checked.problems, &["did you mean `excludeTools`?"]);
    }
}

#[tokio::test]
async fn a_top_level_access_rule_that_names_no_callers_gets_a_warning() {
    let site = Site::with(json!({}), json!({}));
    let file = json!({ "mcpServers": {}, "access": [{ "tools": ["*"] }] });

    let checked = check_with(&site, json!({}), file).await;

    assert_has(
        checked.problems,
        &["`access` has no effect at the top level"],
    );
}

/// Writes the site's config and a second file, and returns what `check` finds in both.
async fn check_with(site: &Site, entry: Value, second: Value) -> Checked {
    site.configure(entry, json!({}));
    site.write("second.json", second);
    let arguments = ["check", "--offline", "--json", "--config", "mcp.json"];
    Checked::of(site.program(&arguments).args(["--config", "second.json"])).await
}

#[tokio::test]
async fn a_rule_that_names_a_server_holds_from_a_file_with_other_servers() {
    let site = site();
    site.configure(json!({}), json!({}));
    let servers = json!({ "mcpServers": { "other": site.entry(json!({})) } });
    for (settings, expected) in [
        (
            json!({ "permissions": { "deny": ["mcp__up__put"] } }),
            ["runs", "denied"],
        ),
        (
            json!({ "deniedMcpServers": [{ "serverName": "up" }] }),
            ["denied", "denied"],
        ),
        (json!({ "permission": { "*": "deny" } }), ["runs", "runs"]),
    ] {
        let builder = site
            .builder()
            .config(with(servers.clone(), settings.clone()));

        assert_eq!(
            verdicts(&builder.build().await.unwrap()).await,
            expected,
            "{settings}"
        );
    }
}

#[tokio::test]
async fn a_file_of_rules_alone_is_no_problem() {
    let rules = json!({ "permissions": { "deny": ["mcp__up__put"] } });

    assert_eq!(check_with(&site(), json!({}), rules).await.problems, "");
}

#[tokio::test]
async fn a_sandbox_that_another_file_asks_for_keeps_a_server_from_running_without_one() {
    let site = site();
    let gemini = json!({ "tools": { "sandbox": "docker" } });
    for second in [gemini, json!({ "sandboxEnabled": true })] {
        let silent = check_with(&site, json!({}), second.clone()).await;
        let stated = check_with(&site, json!({ "sandboxEnabled": false }), second).await;

        assert_has(
            silent.problems,
            &["it asks for a sandbox, but the server `up`"],
        );
        assert_eq!(silent.servers[0]["enabled"], false);
        assert_eq!(
            (stated.status, &stated.servers[0]["enabled"]),
            (0, &json!(true))
        );
    }
}

#[tokio::test]
async fn a_key_that_has_no_effect_at_the_top_level_is_reported() {
    let site = site();
    for (setting, message) in [
        (json!({ "inheritEnv": false }), "in each server's entry"),
        (
            json!({ "sandboxEnable": true }),
            "did you mean `sandboxEnabled`",
        ),
        (json!({ "lock": "tools.lock" }), "move it under `toolnexus`"),
        (json!({ "redact": ["abc"] }), "move it under `toolnexus`"),
    ] {
        let servers = json!({ "mcpServers": { "up": site.entry(json!({})) } });
        site.write("mcp.json", with(servers, setting));

        assert_has(site.check_offline().await.problems, &[message]);
    }
}
