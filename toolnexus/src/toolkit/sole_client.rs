//! The only client of a toolkit that is served on stdio.
//!
//! A gateway on HTTP has many callers, so it can pass on only the questions that belong to a call.
//! On stdio there is no doubt about who is meant. A server can then ask for roots as it starts, and
//! hear when they change, as it would without a gateway.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::Toolkit;
use crate::tool::{Answer, Request};

/// A client that can be asked a question outside any call.
#[async_trait]
pub(crate) trait Askable: Send + Sync {
    /// Returns the answer, or a clause that says why there is none.
    #[cfg_attr(not(feature = "client"), expect(dead_code, reason = "no server asks"))]
    async fn ask(&self, question: &Request) -> Result<Answer, String>;
}

#[derive(Clone, Default)]
#[cfg_attr(not(feature = "client"), expect(dead_code, reason = "no server asks"))]
pub(crate) enum Presence {
    /// There may be many clients, or the only one can be asked only within a call.
    #[default]
    None,
    /// The client has yet to open its session. Servers usually connect before it does.
    Expected,
    Present(Arc<dyn Askable>),
}

#[derive(Default)]
pub(crate) struct SoleClient {
    pub(crate) presence: watch::Sender<Presence>,
    /// Signals that the servers should ask for the roots again.
    pub(crate) roots_changed: watch::Sender<()>,
}

impl Toolkit {
    pub(crate) fn sole_client(&self) -> &Arc<SoleClient> {
        &self.shared.sole_client
    }
}
