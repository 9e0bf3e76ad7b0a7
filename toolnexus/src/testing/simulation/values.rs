//! The stored values, such as the counts of daily budgets, as one simulated process sees them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::process::Process;
use crate::support::error::StoreError;
use crate::support::values::ValueStore;

/// Fails once its process has been killed. A run that is dropped by the kill would otherwise still
/// record what it has spent.
pub(super) struct Values {
    pub(super) process: Process,
    pub(super) on_disk: Arc<dyn ValueStore>,
}

impl Values {
    fn store(&self) -> Result<&dyn ValueStore, StoreError> {
        self.process.store().map(|_| &*self.on_disk)
    }
}

#[async_trait]
impl ValueStore for Values {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.store()?.get(key).await
    }

    async fn put(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.store()?.put(key, value, lifetime).await
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        self.store()?.swap(key, old, new, lifetime).await
    }

    async fn delete(&self, key: &str, only_if: Option<&str>) -> Result<bool, StoreError> {
        self.store()?.delete(key, only_if).await
    }

    async fn range(
        &self,
        after: &str,
        before: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, StoreError> {
        self.store()?.range(after, before, limit).await
    }
}
