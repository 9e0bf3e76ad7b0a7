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
mod driver;
mod dropped;
mod ending;
mod entry;
mod idle;
mod index;
mod log;
mod run;
mod schedule;
mod undo;
pub(super) mod version1;
mod waits;

use std::sync::Arc;

pub(crate) use call::{Callee, OnWait, Recovery, Target, Tools};
pub(crate) use ending::Ending;
pub(crate) use entry::{
    Arrival, Entry, Fact, Listener, Question, Recorded, RecordedError, Sleep, Work,
};
#[cfg(feature = "client")]
pub(crate) use entry::{McpTask, PeerTask, RemoteWork};
use hashlink::LinkedHashSet;
pub(crate) use index::State;
use jiff::Timestamp;
pub(crate) use log::{Carrier, Log, TaskLog};
use parking_lot::{Mutex, MutexGuard};
use run::{Phase, Run};
pub(crate) use schedule::{Activity, Order};
pub(super) use undo::Undo;
pub(crate) use waits::{AwaitedSignal, TaskNeed, Waits};

use super::{Answer, RequestKind, ToolError};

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
    pub(crate) fn for_part(&self) -> Self {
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

    /// The key of the next operation with this name. A name may repeat, so each use of it is
    /// counted.
    pub(crate) fn next_key(&self, name: String) -> String {
        let mut run = self.run();
        // An undo that a crash has cut off runs again, after a replay that may have stopped at
        // another point.
        let name = match &run.undoing {
            Some(undone) => format!("undo:{undone}:{name}"),
            None => name,
        };
        let count = run.counts.entry(name.clone()).or_default();
        *count += 1;
        format!("{name}#{count}")
    }

    /// The key of a sleep. `select!` polls its branches in any order, so a replay cannot go by the
    /// order alone. It goes by the place and the length, or by either: new code moves the one, and
    /// a length may be computed.
    pub(crate) fn sleep_key(&self, sleep: &Sleep) -> String {
        let mut run = self.run();
        if run.undoing.is_some() {
            drop(run);
            return self.next_key("sleep".into());
        }
        let find = |is_it: &dyn Fn(&Sleep) -> bool| {
            run.sleeps.iter().position(|(_, earlier)| is_it(earlier))
        };
        let earlier = find(&|earlier| earlier == sleep)
            .or_else(|| find(&|earlier| earlier.length == sleep.length))
            .or_else(|| find(&|earlier| earlier.site == sleep.site));
        match earlier.and_then(|position| run.sleeps.remove(position)) {
            Some((key, _)) => key,
            // The length of the journal sets it apart from the sleeps of earlier runs.
            None => format!("sleep#{}.{}", self.log().index().length, run.next_id()),
        }
    }

    /// Notes that the run has come to an operation, and tells how far earlier runs have taken it.
    pub(crate) fn reach(&self, key: &str) -> State {
        let mut run = self.run();
        if run.unreached.remove(key) {
            run.reached += 1;
        }
        drop(run);
        self.state(key)
    }

    pub(crate) fn state(&self, key: &str) -> State {
        self.log()
            .index()
            .operation(&self.0.path, key)
            .map(|operation| operation.state.clone())
            .unwrap_or_default()
    }

    pub(crate) fn has_operation(&self, key: &str) -> bool {
        self.log().index().operation(&self.0.path, key).is_some()
    }

    /// The deadline that an operation was given when a run first came to it.
    pub(crate) fn deadline(&self, key: &str) -> Option<Timestamp> {
        self.log().index().operation(&self.0.path, key)?.deadline
    }

    /// Records the result of an operation, and gives its position.
    pub(crate) fn end(&self, key: &str, result: Recorded) -> u64 {
        self.append(Fact::Ended {
            key: key.to_owned(),
            result: result.into(),
        })
    }

    /// Refuses a result that is too large to keep. `what` names the work that gave it.
    pub(crate) fn check_room(&self, what: &str, result: &Recorded) -> Result<(), ToolError> {
        self.log().check_room(what, result).map_err(ToolError::new)
    }

    /// Whether the run has yet to come to the last thing that an earlier run began.
    pub(crate) fn is_replaying(&self) -> bool {
        let run = self.run();
        run.last_recorded
            .as_ref()
            .is_some_and(|key| run.unreached.contains(key))
    }

    /// Whether the run has gone past all that earlier runs recorded.
    pub(crate) fn is_past_replay(&self) -> bool {
        !self.is_replaying() && self.run().has_appended
    }

    /// How many operations of earlier runs this run has come to.
    pub(crate) fn reached(&self) -> usize {
        self.run().reached
    }

    /// Whether what the code sends now comes from work that a replay skips: a step, or a run of a
    /// model that it reads.
    pub(crate) fn is_within_work(&self) -> bool {
        let run = self.run();
        run.read_runs > 0 || run.is_in_step()
    }

    /// Polls a run of a model whose events the code reads.
    pub(crate) async fn reading<T>(&self, run: impl Future<Output = T>) -> T {
        struct Reading<'a>(&'a Journal);

        impl Drop for Reading<'_> {
            fn drop(&mut self) {
                self.0.run().read_runs -= 1;
            }
        }

        self.run().read_runs += 1;
        let _reading = Reading(self);
        run.await
    }

    /// The answers to a request, oldest first, each with the name of whoever gave it.
    pub(crate) fn answers(&self, id: &str) -> Vec<(Answer, Option<String>)> {
        self.log()
            .index()
            .answers
            .get(id)
            .cloned()
            .unwrap_or_default()
    }

    /// The questions of this call that have been answered since its last run, each with its answer.
    pub(super) fn fresh_answers(&self) -> Vec<(Question, Answer)> {
        let index = self.log().index();
        let Some(record) = index.calls.get(&self.0.path) else {
            return Vec::new();
        };
        let with_answer = |question: &Question| {
            let (answer, _) = index.answers.get(&question.id)?.last()?;
            Some((question.clone(), answer.clone()))
        };
        record.untaken.values().filter_map(with_answer).collect()
    }

    /// The answers to this call's approvals that have been given since its last run.
    pub(crate) fn fresh_decisions(&self) -> Vec<Answer> {
        let approvals = self
            .fresh_answers()
            .into_iter()
            .filter(|(question, _)| question.kind == RequestKind::Approval);
        approvals.map(|(_, answer)| answer).collect()
    }

    pub(crate) fn listener(&self, token: &str) -> Option<Listener> {
        self.log().index().listeners.get(token).cloned()
    }

    pub(crate) fn arrival(&self, name: &str, token: &str) -> Option<Arrival> {
        self.log().index().arrival(name, token).cloned()
    }

    /// Waits in this process for the value of a signal.
    pub(crate) async fn arrived(&self, name: &str, token: &str) {
        loop {
            let signalled = self.log().signalled.notified();
            if self.arrival(name, token).is_some() {
                return;
            }
            signalled.await;
        }
    }

    /// Takes up what the tool `tool` has left open elsewhere. If it suspends again, it records that
    /// anew.
    #[cfg(feature = "client")]
    pub(crate) fn take_remote_work(&self, tool: &str) -> Option<RemoteWork> {
        let index = self.log().index();
        let remote = &index.calls.get(&self.0.path)?.remote;
        // Version 1 did not name the tool.
        let (tool, work) = remote
            .get_key_value(tool)
            .or_else(|| remote.get_key_value(""))?;
        let taken = Fact::Remote {
            tool: tool.clone(),
            work: None,
        };
        let work = work.clone();
        drop(index);
        self.append(taken);
        Some(work)
    }

    /// The turns and the tokens that models have used within this call.
    pub(crate) fn spent(&self) -> (u32, [u64; 4]) {
        let mut total = index::CallRecord::default();
        for record in self.log().index().subtree(&self.0.path) {
            total.spend(record.turns, record.tokens);
        }
        (total.turns, total.tokens)
    }
}
