//! Decides what a run has come to, and closes it.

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
    /// What a run has come to. An open question outranks whatever the code returned, so that no
    /// error handling can hide it.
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
            _ => match self
                .check_prompts()
                .and_then(|()| self.check_asking_calls())
            {
                Ok(()) => Ending::Waiting(open),
                Err(error) => Ending::Failed(error),
            },
        }
    }

    /// Closures hold the context, which holds them.
    pub(super) fn forget_closures(&self) {
        let mut run = self.run();
        let held = (
            std::mem::take(&mut run.undos),
            std::mem::take(&mut run.callees),
            std::mem::take(&mut run.orphans),
        );
        drop(run);
        drop(held);
    }

    /// Ends the run. What still waits in a task that the code has spawned gets an error.
    pub(super) fn close(&self, phase: Phase) {
        let mut run = self.run();
        run.phase = phase;
        run.driver = None;
        let turns = std::mem::take(&mut run.turns)
            .into_values()
            .filter_map(|turn| turn.waker);
        let activities = std::mem::take(&mut run.activities)
            .into_values()
            .filter_map(|watched| watched.waker);
        drop(run);
        turns.chain(activities).for_each(Waker::wake);
    }
}
