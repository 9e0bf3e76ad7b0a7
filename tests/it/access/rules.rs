//! Access rules, which hold the same through MCP, the bridge and an agent's model.

use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{A2aProfile, Agent, App, Caller, Denied, Message, Rule, json};

use super::agent;
use crate::mcp::everything;
use crate::support::{assert_has, both, names, serve};

/// A token is a name and its scopes.
fn by_words(token: Option<&str>) -> Result<Caller, Denied> {
    let (name, scopes) = token
        .and_then(|token| token.split_once(':'))
        .ok_or_else(|| Denied::new("no"))?;
    Ok(Caller::named(name).with_claim("scope", scopes.replace(',', " ")))
}

#[tokio::test]
async fn a_caller_sees_and_calls_only_what_their_rules_name() {
    let access = json!([
        { "callers": ["ann"], "tools": ["add", "f*", "refuse"], "exceptTools": ["refuse"], "agents": ["desk"], "resources": ["notes://1*"] },
        { "scopes": ["read", "write"], "tools": ["whoami"], "agents": ["*"], "prompts": ["*"] },
    ]);
    for (token, tools, agents, prompts, reads) in [
        ("ann:", &["add", "flip"][..], &["desk"][..], 0, true),
        (
            "ann:read,write",
            &["add", "flip", "whoami"],
            &["desk", "vault"],
            1,
            true,
        ),
        ("bob:write,read", &["whoami"], &["desk", "vault"], 1, false),
        ("bob:read", &[], &[], 0, false),
    ] {
        let model = ScriptedModel::new().call("whoami", json!({})).text("done");
        let profile = A2aProfile::new()
            .agent(Agent::over_toolkit("Desk"))
            .agent(Agent::over_toolkit("Vault"));
        let app =
            both(everything().config(json!({ "toolnexus": { "access": access } }))).a2a(profile);
        let server = serve(
            app.client(toolnexus::Client::with_provider(model.clone()))
                .authenticate(by_words),
        )
        .await;
        let may_call = |said: String| {
            assert_eq!(
                !said.contains("unknown tool"),
                tools.contains(&"whoami"),
                "{token}: {said}"
            )
        };

        let mcp =
            McpClient::new(server.service()).header("Authorization", &format!("Bearer {token}"));
        let seen = mcp.toolkit().await.unwrap();
        assert_eq!(
            (names(seen), seen.prompts().len()),
            (
                tools.iter().map(|name| (*name).to_owned()).collect(),
                prompts
            )
        );
        let raw = async |method, params| {
            crate::support::reply(
                crate::mcp::legacy(server.url(), method, params).bearer_auth(token),
            )
            .await
            .1
        };
        may_call(
            raw("tools/call", json!({ "name": "whoami" }))
                .await
                .to_string(),
        );
        for (method, uri, is_allowed) in [
            ("resources/read", "notes://12", reads),
            ("resources/read", "notes://2", false),
            ("resources/read", "map://origin", false),
        ] {
            assert_eq!(
                raw(method, json!({ "uri": uri }))
                    .await
                    .get("result")
                    .is_some(),
                is_allowed,
                "{token} {uri}"
            );
        }
        let prompt = raw(
            "prompts/get",
            json!({ "name": "review", "arguments": { "code": "x", "tone": "blunt" } }),
        )
        .await;
        assert_eq!(usize::from(prompt.get("result").is_some()), prompts);

        let bridge = agent(&server, "tools", token).await.unwrap();
        assert_eq!(
            bridge
                .card()
                .skills()
                .iter()
                .map(|skill| &skill.id)
                .collect::<Vec<_>>(),
            tools
        );
        may_call(format!(
            "{:?}",
            bridge
                .send(Message::user(json!({ "tool": "whoami" })))
                .await
        ));

        let listed = server
            .service()
            .list_agents(&by_words(Some(token)).unwrap())
            .await
            .unwrap();
        assert_eq!(
            listed
                .iter()
                .map(|agent| &agent.path[5..])
                .collect::<Vec<_>>(),
            [agents, &["tools"]].concat()
        );
        assert_eq!(
            agent(&server, "vault", token).await.is_ok(),
            agents.contains(&"vault")
        );
        if let Ok(desk) = agent(&server, "desk", token).await {
            desk.send("go").await.unwrap();
            let last = model.requests().pop().unwrap();
            assert_eq!(
                last.tools()
                    .iter()
                    .map(|tool| tool.spec().name())
                    .collect::<Vec<_>>(),
                tools
            );
            may_call(last.messages[2].results().next().unwrap().text.clone());
        }
    }
}

#[tokio::test]
async fn rules_that_would_not_mean_what_they_say_stop_start_up() {
    for (access, cause) in [
        (json!([]), "it has no rule"),
        (
            json!([{ "tools": ["*"] }]),
            "neither `callers` nor `scopes`",
        ),
        (json!([{ "caller": ["a"] }]), "unknown key"),
    ] {
        assert_has(
            both(everything().config(json!({ "toolnexus": { "access": access } })))
                .build()
                .await
                .unwrap_err(),
            &[cause],
        );
    }
    assert!(
        App::default()
            .allow(Rule::scopes([""; 0]))
            .build()
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_token_with_fewer_scopes_cannot_use_the_stream_of_one_with_more() {
    let server = serve(
        both(everything())
            .allow(Rule::scopes(["write"]).tools(["*"]))
            .authenticate(by_words),
    )
    .await;
    let (_stream, ping) = crate::mcp::transports::open_sse(&server, "ann:write").await;
    assert_eq!(
        (ping("ann:read").await.0, ping("ann:write,read").await.0),
        (404, 202)
    );
}
