//! The load that sends tasks during the kills, and does not wait for them.

use futures_util::TryStreamExt as _;
use tokio::task::JoinHandle;
use toolnexus::Message;
use toolnexus::a2a::{SendOptions, StreamEvent, Task};

use super::{Chaos, RETRY_PAUSE, try_connect};
use crate::stores::cluster::Replica;

pub(super) const AGENTS: [&str; 3] = ["clerk", "courier", "counter"];

/// A task whose message a replica has acknowledged, so that it must not be lost.
pub(super) struct Acknowledged {
    pub(super) agent: &'static str,
    pub(super) job: String,
    pub(super) id: String,
    pub(super) subscription: Option<Subscription>,
}

/// A subscription to a task, on a replica that is never killed.
pub(super) struct Subscription {
    /// The task as it was when the subscription began.
    pub(super) snapshot: Task,
    /// Collects the events after the snapshot, until the stream ends.
    pub(super) updates: JoinHandle<Vec<StreamEvent>>,
}

/// Sends random jobs until the kills are over. If there is a `watcher`, subscribes to each there.
pub(super) async fn send_jobs(
    chaos: &Chaos,
    watcher: Option<&Replica>,
    seed: u64,
) -> Vec<Acknowledged> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut acknowledged = Vec::new();
    while !chaos.over.is_cancelled() {
        let agent = random.choice(AGENTS).unwrap();
        let kind = random.choice(["job", "ask"]).unwrap();
        let job = format!("{kind} {seed}.{}", acknowledged.len());
        let id = send_until_acknowledged(chaos, agent, &job, &mut random).await;
        let subscription = match watcher {
            Some(watcher) => subscribe(watcher, agent, &id).await,
            None => None,
        };
        acknowledged.push(Acknowledged {
            agent,
            job,
            id,
            subscription,
        });
    }
    acknowledged
}

/// Sends one message to random replicas until one acknowledges it. Returns the id of its task.
async fn send_until_acknowledged(
    chaos: &Chaos,
    agent: &str,
    job: &str,
    random: &mut fastrand::Rng,
) -> String {
    let message = Message::user(job);
    let options = SendOptions::new()
        .return_immediately()
        .webhook(chaos.cluster.webhook.clone());
    loop {
        tokio::time::sleep(RETRY_PAUSE).await;
        let url = random.choice(chaos.urls()).unwrap();
        let Some(client) = try_connect(&url, agent).await else {
            continue;
        };
        if let Ok(sent) = client.send_with(message.clone(), options.clone()).await {
            return sent.into_task().unwrap().id;
        }
    }
}

/// Returns `None` if the task has settled already, or if the database is down.
async fn subscribe(watcher: &Replica, agent: &str, id: &str) -> Option<Subscription> {
    let mut events = watcher.agent(agent).await.subscribe(id).await.ok()?;
    let Ok(Some(StreamEvent::Task(snapshot))) = events.try_next().await else {
        return None;
    };
    if snapshot.state().is_settled() {
        return None;
    }
    let updates = tokio::spawn(async { events.try_collect().await.unwrap() });
    Some(Subscription { snapshot, updates })
}
