//! One simulated process, and the store as that process sees it.
//!
//! Each read and write of stored data goes through to the disk until the process is killed, and
//! fails after that. So a run that is still unwinding cannot write anything that a crashed process
//! could not.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::crash::{Crash, Moment};
use super::disk::Disk;
use super::values::Values;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::values::ValueStore;
use crate::tasks::model::{Delivery, Event, TaskRecord};
use crate::tasks::runtime::Runtime;
use crate::tasks::store::{Job, MemoryStore, TaskPage, TaskQuery, TaskStore, TimerStore};
use crate::wire::a2a::Timestamp;

/// A handle to one simulated process. The app uses it as its task store.
#[derive(Clone)]
pub(super) struct Process(Arc<State>);

struct State {
    disk: Arc<Disk>,
    runtime: OnceLock<Weak<Runtime>>,
    /// Cancelled when the process is killed.
    killed: CancellationToken,
    /// The id and version of each task that this process has claimed in order to wake it. The
    /// claims end with the process, so the next one need not wait for a lease to expire.
    claimed: Mutex<HashSet<(String, u64)>>,
}

impl Process {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        Self(Arc::new(State {
            disk,
            runtime: OnceLock::new(),
            killed: CancellationToken::new(),
            claimed: Mutex::default(),
        }))
    }

    /// Sets the runtime that [`kill`](Self::kill) halts.
    pub(super) fn attach(&self, runtime: &Arc<Runtime>) {
        self.0.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    /// The token that is cancelled when the process is killed.
    pub(super) fn killed(&self) -> &CancellationToken {
        &self.0.killed
    }

    /// Cuts the process off from the disk, and halts its runtime.
    pub(super) fn kill(&self) {
        self.0.killed.cancel();
        if let Some(runtime) = self.0.runtime.get().and_then(Weak::upgrade) {
            runtime.halt();
        }
    }

    /// The store on the disk, or an error once the process has been killed.
    pub(super) fn store(&self) -> Result<&MemoryStore, StoreError> {
        if self.0.killed.is_cancelled() {
            Err(crashed())
        } else {
            Ok(&self.0.disk.store)
        }
    }

    /// Performs `write` as one commit. If the crash is due before this commit, nothing is written.
    /// If it is due after it, the write happens but is never acknowledged.
    async fn commit<T>(
        &self,
        write: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.store()?;
        let crash = self.0.disk.crash.as_ref().and_then(Crash::count_commit);

        if crash != Some(Moment::Before) {
            let result = write.await;
            self.0.disk.commits.send_replace(());
            if crash.is_none() {
                return result;
            }
        }

        self.kill();
        // Yielding lets the halted run be dropped here, before it could act on the error.
        tokio::task::yield_now().await;
        Err(crashed())
    }

    /// The tasks that have a wake time and are not claimed, each with that time.
    async fn sleeping(&self) -> Result<Vec<(Timestamp, TaskRecord)>, StoreError> {
        self.store()?;

        let mut sleeping = Vec::new();
        for record in self.0.disk.records().await? {
            let is_claimed = self.0.claimed.lock().contains(&claim_key(&record));
            if !is_claimed && let Some(wake_at) = record.wake_at() {
                sleeping.push((wake_at, record));
            }
        }
        Ok(sleeping)
    }
}

fn crashed() -> StoreError {
    StoreError::new("the process has crashed")
}

/// Identifies a claim. It includes the version, so a task that sleeps again can be claimed again.
fn claim_key(record: &TaskRecord) -> (String, u64) {
    (record.task().id.clone(), record.version())
}

#[async_trait]
impl TaskStore for Process {
    async fn create(&self, record: &TaskRecord) -> Result<Option<TaskRecord>, StoreError> {
        self.commit(async {
            let existing = self.store()?.create(record).await?;
            if existing.is_none() {
                self.0.disk.track(record);
            }
            Ok(existing)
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

    fn value_store(&self) -> Option<Arc<dyn ValueStore>> {
        Some(Arc::new(Values {
            process: self.clone(),
            on_disk: self.0.disk.store.value_store()?,
        }))
    }

    fn timers(&self) -> Option<&dyn TimerStore> {
        Some(self)
    }

    fn accepts_working_tasks(&self) -> bool {
        true
    }
}

#[async_trait]
impl TimerStore for Process {
    async fn scope_of(&self, id: &str) -> Result<Option<Scope>, StoreError> {
        self.store()?.scope_of(id).await
    }

    async fn next_wake(&self) -> Result<Option<Timestamp>, StoreError> {
        let sleeping = self.sleeping().await?;
        Ok(sleeping.into_iter().map(|(wake_at, _)| wake_at).min())
    }

    async fn claim_due(
        &self,
        now: Timestamp,
        _lease: Duration,
        limit: usize,
    ) -> Result<Vec<(Scope, String)>, StoreError> {
        let sleeping = self.sleeping().await?;
        let due = sleeping.into_iter().filter(|(wake_at, _)| *wake_at <= now);

        let mut claimed = Vec::new();
        for (_, record) in due.take(limit) {
            self.0.claimed.lock().insert(claim_key(&record));
            claimed.push((record.scope().clone(), record.task.id));
        }
        Ok(claimed)
    }
}
