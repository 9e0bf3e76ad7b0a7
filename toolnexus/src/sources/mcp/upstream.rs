//! The state of one session with a server that outlives a connection. A server has one for all
//! callers, or one for each.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::McpServer;
use super::connection::Connection;
use super::exchange::Exchange;
use super::fault::Fault;
use super::freshness::Freshness;
use super::links::Links;
#[cfg(feature = "oauth")]
use super::oauth::Authorizer;
use super::router::encode_response;
use crate::auth::Caller;
use crate::sources::timeout::within;
use crate::support::budget::{Budget, Exhausted, Reservation, Resource};
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::support::memory::Memory;
use crate::toolkit::lock::LockCheck;
use crate::toolkit::sole_client::{Presence, SoleClient};
use crate::toolkit::{Expiring, Settings};
use crate::wire::mcp::questions;

/// How long a call waits for a server that is being restarted.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);

/// The number of our clients that subscribe to each resource, by URI.
pub(super) type SubscriberCounts = BTreeMap<String, usize>;

pub(super) enum Availability {
    Up(Arc<Connection>),
    /// There is no connection, and the next call that needs one has it opened.
    Idle,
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
    pub(super) memory: Memory,
    /// Set if this is the session of one caller.
    pub(super) owner: Option<Owner>,
    availability: watch::Receiver<Availability>,
    /// The calls that wait for a person's answer, each with the timer that expires it.
    held_calls: Mutex<HashMap<String, (HeldCall, AbortOnDropHandle<()>)>>,
    /// How many calls may be held, of which each caller has a share.
    open_questions: Arc<Budget>,
    /// Tracks the calls in flight, so that a server that is replaced can finish them.
    pub(super) calls: TaskTracker,
    /// Until when the session is in use though no call runs in it, by the id of the reason.
    pub(super) holds: Mutex<HashMap<String, Instant>>,
    /// When a shared session that stops when idle was last used, if it ever was.
    pub(super) last_used: Mutex<Option<Instant>>,
    /// Notified when a call finds no connection, so that the supervisor reconnects early.
    pub(super) connection_needed: Notify,
    /// Has one permit, if the server's calls must run one at a time.
    pub(super) serial_calls: Option<Arc<Semaphore>>,
    pub(super) subscribers: watch::Sender<SubscriberCounts>,
    pub(super) freshness: Freshness,
    pub(super) links: Arc<Links>,
    pub(super) lock: LockCheck,
    pub(super) sole_client: Arc<SoleClient>,
    #[cfg(feature = "oauth")]
    pub(super) authorizer: Option<Arc<Authorizer>>,
}

/// What every session with one server is made from.
#[derive(Clone)]
pub(super) struct Blueprint {
    pub(super) server: McpServer,
    pub(super) settings: Settings,
    pub(super) memory: Memory,
    pub(super) links: Arc<Links>,
    pub(super) lock: LockCheck,
    pub(super) sole_client: Arc<SoleClient>,
    #[cfg(feature = "oauth")]
    pub(super) login_hosts: Arc<crate::toolkit::LoginHosts>,
}

/// The one caller whose session this is.
pub(super) struct Owner {
    /// Differs between any two sessions in this process.
    pub(super) session_id: u64,
    /// Whose login the session has: the caller's name, or else the hash of their headers.
    #[cfg_attr(not(feature = "oauth"), expect(dead_code, reason = "nobody logs in"))]
    pub(super) account: Option<String>,
    /// The headers from their latest request, for the requests that are part of no call.
    pub(super) headers: Arc<Mutex<HeaderMap>>,
}

/// A call during which a legacy server has asked a question. It stays open until the reply.
pub(super) struct HeldCall {
    pub(super) exchange: Exchange,
    /// The JSON-RPC id of the server's request.
    pub(super) question_id: Value,
    /// The call's place among the open questions, once it is held.
    pub(super) place: Option<Reservation>,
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
    /// Returns a session with no connection, and the sender through which it is given one.
    pub(super) fn new(
        blueprint: Blueprint,
        owner: Option<Owner>,
    ) -> (Arc<Self>, watch::Sender<Availability>) {
        let (sender, availability) = watch::channel(Availability::Idle);
        let limits = &blueprint.settings.limits;
        let questions = Resource {
            what: "the number of its open questions",
            unit: "questions",
            setting: "runningTasks",
            value: limits.running_tasks,
        };
        let upstream = Self {
            open_questions: Budget::new(limits.running_tasks, limits.caller_share, questions),
            memory: blueprint.memory,
            #[cfg(feature = "oauth")]
            authorizer: Authorizer::new(
                &blueprint.server,
                owner.as_ref().and_then(|owner| owner.account.clone()),
                blueprint.login_hosts,
            ),
            serial_calls: blueprint.server.serial.then(|| Arc::new(Semaphore::new(1))),
            server: blueprint.server,
            settings: blueprint.settings,
            owner,
            availability,
            held_calls: Mutex::default(),
            calls: TaskTracker::new(),
            holds: Mutex::default(),
            last_used: Mutex::default(),
            connection_needed: Notify::new(),
            subscribers: watch::Sender::default(),
            freshness: Freshness::default(),
            links: blueprint.links,
            lock: blueprint.lock,
            sole_client: blueprint.sole_client,
        };
        (Arc::new(upstream), sender)
    }

    /// Returns the current connection. If there is none, it first waits for one: briefly, or in a
    /// session that starts on demand until one attempt to connect has ended.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        if !self.availability.borrow().is_usable() {
            Box::pin(self.wait_for_connection()).await;
        }

        match &*self.availability.borrow() {
            Availability::Up(connection) => Ok(connection.clone()),
            Availability::Idle => Err(Fault::Closed("it is starting".into())),
            Availability::Down(fault) => Err(fault.clone()),
        }
    }

    async fn wait_for_connection(&self) {
        let mut availability = self.availability.clone();
        if availability.borrow_and_update().is_usable() {
            return;
        }
        self.connection_needed.notify_one();

        if !self.starts_on_demand() {
            let limit = RECONNECT_WAIT.min(self.server.timeout);
            let _ = timeout(limit, availability.wait_for(Availability::is_usable)).await;
            return;
        }
        while availability.changed().await.is_ok() {
            if !matches!(*availability.borrow_and_update(), Availability::Idle) {
                return;
            }
        }
    }

    /// The way in which a person logs in to this session, if one can.
    #[cfg(feature = "oauth")]
    pub(super) fn login(&self) -> Option<&Arc<super::oauth::Login>> {
        self.authorizer.as_ref()?.login()
    }

    /// Waits until someone has logged in, so that a connection that was refused may now be made.
    pub(super) async fn logged_in(&self) {
        #[cfg(feature = "oauth")]
        if let Some(login) = self.login() {
            return login.succeeded.notified().await;
        }
        std::future::pending().await
    }

    pub(super) fn has_held_calls(&self) -> bool {
        !self.held_calls.lock().is_empty()
    }

    /// Whether the server has refused a request, and may accept one with the headers of a caller.
    pub(super) fn wants_caller_headers(&self, fault: &Fault) -> bool {
        // A server that says where to log in wants a login.
        #[cfg(feature = "oauth")]
        if self
            .login()
            .is_some_and(|login| login.challenge.lock().is_some())
        {
            return false;
        }
        !self.server.forwarded_headers.is_empty() && self.server.is_remote() && fault.is_refusal()
    }

    pub(super) fn has_no_caller_headers(&self) -> bool {
        self.owner
            .as_ref()
            .is_none_or(|owner| owner.headers.lock().is_empty())
    }

    /// Sends a request with a caller's `headers` on the current connection, and waits for its
    /// result within the timeout.
    pub(super) async fn request(
        &self,
        method: &str,
        params: Value,
        headers: HeaderMap,
    ) -> Result<Value, Fault> {
        within(self.server.timeout, async {
            let connection = self.connection().await?;
            connection.request_with(method, params, headers).await
        })
        .await
    }

    /// Reserves a place to hold one more call of `caller`.
    pub(super) fn place_for(&self, caller: &Caller) -> Result<Reservation, Exhausted> {
        self.open_questions
            .account(caller.account_name())
            .try_reserve(1)
    }

    /// Whether the program is served on stdio, to a client that may be asked at any time.
    pub(super) fn has_sole_client(&self) -> bool {
        !matches!(*self.sole_client.presence.borrow(), Presence::None)
    }

    /// Notes that a call has timed out on the current connection.
    pub(super) fn note_timeout(&self) {
        if let Availability::Up(connection) = &*self.availability.borrow() {
            connection.router.note_timeout();
        }
    }

    /// Keeps a call open until [`Self::take_held`] takes it. If its question expires first, the
    /// server is told so.
    pub(super) fn hold(self: &Arc<Self>, key: String, call: HeldCall) {
        let upstream = Arc::downgrade(self);
        let timer_key = key.clone();
        let ttl = millis(self.settings.limits.question_ttl_ms);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(ttl).await;
            let expired = upstream
                .upgrade()
                .and_then(|upstream| upstream.take_held(&timer_key));
            if let Some(call) = expired {
                call.reply(Err(questions::unanswered("nobody answered in time")));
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
}

#[async_trait]
impl Expiring for Upstream {
    async fn refresh(&self) {
        let connection = match &*self.availability.borrow() {
            Availability::Up(connection) if !connection.router.is_closed() => connection.clone(),
            _ => return,
        };
        let router = &connection.router;
        tokio::select! {
            () = self.freshness.refresh(|| router.lists_changed.notify_one()) => {}
            _ = router.closed() => {}
        }
    }
}
