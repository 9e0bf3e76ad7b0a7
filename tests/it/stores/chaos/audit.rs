//! Checks, once the kills are over, what became of each task that `jobs` had acknowledged.

use std::collections::{HashMap, HashSet};

use toolnexus::a2a::{Task, TaskState};
use toolnexus::store::{Scope, TaskStore as _};
use toolnexus::{Caller, SqlStore, Value, json};

use super::jobs::{AGENTS, Acknowledged, Subscription};
use crate::stores::cluster::{Cluster, Replica, settled};
use crate::support::with_timeout;

/// How many tasks were in the situations that the test is about.
#[derive(Debug, Default)]
pub(super) struct Counts {
    /// Tasks that were taken over, or that failed because they could not be.
    pub(super) interrupted: usize,
    /// Tasks that had a subscriber.
    pub(super) watched: usize,
}

/// Checks each task through `replica`, and against its log in the store at the URL `store`.
pub(super) async fn audit(
    cluster: &Cluster,
    store: &str,
    replica: &Replica,
    acknowledged: Vec<Acknowledged>,
) -> Counts {
    let store = SqlStore::open(store).await.unwrap();
    let mut clients = HashMap::new();
    for agent in AGENTS {
        clients.insert(agent, replica.agent(agent).await);
    }

    let total = acknowledged.len();
    let mut counts = Counts::default();
    for sent in acknowledged {
        let task = settled(&clients[sent.agent], &sent.id).await;
        assert_expected_ending(&sent, &task);

        let log = read_log(&store, &sent).await;
        if task.state() == TaskState::Failed || log.contains(&json!("takenOver")) {
            counts.interrupted += 1;
        }
        let logged: Vec<_> = log.iter().filter_map(payload).collect();
        assert_webhook_missed_nothing(&cluster.deliveries(&task).await, &logged);
        if let Some(subscription) = sent.subscription {
            assert_subscriber_missed_nothing(subscription, &logged, task).await;
            counts.watched += 1;
        }
    }
    assert_nothing_unsafe_ran_twice(cluster);
    println!("{total} tasks: {counts:?}");
    counts
}

fn assert_expected_ending(sent: &Acknowledged, task: &Task) {
    let should_ask = sent.job.starts_with("ask");
    match (sent.agent, task.state()) {
        ("clerk", TaskState::InputRequired) => assert!(should_ask),
        // The call that would have asked was interrupted, and "may have had its effect".
        ("clerk", TaskState::Completed) if should_ask => {
            assert!(task.text().ends_with("its effect"))
        }
        ("clerk", TaskState::Completed) => assert!(task.text().starts_with("peek done")),
        ("counter", TaskState::Completed) => assert_eq!(task.text(), "1234"),
        ("courier", TaskState::Completed) => {}
        ("courier", TaskState::Failed) => assert!(task.text().contains("not declared safe")),
        _ => panic!("{}: {task:?}", sent.job),
    }
}

/// The events that the store has for a task, as JSON.
async fn read_log(store: &SqlStore, sent: &Acknowledged) -> Vec<Value> {
    let scope = Scope::new(&Caller::default(), None, sent.agent);
    let events = store.events(&scope, &sent.id, 0, usize::MAX).await.unwrap();
    let events = events.expect("the task is in the store");
    events.iter().map(|event| json!(event)).collect()
}

/// The status or the artifact in an update. That part is the same in a stream, at a webhook and in
/// the log, so it can be compared.
fn payload(update: &Value) -> Option<Value> {
    if let Some(status) = update.get("status") {
        // The log has the update's metadata inside its status.
        let mut status = status.as_object()?.clone();
        status.remove("metadata");
        return Some(status.into());
    }
    let artifact = update.get("artifact")?;
    Some(artifact.get("chunk").unwrap_or(artifact).clone())
}

/// Asserts that the webhook got each logged update in order, from the first that it got. It may get
/// one twice, since a delivery that a crash interrupts is made again.
fn assert_webhook_missed_nothing(delivered: &[Value], logged: &[Value]) {
    let updates = delivered
        .iter()
        .filter(|event| event.get("taskId").is_some());
    let received: Vec<_> = updates.filter_map(payload).collect();

    let expected = logged
        .iter()
        .skip_while(|update| Some(*update) != received.first());
    let mut remaining = received.iter();
    for update in expected {
        let was_received = remaining.any(|candidate| candidate == update);
        assert!(was_received, "{logged:?} {delivered:?}");
    }
}

/// Asserts that the subscriber got exactly the end of the log, and can rebuild `task` from it.
async fn assert_subscriber_missed_nothing(
    subscription: Subscription,
    logged: &[Value],
    mut task: Task,
) {
    let updates = with_timeout(subscription.updates).await.unwrap();

    let mut received = Vec::new();
    for update in &updates {
        // On the wire, an update is the only member of an object.
        let wrapped = json!(update);
        let update = wrapped.as_object().unwrap().values().next().unwrap();
        received.extend(payload(update));
    }
    assert!(logged.ends_with(&received), "{logged:?} {received:?}");

    let mut rebuilt = subscription.snapshot;
    for update in updates {
        update.apply_to(&mut rebuilt);
    }
    // A stream does not carry the history, so that is left out of the comparison.
    task.history.clone_from(&rebuilt.history);
    assert_eq!(rebuilt, task);
}

fn assert_nothing_unsafe_ran_twice(cluster: &Cluster) {
    let mut seen = HashSet::new();
    for line in cluster.ledger() {
        if line.starts_with("charge") || line.starts_with("ship") {
            assert!(seen.insert(line.clone()), "`{line}` ran twice");
        }
    }
}
