//! Cleans up after a call that has failed, been declined, expired or been cancelled.
//!
//! An undo is a closure, so it cannot be stored. The journal only knows which steps have one. A
//! call that is given up while it waits is therefore replayed up to the last of those steps, and
//! begins no new work on the way.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::run::Phase;
use super::{Callee, Fact, Journal, Part, Recorded, State, Work};
use crate::support::error::panic_message;
use crate::support::messages::quoted;
use crate::tool::{Context, ErrorKind, ToolError};

/// The undo of a finished step.
pub(crate) struct Undo {
    pub(crate) key: String,
    pub(crate) step: String,
    /// That of the step's result in the journal.
    pub(crate) position: u64,
    pub(crate) run: Box<dyn FnOnce() -> BoxFuture<'static, Result<(), ToolError>> + Send>,
}

impl Journal {
    pub(crate) fn add_undo(&self, undo: Undo) {
        let has_run = self
            .log()
            .index()
            .calls
            .get(&self.0.path)
            .is_some_and(|record| record.undone.contains(&undo.key));
        if self.is_running() && !has_run {
            self.run().undos.push((self.1, undo));
        }
    }

    pub(crate) fn has_anything_to_clean_up(&self) -> bool {
        let has_undos = !self.run().undos.is_empty();
        let index = self.log().index();
        has_undos
            || index.needs_cleanup(&self.0.path)
            || index
                .calls
                .get(&self.0.path)
                .is_some_and(|record| !record.undo_errors.is_empty())
    }

    /// Whether the call's code must go on, because only it can reach something that is to be
    /// cleaned up.
    pub(crate) fn must_replay_to_clean_up(&self) -> bool {
        let run = self.run();
        let index = self.log().index();
        let Some(record) = index.calls.get(&self.0.path) else {
            return false;
        };
        if !record.remote.is_empty()
            || run.is_releasing
            || record
                .undos
                .keys()
                .rev()
                .any(|key| run.unreached.contains(key))
        {
            return true;
        }
        let calls = index.calls_to_clean_up(&self.0.path);
        drop(index);
        drop(run);
        calls.iter().any(|key| self.callee(key).is_none())
    }

    /// Whether this call must see to its own cleanup if its future is dropped, as when its caller
    /// hangs up. A task's cleanup is left to its next run, and that of a nested call to the call
    /// around it.
    pub(super) fn cleans_up_when_dropped(&self) -> bool {
        self.log().task().is_none() && !self.0.ancestry.is_supervised
    }

    /// How to reach an unfinished call, and its arguments.
    fn callee(&self, key: &str) -> Option<(Callee, Value)> {
        if let Some(known) = self.run().callees.get(key) {
            return Some(known.clone());
        }
        let index = self.log().index();
        let operation = index.operation(&self.0.path, key)?;
        let (Some(Work::Call { name, .. }), State::Paused(arguments, _)) =
            (&operation.work, &operation.state)
        else {
            return None;
        };
        let name = name.clone();
        let arguments = (**arguments).clone();
        drop(index);
        let tools = self.tools().filter(|tools| tools.has(&name))?;
        Some((tools.target(&name).callee, arguments))
    }

    /// Keeps a call that is being given up going while it releases its remote work.
    #[cfg(feature = "client")]
    pub(crate) fn begin_release(&self) {
        self.run().is_releasing = true;
    }

    /// Fails the call, and records at once that no later run may take it forward.
    pub(crate) fn fail(&self, error: ToolError) {
        self.record_failure(&error);
        self.interrupt(error);
    }

    /// Records that the call has failed, unless it is on record as failed already.
    fn record_failure(&self, error: &ToolError) {
        if !self.has_unwound() {
            self.append(Fact::Unwinding(error.into()));
        }
    }

    /// Runs undos that the run has come to, latest first.
    async fn run_undos(&self, mut undos: Vec<(Part, Undo)>) {
        undos.sort_by_key(|(_, undo)| undo.position);
        while let Some((_, Undo { key, step, run, .. })) = undos.pop() {
            self.commit().await;
            self.set_undoing(Some(key.clone()));
            let error = match AssertUnwindSafe(async { run().await }).catch_unwind().await {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(format!("failed: {error}")),
                Err(panic) => Some(format!("panicked: {}", panic_message(&*panic))),
            };
            self.set_undoing(None);
            self.end_undo(key, &step, error);
        }
    }

    /// Lets the undo of the step `key` make steps and calls, though its call has ended.
    fn set_undoing(&self, key: Option<String>) {
        let mut run = self.run();
        if run.phase != Phase::Running {
            run.phase = if key.is_some() {
                Phase::Undoing
            } else {
                Phase::Ended
            };
            run.undoing = key;
            run.interruption = None;
        }
    }

    /// Runs the undos of a tool that shares its run with another and has failed. Gives its `error`,
    /// with a note on each undo that did not work.
    pub(crate) async fn undo_participant(&self, error: ToolError) -> ToolError {
        let undos = self
            .run()
            .undos
            .extract_if(.., |(part, _)| *part == self.1)
            .collect();
        self.run_undos(undos).await;
        self.note_undo_errors(error)
    }

    /// Makes the undos of such a tool that has returned those of its `caller`.
    pub(crate) fn transfer_undos_to(&self, caller: &Self) {
        for (part, _) in self
            .run()
            .undos
            .iter_mut()
            .filter(|(part, _)| *part == self.1)
        {
            *part = caller.1;
        }
    }

    fn end_undo(&self, key: String, step: &str, error: Option<String>) {
        let error = error.map(|error| format!("the undo of the step {} {error}", quoted(step)));
        if let Some(error) = &error {
            let task = self.log().task().map(|task| task.task_id());
            tracing::error!(task, "{error}");
        }
        self.append(Fact::Undone { key, error });
    }

    /// Reports the steps with no undo that were in flight when the call was given up.
    fn note_steps_cut_off(&self) {
        let index = self.log().index();
        let Some(record) = index.calls.get(&self.0.path) else {
            return;
        };
        let mut notes = Vec::new();
        for (key, operation) in record
            .operations
            .iter()
            .filter(|(key, _)| !record.undone.contains(*key))
        {
            if let (Some(Work::Step { name, .. }), State::Started) =
                (&operation.work, &operation.state)
            {
                let error = ToolError::outcome_unknown(&format!("the step {}", quoted(name)));
                notes.push(Fact::Undone {
                    key: key.clone(),
                    error: Some(error.to_string()),
                });
            }
        }
        drop(index);
        for note in notes {
            self.append(note);
        }
    }

    /// What has gone wrong with the undos of this call and of those within it.
    pub(crate) fn undo_errors(&self) -> Vec<String> {
        self.log()
            .index()
            .subtree(&self.0.path)
            .flat_map(|record| record.undo_errors.clone())
            .collect()
    }

    fn note_undo_errors(&self, error: ToolError) -> ToolError {
        self.undo_errors()
            .iter()
            .fold(error, |error, note| error.with_note(note))
    }

    /// Whether the call is recorded as failed, with its undos begun.
    pub(crate) fn has_unwound(&self) -> bool {
        self.log()
            .index()
            .calls
            .get(&self.0.path)
            .is_some_and(|record| record.unwinding.is_some())
    }
}

impl Context {
    /// Cleans up after this context's call. Gives `error`, with a note on each undo that did not
    /// work.
    pub(super) async fn unwind(&self, error: ToolError) -> ToolError {
        let journal = &self.journal;
        journal.record_failure(&error);
        self.abandon_calls().await;
        let undos = std::mem::take(&mut journal.run().undos);
        journal.run_undos(undos).await;

        let left = journal
            .log()
            .index()
            .calls
            .get(&journal.0.path)
            .map(|record| record.undos.clone())
            .unwrap_or_default();
        for (key, step) in left {
            let cause = match journal.state(&key) {
                State::Ended(_, result) if result.to_value().is_ok() => {
                    "did not run, since the replay did not come to it"
                }
                _ => "did not run, since that step's outcome is unknown",
            };
            journal.end_undo(key, &step, Some(cause.to_owned()));
        }
        journal.note_steps_cut_off();
        journal.commit().await;
        journal.note_undo_errors(error)
    }

    /// Gives up the nested calls that have not ended and have something to clean up, latest first.
    pub(crate) async fn abandon_calls(&self) {
        let keys = self
            .journal
            .log()
            .index()
            .calls_to_clean_up(&self.journal.0.path);
        for key in keys.into_iter().rev() {
            let error = ToolError::of(ErrorKind::Cancelled, "the call was given up by its caller");
            self.abandon_call(&key, error).await;
        }
    }

    /// Ends an unfinished call with `error`, after its undos have run and its remote work has been
    /// released.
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
            // If its tool is gone or was refused, this records the undos that could not be reached.
            error = Box::pin(self.clone().with_journal(child).unwind(error)).await;
        }
        journal.end(key, Recorded::from(&error));
        journal.commit().await;
        error
    }
}
