//! The entries of one outermost call and of all its nested calls, and where they are kept between
//! runs.
//!
//! Appending is synchronous and only queues an entry, so that destructors and code that is not
//! async can record facts. Code that must not proceed before an entry is stored awaits a flush.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Waits;
use super::entry::{Entry, Fact};
use super::index::Index;
use crate::support::budget::{Account, Reservation};
use crate::support::clock::Clock;
use crate::support::heap_size::Footprint;
use crate::support::ids::{fingerprint, new_id};
use crate::support::limits::{JOURNAL_BYTES, exceeded};
use crate::support::memory::{self, BASE_BYTES};

/// How far the entries may grow past the limit on results, so that a journal which is full of
/// results can still record that its call has failed.
const RESERVE_BYTES: usize = 16 * 1024 * 1024;

/// Who keeps a journal from one run to the next.
#[derive(Clone, Default)]
pub(crate) enum Carrier {
    /// The program's own code keeps it, in a `Suspension` or a `Pending`.
    #[default]
    Caller,
    /// A server or its client keeps it, and the server can turn the call into a task.
    Server,
    /// A task's log keeps it. This is the only carrier that outlives a crash.
    Task(Arc<dyn TaskLog>),
}

/// What a journal needs from the task that it belongs to.
#[async_trait]
pub(crate) trait TaskLog: Send + Sync {
    /// Queues an entry that takes `bytes` of memory. Entries are committed in order.
    fn append(&self, entry: Entry, bytes: usize);

    /// Waits until everything that is queued has been committed. Returns false if this run no
    /// longer owns the task.
    async fn flush(&self) -> bool;

    fn task_id(&self) -> &str;

    fn clock(&self) -> &Clock;

    /// Returns the URL of a signal, if the server knows its own address.
    fn signal_url(&self, token: &str) -> Option<String>;

    /// Returns true if the task's store can wake it at a given time, and find it by its id.
    fn supports_timers(&self) -> bool;

    /// Lets another task run in this one's place, while this one only waits for another.
    fn give_up_slot(&self);

    /// Waits for a turn to run again, if the slot has been given up.
    async fn reclaim_slot(&self);

    /// Returns true if the process is about to stop, so that new work is better left to the next
    /// one.
    fn is_draining(&self) -> bool;
}

/// The append-only log that the journals of one outermost call and its nested calls share.
pub(crate) struct Log {
    index: Mutex<Index>,
    /// The entries themselves. This stays empty if a task keeps them.
    entries: Mutex<Vec<Entry>>,
    carrier: Carrier,
    /// The total length of the entries as JSON.
    bytes: AtomicUsize,
    /// The memory of the entries, and its reservation once that is worth counting.
    memory: Mutex<(usize, Option<Reservation>)>,
    /// The limit `journalBytes`.
    limit: AtomicUsize,
    /// Notified when the value of a signal arrives.
    pub(super) signalled: Notify,
}

impl Log {
    pub(crate) fn new(carrier: Carrier, entries: impl IntoIterator<Item = Entry>) -> Arc<Self> {
        let log = Self {
            index: Mutex::default(),
            entries: Mutex::default(),
            carrier,
            bytes: AtomicUsize::new(0),
            memory: Mutex::default(),
            limit: AtomicUsize::new(JOURNAL_BYTES),
            signalled: Notify::new(),
        };
        for entry in entries {
            log.absorb(entry);
        }
        Arc::new(log)
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Ordering::Relaxed);
    }

    /// Adds an entry that the carrier has stored already.
    pub(crate) fn absorb(&self, entry: Entry) {
        let is_signal = matches!(entry.fact, Fact::Signalled(_));
        let footprint = Footprint::of(&entry);
        self.apply(&mut self.index(), entry, footprint);
        if is_signal {
            self.signalled.notify_waiters();
        }
    }

    /// Appends a new entry, and returns its position.
    pub(crate) fn append(&self, entry: Entry) -> u64 {
        self.append_to(&mut self.index(), entry)
    }

    /// Appends an entry under the lock of the index, so that the task's log gets the entries in the
    /// same order as the index.
    fn append_to(&self, index: &mut Index, entry: Entry) -> u64 {
        let position = index.length;
        let entry = match self.task() {
            Some(task) => entry.at(task.clock().now()),
            None => entry,
        };
        let footprint = Footprint::of(&entry);
        if let Some(task) = self.task() {
            task.append(entry.clone(), footprint.parsed());
        }
        self.apply(index, entry, footprint);
        position
    }

    fn apply(&self, index: &mut Index, entry: Entry, footprint: Footprint) {
        self.bytes.fetch_add(footprint.text, Ordering::Relaxed);
        self.count_memory(footprint);
        if self.task().is_none() {
            self.entries.lock().push(entry.clone());
        }
        index.apply(entry);
    }

    /// Counts an entry against its caller's memory. A fact is never refused, so this may overdraw
    /// the account, which then refuses the caller's next requests and results.
    fn count_memory(&self, entry: Footprint) {
        let (bytes, reservation) = &mut *self.memory.lock();
        // The index has one copy, and the carrier the other.
        *bytes += 2 * entry.parsed();
        if reservation.is_none() && *bytes > BASE_BYTES {
            *reservation = memory::account().map(Account::empty);
        }
        if let Some(reservation) = reservation {
            reservation.resize(*bytes);
        }
    }

    /// Waits until all entries are committed. Returns false if this run no longer owns the task.
    pub(crate) async fn flush(&self) -> bool {
        match self.task() {
            Some(task) => task.flush().await,
            None => true,
        }
    }

    pub(super) fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock()
    }

    /// Returns the entries for a caller to keep. It returns none if a task keeps them.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        self.entries.lock().clone()
    }

    pub(crate) fn carrier(&self) -> &Carrier {
        &self.carrier
    }

    pub(crate) fn task(&self) -> Option<&dyn TaskLog> {
        match &self.carrier {
            Carrier::Task(task) => Some(&**task),
            Carrier::Caller | Carrier::Server => None,
        }
    }

    pub(crate) fn clock(&self) -> Clock {
        self.task()
            .map(|task| task.clock().clone())
            .unwrap_or_default()
    }

    /// Returns true if a call can be suspended and woken at a given time. If not, it sleeps in this
    /// process.
    pub(crate) fn can_wake(&self) -> bool {
        match &self.carrier {
            Carrier::Caller => false,
            Carrier::Server => true,
            Carrier::Task(task) => task.supports_timers(),
        }
    }

    /// Derives an id of `bytes` bytes that is the same on each run, and that nobody without the
    /// journal can guess.
    pub(super) fn derive(&self, call: &str, purpose: &str, bytes: usize) -> String {
        let mut index = self.index();
        if index.salt.is_none() {
            self.append_to(&mut index, Entry::root(Fact::Begun { salt: new_id() }));
        }
        let salt = index.salt.as_deref().unwrap_or_default();
        fingerprint(
            &[salt.as_bytes(), call.as_bytes(), purpose.as_bytes()],
            bytes,
        )
    }

    /// Fails if `result` would take the journal past its limit. `what` names the work that returned
    /// it.
    pub(super) fn check_room(
        &self,
        what: &str,
        result: &impl serde::Serialize,
    ) -> Result<(), String> {
        let limit = self.limit.load(Ordering::Relaxed);
        let used = self.bytes.load(Ordering::Relaxed);
        if used.saturating_add(Footprint::of(result).text) <= limit {
            return Ok(());
        }

        let cause = exceeded("with it the journal", limit, "bytes", "journalBytes");
        Err(format!(
            "{what} has run, but its result is too large to keep: {cause}"
        ))
    }

    /// Fails once the entries have used up both the limit and the reserve, so that no new work
    /// begins.
    pub(super) fn check_length(&self) -> Result<(), String> {
        let limit = self.limit.load(Ordering::Relaxed);
        if self.bytes.load(Ordering::Relaxed) <= limit.saturating_add(RESERVE_BYTES) {
            return Ok(());
        }
        Err(exceeded("the journal", limit, "bytes", "journalBytes"))
    }

    /// Returns true if something in `waits` has happened.
    pub(crate) fn is_due(&self, waits: &Waits) -> bool {
        self.index().is_due(waits, self.clock().now())
    }

    /// Returns true if a step of any call in this log has an undo that has not run.
    pub(crate) fn has_undos(&self) -> bool {
        self.index()
            .calls
            .values()
            .any(|record| !record.pending_undos.is_empty())
    }

    /// Returns true if the outermost call, or an unfinished call nested in it, has undos to run or
    /// remote work to release.
    pub(crate) fn needs_cleanup(&self) -> bool {
        self.index().needs_cleanup("")
    }
}
