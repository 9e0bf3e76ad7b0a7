//! A peer's conversation continues for as long as ours does, and for nobody else.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use toolnexus::a2a::Client;
use toolnexus::testing::{ScriptedModel, Simulation};
use toolnexus::{
    A2aProfile, Agent, App, Caller, Message, ModelClient, Peer, SqlStore, TaskContext, ToolError,
    Toolkit, Value, json,
};

use super::common::agents::token_is_name;
use super::common::codes::INVALID_PARAMS;
use super::common::mock_peer::{MockPeer, task_in_state, v03_card};
use crate::mcp::{call, initialize, legacy, result};
use crate::support::{mcp_and_a2a, serve, with_timeout};

const SEARCH: &str = "the_librarian_search_books";

/// Starts a peer that answers with the plain message `Which city?`. It names its contexts `C1`,
/// `C2` and so on.
async fn chatty_peer() -> MockPeer {
    let count = Arc::new(AtomicU32::new(1));
    let respond = move |_: &str, params: &Value| {
        let context_id = match params["message"]["contextId"].as_str() {
            Some(known) => known.to_owned(),
            None => format!("C{}", count.fetch_add(1, Ordering::Relaxed)),
        };
        Ok(json!({ "contextId": context_id, "parts": [{ "text": "Which city?" }] }))
    };
    MockPeer::start(v03_card(), respond).await
}

/// The context that each message to `peer` has named, with `-` for none.
fn contexts(peer: &MockPeer) -> String {
    let ids = peer.in_messages("contextId");
    let ids: Vec<_> = ids.iter().map(|id| id.as_str().unwrap_or("-")).collect();
    ids.join(" ")
}

async fn toolkit_with(peer: &MockPeer) -> Toolkit {
    let builder = Toolkit::builder().peer(peer.url.as_str());
    builder.build().await.unwrap()
}

/// A model that calls the peer once in each of its first `runs` runs.
fn model_for(runs: usize) -> ModelClient {
    let mut model = ScriptedModel::new();
    for _ in 0..runs {
        model = model.call(SEARCH, json!({ "task": "weather" })).text("ok");
    }
    ModelClient::with_provider(model)
}

/// An app whose agent `desk` calls the peer once in each task.
fn desk(peer_url: &str) -> App {
    let handler = async |task: TaskContext| -> Result<_, ToolError> {
        task.call(SEARCH, json!({ "task": task.text() })).await
    };
    let agent = Agent::over_toolkit("Desk").handler(handler);
    App::new(Toolkit::builder().peer(peer_url)).a2a(A2aProfile::new().agent(agent))
}

#[tokio::test]
async fn each_conversation_of_each_caller_of_the_model_loop_has_its_own_context() {
    let peer = chatty_peer().await;
    let toolkit = toolkit_with(&peer).await;
    let model = model_for(5);

    for (caller, id) in [
        ("ann", "a"),
        ("ann", "a"),
        ("bob", "a"),
        ("ann", "b"),
        ("bob", "a"),
    ] {
        let run = model.ask(id, "hi", &toolkit).caller(Caller::named(caller));
        run.await.unwrap();
    }

    assert_eq!(contexts(&peer), "- C1 - - C2");
}

#[tokio::test]
async fn a_run_with_no_conversation_keeps_the_context_of_a_task_until_it_ends() {
    let respond = |_: &str, _: &Value| {
        let mut task = task_in_state("completed");
        task["contextId"] = "C".into();
        Ok(task)
    };
    let peer = MockPeer::start(v03_card(), respond).await;
    let toolkit = toolkit_with(&peer).await;
    let search = || json!({ "task": "weather" });
    let script = ScriptedModel::new()
        .call(SEARCH, search())
        .call(SEARCH, search())
        .text("ok");
    let model = ModelClient::with_provider(script.call(SEARCH, search()).text("ok"));

    for _ in 0..2 {
        model.run("hi", &toolkit).await.unwrap();
    }

    assert_eq!(contexts(&peer), "- C -");
}

#[tokio::test]
async fn each_run_of_a_team_member_has_a_context_of_its_own() {
    let peer = chatty_peer().await;
    let weather = || json!({ "task": "weather" });
    let script = ScriptedModel::new()
        .call(SEARCH, weather())
        // The member's first run asks twice.
        .call("helper", weather())
        .call(SEARCH, weather())
        .call(SEARCH, weather())
        .text("ok")
        // Its second run asks once.
        .call("helper", weather())
        .call(SEARCH, weather())
        .text("ok")
        // The leader goes on with its own conversation.
        .call(SEARCH, weather())
        .text("done");
    let leader = Agent::over_toolkit("Leader").team(Agent::over_toolkit("Helper"));
    let app = App::new(Toolkit::builder().peer(peer.url.as_str()))
        .a2a(A2aProfile::new().agent(leader))
        .client(ModelClient::with_provider(script));
    let server = serve(app).await;
    let leader = Client::connect(server.url()).await.unwrap();

    let sent = with_timeout(leader.send("hi")).await.unwrap();

    assert_eq!(sent.text(), "done");
    assert_eq!(contexts(&peer), "- - C2 - C1");
}

#[tokio::test]
async fn a_conversation_that_is_reset_starts_over_with_the_peer() {
    let peer = chatty_peer().await;
    let conversation = model_for(3).conversation(&toolkit_with(&peer).await);
    conversation.send("hi").await.unwrap();

    conversation.reset().await.unwrap();

    conversation.send("hi").await.unwrap();
    conversation.send("hi").await.unwrap();
    assert_eq!(contexts(&peer), "- - C2");
}

#[tokio::test]
async fn a_conversation_in_a_database_keeps_its_context_for_another_client() {
    let peer = chatty_peer().await;
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/chat.db", folder.path().display());

    for _ in 0..2 {
        let model = model_for(1).store(SqlStore::open(&url).await.unwrap());
        model
            .ask("a", "hi", &toolkit_with(&peer).await)
            .await
            .unwrap();
    }

    assert_eq!(contexts(&peer), "- C1");
}

#[tokio::test]
async fn two_callers_of_an_agent_share_no_context_even_under_one_id() {
    let peer = chatty_peer().await;
    let server = serve(desk(&peer.url).authenticate(token_is_name)).await;

    for caller in ["ann", "bob", "ann", "bob"] {
        let desk = Peer::new(server.url()).header("Authorization", format!("Bearer {caller}"));
        let desk = Client::connect(desk).await.unwrap();
        desk.send(Message::user("hi").in_context("same"))
            .await
            .unwrap();
    }

    assert_eq!(contexts(&peer), "- - C1 C2");
}

#[tokio::test]
async fn the_context_of_an_agents_conversation_outlives_a_restart() {
    let peer = chatty_peer().await;
    let url = peer.url.clone();
    let mut simulation = Simulation::start(move || desk(&url)).await.unwrap();
    let message = || Message::user("hi").in_context("chat");
    with_timeout(simulation.send("desk", message()))
        .await
        .unwrap();

    simulation.restart().await.unwrap();

    with_timeout(simulation.send("desk", message()))
        .await
        .unwrap();
    assert_eq!(contexts(&peer), "- C1");
}

#[tokio::test]
async fn a_peer_that_refuses_a_context_it_has_forgotten_is_asked_again_without_it() {
    let respond = |_: &str, params: &Value| match params["message"]["contextId"] {
        Value::Null => Ok(json!({ "contextId": "C", "parts": [{ "text": "Hello." }] })),
        _ => Err(INVALID_PARAMS),
    };
    let peer = MockPeer::start(v03_card(), respond).await;
    let server = serve(desk(&peer.url)).await;
    let desk = Client::connect(server.url()).await.unwrap();

    for _ in 0..2 {
        let sent = desk.send(Message::user("hi").in_context("chat")).await;
        assert_eq!(sent.unwrap().text(), "Hello.");
    }

    assert_eq!(contexts(&peer), "- C -");
}

#[tokio::test]
async fn an_mcp_session_is_one_conversation() {
    let peer = chatty_peer().await;
    let server = serve(mcp_and_a2a(Toolkit::builder().peer(peer.url.as_str()))).await;
    let first = initialize(server.url(), json!({})).await;
    let second = initialize(server.url(), json!({})).await;

    for session in [&first, &second, &first, &second] {
        let params = json!({ "name": SEARCH, "arguments": { "task": "weather" } });
        result(legacy(server.url(), "tools/call", params).header("mcp-session-id", session)).await;
    }

    assert_eq!(contexts(&peer), "- - C1 C2");
}

#[tokio::test]
async fn each_call_outside_a_conversation_starts_anew() {
    let peer = chatty_peer().await;
    let server = serve(mcp_and_a2a(Toolkit::builder().peer(peer.url.as_str()))).await;
    let toolkit = toolkit_with(&peer).await;

    for _ in 0..2 {
        call(server.url(), SEARCH, json!({ "task": "weather" })).await;
        let outcome = toolkit.execute(SEARCH, json!({ "task": "weather" })).await;
        assert_eq!(outcome.text(), "Which city?");
    }

    assert_eq!(contexts(&peer), "- - - -");
}

#[tokio::test]
async fn each_context_of_the_bridge_is_one_conversation() {
    let peer = chatty_peer().await;
    let server = serve(mcp_and_a2a(Toolkit::builder().peer(peer.url.as_str()))).await;
    let bridge = Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();

    for context in ["a", "b", "a"] {
        let call = json!({ "tool": SEARCH, "arguments": { "task": "weather" } });
        bridge
            .send(Message::user(call).in_context(context))
            .await
            .unwrap();
    }

    assert_eq!(contexts(&peer), "- - C1");
}

#[tokio::test]
async fn the_tasks_of_one_context_of_a_models_agent_share_the_peers_context() {
    let peer = chatty_peer().await;
    let app = App::new(Toolkit::builder().peer(peer.url.as_str()))
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
        .client(model_for(3));
    let server = serve(app).await;
    let desk = Client::connect(server.url()).await.unwrap();

    for context in ["a", "b", "a"] {
        desk.send(Message::user("hi").in_context(context))
            .await
            .unwrap();
    }

    assert_eq!(contexts(&peer), "- - C1");
}

#[tokio::test]
async fn a_database_does_not_keep_the_context_of_an_mcp_session() {
    const CONTEXT: &str = "context-of-the-peer";
    let respond =
        |_: &str, _: &Value| Ok(json!({ "contextId": CONTEXT, "parts": [{ "text": "Hello." }] }));
    let peer = MockPeer::start(v03_card(), respond).await;
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/chat.db", folder.path().display());
    let app = mcp_and_a2a(Toolkit::builder().peer(peer.url.as_str()));
    let server = serve(app.store(SqlStore::open(&url).await.unwrap())).await;
    let is_stored = || {
        let log = std::fs::read(folder.path().join("chat.db-wal")).unwrap();
        String::from_utf8_lossy(&log).contains(CONTEXT)
    };
    let session = initialize(server.url(), json!({})).await;

    for _ in 0..2 {
        let params = json!({ "name": SEARCH, "arguments": { "task": "weather" } });
        result(legacy(server.url(), "tools/call", params).header("mcp-session-id", &session)).await;
    }

    assert_eq!(contexts(&peer), format!("- {CONTEXT}"));
    assert!(!is_stored());
    // The same check does find the context of a call through the bridge.
    let bridge = Client::connect(format!("{}/a2a/tools", server.url()))
        .await
        .unwrap();
    let call = json!({ "tool": SEARCH, "arguments": { "task": "weather" } });
    bridge.send(Message::user(call)).await.unwrap();
    assert!(is_stored());
}
