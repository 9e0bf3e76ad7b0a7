//! Finds the operations of a call in its journal.

use jiff::Timestamp;

#[cfg(feature = "client")]
use super::RemoteWork;
use super::{Arrival, Fact, Journal, Listener, Question, Recorded, Sleep, State, index};
use crate::tool::{Answer, RequestKind, ToolError};

impl Journal {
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
