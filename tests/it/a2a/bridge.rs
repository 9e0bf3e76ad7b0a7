//! The bridge, which serves the toolkit as an agent at `/a2a/tools`.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Client, PartContent, SendOptions, StreamEvent, TaskState};
use toolnexus::{Filter, FnTool, McpProfile, Message, Server, ToolSpec, Value, json};

use super::common::client::{
    ALL_PROTOCOLS, HYBRID, JSON_RPC_V1, Protocol, STANDARD_PROTOCOLS, connect, plain_message, task,
};
use super::common::codes::{INVALID_PARAMS, TASK_NOT_FOUND};
use super::common::events::{Event, read_to_end};
use crate::support::{assert_has, builder, mcp_and_a2a, mock, serve, wait_until, with_timeout};

fn tool_call(tool: &str, arguments: Value) -> Message {
    Message::user(json!({ "tool": tool, "arguments": arguments }))
}

fn add_2_and_40() -> Message {
    tool_call("add", json!({ "a": 2, "b": 40 }))
}

async fn connect_to_bridge(server: &Server, protocol: Protocol) -> Client {
    connect(server, "/a2a/tools", protocol).await
}

#[tokio::test]
async fn the_bridge_has_only_the_tools_that_mcp_serves() {
    let mcp = McpProfile::new().tools(Filter::only(["add", "flip"]));
    let server = serve(mcp_and_a2a(builder()).mcp(mcp)).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let skills = bridge.card().skills();
    let skill_ids: Vec<_> = skills.iter().map(|skill| &skill.id).collect();
    assert_eq!(skill_ids, ["add", "flip"]);

    let result = bridge.send(tool_call("whoami", json!({}))).await;
    assert_has(result.unwrap_err(), &["unknown tool"]);
}

#[tokio::test]
async fn the_card_has_the_input_schema_of_a_tool() {
    let server = serve(mcp_and_a2a(builder())).await;
    let add = server.service().toolkit().get("add").unwrap();

    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let extension = &bridge.card().as_json()["capabilities"]["extensions"][0];
    assert_eq!(extension["uri"], "urn:toolnexus:bridge:1");
    let schema = &extension["params"]["tools"]["add"]["inputSchema"];
    assert_eq!(schema, add.spec().input_schema());
}

#[tokio::test]
async fn a_call_is_answered_by_a_message() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let reply = plain_message(bridge.send(add_2_and_40()).await);

        assert_eq!(reply.parts, ["42".into()], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_streamed_call_is_answered_by_a_message() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let stream = bridge.stream(add_2_and_40()).await.unwrap();

        let events = read_to_end(stream).await.events;
        assert_eq!(events, [Event::Message("42".into())], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_hybrid_clients_call_is_answered_by_a_task() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, HYBRID).await;

    let done = task(bridge.send(add_2_and_40()).await);

    assert_eq!(done.text(), "42");
}

#[tokio::test]
async fn a_call_may_name_the_tool_as_a_skill_with_its_arguments_as_text() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let options = SendOptions::new().skill("add");
        let reply = bridge.send_with(r#"{"a": 2, "b": 40}"#, options).await;

        assert_eq!(reply.unwrap().text(), "42", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_bad_call_is_invalid_params_with_its_cause() {
    let server = serve(mcp_and_a2a(builder())).await;
    let code = INVALID_PARAMS.to_string();
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;
        for (message, cause) in [
            (
                tool_call("add", json!({ "a": "two" })),
                "argument `a`: expected an integer",
            ),
            (tool_call("ad", json!({})), "did you mean `add`"),
            (Message::user(json!({ "a": "two" })), "`tool` is missing"),
            (Message::user("hello"), "holds no JSON"),
        ] {
            let send_error = bridge.send(message.clone()).await.unwrap_err();
            let stream_error = bridge.stream(message).await.err().expect("an error");

            assert_has(send_error, &[cause, &code]);
            assert_has(stream_error, &[cause, &code]);
        }
    }
}

#[tokio::test]
async fn a_structured_result_becomes_a_data_part() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let call = tool_call("flip", json!({ "point": { "x": 1, "y": 2 } }));
    let reply = plain_message(bridge.send(call).await);

    assert_eq!(reply.data(), Some(&json!({ "x": 2, "y": 1 })));
}

#[tokio::test]
async fn an_image_becomes_a_part_with_bytes() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let reply = plain_message(bridge.send(tool_call("picture", json!({}))).await);

    assert_eq!(reply.parts[1].content, PartContent::Bytes(b"png".into()));
}

#[tokio::test]
async fn a_tools_error_or_panic_gives_a_failed_task() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in ALL_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;
        for (tool, reason) in [
            ("refuse", "out of stock"),
            ("explode", "`explode` panicked: boom"),
        ] {
            let failed = task(bridge.send(tool_call(tool, json!({}))).await);

            assert_eq!(failed.state(), TaskState::Failed, "{tool} in {protocol:?}");
            assert_eq!(failed.text(), reason, "{tool} in {protocol:?}");
        }
    }
}

#[tokio::test]
async fn a_tools_questions_are_answered_on_its_task() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in ALL_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let asks_name = task(bridge.send(tool_call("enrol", json!({}))).await);
        assert_eq!(asks_name.state(), TaskState::InputRequired, "{protocol:?}");

        let name = Message::user("Ann").in_task(asks_name.id);
        let asks_age = task(bridge.send(name).await);
        assert_eq!(asks_age.state(), TaskState::InputRequired, "{protocol:?}");

        let age = Message::user("41").in_task(asks_age.id);
        let done = task(bridge.send(age).await);
        assert_eq!(done.text(), "Ann is 41", "{protocol:?}");
    }
}

#[tokio::test]
async fn an_upstream_mcp_servers_question_is_answered_on_the_task() {
    let server = serve(mcp_and_a2a(builder().server(mock(&[])))).await;
    for protocol in ALL_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let asked = task(bridge.send(tool_call("up_ask", json!({}))).await);
        assert_eq!(asked.state(), TaskState::InputRequired, "{protocol:?}");

        let done = task(bridge.send(Message::user("red").in_task(asked.id)).await);
        assert_has(done.text(), &[r#""colour":"red""#]);
    }
    server.stop().await;
}

#[tokio::test]
async fn a_long_running_tool_gives_a_task() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;

        let done = task(bridge.send(tool_call("steps", json!({ "count": 2 }))).await);

        assert_eq!(done.text(), "done", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_long_running_tool_streams_its_progress_until_it_is_cancelled() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let bridge = connect_to_bridge(&server, protocol).await;
        let mut stream = bridge.stream(tool_call("hang", json!({}))).await.unwrap();

        // The tool never ends, so the test cancels it as soon as it has reported progress.
        let mut events = Vec::new();
        while let Some(event) = with_timeout(stream.try_next()).await.unwrap() {
            events.push(Event::from(&event));
            if let StreamEvent::StatusUpdate(update) = event
                && let Some(report) = update.status.message
            {
                let halfway = json!({ "done": 1.0, "total": 2.0 });
                assert_eq!(report.metadata["progress"], halfway, "{protocol:?}");
                bridge.cancel(&update.task_id).await.unwrap();
            }
        }

        let expected = [
            Event::Task(TaskState::Submitted),
            Event::Status(TaskState::Working),
            Event::StatusWithText(TaskState::Working, "halfway".into()),
            Event::Status(TaskState::Canceled),
        ];
        assert_eq!(events, expected, "{protocol:?}");
    }
}

/// Calls the tool `delete`, gives `answer` to its request for approval, and returns its result.
async fn delete_with_answer(bridge: &Client, answer: &Message) -> String {
    let asked = task(bridge.send(tool_call("delete", json!({ "id": "7" }))).await);
    let ended = task(bridge.send(answer.clone().in_task(asked.id)).await);
    ended.text()
}

#[tokio::test]
async fn a_clear_yes_approves_a_call() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    for answer in [Message::user(json!({ "ok": true })), Message::user(" Yes ")] {
        let result = delete_with_answer(&bridge, &answer).await;

        assert_eq!(result, "deleted 7", "{answer:?}");
    }
}

#[tokio::test]
async fn an_ambiguous_answer_does_not_approve_a_call() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    for answer in [
        Message::user("yes, but later"),
        Message::user(json!({ "ok": true, "data": "no" })),
        Message::user(json!({ "ok": true, "data": false })),
        Message::user(json!({ "ok": false })).with(json!({ "ok": true })),
    ] {
        let result = delete_with_answer(&bridge, &answer).await;

        assert_ne!(result, "deleted 7", "{answer:?}");
    }
}

#[tokio::test]
async fn a_caller_who_does_not_wait_gets_bad_arguments_as_a_rejected_task() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    let bad_call = tool_call("add", json!({ "a": "two" }));

    let options = SendOptions::new().return_immediately();
    let started = task(bridge.send_with(bad_call, options).await);

    let state = async || bridge.task(&started.id).await.unwrap().state();
    wait_until(async || state().await == TaskState::Rejected).await;
}

#[tokio::test]
async fn references_to_tasks_change_nothing_about_a_call() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    let earlier = task(bridge.send(tool_call("steps", json!({ "count": 1 }))).await);
    let mut call = add_2_and_40();
    call.reference_task_ids = vec![earlier.id, "unknown".to_owned()];

    let reply = plain_message(bridge.send(call).await);

    assert_eq!(reply.parts, ["42".into()]);
}

#[tokio::test]
async fn a_caller_who_does_not_wait_still_gets_invalid_params_for_an_unknown_tool() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    let options = SendOptions::new().return_immediately();

    let sent = bridge.send_with(tool_call("ad", json!({})), options).await;

    assert_eq!(sent.unwrap_err().code(), Some(INVALID_PARAMS));
}

#[tokio::test]
async fn bad_arguments_for_a_long_running_tool_are_a_rejected_task_only_in_a_stream() {
    let server = serve(mcp_and_a2a(builder())).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;
    let bad_call = || tool_call("steps", json!({ "count": "many" }));

    let sent = bridge.send(bad_call()).await;
    let streamed = read_to_end(bridge.stream(bad_call()).await.unwrap()).await;

    assert_eq!(sent.unwrap_err().code(), Some(INVALID_PARAMS));
    let ended = bridge.task(&streamed.task_id.unwrap()).await.unwrap();
    assert_eq!(ended.state(), TaskState::Rejected);
}

#[tokio::test]
async fn a_durable_tool_gives_a_task_even_if_it_never_waits() {
    let quick = FnTool::new(ToolSpec::new("quick", "").durable(), |_, _| {
        std::future::ready(Ok("done"))
    });
    let server = serve(mcp_and_a2a(builder().tool(quick))).await;
    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let done = task(bridge.send(tool_call("quick", json!({}))).await);

    assert_eq!(done.text(), "done");
}

#[tokio::test]
async fn the_card_of_the_bridge_lists_json_and_text_as_what_it_takes() {
    let server = serve(mcp_and_a2a(builder())).await;

    let bridge = connect_to_bridge(&server, JSON_RPC_V1).await;

    let expected = json!(["application/json", "text/plain", "text/*"]);
    assert_eq!(bridge.card().as_json()["defaultInputModes"], expected);
}

#[tokio::test]
async fn the_bridge_keeps_the_tasks_of_a_tenant_apart() {
    let server = serve(mcp_and_a2a(builder())).await;
    for protocol in STANDARD_PROTOCOLS {
        let of_acme = connect(&server, "/a2a/tools/acme", protocol).await;
        let of_nobody = connect_to_bridge(&server, protocol).await;

        let done = task(
            of_acme
                .send(tool_call("steps", json!({ "count": 1 })))
                .await,
        );

        assert_eq!(of_acme.task(&done.id).await.unwrap(), done);
        let error = of_nobody.task(&done.id).await.unwrap_err();
        assert_eq!(error.code(), Some(TASK_NOT_FOUND), "{protocol:?}");
    }
}
