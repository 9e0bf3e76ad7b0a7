//! Runs that stop to ask a person.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use toolnexus::llm::{Failure, Pending, RunError, RunResult, Status};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    Answer, AnswerError, Context, FnTool, McpServer, Request, RequestKind, Server, ToolSpec,
    Toolkit, ToolkitBuilder, json,
};

use super::helpers::{client_of, describe_calls, result_texts};
use crate::support::{assert_has, builder, mcp_and_a2a, mock, serve, toolkit};

/// Returns the state of a suspended run after a round trip through JSON, as another process would
/// get it.
#[track_caller]
fn expect_pending(run: RunResult) -> Pending {
    let Status::Pending(pending) = run.status else {
        panic!("not pending: {run:?}")
    };
    let mut results = run.calls.iter().map(|(_, result)| result);
    assert!(results.any(|result| result.waiting_on.is_some()));

    let saved = serde_json::to_string(&pending).unwrap();
    serde_json::from_str(&saved).unwrap()
}

fn answer_as_user(request: &Request) -> Answer {
    let text = match request.prompt() {
        "Name?" => "Ann",
        "Age?" => "41",
        "Delete a?" => "yes",
        "Which colour?" => "red",
        _ => "no",
    };
    request.reply_with_text(text)
}

/// Returns a model that makes four calls in one turn. Each `delete` asks one question, `enrol` asks
/// two, and `count` asks none.
fn model_with_four_calls() -> ScriptedModel {
    ScriptedModel::new().calls([
        ("delete", json!({ "id": "a" })),
        ("count", json!({})),
        ("enrol", json!({})),
        ("delete", json!({ "id": "b" })),
    ])
}

const FOUR_CALLS_ANSWERED: [&str; 4] = [
    r#"delete {"id":"a"} = deleted a"#,
    "count {} = 1",
    "enrol {} = Ann is 41",
    r#"delete {"id":"b"} = declined: Delete b? (the answer was `no`, not `yes`)"#,
];

/// Returns the fixture tools and `count`, which returns how often it has run.
async fn toolkit_with_counter() -> Toolkit {
    let runs = Arc::new(AtomicU32::new(0));
    let count = FnTool::new(ToolSpec::new("count", ""), move |_, _| {
        let count = runs.fetch_add(1, Ordering::Relaxed) + 1;
        std::future::ready(Ok(count))
    });
    builder().tool(count).build().await.unwrap()
}

#[tokio::test]
async fn wait_for_answers_every_question_without_suspending_the_run() {
    let toolkit = toolkit_with_counter().await;
    let model = model_with_four_calls().text("ok");
    let client = client_of(&model).wait_for(async |request| answer_as_user(&request));

    let result = client.run("Go", &toolkit).await.unwrap();

    assert_eq!(result.status, Status::Done);
    assert_eq!(describe_calls(&result), FOUR_CALLS_ANSWERED);
}

#[tokio::test]
async fn another_client_resumes_a_pending_run_without_repeating_a_finished_call() {
    let toolkit = toolkit_with_counter().await;
    let client = client_of(&model_with_four_calls());
    let mut result = client.run("Go", &toolkit).await.unwrap();

    // The count stays at two for one round, since `enrol` follows its first question with another.
    for open_questions in [3, 2, 2, 1] {
        let pending = expect_pending(result);
        assert_eq!(pending.requests().count(), open_questions);

        let answer = answer_as_user(pending.requests().last().unwrap());
        let another = client_of(&ScriptedModel::new().text("ok"));
        result = another.resume(pending, answer, &toolkit).await.unwrap();
    }

    assert_eq!(result.text, "ok");
    assert_eq!(result.turns, 2);
    assert_eq!(describe_calls(&result), FOUR_CALLS_ANSWERED);
}

#[track_caller]
fn expect_answer_error(error: &RunError) -> &AnswerError {
    match error.failure() {
        Failure::Answer(error) => error,
        other => panic!("not an error in the answer: {other:?}"),
    }
}

#[tokio::test]
async fn an_answer_to_an_expired_question_is_an_error() {
    let ask_briefly = FnTool::new(ToolSpec::new("ask_briefly", ""), async |_, cx: Context| {
        let request = Request::new(RequestKind::Approval, "Now?").expires_in(Duration::ZERO);
        Ok(cx.request(request)?.is_ok())
    });
    let toolkit = builder().tool(ask_briefly).build().await.unwrap();
    let client = client_of(&ScriptedModel::new().call("ask_briefly", json!({})));
    let pending = expect_pending(client.run("Go", &toolkit).await.unwrap());

    let answer = pending.request().approve();
    let error = client.resume(pending, answer, &toolkit).await.unwrap_err();

    let cause = expect_answer_error(&error);
    assert!(matches!(cause, AnswerError::Expired(_)), "{cause:?}");
}

#[tokio::test]
async fn a_conversation_takes_only_the_answer_to_its_own_question_and_only_once() {
    let toolkit = toolkit().await;
    let model = ScriptedModel::new()
        .call("delete", json!({ "id": "other" }))
        .call("delete", json!({ "id": "a" }))
        .text("ok");
    let client = client_of(&model);
    let other_run = expect_pending(client.run("Go", &toolkit).await.unwrap());
    let pending = expect_pending(client.ask("c", "Go", &toolkit).await.unwrap());
    let resume = async |answer: Answer| client.resume(pending.clone(), answer, &toolkit).await;

    let misdirected = resume(other_run.request().approve()).await.unwrap_err();
    let cause = expect_answer_error(&misdirected);
    assert!(matches!(cause, AnswerError::WrongId(_)), "{cause:?}");

    let result = resume(pending.request().approve()).await.unwrap();
    assert_eq!(result.text, "ok");

    let repeated = resume(pending.request().approve()).await.unwrap_err();
    let cause = expect_answer_error(&repeated);
    assert!(matches!(cause, AnswerError::WrongId(_)), "{cause:?}");
}

#[tokio::test]
async fn approval_in_the_config_suspends_a_models_call() {
    let config = json!({ "toolnexus": { "approval": { "tools": ["who*"] } } });
    let toolkit = builder().config(config).build().await.unwrap();
    let client = client_of(&ScriptedModel::new().call("whoami", json!({})));

    let result = client.run("Go", &toolkit).await.unwrap();

    let pending = expect_pending(result);
    assert_eq!(pending.request().prompt(), "Allow `whoami` with {}?");
}

/// Hosts two MCP servers: the mock as `up`, which speaks an old revision, and `modern` as `new`.
fn host_old_and_new_server(modern: &Server) -> ToolkitBuilder {
    Toolkit::builder()
        .server(mock(&[]))
        .server(McpServer::remote("new", format!("{}/mcp", modern.url())))
}

#[tokio::test]
async fn the_elicitation_of_an_old_or_a_new_server_reaches_wait_for() {
    let modern = serve(mcp_and_a2a(builder())).await;
    let host = host_old_and_new_server(&modern).attended();
    let toolkit = host.build().await.unwrap();
    let model = ScriptedModel::new()
        .call("up_ask", json!({}))
        .call("new_enrol", json!({}))
        .text("ok");
    let client = client_of(&model).wait_for(async |request| answer_as_user(&request));

    let result = client.run("Go", &toolkit).await.unwrap();

    assert_eq!(
        describe_calls(&result),
        [
            r#"up_ask {} = {"action":"accept","content":{"colour":"red"}}"#,
            "new_enrol {} = Ann is 41"
        ]
    );
    let advertised = toolkit.execute("up_capabilities", json!({})).await;
    assert_has(advertised.text(), &["elicitation"]);
    toolkit.close().await;
}

#[tokio::test]
async fn elicitation_is_not_advertised_when_nobody_can_answer() {
    let modern = serve(mcp_and_a2a(builder())).await;
    let toolkit = host_old_and_new_server(&modern).build().await.unwrap();
    let model = ScriptedModel::new()
        .call("up_capabilities", json!({}))
        .call("new_enrol", json!({}))
        .text("ok");

    let run = client_of(&model).run("Go", &toolkit).await.unwrap();

    let results = result_texts(&run);
    assert_eq!(results[0], "{}");
    assert_has(results[1], &["does not support elicitation"]);
    toolkit.close().await;
}
