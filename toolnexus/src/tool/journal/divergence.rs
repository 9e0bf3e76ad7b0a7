//! Detects a replay that differs from an earlier run.
//!
//! Most differences are allowed, so that code can change while its calls wait. A call fails only
//! where the difference would repeat an effect, or would ask a person again for ever.

use serde_json::Value;

use super::index::Operation;
use super::{Fact, Journal, Question, Recovery, State, Target, Waits, Work};
use crate::support::json::to_json;
use crate::support::messages::{clip, quoted};
use crate::tool::{ErrorKind, ToolError};

/// How many answers in a row may go unused before any further new question fails the call.
const MAX_SKIPPED_ANSWERS: usize = 2;
/// The length to which the arguments of a call are clipped in the journal and in messages.
const PREVIEW_LENGTH: usize = 300;

/// A nested call that has suspended.
struct PausedCall<'a> {
    name: &'a str,
    /// The start of the arguments as JSON.
    arguments: &'a str,
    waits: &'a Waits,
}

impl<'a> PausedCall<'a> {
    fn of(operation: &'a Operation) -> Option<Self> {
        let Some(Work::Call {
            name, arguments, ..
        }) = &operation.work
        else {
            return None;
        };
        let State::Paused(_, waits) = &operation.state else {
            return None;
        };
        Some(Self {
            name,
            arguments,
            waits,
        })
    }
}

impl Journal {
    /// Rejects a new call that takes the place of one which an earlier run made with other
    /// arguments, unless it is safe to repeat.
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
            if let Some(earlier) = self.conflicting_arguments(&key, target) {
                return Err(ToolError::new(format!(
                    "{} was called with {earlier}, and the replay calls it with {}; it is not \
                     called again, since it is neither read-only nor idempotent; make arguments \
                     that vary in a step",
                    quoted(&target.name),
                    preview(arguments)
                )));
            }
        }
        Ok(())
    }

    /// Describes the arguments of the unreached operation `key`, if a new call of `target` could
    /// repeat its effects.
    fn conflicting_arguments(&self, key: &str, target: &Target) -> Option<String> {
        let work = self
            .log()
            .index()
            .operation(self.path(), key)?
            .work
            .clone()?;
        match work {
            Work::Call {
                name, arguments, ..
            } if name == target.name => {
                if target.recovery == Recovery::Rebuild && !self.child(key).has_unrepeatable_work()
                {
                    return None;
                }
                Some(format!("the arguments {arguments}"))
            }
            Work::Imported { .. } if self.is_replaying() => {
                Some("arguments that were not kept".to_owned())
            }
            _ => None,
        }
    }

    /// Returns true if this call has begun a step, or a nested call that is not safe to repeat.
    fn has_unrepeatable_work(&self) -> bool {
        let index = self.log().index();
        let Some(record) = index.calls.get(self.path()) else {
            return false;
        };
        record
            .operations
            .values()
            .any(|operation| match &operation.work {
                Some(Work::Call { is_repeatable, .. }) => !is_repeatable,
                Some(Work::Step { .. } | Work::Imported { .. }) => true,
                None => false,
            })
    }

    /// Fails a run that is about to suspend, if it has ignored an answer only to ask again.
    pub(super) fn check_repeated_questions(&self) -> Result<(), ToolError> {
        self.check_own_questions()?;
        self.check_nested_questions()
    }

    /// Fails a run that has skipped an answered question and asked it again with another prompt.
    /// Other skipped answers are recorded.
    fn check_own_questions(&self) -> Result<(), ToolError> {
        let fresh_answers = self.fresh_answers();
        let skipped_answers = self
            .log()
            .index()
            .calls
            .get(self.path())
            .map_or(0, |record| record.skipped_answers);

        for (answered, _) in fresh_answers {
            let run = self.run();
            if !run.unreached.contains(&Question::key(&answered.id)) {
                continue;
            }

            let repeated = run.new_questions.iter().find(|new| {
                let is_same_site = new.site.is_some() && new.site == answered.site;
                is_same_site || skipped_answers >= MAX_SKIPPED_ANSWERS
            });
            if let Some(repeated) = repeated {
                return Err(ToolError::new(format!(
                    "the call got an answer to {}, and then asked {} instead; a prompt must be the \
                     same on each run, so make what varies in a step",
                    quoted(&answered.prompt),
                    quoted(&repeated.prompt)
                )));
            }

            drop(run);
            self.append(Fact::Skipped { id: answered.id });
        }
        Ok(())
    }

    /// Fails a run that has skipped a nested call which was answered, and has made a new call of
    /// the same tool which suspends too. Such a tool is safe to call with other arguments, but the
    /// asking would never end.
    fn check_nested_questions(&self) -> Result<(), ToolError> {
        let run = self.run();
        let index = self.log().index();
        let paused_call = |key: &String| PausedCall::of(index.operation(self.path(), key)?);

        for new in run.new_calls.iter().filter_map(paused_call) {
            for skipped in run.unreached.iter().filter_map(paused_call) {
                if skipped.name == new.name && index.has_answered(skipped.waits) {
                    return Err(ToolError::new(format!(
                        "{} got an answer when it was called with {}, and the replay calls it with \
                         {} and asks again; make arguments that vary in a step",
                        quoted(new.name),
                        skipped.arguments,
                        new.arguments
                    )));
                }
            }
        }
        Ok(())
    }

    /// Fails the call because the recorded result of `what` does not parse as the type that the
    /// code asks for. Returns the error for that code.
    pub(crate) fn fail_unparsable(&self, what: &str, cause: &str) -> ToolError {
        let message = format!(
            "the recorded result of {what} does not parse as the type that the code wants: {cause}"
        );
        self.interrupt(ToolError::new(&message));
        ToolError::of(ErrorKind::Failed, message)
    }
}

/// Returns the start of `arguments` as JSON, for messages.
pub(super) fn preview(arguments: &Value) -> String {
    clip(&to_json(arguments), PREVIEW_LENGTH).into_owned()
}
