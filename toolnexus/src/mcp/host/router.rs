//! Hands each message from a server to the request it belongs to.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::Fault;
use crate::jsonrpc::{self, Message, RpcError};
use crate::mcp::wire::elicitation;
use crate::tool::Progress;

pub(super) type Reply = Result<Box<RawValue>, Fault>;

/// Something that happens to a request before its reply.
pub(super) enum Signal {
    Progress(Progress),
    /// A legacy server's elicitation, with its id.
    Question(Value, Value),
}

struct Waiter {
    reply: oneshot::Sender<Reply>,
    signals: mpsc::Sender<Signal>,
    is_call: bool,
}

pub(super) struct Router {
    waiters: Mutex<HashMap<u64, Waiter>>,
    /// Why the connection ended, once it has.
    closed: watch::Sender<Option<Fault>>,
    pub(super) tools_changed: Notify,
}

impl Router {
    pub(super) fn new() -> Self {
        Self { waiters: Mutex::default(), closed: watch::Sender::new(None), tools_changed: Notify::new() }
    }

    pub(super) fn expect(
        &self,
        id: u64,
        is_call: bool,
    ) -> Result<(oneshot::Receiver<Reply>, mpsc::Receiver<Signal>), Fault> {
        let ((reply, replied), (signals, signalled)) = (oneshot::channel(), mpsc::channel(256));
        let mut waiters = self.waiters.lock();
        if let Some(fault) = self.closed.borrow().clone() {
            return Err(fault);
        }
        waiters.insert(id, Waiter { reply, signals, is_call });
        Ok((replied, signalled))
    }

    /// Stops waiting for a reply. Returns whether it was still outstanding.
    pub(super) fn forget(&self, id: u64) -> bool {
        self.waiters.lock().remove(&id).is_some()
    }

    /// Takes no more requests. Those on an HTTP response of their own can still finish.
    pub(super) fn retire(&self, fault: Fault) {
        self.closed.send_if_modified(|closed| closed.is_none() && closed.replace(fault).is_none());
    }

    /// Ends the connection, and every request that waits on it.
    pub(super) fn close(&self, fault: Fault) {
        self.retire(fault.clone());
        for (_, waiter) in self.waiters.lock().drain() {
            let _ = waiter.reply.send(Err(fault.clone()));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.borrow().is_some()
    }

    pub(super) async fn closed(&self) -> Fault {
        let mut closed = self.closed.subscribe();
        let fault = closed.wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone());
        fault.expect("the router holds the sender, and the value is set")
    }

    /// Delivers a message, and gives the reply that the server must be sent at once, if any.
    ///
    /// `origin` is the request on whose own HTTP response the message came.
    pub(super) fn route(&self, message: Message, origin: Option<u64>) -> Option<String> {
        match message {
            Message::Response { id, result } => {
                let id = number(&id).or(origin)?;
                let _ = self.waiters.lock().remove(&id)?.reply.send(result.map_err(Fault::Rpc));
            }
            Message::Notification { method, params } => match method.as_str() {
                "notifications/progress" => self.progress(params.parse().ok()?),
                "notifications/tools/list_changed" => self.tools_changed.notify_one(),
                other => tracing::debug!("an MCP server's notification {} is not used", crate::text::quoted(other)),
            },
            Message::Request(request) => return self.answer(request, origin),
        }
        None
    }

    fn progress(&self, report: Report) {
        let progress = Progress {
            done: report.progress,
            total: report.total,
            message: report.message.unwrap_or_default(),
            of_task: false,
        };
        if let Some(waiter) = number(&report.progress_token)
            .and_then(|id| self.waiters.lock().get(&id).map(|waiter| waiter.signals.clone()))
        {
            let _ = waiter.try_send(Signal::Progress(progress));
        }
    }

    fn answer(&self, request: jsonrpc::Request, origin: Option<u64>) -> Option<String> {
        match request.method.as_str() {
            "ping" => Some(jsonrpc::success(&request.id, &json!({}))),
            elicitation::METHOD => {
                let waiters = self.waiters.lock();
                let mut calls =
                    waiters.iter().filter(|(id, waiter)| waiter.is_call && origin.is_none_or(|origin| origin == **id));
                // With several calls in flight nothing says whose question it is, and it must not
                // reach the wrong caller.
                let delivered = match (calls.next(), calls.next(), request.params.parse()) {
                    (Some((_, call)), None, Ok(params)) => {
                        call.signals.try_send(Signal::Question(request.id.clone(), params)).is_ok()
                    }
                    _ => false,
                };
                (!delivered).then(|| jsonrpc::success(&request.id, &json!({ "action": "decline" })))
            }
            other => Some(jsonrpc::failure(&request.id, &RpcError::method_not_found(other))),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    progress_token: Value,
    progress: f64,
    total: Option<f64>,
    message: Option<String>,
}

/// Some servers send our numeric ids back as strings.
fn number(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
