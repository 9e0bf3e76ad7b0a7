//! Finds a replay that differs from an earlier run.

use serde_json::Value;

use super::index::Operation;
use super::{Fact, Journal, Question, Recovery, State, Target, Work};
use crate::support::json::to_json;
use crate::support::messages::{clip, quoted};
use crate::tool::{ErrorKind, ToolError};

/// Answers in a row that may go unused before the call is taken to be asking for ever.
const MAX_SKIPS: usize = 2;

impl Journal {
    /// Refuses a new call in the place of one that an earlier run made with other arguments.
    pub(super) fn check_divergence(
        &self,
        target: &Target,
        arguments: &Value,
    ) -> Result<(), ToolError> {
        if target.recovery == Recovery::Repeat || self.is_undoing() {
            return Ok(());
        }
        let unreached: Vec<_> = self.run().unreached.iter().cloned().collect();
        for key in unreached {
            let work = self
                .log()
                .index()
                .operation(&self.0.path, &key)
                .and_then(|operation| operation.work.clone());
            let earlier = match work {
                Some(Work::Call {
                    name, arguments, ..
                }) if name == target.name => {
                    if target.recovery == Recovery::Rebuild
                        && !self.child(&key).has_made_unsafe_calls()
                    {
                        continue;
                    }
                    format!("the arguments {arguments}")
                }
                Some(Work::Imported { .. }) if self.is_replaying() => {
                    "arguments that were not kept".to_owned()
                }
                _ => continue,
            };
            return Err(ToolError::new(format!(
                "{} was called with {earlier}, and the replay calls it with {}; it is not called again, since it is \
                 neither read-only nor idempotent; make arguments that vary in a step",
                quoted(&target.name),
                preview(arguments)
            )));
        }
        Ok(())
    }

    /// Fails a run that has passed over a call which was answered, only to have the same tool ask
    /// again. Such a tool is safe to call with other arguments, but the asking would never end.
    pub(super) fn check_asking_calls(&self) -> Result<(), ToolError> {
        let run = self.run();
        let index = self.log().index();
        let paused = |key: &str| match index.operation(&self.0.path, key)? {
            Operation {
                work: Some(Work::Call {
                    name, arguments, ..
                }),
                state: State::Paused(_, waits),
                ..
            } => Some((name, arguments, waits)),
            _ => None,
        };
        for (name, new, _) in run.new_calls.iter().filter_map(|key| paused(key)) {
            let mut skipped = run.unreached.iter().filter_map(|key| paused(key));
            if let Some((_, old, _)) =
                skipped.find(|(other, _, waits)| *other == name && index.has_answered(waits))
            {
                return Err(ToolError::new(format!(
                    "{} got an answer when it was called with {old}, and the replay calls it with {new} and asks \
                     again; make arguments that vary in a step",
                    quoted(name)
                )));
            }
        }
        Ok(())
    }

    fn has_made_unsafe_calls(&self) -> bool {
        let index = self.log().index();
        let record = index.calls.get(&self.0.path);
        let is_unsafe = |work: &Work| {
            !matches!(
                work,
                Work::Call {
                    is_repeatable: true,
                    ..
                }
            )
        };
        record.is_some_and(|record| {
            record
                .operations
                .values()
                .filter_map(|operation| operation.work.as_ref())
                .any(is_unsafe)
        })
    }

    /// Fails a run that has passed over an answer only to ask the same thing in other words.
    pub(super) fn check_prompts(&self) -> Result<(), ToolError> {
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

    /// Fails the call, because a recorded result is not of the type that the code now wants.
    pub(crate) fn unreadable(&self, what: &str, cause: &str) -> ToolError {
        let message = format!(
            "the recorded result of {what} does not parse as the type that the code wants: {cause}"
        );
        self.interrupt(ToolError::new(&message));
        ToolError::of(ErrorKind::Failed, message)
    }
}

pub(super) fn preview(arguments: &Value) -> String {
    clip(&to_json(arguments), 300).into_owned()
}
