//! Lists the approvals that one caller may decide.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::index::{Entry, OPEN};
use crate::auth::Caller;
use crate::support::clock::later;
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size;
use crate::support::values::end_of;
use crate::tasks::runtime::{Refusal, Runtime};
use crate::tool::Approvers;

/// How many entries of the index are read at once.
const READ_BATCH: usize = 500;
/// A page ends after this many entries of the index, even if none of them was for the caller.
const MAX_SCANNED: usize = 20_000;
/// A page ends once its arguments take this much memory.
const PAGE_BYTES: usize = 4 * 1024 * 1024;
/// How long a task may take to begin waiting once its approval is in the index. That is longer
/// than it retries a write.
const LISTING_GRACE: Duration = Duration::from_secs(10 * 60);

/// All that an approver learns of an approval.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenApproval {
    pub(crate) id: String,
    prompt: String,
    pub(crate) requester: Option<String>,
    /// The name of the tool, or the path of the agent whose handler asks.
    pub(crate) tool: String,
    arguments: Value,
    created_at: Timestamp,
    expires_at: Timestamp,
    #[serde(skip)]
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only a webhook is told")
    )]
    pub(crate) approvers: Approvers,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApprovalPage {
    approvals: Vec<OpenApproval>,
    /// Where the next page begins, if there may be one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

impl Runtime {
    /// Returns up to `limit` of the approvals that `caller` may decide, oldest first, from after
    /// `cursor`. An empty cursor stands for the start.
    pub(crate) async fn approvals_for(
        &self,
        caller: &Caller,
        cursor: &str,
        limit: usize,
    ) -> Result<ApprovalPage, Refusal> {
        let values = &self.approvals.values;
        let mut page = ApprovalPage::default();
        let mut bytes = 0;
        let mut after = format!("{OPEN}{cursor}");

        for _ in 0..MAX_SCANNED / READ_BATCH {
            let batch = values.range(&after, &end_of(OPEN), READ_BATCH).await?;
            let is_last_batch = batch.len() < READ_BATCH;
            for (key, json) in batch {
                if let Some(approval) = self.approval_for(caller, &key, &json).await? {
                    if page.approvals.len() >= limit || bytes >= PAGE_BYTES {
                        page.next_cursor = after.strip_prefix(OPEN).map(Into::into);
                        return Ok(page);
                    }
                    bytes += heap_size(&approval.arguments);
                    page.approvals.push(approval);
                }
                after = key;
            }
            if is_last_batch {
                return Ok(page);
            }
        }
        page.next_cursor = after.strip_prefix(OPEN).map(Into::into);
        Ok(page)
    }

    /// Returns the approval of one entry of the index, if it is open and `caller` may decide it. An
    /// entry whose approval has closed is deleted.
    async fn approval_for(
        &self,
        caller: &Caller,
        key: &str,
        json: &str,
    ) -> Result<Option<OpenApproval>, StoreError> {
        let entry = match Entry::decode(json) {
            Ok(entry) if entry.approvers.include(caller) => entry,
            Ok(_) => return Ok(None),
            Err(error) => {
                tracing::error!("the approval under `{key}` cannot be read: {error}");
                return Ok(None);
            }
        };

        let approval = self.open_approval(&entry).await?;
        if approval.is_none() && self.is_past_grace(entry.listed_at) {
            self.approvals.values.delete(key, Some(json)).await?;
        }
        Ok(approval)
    }

    /// Whether a task has had time to begin waiting for an approval that was listed at `listed_at`.
    /// If it does not wait for it then, the approval has closed.
    pub(super) fn is_past_grace(&self, listed_at: Timestamp) -> bool {
        later(listed_at, LISTING_GRACE) < self.clock.now()
    }

    /// Reads an approval from its task. Returns `None` if the task does not wait for it.
    pub(super) async fn open_approval(
        &self,
        entry: &Entry,
    ) -> Result<Option<OpenApproval>, StoreError> {
        let Some(record) = self.store.get(&entry.scope, &entry.task_id).await? else {
            return Ok(None);
        };
        let request = record.approvals().find(|request| request.id() == entry.id);
        let Some(request) = request.filter(|request| !request.has_expired(self.clock.now())) else {
            return Ok(None);
        };

        let call = request.data().unwrap_or(&Value::Null);
        Ok(Some(OpenApproval {
            id: entry.id.clone(),
            prompt: request.prompt.clone(),
            requester: entry.scope.caller().map(Into::into),
            tool: call["tool"]
                .as_str()
                .unwrap_or(entry.scope.agent())
                .to_owned(),
            arguments: call["arguments"].clone(),
            created_at: entry.created_at,
            expires_at: entry.expires_at,
            approvers: entry.approvers.clone(),
        }))
    }
}
