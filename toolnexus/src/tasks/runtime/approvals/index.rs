//! Keeps the index of approvals in step with the tasks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::limits::{Limits, millis};
use crate::support::values::{MemoryValues, ValueStore};
use crate::tasks::model::{TaskRecord, Waiting};
use crate::tasks::runtime::Runtime;
use crate::tasks::runtime::writer::{MAX_RETRIES, RETRY_PAUSE};
use crate::tasks::store::TaskStore;
use crate::tool::{Approvers, Request};

/// The keys of the open approvals, which sort by the time at which each was asked for.
pub(super) const OPEN: &str = "approval/open/";
/// The keys of the approvals by their ids. These outlast a decision, so that a repeat is known.
const BY_ID: &str = "approval/id/";
/// The keys of the approvals that the webhook has yet to be told of.
pub(super) const NOTICES: &str = "approval/notice/";

const ID_HASH_BYTES: usize = 16;
/// How long an approval is still known by its id once it has closed.
const CLOSED_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Index {
    pub(super) values: Arc<dyn ValueStore>,
    /// True if the task store has no values, so that the index is in this process alone.
    is_local: bool,
    /// Says whether a new approval gets a notice for the webhook, which a reload can change.
    pub(crate) wants_notices: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
    /// Notified when a task has begun to wait, and so may have made a notice.
    pub(crate) has_notices: Notify,
}

impl Index {
    pub(in crate::tasks::runtime) fn new(store: &dyn TaskStore, limits: &Limits) -> Self {
        let values = store.value_store();
        Self {
            is_local: values.is_none(),
            values: values.unwrap_or_else(|| Arc::new(MemoryValues::new(limits))),
            wants_notices: OnceLock::new(),
            has_notices: Notify::new(),
        }
    }

    pub(super) async fn entry(&self, id: &str) -> Result<Option<Entry>, StoreError> {
        let value = self.values.get(&key_by_id(id)).await?;
        value.as_deref().map(Entry::decode).transpose()
    }
}

/// One approval in the index. It is part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) scope: Scope,
    pub(super) task_id: String,
    pub(super) approvers: Approvers,
    pub(super) created_at: Timestamp,
    pub(super) expires_at: Timestamp,
    /// When the entry was last written. Its task may take a while after that to begin waiting.
    pub(super) listed_at: Timestamp,
}

impl Entry {
    pub(super) fn decode(json: &str) -> Result<Self, StoreError> {
        serde_json::from_str(json).map_err(StoreError::new)
    }

    /// The part of the entry's keys that orders it among the others.
    pub(super) fn position(&self) -> String {
        let micros = self.created_at.as_microsecond().max(0);
        format!("{micros:020}-{}", hash(&self.id))
    }
}

/// Hashes an id for use in a key, since the id in a request's URL may be any text.
fn hash(id: &str) -> String {
    fingerprint(&[id.as_bytes()], ID_HASH_BYTES)
}

fn key_by_id(id: &str) -> String {
    format!("{BY_ID}{}", hash(id))
}

impl Runtime {
    /// Lists the approvals among what a task is about to wait for. It retries through an outage of
    /// the store, as the task's own writes do.
    pub(in crate::tasks::runtime) async fn list_approvals(
        &self,
        scope: &Scope,
        task_id: &str,
        waiting: &Waiting,
    ) -> Result<(), StoreError> {
        for request in &waiting.waits.requests {
            let mut retries = 0;
            while let Err(error) = self.list_approval(scope, task_id, request).await {
                // Only a database can recover. The memory fails when it is full.
                if retries == MAX_RETRIES || !self.store.is_durable() {
                    return Err(error);
                }
                retries += 1;
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        Ok(())
    }

    /// Adds `request` to the index if it is for approvers. One that is there keeps its place.
    async fn list_approval(
        &self,
        scope: &Scope,
        task_id: &str,
        request: &Request,
    ) -> Result<(), StoreError> {
        let Some(approvers) = request
            .approvers()
            .filter(|_| request.is_for_local_approvers())
        else {
            return Ok(());
        };
        let index = &self.approvals;
        let now = self.clock.now();
        let earlier = index.entry(request.id()).await?;

        // Without a time limit of its own, it ends with its task at the end of the retention.
        let end_of_retention = self.clock.after(millis(self.retention_ms()));
        let entry = Entry {
            id: request.id.clone(),
            scope: scope.clone(),
            task_id: task_id.to_owned(),
            approvers: approvers.clone(),
            created_at: earlier.as_ref().map_or(now, |earlier| earlier.created_at),
            expires_at: request.expires_at.unwrap_or(end_of_retention),
            listed_at: now,
        };
        let json = to_json(&entry);
        let lifetime = entry
            .expires_at
            .duration_since(now)
            .try_into()
            .unwrap_or_default();

        if earlier.is_none() && index.wants_notices.get().is_some_and(|wants| wants()) {
            let key = format!("{NOTICES}{}", hash(&entry.id));
            let notice = to_json(&(&entry.id, now, 0));
            index.values.put(&key, &notice, lifetime).await?;
        }
        let by_id = key_by_id(&entry.id);
        index
            .values
            .put(&by_id, &json, CLOSED_LIFETIME + lifetime)
            .await?;
        let open = format!("{OPEN}{}", entry.position());
        index.values.put(&open, &json, lifetime).await
    }

    /// Takes those of `ids` off the list that are no longer open in `record`. If that fails, a
    /// later listing does it.
    pub(in crate::tasks::runtime) async fn unlist_closed(
        &self,
        ids: &[String],
        record: &TaskRecord,
    ) {
        for id in ids {
            if record.approvals().all(|request| request.id() != id)
                && let Err(error) = self.unlist(id, record.decision(id).is_some()).await
            {
                tracing::debug!("{error}");
            }
        }
    }

    async fn unlist(&self, id: &str, is_decided: bool) -> Result<(), StoreError> {
        let values = &self.approvals.values;
        let Some(entry) = self.approvals.entry(id).await? else {
            return Ok(());
        };
        values
            .delete(&format!("{OPEN}{}", entry.position()), None)
            .await?;
        values
            .delete(&format!("{NOTICES}{}", hash(id)), None)
            .await?;

        // A requester can withdraw any number of approvals alone, so those leave nothing behind.
        if is_decided {
            values
                .put(&key_by_id(id), &to_json(&entry), CLOSED_LIFETIME)
                .await
        } else {
            values.delete(&key_by_id(id), None).await.map(drop)
        }
    }

    /// Fills an index that is in this process alone from the tasks that wait in the store.
    pub(crate) async fn restore_approvals(&self) {
        if !self.approvals.is_local || !self.store.is_durable() {
            return;
        }

        let only_waiting = true;
        let restoring = async {
            let mut records = self
                .store
                .latest(only_waiting, self.limits.waiting_tasks)
                .await?;
            records.sort_by_key(|record| record.task().status.timestamp);
            for record in &records {
                for request in record.approvals() {
                    self.list_approval(record.scope(), &record.task().id, request)
                        .await?;
                }
            }
            Ok::<_, StoreError>(())
        };
        if let Err(error) = restoring.await {
            tracing::debug!("approvals from before the start are not listed: {error}");
        }
    }
}
