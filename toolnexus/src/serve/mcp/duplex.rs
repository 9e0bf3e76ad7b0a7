//! One client on a channel that stays open both ways, as stdio and the HTTP+SSE transport are.

use std::sync::Arc;

use futures_util::{Stream, StreamExt as _};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::batch::is_batch;
use super::client::Client;
use super::request::Request;
use super::service::Service;
use super::session::{Calls, Session};
use crate::auth::Caller;
use crate::support::jsonrpc::{self, INTERNAL_ERROR, Malformed, Message, RpcError};
use crate::support::limits::{exceeded, millis};

pub(super) struct Duplex {
    service: Arc<Service>,
    caller: Caller,
    outbox: mpsc::Sender<String>,
    session: Option<Arc<Session>>,
    calls: Calls,
    running: JoinSet<()>,
    /// Ends the subscriptions, which would otherwise outlast the input.
    hung_up: CancellationToken,
}

impl Duplex {
    pub(super) fn new(service: Arc<Service>, caller: Caller, outbox: mpsc::Sender<String>) -> Self {
        Self {
            service,
            caller,
            outbox,
            session: None,
            calls: Calls::default(),
            running: JoinSet::new(),
            hung_up: CancellationToken::new(),
        }
    }

    /// Serves until the messages end or the server stops, and then lets running calls finish.
    pub(super) async fn serve(mut self, messages: impl Stream<Item = Result<Vec<u8>, RpcError>>) {
        let mut messages =
            std::pin::pin!(messages.take_until(self.service.stopping.clone().cancelled_owned()));
        while let Some(message) = messages.next().await {
            while self.running.try_join_next().is_some() {}
            let handled = message
                .map_err(Malformed::from)
                .and_then(|bytes| self.receive(bytes));
            if let Some(reply) = handled
                .unwrap_or_else(|Malformed { id, error }| Some(jsonrpc::failure(&id, &error)))
            {
                let _ = self.outbox.send(reply).await;
            }
        }
        self.hung_up.cancel();
        self.session
            .iter()
            .for_each(|session| session.ended.cancel());
        let grace = millis(self.service.toolkit.settings().limits.shutdown_grace_ms);
        let _ = tokio::time::timeout(grace, async {
            while self.running.join_next().await.is_some() {}
        })
        .await;
    }

    /// Acts on one message, and gives the reply if there is one at once.
    fn receive(&mut self, bytes: Vec<u8>) -> Result<Option<String>, Malformed> {
        if is_batch(&bytes) {
            let (service, client, outbox) =
                (self.service.clone(), self.client()?, self.outbox.clone());
            self.running.spawn(async move {
                let responses = service.respond_to_batch(&bytes, &client).await;
                if let Some(reply) =
                    responses.unwrap_or_else(|error| Some(jsonrpc::failure(&().into(), &error)))
                {
                    let _ = outbox.send(reply).await;
                }
            });
            return Ok(None);
        }
        match Message::parse(&bytes, self.service.toolkit.settings().limits.json_depth)? {
            Message::Request(request) => {
                let id = request.id.clone();
                return Request::read(request, None)
                    .and_then(|request| self.start(request))
                    .map_err(|error| Malformed { id, error });
            }
            Message::Notification { method, params } => self.calls.notified(&method, &params),
            response => self
                .session
                .iter()
                .for_each(|session| session.hear(&response)),
        }
        Ok(None)
    }

    fn client(&self) -> Result<Client, RpcError> {
        let limit = self.service.toolkit.settings().limits.running_tasks;
        if self.running.len() > limit {
            return Err(RpcError::new(
                INTERNAL_ERROR,
                exceeded("the work in flight", limit, "requests", "runningTasks"),
            ));
        }
        Ok(Client {
            caller: self.caller.clone(),
            session: self.session.clone(),
            outbox: Some(self.outbox.clone()),
            ..Client::default()
        })
    }

    fn start(&mut self, request: Request) -> Result<Option<String>, RpcError> {
        if request.opens_session() {
            let (session, reply) = self.service.initialize(&request, self.caller.clone());
            self.running
                .spawn(self.service.announce_to_session(&self.outbox, &session));
            self.session
                .replace(session)
                .inspect(|earlier| earlier.ended.cancel());
            return Ok(Some(reply));
        }
        let (service, outbox, id, mut client) = (
            self.service.clone(),
            self.outbox.clone(),
            request.id.clone(),
            self.client()?,
        );
        if request.method == "subscriptions/listen" {
            client.cancellation = self.hung_up.child_token();
        }
        let cancellable = self.calls.enter(&id, &client.cancellation);
        self.running.spawn(async move {
            // A tool's call ends by itself when it is cancelled, once it has cleaned up.
            let stop = if request.method == "tools/call" {
                CancellationToken::new()
            } else {
                client.cancellation.clone()
            };
            let response = stop
                .run_until_cancelled(service.respond(request, &client))
                .await;
            drop(cancellable);
            // A cancelled request gets no response.
            if let Some(response) = response.filter(|_| !client.cancellation.is_cancelled()) {
                let _ = outbox
                    .send(response.unwrap_or_else(|error| jsonrpc::failure(&id, &error)))
                    .await;
            }
        });
        Ok(None)
    }
}
