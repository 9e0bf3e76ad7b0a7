//! The table "Several files" of `docs/reference/config.md`: what a later file does to each key.

use axum::Router;
use reqwest::RequestBuilder;
use toolnexus::a2a::TaskState;
use toolnexus::testing::{ScriptedModel, Simulation};
use toolnexus::{
    A2aProfile, Agent, App, Caller, ModelClient, Outcome, Server, Toolkit, ToolkitBuilder, Value,
    a2a, json,
};

use super::private_key_in_pem;
use crate::llm::provider::{Provider, says};
use crate::mcp::{legacy, modern, result};
use crate::support::{
    assert_has, builder, closed_port, http, mcp_and_a2a, names, reply, serve, spawn, tokens,
    with_timeout, write,
};

/// The fixture's tools, with two configs that have these settings under `toolnexus`.
fn merged(earlier: Value, later: Value) -> ToolkitBuilder {
    builder()
        .config(json!({ "toolnexus": earlier }))
        .config(json!({ "toolnexus": later }))
}

async fn toolkit_of(earlier: Value, later: Value) -> Toolkit {
    merged(earlier, later).build().await.unwrap()
}

async fn serve_to_ann_and_bob(earlier: Value, later: Value) -> Server {
    serve(mcp_and_a2a(merged(earlier, later)).authenticate(tokens())).await
}

/// Sends a `tools/list` with Ann's token, and returns the names in the result.
async fn listed_to_ann(request: RequestBuilder) -> Vec<Value> {
    let listed = result(request.bearer_auth("ann-token")).await;
    let tools = listed["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["name"].clone()).collect()
}

fn list_tools(server: &Server) -> RequestBuilder {
    legacy(server.url(), "tools/list", json!({}))
}

#[tokio::test]
async fn a_later_file_adds_to_the_access_rules() {
    let allowing = |tool: &str| json!({ "access": [{ "callers": ["ann"], "tools": [tool] }] });

    let server = serve_to_ann_and_bob(allowing("add"), allowing("whoami")).await;

    assert_eq!(listed_to_ann(list_tools(&server)).await, ["add", "whoami"]);
}

#[tokio::test]
async fn a_later_file_adds_to_the_roles() {
    let tokens = json!({ "ann": "ann-token", "bob": "bob-token" });
    let earlier = json!({
        "auth": { "tokens": tokens, "roles": { "staff": ["ann"] } },
        "access": [{ "roles": ["staff"], "tools": ["add"] }],
    });
    let later = json!({ "auth": { "roles": { "staff": ["bob"] } } });
    let server = serve(mcp_and_a2a(merged(earlier, later))).await;

    for token in ["ann-token", "bob-token"] {
        let listed = result(list_tools(&server).bearer_auth(token)).await;

        assert_eq!(listed["tools"][0]["name"], "add", "{token}");
    }
}

#[tokio::test]
async fn a_later_file_adds_to_the_operators() {
    // With access rules, only an operator may read the metrics.
    let earlier = json!({
        "access": [{ "callers": ["*"], "tools": ["*"] }],
        "operators": { "callers": ["ann"] },
    });
    let later = json!({ "operators": { "callers": ["bob"] } });
    let app = mcp_and_a2a(merged(earlier, later));
    let server = serve(app.authenticate(tokens().with("cy", "cy-token"))).await;

    for (token, expected) in [("ann-token", 200), ("bob-token", 200), ("cy-token", 403)] {
        let request = http().get(format!("{}/metrics", server.url()));

        assert_eq!(
            reply(request.bearer_auth(token)).await.0,
            expected,
            "{token}"
        );
    }
}

#[tokio::test]
async fn a_later_jwt_replaces_the_earlier_tokens() {
    let earlier = json!({ "auth": { "tokens": { "ann": "ann-token" } } });
    let jwt = json!({ "issuer": spawn(Router::new()).await, "audience": "us" });
    let server = serve(mcp_and_a2a(merged(
        earlier,
        json!({ "auth": { "jwt": jwt } }),
    )))
    .await;

    let (status, _) = reply(list_tools(&server).bearer_auth("ann-token")).await;

    assert_eq!(status, 401);
}

#[tokio::test]
async fn later_tokens_replace_the_earlier_jwt() {
    let jwt = json!({ "issuer": spawn(Router::new()).await, "audience": "us" });
    let later = json!({ "auth": { "tokens": { "ann": "ann-token" } } });
    let server = serve(mcp_and_a2a(merged(
        json!({ "auth": { "jwt": jwt } }),
        later,
    )))
    .await;
    let path = "/.well-known/oauth-protected-resource/mcp";

    let request = http().get(format!("{}{path}", server.url()));
    let (status, _) = reply(request.bearer_auth("ann-token")).await;

    assert_eq!(status, 404);
}

#[tokio::test]
async fn a_later_file_adds_to_the_approvals_and_lifts_none() {
    let rule_for = |tool: &str| json!({ "tools": [tool] });
    let earlier = json!({
        "approval": { "tools": ["whoami"], "destructive": true, "rules": [rule_for("refuse")] },
        "overrides": { "picture": { "hints": { "destructive": true } } },
    });
    let later = json!({
        "approval": { "tools": ["explode"], "destructive": false, "rules": [rule_for("hang")] },
    });
    let toolkit = toolkit_of(earlier, later).await;

    for tool in ["whoami", "picture", "refuse", "explode", "hang"] {
        let outcome = with_timeout(toolkit.execute(tool, json!({}))).await;

        assert!(
            matches!(outcome, Outcome::Suspended(_)),
            "{tool}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_later_approval_webhook_gets_none_of_the_earlier_ones_headers() {
    let (sender, mut posts) = tokio::sync::mpsc::unbounded_channel();
    let receive = async move |uri: axum::http::Uri, headers: axum::http::HeaderMap| {
        let _ = sender.send((uri.path().to_owned(), headers.contains_key("x-key")));
    };
    let url = spawn(Router::new().fallback(receive)).await;
    let earlier = json!({ "approval": {
        "rules": [{ "tools": ["whoami"], "by": { "callers": ["bob"] } }],
        "webhook": { "url": format!("{url}/earlier"), "headers": { "x-key": "secret" } },
    }});
    let later = json!({ "approval": { "webhook": format!("{url}/later") } });
    let server = serve_to_ann_and_bob(earlier, later).await;

    let call = crate::mcp::tasks::tasked(server.url(), "tools/call", json!({ "name": "whoami" }));
    result(call.bearer_auth("ann-token")).await;

    let (path, has_key) = with_timeout(posts.recv()).await.unwrap();
    assert_eq!(path, "/later");
    assert!(!has_key);
}

#[tokio::test]
async fn a_later_file_adds_to_what_is_redacted() {
    let url = spawn(Router::new().fallback("apple, banana, cherry")).await;
    let earlier = json!({ "redact": ["apple"], "http": { "fruit": { "url": url } } });
    let toolkit = toolkit_of(earlier, json!({ "redact": ["banana"] })).await;

    let outcome = toolkit.execute("fruit", json!({})).await;

    assert_eq!(outcome.text(), "***, ***, cherry");
}

#[tokio::test]
async fn a_later_override_of_a_tool_adds_to_the_earlier_one() {
    let earlier = json!({ "overrides": { "add": { "preset": { "a": 2 } } } });
    let later = json!({ "overrides": { "add": { "preset": { "b": 40 } } } });
    let toolkit = toolkit_of(earlier, later).await;

    let outcome = toolkit.execute("add", json!({})).await;

    assert_eq!(outcome.text(), "42");
}

#[tokio::test]
async fn a_later_file_adds_to_the_origins() {
    let allowing = |origin: &str| json!({ "cors": { "origins": [origin] } });
    let server = serve_to_ann_and_bob(allowing("https://a.test"), allowing("https://b.test")).await;

    for (origin, expected) in [
        ("https://a.test", 200),
        ("https://b.test", 200),
        ("https://c.test", 403),
    ] {
        let request = list_tools(&server).bearer_auth("ann-token");

        assert_eq!(
            reply(request.header("origin", origin)).await.0,
            expected,
            "{origin}"
        );
    }
}

#[tokio::test]
async fn a_later_file_adds_to_the_keys_that_sign_cards() {
    let key = |id: &str| json!({ "cardKeys": { "privateKey": private_key_in_pem(), "keyId": id } });
    let server = serve(mcp_and_a2a(merged(key("earlier"), key("later")))).await;

    let (_, jwks) = reply(http().get(format!("{}/a2a/.well-known/jwks.json", server.url()))).await;

    let keys = jwks["keys"].as_array().unwrap();
    let ids: Vec<_> = keys.iter().map(|key| &key["kid"]).collect();
    assert_eq!(ids, ["earlier", "later"]);
}

#[tokio::test]
async fn a_later_file_adds_to_the_skills() {
    let folder = tempfile::tempdir().unwrap();
    let with_skill = |name: &str| {
        let skill = format!("---\nname: {name}\ndescription: Brews.\n---\nBoil.");
        write(folder.path(), &format!("{name}/{name}/SKILL.md"), skill);
        json!({ "skills": [folder.path().join(name)] })
    };
    let server = serve(mcp_and_a2a(merged(with_skill("tea"), with_skill("coffee")))).await;

    let listed = result(modern(server.url(), "skills/list", json!({}))).await;

    assert_has(listed, &["skill://tea/", "skill://coffee/"]);
}

#[tokio::test]
async fn a_later_endpoint_replaces_only_that_of_its_name() {
    let earlier = json!({ "endpoints": { "kept": ["add"], "changed": ["add"] } });
    let later = json!({ "endpoints": { "changed": ["whoami"] } });
    let server = serve_to_ann_and_bob(earlier, later).await;

    for (name, tool) in [("kept", "add"), ("changed", "whoami")] {
        let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
        let request = http().post(format!("{}/mcp/{name}", server.url()));

        assert_eq!(listed_to_ann(request.json(&list)).await, [tool], "{name}");
    }
}

#[tokio::test]
async fn a_later_http_tool_or_sub_agent_replaces_only_that_of_its_name() {
    for (key, entry) in [
        ("http", json!({ "url": closed_port() })),
        ("subagents", json!({})),
    ] {
        let described = |description: &str| {
            let mut entry = entry.clone();
            entry["description"] = description.into();
            entry
        };
        let earlier = json!({ key: { "kept": described("Old."), "changed": described("Old.") } });
        let later = json!({ key: { "changed": described("New.") } });

        let toolkit = toolkit_of(earlier, later).await;

        assert_has(toolkit.get("kept").unwrap().spec().description(), &["Old."]);
        assert_has(
            toolkit.get("changed").unwrap().spec().description(),
            &["New."],
        );
    }
}

#[tokio::test]
async fn a_later_api_replaces_only_that_of_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let api = |operation: &str| {
        let paths = json!({ "/a": { "get": { "operationId": operation } } });
        let document = json!({ "openapi": "3.1.0", "paths": paths });
        let file = write(
            folder.path(),
            &format!("{operation}.json"),
            document.to_string(),
        );
        json!({ "document": file, "baseUrl": closed_port() })
    };
    let earlier = json!({ "openapi": { "kept": api("old"), "changed": api("old") } });
    let later = json!({ "openapi": { "changed": api("new") } });

    let mut tools = names(&toolkit_of(earlier, later).await);

    tools.retain(|name| name.ends_with("_old") || name.ends_with("_new"));
    tools.sort();
    assert_eq!(tools, ["changed_new", "kept_old"]);
}

#[tokio::test]
async fn a_later_peer_replaces_only_that_of_its_name() {
    let peer = async |skill: &str| {
        let card = json!({ "name": "lib", "url": "/", "skills": [{ "id": skill }] });
        spawn(Router::new().fallback(axum::Json(card))).await
    };
    let earlier = json!({ "agents": { "kept": peer("kept").await, "changed": peer("old").await } });
    let later = json!({ "agents": { "changed": peer("new").await } });

    let toolkit = Toolkit::builder().config(earlier).config(later);

    let tools = names(&toolkit.build().await.unwrap());
    let skills = tools.iter().map(|name| name.rsplit('_').next().unwrap());
    let mut skills: Vec<_> = skills.collect();
    skills.sort_unstable();
    assert_eq!(skills, ["kept", "new"]);
}

/// Sends a message to an agent that runs on the default model, or on the one of this name.
async fn ask_desk(toolkit: ToolkitBuilder, model: Option<&str>) {
    let mut desk = Agent::new("Desk");
    if let Some(model) = model {
        desk = desk.model(model);
    }
    let server = serve(App::new(toolkit).a2a(A2aProfile::new().agent(desk))).await;
    let client = a2a::Client::connect(server.url()).await.unwrap();
    assert_eq!(client.send("hi").await.unwrap().text(), "ok");
}

#[tokio::test]
async fn a_later_named_model_replaces_only_that_of_its_name() {
    let provider = Provider::start([says("ok"), says("ok")]).await;
    let model = |name: &str| json!({ "baseUrl": provider.url, "model": name });
    let earlier =
        json!({ "llm": model("m"), "models": { "kept": model("old"), "changed": model("old") } });
    let later = json!({ "models": { "changed": model("new") } });

    for name in ["kept", "changed"] {
        ask_desk(merged(earlier.clone(), later.clone()), Some(name)).await;
    }

    let bodies = provider.bodies();
    assert_eq!(bodies[0]["model"], "old");
    assert_eq!(bodies[1]["model"], "new");
}

#[tokio::test]
async fn a_later_llm_replaces_the_earlier_one_whole_and_so_does_not_get_its_key() {
    let provider = Provider::start([says("ok")]).await;
    let earlier = json!({ "llm": { "baseUrl": closed_port(), "model": "m", "apiKey": "secret" } });
    let later = json!({ "llm": { "baseUrl": provider.url, "model": "m" } });

    ask_desk(merged(earlier, later), None).await;

    assert_eq!(provider.header("authorization"), None);
}

/// Whether the model answers `caller`, when two files have these budgets.
async fn is_within_budget(earlier: &Value, later: &Value, caller: &str) -> bool {
    let [earlier, later] = [earlier, later].map(|budgets| json!({ "budgets": budgets }));
    let app = move || {
        App::new(merged(earlier.clone(), later.clone()))
            .a2a(A2aProfile::new().agent(Agent::new("Desk")))
            .client(ModelClient::with_provider(ScriptedModel::new().text("ok")))
    };
    let mut simulation = Simulation::start(app).await.unwrap();
    simulation.set_caller(Caller::named(caller));
    simulation.send("desk", "hi").await.unwrap().state() == TaskState::Completed
}

#[tokio::test]
async fn a_later_budget_of_a_caller_replaces_only_that_callers() {
    let earlier = json!({ "callers": { "ann": { "tokens": 0 }, "bob": { "tokens": 0 } } });
    let later = json!({ "callers": { "bob": { "toolCalls": 5 } } });

    assert!(!is_within_budget(&earlier, &later, "ann").await);
    assert!(is_within_budget(&earlier, &later, "bob").await);
}

#[tokio::test]
async fn a_later_budget_of_a_day_or_a_task_replaces_only_that_of_its_kind() {
    for (kind, other_kind) in [("daily", "task"), ("task", "daily")] {
        let earlier = json!({ kind: { "tokens": 0 } });
        let same = json!({ kind: { "toolCalls": 5 } });
        let other = json!({ other_kind: { "toolCalls": 5 } });

        assert!(is_within_budget(&earlier, &same, "ann").await, "{kind}");
        assert!(!is_within_budget(&earlier, &other, "ann").await, "{kind}");
    }
}
