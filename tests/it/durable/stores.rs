//! Durable work on a store of the user's own, and values that the first release has stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fixtures::tools;
use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::{self, ConversationStore as _, MemoryConversations, Pending, Status};
use toolnexus::store::{
    Delivery, Event, Job, MemoryStore, Scope, StoreError, TaskPage, TaskQuery, TaskRecord,
    TaskStore,
};
use toolnexus::testing::{self, ScriptedModel};
use toolnexus::{
    Agent, App, Approval, Client, Context, Message, Service, Suspension, TaskError, ToolError,
    Toolkit, Value,
};
use toolnexus::{async_trait, json};

use super::{HOUR, World, completed, failed, plain};
use crate::a2a::{outline, task};
use crate::support::{assert_has, soon};

/// A store with only the methods that the first release asked for. Each commit takes a moment, and
/// is counted.
#[derive(Clone, Default)]
struct OwnStore(Arc<MemoryStore>, Arc<AtomicUsize>);

#[async_trait]
impl TaskStore for OwnStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        self.0.create(record).await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.0.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        tokio::task::yield_now().await;
        let events: Vec<Event> =
            serde_json::from_str(&json!(events).to_string()).map_err(StoreError::new)?;
        self.0.append(scope, id, version, &events).await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.0.events(scope, id, after, limit).await
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.0.list(scope, query).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.0.put_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.0.swap_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.0.webhooks(scope, task_id).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.0.delete_webhook(scope, task_id, id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.0.renew(jobs).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.0.release(jobs).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.0.adopt(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.0.put_ticket(key, value, lifetime).await
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.0.take_ticket(key).await
    }
}

async fn clerk_on(store: &OwnStore, app: App) -> (Service, a2a::Client) {
    let service = app.store(store.clone()).build().await.unwrap();
    let clerk = testing::a2a_client(&service, "/a2a/clerk").await.unwrap();
    (service, clerk)
}

#[tokio::test]
async fn steps_undos_questions_and_sleep_work_on_a_store_of_the_first_release() {
    let world = World::default();
    let app = world.clerk(Agent::durable, async |world, task| {
        world.undoable(&task, "a").await?;
        task.sleep(Duration::from_millis(150)).await?;
        task.approval("Go on?").await?;
        world.step(&task, "b").await
    });
    let (service, clerk) = clerk_on(&OwnStore::default(), app()).await;
    let first = task(soon(clerk.send("job")).await);
    let yes = Message::answer(&first.id, &first.question().unwrap().approve());
    assert_eq!(completed(&task(clerk.send(yes).await)), "b");
    let second = task(clerk.send("job").await);
    assert_eq!(
        clerk.cancel(&second.id).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(world.effects(), ["a", "b", "a", "undo a"]);
    assert_eq!(
        service.task(&first.id).await.unwrap_err(),
        TaskError::Unsupported
    );
}

#[tokio::test]
async fn what_such_a_store_cannot_support_says_so() {
    let app = World::default().clerk(Agent::durable, async |_, task| match task.text().as_str() {
        "signal" => task.signal::<()>("go").await,
        _ => task.approval("Go on?").within(HOUR).await.map(drop),
    });
    let (_service, clerk) = clerk_on(&OwnStore::default(), app()).await;
    for (job, what) in [
        ("signal", "deliver a signal"),
        ("approval", "expire an approval"),
    ] {
        assert_has(
            failed(&task(soon(clerk.send(job)).await)),
            &[what, "`TaskStore::timers`"],
        );
    }
}

#[tokio::test]
async fn chunks_that_arrive_during_a_commit_are_merged_and_a_replay_still_knows_each() {
    let app = World::default().clerk(plain, async |_, task| {
        for number in 0..10_000 {
            task.chunk("log", format!("{number} ")).await;
        }
        task.approve("Go on?")?;
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    });
    let store = OwnStore::default();
    let (_service, clerk) = clerk_on(&store, app()).await;
    let (id, sketch) = soon(outline(clerk.stream("job").await.unwrap())).await;
    let whole: String = (0..10_000).map(|number| format!("{number} ")).collect();
    assert_eq!(
        sketch
            .iter()
            .filter_map(|event| event.strip_prefix(['=', '+']))
            .collect::<String>(),
        whole
    );
    assert!(
        store.1.load(Ordering::Relaxed) < 200 && sketch.len() < 200,
        "{} events",
        sketch.len()
    );
    assert_eq!(
        completed(&task(clerk.send(Message::user("yes").in_task(id)).await)),
        whole + "end"
    );
}

fn released(key: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../../databases/version-1-values.json")).unwrap()
        [key]
        .take()
}

#[tokio::test]
async fn a_suspension_of_the_first_release_resumes() {
    let toolkit = Toolkit::builder()
        .function(tools::enrol)
        .approval(Approval::tools(["enrol"]))
        .build()
        .await
        .unwrap();
    let mut suspension: Suspension = serde_json::from_value(released("suspension")).unwrap();
    // It is stored again in between, and the first answer does not fit.
    for text in ["old", "41"] {
        assert_has(suspension.request().prompt(), &["Age?"]);
        suspension
            .answer(suspension.request().reply_with_text(text))
            .unwrap();
        let cx = Context::default().resuming(serde_json::from_value(json!(suspension)).unwrap());
        match toolkit.execute_with("enrol", json!({}), cx).await {
            toolnexus::Outcome::Suspended(next) if text == "old" => suspension = next,
            outcome => assert_eq!((text, outcome.text()), ("41", "Ann is 41".into())),
        }
    }
}

#[tokio::test]
async fn a_pending_run_of_the_first_release_resumes_and_repeats_no_call() {
    let world = World::default();
    let toolkit = world.tools().function(tools::delete).build().await.unwrap();
    let client = Client::with_provider(ScriptedModel::new().text("ok"));
    let pending: Pending = serde_json::from_value(released("pending")).unwrap();
    assert_eq!(
        pending
            .requests()
            .map(|request| request.prompt())
            .collect::<Vec<_>>(),
        ["Delete a?", "Delete b?"]
    );

    let no = pending.requests().last().unwrap().decline("keep it");
    let Status::Pending(pending) = client.resume(pending, no, &toolkit).await.unwrap().status
    else {
        panic!("not pending")
    };
    let pending: Pending = serde_json::from_value(json!(pending)).unwrap();
    let result = client
        .resume(pending.clone(), pending.request().approve(), &toolkit)
        .await
        .unwrap();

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
    assert_eq!(
        result
            .messages
            .iter()
            .map(llm::Message::text)
            .collect::<Vec<_>>(),
        ["Hello", "Hi", "Go", "", "", "", "", "ok"]
    );
    assert_eq!((result.turns, world.effects().len()), (3, 0));
}

#[tokio::test]
async fn a_pending_run_of_the_first_release_resumes_once_in_its_conversation() {
    let toolkit = Toolkit::builder()
        .function(tools::delete)
        .build()
        .await
        .unwrap();
    let store = MemoryConversations::default();
    let stored: Vec<llm::Message> = serde_json::from_value(released("conversation")).unwrap();
    store
        .save(&Scope::default(), "chat", &stored)
        .await
        .unwrap();
    let client = Client::with_provider(ScriptedModel::new().text("Hi").text("ok")).store(store);
    client.ask("chat", "Hello", &toolkit).await.unwrap();

    let pending: Pending = serde_json::from_value(released("pendingInConversation")).unwrap();
    let resume = || client.resume(pending.clone(), pending.request().approve(), &toolkit);
    assert_eq!(resume().await.unwrap().calls[0].1.text, "deleted c");
    assert!(resume().await.is_err());
    let texts: Vec<_> = client
        .messages("chat")
        .await
        .unwrap()
        .iter()
        .map(llm::Message::text)
        .collect();
    assert_eq!(texts, ["Hello", "Hi", "Go", "", "", "ok"]);
}

#[tokio::test]
async fn a_stop_parks_a_task_between_its_steps_unless_that_would_cut_a_call_off() {
    for (tool, expected) in [
        ("durable", vec!["first"]),
        ("fragile", vec!["first", "second"]),
    ] {
        let world = World::default();
        let two_steps = async |world: World, _, cx: Context| {
            // It ends in the second half of the grace period.
            let slow = async |_| {
                world.act("first").await?;
                tokio::time::sleep(Duration::from_secs(3)).await;
                Ok::<_, ToolError>(())
            };
            cx.step("first", slow).await?;
            world.step(&cx, "second").await
        };
        let tools = Toolkit::builder()
            .tool(world.tool(toolnexus::ToolSpec::new("durable", "").durable(), two_steps))
            .tool(world.tool(toolnexus::ToolSpec::new("fragile", ""), two_steps));
        let clerk = Agent::over_toolkit("Clerk")
            .durable()
            .handler(async |task: toolnexus::TaskContext| task.call(&task.text(), json!({})).await);
        let (service, clerk) = clerk_on(
            &OwnStore::default(),
            App::new(tools).a2a(toolnexus::A2aProfile::new().agent(clerk)),
        )
        .await;
        tokio::time::pause();
        clerk
            .send_with(tool, a2a::SendOptions::new().return_immediately())
            .await
            .unwrap();
        service.stop().await;
        tokio::time::resume();
        assert_eq!(world.effects(), expected);
    }
}
