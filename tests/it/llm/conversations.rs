//! Conversations, which keep their messages from one run to the next.

use std::sync::Arc;

use futures_util::StreamExt as _;
use toolnexus::llm::{
    ConversationStore, Event, Failure, Limit, MemoryConversations, Message, Status,
};
use toolnexus::store::{Scope, StoreError};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Caller, CancellationToken, Toolkit, async_trait, json};

use super::helpers::{client_of, result_texts};
use crate::support::{assert_has, toolkit, with_timeout};

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

#[tokio::test]
async fn ask_keeps_a_conversation_for_each_id_and_caller() {
    let model = ScriptedModel::new()
        .text("Noted.")
        .text("42")
        .text("No idea.");
    let client = client_of(&model);
    let toolkit = Toolkit::default();

    client.ask("c", "remember 42", &toolkit).await.unwrap();
    client.ask("c", "Which number?", &toolkit).await.unwrap();
    let follow_up = &model.requests()[1];
    assert_eq!(
        texts(&follow_up.messages),
        ["remember 42", "Noted.", "Which number?"]
    );
    assert_eq!(follow_up.system, "");

    client
        .ask("c", "Which number?", &toolkit)
        .caller(Caller::named("bob"))
        .await
        .unwrap();
    let bobs_request = &model.requests()[2];
    assert_eq!(bobs_request.messages.len(), 1);
    assert_eq!(client.messages("c").await.unwrap().len(), 4);
}

#[tokio::test]
async fn clients_share_a_conversation_only_through_a_store_that_they_are_given() {
    let model = ScriptedModel::new().text("Noted.").text("42").text("No.");
    let store = Arc::new(MemoryConversations::default());
    let toolkit = Toolkit::default();
    let first = client_of(&model).store(store.clone());
    first.ask("c", "remember 42", &toolkit).await.unwrap();

    let sharing = client_of(&model).store(store);
    let shared = sharing.ask("c", "Which?", &toolkit).await.unwrap();
    let alone = client_of(&model)
        .ask("c", "Which?", &toolkit)
        .await
        .unwrap();

    assert_eq!(
        texts(&shared.messages),
        ["remember 42", "Noted.", "Which?", "42"]
    );
    assert_eq!(texts(&alone.messages), ["Which?", "No."]);
}

struct FailingStore;

#[async_trait]
impl ConversationStore for FailingStore {
    async fn load(&self, _: &Scope, _: &str) -> Result<Vec<Message>, StoreError> {
        Err(StoreError::new("disk on fire"))
    }

    async fn save(&self, _: &Scope, _: &str, _: &[Message]) -> Result<(), StoreError> {
        Err(StoreError::new("disk on fire"))
    }
}

#[tokio::test]
async fn without_an_id_the_store_is_not_touched() {
    let model = ScriptedModel::new().text("ok");
    let client = client_of(&model).store(FailingStore);

    let result = client.ask(None, "hi", &Toolkit::default()).await;

    assert_eq!(result.unwrap().text, "ok");
}

#[tokio::test]
async fn run_saves_nothing() {
    let client = client_of(&ScriptedModel::new().text("ok")).store(FailingStore);

    let result = client.run("hi", &Toolkit::default()).await;

    assert_eq!(result.unwrap().text, "ok");
}

#[tokio::test]
async fn with_an_id_a_failing_store_fails_the_run() {
    let client = client_of(&ScriptedModel::new()).store(FailingStore);

    let result = client.ask("c", "hi", &Toolkit::default()).await;

    assert!(matches!(result.unwrap_err().failure(), Failure::Store(_)));
}

#[tokio::test]
async fn concurrent_asks_on_one_id_lose_no_turn() {
    // The tool `steps` takes a moment, so that the two runs would overlap if they were allowed to.
    let model = ScriptedModel::new()
        .call("steps", json!({ "count": 2 }))
        .text("one")
        .call("steps", json!({ "count": 2 }))
        .text("two");
    let client = client_of(&model);
    let toolkit = toolkit().await;

    let first = client.ask("c", "first", &toolkit).into_future();
    let second = client.ask("c", "second", &toolkit).into_future();
    tokio::try_join!(first, second).unwrap();

    // The messages without text are the calls and their results.
    let messages = client.messages("c").await.unwrap();
    assert_eq!(
        texts(&messages),
        ["first", "", "", "one", "second", "", "", "two"]
    );
}

#[tokio::test]
async fn a_conversation_value_keeps_its_messages_until_it_is_reset() {
    let model = ScriptedModel::new().text("one two").text("three");
    let conversation = client_of(&model).conversation(&Toolkit::default());

    let mut chunks = Vec::new();
    let first = conversation
        .send("a")
        .on_text(|chunk| chunks.push(chunk.to_owned()))
        .await
        .unwrap();
    assert_eq!(first.text, "one two");
    assert_eq!(chunks, ["one ", "two"]);
    assert_eq!(conversation.messages().await.unwrap().len(), 2);

    conversation.reset().await.unwrap();
    let second = conversation.send("b").await.unwrap();
    assert_eq!(texts(&second.messages), ["b", "three"]);
}

#[tokio::test]
async fn a_cancelled_call_gets_a_result_in_its_conversation() {
    let model = ScriptedModel::new().call("hang", json!({})).text("ok");
    let client = client_of(&model);
    let toolkit = toolkit().await;
    let token = CancellationToken::new();

    let run = client.ask("c", "Go", &toolkit).cancellation(token.clone());
    let mut events = run.stream();
    let mut cancelled = None;
    while let Some(event) = with_timeout(events.next()).await {
        match event.unwrap() {
            Event::ToolCall(_) => token.cancel(),
            Event::Done(result) => cancelled = Some(result),
            _ => {}
        }
    }

    let cancelled = cancelled.expect("a cancelled run has a result");
    assert_eq!(cancelled.status, Status::Incomplete(Limit::Cancelled));
    assert_eq!(result_texts(&cancelled), ["`hang` was cancelled"]);
    let messages = client.ask("c", "Well?", &toolkit).await.unwrap().messages;
    let stored_result = messages[2].results().next().unwrap();
    assert_eq!(stored_result.text, "`hang` was cancelled");
}

#[tokio::test]
async fn a_call_that_a_crash_interrupted_gets_a_result_in_the_next_run() {
    let model = ScriptedModel::new().call("hang", json!({})).text("ok");
    let client = client_of(&model);
    let toolkit = toolkit().await;

    // The run is dropped after two events, its usage and its call, as it would be in a crash.
    let mut events = client.ask("c", "Go", &toolkit).stream();
    events.next().await;
    events.next().await;
    drop(events);

    let messages = client.ask("c", "Well?", &toolkit).await.unwrap().messages;
    let result = messages[2].results().next().unwrap();
    assert_has(&result.text, &["interrupted", "unknown"]);
}
