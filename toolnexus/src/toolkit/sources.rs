//! The servers and peers of a toolkit.

use std::collections::VecDeque;
#[cfg(feature = "client")]
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
#[cfg(feature = "client")]
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "client")]
use super::link::{Link, Serve};
use super::{SourceState, SourceStatus, Toolkit};
#[cfg(feature = "client")]
use crate::tool::Source;
use crate::tool::Tool;
use crate::toolkit::resources::Primitive;

/// The last lines that a process has written.
pub(crate) type Tail = Arc<Mutex<VecDeque<String>>>;

/// One server or peer.
pub(super) struct Slot {
    pub(super) status: SourceStatus,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) primitives: Vec<Arc<Primitive>>,
    pub(super) instructions: Option<String>,
    /// They end the sources that this one replaces, whose tools stand in until this one has its
    /// own.
    #[cfg(feature = "client")]
    pub(super) predecessors: Vec<tokio_util::sync::DropGuard>,
    /// What starts it, for doing so again.
    #[cfg(feature = "client")]
    pub(super) serve: Arc<super::link::Serve>,
    /// Of a child process that is running.
    pub(super) stderr: Option<Tail>,
    /// Ends its connection. Its identity tells the slot from a later one of the same name.
    pub(super) stop: Arc<CancellationToken>,
}

impl Toolkit {
    /// How each server and peer stands, in the order they were added.
    pub fn status(&self) -> Vec<SourceStatus> {
        let status = |slot: &Slot| match &slot.stderr {
            Some(tail) => SourceStatus {
                stderr: tail.lock().iter().cloned().collect(),
                ..slot.status.clone()
            },
            None => slot.status.clone(),
        };
        self.shared
            .contents
            .lock()
            .sources
            .iter()
            .map(status)
            .collect()
    }

    /// Waits until each server and peer has connected, or has failed at least once.
    pub async fn ready(&self) {
        let mut changes = self.changes();
        let connecting = || {
            self.shared
                .contents
                .lock()
                .sources
                .iter()
                .any(|slot| slot.status.state == SourceState::Connecting)
        };
        while connecting() && changes.changed().await.is_ok() {}
    }

    /// Drops the server or peer of this name, once its calls in flight have ended. Returns whether
    /// there was one.
    pub fn remove_source(&self, name: &str) -> bool {
        self.detach(|status| status.name == name)
    }

    pub(crate) fn detach(&self, is_meant: impl Fn(&SourceStatus) -> bool) -> bool {
        self.shared.change(|contents| {
            let removed = contents
                .sources
                .extract_if(.., |slot| is_meant(&slot.status));
            removed.inspect(|slot| slot.stop.cancel()).count() > 0
        })
    }

    /// Disconnects every server and peer, and waits until the child processes have ended.
    ///
    /// Dropping the last clone does the same without waiting.
    pub async fn close(&self) {
        self.shared.closing.cancel();
        self.shared.change(|contents| {
            for slot in &mut contents.sources {
                slot.tools.clear();
                slot.primitives.clear();
                slot.status = SourceStatus {
                    state: SourceState::Closed,
                    tools: 0,
                    ..slot.status.clone()
                };
            }
        });
        self.shared.background.close();
        self.shared.background.wait().await;
    }

    /// Each tool of this view with the name of the server or peer that gives it.
    #[cfg(feature = "console")]
    pub(crate) fn origins(&self) -> Vec<(Arc<dyn Tool>, Option<String>)> {
        let (catalog, contents) = (self.catalog(), self.shared.contents.lock());
        let given = contents.sources.iter().flat_map(|slot| {
            slot.tools
                .iter()
                .map(|tool| (Arc::as_ptr(tool).cast::<()>(), &slot.status.name))
        });
        let given: std::collections::HashMap<_, _> = given.collect();
        let origin = |tool: &Arc<dyn Tool>| {
            given
                .get(&Arc::as_ptr(tool).cast())
                .map(|name| (*name).clone())
        };
        catalog
            .tools()
            .iter()
            .map(|tool| (tool.clone(), origin(tool)))
            .collect()
    }
}

#[cfg(feature = "client")]
impl Toolkit {
    /// Adds a source, in place of one of the same name and kind, and starts the task that serves
    /// it.
    pub(crate) fn attach<F>(
        &self,
        name: &str,
        source: Source,
        enabled: bool,
        serve: impl Fn(Link) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        self.start(
            name,
            source,
            enabled,
            Arc::new(move |link| Box::pin(serve(link))),
        );
    }

    /// Connects to the server or peer of this name afresh. Calls in flight end on the old
    /// connection. Returns whether there is one that is not disabled.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn reconnect(&self, name: &str) -> bool {
        let is_meant =
            |slot: &&Slot| slot.status.name == name && slot.status.state != SourceState::Disabled;
        let meant: Vec<_> = self
            .shared
            .contents
            .lock()
            .sources
            .iter()
            .filter(is_meant)
            .map(|slot| (slot.status.source, slot.serve.clone()))
            .collect();
        meant
            .iter()
            .for_each(|(source, serve)| self.start(name, *source, true, serve.clone()));
        !meant.is_empty()
    }

    fn start(&self, name: &str, source: Source, enabled: bool, serve: Arc<Serve>) {
        let stop = Arc::new(self.shared.closing.child_token());
        let state = match enabled {
            _ if stop.is_cancelled() => SourceState::Closed,
            true => SourceState::Connecting,
            false => SourceState::Disabled,
        };
        let status = SourceStatus {
            name: name.into(),
            source,
            state,
            error: None,
            stderr: Vec::new(),
            skipped: Vec::new(),
            protocol: None,
            tools: 0,
            elapsed: None,
        };
        let mut slot = Slot {
            status,
            tools: Vec::new(),
            primitives: Vec::new(),
            instructions: None,
            predecessors: Vec::new(),
            serve: serve.clone(),
            stderr: None,
            stop: stop.clone(),
        };
        self.shared.change(|contents| {
            match contents
                .sources
                .iter_mut()
                .find(|old| old.status.name == name && old.status.source == source)
            {
                Some(old) if state == SourceState::Connecting => {
                    (slot.tools, slot.primitives, slot.predecessors) = (
                        take(&mut old.tools),
                        take(&mut old.primitives),
                        take(&mut old.predecessors),
                    );
                    slot.predecessors.push((*old.stop).clone().drop_guard());
                    *old = slot;
                }
                Some(old) => std::mem::replace(old, slot).stop.cancel(),
                None => contents.sources.push(slot),
            }
        });
        if state == SourceState::Connecting {
            let shared = Arc::downgrade(&self.shared);
            let link = Link {
                shared,
                stop,
                closing: self.shared.closing.clone(),
                attempt: Instant::now(),
                connected_at: None,
                failures: 0,
            };
            self.shared.background.spawn(serve(link));
        }
    }
}
