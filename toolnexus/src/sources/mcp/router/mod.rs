//! Keeps the requests of one connection that wait for their replies.

mod incoming;

use std::sync::OnceLock;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};

use super::fault::Fault;
use super::signals::{ServerQuestion, Signal, Signals};
use crate::support::jsonrpc::{self, RpcError};
use crate::support::memory::Queued;
use crate::support::raw_json::RawJson;
use crate::support::throttle::Throttle;
use crate::tool::ResourceUpdate;
use crate::toolkit::sole_client::Presence;

/// How many warnings about a server are logged in ten seconds.
const WARNINGS: u64 = 20;

/// Why a question reached nobody, and what to do about it.
pub(super) const UNROUTED: &str = "it does not say which call a question belongs to, and more \
    than one could be meant; set `\"serial\": true` for this server, with `\"perCaller\": true` if \
    callers should not wait for one another";

/// The result of a request as raw JSON, or the reason that there is none.
pub(super) type ServerResponse = Result<RawJson, Fault>;

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It runs a tool, prompt or resource. Only such a request gets logs and questions.
    Call,
    /// It stays open for notifications.
    Listen,
    Other,
}

/// A request that waits for its reply.
struct Waiter {
    reply: oneshot::Sender<ServerResponse>,
    signals: Signals,
    purpose: Purpose,
    task_id: Option<String>,
}

pub(super) struct Router {
    server_name: String,
    waiters: Mutex<HashMap<u64, Waiter>>,
    /// Why the connection ended, once it has.
    closed: watch::Sender<Option<Fault>>,
    /// When a call was last dropped before its reply.
    last_abandoned: Mutex<Option<Instant>>,
    /// How many calls have timed out since the server last answered anything.
    timeouts: watch::Sender<usize>,
    /// Limits the warnings that the server can cause.
    pub(super) warnings: Throttle,
    /// Notified when the server's lists should be read again.
    pub(super) lists_changed: Notify,
    /// Receives each update of a resource, and the id of the session if it is one caller's own.
    pub(super) resource_updates: OnceLock<(broadcast::Sender<ResourceUpdate>, Option<u64>)>,
    /// Receives the questions that belong to no call, if the program has a single client.
    pub(super) sole_client: OnceLock<(mpsc::Sender<ServerQuestion>, watch::Receiver<Presence>)>,
}

impl Router {
    pub(super) fn new(server_name: &str) -> Self {
        Self {
            server_name: server_name.to_owned(),
            waiters: Mutex::default(),
            closed: watch::Sender::new(None),
            last_abandoned: Mutex::default(),
            timeouts: watch::Sender::new(0),
            warnings: Throttle::new(
                WARNINGS,
                format!("warnings about the MCP server `{server_name}`"),
            ),
            lists_changed: Notify::new(),
            resource_updates: OnceLock::new(),
            sole_client: OnceLock::new(),
        }
    }

    /// Starts waiting for the reply to the request `id`. Fails if the connection has ended.
    pub(super) fn register(
        &self,
        id: u64,
        purpose: Purpose,
        task_id: Option<String>,
    ) -> Result<
        (
            oneshot::Receiver<ServerResponse>,
            mpsc::Receiver<Queued<Signal>>,
        ),
        Fault,
    > {
        let (reply, reply_receiver) = oneshot::channel();
        let (signals, signal_receiver) = Signals::new();
        let waiter = Waiter {
            reply,
            signals,
            purpose,
            task_id,
        };

        // The check is made under the lock, so that `close` cannot miss this waiter.
        let mut waiters = self.waiters.lock();
        if let Some(fault) = self.closed.borrow().clone() {
            return Err(fault);
        }
        waiters.insert(id, waiter);
        Ok((reply_receiver, signal_receiver))
    }

    /// Stops waiting for a reply. Returns whether the request was still pending.
    pub(super) fn unregister(&self, id: u64) -> bool {
        let Some(waiter) = self.waiters.lock().remove(&id) else {
            return false;
        };
        if waiter.purpose == Purpose::Call {
            *self.last_abandoned.lock() = Some(Instant::now());
        }
        true
    }

    /// Marks the connection as ended, unless it already is. Pending requests that have an HTTP
    /// response of their own can still finish.
    pub(super) fn refuse_new_requests(&self, fault: Fault) {
        self.closed.send_if_modified(|closed| {
            if closed.is_some() {
                return false;
            }
            *closed = Some(fault);
            true
        });
    }

    /// Ends the connection, and fails every pending request.
    pub(super) fn close(&self, fault: Fault) {
        self.refuse_new_requests(fault.clone());
        for (_, waiter) in self.waiters.lock().drain() {
            let _ = waiter.reply.send(Err(fault.clone()));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.borrow().is_some()
    }

    /// Waits until the connection has ended, and returns why.
    pub(super) async fn closed(&self) -> Fault {
        let mut closed = self.closed.subscribe();
        let fault = closed
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|fault| fault.clone());
        fault.expect("the router holds the sender, and the value is set")
    }

    /// Ends the request `id` with what the server has answered.
    pub(super) fn reply(&self, id: u64, response: ServerResponse) {
        self.note_answer();
        if let Some(waiter) = self.waiters.lock().remove(&id) {
            let _ = waiter.reply.send(response);
        }
    }

    fn note_answer(&self) {
        self.timeouts
            .send_if_modified(|count| std::mem::take(count) > 0);
    }

    pub(super) fn note_timeout(&self) {
        self.timeouts.send_modify(|count| *count += 1);
    }

    /// Watches how many calls have timed out since the server last answered anything.
    pub(super) fn timeouts(&self) -> watch::Receiver<usize> {
        self.timeouts.subscribe()
    }
}

/// Encodes our JSON-RPC response to the server's request `id`.
pub(super) fn encode_response(id: &Value, result: Result<Value, RpcError>) -> String {
    match result {
        Ok(result) => jsonrpc::success(id, &result),
        Err(error) => jsonrpc::failure(id, &error),
    }
}

/// Reads one of our numeric request ids, which some servers send back as strings.
pub(super) fn parse_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}
