//! The toolkit as an agent.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Client, PartContent, SendOptions, Sent, StreamEvent, TaskState};
use toolnexus::{Filter, McpProfile, Message, Server, Value, json};

use super::{EVERY, FULL, outline, peer, sketch, task};
use crate::support::{assert_has, both, builder, mock, serve, soon};

fn call(tool: &str, arguments: Value) -> Message {
    Message::user(json!({ "tool": tool, "arguments": arguments }))
}

async fn bridges(server: &Server) -> Vec<Client> {
    futures_util::future::try_join_all(
        EVERY.map(|way| Client::connect(peer(server, "/a2a/tools", way))),
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn each_tool_of_mcp_is_a_skill_with_its_schema() {
    let server =
        serve(both(builder()).mcp(McpProfile::new().tools(Filter::only(["add", "flip"])))).await;
    let bridge = bridges(&server).await.remove(0);
    assert_eq!(
        bridge
            .card()
            .skills()
            .iter()
            .map(|skill| &skill.id)
            .collect::<Vec<_>>(),
        ["add", "flip"]
    );
    let schemas = &bridge.card().as_json()["capabilities"]["extensions"][0]["params"]["tools"];
    assert_eq!(
        schemas["add"]["inputSchema"],
        *server
            .service()
            .toolkit()
            .get("add")
            .unwrap()
            .spec()
            .input_schema()
    );
    assert_has(
        bridge.send(call("whoami", json!({}))).await.unwrap_err(),
        &["unknown tool"],
    );
}

#[tokio::test]
async fn a_call_is_answered_by_a_message_and_a_bad_one_by_invalid_params() {
    let server = serve(both(builder())).await;
    let bridges = bridges(&server).await;
    for bridge in &bridges[..FULL.len()] {
        assert!(
            matches!(bridge.send(call("add", json!({ "a": 2, "b": 40 }))).await.unwrap(), Sent::Message(reply) if reply.parts == ["42".into()])
        );
        assert_eq!(
            outline(
                bridge
                    .stream(call("add", json!({ "a": 2, "b": 40 })))
                    .await
                    .unwrap()
            )
            .await
            .1,
            ["message 42"]
        );
        assert_eq!(
            bridge
                .send_with(r#"{"a": 2, "b": 40}"#, SendOptions::new().skill("add"))
                .await
                .unwrap()
                .text(),
            "42"
        );
        for (message, cause) in [
            (
                call("add", json!({ "a": "two" })),
                "argument `a`: expected an integer",
            ),
            (call("ad", json!({})), "did you mean `add`"),
            (Message::user(json!({ "a": "two" })), "`tool` is missing"),
            (Message::user("hello"), "holds no JSON"),
        ] {
            assert_has(
                bridge.send(message.clone()).await.unwrap_err(),
                &[cause, "-32602"],
            );
            assert_has(
                bridge.stream(message).await.err().unwrap(),
                &[cause, "-32602"],
            );
        }
    }
    assert_eq!(
        task(
            bridges[3]
                .send(call("add", json!({ "a": 2, "b": 40 })))
                .await
        )
        .text(),
        "42"
    );
}

#[tokio::test]
async fn structured_results_and_pictures_become_parts() {
    let server = serve(both(builder())).await;
    let bridge = bridges(&server).await.remove(0);
    let Sent::Message(flipped) = bridge
        .send(call("flip", json!({ "point": { "x": 1, "y": 2 } })))
        .await
        .unwrap()
    else {
        panic!()
    };
    assert_eq!(flipped.data(), Some(&json!({ "x": 2, "y": 1 })));
    let Sent::Message(picture) = bridge.send(call("picture", json!({}))).await.unwrap() else {
        panic!()
    };
    assert_eq!(picture.parts[1].content, PartContent::Bytes(b"png".into()));
}

#[tokio::test]
async fn an_error_or_a_panic_fails_a_task_and_a_question_holds_one() {
    let server = serve(both(builder().server(mock(&[])))).await;
    for bridge in bridges(&server).await {
        for (tool, said) in [
            ("refuse", "out of stock"),
            ("explode", "`explode` panicked: boom"),
        ] {
            let failed = task(bridge.send(call(tool, json!({}))).await);
            assert_eq!(
                (failed.state(), failed.text()),
                (TaskState::Failed, said.into())
            );
        }
        for (tool, answers, result) in [
            ("enrol", &["Ann", "41"][..], "Ann is 41"),
            ("up_ask", &["red"], r#""colour":"red""#),
        ] {
            let mut latest = task(bridge.send(call(tool, json!({}))).await);
            for answer in answers {
                assert_eq!(latest.state(), TaskState::InputRequired);
                latest = task(bridge.send(Message::user(*answer).in_task(latest.id)).await);
            }
            assert_has(latest.text(), &[result]);
        }
    }
    server.stop().await;
}

#[tokio::test]
async fn a_long_running_tool_is_a_task_with_progress_and_cancellation() {
    let server = serve(both(builder())).await;
    for bridge in &bridges(&server).await[..FULL.len()] {
        assert_eq!(
            task(bridge.send(call("steps", json!({ "count": 2 }))).await).text(),
            "done"
        );
        let (mut events, mut seen) = (
            bridge.stream(call("hang", json!({}))).await.unwrap(),
            Vec::new(),
        );
        while let Some(event) = soon(events.try_next()).await.unwrap() {
            seen.push(sketch(&event));
            if let StreamEvent::StatusUpdate(update) = event
                && let Some(report) = update.status.message
            {
                assert_eq!(
                    report.metadata["progress"],
                    json!({ "done": 1.0, "total": 2.0 })
                );
                bridge.cancel(&update.task_id).await.unwrap();
            }
        }
        assert_eq!(
            seen,
            ["task submitted", "working", "working halfway", "canceled"]
        );
    }
}

#[tokio::test]
async fn only_a_clear_yes_approves() {
    let server = serve(both(builder())).await;
    let (bridge, yes) = (bridges(&server).await.remove(0), json!({ "ok": true }));
    for (answer, is_clear) in [
        (Message::user(yes.clone()), true),
        (Message::user(" Yes "), true),
        (Message::user("yes, but later"), false),
        (Message::user(json!({ "ok": true, "data": "no" })), false),
        (Message::user(json!({ "ok": true, "data": false })), false),
        (Message::user(json!({ "ok": false })).with(yes), false),
    ] {
        let asked = task(bridge.send(call("delete", json!({ "id": "7" }))).await);
        let ended = task(bridge.send(answer.clone().in_task(asked.id)).await);
        assert_eq!(ended.text() == "deleted 7", is_clear, "{answer:?}");
    }
}
