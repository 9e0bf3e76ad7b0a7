//! While one caller floods the program with tasks, calls or questions, another's work goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse as _, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use toolnexus::{
    A2aProfile, Agent, App, Caller as Identity, Context, TaskContext, ToolError, Toolkit, Value,
    json, tool,
};

use super::peers::rpc_result;
use super::program::{Caller, Program, bridge_call, with_callers};
use crate::mcp::{modern, result};
use crate::support::{assert_has, builder, reply, serve, spawn, tokens, wait_until, with_timeout};

/// Starts `count` tasks with one message, and returns the status and the body of each response.
async fn flood(
    caller: &Caller,
    count: usize,
    agent: &str,
    part: &str,
    members: &str,
) -> Vec<(u16, Value)> {
    let submit = |_| caller.submit_with(agent, part, members);
    stream::iter(0..count)
        .map(submit)
        .buffer_unordered(16)
        .collect()
        .await
}

async fn start_for_callers(limits: Value) -> Program {
    Program::start(with_callers(json!({ "toolnexus": { "limits": limits } }))).await
}

async fn assert_task_runs(caller: &Caller) {
    let (_, sent) = caller.send("echo", r#"{"text":"hi"}"#).await;
    assert_eq!(
        sent["task"]["status"]["state"], "TASK_STATE_COMPLETED",
        "{sent}"
    );
}

async fn count_in_state(caller: &Caller, state: &str) -> Value {
    let path = format!("a2a/tools/tasks?pageSize=1&status=TASK_STATE_{state}");
    caller.get(&path).await.1["totalSize"].take()
}

#[tokio::test]
async fn hanging_tasks_of_one_caller_leave_running_slots_for_another() {
    let program = start_for_callers(json!({})).await;
    let ann = program.caller("ann");

    flood(&ann, 1100, "tools", &bridge_call("hang", "{}"), "").await;

    assert_task_runs(&program.caller("bob")).await;
    wait_until(async || count_in_state(&ann, "WORKING").await == 768).await;
    assert_eq!(count_in_state(&ann, "SUBMITTED").await, 332);
}

#[tokio::test]
async fn with_a_share_of_100_one_caller_may_have_every_slot() {
    let program = start_for_callers(json!({ "runningTasks": 4, "callerShare": 100 })).await;
    let ann = program.caller("ann");

    flood(&ann, 5, "tools", &bridge_call("hang", "{}"), "").await;

    wait_until(async || count_in_state(&ann, "WORKING").await == 4).await;
}

#[tokio::test]
async fn a_full_queue_of_one_caller_refuses_no_other() {
    let program = start_for_callers(json!({ "runningTasks": 4, "waitingTasks": 16 })).await;

    let replies = flood(
        &program.caller("ann"),
        40,
        "tools",
        &bridge_call("hang", "{}"),
        "",
    )
    .await;

    let refusals: Vec<_> = replies
        .iter()
        .filter(|(status, _)| *status == 429)
        .collect();
    assert_eq!(refusals.len(), 25);
    assert_has(&refusals[0].1, &["waitingTasks", "callerShare"]);
    assert_task_runs(&program.caller("bob")).await;
}

/// Answers at once, unless the prompt is `wait`.
async fn model_that_can_hang(Json(request): Json<Value>) -> Json<Value> {
    if request["messages"].as_array().unwrap().last().unwrap()["content"] == "wait" {
        std::future::pending::<()>().await;
    }
    Json(json!({ "choices": [{ "message": { "content": "ok" }, "finish_reason": "stop" }] }))
}

/// With no authentication there are no shares, so only the slots that are given up can help.
#[tokio::test]
async fn messages_that_wait_for_their_conversation_hold_no_slot() {
    let url = spawn(Router::new().fallback(model_that_can_hang)).await;
    let llm = json!({ "baseUrl": url, "model": "m" });
    let program = Program::start(json!({ "toolnexus": { "llm": llm } })).await;
    let anyone = program.caller("anyone");

    let context = r#""contextId":"one","#;
    flood(&anyone, 1100, "maths-tutor", r#"{"text":"wait"}"#, context).await;

    let (_, sent) = anyone.send("maths-tutor", r#"{"text":"hi"}"#).await;
    assert_eq!(sent["task"]["artifacts"][0]["parts"][0]["text"], "ok");
}

#[tokio::test]
async fn messages_that_have_given_up_their_slots_all_get_one_again() {
    let url = spawn(Router::new().fallback(model_that_can_hang)).await;
    let settings =
        json!({ "llm": { "baseUrl": url, "model": "m" }, "limits": { "runningTasks": 2 } });
    let program = Program::start(json!({ "toolnexus": settings })).await;
    let anyone = program.caller("anyone");

    let replies = flood(
        &anyone,
        30,
        "maths-tutor",
        r#"{"text":"hi"}"#,
        r#""contextId":"one","#,
    )
    .await;

    for (_, started) in replies {
        anyone.wait_for("maths-tutor", &started, "COMPLETED").await;
    }
}

#[tokio::test]
async fn unanswered_questions_of_one_caller_evict_none_of_anothers() {
    let program = start_for_callers(json!({ "storedItems": 20 })).await;
    let bob = program.caller("bob");
    let delete = bridge_call("delete", r#"{"id":"7"}"#);
    let (_, asked) = bob.send("tools", &delete).await;
    let (_, ended) = bob.send("echo", r#"{"text":"hi"}"#).await;

    let ann = program.caller("ann");
    for _ in 0..60 {
        ann.send("tools", &delete).await;
        ann.send("echo", r#"{"text":"hi"}"#).await;
    }

    assert_eq!(count_in_state(&ann, "INPUT_REQUIRED").await, 19);
    bob.wait_for("tools", &asked, "INPUT_REQUIRED").await;
    bob.wait_for("echo", &ended, "COMPLETED").await;
}

/// A call of a modern client of `name` that can show a form, with further `params`.
fn call_with_forms(program: &Program, name: &str, mut params: Value) -> reqwest::RequestBuilder {
    params["_meta"]["capabilities"] = json!({ "elicitation": { "form": {} } });
    modern(&program.url, "tools/call", params).bearer_auth(format!("{name}-token"))
}

#[tokio::test]
async fn unanswered_mcp_questions_of_one_caller_expire_none_of_anothers() {
    let program = start_for_callers(json!({ "storedItems": 20 })).await;
    let mut params = json!({ "name": "delete", "arguments": { "id": "7" } });
    let asked = result(call_with_forms(&program, "bob", params.clone())).await;

    for _ in 0..60 {
        result(call_with_forms(&program, "ann", params.clone())).await;
    }

    let (key, _) = asked["inputRequests"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    params["inputResponses"] = json!({ key: { "action": "accept", "content": {} } });
    params["requestState"] = asked["requestState"].clone();
    assert_has(
        result(call_with_forms(&program, "bob", params)).await,
        &["deleted 7"],
    );
}

#[tokio::test]
async fn approvals_that_nobody_decides_stop_only_their_own_callers_tasks() {
    let mut config = with_callers(json!({ "toolnexus": { "limits": { "storedItems": 8 } } }));
    config["toolnexus"]["approval"] =
        json!({ "rules": [{ "tools": ["add"], "by": { "callers": ["bob"] } }] });
    let program = Program::start(config).await;
    let ann = program.caller("ann");
    let add = bridge_call("add", r#"{"a":1,"b":2}"#);

    for _ in 0..6 {
        assert_has(ann.send("tools", &add).await.1, &["Waiting for approval"]);
    }

    let (status, refusal) = ann.send("tools", &add).await;
    assert_eq!(status, 429);
    assert_has(refusal, &["storedItems", "callerShare"]);
    assert_task_runs(&program.caller("bob")).await;
}

#[tokio::test]
async fn sessions_of_one_caller_with_many_accounts_leave_room_for_another() {
    let url = spawn(Router::new().fallback(post(server_that_asks))).await;
    let server = json!({ "url": url, "perCaller": true, "forwardHeaders": ["x-account"] });
    let settings = json!({ "limits": { "callerSessions": 4 } });
    let config = json!({ "mcpServers": { "up": server }, "toolnexus": settings });
    let program = Program::start(with_callers(config)).await;
    // An open question keeps its session in use.
    let ask = async |name, account: usize| {
        let request = call_with_forms(&program, name, json!({ "name": "up_ask" }));
        reply(request.header("x-account", account)).await.1
    };

    for account in 0..3 {
        assert_has(ask("ann", account).await, &["Sure?"]);
    }

    assert_has(
        ask("ann", 3).await,
        &["this caller's 3 of the 4", "callerSessions"],
    );
    assert_has(ask("bob", 0).await, &["Sure?"]);
}

/// An MCP server of 2025-06-18 on HTTP, whose tool `ask` puts a question on the call's own stream.
async fn server_that_asks(Json(request): Json<Value>) -> Response {
    match request["method"].as_str() {
        Some("initialize") => {
            let greeting =
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} } });
            rpc_result(&request, greeting)
        }
        Some("tools/list") => rpc_result(&request, json!({ "tools": [{ "name": "ask" }] })),
        Some("tools/call") => {
            let params = json!({ "message": "Sure?", "requestedSchema": { "type": "object" } });
            let question = json!({ "jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params });
            let result =
                json!({ "jsonrpc": "2.0", "id": request["id"], "result": { "content": [] } });
            let events = format!("data: {question}\n\ndata: {result}\n\n");
            ([("content-type", "text/event-stream")], events).into_response()
        }
        Some("server/discover") => StatusCode::BAD_REQUEST.into_response(),
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

#[tokio::test]
async fn questions_that_hold_calls_open_on_a_server_leave_places_for_another_caller() {
    let url = spawn(Router::new().fallback(post(server_that_asks))).await;
    let settings = json!({ "limits": { "runningTasks": 4 } });
    let config = json!({ "mcpServers": { "up": { "url": url } }, "toolnexus": settings });
    let program = Program::start(with_callers(config)).await;
    let ask = |name| result(call_with_forms(&program, name, json!({ "name": "up_ask" })));

    for _ in 0..3 {
        assert_has(ask("ann").await, &["Sure?"]);
    }

    assert_has(ask("ann").await, &["open questions", "callerShare"]);
    assert_has(ask("bob").await, &["Sure?"]);
}

#[tokio::test]
async fn tasks_that_hang_after_a_timer_keep_no_other_callers_timer_from_firing() {
    let nap = async |task: TaskContext| -> Result<&'static str, ToolError> {
        task.sleep(Duration::from_millis(200)).await?;
        if task.text() == "hang" {
            HANGING.fetch_add(1, Ordering::Relaxed);
            std::future::pending::<()>().await;
        }
        Ok("awake")
    };
    // Timers are claimed 64 at a time.
    let limits = json!({ "toolnexus": { "limits": { "runningTasks": 64 } } });
    let agents = A2aProfile::new().agent(Agent::new("Napper").handler(nap));
    let server = serve(
        App::new(builder().config(limits))
            .a2a(agents)
            .authenticate(tokens()),
    )
    .await;

    let ann = Caller::at(server.url(), "ann");
    flood(&ann, 100, "napper", r#"{"text":"hang"}"#, "").await;
    wait_until(async || HANGING.load(Ordering::Relaxed) == 48).await;

    let (_, sent) = Caller::at(server.url(), "bob")
        .send("napper", r#"{"text":"hi"}"#)
        .await;
    assert_eq!(sent["task"]["artifacts"][0]["parts"][0]["text"], "awake");
}

static HANGING: AtomicUsize = AtomicUsize::new(0);
static BLOCKED: AtomicUsize = AtomicUsize::new(0);

#[tokio::test]
async fn blocking_tools_of_one_caller_leave_threads_for_another() {
    /// Block a thread until the call is cancelled, or not at all.
    #[tool]
    fn block(for_good: bool, cx: Context) {
        BLOCKED.fetch_add(1, Ordering::Relaxed);
        while for_good && !cx.is_cancelled() {
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    let toolkit = Arc::new(Toolkit::builder().function(block).build().await.unwrap());
    let call = |name: &str, for_good: bool| {
        let toolkit = toolkit.clone();
        let cx = Context::default().with_caller(Identity::named(name));
        async move {
            toolkit
                .execute_with("block", json!({ "for_good": for_good }), cx)
                .await
        }
    };

    // Tokio has 512 threads that may block.
    let _flood = tokio::task::JoinSet::from_iter((0..600).map(|_| call("flooder", true)));
    wait_until(async || BLOCKED.load(Ordering::Relaxed) >= 300).await;

    assert!(!with_timeout(call("someone else", false)).await.is_error());
}
