//! Other agents as tools: ours, and mocks with the habits of other frameworks.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use toolnexus::a2a::Client;
use toolnexus::{
    CancellationToken, Context, Outcome, Peer, RequestKind, SourceState, Suspension, TaskContext,
    Tool, Toolkit, Value, agent_tools, json,
};

use super::common::agents::{self, Worker, serve_agents};
use super::common::client::{ALL_PROTOCOLS, STANDARD_PROTOCOLS, peer};
use super::common::mock_peer::{
    MockPeer, speaks_hybrid, task_in_state, unversioned_card, v03_card,
};
use crate::support::{assert_has, closed_port, names, spawn, suspended, wait_until, with_timeout};

/// Returns the tool for the first skill of a peer.
async fn first_tool(peer: impl Into<Peer>) -> Arc<dyn Tool> {
    agent_tools(peer).await.unwrap().remove(0)
}

/// Returns the arguments with which a peer's tool sends the message `hi`.
fn say_hi() -> Value {
    json!({ "task": "hi" })
}

/// Calls a tool again, with a suspension that has been answered.
async fn resume(tool: &Arc<dyn Tool>, suspension: Suspension) -> Outcome {
    let cx = Context::default().resuming(suspension);
    tool.execute_with(say_hi(), cx).await
}

#[tokio::test]
async fn a_skill_becomes_a_tool_that_requires_a_task() {
    let librarian = MockPeer::start(unversioned_card(), speaks_hybrid).await;

    let tool = first_tool(librarian.url).await;

    assert_eq!(tool.spec().name(), "the_librarian_search_books");
    assert_eq!(tool.spec().source().to_string(), "a2a");
    assert_eq!(tool.spec().input_schema()["required"], json!(["task"]));
    let without_task = tool.execute(json!({})).await;
    assert_eq!(without_task.text(), "missing argument `task`");
}

#[tokio::test]
async fn a_peers_tool_keeps_its_skill_dialect_and_headers_in_another_toolkit() {
    let librarian = MockPeer::start(unversioned_card(), speaks_hybrid).await;
    let tool = first_tool(Peer::new(&librarian.url).header("X-Key", "k")).await;
    let toolkit = Toolkit::default();
    toolkit.register(tool).unwrap();

    let outcome = toolkit
        .execute("the_librarian_search_books", say_hi())
        .await;

    assert_eq!(outcome.text(), "found");
    let request = &librarian.requests()[0];
    assert_eq!(request.headers.get("a2a-version"), None);
    assert_eq!(request.headers["x-key"], "k");
    assert_eq!(request.params["metadata"]["skillId"], "search.books");
    assert_eq!(request.params["message"]["role"], "user");
    assert_eq!(request.params["message"]["parts"][0]["kind"], "text");
}

#[tokio::test]
async fn a_configured_header_does_not_follow_a_card_to_another_origin() {
    let other_origin = MockPeer::start(json!({}), speaks_hybrid).await;
    let card = json!({ "url": format!("{}/rpc", other_origin.url) });
    let card_origin = MockPeer::start(card, speaks_hybrid).await;
    let peer = Peer::new(card_origin.url).header("X-Key", "k");
    let client = Client::connect(peer).await.unwrap();

    client.send("hi").await.unwrap();

    let requests = other_origin.requests();
    assert!(!requests.is_empty());
    for request in requests {
        assert_eq!(request.headers.get("x-key"), None, "{}", request.method);
    }
}

#[tokio::test]
async fn an_unusable_card_is_an_error_with_its_cause() {
    let bad_skills = json!({ "name": "x", "url": "/", "skills": [{ "id": "a" }, 7] });
    let router = Router::new()
        .route("/html", get("<html>"))
        .route("/bad-skills", get(Json(bad_skills)));
    let origin = spawn(router).await;

    for (url, cause) in [
        (closed_port(), "cannot connect"),
        (format!("{origin}/html"), "not JSON"),
        (format!("{origin}/bad-skills"), "`skills` are invalid"),
        ("nowhere".to_owned(), "no URL"),
    ] {
        assert_has(agent_tools(url).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_toolkit_tracks_its_peers_as_they_fail_connect_come_and_go() {
    let server = serve_agents([agents::echo()]).await;
    let config = json!({
        "agents": {
            "gone": { "card": closed_port() },
            "ours": { "card": server.url(), "pollEvery": 50 },
            "off": { "card": closed_port(), "enabled": false },
        },
    });

    let toolkit = Toolkit::builder().config(config).build().await.unwrap();
    let states: Vec<_> = toolkit.status().iter().map(|peer| peer.state).collect();
    let expected = [
        SourceState::Failed,
        SourceState::Connected,
        SourceState::Disabled,
    ];
    assert_eq!(states, expected);

    let librarian = MockPeer::start(unversioned_card(), speaks_hybrid).await;
    toolkit.add_peer(librarian.url);
    toolkit.ready().await;
    assert!(toolkit.remove_source("gone"));
    let expected = ["Echo_assist", "the_librarian_search_books"];
    assert_eq!(names(&toolkit), expected);
}

#[tokio::test]
async fn an_agents_artifact_is_the_tools_result() {
    let server = serve_agents([agents::echo()]).await;
    for protocol in ALL_PROTOCOLS {
        let tool = first_tool(peer(&server, "", protocol)).await;

        let outcome = tool.execute(say_hi()).await;

        assert_eq!(outcome.text(), "echo: hi", "{protocol:?}");
    }
}

#[tokio::test]
async fn an_agents_plain_reply_is_the_tools_result() {
    let server = serve_agents([agents::greeter()]).await;
    for protocol in ALL_PROTOCOLS {
        let tool = first_tool(peer(&server, "", protocol)).await;

        let outcome = tool.execute(say_hi()).await;

        assert_eq!(outcome.text(), "hello", "{protocol:?}");
    }
}

#[tokio::test]
async fn an_agent_learns_which_skill_was_called() {
    let agent = agents::named("Reporter")
        .handler(async |task: TaskContext| task.skill_id().unwrap_or("no skill").to_owned());
    let server = serve_agents([agent]).await;
    for protocol in ALL_PROTOCOLS {
        let tool = first_tool(peer(&server, "", protocol)).await;

        let outcome = tool.execute(say_hi()).await;

        assert_eq!(outcome.text(), "assist", "{protocol:?}");
    }
}

#[tokio::test]
async fn an_agents_failure_is_the_tools_error() {
    let server = serve_agents([agents::failing()]).await;
    for protocol in ALL_PROTOCOLS {
        let tool = first_tool(peer(&server, "", protocol)).await;

        let outcome = tool.execute(say_hi()).await;

        let expected = "the agent `Failing` ended its task as failed: it broke";
        assert_eq!(outcome.text(), expected, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_agents_questions_suspend_the_tool_with_their_kind() {
    for protocol in ALL_PROTOCOLS {
        let server = serve_agents([agents::asker()]).await;
        let tool = first_tool(peer(&server, "", protocol)).await;

        let mut first = suspended(tool.execute(say_hi()).await);
        assert_eq!(first.request().kind(), RequestKind::Input, "{protocol:?}");
        let name = first.request().reply_with_text("Ann");
        first.answer(name).unwrap();

        let mut second = suspended(resume(&tool, first).await);
        let kind = second.request().kind();
        assert_eq!(kind, RequestKind::Approval, "{protocol:?}");
        let approval = second.request().reply_with_text("yes");
        second.answer(approval).unwrap();

        let text = resume(&tool, second).await.text();
        assert_eq!(text, "Hello Ann, ticket 1: deleted 7", "{protocol:?}");
    }
}

/// Responds as a peer of another framework does, which asks its question only in words.
fn asks_which_whale(_method: &str, params: &Value) -> Result<Value, i64> {
    if params["message"]["taskId"] == "T" {
        return Ok(task_in_state("completed"));
    }
    Ok(json!({
        "id": "T",
        "contextId": "C",
        "status": {
            "state": "input-required",
            "message": { "parts": [{ "text": "Which whale?" }] },
        },
    }))
}

#[tokio::test]
async fn a_foreign_peers_question_is_answered_in_text_on_the_same_task() {
    let librarian = MockPeer::start(v03_card(), asks_which_whale).await;
    let tool = first_tool(librarian.url.as_str()).await;

    let mut suspension = suspended(tool.execute(say_hi()).await);
    assert_eq!(suspension.request().kind(), RequestKind::Question);
    assert_eq!(suspension.request().prompt(), "Which whale?");

    let answer = suspension.request().reply("white");
    suspension.answer(answer).unwrap();
    assert_eq!(resume(&tool, suspension).await.text(), "found");

    assert_eq!(librarian.methods(), ["message/send", "message/send"]);
    let message = &librarian.requests()[1].params["message"];
    assert_eq!(message["contextId"], "C");
    assert_eq!(message["parts"][0]["text"], "white");
}

#[tokio::test]
async fn declining_a_foreign_peers_question_cancels_its_task() {
    let librarian = MockPeer::start(v03_card(), asks_which_whale).await;
    let tool = first_tool(librarian.url.as_str()).await;
    let mut suspension = suspended(tool.execute(say_hi()).await);

    let refusal = suspension.request().decline("busy");
    suspension.answer(refusal).unwrap();
    let outcome = resume(&tool, suspension).await;

    assert_has(outcome.text(), &["got no answer"]);
    assert_eq!(librarian.methods(), ["message/send", "tasks/cancel"]);
}

#[tokio::test]
async fn cancelling_the_call_cancels_the_remote_task() {
    for protocol in STANDARD_PROTOCOLS {
        let worker = Worker::without_chunks();
        let server = serve_agents([worker.agent()]).await;
        let tool = first_tool(peer(&server, "", protocol)).await;
        // The call is cancelled as soon as the remote task reports progress.
        let token = CancellationToken::new();
        let cx = Context::default()
            .with_cancellation(token.clone())
            .with_progress(move |_| token.cancel());

        let text = with_timeout(tool.execute_with(say_hi(), cx)).await.text();

        assert!(text.contains("cancelled"), "{protocol:?}: {text}");
        worker.wait_for_cancellation().await;
    }
}

#[tokio::test]
async fn a_timeout_cancels_the_remote_task() {
    let never_done = MockPeer::start(v03_card(), |_, _| Ok(task_in_state("working"))).await;
    let peer = Peer::new(&never_done.url).timeout(Duration::from_secs(1));
    let tool = first_tool(peer).await;

    let outcome = tool.execute(say_hi()).await;

    assert_has(outcome.text(), &["timed out after 1s"]);
    wait_until(async || never_done.methods().contains(&"tasks/cancel".to_owned())).await;
}

/// Responds with a task that asks a question of the kind that its message names.
fn asks_as_told(method: &str, params: &Value) -> Result<Value, i64> {
    if method != "message/send" {
        return Ok(task_in_state("canceled"));
    }
    let question =
        json!({ "id": "q", "kind": params["message"]["parts"][0]["text"], "prompt": "Well?" });
    let mut task = task_in_state("input-required");
    task["status"]["message"] = json!({
        "messageId": "m",
        "role": "agent",
        "parts": [{ "kind": "data", "data": question }],
    });
    Ok(task)
}

#[tokio::test]
async fn a_peer_may_ask_a_person_but_not_for_the_callers_model_or_folders() {
    let librarian = MockPeer::start(v03_card(), asks_as_told).await;
    let tool = first_tool(librarian.url.clone()).await;

    let asked = suspended(tool.execute(json!({ "task": "approval" })).await);
    assert_eq!(asked.request().kind(), RequestKind::Approval);

    for kind in ["sampling", "roots"] {
        let Outcome::Failed(error) = tool.execute(json!({ "task": kind })).await else {
            panic!("a question of the kind {kind} was passed on");
        };
        assert_has(error, &["which a peer may not"]);
        assert_eq!(librarian.methods().last().unwrap(), "tasks/cancel");
    }
}

#[tokio::test]
async fn the_answer_to_a_login_that_the_peer_still_waits_for_continues_the_same_task() {
    let respond = |_: &str, params: &Value| match params["message"]["taskId"] {
        Value::Null => Ok(task_in_state("auth-required")),
        _ => Ok(task_in_state("completed")),
    };
    let librarian = MockPeer::start(v03_card(), respond).await;
    let tool = first_tool(librarian.url.as_str()).await;
    let mut suspension = suspended(tool.execute(say_hi()).await);

    suspension.answer(suspension.request().approve()).unwrap();

    assert_eq!(
        with_timeout(resume(&tool, suspension)).await.text(),
        "found"
    );
    assert_eq!(librarian.in_messages("taskId"), [Value::Null, json!("T")]);
}
