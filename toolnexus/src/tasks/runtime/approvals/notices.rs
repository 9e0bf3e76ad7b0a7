//! The queue of new approvals that the webhook has yet to be told of.
//!
//! A notice is stored before its task begins to wait, and is deleted once it has been delivered. So
//! it outlives a crash, and arrives at least once. Any replica claims it by a compare-and-swap.

use std::time::Duration;

use jiff::Timestamp;

use super::index::NOTICES;
use super::listing::OpenApproval;
use crate::support::backoff::Backoff;
use crate::support::error::StoreError;
use crate::support::json::to_json;
use crate::support::values::end_of;
use crate::tasks::runtime::Runtime;

/// How many notices are read at once.
const READ_BATCH: usize = 500;
/// How long a replica has to deliver a notice that it has claimed.
const CLAIM_TIME: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// The stored form of a notice: the approval's id, when it is due, and how often it has failed.
type Stored = (String, Timestamp, u32);

/// A notice that this process has claimed.
pub(crate) struct Notice {
    pub(crate) approval: OpenApproval,
    pub(crate) failures: u32,
    key: String,
    /// The stored value that marks the claim.
    claim: String,
    lifetime: Duration,
}

impl Runtime {
    /// Claims up to `limit` notices that are due, and deletes those of approvals that have closed.
    pub(crate) async fn claim_notices(&self, limit: usize) -> Result<Vec<Notice>, StoreError> {
        let values = &self.approvals.values;
        let mut claimed = Vec::new();
        let mut after = NOTICES.to_owned();
        loop {
            let batch = values.range(&after, &end_of(NOTICES), READ_BATCH).await?;
            let is_last_batch = batch.len() < READ_BATCH;
            for (key, json) in batch {
                claimed.extend(self.claim_notice(&key, &json).await?);
                if claimed.len() == limit {
                    return Ok(claimed);
                }
                after = key;
            }
            if is_last_batch {
                return Ok(claimed);
            }
        }
    }

    async fn claim_notice(&self, key: &str, json: &str) -> Result<Option<Notice>, StoreError> {
        let values = &self.approvals.values;
        let now = self.clock.now();
        let Ok((id, due_at, failures)) = serde_json::from_str::<Stored>(json) else {
            tracing::error!("the notice under `{key}` cannot be read, and is deleted");
            return values.delete(key, Some(json)).await.map(|_| None);
        };
        if due_at > now {
            return Ok(None);
        }

        let entry = self.approvals.entry(&id).await?;
        let approval = match &entry {
            Some(entry) => self.open_approval(entry).await?,
            None => None,
        };
        let (Some(entry), Some(approval)) = (entry, approval) else {
            // A notice that has never been tried may be ahead of its task.
            if failures > 0 || self.is_past_grace(due_at) {
                values.delete(key, Some(json)).await?;
            }
            return Ok(None);
        };

        let claim = to_json(&(id, self.clock.after(CLAIM_TIME), failures));
        let lifetime = entry
            .expires_at
            .duration_since(now)
            .try_into()
            .unwrap_or_default();
        let is_claimed = values.swap(key, Some(json), &claim, lifetime).await?;
        Ok(is_claimed.then(|| Notice {
            approval,
            failures,
            key: key.to_owned(),
            claim,
            lifetime,
        }))
    }

    /// Deletes a notice that has been delivered, or else sets the time of its next attempt.
    pub(crate) async fn finish_notice(
        &self,
        notice: Notice,
        is_delivered: bool,
    ) -> Result<(), StoreError> {
        let values = &self.approvals.values;
        if is_delivered {
            return values.delete(&notice.key, None).await.map(drop);
        }

        let failures = notice.failures.saturating_add(1);
        let due_at = self.clock.after(RETRY_BACKOFF.after(failures));
        let retry = to_json(&(notice.approval.id, due_at, failures));
        let swapping = values.swap(&notice.key, Some(&notice.claim), &retry, notice.lifetime);
        swapping.await.map(drop)
    }
}
