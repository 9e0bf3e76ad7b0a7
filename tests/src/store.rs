//! A task store as a user of the library would write one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::llm::ConversationStore;
use toolnexus::store::{
    Delivery, Event, Job, MemoryStore, Scope, StoreError, TaskPage, TaskQuery, TaskRecord,
    TaskStore,
};
use toolnexus::{Limits, async_trait, json};

/// A store that can be switched off. It cannot wake a reader, and it passes records and events
/// through JSON as a database would.
#[derive(Default)]
pub struct CustomStore {
    /// Holds the tasks.
    pub inner: MemoryStore,
    /// Every operation fails while this is set.
    pub is_down: Arc<AtomicBool>,
    /// The next new task is stored, but the answer to that is lost, if this is set.
    pub loses_next_answer: AtomicBool,
    /// Whether the store claims that its tasks outlive the process.
    pub is_durable: bool,
    /// Whether the store asks for tasks that are already working. If not, it refuses them.
    pub accepts_working_tasks: bool,
    /// The place for conversations that the store offers to its app.
    pub conversations: Option<Arc<dyn ConversationStore>>,
}

impl CustomStore {
    fn connection(&self) -> Result<&MemoryStore, StoreError> {
        if self.is_down.load(Ordering::Relaxed) {
            Err(StoreError::new("db://secret is down"))
        } else {
            Ok(&self.inner)
        }
    }
}

#[async_trait]
impl TaskStore for CustomStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        if record.task().state() != TaskState::Submitted && !self.accepts_working_tasks {
            return Err(StoreError::new("a new task must be submitted"));
        }
        let record = serde_json::from_value(json!(record)).unwrap();
        let existing = self.connection()?.create(&record).await?;
        if self.loses_next_answer.swap(false, Ordering::Relaxed) {
            return Err(StoreError::new("the connection broke"));
        }
        Ok(existing)
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.connection()?.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        let events: Vec<Event> = serde_json::from_value(json!(events)).unwrap();
        self.connection()?.append(scope, id, version, &events).await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.connection()?.events(scope, id, after, limit).await
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.connection()?.list(scope, query).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.connection()?.put_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.connection()?.swap_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.connection()?.webhooks(scope, task_id).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.connection()?.delete_webhook(scope, task_id, id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.connection()?.renew(jobs).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.connection()?.release(jobs).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.connection()?.adopt(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.connection()?.put_ticket(key, value, lifetime).await
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.connection()?.take_ticket(key).await
    }

    fn conversation_store(&self, _: &Limits) -> Option<Arc<dyn ConversationStore>> {
        self.conversations.clone()
    }

    fn is_durable(&self) -> bool {
        self.is_durable
    }

    fn accepts_working_tasks(&self) -> bool {
        self.accepts_working_tasks
    }
}
