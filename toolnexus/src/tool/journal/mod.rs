//! The journal: all that a call has done, so that running it again repeats nothing.
//!
//! A call that waits, or that a crash has cut off, runs again from its first line. That is a
//! replay. Each step, nested call, question, timer and signal is an operation with a key that is
//! the same on every run. An operation that the journal has a result for returns that result, and
//! only the others do any work. There is one mechanism for tools, handlers, sub-agents and the
//! model loop, because every fault of replay lies where two mechanisms meet.
//!
//! | File | Job |
//! |---|---|
//! | `entry`, `waits` | What is stored |
//! | `log`, `index` | The entries of a call and of those within it, and their sum |
//! | `run`, `schedule` | The state of one run, and the order in which its operations go on |
//! | `driver`, `idle`, `ending` | Polling that run, when it stops, and what it has come to |
//! | `call` | Nested calls, each with a child journal |
//! | `dropped` | Steps and calls that the code has gone on without |
//! | `undo` | Cleaning up after a call that fails |
//! | `version1` | Reading what the first release stored |

mod call;
mod divergence;
mod driver;
mod dropped;
mod ending;
mod entry;
mod idle;
mod index;
mod log;
mod operations;
mod remote_work;
mod run;
mod schedule;
mod target;
mod undo;
pub(super) mod version1;
mod waits;

use std::sync::Arc;

pub(crate) use call::OnWait;
pub(crate) use ending::Ending;
pub(crate) use entry::{
    Arrival, Entry, Fact, Listener, Question, Recorded, RecordedError, Sleep, Work,
};
use hashlink::LinkedHashSet;
pub(crate) use index::State;
pub(crate) use log::{Carrier, Log, TaskLog};
use parking_lot::{Mutex, MutexGuard};
#[cfg(feature = "client")]
pub(crate) use remote_work::{McpTask, PeerTask, RemoteWork};
use run::{Phase, Run};
pub(crate) use schedule::{Activity, Order};
pub(crate) use target::{Callee, Recovery, Target, Tools};
pub(super) use undo::Undo;
pub(crate) use waits::{AwaitedSignal, TaskNeed, Waits};

/// The journal of one call, as one run of that call uses it. Clones share the run.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Call>, Part);

/// Tells apart the tools that share one run, because one has handed its context to another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Part(u64);

/// What the calls around a nested call mean for it.
#[derive(Clone, Copy, Default)]
struct Ancestry {
    /// One of them has a driver, and so cleans up after this call if both are dropped.
    is_supervised: bool,
    /// This call or one of them would not go on after a crash.
    is_fragile: bool,
}

struct Call {
    log: Arc<Log>,
    path: String,
    ancestry: Ancestry,
    run: Mutex<Run>,
}

impl Default for Journal {
    fn default() -> Self {
        Self::new(Log::new(Carrier::Caller, []))
    }
}

impl Journal {
    /// A new run of the outermost call of `log`.
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self::at(log, String::new(), Ancestry::default())
    }

    fn at(log: Arc<Log>, path: String, ancestry: Ancestry) -> Self {
        let mut run = Run::default();
        if let Some(record) = log.index().calls.get(&path) {
            run.unreached = record
                .operations
                .keys()
                .cloned()
                .collect::<LinkedHashSet<_>>();
            run.sleeps = record.sleeps.clone();
            run.last_recorded = run.unreached.back().cloned();
            run.interruption = record.unwinding.as_ref().map(RecordedError::to_error);
        }
        Self(
            Arc::new(Call {
                log,
                path,
                ancestry,
                run: Mutex::new(run),
            }),
            Part::default(),
        )
    }

    /// A new run of the call that this one makes under `key`.
    pub(crate) fn child(&self, key: &str) -> Self {
        self.child_with(key, Recovery::Resume)
    }

    fn child_with(&self, key: &str, recovery: Recovery) -> Self {
        let ancestry = Ancestry {
            is_supervised: self.0.ancestry.is_supervised || self.run().phase != Phase::Unsupervised,
            is_fragile: self.0.ancestry.is_fragile || recovery == Recovery::Fail,
        };
        Self::at(
            self.0.log.clone(),
            index::child_path(&self.0.path, key),
            ancestry,
        )
    }

    /// Shares this run with a tool that is handed the context of another.
    pub(crate) fn for_participant(&self) -> Self {
        Self(self.0.clone(), Part(self.run().next_id()))
    }

    /// The journal for a call that is given this one from outside. Contexts get cloned and used
    /// again, and two calls must not share a run.
    pub(crate) fn for_new_call(self) -> Self {
        let is_unused = Arc::strong_count(&self.0) == 1 && self.run().is_unused();
        if is_unused || self.is_running() {
            return self;
        }
        let has_run = self.run().phase != Phase::Unsupervised;
        let entries = if has_run {
            Vec::new()
        } else {
            self.log().entries()
        };
        Self::new(Log::new(Carrier::Caller, entries))
    }

    pub(crate) fn log(&self) -> &Arc<Log> {
        &self.0.log
    }

    fn run(&self) -> MutexGuard<'_, Run> {
        self.0.run.lock()
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.0.path.is_empty()
    }

    /// Adds a fact about this call, and gives its position.
    pub(crate) fn append(&self, fact: Fact) -> u64 {
        self.run().has_appended = true;
        self.log().append(Entry {
            call: self.0.path.clone(),
            fact,
        })
    }

    /// Adds the entries of another journal, as those of the call under `key`. Answers that this one
    /// has are left out.
    pub(crate) fn graft(&self, key: &str, entries: &[Entry]) {
        let path = index::child_path(&self.0.path, key);
        let is_known = |entry: &&Entry| match &entry.fact {
            Fact::Answered { answer, .. } => !self.answers(answer.id()).is_empty(),
            _ => false,
        };
        let new: Vec<_> = entries.iter().filter(|entry| !is_known(entry)).collect();
        for entry in new {
            self.log().append(Entry {
                call: format!("{path}{}", entry.call),
                fact: entry.fact.clone(),
            });
        }
    }

    /// An id that is this call's own for `purpose`, the same on each run, and not to be guessed.
    pub(crate) fn derive(&self, purpose: &str, bytes: usize) -> String {
        self.log().derive(&self.0.path, purpose, bytes)
    }
}
