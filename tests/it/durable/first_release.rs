//! Suspensions and pending runs that the first release stored still resume.

use fixtures::tools;
use toolnexus::llm::{self, ConversationStore as _, MemoryConversations, Pending, Status};
use toolnexus::store::Scope;
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    Approval, Client, Context, FnTool, Outcome, Suspension, ToolSpec, Toolkit, Value, json,
};

use super::world::World;
use crate::support::{assert_has, suspended};

/// The value under `key` in the file that the first release wrote.
fn stored_value(key: &str) -> Value {
    let file = include_str!("../../databases/version-1-values.json");
    let mut values: Value = serde_json::from_str(file).unwrap();
    values[key].take()
}

/// Answers the question `Age?` of the tool `enrol`, and resumes it from the suspension's JSON.
async fn answer_age(toolkit: &Toolkit, mut suspension: Suspension, age: &str) -> Outcome {
    assert_has(suspension.request().prompt(), &["Age?"]);
    let answer = suspension.request().reply_with_text(age);
    suspension.answer(answer).unwrap();
    let stored_again = serde_json::from_value(json!(suspension)).unwrap();
    let cx = Context::default().resuming(stored_again);
    toolkit.execute_with("enrol", json!({}), cx).await
}

#[tokio::test]
async fn a_suspension_resumes() {
    let toolkit = Toolkit::builder()
        .function(tools::enrol)
        .approval(Approval::tools(["enrol"]))
        .build()
        .await
        .unwrap();
    let suspension = serde_json::from_value(stored_value("suspension")).unwrap();

    // The first answer is not a number, so the tool asks again.
    let asked_again = suspended(answer_age(&toolkit, suspension, "old").await);
    let outcome = answer_age(&toolkit, asked_again, "41").await;

    assert_eq!(outcome.text(), "Ann is 41");
}

#[tokio::test]
async fn an_approval_whose_arguments_were_cut_off_is_not_asked_again() {
    let whoami = FnTool::new(ToolSpec::new("whoami", ""), async |_, _| Ok("ran"));
    let toolkit = Toolkit::builder()
        .tool(whoami)
        .approval(Approval::tools(["whoami"]));
    let toolkit = toolkit.build().await.unwrap();
    let arguments = json!({ "content": "x".repeat(3000) });
    // The first release derived a question's id from the salt and from a prompt that it cut off.
    let prompt = format!("Allow `whoami` with {}…?", &arguments.to_string()[..2000]);
    let stored = json!({
        "request": { "id": "c0502746f08ea0dcb8961cf8", "kind": "approval", "prompt": prompt },
        "answers": [],
        "salt": stored_value("suspension")["salt"],
        "asked": 1,
    });
    let mut suspension: Suspension = serde_json::from_value(stored).unwrap();

    suspension.answer(suspension.request().approve()).unwrap();

    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("whoami", arguments, cx).await;
    assert_eq!(outcome.text(), "ran");
}

#[tokio::test]
async fn a_pending_run_resumes_and_repeats_no_call() {
    let world = World::default();
    let toolkit = world.tools().function(tools::delete).build().await.unwrap();
    let client = Client::with_provider(ScriptedModel::new().text("ok"));
    let pending: Pending = serde_json::from_value(stored_value("pending")).unwrap();
    let prompts: Vec<_> = pending.requests().map(|request| request.prompt()).collect();
    assert_eq!(prompts, ["Delete a?", "Delete b?"]);

    let keep_b = pending.requests().last().unwrap().decline("keep it");
    let result = client.resume(pending, keep_b, &toolkit).await.unwrap();
    let Status::Pending(pending) = result.status else {
        panic!("the other question should still be open");
    };
    let pending: Pending = serde_json::from_value(json!(pending)).unwrap();
    let delete_a = pending.request().approve();
    let result = client.resume(pending, delete_a, &toolkit).await.unwrap();

    let results: Vec<_> = result
        .calls
        .iter()
        .map(|(_, result)| result.text.as_str())
        .collect();
    assert_eq!(
        results,
        [
            "charge done",
            "charge done",
            "deleted a",
            "declined: Delete b? (keep it)"
        ]
    );
    // A message with only calls or results has no text.
    let texts: Vec<_> = result.messages.iter().map(llm::Message::text).collect();
    assert_eq!(texts, ["Hello", "Hi", "Go", "", "", "", "", "ok"]);
    assert_eq!(result.turns, 3);
    assert!(world.effects().is_empty());
}

#[tokio::test]
async fn a_pending_run_resumes_only_once_in_its_conversation() {
    let toolkit = Toolkit::builder()
        .function(tools::delete)
        .build()
        .await
        .unwrap();
    let store = MemoryConversations::default();
    let messages: Vec<llm::Message> = serde_json::from_value(stored_value("conversation")).unwrap();
    store
        .save(&Scope::default(), "chat", &messages)
        .await
        .unwrap();
    let client = Client::with_provider(ScriptedModel::new().text("Hi").text("ok")).store(store);
    client.ask("chat", "Hello", &toolkit).await.unwrap();
    let pending: Pending = serde_json::from_value(stored_value("pendingInConversation")).unwrap();
    let yes = pending.request().approve();

    let first = client.resume(pending.clone(), yes.clone(), &toolkit).await;
    let second = client.resume(pending, yes, &toolkit).await;

    let (_, deleted) = &first.unwrap().calls[0];
    assert_eq!(deleted.text, "deleted c");
    assert!(second.is_err());
    let messages = client.messages("chat").await.unwrap();
    let texts: Vec<_> = messages.iter().map(llm::Message::text).collect();
    assert_eq!(texts, ["Hello", "Hi", "Go", "", "", "ok"]);
}
