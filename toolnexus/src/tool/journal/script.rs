//! What a journal says of the calls of a script, whichever run has made them.

use std::collections::BTreeMap;

use super::index::{CallRecord, Operation};
use super::{Journal, Recorded, State, Work};
use crate::support::messages::quoted;
use crate::tool::ErrorKind;

/// What the key of each operation of a script starts with.
pub(crate) const SCRIPT_KEY: &str = "script";

impl Journal {
    /// Returns the key of each recorded operation that starts with `prefix`, and the work if it is
    /// a call.
    #[cfg(feature = "code")]
    pub(crate) fn operations_under(&self, prefix: &str) -> Vec<(String, Option<Work>)> {
        let index = self.log().index();
        under(index.calls.get(self.path()), prefix)
            .map(|(key, operation)| (key.clone(), operation.work.clone()))
            .collect()
    }

    /// Adds a paragraph to `message` about the calls under `prefix` that are not safe to make
    /// again, if there are any. A model needs that before it runs a mended script.
    pub(crate) fn with_effects(&self, message: &str, prefix: &str) -> String {
        let index = self.log().index();
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, operation) in under(index.calls.get(self.path()), prefix) {
            if let Some(Work::Call {
                name,
                is_repeatable: false,
                ..
            }) = &operation.work
                && let Some(ending) = describe_ending(&operation.state)
            {
                *counts.entry((name, ending)).or_default() += 1;
            }
        }

        let mut message = message.to_owned();
        if !counts.is_empty() {
            message += "\n\nThese calls were made, and are not undone:";
        }
        for ((name, ending), count) in counts {
            message += &format!("\n- {}: {count} {ending}", quoted(name));
        }
        message
    }
}

/// Returns the operations of `record` whose keys start with `prefix`.
fn under<'a>(
    record: Option<&'a CallRecord>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Operation)> {
    let operations = record.into_iter().flat_map(|record| &record.operations);
    operations.filter(move |(key, _)| key.starts_with(prefix))
}

/// Says how a call has ended. Returns `None` if it was refused.
fn describe_ending(state: &State) -> Option<&'static str> {
    const UNKNOWN: &str = "with an unknown outcome";

    let recorded = match state {
        State::New => return None,
        State::Started => return Some(UNKNOWN),
        State::Paused(..) => return Some("given up while waiting"),
        State::Ended(_, recorded) => recorded,
    };
    match &**recorded {
        Recorded::Value(_) | Recorded::Output(_) => Some("succeeded"),
        Recorded::Lost(_) => Some("with a result too large to keep"),
        Recorded::Error(error) => match error.kind {
            ErrorKind::InvalidArguments
            | ErrorKind::UnknownTool
            | ErrorKind::Declined
            | ErrorKind::Expired => None,
            ErrorKind::Failed | ErrorKind::Panic => Some("failed"),
            ErrorKind::Timeout
            | ErrorKind::Cancelled
            | ErrorKind::Unavailable
            | ErrorKind::OutcomeUnknown => Some(UNKNOWN),
        },
    }
}
