//! Opens one session's connection, and serves it until it ends.
//!
//! Only the task that owns a connector opens and closes connections. A call just reads the current
//! [`Availability`], so any number of failing calls cause one reconnect, and a tool outlives the
//! connection on which it was listed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use reqwest::StatusCode;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use super::connect::{ConnectMode, OpenTransport};
use super::connection::Connection;
use super::fault::Fault;
use super::freshness::poll_delay;
use super::handshake::{Greeting, handshake};
use super::listing::Lists;
use super::upstream::{Availability, Blueprint, Owner, Upstream};
use super::{Remote, Transport};
use crate::sources::timeout::within;
use crate::support::ids::fingerprint;
use crate::tool::{Capabilities, ResourceUpdate};
use crate::toolkit::{Link, StderrTail};

/// How long a child process has to answer the probe before it is restarted without one.
const LOCAL_PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many timeouts in a row, a server is asked whether it is still there.
const SUSPICIOUS_TIMEOUTS: usize = 3;
/// The least time that it gets to say so.
const MIN_PING_TIMEOUT: Duration = Duration::from_secs(1);
/// The minimum time between two listings, however often the server announces a change.
const MIN_RELIST_INTERVAL: Duration = Duration::from_millis(100);
/// The first delay before lists that could not be read are read again.
const RELIST_RETRY_DELAY: Duration = Duration::from_secs(1);
const HASH_BYTES: usize = 32;
/// The minimum time before a server that ended is restarted.
pub(super) const MIN_RESTART_DELAY: Duration = Duration::from_millis(50);
/// How long a removed server waits for calls from those who have already looked up its tools.
pub(super) const DRAIN_DELAY: Duration = Duration::from_millis(100);

/// Receives the server's lists when it connects, and again each time that they change.
type OnLists<'a> = dyn FnMut(Lists) + Send + 'a;

pub(super) struct Connector {
    pub(super) upstream: Arc<Upstream>,
    availability: watch::Sender<Availability>,
    signals: Signals,
    /// The mode of the last connection, if it came up. The next attempt takes it, so after a failed
    /// attempt every mode is tried again.
    pub(super) working_mode: Option<ConnectMode>,
    stderr: Option<StderrTail>,
    published: Option<Published>,
}

/// What is remembered of the lists that were last read on the current connection.
struct Published {
    hash: String,
    time_to_live: Option<Duration>,
    times_unchanged: u32,
}

/// What connects a session to its toolkit.
#[derive(Clone)]
pub(super) struct Signals {
    /// Ends the session, once its calls in flight have ended.
    pub(super) stop: CancellationToken,
    /// Cancelled when the toolkit closes, which does not wait for calls in flight.
    pub(super) closing: CancellationToken,
    updates: Option<broadcast::Sender<ResourceUpdate>>,
}

impl Signals {
    pub(super) fn of(link: &Link) -> Self {
        Self {
            stop: link.stop(),
            closing: link.closing.clone(),
            updates: link.updates(),
        }
    }

    pub(super) fn stopped_by(&self, stop: CancellationToken) -> Self {
        Self {
            stop,
            ..self.clone()
        }
    }
}

/// How one connection, or the attempt to make one, ended.
pub(super) struct Disconnect {
    pub(super) fault: Fault,
    pub(super) stderr: Vec<String>,
    /// Whether the connection got as far as listing the server's tools.
    pub(super) was_up: bool,
}

impl Connector {
    pub(super) fn new(blueprint: Blueprint, owner: Option<Owner>, signals: Signals) -> Self {
        let (upstream, availability) = Upstream::new(blueprint, owner);
        Self {
            upstream,
            availability,
            signals,
            working_mode: None,
            stderr: None,
            published: None,
        }
    }

    /// Tries each mode that may suit the server, and serves the connection until it ends.
    pub(super) async fn connect(&mut self, on_lists: &mut OnLists<'_>) -> Disconnect {
        let server = &self.upstream.server;
        let timeout = server.phase_timeout();
        let is_local = matches!(server.transport, Transport::Stdio(_));
        let may_be_sse = matches!(server.transport, Transport::Remote(_, Remote::Http));

        if let Some(mode) = self.working_mode.take() {
            return self.attempt(mode, timeout, on_lists).await;
        }

        let probe_timeout = if is_local {
            timeout.min(LOCAL_PROBE_TIMEOUT)
        } else {
            timeout
        };
        let probe = self
            .attempt(ConnectMode::Probe, probe_timeout, on_lists)
            .await;
        if probe.was_up || self.signals.stop.is_cancelled() {
            return probe;
        }

        if is_local && matches!(probe.fault, Fault::Closed(_) | Fault::Timeout(_)) {
            let legacy = self.attempt(ConnectMode::Legacy, timeout, on_lists).await;
            if !legacy.was_up && matches!(legacy.fault, Fault::Rpc(_)) {
                // It refuses `initialize`, so it is a modern server that was slow to start.
                return self.attempt(ConnectMode::Probe, timeout, on_lists).await;
            }
            return legacy;
        }

        if may_be_sse && suggests_legacy_sse(&probe.fault) {
            let sse = self.attempt(ConnectMode::Sse, timeout, on_lists).await;
            if sse.was_up {
                return sse;
            }
        }
        probe
    }

    /// Opens one connection, serves it until it ends, and closes it. `timeout` limits the opening
    /// and the handshake separately.
    async fn attempt(
        &mut self,
        mode: ConnectMode,
        timeout: Duration,
        on_lists: &mut OnLists<'_>,
    ) -> Disconnect {
        let stop = self.signals.stop.clone();
        let stopped = || Fault::Invalid("the toolkit was closed".into());

        let opening = within(timeout, OpenTransport::new(&self.upstream, mode));
        let opened = stop.run_until_cancelled(opening).await;
        let mut transport = match opened.unwrap_or_else(|| Err(stopped())) {
            Ok(transport) => transport,
            Err(fault) => {
                return Disconnect {
                    fault,
                    stderr: Vec::new(),
                    was_up: false,
                };
            }
        };

        let serving = self.serve(&mut transport, mode, timeout, on_lists);
        let fault = match stop.run_until_cancelled(serving).await {
            Some(Err(fault)) => fault,
            None => stopped(),
        };
        if stop.is_cancelled() {
            self.drain().await;
        }

        let (fault, stderr) = transport.close(fault).await;
        Disconnect {
            fault,
            stderr,
            was_up: self.working_mode.is_some(),
        }
    }

    /// Performs the handshake, publishes the server's lists, and keeps them current until the
    /// connection is lost.
    async fn serve(
        &mut self,
        transport: &mut OpenTransport,
        mode: ConnectMode,
        timeout: Duration,
        on_lists: &mut OnLists<'_>,
    ) -> Result<Infallible, Fault> {
        let connection = transport.connection.clone();
        let capabilities = Capabilities {
            roots_list_changed: self.upstream.has_sole_client(),
            ..self.upstream.settings.capabilities
        };
        let greeting = within(timeout, handshake(&connection, mode, capabilities)).await?;
        connection.end_handshake();
        if let Some(child) = &transport.child {
            child.process.end_probe(connection.is_modern());
        }

        if let Some(updates) = self.signals.updates.clone() {
            let session = self.upstream.owner.as_ref().map(|owner| owner.session_id);
            connection
                .router
                .resource_updates
                .get_or_init(|| (updates, session));
        }
        let subscribers = self.upstream.subscribers.subscribe();
        transport.listen(&greeting, subscribers).await;

        self.stderr = transport.child.as_ref().map(|child| child.process.stderr());
        self.published = None;
        self.publish(&connection, &greeting, on_lists).await?;
        self.working_mode = Some(mode);

        let (upstream, availability) = (self.upstream.clone(), self.availability.clone());
        let ping_timeout = self.upstream.server.timeout.max(MIN_PING_TIMEOUT);
        tokio::select! {
            fault = transport.lost() => Err(fault),
            fault = unresponsive(&connection, ping_timeout) => Err(fault),
            () = upstream.until_idle(&availability) => Err(Fault::Idle),
            never = self.follow_changes(&connection, &greeting, on_lists) => Ok(never),
        }
    }

    /// Publishes the server's lists again each time that they change or expire.
    async fn follow_changes(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
        on_lists: &mut OnLists<'_>,
    ) -> Infallible {
        loop {
            let delay = self
                .published
                .as_ref()
                .and_then(|lists| Some(poll_delay(lists.time_to_live?, lists.times_unchanged)));
            let announced = connection.router.lists_changed.notified();
            match delay {
                Some(delay) => drop(tokio::time::timeout(delay, announced).await),
                None => announced.await,
            }
            if let Err(fault) = self.publish(connection, greeting, on_lists).await
                && !connection.router.is_closed()
                && connection.router.warnings.allows()
            {
                let server = &self.upstream.server;
                tracing::warn!(
                    "the MCP server `{}` keeps its old tools: {}",
                    server.name,
                    server.vars.redact(&fault.to_string())
                );
            }
            tokio::time::sleep(MIN_RELIST_INTERVAL).await;
        }
    }

    /// Reads the server's lists, passes them on, and marks the session as up.
    async fn publish(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
        on_lists: &mut OnLists<'_>,
    ) -> Result<(), Fault> {
        let read = self.upstream.read_lists(connection, greeting).await;
        if let Some(earlier) = &mut self.published {
            earlier.times_unchanged = earlier.times_unchanged.saturating_add(1);
            if read.is_err() {
                // The old lists are served meanwhile, and the new ones are asked for again later.
                let retry_after = *earlier.time_to_live.get_or_insert(RELIST_RETRY_DELAY);
                self.upstream.freshness.renew(Some(retry_after));
            }
        }
        let mut lists = read?;

        let hash = fingerprint(&[lists.to_json().as_bytes()], HASH_BYTES);
        let time_to_live = lists.time_to_live;
        let same = self.published.take().filter(|earlier| {
            earlier.hash == hash && earlier.time_to_live.is_some() == time_to_live.is_some()
        });
        // Publishing makes every view rebuild its catalog. A caller's own lists are compared later.
        if same.is_none() || self.upstream.owner.is_some() {
            lists.stderr.clone_from(&self.stderr);
            on_lists(lists);
        }
        self.published = Some(Published {
            hash,
            time_to_live,
            times_unchanged: same.map_or(0, |same| same.times_unchanged),
        });
        self.upstream.freshness.renew(time_to_live);
        self.answer_waiting_calls(Availability::Up(connection.clone()));
        Ok(())
    }

    /// The text of a fault, with secrets redacted.
    pub(super) fn describe(&self, fault: &Fault) -> String {
        self.upstream.server.vars.redact(&fault.to_string())
    }

    /// Fails the calls in this session with `fault`, until it has connected again.
    pub(super) fn mark_down(&self, fault: &Fault) {
        let cause = self.describe(fault);
        let redacted = match fault {
            #[cfg(feature = "oauth")]
            Fault::Login(_) => Fault::Login(cause),
            _ => Fault::Closed(cause),
        };
        self.answer_waiting_calls(Availability::Down(redacted));
    }

    /// Marks a session whose connection has ended as one that connects again when a call needs it.
    pub(super) fn mark_idle(&self) {
        self.availability.send_replace(Availability::Idle);
    }

    fn answer_waiting_calls(&self, availability: Availability) {
        // Those who have asked for a connection so far get this answer, and need no further
        // attempt.
        if self.upstream.starts_on_demand() {
            self.upstream.connection_needed.notified().now_or_never();
        }
        self.availability.send_replace(availability);
    }

    /// Waits for the calls in flight to end, unless the whole toolkit is closing.
    async fn drain(&self) {
        let calls_ended = async {
            tokio::time::sleep(DRAIN_DELAY).await;
            self.upstream.calls.close();
            self.upstream.calls.wait().await;
        };
        self.signals.closing.run_until_cancelled(calls_ended).await;
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        let removed = Fault::Closed("it was removed, or the toolkit was closed".into());
        self.availability.send_replace(Availability::Down(removed));
    }
}

/// Waits until the server has stopped answering, as one does that no longer reads its input.
///
/// A timeout alone proves nothing, since a tool may be slow. So several calls in a row must time
/// out with no reply to any, and then a request that takes no work must too.
async fn unresponsive(connection: &Arc<Connection>, timeout: Duration) -> Fault {
    let method = if connection.is_modern() {
        "server/discover"
    } else {
        "ping"
    };
    let mut timeouts = connection.router.timeouts();
    while timeouts.changed().await.is_ok() {
        if *timeouts.borrow_and_update() < SUSPICIOUS_TIMEOUTS {
            continue;
        }
        let answer = within(timeout, connection.request::<IgnoredAny>(method, json!({}))).await;
        if matches!(answer, Err(Fault::Timeout(_))) && *timeouts.borrow() >= SUSPICIOUS_TIMEOUTS {
            break;
        }
    }
    Fault::Invalid(format!(
        "it has stopped answering: {SUSPICIOUS_TIMEOUTS} calls and then `{method}` timed out"
    ))
}

/// Whether a server that speaks only the legacy SSE transport might refuse a POST in this way.
fn suggests_legacy_sse(fault: &Fault) -> bool {
    match fault {
        Fault::Status(status, _) => matches!(
            *status,
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
        ),
        Fault::Rpc(_) => true,
        _ => false,
    }
}
