//! The built-in tools `question` and `todowrite`, which only talk to the user.

use toolnexus::{Context, RequestKind, json};

use super::helpers::Workspace;
use crate::support::{assert_has, suspended};

#[tokio::test]
async fn question_suspends_its_call_and_returns_the_answer() {
    let workspace = Workspace::new(&[]).await;
    let toolkit = &workspace.toolkit;
    let question = json!({ "question": "Which?", "options": ["tea", "coffee"] });
    let arguments = json!({ "questions": [question] });

    let mut suspension = suspended(toolkit.execute("question", arguments.clone()).await);
    let request = suspension.request();
    assert_eq!(request.kind(), RequestKind::Question);
    assert_eq!(request.prompt(), "Which? (one of: tea, coffee)");

    suspension.answer(request.reply("tea")).unwrap();
    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("question", arguments, cx).await;
    assert_eq!(outcome.text(), "tea");
}

#[tokio::test]
async fn question_needs_at_least_one_question() {
    let workspace = Workspace::new(&[]).await;

    let arguments = json!({ "questions": [] });
    let error = workspace.error_of("question", arguments).await;

    assert_has(error, &["argument `questions`"]);
}

#[tokio::test]
async fn todowrite_returns_its_items_as_a_checklist() {
    let workspace = Workspace::new(&[]).await;
    let arguments = json!({
        "todos": [
            { "id": "1", "text": "boil", "completed": true },
            { "id": "2", "text": "pour", "completed": false },
        ],
    });

    let output = workspace.output_of("todowrite", arguments).await;

    assert_eq!(output, "[x] boil\n[ ] pour");
}
