//! The simulated disk, whose contents survive a crash.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::crash::Crash;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::{MemoryStore, TaskStore as _};

/// The state that all the processes of one simulation share.
#[derive(Default)]
pub(super) struct Disk {
    pub(super) store: MemoryStore,
    /// The scope and id of each task, in the order of creation.
    tasks: Mutex<Vec<(Scope, String)>>,
    /// Notifies its subscribers after each commit.
    pub(super) commits: watch::Sender<()>,
    pub(super) crash: Option<Crash>,
}

impl Disk {
    pub(super) fn new(crash: Option<Crash>) -> Self {
        Self {
            crash,
            ..Self::default()
        }
    }

    /// Adds a task that has just been created to those that [`records`](Self::records) returns.
    pub(super) fn track(&self, record: &TaskRecord) {
        let key = (record.scope().clone(), record.task().id.clone());
        self.tasks.lock().push(key);
    }

    /// The current record of every task, in all scopes.
    pub(super) async fn records(&self) -> Result<Vec<TaskRecord>, StoreError> {
        let tasks = self.tasks.lock().clone();
        let mut records = Vec::new();
        for (scope, id) in tasks {
            records.extend(self.store.get(&scope, &id).await?);
        }
        Ok(records)
    }
}
