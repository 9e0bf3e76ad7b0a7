//! One request in flight. Dropping it cancels the request.

use std::sync::Arc;

use futures_util::StreamExt as _;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::connection::{Channel, Connection};
use super::event_stream::Messages;
use super::fault::Fault;
use super::router::{Purpose, ServerResponse};
use super::signals::Signal;
use crate::support::jsonrpc;
use crate::support::memory::{self, Queued};
use crate::support::raw_json::RawJson;

pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    id: u64,
    /// Whether the server is sent a cancellation if this is dropped before the reply.
    pub(super) is_cancellable: bool,
    reply: oneshot::Receiver<ServerResponse>,
    signals: mpsc::Receiver<Queued<Signal>>,
    /// The request's own HTTP response, on streamable HTTP.
    pub(super) http_response: Option<Messages>,
    /// The id of the legacy task whose result this request waits for.
    pub(super) task_id: Option<String>,
    /// Keeps the next call to a serial server waiting until this one ends.
    pub(super) serial_permit: Option<OwnedSemaphorePermit>,
}

/// The next thing that happens to a request.
pub(super) enum Step {
    Signal(Signal),
    /// The request's result, as raw JSON.
    Done(RawJson),
}

impl Exchange {
    /// Registers the request `id` with the router. This comes before sending, so that no reply is
    /// missed.
    pub(super) fn register(
        connection: Arc<Connection>,
        id: u64,
        purpose: Purpose,
        task_id: Option<String>,
    ) -> Result<Self, Fault> {
        let (reply, signals) = connection.router.register(id, purpose, task_id.clone())?;
        Ok(Self {
            connection,
            id,
            is_cancellable: false,
            reply,
            signals,
            http_response: None,
            task_id,
            serial_permit: None,
        })
    }

    pub(super) fn with_serial_permit(mut self, permit: Option<OwnedSemaphorePermit>) -> Self {
        self.serial_permit = permit;
        self
    }

    /// Waits for the next signal or the result. It must not be called again after `Done` or an
    /// error.
    pub(super) async fn next(&mut self) -> Result<Step, Fault> {
        loop {
            let next_http_message = async {
                match &mut self.http_response {
                    Some(messages) => messages.next().await,
                    None => std::future::pending().await,
                }
            };

            // Signals come first, so that those sent before the reply are not lost.
            tokio::select! {
                biased;
                Some(signal) = self.signals.recv() => return Ok(Step::Signal(signal.item)),
                reply = &mut self.reply => {
                    let closed = |_| Fault::Closed("the connection closed".into());
                    let result = reply.map_err(closed)??;
                    // Whoever has read it no longer counts it.
                    memory::hold_response(result.len())?;
                    return Ok(Step::Done(result));
                }
                message = next_http_message => {
                    let Some(message) = message else {
                        let cause = "its response ended without a JSON-RPC result";
                        return Err(Fault::Interrupted(cause.into()));
                    };
                    self.connection.receive(message?, Some(self.id));
                    if self.reply.is_empty() {
                        memory::release_all();
                    }
                }
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let connection = &self.connection;
        let was_pending = connection.router.unregister(self.id);
        if !was_pending || !self.is_cancellable || connection.router.is_closed() {
            return;
        }

        // Over modern HTTP, closing the response is the cancellation.
        let disconnect_cancels =
            connection.is_modern() && matches!(connection.channel, Channel::Http(_));
        if let Some(task_id) = &self.task_id {
            connection.send_in_background(jsonrpc::request(
                &format!("cancel-{}", self.id).into(),
                "tasks/cancel",
                &json!({ "taskId": task_id }),
            ));
        } else if !disconnect_cancels {
            connection.send_in_background(jsonrpc::notification(
                "notifications/cancelled",
                &json!({ "requestId": self.id }),
            ));
        }
    }
}
