//! Runs that a program makes with `Client`, outside any task, and what they store.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use toolnexus::llm::{self, ConversationStore, Limit, Status};
use toolnexus::store::{Scope, StoreError};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, async_trait, json};

use super::{RECALL, expect_pending, fake_client, job};
use crate::durable::HOUR;
use crate::durable::world::World;

#[tokio::test]
async fn a_pending_run_that_is_cancelled_is_undone_once_and_cannot_be_resumed() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let client = fake_client(&world);
    let result = client
        .ask("chat", job("a", &["book"]), &toolkit)
        .await
        .unwrap();
    let pending = expect_pending(result.status);

    let cancelled = client.cancel(pending.clone(), &toolkit).await.unwrap();

    assert_eq!(cancelled.status, Status::Incomplete(Limit::Cancelled));
    assert!(client.cancel(pending.clone(), &toolkit).await.is_err());
    let yes = pending.request().approve();
    assert!(client.resume(pending, yes, &toolkit).await.is_err());
    assert_eq!(world.effects(), ["turn 1 of a", "seat", "undo seat"]);
}

#[tokio::test]
async fn a_summary_is_not_requested_again_after_a_question() {
    for conversation in [None, Some("chat")] {
        let toolkit = World::default().tools().build().await.unwrap();
        let model = ScriptedModel::new()
            .text("They chatted.")
            .call("confirm", json!({}))
            .text("done");
        let client = Client::with_provider(model.clone()).compact_above(100);
        let history = [
            llm::Message::user("x".repeat(100)),
            llm::Message::assistant("y".repeat(100)),
        ];
        let prompt = "z".repeat(120);
        let run = client
            .ask(conversation, prompt.clone(), &toolkit)
            .history(history);
        let pending = expect_pending(run.await.unwrap().status);

        // With the higher threshold, the later turn needs no summary of its own.
        let client = client.compact_above(1000);
        let yes = pending.request().approve();
        let result = client.resume(pending, yes, &toolkit).await.unwrap();

        let summary = "[A summary of the conversation so far]\nThey chatted.";
        let texts: Vec<_> = result.messages.iter().map(llm::Message::text).collect();
        assert_eq!(texts, [summary, &prompt, "", "", "done"]);
        assert_eq!(model.requests().len(), 3);
    }
}

/// A store of one conversation that keeps only the role and the parts of each message.
#[derive(Default)]
struct MinimalConversations {
    messages: Mutex<Vec<llm::Message>>,
    messages_written: AtomicUsize,
}

#[async_trait]
impl ConversationStore for MinimalConversations {
    async fn load(&self, _: &Scope, _: &str) -> Result<Vec<llm::Message>, StoreError> {
        Ok(self.messages.lock().unwrap().clone())
    }

    async fn save(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[llm::Message],
    ) -> Result<(), StoreError> {
        self.update(scope, id, messages, 0).await
    }

    async fn update(
        &self,
        _: &Scope,
        _: &str,
        messages: &[llm::Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let mut stored = self.messages.lock().unwrap();
        stored.truncate(kept);
        for message in &messages[kept..] {
            stored.push(llm::Message::new(message.role, message.parts.clone()));
            self.messages_written.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_run_writes_only_its_own_messages() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let store = Arc::new(MinimalConversations::default());
    let client = fake_client(&world).store(store.clone());

    for _ in 0..50 {
        client
            .ask("chat", job("a", &["look"]), &toolkit)
            .await
            .unwrap();
    }

    // Each run has a prompt, a call, a result and an answer. The result is written twice: first as
    // a placeholder, and then as itself.
    assert_eq!(store.messages.lock().unwrap().len(), 50 * 4);
    assert_eq!(store.messages_written.load(Ordering::Relaxed), 50 * 5);
}

#[tokio::test]
async fn a_resumed_run_finds_its_messages_in_a_store_that_keeps_no_tags() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let client = fake_client(&world).store(MinimalConversations::default());
    let job_a = job("a", &["charge", "confirm"]);
    let job_b = job("b", &[]);
    let result = client.ask("chat", job_a.clone(), &toolkit).await.unwrap();
    let pending = expect_pending(result.status);
    client.ask("chat", job_b.clone(), &toolkit).await.unwrap();

    let yes = pending.request().approve();
    let result = client.resume(pending, yes, &toolkit).await.unwrap();

    assert_eq!(result.text, r#""a: charge a, confirmed""#);
    let recalled = client.ask("chat", RECALL, &toolkit).await.unwrap();
    assert_eq!(recalled.text, format!("{job_b}\n{job_a}\n{RECALL}"));
}

#[tokio::test(start_paused = true)]
async fn a_pending_run_that_is_dropped_is_not_undone() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let result = fake_client(&world).run(job("a", &["book"]), &toolkit).await;

    drop(expect_pending(result.unwrap().status));
    // The paused clock moves on only once nothing else can run.
    tokio::time::sleep(HOUR).await;

    assert_eq!(world.effects(), ["turn 1 of a", "seat"]);
}
