//! Writes the result or the error of a script, for a model that may have to mend it.

use serde_json::Value;

use crate::support::messages::{clip, quoted};
use crate::support::script::{Failure, FailureKind};
use crate::tool::journal::Journal;
use crate::tool::{Output, ToolError};
use crate::toolkit::Toolkit;

const MAX_QUOTED_CODE_CHARS: usize = 200;
const NOTHING_RETURNED: &str = "The script has run, and has returned nothing. The code is the body \
    of a function, so only a `return` at its top level gives a result.";

/// What is known of a script beside how it has ended.
pub(super) struct Report<'a> {
    pub(super) code: &'a str,
    pub(super) toolkit: &'a Toolkit,
    pub(super) journal: &'a Journal,
    /// What the keys of the script's calls start with.
    pub(super) prefix: &'a str,
    pub(super) log: String,
}

impl Report<'_> {
    /// Returns the result of a script that has returned `value`.
    pub(super) fn returned(
        &self,
        value: Option<Value>,
        unhandled: &[Failure],
    ) -> Result<Output, ToolError> {
        let Some(value) = value else {
            // This is how a script ends that calls its own `main()` without an `await`.
            return match unhandled.first() {
                Some(failure) => Err(self.error(failure)),
                None => Ok(self.with_effects_and_log(NOTHING_RETURNED).into()),
            };
        };

        let mut output = Output::from_value(value);
        for failure in unhandled {
            let note = format!("The script did not catch an error{}", self.explain(failure));
            output = output.with(note.into());
        }
        Ok(output)
    }

    pub(super) fn error(&self, failure: &Failure) -> ToolError {
        let message = format!("the script failed{}", self.explain(failure));
        ToolError::new(self.with_effects_and_log(&message))
    }

    /// Returns the end of a sentence that says where a failure is, and what.
    fn explain(&self, failure: &Failure) -> String {
        let mut cause = failure.cause.clone();
        if let Some(hint) = self.hint(failure) {
            cause = format!("{cause}; {hint}");
        }

        // What is left open in the code is found in the line that closes its function.
        let lines = self.code.lines().take(failure.line.unwrap_or(0));
        let Some((index, text)) = lines.enumerate().last() else {
            return format!(": {cause}");
        };
        let at = match failure.kind {
            FailureKind::Limit | FailureKind::Busy => "at or after",
            FailureKind::Syntax | FailureKind::Error => "at",
        };
        let number = index + 1;
        let text = clip(text.trim(), MAX_QUOTED_CODE_CHARS);
        format!(" {at} line {number}: {cause}\n{number} | {text}")
    }

    /// Names the usual mistakes of a model for which the engine's own message is no help.
    fn hint(&self, failure: &Failure) -> Option<String> {
        let cause = &failure.cause;
        let undefined = cause.strip_prefix("ReferenceError: ");
        let undefined = undefined.and_then(|rest| rest.strip_suffix(" is not defined"));
        if let Some(name) = undefined.filter(|name| self.toolkit.get(name).is_some()) {
            return Some(format!("write {}", quoted(&format!("tools.{name}"))));
        }

        let is_past_the_end = failure.line > Some(self.code.split('\n').count());
        let hint = match failure.kind {
            _ if self.code.trim_start().starts_with("```") => "leave out the Markdown fence",
            FailureKind::Syntax if is_past_the_end => "a bracket is left open",
            FailureKind::Syntax => "the code must be plain JavaScript, with no types or imports",
            _ if cause == "SyntaxError: unexpected token: 'object'" => {
                "`JSON.parse` was given an object, or a promise that lacks its `await`"
            }
            _ => return None,
        };
        Some(hint.to_owned())
    }

    fn with_effects_and_log(&self, message: &str) -> String {
        let message = self.journal.with_effects(message, self.prefix);
        if self.log.is_empty() {
            return message;
        }
        format!("{message}\n\nIt logged:\n{}", self.log.trim_end())
    }
}
