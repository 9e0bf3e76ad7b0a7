//! The tasks of the revision 2025-11-25, which a client asks for in its call.

use toolnexus::{Value, json};

use super::client::Client;
use super::requests::{accept, legacy, result, text_of};
use super::setup::{everything, gateway_to, upstream};
use crate::support::{assert_has, mcp_and_a2a, reply, serve, tokens, wait_until};

/// Calls a tool as a task, and returns the parameters that name the task.
async fn start(client: &Client, name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments, "task": { "ttl": 60_000 } });
    let created = client.get("tools/call", params).await;
    assert_eq!(created["task"]["status"], "working", "{created}");
    json!({ "taskId": created["task"]["taskId"] })
}

async fn wait_for_status(client: &Client, task: &Value, status: &str) {
    wait_until(async || client.get("tasks/get", task.clone()).await["status"] == status).await;
}

#[tokio::test]
async fn a_call_as_a_task_gives_its_result_as_often_as_it_is_asked_for() {
    let server = serve(mcp_and_a2a(everything())).await;
    let gateway = gateway_to(upstream(&server)).await;

    for (url, tool) in [(server.url(), "steps"), (gateway.url(), "up_steps")] {
        let client = Client::legacy(url).await;
        let task = start(&client, tool, json!({ "count": 2 })).await;

        for _ in 0..2 {
            let result = client.get("tasks/result", task.clone()).await;
            assert_eq!(text_of(&result), "done", "{tool}");
            assert_eq!(
                result["_meta"]["io.modelcontextprotocol/related-task"],
                task
            );
        }
        assert_eq!(client.get("tasks/get", task).await["status"], "completed");
    }
}

#[tokio::test]
async fn only_this_revision_is_told_of_such_tasks() {
    let server = serve(mcp_and_a2a(everything())).await;

    for (revision, expected) in [("2025-11-25", true), ("2025-06-18", false)] {
        let hello = json!({ "protocolVersion": revision, "capabilities": {} });
        let greeting = result(legacy(server.url(), "initialize", hello)).await;
        let client = Client::of(server.url(), revision, json!({})).await;
        let listed = client.get("tools/list", json!({})).await.to_string();

        let tasks = &greeting["capabilities"]["tasks"];
        assert_eq!(tasks["requests"]["tools"]["call"].is_object(), expected);
        assert_eq!(listed.contains(r#""taskSupport":"optional""#), expected);
    }
}

#[tokio::test]
async fn a_question_comes_on_the_request_for_the_result_even_in_a_later_session() {
    let server = serve(mcp_and_a2a(everything())).await;
    let first = Client::legacy(server.url()).await;
    let task = start(&first, "interview", json!({})).await;
    wait_for_status(&first, &task, "input_required").await;

    let answers = [accept(json!({ "value": "Ann" }))];
    let later = Client::legacy(server.url()).await;
    let exchange = later.converse("tasks/result", task.clone(), &answers).await;

    let question = &exchange.before[0];
    assert_eq!(
        question["_meta"]["io.modelcontextprotocol/related-task"],
        task
    );
    assert_eq!(text_of(&exchange.end), "hired Ann");
}

#[tokio::test]
async fn a_task_whose_tool_fails_has_failed_and_its_result_says_why() {
    let server = serve(mcp_and_a2a(everything())).await;
    let client = Client::legacy(server.url()).await;
    let task = start(&client, "refuse", json!({})).await;

    wait_for_status(&client, &task, "failed").await;

    let result = client.get("tasks/result", task).await;
    assert_eq!(result["isError"], true);
    assert_eq!(text_of(&result), "out of stock");
}

#[tokio::test]
async fn a_task_is_cancelled_once() {
    let server = serve(mcp_and_a2a(everything())).await;
    let client = Client::legacy(server.url()).await;
    let task = start(&client, "hang", json!({})).await;

    let cancelled = client.get("tasks/cancel", task.clone()).await;
    let again = client.get("tasks/cancel", task).await;

    assert_eq!(cancelled["status"], "cancelled");
    assert_eq!(again["code"], -32602);
}

#[tokio::test]
async fn a_task_is_hidden_from_other_callers() {
    let server = serve(mcp_and_a2a(everything()).authenticate(tokens())).await;
    let call = legacy(
        server.url(),
        "tools/call",
        json!({ "name": "hang", "task": {} }),
    );
    let created = result(call.bearer_auth("ann-token")).await;

    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        let params = json!({ "taskId": created["task"]["taskId"] });
        let request = legacy(server.url(), method, params).bearer_auth("bob-token");

        let (_, response) = reply(request).await;

        assert_has(&response["error"], &["there is no task"]);
    }
}

#[tokio::test]
async fn tasks_cannot_be_listed() {
    let server = serve(mcp_and_a2a(everything())).await;
    let client = Client::legacy(server.url()).await;

    let refusal = client.get("tasks/list", json!({})).await;

    assert_eq!(refusal["code"], -32601);
}

#[tokio::test]
async fn a_request_with_no_session_and_no_version_is_taken_for_this_revision() {
    let server = serve(mcp_and_a2a(everything())).await;
    let in_session = Client::legacy(server.url()).await;

    let listed = result(legacy(server.url(), "tools/list", json!({}))).await;

    assert_has(&listed, &[r#""taskSupport":"optional""#]);
    assert_eq!(listed, in_session.get("tools/list", json!({})).await);
}
