//! What `check` and start-up say about settings that do not do what they seem to.

use toolnexus::{Value, json};

use super::crm::Crm;
use super::gateway::{Gateway, command, config, folder_with, merge};
use crate::support::{
    MOCK, assert_has, builder, closed_port, mcp_and_a2a, run, serve, start_up_log,
};

fn with_server(more: Value) -> Value {
    let mut config = config(json!({ "mcpServers": { "up": { "command": [MOCK] } } }));
    merge(&mut config, more);
    config
}

/// Returns all that `check` prints for `config`, and all that start-up logs.
async fn remarks(config: &Value) -> [String; 2] {
    let folder = folder_with(config);
    let checked = run(&mut command(&folder, &["check"]), "").await;
    let (mut child, log) = start_up_log(&mut command(&folder, &[])).await;
    child.kill().await.unwrap();
    [checked.stdout + &checked.stderr, log]
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_gets_a_warning_with_the_near_name() {
    let config = with_server(json!({
        "mcpServers": { "up": { "tools": { "crahs": false } } },
        "mcpServer": { "tools": ["*", "whoamy"] },
        "toolnexus": {
            "access": [{ "roles": ["manger"], "tools": ["up_pdi"], "agents": ["clerc"] }],
            "approval": { "rules": [{ "tools": ["delte*"], "by": { "callers": ["mikee"] } }] },
            "subagents": {
                "helper": { "description": "Helps.", "instructions": "Help.", "tools": ["enroll"] },
            },
        },
    }));

    for said in remarks(&config).await {
        for (wrong, near) in [
            ("crahs", "crash"),
            ("whoamy", "whoami"),
            ("manger", "manager"),
            ("up_pdi", "up_pid"),
            ("clerc", "clerk"),
            ("delte*", "delet"),
            ("mikee", "mike"),
            ("enroll", "enrol"),
        ] {
            let line = said
                .lines()
                .find(|line| line.contains(&format!("`{wrong}`")));
            assert_has(
                line.unwrap_or(&said),
                &["matches nothing", &format!("mean `{near}")],
            );
        }
    }
}

fn misspelt_rule_for(crm: &Crm, headers: Value) -> Value {
    let mut config =
        crm.config(json!({ "perCaller": true, "forwardHeaders": ["X-User"], "headers": headers }));
    merge(
        &mut config,
        json!({ "toolnexus": { "approval": { "tools": ["crm_cuont"] } } }),
    );
    config
}

const MISSPELT: [&str; 2] = ["`crm_cuont`, which matches nothing", "`crm_count`"];

#[tokio::test]
async fn a_pattern_for_a_server_with_a_session_for_each_caller_is_checked_too() {
    let crm = Crm::start().await;

    for said in remarks(&misspelt_rule_for(&crm, json!({ "X-User": "service" }))).await {
        assert_has(said, &MISSPELT);
    }
}

#[tokio::test]
async fn a_pattern_for_a_server_that_lists_only_for_callers_is_checked_once_it_has() {
    let crm = Crm::start().await;
    let config = misspelt_rule_for(&crm, json!({}));
    for said in remarks(&config).await {
        assert!(!said.contains("crm_cuont"), "{said}");
    }
    let gateway = Gateway::start(config).await;

    gateway
        .person("ann")
        .sending("x-user", "annie")
        .tools("")
        .await;

    gateway.logged(&MISSPELT).await;
}

#[tokio::test]
async fn with_authentication_a_stateful_server_is_said_to_be_shared() {
    const SHARED: &str = "the MCP server `up` is shared";

    for said in remarks(&with_server(json!({}))).await {
        assert_has(said, &[SHARED, "perCaller"]);
    }
    for change in [
        json!({ "mcpServers": { "up": { "perCaller": true } } }),
        json!({ "toolnexus": null }),
    ] {
        for said in remarks(&with_server(change.clone())).await {
            assert!(!said.contains(SHARED), "{change}: {said}");
        }
    }
}

#[tokio::test]
async fn an_unknown_role_gets_no_warning_once_roles_come_from_a_claim() {
    let jwt = json!({ "issuer": closed_port(), "audience": "us", "rolesClaim": "roles" });
    let access = json!([{ "roles": ["manger"], "tools": ["*"] }]);
    let config = config(json!({ "toolnexus": { "auth": { "jwt": jwt }, "access": access } }));

    for said in remarks(&config).await {
        assert!(!said.contains("manger"), "{said}");
    }
}

#[tokio::test]
async fn a_remote_server_is_said_to_be_shared_only_if_it_keeps_a_session() {
    let crm = Crm::start().await;
    let stateless = serve(mcp_and_a2a(builder())).await;
    let mut config = crm.config(json!({ "headers": { "X-User": "service" } }));
    config["mcpServers"]["stateless"] = json!({ "url": format!("{}/mcp", stateless.url()) });

    for said in remarks(&config).await {
        assert_has(&said, &["`crm` is shared"]);
        assert!(!said.contains("`stateless` is shared"), "{said}");
    }
}
