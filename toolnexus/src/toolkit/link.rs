//! How a server or a peer, in a task of its own, keeps its place in a toolkit up to date.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Shared, Slot, SourceState, SourceStatus, Toolkit};
use crate::tool::{Source, Tool};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// A connection that lasted this long was sound, so the next retry is quick again.
const STABLE: Duration = Duration::from_secs(10);

/// A source's hold on its slot. It does not keep the toolkit alive.
pub(crate) struct Link {
    shared: Weak<Shared>,
    stop: Arc<CancellationToken>,
    attempt: Instant,
    connected_at: Option<Instant>,
    delay: Duration,
}

pub(crate) struct Connected {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) protocol: String,
    pub(crate) instructions: Option<String>,
}

impl Toolkit {
    /// Adds a source, in place of one of the same name and kind, and starts the task that serves it.
    pub(crate) fn attach<F>(&self, name: &str, source: Source, enabled: bool, serve: impl FnOnce(Link) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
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
            protocol: None,
            tools: 0,
            elapsed: None,
        };
        let slot = Slot { status, tools: Vec::new(), instructions: None, stop: stop.clone() };
        self.shared.change(|contents| {
            match contents.sources.iter_mut().find(|old| old.status.name == name && old.status.source == source) {
                Some(old) => std::mem::replace(old, slot).stop.cancel(),
                None => contents.sources.push(slot),
            }
        });
        if state == SourceState::Connecting {
            let shared = Arc::downgrade(&self.shared);
            let link = Link { shared, stop, attempt: Instant::now(), connected_at: None, delay: FIRST_RETRY };
            self.shared.background.spawn(serve(link));
        }
    }
}

impl Link {
    /// Cancelled when the source is removed or the toolkit closes.
    pub(crate) fn stop(&self) -> CancellationToken {
        (*self.stop).clone()
    }

    pub(crate) fn connected(&mut self, connected: Connected) {
        let elapsed = *self.connected_at.get_or_insert_with(Instant::now) - self.attempt;
        self.update(|slot| {
            if slot.status.state != SourceState::Connected {
                tracing::info!(
                    "{} gives {} tools ({})",
                    slot.status.label(),
                    connected.tools.len(),
                    connected.protocol
                );
            }
            slot.status = SourceStatus {
                state: SourceState::Connected,
                error: None,
                stderr: Vec::new(),
                protocol: Some(connected.protocol),
                tools: connected.tools.len(),
                elapsed: Some(elapsed),
                ..slot.status.clone()
            };
            slot.tools = connected.tools;
            slot.instructions = connected.instructions;
        });
    }

    /// Marks the source failed. Tools it gave stay listed, and tell whoever calls them the cause.
    pub(crate) fn failed(&mut self, cause: String, stderr: Vec<String>) {
        let elapsed = self.connected_at.unwrap_or_else(Instant::now) - self.attempt;
        self.update(|slot| {
            if slot.status.error.as_ref() != Some(&cause) {
                let quoted: String = stderr.iter().flat_map(|line| ["\n  | ", line]).collect();
                tracing::warn!("{} failed: {cause}{quoted}", slot.status.label());
            }
            slot.status = SourceStatus {
                state: SourceState::Failed,
                error: Some(cause),
                stderr,
                elapsed: Some(elapsed),
                ..slot.status.clone()
            };
        });
    }

    /// Waits before the next attempt, longer each time. Returns false if there is to be none.
    pub(crate) async fn back_off(&mut self) -> bool {
        if self.connected_at.take().is_some_and(|since| since.elapsed() >= STABLE) {
            self.delay = FIRST_RETRY;
        }
        let waited = self.stop.run_until_cancelled(tokio::time::sleep(self.delay)).await;
        self.delay = (self.delay * 2).min(SLOWEST_RETRY);
        self.attempt = Instant::now();
        waited.is_some()
    }

    fn update(&self, edit: impl FnOnce(&mut Slot)) {
        let Some(shared) = self.shared.upgrade() else { return };
        shared.change(|contents| {
            let slot = contents.sources.iter_mut().find(|slot| Arc::ptr_eq(&slot.stop, &self.stop));
            slot.filter(|_| !self.stop.is_cancelled()).map(edit)
        });
    }
}
