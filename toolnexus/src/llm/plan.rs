//! What stays the same throughout a run.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::typed::Wanted;
use super::{Client, Event, Meter};
use crate::auth::Caller;
use crate::toolkit::Toolkit;

pub(super) struct Plan {
    pub(super) client: Client,
    pub(super) toolkit: Toolkit,
    pub(super) caller: Caller,
    pub(super) attended: bool,
    pub(super) cancellation: CancellationToken,
    pub(super) events: Option<mpsc::Sender<Event>>,
    pub(super) wanted: Option<Wanted>,
    /// That of the run which has delegated to this one.
    pub(super) budget: Option<Arc<Meter>>,
}

impl Plan {
    pub(super) async fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(events) = &self.events {
            let _ = events.send(event()).await;
        }
    }
}
