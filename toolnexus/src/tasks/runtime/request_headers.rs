//! Keeps the headers that a task's request has for upstream servers, for the task's later runs.
//!
//! They may be credentials, so they are not part of the task. They go to the vault, which is in
//! this process's memory unless the app has a database and an encryption key.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::Runtime;
use crate::auth::{Caller, RequestHeaders};
use crate::support::error::StoreError;
use crate::support::limits::millis;
use crate::tasks::model::TaskRecord;

/// The value of each header, in base64, since it need not be text.
type StoredHeaders = BTreeMap<String, String>;

impl Runtime {
    /// Returns the caller of a task, with the headers of their request if those are still known.
    pub(super) async fn caller_of(&self, record: &TaskRecord) -> Result<Caller, StoreError> {
        let caller = record.caller();
        if !caller.headers().is_from_http() {
            return Ok(caller);
        }
        let name = name_for(&record.task().id);
        let Some(stored) = self.vault.get::<StoredHeaders>(&name).await? else {
            return Ok(caller);
        };
        let pairs = stored.value.iter();
        let pairs = pairs
            .filter_map(|(name, value)| Some((name.as_str(), BASE64_STANDARD.decode(value).ok()?)));
        Ok(caller.with_headers(RequestHeaders::from_pairs(pairs)))
    }

    /// Keeps the headers of `caller` for the task `id`, if they have any for a server. If that
    /// fails the task goes on, and only a later call that needs them fails.
    pub(super) async fn keep_headers(&self, id: &str, caller: &Caller) {
        let RequestHeaders::Kept(headers) = caller.headers() else {
            return;
        };
        let stored: StoredHeaders = headers
            .iter()
            .map(|(name, value)| (name.to_string(), BASE64_STANDARD.encode(value)))
            .collect();
        let lifetime = millis(self.retention_ms());
        if let Err(error) = Box::pin(self.vault.put(&name_for(id), &stored, lifetime)).await {
            tracing::warn!("the headers of the task {id} could not be kept: {error}");
        }
    }

    /// Deletes the headers of a task that has ended. If that fails, they expire.
    pub(super) async fn forget_headers(&self, id: &str) {
        let _ = self.vault.values().delete(&name_for(id), None).await;
    }
}

fn name_for(task_id: &str) -> String {
    format!("headers/{task_id}")
}
