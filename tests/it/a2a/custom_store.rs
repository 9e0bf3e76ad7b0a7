//! Tasks in a store that a user of the library wrote.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::store::{
    self, Delivery, Job, MemoryStore, Scope, StoreError, TaskPage, TaskQuery, TaskRecord, TaskStore,
};
use toolnexus::{Message, async_trait, json};

use super::common::agents::{self, app_with};
use super::common::client::{JSON_RPC_V1, connect, task};
use super::common::events::{Event, read_to_end};
use crate::support::serve;

#[tokio::test]
async fn an_outage_of_a_users_store_is_a_503_after_which_its_tasks_go_on() {
    let store = FlakyStore::default();
    let is_down = store.is_down.clone();
    let server = serve(app_with([agents::asker()]).store(store)).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    let id = task(client.send("hi").await).id;

    is_down.store(true, Ordering::Relaxed);
    let error = client.send("hi").await.unwrap_err();
    assert_eq!(error.status(), Some(503));
    assert!(!error.to_string().contains("secret"), "{error}");

    is_down.store(false, Ordering::Relaxed);
    let name = Message::user("Ann").in_task(&id);
    client.send(name).await.unwrap();
    let approval = Message::user("yes").in_task(&id);
    let stream = client.stream(approval).await.unwrap();
    let expected = [
        Event::Task(TaskState::Working),
        Event::last_chunk("Ann, ticket 1: deleted 7"),
        Event::Status(TaskState::Completed),
    ];
    assert_eq!(read_to_end(stream).await.events, expected);
}

/// A store that can be switched off. It has only the required methods, so it cannot wake a reader,
/// and it passes records and events through JSON as a database would.
#[derive(Default)]
struct FlakyStore {
    inner: MemoryStore,
    is_down: Arc<AtomicBool>,
}

impl FlakyStore {
    fn connection(&self) -> Result<&MemoryStore, StoreError> {
        if self.is_down.load(Ordering::Relaxed) {
            Err(StoreError::new("db://secret is down"))
        } else {
            Ok(&self.inner)
        }
    }
}

#[async_trait]
impl TaskStore for FlakyStore {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        let record = serde_json::from_value(json!(record)).unwrap();
        self.connection()?.create(&record).await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.connection()?.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[store::Event],
    ) -> Result<bool, StoreError> {
        let events: Vec<store::Event> = serde_json::from_value(json!(events)).unwrap();
        self.connection()?.append(scope, id, version, &events).await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<store::Event>>, StoreError> {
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
}
