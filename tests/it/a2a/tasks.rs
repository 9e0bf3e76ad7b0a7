//! The task runtime: subscribers, repeats, limits, stores and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt as _, TryStreamExt as _};
use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::store::{
    Delivery, Event, Job, MemoryStore, Scope, StoreError, TaskPage, TaskQuery, TaskRecord,
    TaskStore,
};
use toolnexus::{A2aProfile, App, Message, async_trait, json, testing};

use super::{EVERY, FULL, Stage, code, connect, outline, task, waiting};
use crate::support::{assert_has, builder, http, serve, soon, until};

fn limited(stage: &Arc<Stage>, limits: toolnexus::Value) -> App {
    stage.app(
        builder().config(json!({ "toolnexus": { "limits": limits } })),
        A2aProfile::new(),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn all_subscribers_see_the_same_events_and_one_that_leaves_stops_nothing() {
    let stage = Stage::new();
    let server = stage.serve().await;
    let id = waiting(&connect(&server, FULL[0]).await, "wait 500x1").await;
    let mut streams = Vec::new();
    for way in FULL.repeat(3) {
        streams.push(connect(&server, way).await.subscribe(&id).await.unwrap());
    }
    streams.pop();
    stage.go.add_permits(1);
    let seen = soon(join_all(streams.into_iter().map(outline))).await;
    assert_eq!(
        (
            seen[0].1.len(),
            seen[0].1[500].as_str(),
            seen[0].1[501].as_str()
        ),
        (502, "+499", "completed")
    );
    assert!(seen.iter().all(|events| *events == seen[0]));
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_is_cut_off_alone() {
    let stage = Stage::new();
    let service = limited(&stage, json!({ "streamEvents": 100 }))
        .build()
        .await
        .unwrap();
    let agent = testing::a2a_client(&service, "/").await.unwrap();
    let id = waiting(&agent, "wait 1000x1").await;
    let (slow, quick) = (
        agent.subscribe(&id).await.unwrap(),
        agent.subscribe(&id).await.unwrap(),
    );
    stage.go.add_permits(1);
    assert_eq!(outline(quick).await.1.len(), 1002);
    tokio::time::advance(Duration::from_secs(5)).await;
    assert_has(
        slow.try_collect::<Vec<_>>().await.unwrap_err(),
        &["100 events", "streamEvents"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_message_again_gives_the_first_task() {
    let stage = Stage::new();
    let server = stage.serve().await;
    let (agents, message) = (
        join_all(EVERY.map(|way| connect(&server, way))).await,
        Message::user("hi"),
    );
    let sent = join_all(
        agents
            .iter()
            .cycle()
            .take(12)
            .map(|agent| agent.send(message.clone())),
    )
    .await;
    assert!(sent.iter().all(|each| each.is_ok() && *each == sent[0]));
    assert_eq!(stage.runs.load(Ordering::Relaxed), 1);
    assert_eq!(
        outline(agents[0].stream(message.clone()).await.unwrap())
            .await
            .1,
        ["task completed"]
    );
    assert_ne!(agents[0].send(message.with("changed")).await, sent[0]);

    let mut reordered = Message::user("hi").with(json!({ "a": 1, "b": 2 }));
    let first = agents[0].send(reordered.clone()).await;
    reordered.parts[1] = json!({ "b": 2, "a": 1 }).into();
    assert_eq!(task(agents[0].send(reordered).await).id, task(first).id);

    let answer = Message::user("Ann").in_task(task(agents[0].send("ask").await).id);
    for agent in &agents {
        assert_eq!(
            task(agent.send(answer.clone()).await).status.text(),
            "Delete 7?"
        );
    }
}

#[tokio::test]
async fn tasks_past_the_limits_wait_and_then_get_429() {
    let stage = Stage::new();
    let server = serve(limited(
        &stage,
        json!({ "runningTasks": 1, "waitingTasks": 1 }),
    ))
    .await;
    let agent = connect(&server, FULL[0]).await;
    waiting(&agent, "wait").await;
    let queued = task(
        agent
            .send_with("hi", SendOptions::new().return_immediately())
            .await,
    )
    .id;
    let refusal = agent.send("hi").await.unwrap_err();
    assert!(refusal.status() == Some(429) && refusal.is_transient());
    assert_has(refusal, &["waitingTasks"]);
    let rest = http()
        .post(format!("{}/a2a/actor/message:send", server.url()))
        .json(&json!({ "message": Message::user("hi") }))
        .send()
        .await
        .unwrap();
    assert_eq!(
        (
            rest.status().as_u16(),
            rest.headers()["retry-after"].to_str().unwrap()
        ),
        (429, "1")
    );
    assert_eq!(
        agent.task(&queued).await.unwrap().state(),
        TaskState::Submitted
    );
    stage.go.add_permits(1);
    until(async || agent.task(&queued).await.unwrap().state() == TaskState::Completed).await;
}

#[tokio::test]
async fn old_tasks_are_forgotten_and_an_endless_one_fails() {
    let stage = Stage::new();
    let server = serve(limited(
        &stage,
        json!({ "storedItems": 2, "taskEvents": 50 }),
    ))
    .await;
    let agent = connect(&server, FULL[0]).await;
    let (running, oldest) = (
        waiting(&agent, "wait 1000000000x1").await,
        task(agent.send("a").await).id,
    );
    agent.send("b").await.unwrap();
    agent.send("c").await.unwrap();
    assert_eq!(code(agent.task(&oldest).await), -32001);
    let events = agent.subscribe(&running).await.unwrap();
    stage.go.add_permits(1);
    assert_has(
        soon(outline(events)).await.1.pop().unwrap(),
        &["failed", "taskEvents"],
    );
}

#[tokio::test]
async fn on_task_fires_once_when_a_task_ends_however_it_does() {
    let (stage, (sender, mut ended)) = (Stage::new(), tokio::sync::mpsc::unbounded_channel());
    let profile = A2aProfile::new().on_task(move |record| {
        sender
            .send(format!(
                "{} {}",
                record.scope().agent(),
                record.task().state()
            ))
            .unwrap();
        panic!("a callback's panic is its own");
    });
    let server = serve(stage.app(builder(), profile)).await;
    let agent = connect(&server, FULL[0]).await;
    for text in ["hi", "ask", "panic"] {
        agent.send(text).await.unwrap();
    }
    agent.cancel(&waiting(&agent, "wait").await).await.unwrap();
    server.stop().await;
    assert_eq!(
        std::iter::from_fn(|| ended.try_recv().ok()).collect::<Vec<_>>(),
        ["actor completed", "actor failed", "actor canceled"]
    );
}

#[tokio::test(start_paused = true)]
async fn stopping_lets_tasks_finish_in_the_grace_period_and_fails_the_rest() {
    let stage = Stage::new();
    let service = stage
        .app(builder(), A2aProfile::new())
        .build()
        .await
        .unwrap();
    let agent = testing::a2a_client(&service, "/").await.unwrap();
    let (first, second) = (waiting(&agent, "wait").await, waiting(&agent, "wait").await);
    let idle = agent
        .subscribe(&task(agent.send("ask").await).id)
        .await
        .unwrap();
    tokio::join!(service.stop(), async { stage.go.add_permits(1) });
    assert_eq!(
        agent.task(&first).await.unwrap().state(),
        TaskState::Completed
    );
    assert_eq!(
        agent.task(&second).await.unwrap().text(),
        "the server stopped before the task was done"
    );
    assert_eq!(
        (
            idle.count().await,
            agent.send("hi").await.unwrap_err().status()
        ),
        (2, Some(503))
    );
}

/// A user's store, which has no way to wake a reader, and which can be switched off.
#[derive(Default)]
struct Flaky {
    inner: MemoryStore,
    down: Arc<AtomicBool>,
}

impl Flaky {
    fn up(&self) -> Result<&MemoryStore, StoreError> {
        if self.down.load(Ordering::Relaxed) {
            Err(StoreError::new("db://secret is down"))
        } else {
            Ok(&self.inner)
        }
    }
}

#[async_trait]
impl TaskStore for Flaky {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        self.up()?
            .create(&serde_json::from_value(json!(record)).unwrap())
            .await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.up()?.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        self.up()?
            .append(
                scope,
                id,
                version,
                &serde_json::from_value::<Vec<_>>(json!(events)).unwrap(),
            )
            .await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.up()?.events(scope, id, after, limit).await
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.up()?.list(scope, query).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.up()?.put_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.up()?.swap_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.up()?.webhooks(scope, task_id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.up()?.renew(jobs).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.up()?.release(jobs).await
    }

    async fn adopt(
        &self,
        lease: std::time::Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.up()?.adopt(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: std::time::Duration,
    ) -> Result<(), StoreError> {
        self.up()?.put_ticket(key, value, lifetime).await
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.up()?.take_ticket(key).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.up()?.delete_webhook(scope, task_id, id).await
    }
}

#[tokio::test]
async fn a_users_store_holds_the_tasks_and_its_failure_is_a_503() {
    let (stage, store) = (Stage::new(), Flaky::default());
    let down = store.down.clone();
    let server = serve(stage.app(builder(), A2aProfile::new()).store(store)).await;
    let agent = connect(&server, FULL[0]).await;
    let id = task(agent.send("ask").await).id;
    down.store(true, Ordering::Relaxed);
    let refusal = agent.send("hi").await.unwrap_err();
    assert!(refusal.status() == Some(503) && !refusal.to_string().contains("secret"));
    down.store(false, Ordering::Relaxed);
    agent.send(Message::user("Ann").in_task(&id)).await.unwrap();
    assert_eq!(
        outline(
            agent
                .stream(Message::user("yes").in_task(id))
                .await
                .unwrap()
        )
        .await
        .1,
        ["task working", "+Ann 0 deleted 7.", "completed"]
    );
}
