//! The sources of a toolkit: its MCP servers, A2A peers and APIs.
//!
//! Each source has a [`Slot`] in the toolkit's contents, and a background task that connects to it
//! and fills the slot. That of an MCP server stays, to keep the slot up to date. Listing tools
//! therefore never waits for the network, and a source that is slow or down delays no other.

use std::collections::VecDeque;
#[cfg(feature = "client")]
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
#[cfg(feature = "client")]
use futures_util::future::BoxFuture;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
#[cfg(feature = "client")]
use tokio_util::sync::DropGuard;

#[cfg(feature = "client")]
use super::link::{Link, RunSource};
use super::per_caller::{CallerSessions, RELIST_WAIT};
use super::resources::Primitive;
use super::{SourceState, SourceStatus, Toolkit};
#[cfg(feature = "client")]
use crate::tool::Source;
use crate::tool::Tool;

/// The last lines that a child process has written to stderr.
pub(crate) type StderrTail = Arc<Mutex<VecDeque<String>>>;

/// The lists of a source that says how long they stay fresh.
#[async_trait]
pub(crate) trait Expiring: Send + Sync {
    /// Reads the lists again if they have expired, and returns once the toolkit has them.
    async fn refresh(&self);
}

/// What a toolkit holds for one source.
pub(super) struct Slot {
    pub(super) status: SourceStatus,
    /// The start of the names of its tools. It is empty if they may have any name.
    pub(super) prefix: String,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) primitives: Vec<Arc<Primitive>>,
    /// What the server says about how to use it.
    pub(super) instructions: Option<String>,
    pub(super) expiring: Option<Arc<dyn Expiring>>,
    /// The sessions of the callers, if each has their own. Their lists replace those above.
    pub(super) sessions: Option<Arc<dyn CallerSessions>>,
    /// Guards for the connections that this source replaces. Their tools stay in use until this
    /// source has connected or failed, and dropping the guards then stops them.
    #[cfg(feature = "client")]
    pub(super) predecessors: Vec<DropGuard>,
    /// Makes the source's background task. It is kept so that the source can be reconnected.
    #[cfg(feature = "client")]
    pub(super) run: Arc<RunSource>,
    /// The live stderr of the source's child process, while one is running.
    pub(super) stderr: Option<StderrTail>,
    #[cfg(any(feature = "client", feature = "console"))]
    pub(super) last_failure: Option<super::status::Failure>,
    /// Stops the background task. The address of this `Arc` also tells the slot apart from a later
    /// one with the same name.
    pub(super) stop: Arc<CancellationToken>,
}

impl Slot {
    /// Whether a caller may be shown tools that the source does not list for the program.
    #[cfg(feature = "client")]
    pub(super) fn may_list_more(&self) -> bool {
        self.sessions.as_ref().is_some_and(|it| it.may_list_more())
    }

    /// Returns the status, with the latest stderr of a child process that is running.
    pub(super) fn current_status(&self) -> SourceStatus {
        let mut status = self.status.clone();
        if let Some(tail) = &self.stderr {
            status.stderr = tail.lock().iter().cloned().collect();
        }
        status
    }
}

impl Toolkit {
    /// Returns the status of each source, in the order in which they were added.
    pub fn status(&self) -> Vec<SourceStatus> {
        let contents = self.shared.contents.lock();
        contents.sources.iter().map(Slot::current_status).collect()
    }

    /// Returns the status of each source, with the start of the names of its tools.
    pub(crate) fn status_and_prefixes(&self) -> Vec<(SourceStatus, String)> {
        let contents = self.shared.contents.lock();
        let describe = |slot: &Slot| (slot.current_status(), slot.prefix.clone());
        contents.sources.iter().map(describe).collect()
    }

    /// Waits until each source has connected, or has failed at least once.
    ///
    /// Use [`status`](Self::status) afterwards to see which of them connected.
    pub async fn ready(&self) {
        let mut changes = self.changes();
        while self.is_any_source_connecting() {
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns a future that calls `then` once the toolkit is [ready](Self::ready). It does not
    /// keep the toolkit alive, and ends without the call if that is closed or dropped first.
    pub(crate) fn when_ready<F: FnOnce(&Self)>(
        &self,
        then: F,
    ) -> impl Future<Output = ()> + use<F> {
        let upgrade = self.downgrade();
        let mut changes = self.changes();
        async move {
            loop {
                match upgrade() {
                    Some(toolkit) if toolkit.is_any_source_connecting() => {}
                    Some(toolkit) => return then(&toolkit),
                    None => return,
                }
                if changes.changed().await.is_err() {
                    return;
                }
            }
        }
    }

    pub(crate) fn is_any_source_connecting(&self) -> bool {
        let contents = self.shared.contents.lock();
        contents
            .sources
            .iter()
            .any(|slot| slot.status.state == SourceState::Connecting)
    }

    pub(super) fn has_expiring_lists(&self) -> bool {
        self.shared.has_expiring_lists.load(Ordering::Relaxed)
    }

    /// Has each source read its lists again if they have expired, and waits briefly for that.
    pub(super) async fn refresh_expired_lists(&self) {
        let sources: Vec<_> = {
            let contents = self.shared.contents.lock();
            let slots = contents.sources.iter();
            slots.filter_map(|slot| slot.expiring.clone()).collect()
        };
        let refreshing = join_all(sources.iter().map(|source| source.refresh()));
        let _ = tokio::time::timeout(RELIST_WAIT, refreshing).await;
    }

    /// Removes the source with this name, and returns whether there was one.
    ///
    /// Its tools disappear at once. Its connection is closed when its calls in flight have ended.
    pub fn remove_source(&self, name: &str) -> bool {
        self.detach(|status| status.name == name)
    }

    /// Stops listing what a source provides, until it connects again.
    #[cfg(feature = "config")]
    pub(crate) fn withdraw(&self, source: Source, name: &str) {
        self.shared.change(|contents| {
            for slot in &mut contents.sources {
                if slot.status.source == source && slot.status.name == name {
                    slot.tools.clear();
                    slot.primitives.clear();
                    slot.sessions = None;
                    // Its task must not list them again.
                    slot.stop.cancel();
                }
            }
        });
    }

    /// Removes and stops the sources that match, and returns whether there were any.
    pub(crate) fn detach(&self, should_remove: impl Fn(&SourceStatus) -> bool) -> bool {
        self.shared.change(|contents| {
            let removed = contents
                .sources
                .extract_if(.., |slot| should_remove(&slot.status));
            let mut has_removed = false;
            for slot in removed {
                slot.stop.cancel();
                has_removed = true;
            }
            has_removed
        })
    }

    /// Disconnects every source, and waits until their child processes have exited.
    ///
    /// This affects all clones and views, and it does not wait for calls in flight. The tools of
    /// the sources disappear, and config files are no longer watched. The program's own tools can
    /// still be called.
    ///
    /// Dropping the last clone also disconnects the sources, but without waiting.
    pub async fn close(&self) {
        self.shared.closing.cancel();
        self.shared.change(|contents| {
            for slot in &mut contents.sources {
                slot.tools.clear();
                slot.primitives.clear();
                slot.sessions = None;
                slot.status.state = SourceState::Closed;
                slot.status.tools = 0;
            }
        });

        self.shared.background.close();
        self.shared.background.wait().await;
    }
}

#[cfg(feature = "client")]
impl Toolkit {
    /// Adds a source, replacing one of the same name and kind.
    ///
    /// If the source is enabled, `run` is spawned as its background task. `prefix` starts the names
    /// of its tools.
    pub(crate) fn attach<F>(
        &self,
        name: &str,
        source: Source,
        prefix: String,
        is_enabled: bool,
        run: impl Fn(Link) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let state = if is_enabled {
            SourceState::Connecting
        } else {
            SourceState::Disabled
        };
        let run = Arc::new(move |link| -> BoxFuture<'static, ()> { Box::pin(run(link)) });
        self.start_source(name, source, prefix, state, run);
    }

    /// Opens a new connection to the source with this name, in the background.
    ///
    /// Calls in flight finish on the old connection. Returns `false` if there is no such source, or
    /// if it is disabled.
    ///
    /// # Panics
    ///
    /// Panics if it is called outside a tokio runtime.
    pub fn reconnect(&self, name: &str) -> bool {
        // Sources of different kinds can have the same name.
        let mut matching = Vec::new();
        for slot in &self.shared.contents.lock().sources {
            if slot.status.name == name && slot.status.state != SourceState::Disabled {
                matching.push((slot.status.source, slot.prefix.clone(), slot.run.clone()));
            }
        }

        let has_matched = !matching.is_empty();
        for (source, prefix, run) in matching {
            self.start_source(name, source, prefix, SourceState::Connecting, run);
        }
        has_matched
    }

    /// Gives a source a new slot in `state`, and spawns its task if that state is `Connecting`.
    ///
    /// In a toolkit that has been closed, the state is `Closed` instead.
    fn start_source(
        &self,
        name: &str,
        source: Source,
        prefix: String,
        state: SourceState,
        run: Arc<RunSource>,
    ) {
        let stop = Arc::new(self.shared.closing.child_token());
        let state = if stop.is_cancelled() {
            SourceState::Closed
        } else {
            state
        };

        let status = SourceStatus {
            name: name.into(),
            source,
            state,
            error: None,
            stderr: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
            has_shared_state: false,
            protocol: None,
            tools: 0,
            elapsed: None,
        };
        let slot = Slot {
            status,
            prefix,
            tools: Vec::new(),
            primitives: Vec::new(),
            instructions: None,
            expiring: None,
            sessions: None,
            predecessors: Vec::new(),
            run: run.clone(),
            stderr: None,
            last_failure: None,
            stop: stop.clone(),
        };
        self.shared
            .change(|contents| add_or_replace(&mut contents.sources, slot));

        if state == SourceState::Connecting {
            let link = Link::new(&self.shared, stop);
            self.shared.background.spawn(run(link));
        }
    }
}

/// Puts `slot` in the place of the one with the same name and kind, or else at the end.
#[cfg(feature = "client")]
fn add_or_replace(slots: &mut Vec<Slot>, mut slot: Slot) {
    let existing = slots
        .iter_mut()
        .find(|old| old.status.name == slot.status.name && old.status.source == slot.status.source);

    match existing {
        // The old connection keeps serving its tools until the new one has connected or failed.
        Some(old) if slot.status.state == SourceState::Connecting => {
            slot.tools = take(&mut old.tools);
            slot.primitives = take(&mut old.primitives);
            slot.last_failure = old.last_failure.take();
            slot.predecessors = take(&mut old.predecessors);
            slot.predecessors.push((*old.stop).clone().drop_guard());
            *old = slot;
        }
        Some(old) => {
            let replaced = std::mem::replace(old, slot);
            replaced.stop.cancel();
        }
        None => slots.push(slot),
    }
}
