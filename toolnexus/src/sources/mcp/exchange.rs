//! One request in flight. Dropping it cancels the request.

use std::sync::Arc;

use futures_util::StreamExt as _;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::connection::{Connection, Wire};
use super::fault::Fault;
use super::http::Messages;
use super::router::{ServerResponse, Signal};
use crate::support::jsonrpc;

pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    id: u64,
    /// The server is told if it is dropped.
    pub(super) is_cancellable: bool,
    reply: oneshot::Receiver<ServerResponse>,
    signals: mpsc::Receiver<Signal>,
    /// The request's own HTTP response.
    body: Option<Messages>,
    /// The legacy task whose result it waits for.
    pub(super) task: Option<String>,
    /// Keeps the next call of a serial server waiting.
    pub(super) turn: Option<OwnedSemaphorePermit>,
}

pub(super) enum Step {
    Signal(Signal),
    Done(Box<str>),
}

impl Exchange {
    pub(super) fn expect(
        connection: Arc<Connection>,
        id: u64,
        is_call: bool,
        task: Option<String>,
    ) -> Result<Self, Fault> {
        let (reply, signals) = connection.router.expect(id, is_call, task.clone())?;
        Ok(Self {
            connection,
            id,
            is_cancellable: false,
            reply,
            signals,
            body: None,
            task,
            turn: None,
        })
    }

    pub(super) fn keeping(mut self, turn: Option<OwnedSemaphorePermit>) -> Self {
        self.turn = turn;
        self
    }

    pub(super) fn read(&mut self, body: Option<Messages>) {
        self.body = body;
    }

    /// What happens next. It must not be called again after `Done` or an error.
    pub(super) async fn next(&mut self) -> Result<Step, Fault> {
        loop {
            let body = async {
                match &mut self.body {
                    Some(body) => body.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(signal) = self.signals.recv() => return Ok(Step::Signal(signal)),
                reply = &mut self.reply => return reply.unwrap_or_else(|_| Err(Fault::Closed("the connection closed".into()))).map(Step::Done),
                message = body => {
                    let message = message.ok_or_else(|| Fault::Invalid("its response ended without a JSON-RPC result".into()))??;
                    self.connection.receive(&message, Some(self.id));
                }
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let connection = &self.connection;
        // Over modern HTTP, closing the response is the cancellation.
        let hanging_up_tells = connection.is_modern() && matches!(connection.wire, Wire::Http(_));
        if !connection.router.forget(self.id)
            || !self.is_cancellable
            || connection.router.is_closed()
        {
            return;
        }
        if let Some(task) = &self.task {
            connection.send_soon(jsonrpc::request(
                &format!("cancel-{}", self.id).into(),
                "tasks/cancel",
                &json!({ "taskId": task }),
            ));
        } else if !hanging_up_tells {
            connection.send_soon(jsonrpc::notification(
                "notifications/cancelled",
                &json!({ "requestId": self.id }),
            ));
        }
    }
}
