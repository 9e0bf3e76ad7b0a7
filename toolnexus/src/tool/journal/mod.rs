//! The journal: a record of everything that a call has done, so that running it again repeats
//! nothing.
//!
//! A future cannot be stored, and a call may wait for days or lose its process. So a call that
//! waits, or that a crash has cut off, runs again from its first line. That is a replay. Each step,
//! nested call, question, timer and signal is an operation, with a key that is the same on every
//! run. An operation whose result is in the journal returns that result, and only the others do any
//! work.
//!
//! Tools, handlers, sub-agents and the model loop all share this one mechanism. They nest in each
//! other, and with a mechanism for each, every boundary between two would be a place to repeat or
//! lose work.
//!
//! | Term | Meaning |
//! |---|---|
//! | run | One execution of a call's code, from its first line until it returns or is dropped |
//! | driver | The future that polls a run, and decides when it stops |
//! | to unwind | To clean up after a call that has failed or been cancelled, by running its undos |
//! | cut off | Started with no recorded result, because of a crash or a dropped future |
//! | orphan | A nested call whose future has been dropped, which the driver polls to its end |
//!
//! | Files | Job |
//! |---|---|
//! | `entry`, `waits`, `remote_work`, `spending` | The stored format |
//! | `log`, `index`, `operations` | The entries of a call and its nested calls, and lookups |
//! | `run`, `schedule` | The state of one run, and the order in which its operations proceed |
//! | `driver`, `idle`, `ending` | Polling a run, deciding when it stops, and its result |
//! | `call`, `target` | Nested calls, each with a child journal |
//! | `dropped` | Steps and calls whose futures the code has dropped |
//! | `divergence` | Detecting a replay that differs from an earlier run |
//! | `script` | What the journal says of the calls of a script |
//! | `undo` | Unwinding |
//! | `version1` | Reading format version 1 |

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
mod script;
mod spending;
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
pub(crate) use index::State;
#[cfg(feature = "console")]
pub(crate) use index::child_path;
pub(crate) use log::{Carrier, Log, TaskLog};
use parking_lot::{Mutex, MutexGuard};
#[cfg(feature = "client")]
pub(crate) use remote_work::{McpTask, PeerTask, RelayedTask};
pub(crate) use remote_work::{RemoteWork, StatusMark};
use run::{Phase, Run};
pub(crate) use schedule::{Activity, Delivery, Order};
pub(crate) use script::SCRIPT_KEY;
pub(crate) use spending::{Spending, SpendingByModel};
pub(crate) use target::{Callee, Recovery, Target, Tools};
pub(super) use undo::Undo;
pub(crate) use waits::{AwaitedSignal, TaskNeed, Waits};

/// The journal of one call, as one run of that call uses it. Clones share the run.
#[derive(Clone)]
pub(crate) struct Journal {
    call: Arc<Call>,
    participant: Participant,
}

/// Identifies one of the tools that share a run because one has passed its context to another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Participant(u64);

/// What a nested call inherits from the calls around it.
#[derive(Clone, Copy, Default)]
struct Ancestry {
    /// True if an enclosing call has a driver, and so cleans up after this one if both are dropped.
    is_supervised: bool,
    /// True if this call or an enclosing one would fail after a crash, and not be replayed.
    fails_on_crash: bool,
}

/// One run of one call.
struct Call {
    /// The entries, which the outermost call shares with all its nested calls.
    log: Arc<Log>,
    /// The path of the call in that log, as in [`Entry::call`].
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
    /// Starts a new run of the outermost call of `log`.
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self::at(log, String::new(), Ancestry::default())
    }

    /// Starts a new run of the call at `path`.
    fn at(log: Arc<Log>, path: String, ancestry: Ancestry) -> Self {
        let mut run = Run::default();
        if let Some(record) = log.index().calls.get(&path) {
            run.unreached = record.operations.keys().cloned().collect();
            run.unreached_sleeps = record.sleeps.clone();
            run.last_recorded = run.unreached.back().cloned();
            run.interruption = record.unwinding.as_ref().map(RecordedError::to_error);
        }

        let call = Call {
            log,
            path,
            ancestry,
            run: Mutex::new(run),
        };
        Self {
            call: Arc::new(call),
            participant: Participant::default(),
        }
    }

    /// Starts a new run of the nested call `key`.
    pub(crate) fn child(&self, key: &str) -> Self {
        self.child_with(key, Recovery::Resume)
    }

    fn child_with(&self, key: &str, recovery: Recovery) -> Self {
        let inherited = self.call.ancestry;
        let ancestry = Ancestry {
            is_supervised: inherited.is_supervised || self.run().phase != Phase::Unsupervised,
            fails_on_crash: inherited.fails_on_crash || recovery == Recovery::Fail,
        };
        let path = index::child_path(self.path(), key);
        Self::at(self.log().clone(), path, ancestry)
    }

    /// Returns a handle to this same run, for a tool that is given the context of another.
    pub(crate) fn for_participant(&self) -> Self {
        Self {
            call: self.call.clone(),
            participant: Participant(self.run().next_id()),
        }
    }

    /// Returns the journal for a new call whose context has this one. Callers clone and reuse
    /// contexts, and two calls must not share a run.
    pub(crate) fn for_new_call(self) -> Self {
        let is_unused = Arc::strong_count(&self.call) == 1 && self.run().is_unused();
        if is_unused || self.is_running() {
            return self;
        }

        // The entries of a journal that has not run yet are those of a suspension to resume.
        let has_run = self.run().phase != Phase::Unsupervised;
        let entries = if has_run {
            Vec::new()
        } else {
            self.log().entries()
        };
        Self::new(Log::new(Carrier::Caller, entries))
    }

    pub(crate) fn log(&self) -> &Arc<Log> {
        &self.call.log
    }

    fn path(&self) -> &str {
        &self.call.path
    }

    /// Locks the state of the run. Code that also needs the log's index must lock the run first.
    fn run(&self) -> MutexGuard<'_, Run> {
        self.call.run.lock()
    }

    /// Whether the call is part of an MCP request, and not of a task or of the program's own code.
    pub(crate) fn is_carried_by_server(&self) -> bool {
        matches!(self.log().carrier(), Carrier::Server)
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.path().is_empty()
    }

    /// Appends a fact about this call, and returns its position in the log.
    pub(crate) fn append(&self, fact: Fact) -> u64 {
        self.run().has_appended = true;
        self.log().append(Entry::new(self.path(), fact))
    }

    /// Appends the entries of another journal as those of the nested call `key`. Answers to
    /// questions that are already answered here are left out.
    pub(crate) fn append_child_entries(&self, key: &str, entries: &[Entry]) {
        let path = index::child_path(self.path(), key);
        let is_known = |entry: &Entry| match &entry.fact {
            Fact::Answered { answer, .. } => !self.answers(answer.id()).is_empty(),
            _ => false,
        };

        // They are filtered first, so that one appended answer does not hide a later one.
        let new_entries: Vec<_> = entries.iter().filter(|entry| !is_known(entry)).collect();
        for entry in new_entries {
            let call = format!("{path}{}", entry.call);
            self.log().append(Entry::new(call, entry.fact.clone()));
        }
    }

    /// Derives an id of `bytes` bytes that is unique to this call and `purpose`. It is the same on
    /// each run, and cannot be guessed.
    pub(crate) fn derive(&self, purpose: &str, bytes: usize) -> String {
        self.log().derive(self.path(), purpose, bytes)
    }
}
