//! The tasks extension, as a server and as a host.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{self, StreamEvent, TaskState};
use toolnexus::{McpServer, Message, Toolkit, Value, json};

use super::{accept, call, everything, modern, result, text_of};
use crate::a2a::task;
use crate::support::{assert_has, both, reply, serve, soon, tokens, until};

pub(crate) fn tasked(url: &str, method: &str, mut params: Value) -> reqwest::RequestBuilder {
    params["_meta"]["capabilities"] =
        json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    modern(url, method, params)
}

pub(crate) async fn start(url: &str, name: &str, arguments: Value) -> Value {
    let created = result(tasked(
        url,
        "tools/call",
        json!({ "name": name, "arguments": arguments }),
    ))
    .await;
    assert_eq!(created["resultType"], "task");
    created["taskId"].clone()
}

/// The task, once `member` of it is `value`.
pub(crate) async fn reached(url: &str, id: &Value, member: &str, value: &str) -> Value {
    let get = async || result(tasked(url, "tasks/get", json!({ "taskId": id }))).await;
    until(async || get().await[member] == value).await;
    get().await
}

#[tokio::test]
async fn a_long_running_call_is_a_task_directly_and_through_a_gateway() {
    let direct = serve(both(everything())).await;
    let gateway = serve(both(
        Toolkit::builder().server(McpServer::remote("up", format!("{}/mcp", direct.url()))),
    ))
    .await;
    for (url, prefix) in [(direct.url(), ""), (gateway.url(), "up_")] {
        let id = start(url, &format!("{prefix}steps"), json!({ "count": 2 })).await;
        assert_eq!(
            text_of(&reached(url, &id, "status", "completed").await["result"]),
            "done"
        );
        assert_eq!(
            text_of(&call(url, &format!("{prefix}steps"), json!({ "count": 2 })).await),
            "done"
        );

        let id = start(url, &format!("{prefix}interview"), json!({})).await;
        let asked = reached(url, &id, "status", "input_required").await;
        let key = asked["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap();
        result(tasked(
            url,
            "tasks/update",
            json!({ "taskId": id, "inputResponses": { key: accept(json!({ "value": "Ann" })) } }),
        ))
        .await;
        assert_eq!(
            text_of(&reached(url, &id, "status", "completed").await["result"]),
            "hired Ann"
        );

        let id = start(url, &format!("{prefix}hang"), json!({})).await;
        reached(url, &id, "statusMessage", "halfway").await;
        result(tasked(url, "tasks/cancel", json!({ "taskId": id }))).await;
        reached(url, &id, "status", "cancelled").await;
    }
}

#[tokio::test]
async fn a_task_is_only_its_callers() {
    let server = serve(both(everything()).authenticate(tokens())).await;
    let created = result(
        tasked(server.url(), "tools/call", json!({ "name": "hang" })).bearer_auth("ann-token"),
    )
    .await;
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let request = tasked(
            server.url(),
            method,
            json!({ "taskId": created["taskId"], "inputResponses": {} }),
        );
        assert_has(
            reply(request.bearer_auth("bob-token")).await.1,
            &["there is no task"],
        );
    }
}

#[tokio::test]
async fn an_upstream_task_becomes_an_a2a_task_with_progress_input_and_cancellation() {
    let (sender, mut cancelled) = tokio::sync::mpsc::unbounded_channel();
    let spec = toolnexus::ToolSpec::new("watch", "").long_running();
    let watch = toolnexus::FnTool::new(spec, move |_, cx| {
        let (sender, token) = (sender.clone(), cx.cancellation().clone());
        tokio::spawn(async move {
            token.cancelled().await;
            sender.send(())
        });
        cx.progress(1, None, "watching");
        std::future::pending::<Result<(), toolnexus::ToolError>>()
    });
    let upstream = serve(both(everything().tool(watch))).await;
    let gateway = serve(both(
        Toolkit::builder().server(McpServer::remote("up", format!("{}/mcp", upstream.url()))),
    ))
    .await;
    let bridge = a2a::Client::connect(format!("{}/a2a/tools", gateway.url()))
        .await
        .unwrap();

    let asked = task(
        bridge
            .send(Message::user(json!({ "tool": "up_interview" })))
            .await,
    );
    assert_eq!(
        (asked.state(), asked.status.text()),
        (TaskState::InputRequired, "Name?".into())
    );
    assert_eq!(
        task(bridge.send(Message::user("Ann").in_task(asked.id)).await).text(),
        "hired Ann"
    );

    let mut events = bridge
        .stream(Message::user(json!({ "tool": "up_watch" })))
        .await
        .unwrap();
    while let Some(event) = soon(events.try_next()).await.unwrap() {
        if let StreamEvent::StatusUpdate(update) = event
            && update.status.text() == "watching"
        {
            assert_eq!(
                bridge.cancel(&update.task_id).await.unwrap().state(),
                TaskState::Canceled
            );
        }
    }
    soon(cancelled.recv()).await.unwrap();
}
