//! What the tools, prompts and resources of one server share across its connections.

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
use crate::sources::timeout::within;
use crate::support::jsonrpc::{self, INVALID_PARAMS, RpcError};
use crate::support::limits::millis;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::Settings;

/// How long a call waits for a server that is being restarted.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);

pub(super) enum Availability {
    Up(Arc<Connection>),
    Down(Fault),
}

pub(super) struct Upstream {
    pub(super) server: McpServer,
    pub(super) settings: Settings,
    availability: watch::Receiver<Availability>,
    /// Legacy calls that stay open while a person thinks, each with the timer that gives up on it.
    held: Mutex<HashMap<String, (Held, AbortOnDropHandle<()>)>>,
    /// Counts the calls in flight, which a server that is replaced may finish.
    pub(super) calls: TaskTracker,
    /// Told when a call finds no connection.
    pub(super) wanted: Notify,
    /// The one permit of a server whose calls take turns.
    pub(super) turn: Option<Arc<Semaphore>>,
    /// How many clients follow each of its resources.
    pub(super) followed: watch::Sender<BTreeMap<String, usize>>,
    #[cfg(feature = "oauth")]
    pub(super) login: Option<Arc<super::oauth::Login>>,
}

/// A legacy call that has asked something.
pub(super) struct Held {
    pub(super) exchange: Exchange,
    /// The id of the server's request.
    pub(super) question_id: Value,
}

impl Held {
    pub(super) fn reply(self, result: Result<Value, RpcError>) -> Exchange {
        let id = &self.question_id;
        self.exchange.connection.send_soon(result.map_or_else(
            |error| jsonrpc::failure(id, &error),
            |result| jsonrpc::success(id, &result),
        ));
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
            turn: server.serial.then(|| Arc::new(Semaphore::new(1))),
            server,
            settings,
            availability,
            held: Mutex::default(),
            calls: TaskTracker::new(),
            wanted: Notify::new(),
            followed: watch::Sender::default(),
        })
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let is_up = |now: &Availability| matches!(now, Availability::Up(connection) if !connection.router.is_closed());
        if !is_up(&self.availability.borrow()) {
            self.wanted.notify_one();
            let _ = Box::pin(timeout(
                RECONNECT_WAIT.min(self.server.timeout),
                self.availability.clone().wait_for(is_up),
            ))
            .await;
        }
        match &*self.availability.borrow() {
            Availability::Up(connection) => Ok(connection.clone()),
            Availability::Down(fault) => Err(fault.clone()),
        }
    }

    /// A short request, on whichever connection is up.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        within(self.server.timeout, async {
            self.connection().await?.request(method, params).await
        })
        .await
    }

    pub(super) fn can_hold(&self) -> bool {
        self.held.lock().len() < self.settings.limits.running_tasks
    }

    /// Keeps a call open until it is released. If that takes too long, the server gets `refusal`.
    pub(super) fn hold(
        self: &Arc<Self>,
        key: String,
        held: Held,
        refusal: Result<Value, RpcError>,
    ) {
        let (upstream, expired, ttl) = (
            Arc::downgrade(self),
            key.clone(),
            millis(self.settings.limits.question_ttl_ms),
        );
        let timer = tokio::spawn(async move {
            tokio::time::sleep(ttl).await;
            if let Some(held) = upstream
                .upgrade()
                .and_then(|upstream| upstream.release(&expired))
            {
                held.reply(refusal);
            }
        });
        self.held
            .lock()
            .insert(key, (held, AbortOnDropHandle::new(timer)));
    }

    pub(super) fn release(&self, key: &str) -> Option<Held> {
        self.held.lock().remove(key).map(|(held, _)| held)
    }

    pub(super) fn error(&self, fault: Fault) -> ToolError {
        let kind = match &fault {
            Fault::Rpc(error) if error.code == INVALID_PARAMS => ErrorKind::InvalidArguments,
            Fault::Rpc(_) | Fault::Invalid(_) => ErrorKind::Failed,
            Fault::Timeout(_) => ErrorKind::Timeout,
            _ => ErrorKind::Unavailable,
        };
        let (what, vars) = (
            if kind == ErrorKind::Timeout {
                "timed out"
            } else {
                "failed"
            },
            &self.server.vars,
        );
        let error = ToolError::of(
            kind,
            vars.redact(&format!(
                "the MCP server `{}` {what}: {fault}",
                self.server.name
            )),
        );
        let Fault::Rpc(own) = fault else { return error };
        serde_json::from_str::<RpcError>(&vars.redact(&crate::support::json::to_json(&own)))
            .into_iter()
            .fold(error, ToolError::caused_by)
    }
}
