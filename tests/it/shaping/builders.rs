//! The builder methods that stand for keys of a gateway's config.

use std::time::Duration;

use toolnexus::mcp::Sandbox;
use toolnexus::{Caller, Denied, McpServer, SourceState, Toolkit, ToolkitBuilder, json};

use super::lock::locked_site;
use super::site::{Site, seen, state};
use crate::support::{
    MOCK, assert_has, builder, http, mcp_and_a2a, names, reply, serve, wait_until, with_timeout,
};

fn server_of(site: &Site) -> McpServer {
    let tools = site.join("tools.json");
    McpServer::local("up", [MOCK, "defined", tools.to_str().unwrap()])
}

async fn ready(builder: ToolkitBuilder) -> Toolkit {
    let toolkit = builder.build().await.unwrap();
    with_timeout(toolkit.ready()).await;
    toolkit
}

#[tokio::test]
async fn lock_except_leaves_only_the_sources_that_it_names_alone() {
    let site = Site::new();
    for (pattern, expected) in [("u*", vec!["up_get", "up_put"]), ("other", vec![])] {
        let builder = Toolkit::builder()
            .server(server_of(&site))
            .lock(site.join("empty.lock"));

        let toolkit = ready(builder.lock_except([pattern])).await;

        assert_eq!(names(&toolkit), expected);
    }
}

#[tokio::test]
async fn a_lazy_server_waits_for_a_call_and_one_with_only_an_idle_timeout_starts_and_stops() {
    let site = locked_site(json!({})).await;
    let idling = server_of(&site).idle_timeout(Duration::from_millis(100));
    for (server, expected) in [(server_of(&site).lazy(), vec![]), (idling, vec!["start"])] {
        let builder = Toolkit::builder()
            .server(server)
            .lock(site.join("toolnexus.lock"));

        let toolkit = ready(builder).await;
        wait_until(async || state(&toolkit) == SourceState::Idle).await;

        assert_eq!(names(&toolkit), ["up_get", "up_put"]);
        assert_eq!(site.events(), expected);
    }
}

#[tokio::test]
async fn clear_env_keeps_a_variable_from_a_server_and_inherit_env_passes_it() {
    let site = Site::new();
    let variables = async |server: McpServer| {
        let toolkit = ready(Toolkit::builder().server(server)).await;
        let seen = seen(&toolkit, "up_put", json!({})).await;
        let names: Vec<_> = seen["env"].as_object().unwrap().keys().cloned().collect();
        names
    };
    let essential = variables(server_of(&site).clear_env()).await;
    let mut others = variables(server_of(&site)).await;
    others.retain(|name| !essential.contains(name));

    let passed = variables(server_of(&site).inherit_env([others[0].clone()])).await;

    others.retain(|name| passed.contains(name));
    assert_eq!(others.len(), 1);
}

#[tokio::test]
async fn a_sandbox_from_code_that_cannot_be_enforced_keeps_its_server_from_starting() {
    let site = Site::new();
    let server = server_of(&site).sandbox(Sandbox::new().deny_read(["*.pem"]));

    let toolkit = ready(Toolkit::builder().server(server)).await;

    assert_has(
        toolkit.status()[0].error.as_ref().unwrap(),
        &["its sandbox cannot be enforced"],
    );
    assert!(site.events().is_empty());
}

fn by_role_or_scope(token: Option<&str>) -> Result<Caller, Denied> {
    let ann = Caller::named("ann");
    Ok(match token {
        Some("role") => ann.with_role("admin"),
        Some("scope") => ann.with_claim("scope", "operate"),
        _ => ann.with_role("operate").with_claim("scope", "admin"),
    })
}

#[tokio::test]
async fn operator_role_and_operator_scope_make_operators() {
    let app = mcp_and_a2a(builder())
        .console(true)
        .authenticate(by_role_or_scope);
    let server = serve(app.operator_role("admin").operator_scope("operate")).await;

    for (token, expected) in [("role", true), ("scope", true), ("swapped", false)] {
        let request = http()
            .post(format!("{}/console/api/overview", server.url()))
            .header("x-toolnexus-console", "1")
            .json(&json!({}));

        let (_, overview) = reply(request.bearer_auth(token)).await;

        assert_eq!(overview["operator"], expected, "{token}");
    }
}

#[tokio::test]
async fn an_encryption_key_from_code_needs_32_characters() {
    for (length, is_accepted) in [(31, false), (32, true)] {
        let app = mcp_and_a2a(builder()).encryption_key("k".repeat(length));

        assert_eq!(app.build().await.is_ok(), is_accepted);
    }
}
