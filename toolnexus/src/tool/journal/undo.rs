//! Unwinding: cleaning up after a call that has failed, been declined, expired or been cancelled.
//!
//! An undo is a closure, so it cannot be stored. The journal only records which steps have one. A
//! call that is cancelled while it waits is therefore replayed up to the last of those steps, and
//! begins no new work on the way.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::run::Phase;
use super::{Callee, Fact, Journal, Participant, Recorded, State, Work};
use crate::support::error::panic_message;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, Exposure, ToolError};

/// The undo of a finished step.
pub(crate) struct Undo {
    /// The key of the step.
    pub(crate) key: String,
    /// The name of the step.
    pub(crate) step: String,
    /// The position of the step's result in the journal, by which undos are ordered.
    pub(crate) position: u64,
    pub(crate) run: Box<dyn FnOnce() -> BoxFuture<'static, Result<(), ToolError>> + Send>,
}

impl Journal {
    /// Registers the undo of a step, unless it has run already or the run has no driver to run it.
    pub(crate) fn add_undo(&self, undo: Undo) {
        let has_run = self
            .log()
            .index()
            .calls
            .get(self.path())
            .is_some_and(|record| record.undone.contains(&undo.key));
        if self.is_running() && !has_run {
            self.run().undos.push((self.participant, undo));
        }
    }

    /// Returns true if there are undos to run, remote work to release, or failed undos to report.
    pub(crate) fn has_anything_to_clean_up(&self) -> bool {
        let has_undos = !self.run().undos.is_empty();
        let index = self.log().index();
        has_undos
            || index.needs_cleanup(self.path())
            || index
                .calls
                .get(self.path())
                .is_some_and(|record| !record.undo_errors.is_empty())
    }

    /// Returns true if the call's code must keep running, because only it can reach something that
    /// must be cleaned up: remote work, an undo, or a nested call with either.
    pub(crate) fn must_replay_to_clean_up(&self) -> bool {
        let run = self.run();
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return false;
        };

        if !record.remote.is_empty() || run.is_releasing {
            return true;
        }
        // The latest undo is the likeliest to be unreached.
        let mut undo_keys = record.pending_undos.keys().rev();
        if undo_keys.any(|key| run.unreached.contains(key)) {
            return true;
        }

        let calls = index.calls_to_clean_up(self.path());
        drop(index);
        drop(run);
        calls.iter().any(|key| self.callee(key).is_none())
    }

    /// Returns true if this call must clean up after itself when its future is dropped, as when its
    /// caller disconnects. A task's cleanup is left to its next run, and that of a nested call to
    /// the enclosing call.
    pub(super) fn cleans_up_when_dropped(&self) -> bool {
        self.log().task().is_none() && !self.call.ancestry.is_supervised
    }

    /// Returns the callee and the arguments of an unfinished nested call. If this run has not
    /// reached the call, they are looked up from its recorded name and arguments.
    fn callee(&self, key: &str) -> Option<(Callee, Value)> {
        if let Some(known) = self.run().callees.get(key) {
            return Some(known.clone());
        }

        let index = self.log().index();
        let operation = index.operation(self.path(), key)?;
        let Some(Work::Call { name, .. }) = &operation.work else {
            return None;
        };
        let State::Paused(arguments, _) = &operation.state else {
            return None;
        };
        let name = name.clone();
        let arguments = (**arguments).clone();
        drop(index);

        let tools = self.tools().filter(|tools| tools.has(&name))?;
        Some((tools.target(&name).callee, arguments))
    }

    /// Keeps a call that is unwinding running while it releases its remote work.
    #[cfg(feature = "client")]
    pub(crate) fn begin_release(&self) {
        self.run().is_releasing = true;
    }

    /// Fails the call, and records that at once, so that no later run continues it.
    pub(crate) fn fail(&self, error: ToolError) {
        self.record_failure(&error);
        self.interrupt(error);
    }

    /// Records that the call has failed, unless that is recorded already.
    fn record_failure(&self, error: &ToolError) {
        if !self.has_begun_unwinding() {
            self.append(Fact::Unwinding(error.into()));
        }
    }

    /// Returns true if the call is recorded as failed, so that its unwinding has begun.
    pub(crate) fn has_begun_unwinding(&self) -> bool {
        self.log()
            .index()
            .calls
            .get(self.path())
            .is_some_and(|record| record.unwinding.is_some())
    }

    /// Runs `undos`, latest first, and records the end of each.
    async fn run_undos(&self, mut undos: Vec<(Participant, Undo)>) {
        undos.sort_by_key(|(_, undo)| undo.position);
        while let Some((_, Undo { key, step, run, .. })) = undos.pop() {
            self.commit().await;
            self.set_undoing(Some(key.clone()));
            let result = AssertUnwindSafe(async { run().await }).catch_unwind().await;
            self.set_undoing(None);
            let failure = match result {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(format!("failed: {}", self.masked(&step, error))),
                Err(panic) => {
                    let error = ToolError::new(panic_message(&*panic)).exposing(Exposure::Nothing);
                    Some(format!("panicked: {}", self.masked(&step, error)))
                }
            };
            self.end_undo(key, &step, failure);
        }
    }

    /// Has `mask` change the error of each undo before that becomes a note for the caller.
    pub(crate) fn mask_undos_with(
        &self,
        mask: impl Fn(&str, &mut ToolError) + Send + Sync + 'static,
    ) {
        self.run().mask = Some(Arc::new(mask));
    }

    /// Returns the error of the undo of `step` as the caller may see it.
    fn masked(&self, step: &str, mut error: ToolError) -> ToolError {
        let mask = self.run().mask.clone();
        if let Some(mask) = mask {
            mask(
                &format!("the undo of the step {}", quoted(step)),
                &mut error,
            );
        }
        error
    }

    /// Lets the undo of the step `key` make steps and calls although its call has ended. `None`
    /// marks the end of that undo.
    fn set_undoing(&self, key: Option<String>) {
        let mut run = self.run();
        if run.phase == Phase::Running {
            // Only one participant has failed, and the run itself continues.
            return;
        }

        run.phase = match key {
            Some(_) => Phase::Undoing,
            None => Phase::Ended,
        };
        run.undoing = key;
        run.interruption = None;
    }

    /// Runs the undos of this participant, which has failed. Returns `error`, with a note for each
    /// undo that did not succeed.
    pub(crate) async fn undo_participant(&self, error: ToolError) -> ToolError {
        let undos = self
            .run()
            .undos
            .extract_if(.., |(owner, _)| *owner == self.participant)
            .collect();
        self.run_undos(undos).await;
        self.with_undo_errors(error)
    }

    /// Transfers the remaining undos of this participant, which has returned, to its `caller`.
    pub(crate) fn transfer_undos_to(&self, caller: &Self) {
        for (owner, _) in &mut self.run().undos {
            if *owner == self.participant {
                *owner = caller.participant;
            }
        }
    }

    /// Records the end of an undo. `failure` completes the sentence "the undo of the step".
    fn end_undo(&self, key: String, step: &str, failure: Option<String>) {
        let error = failure.map(|cause| format!("the undo of the step {} {cause}", quoted(step)));
        if let Some(error) = &error {
            let task = self.log().task().map(|task| task.task_id());
            tracing::error!(task, "{error}");
        }
        self.append(Fact::Undone { key, error });
    }

    /// Records an error for each undo that is still pending after all the reachable ones have run.
    fn record_missed_undos(&self) {
        let missed = match self.log().index().calls.get(self.path()) {
            Some(record) => record.pending_undos.clone(),
            None => return,
        };
        for (key, step) in missed {
            let cause = match self.state(&key) {
                State::Ended(_, result) if result.to_value().is_ok() => {
                    "did not run, since the replay did not come to it"
                }
                _ => "did not run, since that step's outcome is unknown",
            };
            self.end_undo(key, &step, Some(cause.to_owned()));
        }
    }

    /// Records an error for each step with no undo that was in flight when the call was stopped.
    fn record_cut_off_steps(&self) {
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return;
        };

        let mut facts = Vec::new();
        for (key, operation) in &record.operations {
            if let Some(Work::Step { name, .. }) = &operation.work
                && matches!(operation.state, State::Started)
                && !record.undone.contains(key)
            {
                let error = ToolError::outcome_unknown(&format!("the step {}", quoted(name)));
                facts.push(Fact::Undone {
                    key: key.clone(),
                    error: Some(error.to_string()),
                });
            }
        }
        drop(index);

        for fact in facts {
            self.append(fact);
        }
    }

    /// Returns the errors of the undos of this call and of its nested calls.
    pub(crate) fn undo_errors(&self) -> Vec<String> {
        self.log()
            .index()
            .subtree(self.path())
            .flat_map(|record| record.undo_errors.clone())
            .collect()
    }

    /// Adds the errors of the undos to the message of `error`.
    fn with_undo_errors(&self, mut error: ToolError) -> ToolError {
        for note in self.undo_errors() {
            error = error.with_note(&note);
        }
        error
    }
}

impl Context {
    /// Cleans up after this context's call, which has failed with `error`. Returns that error, with
    /// a note for each undo that did not succeed.
    pub(super) async fn unwind(&self, error: ToolError) -> ToolError {
        let journal = &self.journal;
        journal.record_failure(&error);
        self.abandon_calls().await;

        let undos = std::mem::take(&mut journal.run().undos);
        journal.run_undos(undos).await;

        journal.record_missed_undos();
        journal.record_cut_off_steps();
        journal.commit().await;
        journal.with_undo_errors(error)
    }

    /// Cancels the nested calls that have not ended and have something to clean up, latest first.
    pub(crate) async fn abandon_calls(&self) {
        let journal = &self.journal;
        let keys = journal.log().index().calls_to_clean_up(journal.path());
        for key in keys.into_iter().rev() {
            let error = ToolError::of(ErrorKind::Cancelled, "the call was given up by its caller");
            self.abandon_call(&key, error).await;
        }
    }

    /// Ends an unfinished nested call with `error`, after its undos have run and its remote work
    /// has been released.
    pub(super) async fn abandon_call(&self, key: &str, mut error: ToolError) -> ToolError {
        let journal = &self.journal;
        let child = journal.child(key);
        if child.has_anything_to_clean_up() {
            child.interrupt(ToolError::of(error.kind(), error.message()));
            if let Some((callee, arguments)) = journal.callee(key) {
                // The cleanup must not be cancelled along with its caller.
                let cx = self
                    .clone()
                    .with_cancellation(CancellationToken::new())
                    .with_journal(child.clone());
                let _ = callee(arguments, cx).await;
            }
            // If the tool is gone or the call was refused, this records the undos that were missed.
            error = Box::pin(self.clone().with_journal(child).unwind(error)).await;
        }

        journal.end(key, Recorded::from(&error));
        journal.commit().await;
        error
    }
}
