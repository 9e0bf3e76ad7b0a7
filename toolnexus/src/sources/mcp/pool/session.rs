//! The task of one caller's session, which connects on demand and ends the session when it is idle.

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Pool;
use crate::sources::mcp::caller_lists::CallerKey;
use crate::sources::mcp::connector::{Connector, Disconnect, MIN_RESTART_DELAY};
use crate::sources::mcp::demand::MIN_IDLE_CHECK_INTERVAL;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::forwarded::missing;
use crate::sources::mcp::listing::Lists;
#[cfg(feature = "oauth")]
use crate::sources::mcp::login;
use crate::sources::mcp::upstream::Upstream;
use crate::toolkit::{Failure, OwnLists};

impl Pool {
    /// Connects a session each time that it is needed, until `stop` is cancelled.
    pub(super) async fn serve(
        &self,
        mut connector: Connector,
        key: &CallerKey,
        stop: &CancellationToken,
    ) {
        let Some(_permit) = stop.run_until_cancelled(self.permits.acquire()).await else {
            return;
        };
        let server = &self.blueprint.server;
        let sessions = self.sessions_for_tools();
        let upstream = connector.upstream.clone();
        let mut publish = |lists: Lists| {
            if self.lists.lock().listed(key, lists, server, &sessions) {
                (self.announce)();
            }
        };
        connector.working_mode = *self.working_mode.lock();

        while stop.run_until_cancelled(upstream.needed()).await.is_some() {
            let Disconnect {
                fault,
                stderr,
                was_up,
            } = connector.connect(&mut publish).await;
            if stop.is_cancelled() {
                break;
            }
            if fault.is_failure() {
                *self.last_failure.lock() = Some(Failure {
                    at: jiff::Timestamp::now(),
                    caller: key.name.clone(),
                    cause: connector.describe(&fault),
                    stderr: stderr.clone(),
                });
            }
            if was_up {
                connector.mark_idle();
            } else {
                self.record_failure(key, &upstream, &fault, &stderr);
                connector.mark_down(&fault);
            }
            sleep(MIN_RESTART_DELAY).await;
        }

        // What a process has listed for its caller ends with that process.
        if !server.is_remote() && !self.sessions.lock().contains_key(key) {
            self.lists
                .lock()
                .edit(key, |own| *own = OwnLists::default());
            (self.announce)();
        }
    }

    fn record_failure(
        &self,
        key: &CallerKey,
        upstream: &Upstream,
        fault: &Fault,
        stderr: &[String],
    ) {
        let fault = match upstream.server.needed_headers().first() {
            Some(name)
                if upstream.wants_caller_headers(fault) && upstream.has_no_caller_headers() =>
            {
                missing(name)
            }
            _ => fault.clone(),
        };
        let error = upstream.server.error(fault.clone()).message().to_owned();
        #[cfg(feature = "oauth")]
        if let Fault::Login(_) = fault {
            let name = &upstream.server.name;
            let tool = upstream.server.login_tool_name();
            let error = format!("the MCP server `{name}` needs a login; call `{tool}`");
            self.lists.lock().edit(key, |own| own.error = Some(error));
            return self.offer_login(key, true);
        }

        // A retry that fails for the same reason is not logged again.
        let mut lists = self.lists.lock();
        if lists.get(key).error.as_ref() != Some(&error) {
            let caller = key.name.as_deref().unwrap_or("an anonymous caller");
            let quoted: String = stderr.iter().flat_map(|line| ["\n  | ", line]).collect();
            tracing::warn!("for {caller}, {error}{quoted}");
        }
        lists.edit(key, |own| own.error = Some(error));
    }

    #[cfg(feature = "oauth")]
    pub(super) fn offer_login(&self, key: &CallerKey, is_offered: bool) {
        let mut lists = self.lists.lock();
        if lists.get(key).login_tool.is_some() != is_offered {
            let sessions = self.sessions_for_tools();
            let tool = is_offered.then(|| login::tool(&self.blueprint.server, sessions));
            lists.edit(key, |own| own.login_tool = tool);
            drop(lists);
            (self.announce)();
        }
    }

    pub(super) async fn end_when_idle(&self, key: &CallerKey) {
        let timeout = self.blueprint.server.max_idle_time();
        let mut next_check = Instant::now();
        loop {
            sleep_until(next_check.max(Instant::now() + MIN_IDLE_CHECK_INTERVAL)).await;
            let mut sessions = self.sessions.lock();
            let Some(session) = sessions.get_mut(key) else {
                return;
            };
            if session.upstream.is_in_use() {
                session.last_used = Instant::now();
            } else if session.last_used.elapsed() >= timeout {
                session.stop.cancel();
                sessions.remove(key);
                return;
            }
            next_check = session.last_used + timeout;
        }
    }
}
