//! Where tasks are kept.
//!
//! A task is a versioned [`TaskRecord`] plus an ordered log of [`Event`]s. It changes only by
//! compare-and-swap, so a finished task never changes again, and streams and webhooks read the log
//! at their own pace. [`MemoryStore`] is the default; implement [`TaskStore`] for another.

mod memory;
mod query;

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
pub use memory::MemoryStore;
pub use query::{Cursor, TaskPage, TaskQuery};

use crate::task::Webhook;
pub use crate::task::{Event, Scope, TaskRecord};

/// The store could not do what was asked. Callers get HTTP 503, and the cause goes to the log.
#[derive(Debug, thiserror::Error)]
#[error("the store failed: {0}")]
pub struct StoreError(#[source] Box<dyn Error + Send + Sync>);

impl StoreError {
    /// Wraps the error of a database, or a message.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// Storage for tasks, their events and their webhooks.
///
/// Every method takes a [`Scope`], and must treat a task of another scope as missing.
#[async_trait]
pub trait TaskStore: Send + Sync + 'static {
    /// Stores a new task. If one with the same [`message_key`](TaskRecord::message_key) exists, it
    /// stores nothing and returns that one.
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError>;

    /// The task with all its events applied.
    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError>;

    /// If the task is at `version`, appends `events` to its log and [applies](TaskRecord::apply)
    /// them to its record, all or none. Returns whether it did.
    async fn append(&self, scope: &Scope, id: &str, version: u64, events: &[Event]) -> Result<bool, StoreError>;

    /// Up to `limit` events, skipping the first `after`. `None` if there is no such task.
    async fn events(&self, scope: &Scope, id: &str, after: u64, limit: usize)
    -> Result<Option<Vec<Event>>, StoreError>;

    /// Waits until the task may be past `version`. Returning early is harmless, so the default polls.
    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        let _ = (scope, id, version);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    /// A page of the tasks that match, latest status first. [`TaskQuery::page_of`] does it in memory.
    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError>;

    /// Adds a webhook to its task, replacing one with the same id.
    async fn put_webhook(&self, scope: &Scope, webhook: &Webhook) -> Result<(), StoreError>;

    /// The webhooks of a task, in the order they were added.
    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Webhook>, StoreError>;

    /// Removes a webhook, if it is there.
    async fn delete_webhook(&self, scope: &Scope, task_id: &str, id: &str) -> Result<(), StoreError>;
}

/// About how much memory a value takes, from the length of its JSON.
pub(crate) fn weigh(value: &(impl serde::Serialize + ?Sized)) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            // In memory each value has a header, and each container and string an allocation too.
            self.0 += bytes.len()
                + match bytes {
                    b"," | b":" => size_of::<serde_json::Value>(),
                    b"[" | b"{" => 2 * size_of::<serde_json::Value>(),
                    _ => 0,
                };
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}
