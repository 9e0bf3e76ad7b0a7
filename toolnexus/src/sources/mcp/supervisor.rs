//! Keeps one server connected and its lists current, for as long as the toolkit lives.

use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use tokio::sync::watch;

use super::connect::{Open, Opening};
use super::connection::Connection;
use super::fault::Fault;
use super::handshake::Greeting;
use super::upstream::{Availability, Upstream};
use super::{McpServer, Remote, Transport};
use crate::sources::timeout::within;
use crate::toolkit::{Connected, Link, Settings, Tail};

/// How long a child gets to answer the probe before it is started again without one.
const PROBE_LIMIT: Duration = Duration::from_secs(10);
/// The least time between two listings, however often the server announces a change.
const RELIST_PAUSE: Duration = Duration::from_millis(100);
/// The least time before a server that ended is started again.
const RESTART_PAUSE: Duration = Duration::from_millis(50);

struct Supervisor {
    upstream: Arc<Upstream>,
    availability: watch::Sender<Availability>,
    link: Link,
    /// The opening that last led to a connection.
    proven: Option<Opening>,
    stderr: Option<Tail>,
}

/// How one connection, or the attempt at one, ended.
struct Ended {
    fault: Fault,
    stderr: Vec<String>,
    was_up: bool,
}

pub(super) async fn supervise(server: McpServer, settings: Settings, link: Link) {
    let (availability, watching) =
        watch::channel(Availability::Down(Fault::Closed("it is starting".into())));
    let stop = link.stop();
    let mut supervisor = Supervisor {
        upstream: Upstream::new(server, settings, watching),
        availability,
        link,
        proven: None,
        stderr: None,
    };
    loop {
        let ended = supervisor.connect().await;
        if stop.is_cancelled() {
            break;
        }
        // A session that expired is routine, and opening the next one is no failure.
        if !(ended.was_up && matches!(ended.fault, Fault::SessionExpired)) {
            let cause = supervisor
                .upstream
                .server
                .vars
                .redact(&ended.fault.to_string());
            let (fault, stand_in) = match ended.fault {
                #[cfg(feature = "oauth")]
                Fault::Login(_) => (
                    Fault::Login(cause.clone()),
                    Some(supervisor.upstream.login_tool()),
                ),
                _ => (Fault::Closed(cause.clone()), None),
            };
            supervisor
                .availability
                .send_replace(Availability::Down(fault));
            supervisor.link.failed(cause, ended.stderr, stand_in);
        }
        if !supervisor.back_off(ended.was_up).await {
            break;
        }
    }
    supervisor
        .availability
        .send_replace(Availability::Down(Fault::Closed(
            "it was removed, or the toolkit was closed".into(),
        )));
}

impl Supervisor {
    /// Tries each way of opening that may suit the server, and serves the one that works until it
    /// ends.
    async fn connect(&mut self) -> Ended {
        let server = &self.upstream.server;
        let (limit, is_local) = (
            server.phase_timeout(),
            matches!(server.transport, Transport::Stdio(_)),
        );
        let may_be_sse = matches!(server.transport, Transport::Remote(_, Remote::Http));
        if let Some(opening) = self.proven.take() {
            return self.attempt(opening, limit).await;
        }
        let first = self
            .attempt(
                Opening::Probe,
                if is_local {
                    limit.min(PROBE_LIMIT)
                } else {
                    limit
                },
            )
            .await;
        match &first.fault {
            _ if first.was_up || self.link.stop().is_cancelled() => first,
            Fault::Closed(_) | Fault::Timeout(_) if is_local => {
                match self.attempt(Opening::Legacy, limit).await {
                    // It refuses the handshake, so it is modern, and was only slow to start.
                    Ended {
                        fault: Fault::Rpc(_),
                        was_up: false,
                        ..
                    } => self.attempt(Opening::Probe, limit).await,
                    second => second,
                }
            }
            Fault::Status(
                StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED,
                _,
            )
            | Fault::Rpc(_)
                if may_be_sse =>
            {
                Some(self.attempt(Opening::Sse, limit).await)
                    .filter(|second| second.was_up)
                    .unwrap_or(first)
            }
            _ => first,
        }
    }

    async fn attempt(&mut self, opening: Opening, limit: Duration) -> Ended {
        let (upstream, stop) = (self.upstream.clone(), self.link.stop());
        let stopped = || Fault::Invalid("the toolkit was closed".into());
        let opened = stop
            .run_until_cancelled(within(limit, Open::new(&upstream, opening)))
            .await;
        let mut open = match opened.unwrap_or_else(|| Err(stopped())) {
            Ok(open) => open,
            Err(fault) => {
                return Ended {
                    fault,
                    stderr: Vec::new(),
                    was_up: false,
                };
            }
        };
        let serving = async {
            let greeting =
                within(limit, open.greet(opening, upstream.settings.capabilities)).await?;
            if let Some(updates) = self.link.updates() {
                open.connection.router.updates.get_or_init(|| updates);
            }
            open.listen(&greeting, upstream.followed.subscribe()).await;
            self.stderr = open.process.as_ref().map(|(process, _)| process.stderr());
            self.publish(&open.connection, &greeting).await?;
            self.proven = Some(opening);
            let connection = open.connection.clone();
            tokio::select! {
                fault = open.lost() => Err(fault),
                never = self.follow_changes(&connection, &greeting) => Ok(never),
            }
        };
        let Err(fault) = stop
            .run_until_cancelled(serving)
            .await
            .unwrap_or_else(|| Err(stopped()));
        if stop.is_cancelled() {
            self.drain().await;
        }
        let (fault, stderr) = open.close(fault).await;
        Ended {
            fault,
            stderr,
            was_up: self.proven.is_some(),
        }
    }

    async fn follow_changes(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
    ) -> std::convert::Infallible {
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
            tokio::time::sleep(RELIST_PAUSE).await;
        }
    }

    async fn publish(
        &mut self,
        connection: &Arc<Connection>,
        greeting: &Greeting,
    ) -> Result<(), Fault> {
        let tools = self
            .upstream
            .tools(connection, &greeting.capabilities)
            .await?;
        let primitives = self
            .upstream
            .primitives(connection, &greeting.capabilities)
            .await;
        let protocol = format!(
            "MCP {}",
            connection.revision.get().copied().unwrap_or_default()
        );
        self.link.connected(Connected {
            skipped: Vec::new(),
            tools,
            primitives,
            protocol,
            instructions: greeting.instructions.clone(),
            stderr: self.stderr.clone(),
        });
        self.availability
            .send_replace(Availability::Up(connection.clone()));
        Ok(())
    }

    /// Lets the calls in flight end, unless the whole toolkit is closing.
    async fn drain(&self) {
        let ending = async {
            // Someone may have looked a tool up, and not have called it yet.
            tokio::time::sleep(RELIST_PAUSE).await;
            self.upstream.calls.close();
            self.upstream.calls.wait().await;
        };
        self.link.closing.run_until_cancelled(ending).await;
    }

    /// Waits before the next attempt. A login cuts that short, and so does a call to a server that
    /// `was_up`. Returns false if there is to be none.
    async fn back_off(&mut self, was_up: bool) -> bool {
        let upstream = &self.upstream;
        let wanted = async {
            tokio::time::sleep(RESTART_PAUSE).await;
            upstream.wanted.notified().await;
        };
        let logged_in = async {
            #[cfg(feature = "oauth")]
            if let Some(login) = &upstream.login {
                return login.done.notified().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            again = self.link.back_off() => again,
            () = wanted, if was_up => true,
            () = logged_in => true,
        }
    }
}
