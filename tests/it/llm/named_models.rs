//! What a named model and a fallback inherit from the default model, and who runs on which.

use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{A2aProfile, Agent, App, Value, json};

use super::helpers::client_of;
use super::provider::{Provider, calls, http_error, says, says_ok};
use crate::support::{assert_has, builder};

fn desk() -> Agent {
    Agent::over_toolkit("Desk")
}

fn app(settings: Value, agent: Agent) -> App {
    App::new(builder().config(json!({ "toolnexus": settings }))).a2a(A2aProfile::new().agent(agent))
}

async fn answer_of(app: App) -> String {
    let service = app.build().await.unwrap();
    let agent = a2a_client(&service, "/").await.unwrap();
    agent.send("hi").await.unwrap().text()
}

/// A model with a setting of each kind. Only its proxy answers, since `server` has no script.
fn model_behind(proxy: &Provider, server: &Provider) -> Value {
    json!({
        "baseUrl": server.url,
        "model": "big",
        "style": "responses",
        "profile": "groq",
        "apiKey": "k",
        "headers": { "X-Team": "a" },
        "proxy": proxy.url,
        "temperature": 1,
        "retries": 0,
    })
}

/// Checks that the last request went to the server of [`model_behind`], for the model `small`.
fn assert_inherited_only_the_server(proxy: &Provider) {
    let body = proxy.bodies().pop().unwrap();
    assert_eq!(body["model"], "small");
    assert_eq!(proxy.paths().pop().unwrap(), "/responses");
    assert_eq!(proxy.last_header("authorization").unwrap(), "Bearer k");
    assert_eq!(proxy.last_header("x-team").unwrap(), "a");
    // Only the profile `groq` leaves this out.
    assert_eq!(body.get("include"), None);
    assert_eq!(body.get("temperature"), None);
}

#[tokio::test]
async fn a_named_model_without_a_url_inherits_the_style_the_profile_the_headers_and_the_proxy() {
    let proxy = Provider::start([says_ok()]).await;
    let llm = model_behind(&proxy, &Provider::start([]).await);
    let settings = json!({ "llm": llm, "models": { "fast": { "model": "small" } } });

    assert_eq!(answer_of(app(settings, desk().model("fast"))).await, "ok");

    assert_inherited_only_the_server(&proxy);
}

#[tokio::test]
async fn a_fallback_without_a_url_inherits_the_server_and_nothing_else() {
    let proxy = Provider::start([http_error(503, "down"), says_ok()]).await;
    let mut llm = model_behind(&proxy, &Provider::start([]).await);
    llm["fallback"] = json!([{ "model": "small" }]);

    assert_eq!(answer_of(app(json!({ "llm": llm }), desk())).await, "ok");

    assert_inherited_only_the_server(&proxy);
}

#[tokio::test]
async fn a_model_at_another_url_does_not_use_the_proxy_of_the_default() {
    let proxy = Provider::start([says("by proxy")]).await;
    let server = Provider::start([says("direct")]).await;
    let models = json!({ "fast": { "baseUrl": server.url, "model": "small" } });
    let settings = json!({ "llm": model_behind(&proxy, &server), "models": models });

    assert_eq!(
        answer_of(app(settings, desk().model("fast"))).await,
        "direct"
    );
}

#[tokio::test]
async fn headers_a_proxy_or_a_ca_need_a_url_if_the_default_model_is_of_another_file() {
    let server = Provider::start([]).await;
    let other_file = json!({ "toolnexus": { "llm": { "baseUrl": server.url, "model": "m" } } });
    for (key, value) in [
        ("headers", json!({ "X-Team": "a" })),
        ("proxy", json!(server.url)),
        ("caFile", json!("ca.pem")),
    ] {
        let own = json!({ "toolnexus": { "models": { "fast": { "model": "f", key: value } } } });

        let built = App::new(builder().config(own).config(other_file.clone()))
            .build()
            .await;

        assert_has(
            built.expect_err(key),
            &["`toolnexus.models.fast`", "set its `baseUrl`"],
        );
    }
}

#[tokio::test]
async fn a_member_that_names_no_model_runs_on_that_of_its_leader() {
    let default = ScriptedModel::new();
    let fast = ScriptedModel::new()
        .call("helper", json!({ "task": "Go." }))
        .text("Helped.")
        .text("Done.");
    let leader = desk().model("fast").team(Agent::new("Helper"));
    let app = app(json!({}), leader).client(client_of(&default));

    assert_eq!(
        answer_of(app.model("fast", client_of(&fast))).await,
        "Done."
    );

    assert_eq!(default.requests().len(), 0);
}

#[tokio::test]
async fn the_limit_of_a_named_model_is_reported_by_its_key_in_the_default() {
    let server = Provider::start([calls("whoami", "{}")]).await;
    let models = json!({ "fast": { "baseUrl": server.url, "model": "f", "maxToolCalls": 0 } });

    let answer = answer_of(app(json!({ "models": models }), desk().model("fast"))).await;

    assert_has(answer, &["`toolnexus.llm.maxToolCalls`"]);
}
