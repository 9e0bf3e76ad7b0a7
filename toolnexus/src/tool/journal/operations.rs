//! Gives the operations of a call their keys, and looks them up in its journal.

use jiff::Timestamp;

use super::remote_work::RemoteWork;
use super::run::Run;
use super::{Arrival, Fact, Journal, Listener, Question, Recorded, Sleep, State};
use crate::tool::{Answer, RequestKind, ToolError};

impl Run {
    /// Finds the unreached sleep of an earlier run that matches `sleep`, and returns its key.
    ///
    /// `select!` polls its branches in any order, so the order alone cannot identify a sleep. The
    /// site and the length do. Failing that, either of them will do, since a change to the code
    /// moves the site, and a length may be computed.
    fn take_matching_sleep(&mut self, sleep: &Sleep) -> Option<String> {
        let earlier = || self.unreached_sleeps.iter().map(|(_, earlier)| earlier);
        let position = earlier()
            .position(|earlier| earlier == sleep)
            .or_else(|| earlier().position(|earlier| earlier.length == sleep.length))
            .or_else(|| earlier().position(|earlier| earlier.site == sleep.site))?;
        let (key, _) = self.unreached_sleeps.remove(position)?;
        Some(key)
    }
}

impl Journal {
    /// Returns the key of the next operation with this name. A name may repeat, so the key includes
    /// the number of its use.
    pub(crate) fn next_key(&self, name: String) -> String {
        let mut run = self.run();
        // The operations of an undo are numbered apart. An undo that a crash has cut off runs again
        // after a replay that may have stopped at another point, with other counts.
        let name = match &run.undoing {
            Some(step_key) => format!("undo:{step_key}:{name}"),
            None => name,
        };
        let count = run.name_counts.entry(name.clone()).or_default();
        *count += 1;
        format!("{name}#{count}")
    }

    /// Returns the key of a sleep: that of the matching sleep of an earlier run, or else a new one.
    pub(crate) fn sleep_key(&self, sleep: &Sleep) -> String {
        let mut run = self.run();
        if run.undoing.is_some() {
            drop(run);
            return self.next_key("sleep".into());
        }

        match run.take_matching_sleep(sleep) {
            Some(key) => key,
            // The length of the journal sets the key apart from those of earlier runs.
            None => format!("sleep#{}.{}", self.log().index().length, run.next_id()),
        }
    }

    /// Notes that the run has reached the operation `key`, and returns its recorded state.
    pub(crate) fn reach(&self, key: &str) -> State {
        let mut run = self.run();
        if run.unreached.remove(key) {
            run.reached_count += 1;
        }
        drop(run);
        self.state(key)
    }

    /// Returns the recorded state of the operation `key`, without counting it as reached.
    pub(crate) fn state(&self, key: &str) -> State {
        self.log()
            .index()
            .operation(self.path(), key)
            .map(|operation| operation.state.clone())
            .unwrap_or_default()
    }

    pub(crate) fn has_operation(&self, key: &str) -> bool {
        self.log().index().operation(self.path(), key).is_some()
    }

    /// Returns the deadline that an operation was given when a run first reached it.
    pub(crate) fn deadline(&self, key: &str) -> Option<Timestamp> {
        self.log().index().operation(self.path(), key)?.deadline
    }

    /// Records the result of an operation, and returns its position in the log.
    pub(crate) fn end(&self, key: &str, result: Recorded) -> u64 {
        self.append(Fact::Ended {
            key: key.to_owned(),
            result: result.into(),
        })
    }

    /// Fails if `result` is too large to store. `what` names the work that returned it.
    pub(crate) fn check_room(&self, what: &str, result: &Recorded) -> Result<(), ToolError> {
        self.log().check_room(what, result).map_err(ToolError::new)
    }

    /// Returns true if the run has yet to reach the last operation that an earlier run began.
    pub(crate) fn is_replaying(&self) -> bool {
        let run = self.run();
        run.last_recorded
            .as_ref()
            .is_some_and(|key| run.unreached.contains(key))
    }

    /// Returns true if the run has finished replaying, and has recorded something of its own.
    pub(crate) fn is_past_replay(&self) -> bool {
        !self.is_replaying() && self.run().has_appended
    }

    /// Returns how many operations of earlier runs this run has reached.
    pub(crate) fn reached(&self) -> usize {
        self.run().reached_count
    }

    /// Returns true if output that the code sends at this point comes from work that a replay
    /// skips: the body of a step, or a run of a model whose events it reads.
    pub(crate) fn is_within_work(&self) -> bool {
        let run = self.run();
        run.model_runs_being_read > 0 || run.is_in_step()
    }

    /// Polls a run of a model whose events the code reads. Until it ends or is dropped,
    /// [`is_within_work`](Self::is_within_work) returns true.
    pub(crate) async fn while_reading_model<T>(&self, model_run: impl Future<Output = T>) -> T {
        struct DecrementOnDrop<'a>(&'a Journal);

        impl Drop for DecrementOnDrop<'_> {
            fn drop(&mut self) {
                self.0.run().model_runs_being_read -= 1;
            }
        }

        self.run().model_runs_being_read += 1;
        let _decrement = DecrementOnDrop(self);
        model_run.await
    }

    /// Returns the answers to the request `id`, oldest first, each with the name of whoever gave
    /// it.
    pub(crate) fn answers(&self, id: &str) -> Vec<(Answer, Option<String>)> {
        self.log()
            .index()
            .answers
            .get(id)
            .cloned()
            .unwrap_or_default()
    }

    /// Returns this call's questions that have been answered since its last run, each with its
    /// latest answer.
    pub(super) fn fresh_answers(&self) -> Vec<(Question, Answer)> {
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return Vec::new();
        };
        let with_answer = |question: &Question| {
            let (answer, _) = index.answers.get(&question.id)?.last()?;
            Some((question.clone(), answer.clone()))
        };
        record.unconsumed.values().filter_map(with_answer).collect()
    }

    /// Returns the answers that this call's approvals have been given since its last run, each with
    /// the name of whoever gave it.
    pub(crate) fn fresh_decisions(&self) -> Vec<(Answer, Option<String>)> {
        self.fresh_answers()
            .into_iter()
            .filter(|(question, _)| question.kind == RequestKind::Approval)
            .filter_map(|(question, _)| self.answers(&question.id).pop())
            .collect()
    }

    /// Returns the questions that the approval rules have asked about this call of `tool`, and
    /// whose outcome no run has used.
    pub(crate) fn unused_rule_questions(&self, tool: &str) -> Vec<Question> {
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return Vec::new();
        };
        let questions = record.unconsumed.values();
        let is_for_tool = |question: &&Question| question.rule_for.as_deref() == Some(tool);
        questions.filter(is_for_tool).cloned().collect()
    }

    /// Returns who has approved what this call has asked so far, in the order of the questions.
    /// `None` stands for the caller.
    pub(crate) fn approvers(&self) -> Vec<Option<String>> {
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return Vec::new();
        };
        let approver = |id: &String| {
            let (answer, by) = index.answers.get(id)?.last()?;
            answer.is_ok().then(|| by.clone())
        };
        record.approvals.iter().filter_map(approver).collect()
    }

    /// Returns the declaration of the signal with this token.
    pub(crate) fn listener(&self, token: &str) -> Option<Listener> {
        self.log().index().listeners.get(token).cloned()
    }

    /// Returns the first value that has arrived for a signal.
    pub(crate) fn arrival(&self, name: &str, token: &str) -> Option<Arrival> {
        self.log().index().arrival(name, token).cloned()
    }

    /// Waits in this process until a value has arrived for a signal.
    pub(crate) async fn arrived(&self, name: &str, token: &str) {
        loop {
            // Subscribing before the check means that no arrival is missed in between.
            let signalled = self.log().signalled.notified();
            if self.arrival(name, token).is_some() {
                return;
            }
            signalled.await;
        }
    }

    /// Takes the work that `tool` has left open on a server or a peer, and records that it is
    /// taken. If the tool suspends again, it must record the work again.
    #[cfg(feature = "client")]
    pub(crate) fn take_remote_work(&self, tool: &str) -> Option<RemoteWork> {
        let index = self.log().index();
        let remote = &index.calls.get(self.path())?.remote;
        // Work that was imported from format version 1 has an empty tool name.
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

    /// Returns the work that `tool` has left open if it is a [poll](RemoteWork::is_poll), without
    /// taking it.
    #[cfg(feature = "client")]
    pub(crate) fn open_poll(&self, tool: &str) -> Option<RemoteWork> {
        let index = self.log().index();
        let work = index.calls.get(self.path())?.remote.get(tool)?;
        work.is_poll().then(|| work.clone())
    }

    /// Whether this call, or one within it, has left a [poll](RemoteWork::is_poll) open.
    pub(super) fn is_polling(&self) -> bool {
        let index = self.log().index();
        let mut calls = index.subtree(self.path());
        calls.any(|call| call.remote.values().any(RemoteWork::is_poll))
    }
}
