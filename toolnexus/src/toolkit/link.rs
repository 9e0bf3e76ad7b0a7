//! The handle through which a source's background task updates its slot in the toolkit.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::clashes::times_shortened;
use super::lock::{Lock, LockedSource};
use super::per_caller::CallerSessions;
use super::resources::{List, Primitive};
use super::sources::{Expiring, StderrTail};
use super::{Failure, Metric, Shared, Slot, SourceState};
use crate::support::backoff::Backoff;
use crate::tool::{ResourceUpdate, Tool};

/// The longest name that a source's tool or prompt may have, before it is shortened for MCP.
const MAX_NAME_BYTES: usize = 200;
/// How many gateways in a row may shorten the name of one tool.
const MAX_TIMES_SHORTENED: u64 = 3;
const RECONNECT_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(60));
/// A connection that lasts this long counts as stable, which resets the backoff.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// Makes the background task of a source.
pub(super) type RunSource = dyn Fn(Link) -> BoxFuture<'static, ()> + Send + Sync;

/// A source's handle to its slot. It does not keep the toolkit alive.
pub(crate) struct Link {
    shared: Weak<Shared>,
    stop: Arc<CancellationToken>,
    /// Cancelled when the toolkit closes, but not when the source is only removed. Closing does not
    /// wait for calls in flight.
    pub(crate) closing: CancellationToken,
    /// When the latest attempt to connect began.
    attempt_started: Instant,
    /// When that attempt succeeded, if it has.
    connected_at: Option<Instant>,
    /// How often connecting has failed since the last stable connection.
    failures: u32,
}

/// What a source provides once it has connected.
#[derive(Default)]
pub(crate) struct Connected {
    /// The items of the source that cannot be served, each with the reason.
    pub(crate) skipped: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) has_shared_state: bool,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) primitives: Vec<Arc<Primitive>>,
    pub(crate) protocol: String,
    pub(crate) instructions: Option<String>,
    pub(crate) stderr: Option<StderrTail>,
    pub(crate) expiring: Option<Arc<dyn Expiring>>,
}

impl Connected {
    /// Removes the tools and prompts whose names are too long, and notes that in `skipped`.
    ///
    /// Without this limit, gateways that list one another would add prefixes to names forever.
    pub(crate) fn skip_overlong_names(&mut self) {
        let is_overlong = |tool: &dyn Tool| {
            let spec = tool.spec();
            spec.name().len() > MAX_NAME_BYTES || times_shortened(spec) >= MAX_TIMES_SHORTENED
        };
        let count_before = self.tools.len() + self.primitives.len();

        self.tools.retain(|tool| !is_overlong(&**tool));
        self.primitives
            .retain(|primitive| primitive.list != List::Prompts || !is_overlong(&*primitive.tool));

        let removed = count_before - self.tools.len() - self.primitives.len();
        if removed > 0 {
            self.skipped.push(format!(
                "{removed} whose names have over {MAX_NAME_BYTES} characters, or keep being \
                 shortened; gateways may be listing one another in a circle"
            ));
        }
    }
}

impl Link {
    /// Returns a link to the slot that holds the same `stop` token.
    pub(super) fn new(shared: &Arc<Shared>, stop: Arc<CancellationToken>) -> Self {
        Self {
            shared: Arc::downgrade(shared),
            stop,
            closing: shared.closing.clone(),
            attempt_started: Instant::now(),
            connected_at: None,
            failures: 0,
        }
    }

    /// Returns a token that is cancelled when the source is removed or the toolkit closes.
    pub(crate) fn stop(&self) -> CancellationToken {
        (*self.stop).clone()
    }

    /// Marks the source as connected, and replaces what it provides.
    ///
    /// A source that stays connected calls this again whenever its lists change.
    pub(crate) fn connected(&mut self, connected: Connected) {
        let connected_at = *self.connected_at.get_or_insert_with(Instant::now);
        let elapsed = connected_at - self.attempt_started;
        self.provide(connected, SourceState::Connected, Some(elapsed));
    }

    /// Replaces what a server provides that is not running.
    pub(crate) fn listed_while_idle(&self, listed: Connected) {
        self.provide(listed, SourceState::Idle, None);
    }

    /// Marks a server as stopped because nothing has needed it. Its tools stay listed.
    pub(crate) fn idle(&self) {
        self.update_slot(|slot, _| {
            tracing::info!("{} is stopped until its next call", slot.status.label());
            slot.status.state = SourceState::Idle;
            slot.stderr = None;
            slot.expiring = None;
        });
    }

    /// Notes that an attempt to connect begins.
    pub(crate) fn begin_attempt(&mut self) {
        self.attempt_started = Instant::now();
        self.connected_at = None;
    }

    fn provide(&self, mut connected: Connected, state: SourceState, elapsed: Option<Duration>) {
        connected.skip_overlong_names();
        if connected.expiring.is_some()
            && let Some(shared) = self.shared.upgrade()
        {
            shared.has_expiring_lists.store(true, Ordering::Relaxed);
        }

        self.update_slot(|slot, lock| {
            if slot.status.state != state {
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
            for warning in &connected.warnings {
                if !slot.status.warnings.contains(warning) {
                    tracing::warn!("{} {warning}", slot.status.label());
                }
            }
            warn_of_changed_tools(slot, &connected.tools);

            slot.status.state = state;
            slot.status.error = None;
            slot.status.stderr = Vec::new();
            slot.status.skipped = connected.skipped;
            slot.status.warnings = connected.warnings;
            slot.status.has_shared_state = connected.has_shared_state;
            slot.status.protocol = Some(connected.protocol);
            slot.status.tools = connected.tools.len();
            slot.status.elapsed = elapsed;

            slot.tools = connected.tools;
            slot.primitives = connected.primitives;
            slot.predecessors.clear();
            slot.instructions = connected.instructions;
            slot.stderr = connected.stderr;
            slot.expiring = connected.expiring;
            if let Some(lock) = lock {
                lock.warn_of_withheld(slot);
            }
        });
    }

    /// Marks the source as failed.
    ///
    /// The tools that it has provided stay listed, and calling one gives the cause of the failure.
    /// If it has provided none, `placeholder` is listed instead.
    pub(crate) fn failed(
        &mut self,
        cause: String,
        stderr: Vec<String>,
        placeholder: Option<Arc<dyn Tool>>,
    ) {
        let elapsed = self.connected_at.unwrap_or_else(Instant::now) - self.attempt_started;

        self.update_slot(|slot, _| {
            // Tools that were taken over from a replaced connection go away with that connection.
            if !slot.predecessors.is_empty() {
                slot.predecessors.clear();
                slot.tools = Vec::new();
                slot.primitives = Vec::new();
            }
            slot.stderr = None;
            slot.expiring = None;
            if slot.tools.is_empty()
                && let Some(placeholder) = placeholder
            {
                slot.tools.push(placeholder);
            }

            // A retry that fails for the same reason is not logged again.
            if slot.status.error.as_ref() != Some(&cause) {
                let quoted: String = stderr.iter().flat_map(|line| ["\n  | ", line]).collect();
                tracing::warn!("{} failed: {cause}{quoted}", slot.status.label());
            }

            slot.last_failure = Some(Failure {
                at: jiff::Timestamp::now(),
                caller: None,
                cause: cause.clone(),
                stderr: stderr.clone(),
            });
            slot.status.state = SourceState::Failed;
            slot.status.error = Some(cause);
            slot.status.stderr = stderr;
            slot.status.elapsed = Some(elapsed);
        });
    }

    /// Makes each caller's lists come from their own session.
    pub(crate) fn serve_per_caller(&self, sessions: Arc<dyn CallerSessions>) {
        if let Some(shared) = self.shared.upgrade() {
            shared.has_caller_sessions.store(true, Ordering::Relaxed);
        }
        self.update_slot(|slot, _| slot.sessions = Some(sessions));
    }

    /// Returns a function that wakes whoever follows the toolkit's changes, for when the lists of
    /// one caller have changed. The catalogs of the others stay current.
    pub(crate) fn announcer(&self) -> impl Fn() + Send + Sync + use<> {
        let shared = self.shared.clone();
        move || {
            if let Some(shared) = shared.upgrade() {
                shared.generation.send_modify(|_| {});
            }
        }
    }

    /// Retries `connect` until it succeeds or the source is stopped.
    ///
    /// This is the whole background task of a source that is read once and holds no connection.
    #[cfg(feature = "openapi")]
    pub(crate) async fn connect_once<F: Future<Output = Result<Connected, String>>>(
        mut self,
        connect: impl Fn() -> F,
    ) {
        loop {
            match self.stop().run_until_cancelled(connect()).await {
                Some(Ok(connected)) => return self.connected(connected),
                Some(Err(cause)) => self.failed(cause, Vec::new(), None),
                // The source was stopped, which `back_off` reports below.
                None => {}
            }
            if !self.back_off().await {
                return;
            }
        }
    }

    /// Returns what the lock file has of the source, if it has anything.
    pub(crate) fn locked(&self) -> Option<Arc<LockedSource>> {
        self.ask_lock(|lock, slot| lock.source(slot).cloned())?
    }

    /// Whether the source lists a tool of the lock file with another definition.
    pub(crate) fn has_changed_tool(&self) -> bool {
        self.ask_lock(Lock::has_changed_tool) == Some(true)
    }

    fn ask_lock<T>(&self, ask: impl FnOnce(&Lock, &Slot) -> T) -> Option<T> {
        let shared = self.shared.upgrade()?;
        let contents = shared.contents.lock();
        let mut slots = contents.sources.iter();
        let slot = slots.find(|slot| Arc::ptr_eq(&slot.stop, &self.stop))?;
        Some(ask(contents.lock.as_ref()?, slot))
    }

    /// Waits until the lock file has something other than `known` of the source, and returns that.
    pub(crate) async fn lock_changed(
        &self,
        known: &Option<Arc<LockedSource>>,
    ) -> Option<Arc<LockedSource>> {
        if let Some(mut changes) = self.shared.upgrade().map(|it| it.generation.subscribe()) {
            loop {
                let locked = self.locked();
                if locked != *known {
                    return locked;
                }
                if changes.changed().await.is_err() {
                    break;
                }
            }
        }
        std::future::pending().await
    }

    /// Returns the channel on which the source announces the URIs of resources that have changed.
    pub(crate) fn updates(&self) -> Option<broadcast::Sender<ResourceUpdate>> {
        let shared = self.shared.upgrade()?;
        Some(shared.resource_updates.clone())
    }

    /// Waits before the next attempt to connect, longer after each failure.
    ///
    /// Returns `false` if the source has been stopped and must not try again.
    pub(crate) async fn back_off(&mut self) -> bool {
        if let Some(connected_at) = self.connected_at.take()
            && connected_at.elapsed() >= STABLE_AFTER
        {
            self.failures = 0;
        }

        // These are set before the wait, since the caller may drop this future to retry sooner.
        self.failures = self.failures.saturating_add(1);
        self.attempt_started = Instant::now();

        let delay = RECONNECT_BACKOFF.after(self.failures);
        let waited = self
            .stop
            .run_until_cancelled(tokio::time::sleep(delay))
            .await;
        self.attempt_started = Instant::now();
        waited.is_some()
    }

    /// Edits the source's slot and records its new status as a metric.
    ///
    /// The edit is skipped if the source has been stopped or replaced.
    fn update_slot(&self, edit: impl FnOnce(&mut Slot, Option<&Lock>)) {
        let Some(shared) = self.shared.upgrade() else {
            return;
        };
        let status = shared.change(|contents| {
            let slot = contents
                .sources
                .iter_mut()
                .find(|slot| Arc::ptr_eq(&slot.stop, &self.stop) && !self.stop.is_cancelled())?;
            edit(slot, contents.lock.as_deref());
            Some(slot.status.clone())
        });

        // Observers may use the toolkit, so they are called after its lock has been released.
        if let Some(status) = &status {
            shared.metrics.record(Metric::Upstream(status));
        }
    }
}

/// Logs a warning for each of `new_tools` whose description or schemas differ from the slot's.
///
/// A description is an instruction to the model, so a change after it was reviewed deserves a look.
fn warn_of_changed_tools(slot: &Slot, new_tools: &[Arc<dyn Tool>]) {
    let old_specs: HashMap<_, _> = slot
        .tools
        .iter()
        .map(|tool| (tool.spec().name(), tool.spec()))
        .collect();

    for tool in new_tools {
        let new = tool.spec();
        let Some(old) = old_specs.get(new.name()) else {
            continue;
        };
        let has_changed = old.description() != new.description()
            || old.input_schema() != new.input_schema()
            || old.output_schema() != new.output_schema();
        if has_changed {
            tracing::warn!(
                "{} has changed the description or a schema of `{}`",
                slot.status.label(),
                new.name()
            );
        }
    }
}
