//! Decides what a run has come to, and closes it.

use std::task::Waker;

use super::run::Phase;
use super::{Fact, Journal, Question, Waits};
use crate::support::messages::quoted;
use crate::tool::ToolError;

/// Answers in a row that may go unused before the call is taken to be asking for ever.
const MAX_SKIPS: usize = 2;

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

    /// Fails a run that has passed over an answer only to ask the same thing in other words.
    fn check_prompts(&self) -> Result<(), ToolError> {
        let fresh = self.fresh_answers();
        let skips = self
            .log()
            .index()
            .calls
            .get(&self.0.path)
            .map_or(0, |record| record.skips);
        for (answered, _) in fresh {
            let run = self.run();
            if !run.unreached.contains(&Question::key(&answered.id)) {
                continue;
            }
            let is_repeat = |new: &&Question| {
                skips >= MAX_SKIPS || new.site.is_some() && new.site == answered.site
            };
            if let Some(new) = run.new_questions.iter().find(is_repeat) {
                return Err(ToolError::new(format!(
                    "the call got an answer to {}, and then asked {} instead; a prompt must be the same on each run, \
                     so make what varies in a step",
                    quoted(&answered.prompt),
                    quoted(&new.prompt)
                )));
            }
            drop(run);
            self.append(Fact::Skipped { id: answered.id });
        }
        Ok(())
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
