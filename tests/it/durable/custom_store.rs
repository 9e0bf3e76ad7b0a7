//! Durable work on a store of the user's own, which was written for the first release.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use toolnexus::a2a::{self, SendOptions, TaskState};
use toolnexus::store::{
    Delivery, Event, Job, MemoryStore, Scope, StoreError, TaskPage, TaskQuery, TaskRecord,
    TaskStore,
};
use toolnexus::{
    A2aProfile, Agent, App, Arguments, Caller, Context, Message, ModelClient, Request, RequestKind,
    Service, TaskContext, TaskError, ToolError, ToolSpec, Toolkit, async_trait, json, testing,
};

use super::simulation::{expect_completed, expect_failed};
use super::world::{World, not_durable};
use super::{HOUR, SECOND};
use crate::a2a::{outline, task};
use crate::support::{assert_has, with_timeout};

/// A store with only the methods that the first release required. It counts its commits, and
/// the renewals of leases.
#[derive(Clone, Default)]
struct MinimalStore {
    inner: Arc<MemoryStore>,
    commits: Arc<AtomicUsize>,
    renewals: Arc<AtomicUsize>,
}

#[async_trait]
impl TaskStore for MinimalStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        self.inner.create(record).await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.inner.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        self.commits.fetch_add(1, Ordering::Relaxed);
        // A real store takes a moment to commit, and keeps the events as text.
        tokio::task::yield_now().await;
        let events: Vec<Event> =
            serde_json::from_str(&json!(events).to_string()).map_err(StoreError::new)?;
        self.inner.append(scope, id, version, &events).await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.inner.events(scope, id, after, limit).await
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.inner.list(scope, query).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.inner.put_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.inner.swap_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.inner.webhooks(scope, task_id).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.inner.delete_webhook(scope, task_id, id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.renewals.fetch_add(jobs.len(), Ordering::Relaxed);
        self.inner.renew(jobs).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.inner.release(jobs).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.inner.adopt(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.inner.put_ticket(key, value, lifetime).await
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.inner.take_ticket(key).await
    }
}

/// An app that runs on a `MinimalStore`, with a client of its agent `clerk`.
struct Running {
    store: MinimalStore,
    service: Service,
    clerk: a2a::Client,
}

async fn start(app: App) -> Running {
    let store = MinimalStore::default();
    let service = app.store(store.clone()).build().await.unwrap();
    let clerk = testing::a2a_client(&service, "/a2a/clerk").await.unwrap();
    Running {
        store,
        service,
        clerk,
    }
}

async fn step_sleep_ask_step(world: World, task: TaskContext) -> Result<String, ToolError> {
    world.undoable_step(&task, "a").await?;
    task.sleep(Duration::from_millis(150)).await?;
    task.approval("Go on?").await?;
    world.step(&task, "b").await
}

#[tokio::test]
async fn a_task_with_steps_a_sleep_and_a_question_completes() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, step_sleep_ask_step);
    let running = start(app()).await;
    let asked = task(with_timeout(running.clerk.send("job")).await);

    let yes = Message::answer(&asked.id, &asked.question().unwrap().approve());
    let ended = task(running.clerk.send(yes).await);

    assert_eq!(expect_completed(&ended), "b");
    assert_eq!(world.effects(), ["a", "b"]);
}

#[tokio::test]
async fn a_cancelled_task_is_undone() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, step_sleep_ask_step);
    let running = start(app()).await;
    let asked = task(with_timeout(running.clerk.send("job")).await);

    let ended = running.clerk.cancel(&asked.id).await.unwrap();

    assert_eq!(ended.state(), TaskState::Canceled);
    assert_eq!(world.effects(), ["a", "undo a"]);
}

#[tokio::test]
async fn the_task_methods_of_the_service_are_unsupported() {
    let app = World::default().clerk_app(Agent::durable, async |_, task| {
        task.approval("Go on?").await.map(drop)
    });
    let Running { service, clerk, .. } = start(app()).await;
    let asked = task(with_timeout(clerk.send("job")).await);
    let yes = asked.question().unwrap().approve();

    let errors = [
        service.task(&asked.id).await.unwrap_err(),
        service
            .answer(&asked.id, yes, &Caller::named("bob"))
            .await
            .unwrap_err(),
        service.signal(&asked.id, "go", ()).await.unwrap_err(),
        service.cancel(&asked.id).await.unwrap_err(),
    ];

    for error in errors {
        assert_eq!(error, TaskError::Unsupported);
    }
}

#[tokio::test]
async fn a_signal_fails_and_names_the_missing_method() {
    let app = World::default().clerk_app(Agent::durable, async |_, task| {
        task.signal::<()>("go").await
    });
    let running = start(app()).await;

    let ended = task(with_timeout(running.clerk.send("job")).await);

    assert_has(
        expect_failed(&ended),
        &["deliver a signal", "`TaskStore::timers`"],
    );
}

#[tokio::test]
async fn an_approval_that_can_expire_fails_and_names_the_missing_method() {
    let app = World::default().clerk_app(Agent::durable, async |_, task| {
        task.approval("Go on?").within(HOUR).await?;
        Ok::<_, ToolError>(())
    });
    let running = start(app()).await;

    let ended = task(with_timeout(running.clerk.send("job")).await);

    assert_has(
        expect_failed(&ended),
        &["expire an approval", "`TaskStore::timers`"],
    );
}

#[tokio::test]
async fn chunks_that_arrive_during_a_commit_are_merged_and_not_sent_again_on_replay() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        for number in 0..10_000 {
            task.chunk("log", format!("{number} ")).await;
        }
        task.approve("Go on?")?;
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    });
    let running = start(app()).await;
    let all_numbers: String = (0..10_000).map(|number| format!("{number} ")).collect();

    let (id, events) = with_timeout(outline(running.clerk.stream("job").await.unwrap())).await;

    // In an outline, the text of a chunk follows `=` or `+`.
    let streamed: String = events
        .iter()
        .filter_map(|event| event.strip_prefix(['=', '+']))
        .collect();
    assert_eq!(streamed, all_numbers);
    assert!(events.len() < 200, "{} events", events.len());
    let commits = running.store.commits.load(Ordering::Relaxed);
    assert!(commits < 200, "{commits} commits");

    let ended = task(running.clerk.send(Message::user("yes").in_task(id)).await);
    assert_eq!(expect_completed(&ended), all_numbers + "end");
}

/// Runs the steps `first` and `second`. The first ends in the second half of the grace period that
/// a stopping service allows.
async fn two_steps(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    let slow = async |_| {
        world.act("first").await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok::<_, ToolError>(())
    };
    cx.step("first", slow).await?;
    world.step(&cx, "second").await
}

/// Has a durable agent call `two_steps`, declared as `spec`, and stops the service meanwhile.
/// Returns the steps that ran.
async fn steps_run_before_stopping(spec: ToolSpec) -> Vec<String> {
    let world = World::default();
    let tools = Toolkit::builder().tool(world.tool(spec, two_steps));
    let clerk = Agent::over_toolkit("Clerk")
        .durable()
        .handler(async |task: TaskContext| task.call("two_steps", json!({})).await);
    let running = start(App::new(tools).a2a(A2aProfile::new().agent(clerk))).await;

    tokio::time::pause();
    let options = SendOptions::new().return_immediately();
    running.clerk.send_with("job", options).await.unwrap();
    running.service.stop().await;
    world.effects()
}

#[tokio::test]
async fn stopping_the_service_suspends_a_durable_call_between_its_steps() {
    let steps = steps_run_before_stopping(ToolSpec::new("two_steps", "").durable()).await;
    assert_eq!(steps, ["first"]);
}

#[tokio::test]
async fn stopping_the_service_lets_a_call_that_cannot_resume_finish() {
    let steps = steps_run_before_stopping(ToolSpec::new("two_steps", "")).await;
    assert_eq!(steps, ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_sleep_waits_in_the_process_and_so_counts_towards_its_tools_timeout() {
    let spec = ToolSpec::new("nap", "").durable().with_timeout(SECOND);
    let nap = World::default().tool(spec, async |_, _, cx| {
        cx.sleep(HOUR).await?;
        Ok("awake".into())
    });
    let clerk = Agent::new("Clerk")
        .tool(nap)
        .handler(async |task: TaskContext| task.call("nap", json!({})).await);
    let running = start(App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(clerk))).await;

    let ended = task(with_timeout(running.clerk.send("job")).await);

    assert_has(expect_failed(&ended), &["within its timeout of 1s"]);
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_task_counts_as_running_only_on_a_store_without_timers() {
    for (has_timers, expected) in [(true, TaskState::Working), (false, TaskState::Submitted)] {
        let sleeper = Agent::new("Clerk")
            .durable()
            .handler(async |task: TaskContext| task.sleep(HOUR).await);
        let config = json!({ "toolnexus": { "limits": { "runningTasks": 1 } } });
        let mut app =
            App::new(Toolkit::builder().config(config)).a2a(A2aProfile::new().agent(sleeper));
        if !has_timers {
            app = app.store(MinimalStore::default());
        }
        let service = app.build().await.unwrap();
        let clerk = testing::a2a_client(&service, "/a2a/clerk").await.unwrap();
        let options = || SendOptions::new().return_immediately();
        clerk.send_with("first", options()).await.unwrap();
        let second = task(clerk.send_with("second", options()).await);

        tokio::time::sleep(HOUR / 2).await;

        let state = clerk.task(&second.id).await.unwrap().state();
        assert_eq!(state, expected, "with timers: {has_timers}");
    }
}

#[tokio::test]
async fn a_question_expires_only_when_its_task_is_next_sent_a_message() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        let request = Request::new(RequestKind::Approval, "Now?").expires_in(SECOND / 5);
        task.request(request).map(drop)
    });
    let running = start(app()).await;
    let asked = task(with_timeout(running.clerk.send("job")).await);

    // The deadline is on the system's clock, and no event tells that it has passed.
    tokio::time::sleep(SECOND / 2).await;

    assert_eq!(running.clerk.task(&asked.id).await.unwrap(), asked);
    let yes = Message::user("yes").in_task(&asked.id);
    assert_has(
        expect_failed(&task(running.clerk.send(yes).await)),
        &["expired"],
    );
}

#[tokio::test(start_paused = true)]
async fn the_lease_of_a_running_task_is_renewed_five_times_in_each_lease_ms() {
    let worker =
        Agent::new("Clerk").handler(async |_: TaskContext| std::future::pending::<String>().await);
    let config = json!({ "toolnexus": { "limits": { "leaseMs": 100_000 } } });
    let app = App::new(Toolkit::builder().config(config)).a2a(A2aProfile::new().agent(worker));
    let running = start(app).await;
    let options = SendOptions::new().return_immediately();
    running.clerk.send_with("job", options).await.unwrap();
    tokio::time::sleep(SECOND).await;
    running.store.renewals.store(0, Ordering::Relaxed);

    tokio::time::sleep(200 * SECOND).await;

    assert_eq!(running.store.renewals.load(Ordering::Relaxed), 10);
}

#[tokio::test]
async fn conversations_last_only_as_long_as_their_process() {
    let store = MinimalStore::default();
    let model = testing::ScriptedModel::new().text("1").text("2").text("3");

    for texts in [&["first", "second"][..], &["third"]] {
        let app = App::new(Toolkit::builder())
            .a2a(A2aProfile::new().agent(Agent::new("Clerk")))
            .client(ModelClient::with_provider(model.clone()));
        let service = app.store(store.clone()).build().await.unwrap();
        let clerk = testing::a2a_client(&service, "/a2a/clerk").await.unwrap();
        for text in texts {
            clerk
                .send(Message::user(*text).in_context("chat"))
                .await
                .unwrap();
        }
        service.stop().await;
    }

    let requests = model.requests();
    let shown: Vec<_> = requests
        .iter()
        .map(|request| request.messages.len())
        .collect();
    assert_eq!(shown, [1, 3, 1]);
}
