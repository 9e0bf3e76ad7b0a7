//! The stdio transport: one client, one message a line.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::session::Calls;
use super::{Client, Request, Service, Session};
use crate::auth::Caller;
use crate::jsonrpc::{self, INTERNAL_ERROR, Malformed, Message, RpcError};
use crate::limits::{exceeded, millis};
use crate::net::lines::{Line, Lines, write_lines};

/// Takes stdout for the protocol, and points the descriptor at stderr, so that a stray `println!`
/// in a tool becomes a log line instead of a corrupt message.
#[cfg(unix)]
pub(crate) fn claim_stdout() -> io::Result<impl AsyncWrite + Unpin> {
    use std::os::fd::AsFd as _;
    let protocol = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(tokio::fs::File::from_std(protocol.into()))
}

#[cfg(not(unix))]
pub(crate) fn claim_stdout() -> io::Result<impl AsyncWrite + Unpin> {
    Ok(tokio::io::stdout())
}

/// Serves until the input ends or the server stops, and then lets running calls finish.
pub(crate) async fn serve(
    service: Arc<Service>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (outbox, inbox) = mpsc::channel(service.toolkit.settings().limits.stream_events.max(1));
    let connection = Connection { service, outbox, session: None, calls: Calls::default(), running: JoinSet::new() };
    match tokio::try_join!(connection.read(input), write_lines(output, inbox)) {
        // That is how a client leaves.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map(drop),
    }
}

struct Connection {
    service: Arc<Service>,
    outbox: mpsc::Sender<String>,
    session: Option<Arc<Session>>,
    calls: Calls,
    running: JoinSet<()>,
}

impl Connection {
    async fn read(mut self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let service = self.service.clone();
        let limits = &service.toolkit.settings().limits;
        let mut lines = Lines::new(input, limits.request_bytes);
        while let Some(line) = service.stopping.run_until_cancelled(lines.next()).await.transpose()?.flatten() {
            while self.running.try_join_next().is_some() {}
            let handled = match line {
                Line::Whole(bytes) => {
                    Message::parse(&bytes, limits.json_depth).and_then(|message| self.receive(message))
                }
                Line::TooLong => Err(RpcError::invalid_request(exceeded(
                    "the request",
                    limits.request_bytes,
                    "bytes",
                    "requestBytes",
                ))
                .into()),
            };
            if let Some(reply) = handled.unwrap_or_else(|Malformed { id, error }| Some(jsonrpc::failure(&id, &error))) {
                let _ = self.outbox.send(reply).await;
            }
        }
        service.stopping.cancel();
        if let Some(session) = &self.session {
            session.ended.cancel();
        }
        let finishing = async { while self.running.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(millis(limits.shutdown_grace_ms), finishing).await;
        Ok(())
    }

    /// Acts on one message, and gives the reply if there is one at once.
    fn receive(&mut self, message: Message) -> Result<Option<String>, Malformed> {
        match (message, &self.session) {
            (Message::Request(request), _) => {
                let id = request.id.clone();
                return Request::read(request, None)
                    .and_then(|request| self.start(request))
                    .map_err(|error| Malformed { id, error });
            }
            (Message::Notification { method, params }, _) => self.calls.notified(&method, &params),
            (Message::Response { id, result }, Some(session)) => session.responded(&id, result),
            (Message::Response { .. }, None) => {}
        }
        Ok(None)
    }

    fn start(&mut self, request: Request) -> Result<Option<String>, RpcError> {
        if request.opens_session() {
            let (session, reply) = self.service.initialize(&request, Caller::default());
            if self.session.replace(session).is_none() {
                self.running.spawn(self.service.announce_changes(&self.outbox, json!({})));
            }
            return Ok(Some(reply));
        }
        let limit = self.service.toolkit.settings().limits.running_tasks;
        if self.running.len() > limit {
            return Err(RpcError::new(
                INTERNAL_ERROR,
                exceeded("the work in flight", limit, "requests", "runningTasks"),
            ));
        }
        let (service, outbox, cancellation) = (self.service.clone(), self.outbox.clone(), CancellationToken::new());
        let id: Value = request.id.clone();
        let cancellable = self.calls.enter(&id, &cancellation);
        let client = Client {
            caller: Caller::default(),
            session: self.session.clone(),
            outbox: Some(outbox.clone()),
            cancellation,
        };
        self.running.spawn(async move {
            let response = client.cancellation.run_until_cancelled(service.respond(request, &client)).await;
            drop(cancellable);
            // A cancelled request gets no response.
            if let Some(response) = response.filter(|_| !client.cancellation.is_cancelled()) {
                let _ = outbox.send(response.unwrap_or_else(|error| jsonrpc::failure(&id, &error))).await;
            }
        });
        Ok(None)
    }
}
