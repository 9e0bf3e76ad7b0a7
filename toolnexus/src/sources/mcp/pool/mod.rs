//! The sessions with one server, where each caller has their own.
//!
//! Each session has a task, which connects when a call needs it to and ends when the session has
//! been idle for a while. A session leaves the pool under the same lock under which it is leased,
//! so no call gets one that is about to end.

mod session;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::caller_lists::{CallerKey, CallerLists};
use super::connect::ConnectMode;
use super::connector::{Connector, DRAIN_DELAY, Signals};
use super::fault::Fault;
use super::sessions::{Lease, Sessions, Usage};
use super::upstream::{Blueprint, Owner, Upstream};
use crate::auth::Caller;
use crate::support::budget::share_of;
use crate::support::ids::fingerprint;
use crate::support::vars::sounds_secret;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::{CallerSessions, Expiring as _, Failure, Link, Listing, OwnLists};

const FINGERPRINT_BYTES: usize = 32;

static SESSIONS_OPENED: AtomicU64 = AtomicU64::new(0);

pub(super) struct Pool {
    this: Weak<Self>,
    blueprint: Blueprint,
    signals: Signals,
    sessions: Mutex<HashMap<CallerKey, Session>>,
    /// A permit for each session that is connected, so that one which is ending still counts.
    permits: Semaphore,
    tasks: TaskTracker,
    lists: Mutex<CallerLists>,
    /// Tells the toolkit that the lists of a caller have changed.
    announce: Box<dyn Fn() + Send + Sync>,
    /// The mode in which the server was last reached.
    working_mode: Mutex<Option<ConnectMode>>,
    last_failure: Mutex<Option<Failure>>,
}

struct Session {
    upstream: Arc<Upstream>,
    last_used: Instant,
    stop: CancellationToken,
}

/// Marks a caller's session as used when it is dropped.
struct PoolUsage {
    pool: Arc<Pool>,
    key: CallerKey,
}

impl Drop for PoolUsage {
    fn drop(&mut self) {
        if let Some(session) = self.pool.sessions.lock().get_mut(&self.key) {
            session.last_used = Instant::now();
        }
    }
}

impl Usage for PoolUsage {
    #[cfg(feature = "oauth")]
    fn offer_login(&self, is_offered: bool) {
        self.pool.offer_login(&self.key, is_offered);
    }
}

impl Sessions for Weak<Pool> {
    fn lease(&self, caller: &Caller) -> Result<Lease, ToolError> {
        let removed = "the MCP server was removed, or the toolkit was closed";
        let pool = self.upgrade();
        pool.ok_or_else(|| ToolError::of(ErrorKind::Unavailable, removed))?
            .lease(caller)
    }
}

impl Pool {
    pub(super) fn new(blueprint: Blueprint, link: &Link) -> Arc<Self> {
        let limits = &blueprint.settings.limits;
        let permits = Semaphore::new(limits.caller_sessions.min(Semaphore::MAX_PERMITS));
        let lists = CallerLists::new(limits);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            blueprint,
            signals: Signals::of(link).stopped_by(link.closing.child_token()),
            sessions: Mutex::default(),
            permits,
            tasks: TaskTracker::new(),
            lists: Mutex::new(lists),
            announce: Box::new(link.announcer()),
            working_mode: Mutex::default(),
            last_failure: Mutex::default(),
        })
    }

    /// Returns the pool for its tools to hold. They hold it weakly, since it holds them.
    pub(super) fn sessions_for_tools(&self) -> Arc<dyn Sessions> {
        Arc::new(self.this.clone())
    }

    pub(super) fn remember_mode(&self, mode: Option<ConnectMode>) {
        *self.working_mode.lock() = mode;
    }

    /// Ends every session once its calls in flight have ended, and waits for that.
    pub(super) async fn close(&self) {
        self.signals
            .closing
            .run_until_cancelled(sleep(DRAIN_DELAY))
            .await;
        self.signals.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Returns the session of `caller`, which is made if they have none. It connects on first use.
    fn lease(self: Arc<Self>, caller: &Caller) -> Result<Lease, ToolError> {
        let server = &self.blueprint.server;
        let (key, headers) = self.identify(caller).map_err(|fault| server.error(fault))?;

        let mut sessions = self.sessions.lock();
        if !sessions.contains_key(&key) {
            self.make_room(&mut sessions, &key)?;
            sessions.insert(key.clone(), self.open(&key));
        }
        let upstream = sessions[&key].upstream.clone();
        if let Some(owner) = &upstream.owner {
            owner.headers.lock().clone_from(&headers);
        }
        // A server may echo these in an error, which is logged.
        for (_, value) in headers
            .iter()
            .filter(|(name, _)| sounds_secret(name.as_str()))
        {
            if let Some(secret) = value
                .to_str()
                .ok()
                .and_then(|value| value.rsplit(' ').next())
            {
                upstream.server.vars.record_secret(secret.to_owned());
            }
        }
        let pool = self.clone();
        Ok(Lease::new(
            upstream,
            headers,
            Some(Box::new(PoolUsage { pool, key })),
        ))
    }

    /// Returns the key of the session of `caller`, and the headers that the server needs from them.
    fn identify(&self, caller: &Caller) -> Result<(CallerKey, HeaderMap), Fault> {
        let server = &self.blueprint.server;
        let is_own_session = true;
        let headers = server.headers_from(caller, is_own_session)?;

        // A caller with a name has signed in with this token, and gets a new one now and then.
        let may_name_account = |name: &HeaderName| caller.name().is_none() || name != AUTHORIZATION;
        let parts: Vec<_> = headers
            .iter()
            .filter(|(name, _)| may_name_account(name))
            .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()])
            .collect();
        let key = CallerKey {
            name: caller.name().map(Into::into),
            headers: (!parts.is_empty()).then(|| fingerprint(&parts, FINGERPRINT_BYTES)),
            acts_as_program: !caller.headers().is_from_http()
                && !server.needed_headers().is_empty(),
        };
        Ok((key, headers))
    }

    /// If the pool is full, or the caller has their share of it, ends the session that has been
    /// idle the longest. A caller who already has one for other headers gives that up first, so
    /// that they cannot push out everyone else.
    fn make_room(
        &self,
        sessions: &mut HashMap<CallerKey, Session>,
        wanted: &CallerKey,
    ) -> Result<(), ToolError> {
        let limits = &self.blueprint.settings.limits;
        let limit = limits.caller_sessions;
        let own = sessions
            .keys()
            .filter(|key| key.name == wanted.name)
            .count();
        let share = share_of(
            limit.saturating_sub(sessions.len() - own),
            limits.caller_share,
        );
        let has_share = wanted.name.is_some() && own > 0 && own >= share;
        if sessions.len() < limit && !has_share {
            return Ok(());
        }

        let idle = sessions.iter().filter(|(key, session)| {
            !session.upstream.is_in_use() && (!has_share || key.name == wanted.name)
        });
        let longest_idle =
            idle.min_by_key(|(key, session)| (key.name != wanted.name, session.last_used));
        let Some((key, session)) = longest_idle else {
            let whose = if has_share {
                format!("this caller's {own} of the {limit}")
            } else {
                format!("all {limit}")
            };
            let message = format!(
                "{whose} sessions with the MCP server `{}` are in use; try again later, or \
                 raise `toolnexus.limits.callerSessions`",
                self.blueprint.server.name
            );
            return Err(ToolError::of(ErrorKind::Unavailable, message));
        };
        session.stop.cancel();
        let key = key.clone();
        sessions.remove(&key);
        Ok(())
    }

    fn open(self: &Arc<Self>, key: &CallerKey) -> Session {
        let mut blueprint = self.blueprint.clone();
        // The list of secrets to redact is bounded, and one caller's must not push out another's.
        blueprint.server.vars = blueprint.server.vars.without_secrets();
        let owner = Owner {
            session_id: SESSIONS_OPENED.fetch_add(1, Ordering::Relaxed),
            account: key.name.clone().or_else(|| key.headers.clone()),
            headers: Arc::default(),
        };
        let stop = self.signals.stop.child_token();
        let connector = Connector::new(
            blueprint,
            Some(owner),
            self.signals.stopped_by(stop.clone()),
        );
        let session = Session {
            upstream: connector.upstream.clone(),
            last_used: Instant::now(),
            stop: stop.clone(),
        };

        let pool = self.clone();
        let key = key.clone();
        self.tasks.spawn(async move {
            let serving = pool.serve(connector, &key, &stop);
            tokio::join!(serving, stop.run_until_cancelled(pool.end_when_idle(&key)));
        });
        session
    }
}

#[async_trait]
impl CallerSessions for Pool {
    fn may_list_more(&self) -> bool {
        self.blueprint.server.is_remote()
    }

    fn lists_of(&self, caller: &Caller) -> OwnLists {
        let server = &self.blueprint.server;
        let own = match self.identify(caller) {
            Ok((key, _)) => self.lists.lock().get(&key),
            Err(fault) => OwnLists {
                error: Some(server.error(fault).message().to_owned()),
                ..OwnLists::default()
            },
        };
        OwnLists {
            hides_shared: caller.headers().is_from_http() && !server.needed_headers().is_empty(),
            ..own
        }
    }

    fn first_listing(&self) -> Option<Arc<Listing>> {
        self.lists.lock().first.clone()
    }

    /// A local server lists the same for every caller at first, so no process is started for that.
    async fn list_for(&self, caller: &Caller) {
        let Some(pool) = self
            .this
            .upgrade()
            .filter(|_| self.blueprint.server.is_remote())
        else {
            return;
        };
        let Ok((key, _)) = self.identify(caller) else {
            return;
        };
        match pool.lease(caller) {
            Ok(lease) => {
                drop(lease.upstream.connection().await);
                // The caller's lists may have been evicted while their session has lived on.
                if self.lists.lock().get(&key).listing.is_none() {
                    lease.upstream.freshness.expire();
                }
                lease.upstream.refresh().await;
            }
            Err(error) => {
                let error = error.message().to_owned();
                self.lists.lock().edit(&key, |own| own.error = Some(error));
            }
        }
    }

    #[cfg(feature = "console")]
    fn recent_callers(&self, limit: usize) -> Vec<(Option<String>, OwnLists)> {
        self.lists.lock().recent().take(limit).collect()
    }

    #[cfg(all(feature = "console", feature = "oauth"))]
    async fn has_login(&self, caller: Option<&str>) -> Option<bool> {
        let Blueprint {
            server,
            login_hosts,
            ..
        } = &self.blueprint;
        let login = super::oauth::Login::new(server, caller.map(Into::into), login_hosts.clone())?;
        login.is_stored().await.ok()
    }

    #[cfg(all(feature = "console", not(feature = "oauth")))]
    async fn has_login(&self, _: Option<&str>) -> Option<bool> {
        None
    }

    #[cfg(feature = "console")]
    fn last_failure(&self) -> Option<Failure> {
        self.last_failure.lock().clone()
    }
}
