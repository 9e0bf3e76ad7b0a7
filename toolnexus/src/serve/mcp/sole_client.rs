//! Lets upstream servers ask the one client on stdio questions that belong to no call.

use std::sync::Arc;

use async_trait::async_trait;

use super::outbox::Outbox;
use super::session::Session;
use crate::support::limits::Limits;
use crate::tool::{Answer, Request};
use crate::toolkit::sole_client::{Askable, Presence, SoleClient};
use crate::wire::mcp::questions;

/// Keeps a toolkit's [`SoleClient`] up to date. Dropping it says that the client has gone.
pub(super) struct SoleClientLink {
    pub(super) client: Arc<SoleClient>,
    pub(super) limits: Limits,
}

impl SoleClientLink {
    /// Makes a legacy client the one to ask, once it has finished its handshake.
    pub(super) fn arrive(&self, session: &Arc<Session>, outbox: &Outbox) {
        let client = SessionClient {
            session: session.clone(),
            outbox: outbox.clone(),
            limits: self.limits.clone(),
        };
        let present = Presence::Present(Arc::new(client));
        self.client.presence.send_replace(present);
    }

    /// Notes a request of the modern revision, whose client can be asked only within a call.
    pub(super) fn note_modern_request(&self) {
        self.client.presence.send_if_modified(|presence| {
            let was_expected = matches!(presence, Presence::Expected);
            if was_expected {
                *presence = Presence::None;
            }
            was_expected
        });
    }
}

impl Drop for SoleClientLink {
    fn drop(&mut self) {
        self.client.presence.send_replace(Presence::None);
    }
}

struct SessionClient {
    session: Arc<Session>,
    outbox: Outbox,
    limits: Limits,
}

#[async_trait]
impl Askable for SessionClient {
    async fn ask(&self, question: &Request) -> Result<Answer, String> {
        let session = &self.session;
        let Some(call) = questions::to_call(question, session.capabilities, session.revision)
        else {
            let capability = questions::capability(question);
            return Err(format!("the client does not support {capability}"));
        };
        session
            .ask(&self.outbox, question, call, &self.limits)
            .await
    }
}
