//! Counts the open HTTP connections, and closes idle ones to make room for new ones.
//!
//! A connection costs a file descriptor and its buffers before anyone knows who has opened it. A
//! process that has no descriptors left can serve nobody, and can reach no model or database.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::support::budget::{Budget, Reservation, Resource};
use crate::support::limits::Limits;
use crate::support::throttle::Throttle;

/// A connection that was in use more recently than this may have its next request on the way.
const MIN_IDLE: Duration = Duration::from_millis(250);
/// How long a client may leave the end of a response unread before its connection counts as idle.
const MIN_STALL: Duration = Duration::from_secs(5);
/// How often a full server looks again for a connection that has become idle.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// This part of all connections is closed at once, so that not every new one needs a search.
const EVICTION_DIVISOR: usize = 16;

/// What any connection may have in its read buffer.
const OWN_BUFFER_BYTES: usize = 16 * 1024;
/// What all connections together may have beyond that: once for the heads of requests that are
/// still arriving, and once for the buffers that earlier requests have made grow.
const SHARED_BUFFER_BYTES: usize = 16 * 1024 * 1024;

/// Returns `connections`, lowered so that a third of the process's file descriptors, or 4,096 if
/// that is less, stay free for outgoing connections, child processes and files.
pub(crate) fn max_connections(limits: &Limits) -> usize {
    #[cfg(unix)]
    const MAX_SPARE_FILES: u64 = 4096;

    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        let allowed =
            usize::try_from(files - (files / 3).min(MAX_SPARE_FILES)).unwrap_or(usize::MAX);
        return limits.connections.min(allowed).max(1);
    }
    limits.connections.max(1)
}

pub(super) struct Connections {
    max: usize,
    open: Mutex<HashMap<u64, Arc<Activity>>>,
    next_id: AtomicU64,
    closed: Notify,
    /// True while a new connection waits for room.
    is_crowded: AtomicBool,
    heads: Arc<Budget>,
    buffers: Arc<Budget>,
    warnings: Throttle,
}

/// What one connection is doing.
pub(super) struct Activity {
    state: Mutex<State>,
    /// Notified to close the connection.
    pub(super) evicted: Notify,
}

struct State {
    /// The requests whose responses have not been handed to the socket in full.
    responses: usize,
    /// The requests whose bodies are still being read, if only to be discarded.
    bodies: usize,
    last_active: Instant,
    is_write_blocked: bool,
    /// What has been read of a request that has not begun yet.
    head_bytes: usize,
    head: Reservation,
    /// The most that the read buffer has held. It never shrinks.
    buffer_bytes: usize,
    buffer: Reservation,
}

/// Counts a connection as open until it is dropped.
pub(super) struct Registration {
    connections: Arc<Connections>,
    id: u64,
    pub(super) activity: Arc<Activity>,
}

/// Counts a connection as busy until it is dropped.
pub(super) struct Responding(Arc<Activity>);

/// Marks what a connection reads as part of a body until it is dropped.
pub(super) struct ReadingBody(Arc<Activity>);

impl Connections {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        // Nobody is told of a refusal: the connection is closed.
        let shared_buffer = || Budget::new(SHARED_BUFFER_BYTES, 100, Resource::default());
        Arc::new(Self {
            max: max_connections(limits),
            open: Mutex::default(),
            next_id: AtomicU64::new(0),
            closed: Notify::new(),
            is_crowded: AtomicBool::new(false),
            heads: shared_buffer(),
            buffers: shared_buffer(),
            warnings: Throttle::new(1, "warnings of too many connections"),
        })
    }

    /// Counts a new connection, once there is room for it.
    pub(super) async fn register(self: &Arc<Self>) -> Registration {
        while self.open.lock().len() >= self.max {
            self.is_crowded.store(true, Ordering::Relaxed);
            self.evict_idle();
            let _ = timeout(RETRY_INTERVAL, self.closed.notified()).await;
        }
        self.is_crowded.store(false, Ordering::Relaxed);

        let state = State {
            responses: 0,
            bodies: 0,
            last_active: Instant::now(),
            is_write_blocked: false,
            head_bytes: 0,
            head: self.heads.account(None).empty(),
            buffer_bytes: 0,
            buffer: self.buffers.account(None).empty(),
        };
        let activity = Arc::new(Activity {
            state: Mutex::new(state),
            evicted: Notify::new(),
        });
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.open.lock().insert(id, activity.clone());
        Registration {
            connections: self.clone(),
            id,
            activity,
        }
    }

    /// Tells the connections that have been idle the longest to close.
    pub(super) fn evict_idle(&self) {
        let open = self.open.lock();
        let mut idle: Vec<_> = open
            .values()
            .filter_map(|activity| Some((activity.idle_since()?, activity)))
            .collect();
        idle.sort_unstable_by_key(|(since, _)| *since);
        idle.truncate(self.max.div_ceil(EVICTION_DIVISOR));
        for (_, activity) in &idle {
            activity.evicted.notify_one();
        }

        if !idle.is_empty() && self.warnings.allows() {
            tracing::warn!(
                "idle connections are closed to make room for new ones; {} may be open, by \
                 `toolnexus.limits.connections` and the limit on open files (`ulimit -n`)",
                self.max
            );
        }
    }

    /// Whether a connection should close after the response that it is about to send, because
    /// others wait for its place or for the memory of its buffer.
    pub(super) fn should_close(&self, activity: &Activity) -> bool {
        let mut state = activity.state.lock();
        // A buffer doubles after a read that fills it.
        let shared_bytes = 2 * state.buffer_bytes.saturating_sub(OWN_BUFFER_BYTES);
        state.buffer.try_grow_to(shared_bytes).is_err() || self.is_crowded.load(Ordering::Relaxed)
    }
}

impl Activity {
    /// Returns when the connection was last active, if it is idle enough to be closed.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        let patience = if state.is_write_blocked {
            MIN_STALL
        } else {
            MIN_IDLE
        };
        let is_idle = state.responses == 0 && state.last_active.elapsed() >= patience;
        is_idle.then_some(state.last_active)
    }

    pub(super) fn begin_request(self: &Arc<Self>) -> (ReadingBody, Responding) {
        let mut state = self.state.lock();
        state.bodies += 1;
        state.responses += 1;
        state.head_bytes = 0;
        state.head.resize(0);
        (ReadingBody(self.clone()), Responding(self.clone()))
    }

    /// Records a read, and returns false if there is no room for what it has brought.
    ///
    /// A read is no activity, or a client could keep its place by sending a head byte by byte.
    pub(super) fn record_read(&self, bytes: usize) -> bool {
        let mut state = self.state.lock();
        state.buffer_bytes = state.buffer_bytes.max(bytes);
        if state.bodies > 0 {
            return true;
        }

        // The first read may bring a whole request with its body, so only later ones show a long
        // head.
        let shared_bytes = state.head_bytes.saturating_sub(OWN_BUFFER_BYTES);
        state.head_bytes += bytes;
        state.buffer_bytes = state.buffer_bytes.max(state.head_bytes);
        state.head.try_grow_to(2 * shared_bytes).is_ok()
    }

    pub(super) fn record_write(&self, is_blocked: bool) {
        let mut state = self.state.lock();
        if !(is_blocked && state.is_write_blocked) {
            state.last_active = Instant::now();
        }
        state.is_write_blocked = is_blocked;
    }
}

impl Drop for Responding {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.last_active = Instant::now();
        state.responses -= 1;
    }
}

impl Drop for ReadingBody {
    fn drop(&mut self) {
        self.0.state.lock().bodies -= 1;
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
        self.connections.closed.notify_one();
    }
}
