//! How a server or a peer, in a task of its own, keeps its place in a toolkit up to date.

use std::mem::take;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::sources::Tail;
use super::{Metric, Shared, Slot, SourceState, SourceStatus};
use crate::support::backoff::Backoff;
use crate::tool::Tool;
use crate::toolkit::resources::{List, Primitive};

const MAX_NAME: usize = 200;
const RECONNECTS: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
/// A connection that lasted this long was sound, so the next retry is quick again.
const STABLE: Duration = Duration::from_secs(10);

pub(super) type Serve = dyn Fn(Link) -> futures_util::future::BoxFuture<'static, ()> + Send + Sync;

/// A source's hold on its slot. It does not keep the toolkit alive.
pub(crate) struct Link {
    pub(super) shared: Weak<Shared>,
    pub(super) stop: Arc<CancellationToken>,
    /// Cancelled only when the toolkit closes, which does not wait for calls in flight.
    pub(crate) closing: CancellationToken,
    pub(super) attempt: Instant,
    pub(super) connected_at: Option<Instant>,
    /// How often connecting has failed since the last connection that was stable.
    pub(super) failures: u32,
}

#[derive(Default)]
pub(crate) struct Connected {
    /// What it has that cannot be served, each with the reason.
    pub(crate) skipped: Vec<String>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) primitives: Vec<Arc<Primitive>>,
    pub(crate) protocol: String,
    pub(crate) instructions: Option<String>,
    pub(crate) stderr: Option<Tail>,
}

impl Link {
    /// Cancelled when the source is removed or the toolkit closes.
    pub(crate) fn stop(&self) -> CancellationToken {
        (*self.stop).clone()
    }

    pub(crate) fn connected(&mut self, mut connected: Connected) {
        // Gateways that list one another would otherwise add a prefix to every name for ever.
        let too_long = connected
            .tools
            .extract_if(.., |tool| tool.spec().name().len() > MAX_NAME)
            .count();
        let too_long = too_long
            + connected
                .primitives
                .extract_if(.., |primitive| {
                    primitive.tool.spec().name().len() > MAX_NAME && primitive.list == List::Prompts
                })
                .count();
        connected.skipped.extend((too_long > 0).then(|| format!("{too_long} whose names have over {MAX_NAME} characters; gateways may be listing one another in a circle")));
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
            for skipped in &connected.skipped {
                tracing::warn!("{} leaves out {skipped}", slot.status.label());
            }
            slot.status = SourceStatus {
                skipped: connected.skipped,
                state: SourceState::Connected,
                error: None,
                stderr: Vec::new(),
                protocol: Some(connected.protocol),
                tools: connected.tools.len(),
                elapsed: Some(elapsed),
                ..slot.status.clone()
            };
            warn_of_changes(slot, &connected.tools);
            (slot.tools, slot.primitives) = (connected.tools, connected.primitives);
            slot.predecessors.clear();
            (slot.instructions, slot.stderr) = (connected.instructions, connected.stderr);
        });
    }

    /// Marks the source failed. Tools it gave stay listed, and tell whoever calls them the cause.
    /// If it gave none, `stand_in` is listed.
    pub(crate) fn failed(
        &mut self,
        cause: String,
        stderr: Vec<String>,
        stand_in: Option<Arc<dyn Tool>>,
    ) {
        let elapsed = self.connected_at.unwrap_or_else(Instant::now) - self.attempt;
        self.update(|slot| {
            if !take(&mut slot.predecessors).is_empty() {
                (slot.tools, slot.primitives) = Default::default();
            }
            slot.stderr = None;
            slot.tools
                .extend(stand_in.filter(|_| slot.tools.is_empty()));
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

    /// Tries `connect` until it works, for a source that is read once and holds no connection.
    pub(crate) async fn connect_once<F: Future<Output = Result<Connected, String>>>(
        mut self,
        connect: impl Fn() -> F,
    ) {
        loop {
            match self.stop().run_until_cancelled(connect()).await {
                Some(Ok(connected)) => return self.connected(connected),
                Some(Err(cause)) => self.failed(cause, Vec::new(), None),
                None => {}
            }
            if !self.back_off().await {
                return;
            }
        }
    }

    /// What passes on the URIs of the source's resources as they change.
    pub(crate) fn updates(&self) -> Option<tokio::sync::broadcast::Sender<Arc<str>>> {
        self.shared.upgrade().map(|shared| shared.updates.clone())
    }

    /// Waits before the next attempt, longer each time. Returns false if there is to be none.
    pub(crate) async fn back_off(&mut self) -> bool {
        if self
            .connected_at
            .take()
            .is_some_and(|since| since.elapsed() >= STABLE)
        {
            self.failures = 0;
        }
        // These are set before the wait, since the caller may cut it short.
        self.failures = self.failures.saturating_add(1);
        self.attempt = Instant::now();
        let delay = RECONNECTS.after(self.failures);
        let waited = self
            .stop
            .run_until_cancelled(tokio::time::sleep(delay))
            .await;
        self.attempt = Instant::now();
        waited.is_some()
    }

    fn update(&self, edit: impl FnOnce(&mut Slot)) {
        let Some(shared) = self.shared.upgrade() else {
            return;
        };
        let status = shared.change(|contents| {
            let slot = contents
                .sources
                .iter_mut()
                .find(|slot| Arc::ptr_eq(&slot.stop, &self.stop) && !self.stop.is_cancelled())?;
            edit(slot);
            Some(slot.status.clone())
        });
        status
            .iter()
            .for_each(|status| shared.metrics.record(Metric::Upstream(status)));
    }
}

/// A description is an instruction to the model, so one that changes after it was reviewed is worth
/// a look.
fn warn_of_changes(slot: &Slot, tools: &[Arc<dyn Tool>]) {
    let known: std::collections::HashMap<_, _> = slot
        .tools
        .iter()
        .map(|tool| (tool.spec().name(), tool.spec()))
        .collect();
    for (new, old) in tools
        .iter()
        .filter_map(|tool| Some((tool.spec(), *known.get(tool.spec().name())?)))
    {
        if (old.description(), old.input_schema(), old.output_schema())
            != (new.description(), new.input_schema(), new.output_schema())
        {
            tracing::warn!(
                "{} has changed the description or a schema of `{}`",
                slot.status.label(),
                new.name()
            );
        }
    }
}
