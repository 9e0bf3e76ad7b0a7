//! The entries of one outermost call and of all the calls within it, and what carries them to the
//! next run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Waits;
use super::entry::{Entry, Fact};
use super::index::Index;
use crate::support::clock::Clock;
use crate::support::ids::{fingerprint, new_id};
use crate::support::limits::{JOURNAL_BYTES, exceeded};

/// What takes a journal from one run to the next.
#[derive(Clone, Default)]
pub(crate) enum Carrier {
    /// The caller, in a `Suspension` or a `Pending`.
    #[default]
    Caller,
    /// The caller of a server, which stands ready to make a task of the call.
    Server,
    /// The log of a task. This is the only carrier that outlives a crash.
    Task(Arc<dyn TaskLog>),
}

/// A task, as the journal of its work sees it.
#[async_trait]
pub(crate) trait TaskLog: Send + Sync {
    /// Queues an entry. Entries are committed in order.
    fn append(&self, entry: Entry);

    /// Waits until all that is queued has been committed. Returns false if the task is no longer
    /// this run's.
    async fn flush(&self) -> bool;

    fn task_id(&self) -> &str;

    fn clock(&self) -> &Clock;

    /// The address of a signal, if the server knows its own.
    fn signal_url(&self, token: &str) -> Option<String>;

    /// Whether the task's store can wake it by time, and find it by its id.
    fn keeps_timers(&self) -> bool;

    /// Whether the process is about to stop, so that new work is better left to the next one.
    fn is_draining(&self) -> bool;
}

pub(crate) struct Log {
    index: Mutex<Index>,
    /// The entries themselves, unless a task keeps them.
    entries: Mutex<Vec<Entry>>,
    carrier: Carrier,
    /// The length of the entries as JSON.
    bytes: AtomicUsize,
    limit: AtomicUsize,
    pub(super) signalled: Notify,
}

impl Log {
    pub(crate) fn new(carrier: Carrier, entries: impl IntoIterator<Item = Entry>) -> Arc<Self> {
        let log = Self {
            index: Mutex::default(),
            entries: Mutex::default(),
            carrier,
            bytes: AtomicUsize::new(0),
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

    /// Takes in an entry that its carrier has already.
    pub(crate) fn absorb(&self, entry: Entry) {
        let is_signal = matches!(entry.fact, Fact::Signalled(_));
        self.apply(&mut self.index(), entry);
        if is_signal {
            self.signalled.notify_waiters();
        }
    }

    /// Adds an entry, and gives its position.
    pub(crate) fn append(&self, entry: Entry) -> u64 {
        self.append_to(&mut self.index(), entry)
    }

    /// The index stays locked throughout, so that the task's log has the entries in the same order.
    fn append_to(&self, index: &mut Index, entry: Entry) -> u64 {
        let position = index.length;
        if let Some(task) = self.task() {
            task.append(entry.clone());
        }
        self.apply(index, entry);
        position
    }

    fn apply(&self, index: &mut Index, entry: Entry) {
        self.bytes.fetch_add(json_length(&entry), Ordering::Relaxed);
        if self.task().is_none() {
            self.entries.lock().push(entry.clone());
        }
        index.apply(entry);
    }

    pub(crate) async fn flush(&self) -> bool {
        match self.task() {
            Some(task) => task.flush().await,
            None => true,
        }
    }

    pub(super) fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock()
    }

    /// The entries for a caller to carry. A task's journal gives none.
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

    /// Whether a call can be suspended until a time. If not, it sleeps in this process.
    pub(super) fn can_wake(&self) -> bool {
        match &self.carrier {
            Carrier::Caller => false,
            Carrier::Server => true,
            Carrier::Task(task) => task.keeps_timers(),
        }
    }

    /// An id of `bytes` bytes that is the same on each run, and that nobody without the journal can
    /// guess.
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

    /// Refuses a result that would take the journal past its limit.
    pub(super) fn check_room(
        &self,
        what: &str,
        result: &impl serde::Serialize,
    ) -> Result<(), String> {
        let limit = self.limit.load(Ordering::Relaxed);
        if self
            .bytes
            .load(Ordering::Relaxed)
            .saturating_add(json_length(result))
            <= limit
        {
            return Ok(());
        }
        let cause = exceeded("with it the journal", limit, "bytes", "journalBytes");
        Err(format!(
            "{what} has run, but its result is too large to keep: {cause}"
        ))
    }

    /// Refuses new work once the entries have filled the journal by themselves. They have room past
    /// the limit, so that a journal which is full of results can still record that its call has
    /// failed.
    pub(super) fn check_length(&self) -> Result<(), String> {
        const RESERVE: usize = 16 * 1024 * 1024;
        let limit = self.limit.load(Ordering::Relaxed);
        if self.bytes.load(Ordering::Relaxed) <= limit.saturating_add(RESERVE) {
            return Ok(());
        }
        Err(exceeded("the journal", limit, "bytes", "journalBytes"))
    }

    pub(crate) fn is_due(&self, waits: &Waits) -> bool {
        self.index().is_due(waits, self.clock().now())
    }

    /// Whether any step of the call, or of those within it, has an undo that has not run.
    pub(crate) fn has_undos(&self) -> bool {
        self.index()
            .calls
            .values()
            .any(|record| !record.undos.is_empty())
    }

    pub(crate) fn needs_cleanup(&self) -> bool {
        self.index().needs_cleanup("")
    }
}

fn json_length(value: &impl serde::Serialize) -> usize {
    struct Counter(usize);

    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    // Neither the counter nor an entry can fail to be written.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}
