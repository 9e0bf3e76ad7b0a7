//! Other agents as tools: ours, and scripted ones with the habits of real ones.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use toolnexus::a2a::{Client, Dialect};
use toolnexus::{
    CancellationToken, Context, Peer, RequestKind, SourceState, Toolkit, Value, agent_tools, json,
};

use super::{EVERY, FULL, Stage, peer};
use crate::support::{assert_has, closed_port, names, soon, spawn, suspended, until};

type Log = Arc<Mutex<Vec<(HeaderMap, Value)>>>;

/// A peer whose card is `card` with a name and a skill. `answer` gives the result of a call, or its
/// code.
async fn scripted(
    mut card: Value,
    answer: fn(&str, &Value) -> Result<Value, i64>,
) -> (String, Log) {
    (card["name"], card["skills"]) = ("the librarian".into(), json!([{ "id": "search.books" }]));
    let log = Log::default();
    let seen = log.clone();
    let rpc = async move |headers: HeaderMap, Json(call): Json<Value>| {
        seen.lock().unwrap().push((headers, call.clone()));
        Json(
            match answer(call["method"].as_str().unwrap(), &call["params"]) {
                Ok(result) => json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }),
                Err(code) => {
                    json!({ "jsonrpc": "2.0", "id": call["id"], "error": { "code": code, "message": "no" } })
                }
            },
        )
    };
    let router = axum::Router::new()
        .route("/.well-known/agent-card.json", get(Json(card)))
        .route("/rpc", post(rpc))
        .route("/", get("a page"));
    (spawn(router).await, log)
}

fn methods(log: &Log) -> Vec<String> {
    log.lock()
        .unwrap()
        .iter()
        .map(|(_, call)| call["method"].as_str().unwrap().to_owned())
        .collect()
}

fn in_state(state: &str) -> Value {
    json!({ "id": "T", "status": { "state": state, "timestamp": 5 }, "artifacts": [{ "parts": [{ "kind": "text", "text": "found" }] }] })
}

fn hybrid(method: &str, _: &Value) -> Result<Value, i64> {
    match method {
        "SendMessage" => Ok(in_state("submitted")),
        "GetTask" => Ok(in_state("completed")),
        _ => Err(-32601),
    }
}

fn legacy(method: &str, _: &Value) -> Result<Value, i64> {
    if method == "message/send" {
        Ok(in_state("completed"))
    } else {
        Err(-32009)
    }
}

#[tokio::test]
async fn the_card_suggests_a_dialect_and_a_refusal_moves_on_to_the_next_for_good() {
    let offers = |version: &str| json!({ "supportedInterfaces": [{ "url": "/x", "protocolBinding": "GRPC" }, { "url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": version }] });
    let (versioned, bare) = (
        json!({ "url": "/rpc", "protocolVersion": "0.3.0" }),
        json!({ "url": "/rpc" }),
    );
    let current: fn(&str, &Value) -> _ = |method, _| {
        if method == "SendMessage" {
            Ok(json!({ "task": in_state("TASK_STATE_COMPLETED") }))
        } else {
            Err(-32601)
        }
    };
    for (card, server, first, settled, calls) in [
        (
            offers(""),
            legacy as fn(&str, &Value) -> _,
            Dialect::V1,
            Dialect::V03,
            &["SendMessage", "message/send", "message/send"][..],
        ),
        (
            offers("0.3"),
            current,
            Dialect::V03,
            Dialect::V1,
            &["message/send", "SendMessage", "SendMessage"],
        ),
        (
            versioned,
            hybrid,
            Dialect::V03,
            Dialect::Hybrid,
            &[
                "message/send",
                "SendMessage",
                "GetTask",
                "SendMessage",
                "GetTask",
            ],
        ),
        (
            bare,
            legacy,
            Dialect::Hybrid,
            Dialect::V03,
            &["SendMessage", "message/send", "message/send"],
        ),
    ] {
        let (url, log) = scripted(card, server).await;
        let client = Client::connect(url).await.unwrap();
        assert_eq!(client.dialect(), first);
        for _ in 0..2 {
            assert_eq!(
                client.tools()[0]
                    .execute(json!({ "task": "whales" }))
                    .await
                    .text(),
                "found"
            );
        }
        assert_eq!(
            (client.dialect(), methods(&log)),
            (settled, calls.iter().map(|call| call.to_string()).collect())
        );
    }
    let (url, log) = scripted(json!({ "url": "/rpc" }), |_, _| Err(-32603)).await;
    assert_has(
        Client::connect(url)
            .await
            .unwrap()
            .send("hi")
            .await
            .unwrap_err(),
        &["-32603"],
    );
    assert_eq!(methods(&log).len(), 1);
}

#[tokio::test]
async fn agent_tools_gives_one_self_contained_tool_for_each_skill() {
    let (url, log) = scripted(json!({ "url": "/rpc" }), hybrid).await;
    let tool = agent_tools(Peer::new(url).header("X-Key", "k"))
        .await
        .unwrap()
        .remove(0);
    assert_eq!(
        (
            tool.spec().name(),
            tool.spec().source().to_string(),
            &tool.spec().input_schema()["required"]
        ),
        ("the_librarian_search_books", "a2a".into(), &json!(["task"]))
    );
    assert_eq!(
        tool.execute(json!({})).await.text(),
        "missing argument `task`"
    );
    let toolkit = Toolkit::default();
    toolkit.register(tool).unwrap();
    assert_eq!(
        toolkit
            .execute("the_librarian_search_books", json!({ "task": "whales" }))
            .await
            .text(),
        "found"
    );
    let (headers, call) = log.lock().unwrap().remove(0);
    assert_eq!(
        (
            headers.get("a2a-version"),
            headers["x-key"].to_str().unwrap()
        ),
        (None, "k")
    );
    let params = &call["params"];
    assert_eq!(
        [
            &params["metadata"]["skillId"],
            &params["message"]["role"],
            &params["message"]["parts"][0]["kind"]
        ],
        ["search.books", "user", "text"]
    );
}

#[tokio::test]
async fn a_configured_header_does_not_follow_a_card_to_another_origin() {
    let (elsewhere, log) = scripted(json!({}), hybrid).await;
    let (url, _) = scripted(json!({ "url": format!("{elsewhere}/rpc") }), hybrid).await;
    Client::connect(Peer::new(url).header("X-Key", "k"))
        .await
        .unwrap()
        .send("hi")
        .await
        .unwrap();
    assert!(
        log.lock()
            .unwrap()
            .iter()
            .all(|(headers, _)| !headers.contains_key("x-key"))
    );
}

#[tokio::test]
async fn an_unusable_card_is_an_error_alone_and_a_failed_peer_in_a_toolkit() {
    let page = spawn(axum::Router::new().route("/card", get("<html>")).route(
        "/odd",
        get(Json(
            json!({ "name": "x", "url": "/", "skills": [{ "id": "a" }, 7] }),
        )),
    ))
    .await;
    for (url, cause) in [
        (closed_port(), "cannot connect"),
        (format!("{page}/card"), "not JSON"),
        (format!("{page}/odd"), "`skills` are invalid"),
        ("nowhere".into(), "no URL"),
    ] {
        assert_has(agent_tools(url).await.unwrap_err(), &[cause]);
    }
    let server = Stage::new().serve().await;
    let agents = json!({ "gone": { "card": closed_port() }, "ours": { "card": server.url(), "pollEvery": 50 }, "off": { "card": page, "enabled": false } });
    let toolkit = Toolkit::builder()
        .config(json!({ "agents": agents }))
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolkit
            .status()
            .iter()
            .map(|status| status.state)
            .collect::<Vec<_>>(),
        [
            SourceState::Failed,
            SourceState::Connected,
            SourceState::Disabled
        ]
    );
    toolkit.add_peer(scripted(json!({ "url": "/rpc" }), hybrid).await.0);
    toolkit.ready().await;
    assert!(toolkit.remove_source("gone"));
    assert_eq!(names(&toolkit), ["Actor_act", "the_librarian_search_books"]);
}

#[tokio::test]
async fn our_agents_results_failures_and_questions_cross_in_each_way() {
    for way in EVERY {
        let server = Stage::new().serve().await;
        let tool = agent_tools(peer(&server, "", way).binding(way.0))
            .await
            .unwrap()
            .remove(0);
        let run = async |text: &str, cx| tool.execute_with(json!({ "task": text }), cx).await;
        for (text, result) in [
            ("hi", "echo: hi"),
            ("say hi", "hi"),
            ("where", r#"Some("act")"#),
            (
                "fail",
                "the agent `Actor` ended its task as failed: it broke",
            ),
        ] {
            assert_has(run(text, Context::default()).await.text(), &[result]);
        }
        let mut cx = Context::default();
        for (kind, answer) in [(RequestKind::Input, "Ann"), (RequestKind::Approval, "yes")] {
            let mut suspension = suspended(run("ask", cx).await);
            assert_eq!(suspension.request().kind(), kind);
            suspension
                .answer(suspension.request().reply_with_text(answer))
                .unwrap();
            cx = Context::default().resuming(suspension);
        }
        assert_eq!(run("ask", cx).await.text(), "before Ann 0 deleted 7");
    }
}

#[tokio::test]
async fn a_foreign_peers_question_is_answered_in_text_on_the_same_task() {
    let asking = |_: &str, params: &Value| {
        let question = json!({ "id": "T", "contextId": "C", "status": { "state": "input-required", "message": { "parts": [{ "text": "Which whale?" }] } } });
        Ok(if params["message"]["taskId"] == "T" {
            in_state("completed")
        } else {
            question
        })
    };
    let (url, log) = scripted(json!({ "url": "/rpc", "protocolVersion": "0.3.0" }), asking).await;
    let tool = agent_tools(url).await.unwrap().remove(0);
    let asked = suspended(tool.execute(json!({ "task": "find" })).await);
    assert_eq!(
        (asked.request().kind(), asked.request().prompt()),
        (RequestKind::Question, "Which whale?")
    );
    for (answer, result) in [
        (asked.request().reply("white"), "found"),
        (asked.request().decline("busy"), "got no answer"),
    ] {
        let mut suspension = asked.clone();
        suspension.answer(answer).unwrap();
        assert_has(
            tool.execute_with(
                json!({ "task": "find" }),
                Context::default().resuming(suspension),
            )
            .await
            .text(),
            &[result],
        );
    }
    assert_eq!(
        methods(&log),
        ["message/send", "message/send", "tasks/cancel"]
    );
    assert_has(
        &log.lock().unwrap()[1].1,
        &[r#""contextId":"C""#, r#""text":"white""#],
    );
}

#[tokio::test]
async fn a_cancellation_or_a_timeout_cancels_the_remote_task() {
    for way in FULL {
        let stage = Stage::new();
        let (server, token) = (stage.serve().await, CancellationToken::new());
        let cx = Context::default()
            .with_cancellation(token.clone())
            .with_progress(move |_| token.cancel());
        let tool = agent_tools(peer(&server, "", way)).await.unwrap().remove(0);
        assert_has(
            soon(tool.execute_with(json!({ "task": "wait" }), cx))
                .await
                .text(),
            &["cancelled"],
        );
        soon(stage.saw_cancel.cancelled()).await;
    }
    let (url, log) = scripted(
        json!({ "url": "/rpc", "protocolVersion": "0.3.0" }),
        |_, _| Ok(in_state("working")),
    )
    .await;
    let tool = agent_tools(Peer::new(url).timeout(Duration::from_secs(1)))
        .await
        .unwrap()
        .remove(0);
    assert_has(
        tool.execute(json!({ "task": "find" })).await.text(),
        &["timed out after 1s"],
    );
    until(async || methods(&log).contains(&"tasks/cancel".to_owned())).await;
}
