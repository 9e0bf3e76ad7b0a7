//! The traits that a store of tasks implements, and the stores in memory and in SQL.

#[cfg(any(feature = "config", feature = "sqlite", feature = "postgres"))]
mod location;
mod memory;
mod query;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
#[cfg(any(feature = "config", feature = "sqlite", feature = "postgres"))]
pub(crate) use location::Location;
pub use memory::MemoryStore;
pub use query::{Cursor, TaskPage, TaskQuery};
pub use timers::TimerStore;

use crate::auth::Scope;
use crate::llm::ConversationStore;
use crate::support::error::StoreError;
use crate::support::limits::Limits;
use crate::tasks::model::{Delivery, Event, TaskRecord};

/// Work that one process at a time should do: the run of a task, or the deliveries to one of its
/// webhooks.
///
/// A run is due unless its task [is idle](TaskRecord::is_idle). For deliveries see
/// [`Delivery::next`]. A job's lease is the time at which it was last touched.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Job {
    /// The task's id.
    pub task_id: String,
    /// The webhook's id, or `None` for the run.
    pub webhook_id: Option<String>,
}

impl Job {
    /// The run of a task.
    pub fn run(task_id: impl Into<String>) -> Self {
        Self {
            task_id: task_id.into(),
            webhook_id: None,
        }
    }

    /// The deliveries to a webhook.
    pub fn delivery(delivery: &Delivery) -> Self {
        Self {
            task_id: delivery.webhook.task_id.clone(),
            webhook_id: Some(delivery.webhook.id.clone()),
        }
    }
}

/// Storage for tasks, their events and their webhooks, which several processes may share.
///
/// A method that takes a [`Scope`] must treat a task of another scope as missing. Each takes effect
/// whole or not at all, and is committed when it returns. Creating or appending to a task touches
/// its run, and putting a webhook touches its deliveries.
#[async_trait]
pub trait TaskStore: Send + Sync + 'static {
    /// Stores a new task. If one with the same [`message_key`](TaskRecord::message_key) exists, it
    /// stores nothing and returns that one.
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError>;

    /// The task with all its events applied.
    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError>;

    /// If the task is at `version`, appends `events` to its log and [applies](TaskRecord::apply)
    /// them to its record, all or none. Returns whether it did.
    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError>;

    /// Up to `limit` events, skipping the first `after`. `None` if there is no such task.
    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError>;

    /// Waits until the task may be past `version`. Returning early is harmless, so the default
    /// polls.
    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let _ = (scope, id, version);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    /// A page of the tasks that match, latest status first. [`TaskQuery::page_of`] does it in
    /// memory.
    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError>;

    /// Up to `limit` tasks of every scope that were active lately, in any order, for the console's
    /// operators. With `waiting`, only those that wait for input.
    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        let _ = (waiting, limit);
        Err(StoreError::new("it does not implement `TaskStore::latest`"))
    }

    /// Adds a webhook to its task, replacing one with the same id.
    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError>;

    /// Replaces a webhook with `new` if it is still exactly `old`. Returns whether it did.
    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError>;

    /// The webhooks of a task, in the order of their ids.
    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError>;

    /// Removes a webhook, if it is there.
    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError>;

    /// Touches jobs that this process is still at.
    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError>;

    /// Lets jobs be adopted at once, as if they had never been touched.
    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError>;

    /// Touches and gives up to `limit` jobs that are due, and have not been touched for `lease`.
    /// Of two calls at once, only one gets each.
    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError>;

    /// Keeps a short value for `lifetime`, until it is taken.
    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError>;

    /// Takes that value out. Of two calls at once, only one gets it.
    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError>;

    /// Forgets what has not changed for `retention`, but no task that has a job due. It is called
    /// now and then.
    async fn prune(&self, retention: Duration) -> Result<(), StoreError> {
        let _ = retention;
        Ok(())
    }

    /// Whether the store can be reached, for `/readyz`.
    async fn check(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// What timers, expiry and signals need, if the store has it.
    ///
    /// Without it, steps, undos and questions still work. A signal, an approval with a time limit
    /// and the methods of [`Service`](crate::Service) that take a task's id fail and say why. A
    /// task that sleeps keeps its running slot, and a question expires only when its task is next
    /// sent a message.
    fn timers(&self) -> Option<&dyn TimerStore> {
        None
    }

    /// Where the conversations of the app's agents are kept, if this store has a place for them.
    ///
    /// An app calls this once as it starts, with its own limits. Without such a place, and without
    /// [`App::conversations`](crate::App::conversations), conversations stay in the memory of one
    /// process.
    fn conversation_store(&self, limits: &Limits) -> Option<Arc<dyn ConversationStore>> {
        let _ = limits;
        None
    }

    /// Whether tasks outlive this process. If not, no task is handed on.
    fn is_durable(&self) -> bool {
        true
    }
}
