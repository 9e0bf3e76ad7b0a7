//! Writes that share a commit, and the writes that a quick task is spared.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};
use toolnexus::a2a::{Client, ListOptions, TaskState};
use toolnexus::store::TaskStore as _;
use toolnexus::{
    A2aProfile, Agent, App, Caller, Limits, Message, Server, SqlStore, TaskContext, ToolError,
    Toolkit,
};

use super::cluster::{settled, submit};
use super::databases::{create_postgres, execute, sqlite_url};
use crate::a2a::task;
use crate::support::{serve, wait_until, with_timeout};

/// A server with the agent `worker`, whose tasks make as many steps as their message says. With
/// `wait` they first wait until the test resumes them, and with `spin` they compute until then.
struct Workshop {
    _server: Server,
    client: Client,
    store: SqlStore,
    steps: Arc<AtomicU32>,
    resumptions: Arc<tokio::sync::Semaphore>,
}

/// Sends two chunks, and uses up Tokio's budget in each poll until it is resumed.
async fn spin(task: &TaskContext, resumptions: &tokio::sync::Semaphore) {
    for chunk in ["a", "b"] {
        task.chunk("letters", chunk).await;
        for _ in 0..1000 {
            tokio::task::coop::consume_budget().await;
        }
    }
    while resumptions.available_permits() == 0 {
        tokio::task::coop::consume_budget().await;
    }
}

impl Workshop {
    async fn open(url: &str, limits: Limits) -> Self {
        let steps = Arc::new(AtomicU32::new(0));
        let resumptions = Arc::new(tokio::sync::Semaphore::new(0));
        let shared = (steps.clone(), resumptions.clone());
        let agent = Agent::new("worker").handler(move |task: TaskContext| {
            let (steps, resumptions) = shared.clone();
            async move {
                if task.text() == "wait" {
                    resumptions.acquire().await?.forget();
                }
                if task.text() == "spin" {
                    spin(&task, &resumptions).await;
                }
                for _ in 0..task.text().parse().unwrap_or(0) {
                    let count = async |_| Ok::<_, ToolError>(steps.fetch_add(1, Ordering::Relaxed));
                    task.step("count", count).await?;
                }
                Ok::<_, ToolError>(format!("made {}", task.text()))
            }
        });

        let store = SqlStore::open(url).await.unwrap();
        let app = App::new(Toolkit::builder().limits(limits)).a2a(A2aProfile::new().agent(agent));
        let server = serve(app.store(store.clone())).await;
        let client = Client::connect(format!("{}/a2a/worker", server.url()));
        Self {
            client: client.await.unwrap(),
            _server: server,
            store,
            steps,
            resumptions,
        }
    }

    /// The states that the events of a task have, in order.
    async fn logged_states(&self, id: &str) -> Vec<TaskState> {
        let scope = toolnexus::store::Scope::new(&Caller::default(), None, "worker");
        let events = self.store.events(&scope, id, 0, usize::MAX).await.unwrap();
        let events = events.unwrap();
        let statuses = events.iter().filter_map(|event| event.status());
        statuses.map(|status| status.state).collect()
    }

    async fn wait_for_states(&self, expected: &[TaskState]) {
        wait_until(async || {
            let page = self.client.tasks(ListOptions::new()).await.unwrap();
            let states = page.tasks.iter().map(|task| task.state());
            states.eq(expected.iter().copied())
        })
        .await;
    }
}

#[tokio::test]
async fn a_task_whose_caller_waits_needs_no_write_for_its_start() {
    let folder = tempfile::tempdir().unwrap();
    let workshop = Workshop::open(&sqlite_url(folder.path()), Limits::default()).await;

    let answered = task(workshop.client.send("0").await);

    let states = workshop.logged_states(&answered.id).await;
    assert_eq!(states, [TaskState::Completed]);
    let stored = workshop.client.task(&answered.id).await.unwrap();
    assert_eq!(answered, stored);
}

/// Otherwise a write that commits after its timeout would leave a task that seems to be cut off.
#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn on_postgres_the_start_of_every_task_is_a_write_of_its_own() {
    let workshop = Workshop::open(&create_postgres("starts").await, Limits::default()).await;

    let answered = task(workshop.client.send("0").await);

    let states = workshop.logged_states(&answered.id).await;
    assert_eq!(states, [TaskState::Working, TaskState::Completed]);
}

#[tokio::test]
async fn a_task_whose_caller_waits_is_submitted_for_as_long_as_it_has_no_slot() {
    let folder = tempfile::tempdir().unwrap();
    let mut limits = Limits::default();
    limits.running_tasks = 1;
    let workshop = Workshop::open(&sqlite_url(folder.path()), limits).await;

    let second = async {
        workshop.wait_for_states(&[TaskState::Working]).await;
        task(workshop.client.send("0").await)
    };
    let resume = async {
        let states = [TaskState::Submitted, TaskState::Working];
        workshop.wait_for_states(&states).await;
        workshop.resumptions.add_permits(1);
    };
    let (first, second, ()) = tokio::join!(workshop.client.send("wait"), second, resume);

    assert_eq!(task(first).state(), TaskState::Completed);
    let states = workshop.logged_states(&second.id).await;
    assert_eq!(states, [TaskState::Working, TaskState::Completed]);
}

#[tokio::test]
async fn the_events_of_a_handler_that_never_waits_are_committed_while_it_runs() {
    let folder = tempfile::tempdir().unwrap();
    let workshop = Workshop::open(&sqlite_url(folder.path()), Limits::default()).await;

    let id = submit(&workshop.client, "spin").await;
    wait_until(async || workshop.client.task(&id).await.unwrap().text() == "ab").await;

    workshop.resumptions.add_permits(1);
    assert_eq!(
        settled(&workshop.client, &id).await.state(),
        TaskState::Completed
    );
}

async fn each_step_of_many_tasks_that_are_each_sent_twice_runs_once(url: &str) {
    let workshop = Workshop::open(url, Limits::default()).await;
    let messages: Vec<_> = (0..24).map(|_| Message::user("5")).collect();

    let twice = messages.iter().chain(&messages);
    let sending = twice.map(|message| workshop.client.send(message.clone()));
    let tasks: Vec<_> = join_all(sending).await.into_iter().map(task).collect();

    assert_eq!(tasks[..24], tasks[24..]);
    assert!(tasks.iter().all(|task| task.text() == "made 5"));
    assert_eq!(workshop.steps.load(Ordering::Relaxed), 24 * 5);
}

#[tokio::test]
async fn on_sqlite_each_step_of_many_tasks_that_are_each_sent_twice_runs_once() {
    let folder = tempfile::tempdir().unwrap();
    each_step_of_many_tasks_that_are_each_sent_twice_runs_once(&sqlite_url(folder.path())).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn on_postgres_each_step_of_many_tasks_that_are_each_sent_twice_runs_once() {
    let url = create_postgres("batches").await;
    each_step_of_many_tasks_that_are_each_sent_twice_runs_once(&url).await;
}

/// `refuse` is SQL that has the database refuse every append to the task `{id}`.
async fn a_refused_append_fails_no_other_in_its_batch(url: &str, refuse: &str) {
    let workshop = Workshop::open(url, Limits::default()).await;
    let mut ids = Vec::new();
    for _ in 0..8 {
        ids.push(submit(&workshop.client, "wait").await);
    }
    workshop.wait_for_states(&[TaskState::Working; 8]).await;
    execute(url, &refuse.replace("{id}", &ids[3])).await;

    // A run would hide a failure by trying again, so the test appends by itself.
    let scope = toolnexus::store::Scope::new(&Caller::default(), None, "worker");
    let working = workshop.store.events(&scope, &ids[0], 0, 1).await.unwrap();
    let working = working.unwrap();
    let append = |id| workshop.store.append(&scope, id, 1, &working);
    let results = join_all(ids.iter().map(String::as_str).map(append)).await;

    for (position, result) in results.into_iter().enumerate() {
        assert_eq!(result.ok(), (position != 3).then_some(true));
    }
    workshop.resumptions.close();
}

#[tokio::test]
async fn on_sqlite_a_refused_append_fails_no_other_in_its_batch() {
    let folder = tempfile::tempdir().unwrap();
    let refuse = "CREATE TRIGGER refusing BEFORE INSERT ON toolnexus_events
                  WHEN NEW.task_id = '{id}' BEGIN SELECT RAISE(ABORT, 'refused'); END";
    a_refused_append_fails_no_other_in_its_batch(&sqlite_url(folder.path()), refuse).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn on_postgres_a_refused_append_fails_no_other_in_its_batch() {
    let refuse = "ALTER TABLE toolnexus_events ADD CHECK (task_id <> '{id}') NOT VALID";
    a_refused_append_fails_no_other_in_its_batch(&create_postgres("refusing").await, refuse).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn on_postgres_a_task_whose_row_is_locked_holds_up_no_other() {
    let url = create_postgres("locked").await;
    let workshop = Workshop::open(&url, Limits::default()).await;
    let locked = submit(&workshop.client, "wait").await;
    workshop.wait_for_states(&[TaskState::Working]).await;
    let mut holder = PgConnection::connect(&url).await.unwrap();
    let lock = format!("BEGIN; SELECT 1 FROM toolnexus_tasks WHERE id = '{locked}' FOR UPDATE");
    let locking = sqlx::raw_sql(AssertSqlSafe(lock)).execute(&mut holder);
    locking.await.unwrap();

    workshop.resumptions.add_permits(1);
    let other = task(with_timeout(workshop.client.send("20")).await);

    assert_eq!(other.text(), "made 20");
    let held_up = workshop.client.task(&locked).await.unwrap();
    assert_eq!(held_up.state(), TaskState::Working);
    holder.close().await.unwrap();
    assert_eq!(settled(&workshop.client, &locked).await.text(), "made wait");
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn on_postgres_batches_go_on_past_one_that_hangs_but_take_only_three_connections() {
    let url = create_postgres("hanging").await;
    let store = SqlStore::open(&url).await.unwrap();
    let mut holder = PgConnection::connect(&url).await.unwrap();
    let lock = sqlx::raw_sql("BEGIN; LOCK TABLE toolnexus_events");
    lock.execute(&mut holder).await.unwrap();
    let append = || {
        let store = store.clone();
        let scope = toolnexus::store::Scope::new(&Caller::default(), None, "worker");
        tokio::spawn(async move { store.append(&scope, "no-such-task", 0, &[]).await })
    };
    let mut count_waiting = async || -> i64 {
        let count = sqlx::query_scalar("SELECT count(*) FROM pg_locks WHERE NOT granted");
        count.fetch_one(&mut holder).await.unwrap()
    };

    let mut appends = Vec::new();
    for expected in 1..=3 {
        appends.push(append());
        wait_until(async || count_waiting().await == expected).await;
    }
    appends.push(append());
    // No event tells that the third batch has been found slow.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;

    assert_eq!(count_waiting().await, 3);
    holder.close().await.unwrap();
    // If one batch had waited for another to time out, that one would have failed.
    for appended in join_all(appends).await {
        assert_eq!(appended.unwrap().ok(), Some(false));
    }
}
