//! Runs a legacy client's request so that it outlives its HTTP connection.
//!
//! In the legacy revisions a broken connection does not cancel a request. Most requests end at
//! once, so each starts within its HTTP exchange, and moves to a Tokio task of its own only when
//! its response becomes a stream or its connection breaks.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, StreamExt as _};

use super::event_log::EventLog;
use super::outbox::Inbox;
use super::response_stream::response_stream;
use super::service::Service;
use super::session::Session;
use crate::auth::Caller;
use crate::serve::admission::{HeldPermit, with_status_headers};
use crate::support::cpu::paced;
use crate::support::limits::millis;
use crate::support::memory::Queued;
use crate::support::net::reply;
use crate::wire::mcp::Revision;

/// How long a request may be silent before its client is given an id with which to resume it.
const PRIMING_DELAY: Duration = Duration::from_secs(1);

/// How long a stream can be resumed after its last event.
const RESUME_WINDOW: Duration = Duration::from_secs(5 * 60);

/// The HTTP status and the JSON of a response.
pub(super) type Responding = BoxFuture<'static, (StatusCode, String)>;

/// A request in a session.
pub(super) struct SessionRequest {
    pub(super) service: Arc<Service>,
    pub(super) session: Arc<Session>,
    pub(super) caller: Caller,
    /// Keeps the request counted as open for as long as it runs.
    pub(super) permit: HeldPermit,
}

/// A request that is still within its HTTP exchange. Dropping it lets the request go on alone.
struct Attached(Option<(SessionRequest, Responding)>);

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some((request, responding)) = self.0.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            request.detach(None, responding);
        }
    }
}

impl SessionRequest {
    /// Responds with plain JSON, or with an event stream if the request sends a message to `inbox`
    /// or takes a while.
    pub(super) async fn respond(
        self,
        responding: Responding,
        mut inbox: Option<Inbox>,
    ) -> Response {
        // Older clients fail on an event that has no message.
        let may_prime = inbox.is_some() && self.session.revision >= Revision::V2025_11_25;
        let mut attached = Attached(Some((self, responding)));
        let (_, responding) = attached.0.as_mut().expect("it was just made");

        let (first, done) = tokio::select! {
            biased;
            done = responding => (None, Some(done)),
            Some(first) = async { inbox.as_mut()?.recv().await } => (Some(first), None),
            () = async { tokio::time::sleep(PRIMING_DELAY).await }, if may_prime => (None, None),
        };
        let (request, mut responding) = attached.0.take().expect("nothing else takes it");

        let is_silent = first.is_none() && done.is_none();
        if let Some((status, body)) = done {
            if inbox.as_ref().is_none_or(Inbox::is_empty) {
                return with_status_headers(status, reply::json(status, body));
            }
            responding = std::future::ready((status, body)).boxed();
        }
        let max_events = request.service.admission.limits.stream_events;
        let log = request.session.event_logs.open(max_events);
        if let Some(first) = first {
            log.push(first);
        }
        let mut response = reply::event_stream(log.clone().connect(1));
        if is_silent {
            response = reply::primed(response, &log.id_of(0));
        }
        request.detach(inbox.map(|inbox| (log, inbox)), responding);
        response
    }

    /// Runs the rest of the request in a Tokio task. With a `stream`, its messages go to that log.
    fn detach(self, stream: Option<(Arc<EventLog>, Inbox)>, responding: Responding) {
        let service = self.service.clone();
        let revoked = service.admission.revocation_of(&self.caller);
        let running = service.detached.token();
        tokio::spawn(async move {
            let log = stream.as_ref().map(|(log, _)| log.clone());
            let working = async {
                let working = std::pin::pin!(self.work(stream, responding));
                paced(self.caller.account_name(), working).await;
            };
            tokio::select! {
                () = working => {}
                () = revoked => {}
                () = self.abandoned(log.as_deref()) => {}
            }
            drop((running, self.permit));
            let Some(log) = log else {
                return;
            };

            self.session.event_logs.end(&log);
            tokio::select! {
                () = tokio::time::sleep(RESUME_WINDOW) => {}
                () = log.evicted.cancelled() => {}
                () = self.session.ended.cancelled() => {}
                () = service.stopping.cancelled() => {}
            }
            self.session.event_logs.remove(&log);
        });
    }

    async fn work(&self, stream: Option<(Arc<EventLog>, Inbox)>, responding: Responding) {
        let Some((log, inbox)) = stream else {
            // The client has no id to come back with, so the response reaches nobody.
            return drop(responding.await);
        };
        let memory = self.service.toolkit.memory();
        let account = memory.account(self.caller.account_name());
        let messages = response_stream(inbox, responding.map(|(_, body)| Some(body)));
        let mut messages = std::pin::pin!(messages);
        while let Some(message) = messages.next().await {
            let reservation = account.clone().overdraw(message.capacity());
            log.push(Queued::new(message, Some(reservation)));
        }
    }

    /// Waits until nobody is going to read the response: the client is not connected, and its
    /// session has ended or it has stayed away for `questionTtlMs`.
    async fn abandoned(&self, log: Option<&EventLog>) {
        let patience = millis(self.service.admission.limits.question_ttl_ms);
        let given_up = || tokio::time::timeout(patience, self.session.ended.cancelled());
        let Some(log) = log else {
            return drop(given_up().await);
        };
        loop {
            log.until_connected_is(false).await;
            tokio::select! {
                _ = given_up() => return,
                () = log.until_connected_is(true) => {}
            }
        }
    }
}
