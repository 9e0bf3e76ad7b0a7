//! Access rules, which hold the same through MCP, the bridge and an agent's model.

use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{
    A2aProfile, Agent, App, Caller, Client, Denied, Message, Rule, Server, Value, json,
};

use super::common::connect;
use crate::mcp::transports::open_sse;
use crate::mcp::{everything, legacy};
use crate::support::{assert_has, mcp_and_a2a, names, reply, serve};

fn caller_of_token(token: Option<&str>) -> Result<Caller, Denied> {
    let caller = |name: &str, scope: &str| Ok(Caller::named(name).with_claim("scope", scope));
    match token {
        Some("ann-no-scopes") => caller("ann", ""),
        Some("ann-read") => caller("ann", "read"),
        Some("ann-write") => caller("ann", "write"),
        Some("ann-read-write") => caller("ann", "read write"),
        Some("ann-write-read") => caller("ann", "write read"),
        Some("bob-read") => caller("bob", "read"),
        Some("bob-write-read") => caller("bob", "write read"),
        _ => Err(Denied::new("unknown token")),
    }
}

/// Makes an app with the agents `Desk` and `Vault`, one rule for Ann, and one rule for any caller
/// who has both of the scopes `read` and `write`.
fn app_with_rules(model: ScriptedModel) -> App {
    let rules = json!([
        {
            "callers": ["ann"],
            "tools": ["add", "f*", "refuse"],
            "exceptTools": ["refuse"],
            "agents": ["desk"],
            "resources": ["notes://1*"],
        },
        {
            "scopes": ["read", "write"],
            "tools": ["whoami"],
            "agents": ["*"],
            "prompts": ["*"],
        },
    ]);
    let profile = A2aProfile::new()
        .agent(Agent::over_toolkit("Desk"))
        .agent(Agent::over_toolkit("Vault"));
    mcp_and_a2a(everything().config(json!({ "toolnexus": { "access": rules } })))
        .a2a(profile)
        .client(Client::with_provider(model))
        .authenticate(caller_of_token)
}

async fn serve_with_rules() -> Server {
    serve(app_with_rules(ScriptedModel::new())).await
}

/// What the rules of [`app_with_rules`] allow the holder of a token.
struct Permissions {
    token: &'static str,
    tools: &'static [&'static str],
    agents: &'static [&'static str],
    may_get_prompts: bool,
    may_read_note_12: bool,
}

const EXPECTED_PERMISSIONS: [Permissions; 4] = [
    // Only the rule for Ann applies.
    Permissions {
        token: "ann-no-scopes",
        tools: &["add", "flip"],
        agents: &["desk"],
        may_get_prompts: false,
        may_read_note_12: true,
    },
    // Both rules apply.
    Permissions {
        token: "ann-read-write",
        tools: &["add", "flip", "whoami"],
        agents: &["desk", "vault"],
        may_get_prompts: true,
        may_read_note_12: true,
    },
    // Only the rule for the scopes applies.
    Permissions {
        token: "bob-write-read",
        tools: &["whoami"],
        agents: &["desk", "vault"],
        may_get_prompts: true,
        may_read_note_12: false,
    },
    // No rule applies.
    Permissions {
        token: "bob-read",
        tools: &[],
        agents: &[],
        may_get_prompts: false,
        may_read_note_12: false,
    },
];

/// Asserts that a call of `whoami` was refused as unknown if, and only if, the rules forbid it.
#[track_caller]
fn assert_whoami_follows_rules(expected: &Permissions, response: &str) {
    let is_forbidden = !expected.tools.contains(&"whoami");
    let was_refused = response.contains("unknown tool");
    assert_eq!(was_refused, is_forbidden, "{}: {response}", expected.token);
}

async fn mcp_request(server: &Server, token: &str, method: &str, params: Value) -> Value {
    let (_, body) = reply(legacy(server.url(), method, params).bearer_auth(token)).await;
    body
}

fn mcp_client(server: &Server, token: &str) -> McpClient {
    McpClient::new(server.service()).header("Authorization", &format!("Bearer {token}"))
}

#[tokio::test]
async fn an_mcp_client_has_only_the_allowed_tools() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let token = expected.token;

        let client = mcp_client(&server, token);
        let toolkit = client.toolkit().await.unwrap();
        assert_eq!(names(toolkit), expected.tools, "{token}");

        let body = mcp_request(&server, token, "tools/call", json!({ "name": "whoami" })).await;
        assert_whoami_follows_rules(&expected, &body.to_string());
    }
}

#[tokio::test]
async fn an_mcp_client_has_only_the_allowed_prompts() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let token = expected.token;

        let client = mcp_client(&server, token);
        let listed = client.toolkit().await.unwrap().prompts().len();
        let allowed = if expected.may_get_prompts { 1 } else { 0 };
        assert_eq!(listed, allowed, "{token}");

        let params = json!({ "name": "review", "arguments": { "code": "x", "tone": "blunt" } });
        let body = mcp_request(&server, token, "prompts/get", params).await;
        let has_result = body.get("result").is_some();
        assert_eq!(has_result, expected.may_get_prompts, "{token}: {body}");
    }
}

#[tokio::test]
async fn an_mcp_client_reads_only_the_allowed_resources() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let token = expected.token;
        for (uri, is_allowed) in [
            ("notes://12", expected.may_read_note_12),
            ("notes://2", false),
            ("map://origin", false),
        ] {
            let body = mcp_request(&server, token, "resources/read", json!({ "uri": uri })).await;

            let has_result = body.get("result").is_some();
            assert_eq!(has_result, is_allowed, "{token} reads {uri}: {body}");
        }
    }
}

#[tokio::test]
async fn the_bridge_has_only_the_allowed_tools() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let token = expected.token;

        let bridge = connect(server.url(), "tools", token).await.unwrap();
        let skills = bridge.card().skills();
        let skill_ids: Vec<_> = skills.iter().map(|skill| &skill.id).collect();
        assert_eq!(skill_ids, expected.tools, "{token}");

        let call = Message::user(json!({ "tool": "whoami" }));
        let response = bridge.send(call).await;
        assert_whoami_follows_rules(&expected, &format!("{response:?}"));
    }
}

#[tokio::test]
async fn a_caller_is_shown_only_the_allowed_agents_and_the_bridge() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let caller = caller_of_token(Some(expected.token)).unwrap();

        let listings = server.service().list_agents(&caller).await.unwrap();

        let listed: Vec<_> = listings
            .iter()
            .map(|agent| agent.path.strip_prefix("/a2a/").unwrap())
            .collect();
        let mut allowed = expected.agents.to_vec();
        allowed.push("tools");
        assert_eq!(listed, allowed, "{}", expected.token);
    }
}

#[tokio::test]
async fn a_caller_connects_only_to_the_allowed_agents() {
    let server = serve_with_rules().await;
    for expected in EXPECTED_PERMISSIONS {
        let token = expected.token;
        for agent in ["desk", "vault"] {
            let result = connect(server.url(), agent, token).await;

            let is_allowed = expected.agents.contains(&agent);
            assert_eq!(result.is_ok(), is_allowed, "{token} at {agent}");
        }
    }
}

#[tokio::test]
async fn an_agents_model_has_only_the_tools_that_its_caller_is_allowed() {
    for expected in EXPECTED_PERMISSIONS {
        if !expected.agents.contains(&"desk") {
            continue;
        }
        let model = ScriptedModel::new().call("whoami", json!({})).text("done");
        let server = serve(app_with_rules(model.clone())).await;
        let desk = connect(server.url(), "desk", expected.token).await.unwrap();

        desk.send("go").await.unwrap();

        let last_request = model.requests().pop().unwrap();
        let tools = last_request.tools();
        let offered: Vec<_> = tools.iter().map(|tool| tool.spec().name()).collect();
        assert_eq!(offered, expected.tools, "{}", expected.token);
        // The messages are the user's, the model's call, and the result of that call.
        let result = last_request.messages[2].results().next().unwrap();
        assert_whoami_follows_rules(&expected, &result.text);
    }
}

#[tokio::test]
async fn rules_in_the_config_that_would_not_mean_what_they_say_stop_start_up() {
    for (rules, cause) in [
        (json!([]), "it has no rule"),
        (
            json!([{ "tools": ["*"] }]),
            "neither `callers` nor `scopes`",
        ),
        (json!([{ "caller": ["a"] }]), "unknown key"),
    ] {
        let config = json!({ "toolnexus": { "access": rules } });

        let error = mcp_and_a2a(everything().config(config))
            .build()
            .await
            .unwrap_err();

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_rule_with_an_empty_list_of_scopes_stops_start_up() {
    let no_scopes: [&str; 0] = [];

    let result = App::default().allow(Rule::scopes(no_scopes)).build().await;

    assert!(result.is_err());
}

#[tokio::test]
async fn a_token_with_fewer_scopes_cannot_use_the_stream_of_one_with_more() {
    let app = mcp_and_a2a(everything())
        .allow(Rule::scopes(["write"]).tools(["*"]))
        .authenticate(caller_of_token);
    let server = serve(app).await;
    let (_stream, ping) = open_sse(&server, "ann-write").await;

    let (status_without_write, _) = ping("ann-read").await;
    let (status_with_write, _) = ping("ann-write-read").await;

    assert_eq!(status_without_write, 404);
    assert_eq!(status_with_write, 202);
}

#[tokio::test]
async fn an_mcp_client_is_shown_only_the_allowed_resources_and_templates() {
    let app = mcp_and_a2a(everything())
        .allow(Rule::callers(["ann"]).resources(["map://origin"]))
        .allow(Rule::callers(["bob"]).resources(["notes://*"]))
        .authenticate(caller_of_token);
    let server = serve(app).await;

    for (token, expected) in [("ann-read", "map://origin"), ("bob-read", "notes://{id}")] {
        let mut shown = Vec::new();
        for (method, list, key) in [
            ("resources/list", "resources", "uri"),
            (
                "resources/templates/list",
                "resourceTemplates",
                "uriTemplate",
            ),
        ] {
            let body = mcp_request(&server, token, method, json!({})).await;
            let listed = body["result"][list].as_array().unwrap();
            shown.extend(listed.iter().map(|entry| entry[key].clone()));
        }

        assert_eq!(shown, [expected], "{token}");
    }
}
