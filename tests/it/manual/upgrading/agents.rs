//! What an agent's caller gets.

use axum::http::request::Parts;
use toolnexus::a2a::Client;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Authenticator, Caller, Denied, ModelClient, Rule, Server, Toolkit,
    Value, async_trait, json,
};

use crate::a2a::{MockPeer, task, task_saying, v03_card};
use crate::support::{assert_has, builder, http, serve, wait_until};

/// Serves the agent `desk`, whose model calls `tool` once and then answers.
async fn desk_calling(app: App, tool: &str, arguments: Value) -> (Server, Client) {
    let model = ScriptedModel::new().call(tool, arguments).text("Here.");
    let app = app.a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")));
    let server = serve(app.client(ModelClient::with_provider(model))).await;
    let desk = Client::connect(server.url()).await.unwrap();
    (server, desk)
}

#[tokio::test]
async fn the_answer_is_found_by_its_id_behind_the_files() {
    let (_server, desk) = desk_calling(App::new(builder()), "picture", json!({})).await;

    let done = task(desk.send("Draw.").await);

    let [file, answer] = &done.artifacts[..] else {
        panic!("{done:?}");
    };
    assert_ne!(file.artifact_id, "answer");
    assert_eq!(answer.artifact_id, "answer");
    assert_eq!(answer.text(), "Here.");
}

#[tokio::test]
async fn cancelling_a_models_task_that_waits_for_a_peers_question_cancels_the_peers_task() {
    let asks = |_: &str, _: &Value| Ok(task_saying("input-required", "Which book?"));
    let peer = MockPeer::start(v03_card(), asks).await;
    let app = App::new(Toolkit::builder().peer(peer.url.as_str()));
    let tool = "the_librarian_search_books";
    let (_server, desk) = desk_calling(app, tool, json!({ "task": "Find it." })).await;
    let asked = task(desk.send("Go.").await);
    assert_eq!(asked.status.text(), "Which book?");

    desk.cancel(&asked.id).await.unwrap();

    wait_until(async || peer.methods().iter().any(|it| it == "tasks/cancel")).await;
}

/// Takes every request for one with a token of the scope `read`, from an issuer.
struct Readers;

#[async_trait]
impl Authenticator for Readers {
    async fn authenticate(&self, _: &Parts) -> Result<Caller, Denied> {
        Ok(Caller::named("ann").with_claim("scope", "read"))
    }

    fn issuer(&self) -> Option<&str> {
        Some("https://id.example")
    }
}

#[tokio::test]
async fn an_agent_that_a_further_scope_would_allow_answers_403_with_that_scope() {
    let app = App::new(builder())
        .a2a(A2aProfile::new().agent(Agent::new("Desk")))
        .authenticate(Readers)
        .allow(Rule::scopes(["read"]).tools(["add"]))
        .allow(Rule::scopes(["chat"]).agents(["desk"]));
    let server = serve(app).await;

    let request = http().get(format!("{}/a2a/desk/tasks", server.url()));
    let response = request.send().await.unwrap();

    assert_eq!(response.status(), 403);
    let challenge = response.headers()["www-authenticate"].to_str().unwrap();
    assert_has(challenge, &["insufficient_scope", "chat"]);
}
