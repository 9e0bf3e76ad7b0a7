//! How far the deliveries to one webhook have come.

use serde::{Deserialize, Serialize};

use crate::wire::a2a::Webhook;

/// A webhook as it is stored, with how far its deliveries have come. It is opaque JSON to a store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub(crate) webhook: Webhook,
    pub(crate) next: u64,
    /// The version at which it is sent the task itself, before any event.
    pub(crate) announce_at: Option<u64>,
    /// It was registered in 0.3, and is sent the whole task each time.
    pub(crate) is_legacy: bool,
}

impl Delivery {
    /// Where the events go.
    pub fn webhook(&self) -> &Webhook {
        &self.webhook
    }

    /// The first version of the task that it has not been told of. It is due once the task has
    /// reached that.
    pub fn next(&self) -> u64 {
        self.next
    }
}
