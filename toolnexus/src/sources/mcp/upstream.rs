//! The state of one server that outlives a connection, shared by its tools, prompts and resources.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::McpServer;
use super::connection::Connection;
use super::exchange::Exchange;
use super::fault::Fault;
use super::router::encode_response;
use crate::sources::timeout::within;
use crate::support::json::to_json;
use crate::support::jsonrpc::{INVALID_PARAMS, RpcError};
use crate::support::limits::millis;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::Settings;

/// How long a call waits for a server that is being restarted.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);

/// The number of our clients that subscribe to each resource, by URI.
pub(super) type SubscriberCounts = BTreeMap<String, usize>;

pub(super) enum Availability {
    Up(Arc<Connection>),
    Down(Fault),
}

impl Availability {
    fn is_usable(&self) -> bool {
        matches!(self, Self::Up(connection) if !connection.router.is_closed())
    }
}

pub(super) struct Upstream {
    pub(super) server: McpServer,
    pub(super) settings: Settings,
    availability: watch::Receiver<Availability>,
    /// The calls that wait for a person's answer, each with the timer that expires it.
    held_calls: Mutex<HashMap<String, (HeldCall, AbortOnDropHandle<()>)>>,
    /// Tracks the calls in flight, so that a server that is replaced can finish them.
    pub(super) calls: TaskTracker,
    /// Notified when a call finds no connection, so that the supervisor reconnects early.
    pub(super) connection_needed: Notify,
    /// Has one permit, if the server's calls must run one at a time.
    pub(super) serial_calls: Option<Arc<Semaphore>>,
    pub(super) subscribers: watch::Sender<SubscriberCounts>,
    #[cfg(feature = "oauth")]
    pub(super) login: Option<Arc<super::oauth::Login>>,
}

/// A call during which a legacy server has asked a question. It stays open until the reply.
pub(super) struct HeldCall {
    pub(super) exchange: Exchange,
    /// The JSON-RPC id of the server's request.
    pub(super) question_id: Value,
}

impl HeldCall {
    /// Replies to the server's question, and returns the call so that it can be followed further.
    pub(super) fn reply(self, result: Result<Value, RpcError>) -> Exchange {
        let response = encode_response(&self.question_id, result);
        self.exchange.connection.send_in_background(response);
        self.exchange
    }
}

impl Upstream {
    pub(super) fn new(
        server: McpServer,
        settings: Settings,
        availability: watch::Receiver<Availability>,
    ) -> Arc<Self> {
        Arc::new(Self {
            #[cfg(feature = "oauth")]
            login: super::oauth::Login::new(&server),
            serial_calls: server.serial.then(|| Arc::new(Semaphore::new(1))),
            server,
            settings,
            availability,
            held_calls: Mutex::default(),
            calls: TaskTracker::new(),
            connection_needed: Notify::new(),
            subscribers: watch::Sender::default(),
        })
    }

    /// Returns the current connection. If there is none, it first waits briefly for a reconnect.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        if !self.availability.borrow().is_usable() {
            self.connection_needed.notify_one();
            let _ = Box::pin(timeout(
                RECONNECT_WAIT.min(self.server.timeout),
                self.availability.clone().wait_for(Availability::is_usable),
            ))
            .await;
        }

        match &*self.availability.borrow() {
            Availability::Up(connection) => Ok(connection.clone()),
            Availability::Down(fault) => Err(fault.clone()),
        }
    }

    /// Sends a request on the current connection, and waits for its result within the timeout.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        within(self.server.timeout, async {
            self.connection().await?.request(method, params).await
        })
        .await
    }

    /// Whether there is room to hold another call.
    pub(super) fn can_hold(&self) -> bool {
        self.held_calls.lock().len() < self.settings.limits.running_tasks
    }

    /// Keeps a call open until [`Self::take_held`] takes it. If its question expires first, the
    /// server is sent `refusal`.
    pub(super) fn hold(
        self: &Arc<Self>,
        key: String,
        call: HeldCall,
        refusal: Result<Value, RpcError>,
    ) {
        let upstream = Arc::downgrade(self);
        let timer_key = key.clone();
        let ttl = millis(self.settings.limits.question_ttl_ms);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(ttl).await;
            let expired = upstream
                .upgrade()
                .and_then(|upstream| upstream.take_held(&timer_key));
            if let Some(call) = expired {
                call.reply(refusal);
            }
        });

        self.held_calls
            .lock()
            .insert(key, (call, AbortOnDropHandle::new(timer)));
    }

    /// Removes a held call, and stops its timer.
    pub(super) fn take_held(&self, key: &str) -> Option<HeldCall> {
        self.held_calls
            .lock()
            .remove(key)
            .map(|(call, _timer)| call)
    }

    /// Converts a fault to the error that the tool's caller sees, with secrets redacted.
    pub(super) fn error(&self, fault: Fault) -> ToolError {
        let kind = match &fault {
            Fault::Rpc(error) if error.code == INVALID_PARAMS => ErrorKind::InvalidArguments,
            Fault::Rpc(_) | Fault::Invalid(_) => ErrorKind::Failed,
            Fault::Timeout(_) => ErrorKind::Timeout,
            _ => ErrorKind::Unavailable,
        };
        let verb = match kind {
            ErrorKind::Timeout => "timed out",
            _ => "failed",
        };

        let McpServer { name, vars, .. } = &self.server;
        let message = format!("the MCP server `{name}` {verb}: {fault}");
        let error = ToolError::of(kind, vars.redact(&message));

        // The server's error is redacted as JSON, since its `data` may hold a secret too.
        if let Fault::Rpc(cause) = fault
            && let Ok(cause) = serde_json::from_str::<RpcError>(&vars.redact(&to_json(&cause)))
        {
            return error.caused_by(cause);
        }
        error
    }
}
