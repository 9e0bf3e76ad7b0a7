//! The databases of each format version open, and the tasks that were waiting in them resume.
//!
//! A file in `tests/databases` was left by a process that was killed. It is never written again
//! once its version has been released: each later version gets files of its own.
//!
//! A test finds each stored task by its context, whose id says what state the task is in. One test
//! takes all tasks of a file, so that the ledger can show at its end that nothing ran twice.

mod version_1;
mod version_2;

use toolnexus::a2a::{Client, ListOptions, Task};
use toolnexus::{Message, json};

use super::cluster::{Cluster, SQLITE, settled};
use crate::a2a::task;
use crate::support::write;

/// A cluster that deletes nothing, however old the stored tasks are.
async fn cluster_without_retention(store: &str) -> Cluster {
    Cluster::new(store, json!({ "storeRetentionMs": u64::MAX })).await
}

/// A cluster on a copy of the SQLite file `database`, in which no job gets stuck.
async fn cluster_on_copy_of(database: &[u8]) -> Cluster {
    let cluster = cluster_without_retention(SQLITE).await;
    write(cluster.folder.path(), "tasks.db", database);
    cluster.release_stuck_jobs();
    cluster
}

/// The tasks of a context, oldest first, once each has ended or needs input.
async fn tasks_in(agent: &Client, context: &str) -> Vec<Task> {
    let newest_first = agent
        .tasks(ListOptions::new().context(context))
        .await
        .unwrap();
    let mut tasks = Vec::new();
    for listed in newest_first.tasks.iter().rev() {
        tasks.push(settled(agent, &listed.id).await);
    }
    tasks
}

/// The oldest task of a context, once it has ended or needs input.
async fn task_in(agent: &Client, context: &str) -> Task {
    tasks_in(agent, context).await.remove(0)
}

/// A task that has no question left, and the questions that were approved on the way.
struct Approved {
    task: Task,
    prompts: Vec<String>,
}

async fn approve_all(agent: &Client, mut current: Task) -> Approved {
    let mut prompts = Vec::new();
    while let Some(question) = current.question() {
        prompts.push(question.prompt().to_owned());
        let yes = Message::answer(&current.id, &question.approve());
        current = task(agent.send(yes).await);
    }
    Approved {
        task: current,
        prompts,
    }
}
