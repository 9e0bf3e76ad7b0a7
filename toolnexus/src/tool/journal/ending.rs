//! Decides the result of a run, and closes the run.

use std::task::Waker;

use super::run::Phase;
use super::{Journal, Waits};
use crate::tool::ToolError;

/// How one run of a call has ended.
pub(crate) enum Ending<T> {
    Done(T),
    Failed(ToolError),
    Waiting(Waits),
}

impl Journal {
    /// Decides how the run has ended. `returned` is `None` if the call's future was dropped, and
    /// `cancellation` is the error to use if the call was cancelled.
    ///
    /// An open question outranks whatever the code returned, so that no error handling can hide it.
    pub(super) fn conclude<T>(
        &self,
        returned: Option<Result<T, ToolError>>,
        cancellation: Option<ToolError>,
    ) -> Ending<T> {
        let mut run = self.run();
        if let Some(error) = run.interruption.take() {
            return Ending::Failed(error);
        }

        let open = std::mem::take(&mut run.open);
        let has_undos = !run.undos.is_empty();
        drop(run);

        match (returned, cancellation) {
            // Code that sees the cancellation may return early, with its work half done.
            (_, Some(error)) if has_undos || !open.is_empty() => Ending::Failed(error),
            (Some(Ok(value)), _) if open.is_empty() => Ending::Done(value),
            (Some(Err(error)), _) if open.is_empty() => Ending::Failed(error),
            _ => match self.check_repeated_questions() {
                Ok(()) => Ending::Waiting(open),
                Err(error) => Ending::Failed(error),
            },
        }
    }

    /// Drops the closures and futures that the run holds. They hold the context, which holds the
    /// run, so they would otherwise never be freed.
    pub(super) fn drop_closures(&self) {
        let mut run = self.run();
        let undos = std::mem::take(&mut run.undos);
        let callees = std::mem::take(&mut run.callees);
        let orphans = std::mem::take(&mut run.orphans);

        // Their destructors may lock the run.
        drop(run);
        drop(undos);
        drop(callees);
        drop(orphans);
    }

    /// Ends the run in `phase`, and wakes its operations. One that still waits in a task that the
    /// code has spawned gets an error.
    pub(super) fn close(&self, phase: Phase) {
        let mut run = self.run();
        run.phase = phase;
        run.driver_waker = None;
        let turns = std::mem::take(&mut run.turns)
            .into_values()
            .filter_map(|turn| turn.waker);
        let activities = std::mem::take(&mut run.activities)
            .into_values()
            .filter_map(|tracked| tracked.waker);
        drop(run);
        turns.chain(activities).for_each(Waker::wake);
    }
}
