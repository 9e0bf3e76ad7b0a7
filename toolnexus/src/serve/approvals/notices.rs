//! Tells a webhook of each new approval that waits for an approver.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::timeout;

use crate::serve::admission::Admission;
use crate::serve::approval_webhook::ApprovalWebhook;
use crate::support::error::StoreError;
use crate::support::json::to_value;
use crate::tasks::runtime::Runtime;
use crate::tasks::runtime::approvals::Notice;

/// How often the store is asked for notices that are due again, or that another replica has left.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CONCURRENT_POSTS: usize = 16;

/// Has `runtime` make a notice of each new approval while the policy has a webhook, and starts to
/// deliver them.
pub(crate) fn start_notices(admission: &Arc<Admission>, runtime: &Arc<Runtime>) {
    let weak = Arc::downgrade(admission);
    let has_webhook = move || {
        let admission = weak.upgrade();
        admission.is_some_and(|admission| admission.policy().approval_webhook.is_some())
    };
    let _ = runtime.approvals.wants_notices.set(Box::new(has_webhook));
    runtime.spawn_until_closed(deliver(Arc::downgrade(admission), Arc::downgrade(runtime)));
}

async fn deliver(admission: Weak<Admission>, runtime: Weak<Runtime>) {
    while let (Some(admission), Some(runtime)) = (admission.upgrade(), runtime.upgrade()) {
        if let Some(webhook) = &admission.policy().approval_webhook {
            // The lease loop reports a store that is down.
            while deliver_batch(webhook, &runtime).await.unwrap_or(false) {}
        }
        let _ = timeout(POLL_INTERVAL, runtime.approvals.has_notices.notified()).await;
    }
}

/// Delivers one batch of the notices that are due, and returns whether there may be more.
async fn deliver_batch(webhook: &ApprovalWebhook, runtime: &Runtime) -> Result<bool, StoreError> {
    let notices = runtime.claim_notices(CONCURRENT_POSTS).await?;
    let may_have_more = notices.len() == CONCURRENT_POSTS;

    let deliveries = notices.into_iter().map(async |notice| {
        let result = webhook.post(body(&notice, runtime)).await;
        if let Err(cause) = &result
            && notice.failures == 0
        {
            let cause = webhook.vars.redact(cause);
            tracing::warn!("the webhook for approvals failed, and is tried again: {cause}");
        }
        runtime.finish_notice(notice, result.is_ok()).await
    });
    join_all(deliveries)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    Ok(may_have_more)
}

fn body(Notice { approval, .. }: &Notice, runtime: &Runtime) -> String {
    let mut body = to_value(approval);
    body["approvers"] = to_value(&approval.approvers.by);
    if let Some(base_url) = runtime.base_url.get() {
        body["url"] = json!(format!("{base_url}/approvals/{}", approval.id));
    }
    body.to_string()
}
