//! What an operator is shown of withheld tools and of callers' sessions, and what they may approve.

use axum::http::request::Parts;
use toolnexus::{
    Approval, ApprovalRule, Authenticator, Caller, Denied, Toolkit, Value, async_trait, json,
};

use super::Console;
use crate::mcp::modern;
use crate::support::{MOCK, assert_has, builder, http, mcp_and_a2a, reply, serve, tokens};

#[tokio::test]
async fn only_an_operator_is_shown_the_mistake_in_the_override_of_a_withheld_tool() {
    let overrides = json!({ "add": { "preset": { "orgg": "a" } } });
    let config = json!({ "toolnexus": { "overrides": overrides } });
    let app = mcp_and_a2a(builder().config(config));
    let server = serve(app.console(true).authenticate(tokens()).operator("ann")).await;

    let for_ann = Console::of(&server, "ann").get("servers").await;
    let for_bob = Console::of(&server, "bob").get("servers").await;

    assert_has(&for_ann["withheld"], &["add", "orgg"]);
    assert!(!for_bob.to_string().contains("orgg"), "{for_bob}");
    server.stop().await;
}

/// Takes any token for that of the caller whom it names, and so has no list of callers.
struct Anyone;

#[async_trait]
impl Authenticator for Anyone {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        let header = request.headers["authorization"].to_str().unwrap();
        let token = header.trim_start_matches("Bearer ");
        Ok(Caller::named(token.trim_end_matches("-token")))
    }
}

#[tokio::test]
async fn a_caller_whom_no_config_names_is_listed_once_they_have_used_the_server() {
    let config = json!({ "mcpServers": { "up": { "command": [MOCK], "perCaller": true } } });
    let app = mcp_and_a2a(Toolkit::builder().config(config)).console(true);
    let server = serve(app.authenticate(Anyone).operator("ann")).await;
    let ann = Console::of(&server, "ann");
    let accounts = async || ann.get("servers").await["sources"][0]["accounts"].to_string();
    assert!(!accounts().await.contains("zoe"));

    let call = modern(server.url(), "tools/call", json!({ "name": "up_pid" }));
    reply(call.bearer_auth("zoe-token")).await;

    assert_has(accounts().await, &["zoe"]);
    server.stop().await;
}

#[tokio::test]
async fn an_operator_who_is_one_of_its_approvers_gives_an_approval() {
    let rule = ApprovalRule::tools(["whoami"]).by_caller("ann");
    let app = mcp_and_a2a(builder().approval(Approval::rule(rule)));
    let server = serve(app.console(true).authenticate(tokens()).operator("ann")).await;
    let bob = Console::of(&server, "bob");
    let task = bob.call("whoami", json!({})).await;
    let url = format!("{}/approvals", server.url());
    let (_, open) = reply(http().get(&url).bearer_auth("ann-token")).await;
    let id = open["approvals"][0]["id"].as_str().unwrap();

    let decision = http().post(format!("{url}/{id}")).bearer_auth("ann-token");
    reply(decision.json(&json!({ "ok": true }))).await;

    let has_completed = |timeline: &Value| timeline["task"]["state"] == "completed";
    bob.timeline_once(&task, has_completed).await;
}
