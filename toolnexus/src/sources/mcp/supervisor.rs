//! Keeps one server connected and its lists current, for as long as the toolkit lives.
//!
//! A server that starts on demand is connected only while it is in use. Its tools stay listed in
//! between: as it has last listed them, or as the lock file has them.

use std::sync::Arc;

use super::connector::{Connector, Disconnect, MIN_RESTART_DELAY, Signals};
use super::fault::Fault;
use super::listing::Lists;
use super::pool::Pool;
use super::sessions::{Sessions, Shared};
use super::upstream::Blueprint;
use crate::toolkit::lock::LockedSource;
use crate::toolkit::{Connected, Link};

/// Serves the server until it is removed or the toolkit is closed.
pub(super) async fn supervise(blueprint: Blueprint, mut link: Link) {
    let mut warnings = Vec::new();
    if !blueprint.server.is_per_caller() {
        let session = SharedSession::new(blueprint.clone(), &mut link);
        let Some(cause) = session.serve().await else {
            return;
        };
        warnings.push(format!(
            "lists nothing without a caller's headers ({cause}), so each caller has their own \
             session; set `\"perCaller\": true` if that is meant"
        ));
    }

    let pool = Pool::new(blueprint.clone(), &link);
    link.serve_per_caller(pool.clone());
    if !warnings.is_empty() {
        link.connected(nothing_listed(warnings));
    } else if blueprint.server.is_lazy && link.locked().is_some() {
        let stop = link.stop();
        let following = follow_lock(&blueprint, &pool, &mut link);
        stop.run_until_cancelled(following).await;
    } else {
        probe(blueprint, &pool, &mut link).await;
    }

    link.stop().cancelled().await;
    pool.close().await;
}

/// The one session that all callers share.
struct SharedSession<'a> {
    blueprint: Blueprint,
    connector: Connector,
    sessions: Arc<dyn Sessions>,
    link: &'a mut Link,
    /// What the lock file had of the server when it was last looked at.
    locked: Option<Arc<LockedSource>>,
    /// Whether the toolkit has the server's tools, so that a call can start it.
    has_listed: bool,
}

impl<'a> SharedSession<'a> {
    fn new(blueprint: Blueprint, link: &'a mut Link) -> Self {
        let connector = Connector::new(blueprint.clone(), None, Signals::of(link));
        Self {
            blueprint,
            sessions: Arc::new(Shared(connector.upstream.clone())),
            connector,
            locked: link.locked(),
            link,
            has_listed: false,
        }
    }

    /// Connects whenever that is needed. If the server turns out to need the headers of a caller
    /// even to list its tools, this returns how it refused.
    async fn serve(mut self) -> Option<String> {
        let upstream = self.connector.upstream.clone();
        let is_lazy = upstream.server.is_lazy;
        if is_lazy {
            self.list_from_lock();
        }

        let mut has_been_up = false;
        loop {
            if self.has_listed && upstream.starts_on_demand() {
                self.wait_for_demand().await?;
            } else if !is_lazy {
                upstream.note_use();
            }
            let Disconnect {
                fault,
                stderr,
                was_up,
            } = self.connect().await;
            if self.link.stop().is_cancelled() {
                return None;
            }

            has_been_up |= was_up;
            if !has_been_up && upstream.wants_caller_headers(&fault) {
                return Some(self.connector.describe(&fault));
            }
            self.report(&fault, stderr, was_up);
            if self.has_listed && upstream.starts_on_demand() {
                tokio::time::sleep(MIN_RESTART_DELAY).await;
            } else {
                self.back_off(was_up).await?;
            }
        }
    }

    async fn connect(&mut self) -> Disconnect {
        let upstream = self.connector.upstream.clone();
        self.link.begin_attempt();
        let mut publish = |lists: Lists| {
            let expiring = lists.time_to_live.map(|_| upstream.clone() as _);
            let mut connected = lists.into_connected(&upstream.server, &self.sessions);
            connected.expiring = expiring;
            if upstream.server.is_lazy && self.link.locked().is_none() {
                let warning = "is `lazy`, but starts once to list its tools, since no lock file \
                               has them; set `toolnexus.lock`, and run `lock`";
                connected.warnings.push(warning.into());
            }
            self.link.connected(connected);
            self.has_listed = true;
        };
        self.connector.connect(&mut publish).await
    }

    /// Tells the toolkit and the calls that wait how a connection has ended.
    fn report(&mut self, fault: &Fault, stderr: Vec<String>, was_up: bool) {
        let upstream = &self.connector.upstream;
        // Sessions expire routinely, so opening the next one is not reported as a failure.
        let is_routine = was_up && matches!(fault, Fault::SessionExpired | Fault::Idle);
        if was_up && upstream.starts_on_demand() {
            self.connector.mark_idle();
            if is_routine {
                // No call could start it for a tool that is withheld, and find the change undone.
                if self.link.has_changed_tool() {
                    self.locked = self.link.locked();
                    return self.list_from_lock();
                }
                return self.link.idle();
            }
        } else if is_routine {
            return;
        } else {
            self.connector.mark_down(fault);
        }

        let login_tool = match fault {
            #[cfg(feature = "oauth")]
            Fault::Login(_) => Some(super::login::tool(&upstream.server, self.sessions.clone())),
            _ => None,
        };
        let cause = self.connector.describe(fault);
        self.link.failed(cause, stderr, login_tool);
    }

    /// Waits until something needs the server. Returns `None` if it is removed first.
    async fn wait_for_demand(&mut self) -> Option<()> {
        let upstream = self.connector.upstream.clone();
        let stop = self.link.stop();
        loop {
            tokio::select! {
                () = stop.cancelled() => return None,
                () = upstream.needed() => return Some(()),
                locked = self.link.lock_changed(&self.locked) => self.locked = locked,
            }
            // Its tools may all be withheld now, and then no call would ever start it.
            self.list_from_lock();
        }
    }

    /// A server with no tools is not listed in this way, since nothing would ever start it.
    fn list_from_lock(&mut self) {
        if let Some(locked) = self.locked.as_ref().filter(|it| !it.tools.is_empty()) {
            let listed = Lists::from_lock(locked, &self.blueprint, &self.sessions);
            self.link.listed_while_idle(listed);
            self.has_listed = true;
        }
    }

    /// Waits before the next attempt. Returns `None` if the server is removed first.
    async fn back_off(&mut self, was_up: bool) -> Option<()> {
        let upstream = &self.connector.upstream;
        // A login ends the wait early, and so does a call to a server that was up.
        let call_is_waiting = async {
            tokio::time::sleep(MIN_RESTART_DELAY).await;
            upstream.connection_needed.notified().await;
        };
        tokio::select! {
            should_retry = self.link.back_off() => should_retry.then_some(()),
            () = call_is_waiting, if was_up => Some(()),
            () = upstream.logged_in() => Some(()),
        }
    }
}

/// Shows callers what the lock file has of a lazy server, until they have a session of their own.
async fn follow_lock(blueprint: &Blueprint, pool: &Pool, link: &mut Link) {
    let sessions = pool.sessions_for_tools();
    let mut locked = link.locked();
    loop {
        if let Some(locked) = &locked {
            link.listed_while_idle(Lists::from_lock(locked, blueprint, &sessions));
        }
        locked = link.lock_changed(&locked).await;
    }
}

/// Connects once as the program, for the lists that a caller is shown until they have a session.
/// It retries until the server has listed them, or has refused to.
async fn probe(blueprint: Blueprint, pool: &Pool, link: &mut Link) {
    let server = blueprint.server.clone();
    let sessions = pool.sessions_for_tools();
    let done = link.stop().child_token();
    let signals = Signals::of(link).stopped_by(done.clone());
    let mut connector = Connector::new(blueprint, None, signals);

    loop {
        let mut publish = |mut lists: Lists| {
            if server.is_remote() {
                lists = lists.without_resources();
            }
            lists.stderr = None;
            link.connected(lists.into_connected(&server, &sessions));
            done.cancel();
        };
        let Disconnect { fault, stderr, .. } = connector.connect(&mut publish).await;
        if done.is_cancelled() {
            return pool.remember_mode(connector.working_mode);
        }
        if server.is_remote() && fault.is_refusal() {
            return link.connected(nothing_listed(Vec::new()));
        }

        link.failed(connector.describe(&fault), stderr, None);
        if !link.back_off().await {
            return;
        }
    }
}

/// What a server provides if it lists only for its callers.
fn nothing_listed(warnings: Vec<String>) -> Connected {
    Connected {
        protocol: "MCP, listed for each caller".into(),
        warnings,
        ..Connected::default()
    }
}
