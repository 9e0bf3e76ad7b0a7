//! What every store must do. The stores of this crate pass the same checks.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use serde_json::{Map, json};
use tokio::time::{sleep, timeout};

use crate::auth::{Caller, Scope};
use crate::llm::{self, ConversationStore};
use crate::support::clock::later;
use crate::support::error::StoreError;
use crate::support::ids::new_id;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord, Waiting};
use crate::tasks::store::{Job, TaskQuery, TaskStore, TimerStore};
use crate::tool::journal::Waits;
use crate::wire::a2a::{Artifact, Message, TaskState, TaskStatus, Timestamp, Webhook};

type Checked = Result<(), StoreError>;

const HOUR: Duration = Duration::from_secs(3600);
/// Only a store that is going to fail takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Checks a task store, which must be empty, against all that the runtime relies on.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::store::StoreError> {
/// toolnexus::testing::check_task_store(&toolnexus::store::MemoryStore::default()).await
/// # }
/// ```
pub async fn check_task_store(store: &dyn TaskStore) -> Result<(), StoreError> {
    store.check().await?;
    leases(store).await?;
    deliveries(store).await?;
    creating(store).await?;
    appending(store).await?;
    scopes(store).await?;
    listing(store).await?;
    if let Some(timers) = store.timers() {
        waking(store, timers).await?;
    }
    tickets(store).await
}

/// A scope of its own, with text that a database may stumble over.
fn scope() -> Scope {
    Scope::new(
        &Caller::named(format!("{} '\0\u{e9}", new_id())),
        Some(&"t".repeat(4000)),
        "agent",
    )
}

fn submitted(scope: &Scope, context: &str) -> TaskRecord {
    TaskRecord::submitted(
        scope.clone(),
        Message::user("a\0b")
            .with(json!({ "n": 0.1 + 0.2, "z": 1, "a": 2 }))
            .in_context(context),
        Map::new(),
    )
}

async fn created(
    store: &dyn TaskStore,
    scope: &Scope,
    context: &str,
) -> Result<String, StoreError> {
    let record = submitted(scope, context);
    assert_eq!(
        store.create(&record).await?,
        None,
        "a new message makes a task"
    );
    Ok(record.task.id)
}

fn status(state: TaskState) -> [Event; 1] {
    [Event(Change::Status(TaskStatus::now(state, None)))]
}

fn delivery(task_id: &str, id: &str, next: u64) -> Delivery {
    Delivery {
        webhook: Webhook {
            task_id: task_id.into(),
            ..Webhook::new("https://hooks.example/").with_id(id)
        },
        next,
        announce_at: None,
        is_legacy: false,
    }
}

async fn adopted(store: &dyn TaskStore, lease: Duration) -> Result<Vec<Job>, StoreError> {
    Ok(store
        .adopt(lease, 100)
        .await?
        .into_iter()
        .map(|(_, job)| job)
        .collect())
}

async fn creating(store: &dyn TaskStore) -> Checked {
    let (scope, message) = (scope(), Message::user("twice"));
    let twins = [(); 8].map(|()| TaskRecord::submitted(scope.clone(), message.clone(), Map::new()));
    let found = try_join_all(twins.iter().map(|twin| store.create(twin))).await?;
    let first = &twins[found
        .iter()
        .position(Option::is_none)
        .expect("one of the same messages is stored")];
    assert_eq!(
        found
            .iter()
            .filter(|found| found.as_ref() == Some(first))
            .count(),
        7,
        "each of the others gets the first"
    );
    assert_eq!(store.get(&scope, "no\0such").await?, None);
    Ok(())
}

async fn appending(store: &dyn TaskStore) -> Checked {
    let (scope, mut log) = (scope(), Vec::new());
    let mut record = submitted(&scope, "c");
    let id = record.task.id.clone();
    store.create(&record).await?;
    for round in 0..50 {
        let chunk = |writer: usize| {
            Event(Change::Artifact {
                chunk: Artifact::new(format!("{round} {writer}")).with_id("a"),
                append: true,
                last: false,
                pieces: None,
            })
        };
        let rivals = [0, 1, 2].map(|writer| vec![chunk(writer); 1 + round % 3]);
        let won = try_join_all(
            rivals
                .iter()
                .map(|events| store.append(&scope, &id, record.version(), events)),
        )
        .await?;
        assert_eq!(
            won.iter().filter(|won| **won).count(),
            1,
            "of several appends at one version, one goes in"
        );
        log.extend(
            rivals
                .into_iter()
                .zip(won)
                .filter(|(_, won)| *won)
                .flat_map(|(events, _)| events),
        );
        log[record.version() as usize..]
            .iter()
            .for_each(|event| record.apply(event));
        assert_eq!(
            store.get(&scope, &id).await?.as_ref(),
            Some(&record),
            "a record has all its events applied"
        );
    }
    for version in [0, record.version() + 1] {
        assert!(
            !store
                .append(&scope, &id, version, &status(TaskState::Failed))
                .await?,
            "an append at another version is refused"
        );
    }
    for (after, limit) in [
        (0, usize::MAX),
        (0, 1),
        (2, 1),
        (4, 5),
        (97, 64),
        (99, 1),
        (5000, 1),
    ] {
        let expected: Vec<_> = log.iter().skip(after).take(limit).cloned().collect();
        assert_eq!(
            store.events(&scope, &id, after as u64, limit).await?,
            Some(expected),
            "{limit} events after {after}"
        );
    }
    let (version, done) = (record.version(), status(TaskState::Completed));
    timeout(PATIENCE, store.changed(&scope, &id, version - 1))
        .await
        .expect("nobody waits for a change that has been made");
    let (woken, written) = tokio::join!(
        timeout(PATIENCE, store.changed(&scope, &id, version)),
        store.append(&scope, &id, version, &done)
    );
    assert!(
        woken.is_ok() && written?,
        "an append wakes whoever waits for it"
    );
    Ok(())
}

async fn scopes(store: &dyn TaskStore) -> Checked {
    let ann = Caller::named(new_id());
    let own = Scope::new(&ann, Some("t"), "a");
    let id = created(store, &own, "c").await?;
    let (kept, planted) = (delivery(&id, "w", 9), delivery(&id, "w", 8));
    store.put_webhook(&own, &kept).await?;
    for other in [
        Scope::new(&Caller::default(), Some("t"), "a"),
        Scope::new(&ann, None, "a"),
        Scope::new(&ann, Some("t"), "b"),
    ] {
        assert!(
            store.get(&other, &id).await?.is_none()
                && store.events(&other, &id, 0, 1).await?.is_none(),
            "another scope reads no task"
        );
        assert!(
            !store
                .append(&other, &id, 0, &status(TaskState::Canceled))
                .await?,
            "another scope changes no task"
        );
        assert_eq!(
            store
                .list(
                    &other,
                    &TaskQuery {
                        limit: 9,
                        ..TaskQuery::default()
                    }
                )
                .await?
                .total,
            0,
            "another scope lists no task"
        );
        assert!(
            store.webhooks(&other, &id).await?.is_empty()
                && !store.swap_webhook(&other, &kept, &planted).await?,
            "another scope reaches no webhook"
        );
        store.put_webhook(&other, &planted).await?;
        store.delete_webhook(&other, &id, "w").await?;
    }
    assert_eq!(
        store.webhooks(&own, &id).await?,
        [kept],
        "another scope changes no webhook"
    );
    Ok(())
}

async fn listing(store: &dyn TaskStore) -> Checked {
    let (scope, mut tasks, shared) = (scope(), Vec::new(), status(TaskState::Completed));
    for n in 0..9 {
        let id = created(store, &scope, ["a", "b\0"][n % 2]).await?;
        // Some have the same time, so that their ids decide.
        store
            .append(
                &scope,
                &id,
                0,
                &if n % 3 == 0 {
                    shared.clone()
                } else {
                    status(TaskState::InputRequired)
                },
            )
            .await?;
        tasks.extend(store.get(&scope, &id).await?.map(|record| record.task));
    }
    for (waiting, expected) in [(false, 9), (true, 6)] {
        let latest = store.latest(waiting, 1000).await?;
        assert_eq!(
            latest
                .iter()
                .filter(|record| tasks.contains(&record.task))
                .count(),
            expected,
            "the latest tasks are whole"
        );
        assert_eq!(store.latest(waiting, 2).await?.len(), 2);
    }
    let all = TaskQuery {
        limit: 2,
        artifacts: true,
        ..TaskQuery::default()
    };
    for mut query in [
        all.clone(),
        TaskQuery {
            context_id: Some("b\0".into()),
            ..all.clone()
        },
        TaskQuery {
            state: Some(TaskState::Completed),
            ..all.clone()
        },
        TaskQuery {
            since: tasks[4].status.timestamp,
            ..all
        },
    ] {
        loop {
            let page = store.list(&scope, &query).await?;
            assert_eq!(page, query.page_of(tasks.iter()), "{query:?}");
            let Some(last) = page.tasks.last().filter(|_| page.more) else {
                break;
            };
            query.before = Some((last.status.timestamp, last.id.clone()));
        }
    }
    Ok(())
}

async fn leases(store: &dyn TaskStore) -> Checked {
    let scope = scope();
    let mut jobs: Vec<_> = try_join_all([(); 6].map(|()| created(store, &scope, "c")))
        .await?
        .into_iter()
        .map(Job::run)
        .collect();
    jobs.sort();
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "a new task's run has a lease"
    );
    store.release(&jobs).await?;
    store.renew(&jobs[..1]).await?;
    let shares = try_join_all([(); 4].map(|()| store.adopt(HOUR, 2))).await?;
    assert!(
        shares
            .iter()
            .all(|share| share.len() <= 2 && share.iter().all(|(found, _)| *found == scope))
    );
    let mut taken: Vec<_> = shares
        .into_iter()
        .flatten()
        .map(|(_, job)| job)
        .chain(adopted(store, HOUR).await?)
        .collect();
    taken.sort();
    assert_eq!(taken, jobs[1..], "each released run is adopted once");

    for (job, state) in jobs[1..].iter().zip(
        [TaskState::InputRequired, TaskState::Completed]
            .into_iter()
            .cycle(),
    ) {
        store
            .append(&scope, &job.task_id, 0, &status(state))
            .await?;
    }
    store.release(&jobs[1..]).await?;
    sleep(Duration::from_millis(30)).await;
    assert_eq!(
        adopted(store, Duration::from_millis(10)).await?,
        jobs[..1],
        "a lease lapses, and a settled task has no run"
    );
    store
        .append(&scope, &jobs[1].task_id, 1, &status(TaskState::Working))
        .await?;
    assert_eq!(adopted(store, HOUR).await?, [], "an append touches the run");
    store.prune(Duration::ZERO).await?;
    for (job, version) in jobs.iter().zip([0, 2]) {
        assert!(
            store
                .append(&scope, &job.task_id, version, &status(TaskState::Failed))
                .await?,
            "a task at work is never pruned"
        );
    }
    Ok(())
}

async fn deliveries(store: &dyn TaskStore) -> Checked {
    let scope = scope();
    let id = created(store, &scope, "c").await?;
    let (first, other) = (delivery(&id, "b\0", 1), delivery(&id, "a", 9));
    let job = [Job::delivery(&first)];
    for delivery in [&delivery(&id, "b\0", 7), &first, &other] {
        store.put_webhook(&scope, delivery).await?;
    }
    assert_eq!(
        store.webhooks(&scope, &id).await?,
        [other.clone(), first.clone()],
        "a webhook replaces the one of its id"
    );
    store.release(&job).await?;
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "deliveries are not due before their version"
    );
    store
        .append(&scope, &id, 0, &status(TaskState::Completed))
        .await?;
    store.prune(Duration::ZERO).await?;
    assert_eq!(
        store.adopt(HOUR, 9).await?,
        [(scope.clone(), job[0].clone())],
        "deliveries are due from their version on"
    );
    assert_eq!(adopted(store, HOUR).await?, [], "to adopt a job touches it");

    let done = delivery(&id, "b\0", 2);
    let swapped = try_join_all([(); 4].map(|()| store.swap_webhook(&scope, &first, &done))).await?;
    assert_eq!(
        swapped.iter().filter(|swapped| **swapped).count(),
        1,
        "of several swaps from one state, one goes in"
    );
    store.release(&job).await?;
    assert_eq!(
        adopted(store, HOUR).await?,
        [],
        "deliveries that are done are not due"
    );
    store.delete_webhook(&scope, &id, "b\0").await?;
    assert!(
        store.webhooks(&scope, &id).await? == [other]
            && !store.swap_webhook(&scope, &done, &first).await?,
        "a deleted webhook is gone"
    );
    Ok(())
}

async fn waking(store: &dyn TaskStore, timers: &dyn TimerStore) -> Checked {
    let scope = scope();
    // So far ahead that no server on the same store takes these tasks for due.
    let hour = |number: u32| {
        Timestamp::from_exact(later(
            jiff::Timestamp::UNIX_EPOCH,
            HOUR * (2_000_000 + number),
        ))
    };
    let mut ids = Vec::new();
    for number in 1..=4 {
        let id = created(store, &scope, "c").await?;
        let waiting = Waiting {
            waits: Waits::default(),
            wake_at: Some(hour(number).exact()),
            expires: false,
        };
        let [working] = status(TaskState::Working);
        store
            .append(
                &scope,
                &id,
                0,
                &[Event(Change::Waiting(Box::new(waiting))), working],
            )
            .await?;
        ids.push(id);
    }
    assert_eq!(
        timers.scope_of(&ids[0]).await?,
        Some(scope.clone()),
        "a task is found by its id alone"
    );
    assert_eq!(timers.scope_of("no\0such").await?, None);
    assert_eq!(
        timers.next_wake().await?,
        Some(hour(1)),
        "the next wake time is the earliest"
    );

    let runs: Vec<_> = ids.iter().map(Job::run).collect();
    store.release(&runs).await?;
    assert!(
        adopted(store, HOUR)
            .await?
            .iter()
            .all(|job| !runs.contains(job)),
        "a task that sleeps has no run"
    );
    store.prune(Duration::ZERO).await?;
    assert!(
        store.get(&scope, &ids[0]).await?.is_some(),
        "a task with a wake time is never pruned"
    );

    assert_eq!(
        timers.claim_due(hour(0), HOUR, 9).await?,
        [],
        "no task is due before its time"
    );
    let shares = try_join_all([(); 4].map(|()| timers.claim_due(hour(3), 2 * HOUR, 2))).await?;
    assert!(
        shares
            .iter()
            .all(|share| share.len() <= 2 && share.iter().all(|(found, _)| *found == scope))
    );
    let rest = timers.claim_due(hour(3), 2 * HOUR, 9).await?;
    let mut claimed: Vec<_> = shares
        .into_iter()
        .flatten()
        .chain(rest)
        .map(|(_, id)| id)
        .collect();
    claimed.sort_by_key(|id| ids.iter().position(|known| known == id));
    assert_eq!(claimed, ids[..3], "each task that is due is claimed once");
    assert_eq!(
        timers.next_wake().await?,
        Some(hour(4)),
        "a claim moves a task's time on"
    );

    for id in &ids[1..] {
        let [working] = status(TaskState::Working);
        store
            .append(&scope, id, 2, &[Event(Change::Woken), working])
            .await?;
        store
            .append(&scope, id, 4, &status(TaskState::Completed))
            .await?;
    }
    let again = timers.claim_due(hour(5), HOUR, 9).await?;
    assert_eq!(
        again,
        [(scope.clone(), ids[0].clone())],
        "a task is due again after its claim, unless it was woken"
    );
    store
        .append(&scope, &ids[0], 2, &status(TaskState::Canceled))
        .await?;
    assert_eq!(
        timers.next_wake().await?,
        None,
        "a task that has ended has no wake time"
    );
    Ok(())
}

async fn tickets(store: &dyn TaskStore) -> Checked {
    let [kept, brief] = [(); 2].map(|()| new_id());
    store.put_ticket(&kept, "value", HOUR).await?;
    store
        .put_ticket(&brief, "value", Duration::from_millis(1))
        .await?;
    sleep(Duration::from_millis(30)).await;
    let taken =
        try_join_all([&kept, &kept, &kept, &brief].map(|key| store.take_ticket(key))).await?;
    assert_eq!(
        Vec::from_iter(taken.into_iter().flatten()),
        ["value"],
        "a ticket is taken once, and not after its lifetime"
    );
    Ok(())
}

/// Checks a conversation store, and its [`lock`](ConversationStore::lock) if it has one.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
pub async fn check_conversation_store(store: &dyn ConversationStore) -> Result<(), StoreError> {
    let (own, other, said) = (
        scope(),
        scope(),
        [llm::Message::user("a\0b"), llm::Message::assistant("c")],
    );
    for messages in [&said[..1], &said, &[]] {
        store.save(&own, "id\0", messages).await?;
        assert_eq!(
            store.load(&own, "id\0").await?,
            messages,
            "a save replaces the transcript"
        );
        assert!(
            store.load(&other, "id\0").await?.is_empty()
                && store.load(&own, "id").await?.is_empty(),
            "a transcript is of one scope and id"
        );
    }
    let numbers = |text: &str| {
        text.chars()
            .map(|digit| llm::Message::user(digit.to_string()))
            .collect::<Vec<_>>()
    };
    for (text, kept) in [
        ("12", 0),
        ("1234", 2),
        ("1235", 3),
        ("1235", 4),
        ("16", 1),
        ("167", 2),
        ("8", 0),
    ] {
        store.update(&own, "updated", &numbers(text), kept).await?;
        assert_eq!(
            store.load(&own, "updated").await?,
            numbers(text),
            "an update replaces all but what it keeps"
        );
    }
    let add = async || {
        let Some(locked) = store.lock(&own, "shared").await? else {
            return Ok(0);
        };
        let before = locked.load(&own, "shared").await?;
        locked
            .save(&own, "shared", &[&before, &said[..1]].concat())
            .await
            .map(|()| 1)
    };
    let added = timeout(PATIENCE, join_all([(); 4].map(|()| add())))
        .await
        .expect("a lock is given up when it is dropped");
    assert_eq!(
        store.load(&own, "shared").await?.len(),
        added.into_iter().sum::<Result<usize, StoreError>>()?,
        "runs that lock lose no turn"
    );
    Ok(())
}
