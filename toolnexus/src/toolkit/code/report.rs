//! Writes the result or the error of a script, for a model that may have to mend it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::messages::{clip, quoted};
use crate::support::script::Failure;
use crate::tool::{ErrorKind, Outcome, Output, ToolError};

const MAX_QUOTED_CODE_CHARS: usize = 200;
const NOTHING_RETURNED: &str = "The script has run, and has returned nothing.";

/// What is known of a script beside its result.
pub(super) struct Report {
    code: String,
    /// How many calls of each tool may have had an effect.
    effects: BTreeMap<String, usize>,
}

impl Report {
    pub(super) fn new(code: String) -> Self {
        Self {
            code,
            effects: BTreeMap::new(),
        }
    }

    /// Notes the outcome of a call of a tool that is not read-only.
    pub(super) fn note_call(&mut self, tool: &str, outcome: &Outcome) {
        let may_have_had_effect = match outcome {
            Outcome::Failed(error) => matches!(
                error.kind(),
                ErrorKind::Timeout | ErrorKind::Cancelled | ErrorKind::OutcomeUnknown
            ),
            _ => true,
        };
        if may_have_had_effect {
            *self.effects.entry(tool.to_owned()).or_default() += 1;
        }
    }

    /// Returns the result of a script. Its `log` is shown only in place of a missing `value`.
    pub(super) fn output(&self, value: Option<Value>, unhandled: &[Failure], log: &str) -> Output {
        let mut output = match value {
            Some(value) => Output::from_value(value),
            None => with_log(NOTHING_RETURNED.to_owned(), log).into(),
        };
        for failure in unhandled {
            let note = format!("The script did not catch an error{}", self.locate(failure));
            output = output.with(note.into());
        }
        output
    }

    pub(super) fn error(&self, failure: &Failure, log: &str) -> ToolError {
        let message = format!("the script failed{}", self.locate(failure));
        ToolError::new(with_log(self.with_effects(message), log))
    }

    /// Returns the error of a replay that has not come to `what`, which an earlier run did.
    pub(super) fn divergence(&self, what: &str) -> ToolError {
        ToolError::new(self.with_effects(format!(
            "the script could not be resumed, since it ran differently than before and did not \
             come to {what}; the list of tools or the time zone may have changed"
        )))
    }

    /// Returns the end of a sentence that says where a failure is, and what.
    fn locate(&self, failure: &Failure) -> String {
        let cause = &failure.cause;
        // What is left open in the code is found in the line that closes its function.
        let lines = self.code.lines().take(failure.line.unwrap_or(0));
        let Some((index, text)) = lines.enumerate().last() else {
            return format!(": {cause}");
        };
        let number = index + 1;
        let text = clip(text.trim(), MAX_QUOTED_CODE_CHARS);
        let at = if failure.is_stop { "at or after" } else { "at" };
        format!(" {at} line {number}: {cause}\n{number} | {text}")
    }

    /// Adds the calls that a mended script would make a second time.
    fn with_effects(&self, message: String) -> String {
        if self.effects.is_empty() {
            return message;
        }
        let count = |(tool, calls): (&String, &usize)| format!("{calls} of {}", quoted(tool));
        let counts: Vec<_> = self.effects.iter().map(count).collect();
        let counts = counts.join(", ");
        format!("{message}\n\nThese calls have been made, and are not undone: {counts}.")
    }
}

fn with_log(message: String, log: &str) -> String {
    if log.is_empty() {
        return message;
    }
    format!("{message}\n\nIt logged:\n{}", log.trim_end())
}
