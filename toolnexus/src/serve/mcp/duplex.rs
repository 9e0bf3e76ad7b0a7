//! Serves one client over a connection that stays open in both directions, as on stdio and the
//! HTTP+SSE transport.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt as _};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::batch::is_batch;
use super::client::Client;
use super::outbox::Outbox;
use super::request::Request;
use super::service::Service;
use super::session::{Calls, Home, Session};
use super::sole_client::SoleClientLink;
use crate::auth::Caller;
use crate::support::cpu::paced;
use crate::support::jsonrpc::{self, INTERNAL_ERROR, Malformed, Message, Outline, RpcError};
use crate::support::limits::{exceeded, millis};
use crate::support::memory::{self, BASE_BYTES, Queued};
use crate::support::surrogates;
use crate::tasks::runtime::Refusal;

/// How long the calls that outlast the grace period get to tell the client so.
const FINAL_RESPONSE_TIMEOUT: Duration = Duration::from_millis(200);

/// The state of one connection. Each request runs in a Tokio task of its own.
pub(super) struct Duplex {
    service: Arc<Service>,
    caller: Caller,
    /// Carries every message to the client.
    outbox: Outbox,
    /// The session from the client's latest `initialize`, if it has sent one.
    session: Option<Arc<Session>>,
    calls: Calls,
    running: JoinSet<()>,
    /// Cancelled when the input ends, to stop the subscriptions that would otherwise outlive it.
    disconnected: CancellationToken,
    /// Set if this connection is the only one that the program has.
    pub(super) sole_client: Option<SoleClientLink>,
}

impl Duplex {
    pub(super) fn new(service: Arc<Service>, caller: Caller, outbox: Outbox) -> Self {
        // The grace period of a connection also begins when its input ends.
        let service = service.with_own_cut_off();
        Self {
            service,
            caller,
            outbox,
            session: None,
            calls: Calls::default(),
            running: JoinSet::new(),
            disconnected: CancellationToken::new(),
            sole_client: None,
        }
    }

    /// Serves until the messages end or the server stops, and then gives running calls the shutdown
    /// grace period to finish. Those that do not get an error result.
    pub(super) async fn serve(
        mut self,
        messages: impl Stream<Item = Result<Queued<Vec<u8>>, Malformed>>,
    ) {
        let stopping = self.service.stopping.clone().cancelled_owned();
        let mut messages = std::pin::pin!(messages.take_until(stopping));
        while let Some(message) = messages.next().await {
            // Finished requests are removed, so that they do not count against the limit.
            while self.running.try_join_next().is_some() {}

            let handled = match message {
                Ok(message) => {
                    let memory = self.service.toolkit.memory().clone();
                    let caller = self.caller.account_name();
                    let bytes = message.into_item();
                    memory.scope(caller, async { self.receive(bytes) }).await
                }
                Err(malformed) => Err(malformed),
            };
            let reply = match handled {
                Ok(Some(reply)) => reply,
                Ok(None) => continue,
                Err(Malformed { id, error }) => jsonrpc::failure(&id, &error),
            };
            let _ = self.outbox.send(reply).await;
        }

        self.disconnected.cancel();
        self.sole_client = None;
        if let Some(session) = &self.session {
            session.ended.cancel();
        }
        let grace = millis(self.service.toolkit.settings().limits.shutdown_grace_ms);
        for time in [grace, FINAL_RESPONSE_TIMEOUT] {
            let all_finished = async { while self.running.join_next().await.is_some() {} };
            let _ = tokio::time::timeout(time, all_finished).await;
            self.service.cut_off.cancel();
        }
    }

    /// Handles one message. Returns the reply only if it is ready at once, since a spawned request
    /// sends its own.
    fn receive(&mut self, mut bytes: Vec<u8>) -> Result<Option<String>, Malformed> {
        surrogates::repair(&mut bytes);
        let room = memory::measure(&bytes)
            .and_then(|footprint| memory::hold(BASE_BYTES + footprint.as_request()));
        if let Err(refusal) = room {
            // The id of a response is one of ours, and would be taken for that of a request.
            let outline = Outline::of(&bytes);
            return Err(Malformed {
                id: outline.method.map(|_| outline.id()).unwrap_or_default(),
                error: Refusal::from(refusal).into(),
            });
        }

        if is_batch(&bytes) {
            self.spawn_batch(bytes)?;
            return Ok(None);
        }

        match Message::parse(&bytes, self.service.toolkit.settings().limits.json_depth)? {
            Message::Request(request) => {
                let id = request.id.clone();
                self.receive_request(request)
                    .map_err(|error| Malformed { id, error })
            }
            Message::Notification { method, params } => {
                self.calls.receive_notification(&method, &params);
                self.update_sole_client(&method);
                Ok(None)
            }
            response => {
                if let Some(session) = &self.session {
                    session.receive(&response);
                }
                Ok(None)
            }
        }
    }

    /// Acts on a notification that concerns the upstream servers, if this is their only client.
    fn update_sole_client(&self, method: &str) {
        let (Some(link), Some(session)) = (&self.sole_client, &self.session) else {
            return;
        };
        match method {
            "notifications/initialized" => link.arrive(session, &self.outbox),
            "notifications/roots/list_changed" => link.client.roots_changed.send_replace(()),
            _ => {}
        }
    }

    fn receive_request(&mut self, request: jsonrpc::Request) -> Result<Option<String>, RpcError> {
        let request = Request::from_untyped(request)?;
        if request.opens_session() {
            return Ok(Some(self.open_session(&request)));
        }
        if let Some(link) = &self.sole_client
            && request.is_modern
            && request.method != "server/discover"
        {
            link.note_modern_request();
        }
        self.spawn_request(request)?;
        Ok(None)
    }

    /// Describes the client for one more request, or fails if too many are in flight.
    fn admit_request(&self) -> Result<Client, RpcError> {
        let limit = self.service.toolkit.settings().limits.running_tasks;
        if self.running.len() > limit {
            return Err(RpcError::new(
                INTERNAL_ERROR,
                exceeded("the work in flight", limit, "requests", "runningTasks"),
            ));
        }
        Ok(Client {
            // A reload may have changed the roles since the connection was opened.
            caller: self.service.admission.with_roles(self.caller.clone()),
            session: self.session.clone(),
            outbox: Some(self.outbox.clone()),
            ..Client::default()
        })
    }

    /// Opens a session in place of any earlier one, and returns the response to `initialize`.
    fn open_session(&mut self, request: &Request) -> String {
        let memory = self.service.toolkit.memory();
        let reservation = memory.account(self.caller.account_name()).empty();
        let home = Home::Connection(reservation.into());
        let (session, reply) = self.service.initialize(request, self.caller.clone(), home);
        self.running
            .spawn(self.service.notify_session(&self.outbox, &session));
        if let Some(earlier) = self.session.replace(session) {
            earlier.ended.cancel();
        }
        reply
    }

    /// Runs `work` in a Tokio task, with the memory that its message holds.
    fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let caller = self.caller.account_name();
        let mut work = Box::pin(memory::carry(work));
        self.running
            .spawn(async move { paced(caller, work.as_mut()).await });
    }

    fn spawn_batch(&mut self, bytes: Vec<u8>) -> Result<(), RpcError> {
        let client = self.admit_request()?;
        let service = self.service.clone();
        let outbox = self.outbox.clone();
        self.spawn(async move {
            let reply = match service.respond_to_batch(&bytes, &client).await {
                Ok(Some(responses)) => responses,
                Ok(None) => return,
                Err(error) => jsonrpc::failure(&Value::Null, &error),
            };
            let _ = outbox.send(reply).await;
        });
        Ok(())
    }

    fn spawn_request(&mut self, request: Request) -> Result<(), RpcError> {
        let mut client = self.admit_request()?;
        if request.method == "subscriptions/listen" {
            client.cancellation = self.disconnected.child_token();
        }
        let service = self.service.clone();
        let outbox = self.outbox.clone();
        let id = request.id.clone();
        let registration = self.calls.register(&id, &client.cancellation);

        self.spawn(async move {
            // A cancelled tool call ends by itself once it has cleaned up, so it gets a token that
            // is never cancelled. Any other request is simply dropped.
            let abort = if request.method == "tools/call" {
                CancellationToken::new()
            } else {
                client.cancellation.clone()
            };
            let response = abort
                .run_until_cancelled(service.respond(request, &client))
                .await;
            drop(registration);

            // A cancelled request gets no response.
            if let Some(response) = response
                && !client.cancellation.is_cancelled()
            {
                let reply = response.unwrap_or_else(|error| jsonrpc::failure(&id, &error));
                let _ = outbox.send(reply).await;
            }
        });
        Ok(())
    }
}
