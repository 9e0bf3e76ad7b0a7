//! The store as one simulated process sees it. The data outlives the process, and a dead process
//! can write no more.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::crash::{Crash, Moment};
use super::disk::Disk;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::tasks::runtime::Runtime;
use crate::tasks::store::{Job, MemoryStore, TaskPage, TaskQuery, TaskStore, TimerStore};
use crate::wire::a2a::Timestamp;

#[derive(Clone)]
pub(super) struct Process(Arc<State>);

struct State {
    disk: Arc<Disk>,
    runtime: OnceLock<Weak<Runtime>>,
    dead: CancellationToken,
    /// The tasks that it is waking, each with its version. Its claims end with it, so no lease has
    /// to lapse.
    claimed: Mutex<HashSet<(String, u64)>>,
}

impl Process {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        Self(Arc::new(State {
            disk,
            runtime: OnceLock::new(),
            dead: CancellationToken::new(),
            claimed: Mutex::default(),
        }))
    }

    pub(super) fn attach(&self, runtime: &Arc<Runtime>) {
        self.0.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    pub(super) fn dead(&self) -> &CancellationToken {
        &self.0.dead
    }

    pub(super) fn kill(&self) {
        self.0.dead.cancel();
        if let Some(runtime) = self.0.runtime.get().and_then(Weak::upgrade) {
            runtime.halt();
        }
    }

    fn store(&self) -> Result<&MemoryStore, StoreError> {
        if self.0.dead.is_cancelled() {
            Err(StoreError::new("the process has crashed"))
        } else {
            Ok(&self.0.disk.store)
        }
    }

    /// Makes a commit, unless the crash is due before it, and acknowledges it, unless the crash is
    /// due after it.
    async fn commit<T>(
        &self,
        write: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.store()?;
        let moment = self.0.disk.crash.as_ref().and_then(Crash::at_commit);
        if moment != Some(Moment::Before) {
            let written = write.await;
            self.0.disk.commits.send_replace(());
            if moment.is_none() {
                return written;
            }
        }
        self.kill();
        // The run is dropped here, before it could act on an error.
        tokio::task::yield_now().await;
        Err(StoreError::new("the process has crashed"))
    }

    /// The tasks that have a wake time and are not claimed, each with that time.
    async fn sleeping(&self) -> Result<Vec<(Timestamp, TaskRecord)>, StoreError> {
        self.store()?;
        let mut records = self.0.disk.records().await?;
        records.retain(|record| {
            !self
                .0
                .claimed
                .lock()
                .contains(&(record.task().id.clone(), record.version()))
        });
        Ok(records
            .into_iter()
            .filter_map(|record| Some((record.wake_at()?, record)))
            .collect())
    }
}

#[async_trait]
impl TaskStore for Process {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        self.commit(async {
            let first = self.store()?.create(record).await?;
            if first.is_none() {
                self.0
                    .disk
                    .tasks
                    .lock()
                    .push((record.scope().clone(), record.task().id.clone()));
            }
            Ok(first)
        })
        .await
    }

    async fn get(&self, scope: &Scope, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        self.store()?.get(scope, id).await
    }

    async fn append(
        &self,
        scope: &Scope,
        id: &str,
        version: u64,
        events: &[Event],
    ) -> Result<bool, StoreError> {
        self.commit(self.store()?.append(scope, id, version, events))
            .await
    }

    async fn events(
        &self,
        scope: &Scope,
        id: &str,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Event>>, StoreError> {
        self.store()?.events(scope, id, after, limit).await
    }

    async fn changed(&self, scope: &Scope, id: &str, version: u64) {
        self.0.disk.store.changed(scope, id, version).await;
    }

    async fn list(&self, scope: &Scope, query: &TaskQuery) -> Result<TaskPage, StoreError> {
        self.store()?.list(scope, query).await
    }

    async fn latest(&self, waiting: bool, limit: usize) -> Result<Vec<TaskRecord>, StoreError> {
        self.store()?.latest(waiting, limit).await
    }

    async fn put_webhook(&self, scope: &Scope, delivery: &Delivery) -> Result<(), StoreError> {
        self.store()?.put_webhook(scope, delivery).await
    }

    async fn swap_webhook(
        &self,
        scope: &Scope,
        old: &Delivery,
        new: &Delivery,
    ) -> Result<bool, StoreError> {
        self.store()?.swap_webhook(scope, old, new).await
    }

    async fn webhooks(&self, scope: &Scope, task_id: &str) -> Result<Vec<Delivery>, StoreError> {
        self.store()?.webhooks(scope, task_id).await
    }

    async fn delete_webhook(
        &self,
        scope: &Scope,
        task_id: &str,
        id: &str,
    ) -> Result<(), StoreError> {
        self.store()?.delete_webhook(scope, task_id, id).await
    }

    async fn renew(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.store()?.renew(jobs).await
    }

    async fn release(&self, jobs: &[Job]) -> Result<(), StoreError> {
        self.store()?.release(jobs).await
    }

    async fn adopt(&self, lease: Duration, limit: usize) -> Result<Vec<(Scope, Job)>, StoreError> {
        self.store()?.adopt(lease, limit).await
    }

    async fn put_ticket(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.store()?.put_ticket(key, value, lifetime).await
    }

    async fn take_ticket(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.store()?.take_ticket(key).await
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }
}

#[async_trait]
impl TimerStore for Process {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        self.store()?.scope_of(id).await
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self
            .sleeping()
            .await?
            .into_iter()
            .map(|(time, _)| time)
            .min())
    }

    async fn claim_due(
        &self,
        now: Timestamp,
        _: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError> {
        let mut claimed = Vec::new();
        for (_, record) in self
            .sleeping()
            .await?
            .into_iter()
            .filter(|(time, _)| *time <= now)
            .take(limit)
        {
            self.0
                .claimed
                .lock()
                .insert((record.task().id.clone(), record.version()));
            claimed.push((record.scope().clone(), record.task.id));
        }
        Ok(claimed)
    }
}
