//! The servers and peers of a toolkit.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{SourceState, SourceStatus, Toolkit};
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
