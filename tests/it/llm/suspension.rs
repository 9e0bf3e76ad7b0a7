//! Runs that stop to ask a person.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use toolnexus::llm::{Failure, Pending, RunResult, Status};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    Answer, AnswerError, FnTool, McpServer, Request, RequestKind, ToolSpec, Toolkit, json,
};

use super::provider::summary;
use super::runs::client;
use crate::support::{assert_has, both, builder, mock, serve, toolkit};

#[track_caller]
fn pending(result: RunResult) -> Pending {
    let Status::Pending(pending) = result.status else {
        panic!("not pending: {result:?}")
    };
    assert!(
        result
            .calls
            .iter()
            .any(|(_, result)| result.waiting_on.is_some())
    );
    serde_json::from_str(&serde_json::to_string(&pending).unwrap()).unwrap()
}

fn person(request: &Request) -> Answer {
    request.reply_with_text(match request.prompt() {
        "Name?" => "Ann",
        "Age?" => "41",
        "Delete a?" => "yes",
        "Which colour?" => "red",
        _ => "no",
    })
}

fn busy_turn() -> ScriptedModel {
    ScriptedModel::new().calls([
        ("delete", json!({ "id": "a" })),
        ("count", json!({})),
        ("enrol", json!({})),
        ("delete", json!({ "id": "b" })),
    ])
}

const RESULTS: [&str; 4] = [
    r#"delete {"id":"a"} = deleted a"#,
    "count {} = 1",
    "enrol {} = Ann is 41",
    r#"delete {"id":"b"} = declined: Delete b? (the answer was `no`, not `yes`)"#,
];

async fn counting() -> Toolkit {
    let runs = Arc::new(AtomicU32::new(0));
    let count = FnTool::new(ToolSpec::new("count", ""), move |_, _| {
        std::future::ready(Ok(runs.fetch_add(1, Ordering::Relaxed) + 1))
    });
    builder().tool(count).build().await.unwrap()
}

#[tokio::test]
async fn wait_for_answers_every_question_and_the_run_goes_on() {
    let result = client(&busy_turn().text("ok"))
        .wait_for(async |request| person(&request))
        .run("Go", &counting().await)
        .await
        .unwrap();
    assert_eq!(
        (&result.status, summary(&result)),
        (&Status::Done, RESULTS.map(String::from).into())
    );
}

#[tokio::test]
async fn a_pending_run_resumes_elsewhere_and_repeats_no_finished_call() {
    let toolkit = counting().await;
    let mut result = client(&busy_turn()).run("Go", &toolkit).await.unwrap();
    for open in [3, 2, 2, 1] {
        let pending = pending(result);
        assert_eq!(pending.requests().count(), open);
        let answer = person(pending.requests().last().unwrap());
        result = client(&ScriptedModel::new().text("ok"))
            .resume(pending, answer, &toolkit)
            .await
            .unwrap();
    }
    assert_eq!(
        (result.text.as_str(), result.turns, summary(&result)),
        ("ok", 2, RESULTS.map(String::from).into())
    );
}

#[tokio::test]
async fn a_wrong_expired_or_repeated_answer_is_an_error() {
    let toolkit = toolkit().await;
    let hasty = async |_, cx: toolnexus::Context| {
        Ok(cx
            .request(Request::new(RequestKind::Approval, "Now?").expires_in(Duration::ZERO))?
            .is_ok())
    };
    toolkit
        .register(FnTool::new(ToolSpec::new("hasty", ""), hasty))
        .unwrap();
    let client = client(
        &ScriptedModel::new()
            .call("hasty", json!({}))
            .call("delete", json!({ "id": "a" }))
            .text("ok"),
    );
    let resume = async |pending: &Pending, request: &Request| {
        client
            .resume(pending.clone(), request.approve(), &toolkit)
            .await
    };

    let expired = pending(client.run("Go", &toolkit).await.unwrap());
    assert!(matches!(
        resume(&expired, expired.request())
            .await
            .unwrap_err()
            .failure(),
        Failure::Answer(AnswerError::Expired(_))
    ));
    let stored = pending(client.ask("c", "Go", &toolkit).await.unwrap());
    assert!(matches!(
        resume(&stored, expired.request())
            .await
            .unwrap_err()
            .failure(),
        Failure::Answer(AnswerError::WrongId(_))
    ));
    assert_eq!(resume(&stored, stored.request()).await.unwrap().text, "ok");
    assert!(matches!(
        resume(&stored, stored.request())
            .await
            .unwrap_err()
            .failure(),
        Failure::Answer(AnswerError::WrongId(_))
    ));
}

#[tokio::test]
async fn approval_in_the_config_gates_a_models_call() {
    let toolkit = builder()
        .config(json!({ "toolnexus": { "approval": { "tools": ["who*"] } } }))
        .build()
        .await
        .unwrap();
    let result = client(&ScriptedModel::new().call("whoami", json!({})))
        .run("Go", &toolkit)
        .await
        .unwrap();
    assert_eq!(
        pending(result).request().prompt(),
        "Allow `whoami` with {}?"
    );
}

#[tokio::test]
async fn a_servers_elicitation_old_or_new_reaches_wait_for() {
    let modern = serve(both(builder())).await;
    let toolkit = Toolkit::builder()
        .attended()
        .server(mock(&[]))
        .server(McpServer::remote("new", format!("{}/mcp", modern.url())))
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .call("up_ask", json!({}))
        .call("new_enrol", json!({}))
        .text("ok");
    let result = client(&model)
        .wait_for(async |request| person(&request))
        .run("Go", &toolkit)
        .await
        .unwrap();
    assert_eq!(
        summary(&result),
        [
            r#"up_ask {} = {"action":"accept","content":{"colour":"red"}}"#,
            "new_enrol {} = Ann is 41"
        ]
    );
    assert_has(
        toolkit.execute("up_capabilities", json!({})).await.text(),
        &["elicitation"],
    );
    toolkit.close().await;
}

#[tokio::test]
async fn elicitation_is_not_advertised_when_nobody_can_answer() {
    let modern = serve(both(builder())).await;
    let toolkit = Toolkit::builder()
        .server(mock(&[]))
        .server(McpServer::remote("new", format!("{}/mcp", modern.url())))
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .call("up_capabilities", json!({}))
        .call("new_enrol", json!({}))
        .text("ok");
    let result = client(&model).run("Go", &toolkit).await.unwrap();
    assert_eq!(result.calls[0].1.text, "{}");
    assert_has(&result.calls[1].1.text, &["does not support elicitation"]);
    toolkit.close().await;
}
