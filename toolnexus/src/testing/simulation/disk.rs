//! The simulated disk, whose contents survive a crash.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::crash::Crash;
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tasks::model::TaskRecord;
use crate::tasks::store::{MemoryStore, TaskStore as _};

/// What outlives each process.
#[derive(Default)]
pub(super) struct Disk {
    pub(super) store: MemoryStore,
    pub(super) tasks: Mutex<Vec<(Scope, String)>>,
    /// Wakes after each commit.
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

    pub(super) async fn records(&self) -> Result<Vec<TaskRecord>, StoreError> {
        let tasks = self.tasks.lock().clone();
        let mut records = Vec::new();
        for (scope, id) in tasks {
            records.extend(self.store.get(&scope, &id).await?);
        }
        Ok(records)
    }
}
