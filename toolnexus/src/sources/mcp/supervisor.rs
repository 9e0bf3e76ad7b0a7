//! Keeps one server connected and its lists current, for as long as the toolkit lives.
//!
//! Only this task opens and closes connections. A call just reads the current [`Availability`], so
//! any number of failing calls cause one reconnect, and a tool outlives the connection on which it
//! was listed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use tokio::sync::watch;

use super::connect::{ConnectMode, OpenTransport};
use super::connection::Connection;
use super::fault::Fault;
use super::handshake::{Greeting, handshake};
use super::upstream::{Availability, Upstream};
use super::{McpServer, Remote, Transport};
use crate::sources::timeout::within;
use crate::toolkit::{Connected, Link, Settings, StderrTail};

/// How long a child process has to answer the probe before it is restarted without one.
const LOCAL_PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// The minimum time between two listings, however often the server announces a change.
const MIN_RELIST_INTERVAL: Duration = Duration::from_millis(100);
/// The minimum time before a server that ended is restarted.
const MIN_RESTART_DELAY: Duration = Duration::from_millis(50);
/// How long a removed server waits for calls from those who have already looked up its tools.
const DRAIN_DELAY: Duration = Duration::from_millis(100);

struct Supervisor {
    upstream: Arc<Upstream>,
    availability: watch::Sender<Availability>,
    link: Link,
    /// The mode of the last connection, if it came up. The next attempt takes it, so after a failed
    /// attempt every mode is tried again.
    working_mode: Option<ConnectMode>,
    stderr: Option<StderrTail>,
}

/// How one connection, or the attempt to make one, ended.
struct Disconnect {
    fault: Fault,
    stderr: Vec<String>,
    /// Whether the connection got as far as listing the server's tools.
    was_up: bool,
}

/// Connects and reconnects until the server is removed or the toolkit is closed.
pub(super) async fn supervise(server: McpServer, settings: Settings, link: Link) {
    let starting = Availability::Down(Fault::Closed("it is starting".into()));
    let (availability, availability_receiver) = watch::channel(starting);
    let stop = link.stop();
    let mut supervisor = Supervisor {
        upstream: Upstream::new(server, settings, availability_receiver),
        availability,
        link,
        working_mode: None,
        stderr: None,
    };

    loop {
        let Disconnect {
            fault,
            stderr,
            was_up,
        } = supervisor.connect().await;
        if stop.is_cancelled() {
            break;
        }

        // Sessions expire routinely, so opening the next one is not reported as a failure.
        let is_routine = was_up && matches!(fault, Fault::SessionExpired);
        if !is_routine {
            supervisor.report_failure(&fault, stderr);
        }
        if !supervisor.back_off(was_up).await {
            break;
        }
    }

    let removed = Fault::Closed("it was removed, or the toolkit was closed".into());
    supervisor
        .availability
        .send_replace(Availability::Down(removed));
}

impl Supervisor {
    /// Tries each mode that may suit the server, and serves the connection until it ends.
    async fn connect(&mut self) -> Disconnect {
        let server = &self.upstream.server;
        let timeout = server.phase_timeout();
        let is_local = matches!(server.transport, Transport::Stdio(_));
        let may_be_sse = matches!(server.transport, Transport::Remote(_, Remote::Http));

        if let Some(mode) = self.working_mode.take() {
            return self.attempt(mode, timeout).await;
        }

        let probe_timeout = if is_local {
            timeout.min(LOCAL_PROBE_TIMEOUT)
        } else {
            timeout
        };
        let probe = self.attempt(ConnectMode::Probe, probe_timeout).await;
        if probe.was_up || self.link.stop().is_cancelled() {
            return probe;
        }

        if is_local && matches!(probe.fault, Fault::Closed(_) | Fault::Timeout(_)) {
            let legacy = self.attempt(ConnectMode::Legacy, timeout).await;
            if !legacy.was_up && matches!(legacy.fault, Fault::Rpc(_)) {
                // It refuses `initialize`, so it is a modern server that was slow to start.
                return self.attempt(ConnectMode::Probe, timeout).await;
            }
            return legacy;
        }

        if may_be_sse && suggests_legacy_sse(&probe.fault) {
            let sse = self.attempt(ConnectMode::Sse, timeout).await;
            if sse.was_up {
                return sse;
            }
        }
        probe
    }

    /// Opens one connection, serves it until it ends, and closes it. `timeout` limits the opening
    /// and the handshake separately.
    async fn attempt(&mut self, mode: ConnectMode, timeout: Duration) -> Disconnect {
        let stop = self.link.stop();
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

        let serving = self.serve(&mut transport, mode, timeout);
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
    ) -> Result<Infallible, Fault> {
        let connection = transport.connection.clone();
        let capabilities = self.upstream.settings.capabilities;
        let greeting = within(timeout, handshake(&connection, mode, capabilities)).await?;

        if let Some(updates) = self.link.updates() {
            connection.router.resource_updates.get_or_init(|| updates);
        }
        let subscribers = self.upstream.subscribers.subscribe();
        transport.listen(&greeting, subscribers).await;

        self.stderr = transport.child.as_ref().map(|child| child.process.stderr());
        self.publish(&connection, &greeting).await?;
        self.working_mode = Some(mode);

        tokio::select! {
            fault = transport.lost() => Err(fault),
            never = self.follow_changes(&connection, &greeting) => Ok(never),
        }
    }

    /// Publishes the server's lists again each time that they change.
    async fn follow_changes(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
    ) -> Infallible {
        loop {
            connection.router.lists_changed.notified().await;
            if let Err(fault) = self.publish(connection, greeting).await
                && !connection.router.is_closed()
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

    /// Reads the server's lists, gives them to the toolkit, and marks the server as up.
    async fn publish(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
    ) -> Result<(), Fault> {
        let upstream = &self.upstream;
        let capabilities = &greeting.capabilities;
        let tools = upstream.list_tools(connection, capabilities).await?;
        let primitives = upstream.list_primitives(connection, capabilities).await;
        let revision = connection.revision.get().copied().unwrap_or_default();

        self.link.connected(Connected {
            skipped: Vec::new(),
            warnings: Vec::new(),
            has_shared_state: false,
            tools,
            primitives,
            protocol: format!("MCP {revision}"),
            instructions: greeting.instructions.clone(),
            stderr: self.stderr.clone(),
        });
        self.availability
            .send_replace(Availability::Up(connection.clone()));
        Ok(())
    }

    /// Marks the server as down, both for its calls and in the toolkit's status.
    fn report_failure(&mut self, fault: &Fault, stderr: Vec<String>) {
        let cause = self.upstream.server.vars.redact(&fault.to_string());
        let (redacted, login_tool) = match fault {
            #[cfg(feature = "oauth")]
            Fault::Login(_) => (
                Fault::Login(cause.clone()),
                Some(self.upstream.login_tool()),
            ),
            _ => (Fault::Closed(cause.clone()), None),
        };

        self.availability.send_replace(Availability::Down(redacted));
        self.link.failed(cause, stderr, login_tool);
    }

    /// Waits for the calls in flight to end, unless the whole toolkit is closing.
    async fn drain(&self) {
        let calls_ended = async {
            tokio::time::sleep(DRAIN_DELAY).await;
            self.upstream.calls.close();
            self.upstream.calls.wait().await;
        };
        self.link.closing.run_until_cancelled(calls_ended).await;
    }

    /// Waits before the next attempt, and returns false if there should be no more attempts.
    ///
    /// A login ends the wait early, and so does a call to a server that `was_up`.
    async fn back_off(&mut self, was_up: bool) -> bool {
        let upstream = &self.upstream;
        let call_is_waiting = async {
            tokio::time::sleep(MIN_RESTART_DELAY).await;
            upstream.connection_needed.notified().await;
        };
        let logged_in = async {
            #[cfg(feature = "oauth")]
            if let Some(login) = &upstream.login {
                return login.succeeded.notified().await;
            }
            std::future::pending().await
        };

        tokio::select! {
            should_retry = self.link.back_off() => should_retry,
            () = call_is_waiting, if was_up => true,
            () = logged_in => true,
        }
    }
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
