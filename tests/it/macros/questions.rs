//! Functions that ask their caller a question, and are replayed with its answer.

use fixtures::tools;
use toolnexus::{Context, Suspension, ToolError, json, tool};

use super::tool_of;
use crate::support::{assert_has, suspended};

/// Approves a suspension's request, and returns the context that resumes its call.
fn approving(mut suspension: Suspension) -> Context {
    let approval = suspension.request().approve();
    suspension.answer(approval).unwrap();
    Context::default().resuming(suspension)
}

/// Answers a suspension's request with `text`, and returns the context that resumes its call.
fn answering(mut suspension: Suspension, text: &str) -> Context {
    let answer = suspension.request().reply_with_text(text);
    suspension.answer(answer).unwrap();
    Context::default().resuming(suspension)
}

#[tool]
async fn swallow_error(cx: Context) -> Result<&'static str, ToolError> {
    match cx.approve("Go on?") {
        Ok(_) => Ok("went on"),
        Err(_) => Ok("swallowed the error"),
    }
}

#[tokio::test]
async fn a_question_suspends_the_call_even_if_the_tool_swallows_its_error() {
    let tool = tool_of(swallow_error).await;

    let suspension = suspended(tool.execute(json!({})).await);
    let outcome = tool.execute_with(json!({}), approving(suspension)).await;

    assert_eq!(outcome.text(), "went on");
}

#[tokio::test]
async fn a_typed_question_is_asked_again_until_the_answer_fits() {
    let enrol = tool_of(tools::enrol).await;

    let asks_name = suspended(enrol.execute(json!({})).await);
    assert_has(asks_name.request().prompt(), &["Name?"]);

    let cx = answering(asks_name, "Ann");
    let asks_age = suspended(enrol.execute_with(json!({}), cx).await);
    assert_has(asks_age.request().prompt(), &["Age?"]);

    let cx = answering(asks_age, "old");
    let asks_age_again = suspended(enrol.execute_with(json!({}), cx).await);
    assert_has(asks_age_again.request().prompt(), &["did not fit"]);

    let cx = answering(asks_age_again, "41");
    assert_eq!(enrol.execute_with(json!({}), cx).await.text(), "Ann is 41");
}

#[tokio::test]
async fn an_approval_counts_only_for_the_question_it_was_given_to() {
    let delete = tool_of(tools::delete).await;
    let asks_about_a = suspended(delete.execute(json!({ "id": "a" })).await);

    let cx = approving(asks_about_a);
    let outcome = delete.execute_with(json!({ "id": "b" }), cx).await;

    assert_eq!(suspended(outcome).request().prompt(), "Delete b?");
}
