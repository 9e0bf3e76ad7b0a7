//! The tasks extension, as a server and as a host.

use futures_util::TryStreamExt as _;
use tokio::sync::mpsc::unbounded_channel;
use toolnexus::a2a::{self, StreamEvent, TaskState};
use toolnexus::{FnTool, Message, Server, ToolError, ToolSpec, Value, json};

use super::requests::{accept, call, error, modern, next_message, result, stream, text_of};
use super::setup::{everything, gateway_to, upstream};
use crate::a2a::task;
use crate::support::{assert_has, mcp_and_a2a, serve, tokens, wait_until, with_timeout};

/// Builds a request of a modern client that supports tasks and elicitation.
pub(crate) fn tasked(url: &str, method: &str, mut params: Value) -> reqwest::RequestBuilder {
    params["_meta"]["capabilities"] =
        json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    modern(url, method, params)
}

/// Calls a tool that must become a task, and returns the task's id.
pub(crate) async fn start(url: &str, name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments });
    let created = result(tasked(url, "tools/call", params)).await;
    assert_eq!(created["resultType"], "task");
    created["taskId"].clone()
}

/// Polls a task until its `member` is `value`, and returns the task.
pub(crate) async fn reached(url: &str, id: &Value, member: &str, value: &str) -> Value {
    let get = async || result(tasked(url, "tasks/get", json!({ "taskId": id }))).await;
    wait_until(async || get().await[member] == value).await;
    get().await
}

/// Starts a server, and a gateway that has the same tools with the prefix `up_`.
async fn server_and_gateway() -> (Server, Server) {
    let server = serve(mcp_and_a2a(everything())).await;
    let gateway = gateway_to(upstream(&server)).await;
    (server, gateway)
}

#[tokio::test]
async fn a_long_running_call_is_a_task_for_a_client_that_supports_tasks() {
    let (server, gateway) = server_and_gateway().await;

    for (url, tool) in [(server.url(), "steps"), (gateway.url(), "up_steps")] {
        let id = start(url, tool, json!({ "count": 2 })).await;

        let completed = reached(url, &id, "status", "completed").await;
        assert_eq!(text_of(&completed["result"]), "done", "{tool}");
    }
}

#[tokio::test]
async fn a_long_running_call_is_an_ordinary_call_for_a_client_without_tasks() {
    let (server, gateway) = server_and_gateway().await;

    for (url, tool) in [(server.url(), "steps"), (gateway.url(), "up_steps")] {
        let result = call(url, tool, json!({ "count": 2 })).await;

        assert_eq!(text_of(&result), "done", "{tool}");
    }
}

#[tokio::test]
async fn a_task_waits_for_input_and_goes_on_with_the_answer() {
    let (server, gateway) = server_and_gateway().await;

    for (url, tool) in [(server.url(), "interview"), (gateway.url(), "up_interview")] {
        let id = start(url, tool, json!({})).await;
        let waiting = reached(url, &id, "status", "input_required").await;
        let questions = waiting["inputRequests"].as_object().unwrap();
        let key = questions.keys().next().unwrap();

        let answer = accept(json!({ "value": "Ann" }));
        let params = json!({ "taskId": id, "inputResponses": { key: answer } });
        result(tasked(url, "tasks/update", params)).await;

        let completed = reached(url, &id, "status", "completed").await;
        assert_eq!(text_of(&completed["result"]), "hired Ann", "{tool}");
    }
}

#[tokio::test]
async fn a_task_shows_its_progress_until_it_is_cancelled() {
    let (server, gateway) = server_and_gateway().await;

    for (url, tool) in [(server.url(), "hang"), (gateway.url(), "up_hang")] {
        let id = start(url, tool, json!({})).await;
        reached(url, &id, "statusMessage", "halfway").await;

        result(tasked(url, "tasks/cancel", json!({ "taskId": id }))).await;

        reached(url, &id, "status", "cancelled").await;
    }
}

#[tokio::test]
async fn a_task_is_hidden_from_other_callers() {
    let server = serve(mcp_and_a2a(everything()).authenticate(tokens())).await;
    let request = tasked(server.url(), "tools/call", json!({ "name": "hang" }));
    let anns_task = result(request.bearer_auth("ann-token")).await;

    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let params = json!({ "taskId": anns_task["taskId"], "inputResponses": {} });
        let request = tasked(server.url(), method, params).bearer_auth("bob-token");

        assert_has(error(request).await, &["there is no task"]);
    }
}

/// Connects to the A2A agent through which `gateway` offers its tools.
async fn connect_to_bridge(gateway: &Server) -> a2a::Client {
    let url = format!("{}/a2a/tools", gateway.url());
    a2a::Client::connect(url).await.unwrap()
}

#[tokio::test]
async fn an_upstream_task_that_needs_input_becomes_an_a2a_task_that_does() {
    let (_server, gateway) = server_and_gateway().await;
    let bridge = connect_to_bridge(&gateway).await;

    let call = Message::user(json!({ "tool": "up_interview" }));
    let waiting = task(bridge.send(call).await);
    assert_eq!(waiting.state(), TaskState::InputRequired);
    assert_eq!(waiting.status.text(), "Name?");

    let answer = Message::user("Ann").in_task(waiting.id);
    let completed = task(bridge.send(answer).await);
    assert_eq!(completed.text(), "hired Ann");
}

#[tokio::test]
async fn cancelling_an_a2a_task_cancels_its_upstream_task() {
    // The tool reports progress, never ends, and tells the test when it is cancelled.
    let (sender, mut cancellations) = unbounded_channel();
    let spec = ToolSpec::new("watch", "").long_running();
    let watch = FnTool::new(spec, move |_, cx| {
        let sender = sender.clone();
        let token = cx.cancellation().clone();
        tokio::spawn(async move {
            token.cancelled().await;
            sender.send(())
        });
        cx.progress(1, None, "watching");
        std::future::pending::<Result<(), ToolError>>()
    });
    let server = serve(mcp_and_a2a(everything().tool(watch))).await;
    let gateway = gateway_to(upstream(&server)).await;
    let bridge = connect_to_bridge(&gateway).await;

    // The upstream task's progress arrives as a status update, which shows that it is running.
    let call = Message::user(json!({ "tool": "up_watch" }));
    let mut events = bridge.stream(call).await.unwrap();
    while let Some(event) = with_timeout(events.try_next()).await.unwrap() {
        if let StreamEvent::StatusUpdate(update) = event
            && update.status.text() == "watching"
        {
            let cancelled = bridge.cancel(&update.task_id).await.unwrap();
            assert_eq!(cancelled.state(), TaskState::Canceled);
        }
    }

    with_timeout(cancellations.recv()).await.unwrap();
}

#[tokio::test]
async fn a_client_that_listens_for_a_task_is_not_notified_of_its_end() {
    let server = serve(mcp_and_a2a(everything())).await;
    let url = server.url();
    let id = start(url, "hang", json!({})).await;
    let wanted = json!({ "taskIds": [id], "resourceSubscriptions": ["notes://1"] });
    let listen = tasked(
        url,
        "subscriptions/listen",
        json!({ "notifications": wanted }),
    );
    let mut notifications = stream(listen).await;
    // The first message only acknowledges the subscription.
    next_message(&mut notifications).await;

    result(tasked(url, "tasks/cancel", json!({ "taskId": id }))).await;
    reached(url, &id, "status", "cancelled").await;
    call(url, "edit", json!({ "id": 1 })).await;

    let first = next_message(&mut notifications).await;
    assert_eq!(first["method"], "notifications/resources/updated");
}
