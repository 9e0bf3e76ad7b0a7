//! Hands each message from a server to the request it belongs to.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};

use super::fault::Fault;
use crate::support::jsonrpc::{self, Message, RpcError};
use crate::tool::{Progress, Request};
use crate::wire::mcp::questions;

pub(super) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
const AFTERMATH: Duration = Duration::from_secs(2);

pub(super) type ServerResponse = Result<Box<str>, Fault>;

/// Something that happens to a request before its reply. Boxed, since each request has room for 32.
pub(super) enum Signal {
    Progress(Box<Progress>),
    /// The parameters of a log message.
    Log(Box<Value>),
    /// What a legacy server asks, with the id of its request.
    Question(Box<(Value, Request)>),
}

struct Waiter {
    reply: oneshot::Sender<ServerResponse>,
    signals: mpsc::Sender<Signal>,
    is_call: bool,
    task: Option<String>,
}

pub(super) struct Router {
    waiters: Mutex<HashMap<u64, Waiter>>,
    /// Why the connection ended, once it has.
    closed: watch::Sender<Option<Fault>>,
    /// When a call was last given up on. For a moment, its server may still speak of it.
    abandoned: Mutex<Option<Instant>>,
    pub(super) lists_changed: Notify,
    pub(super) updates: OnceLock<broadcast::Sender<Arc<str>>>,
}

impl Router {
    pub(super) fn new() -> Self {
        Self {
            waiters: Mutex::default(),
            closed: watch::Sender::new(None),
            abandoned: Mutex::default(),
            lists_changed: Notify::new(),
            updates: OnceLock::new(),
        }
    }

    pub(super) fn expect(
        &self,
        id: u64,
        is_call: bool,
        task: Option<String>,
    ) -> Result<(oneshot::Receiver<ServerResponse>, mpsc::Receiver<Signal>), Fault> {
        let ((reply, replied), (signals, signalled)) = (oneshot::channel(), mpsc::channel(256));
        let mut waiters = self.waiters.lock();
        if let Some(fault) = self.closed.borrow().clone() {
            return Err(fault);
        }
        waiters.insert(
            id,
            Waiter {
                reply,
                signals,
                is_call,
                task,
            },
        );
        Ok((replied, signalled))
    }

    /// Stops waiting for a reply. Returns whether it was still outstanding.
    pub(super) fn forget(&self, id: u64) -> bool {
        let outstanding = self.waiters.lock().remove(&id);
        if outstanding.as_ref().is_some_and(|waiter| waiter.is_call) {
            *self.abandoned.lock() = Some(Instant::now());
        }
        outstanding.is_some()
    }

    /// Takes no more requests. Those on an HTTP response of their own can still finish.
    pub(super) fn retire(&self, fault: Fault) {
        self.closed
            .send_if_modified(|closed| closed.is_none() && closed.replace(fault).is_none());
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
        let fault = closed
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|fault| fault.clone());
        fault.expect("the router holds the sender, and the value is set")
    }

    /// Delivers a message, and gives the reply that the server must be sent at once, if any.
    ///
    /// `origin` is the request on whose own HTTP response the message came.
    pub(super) fn route(&self, message: Message, origin: Option<u64>) -> Option<String> {
        match message {
            Message::Response { id, result } => {
                let id = number(&id).or(origin)?;
                let _ = self
                    .waiters
                    .lock()
                    .remove(&id)?
                    .reply
                    .send(result.map_err(Fault::Rpc));
            }
            Message::Notification { method, params } => match method.as_str() {
                "notifications/progress" => self.progress(params.parse().ok()?),
                "notifications/message" => self.log(params.parse().ok()?, origin),
                "notifications/resources/updated" => drop(
                    self.updates
                        .get()?
                        .send(params.parse::<Value>().ok()?["uri"].as_str()?.into()),
                ),
                other if other.ends_with("/list_changed") => self.lists_changed.notify_one(),
                other => {
                    tracing::debug!(
                        "an MCP server's notification {} is not used",
                        crate::support::messages::quoted(other)
                    )
                }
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
            is_from_mcp_task: false,
        };
        if let Some(waiter) = number(&report.progress_token).and_then(|id| {
            self.waiters
                .lock()
                .get(&id)
                .map(|waiter| waiter.signals.clone())
        }) {
            let _ = waiter.try_send(Signal::Progress(progress.into()));
        }
    }

    /// The call that a message is about, if only one can be meant. It must not reach the wrong
    /// caller.
    fn call_of(&self, params: &Value, origin: Option<u64>) -> Option<mpsc::Sender<Signal>> {
        let (waiters, task) = (
            self.waiters.lock(),
            params["_meta"][RELATED_TASK]["taskId"].as_str(),
        );
        if let Some(waiter) = origin.map(|id| waiters.get(&id)).or_else(|| {
            task.map(|_| {
                waiters
                    .values()
                    .find(|waiter| waiter.task.as_deref() == task)
            })
        }) {
            return waiter
                .filter(|waiter| waiter.is_call)
                .map(|waiter| waiter.signals.clone());
        }
        let mut calls = waiters.values().filter(|waiter| waiter.is_call);
        let is_quiet = self
            .abandoned
            .lock()
            .is_none_or(|at| at.elapsed() > AFTERMATH);
        calls
            .next()
            .filter(|_| is_quiet && calls.next().is_none())
            .map(|only| only.signals.clone())
    }

    fn log(&self, params: Value, origin: Option<u64>) {
        if let Some(call) = self.call_of(&params, origin) {
            let _ = call.try_send(Signal::Log(params.into()));
        }
    }

    fn answer(&self, request: jsonrpc::Request, origin: Option<u64>) -> Option<String> {
        let (id, params) = (&request.id, request.params.parse().unwrap_or_default());
        let result = match questions::to_request(&request.method, &params) {
            None if request.method == "ping" => Ok(json!({})),
            None => Err(RpcError::method_not_found(&request.method)),
            Some(question) => {
                let refusal = questions::refusal(&question, None);
                if self.call_of(&params, origin).is_some_and(|call| {
                    call.try_send(Signal::Question((id.clone(), question).into()))
                        .is_ok()
                }) {
                    return None;
                }
                refusal
            }
        };
        Some(result.map_or_else(
            |error| jsonrpc::failure(id, &error),
            |result| jsonrpc::success(id, &result),
        ))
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
