//! A stored webhook, with the progress of its deliveries.

use serde::{Deserialize, Serialize};

use crate::wire::a2a::Webhook;

/// A stored webhook, with the progress of its deliveries.
///
/// A [`TaskStore`](crate::store::TaskStore) keeps it as opaque JSON, indexed by the ids in
/// [`webhook`](Self::webhook) and by [`next`](Self::next).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub(crate) webhook: Webhook,
    pub(crate) next: u64,
    /// The version at which the webhook is sent the whole task, before any event.
    pub(crate) announce_at: Option<u64>,
    /// Whether the webhook was registered over A2A 0.3, and so is sent the whole task each time.
    pub(crate) is_legacy: bool,
    /// Whether the webhook is to be sent the whole task again, after the events that are due.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_task_due: bool,
}

impl Delivery {
    /// Returns the webhook, which has its own id and its task's id.
    pub fn webhook(&self) -> &Webhook {
        &self.webhook
    }

    /// Returns the first version of the task that has not been delivered. The deliveries are due
    /// while the task's version is at least this.
    pub fn next(&self) -> u64 {
        self.next
    }
}
