//! A run that waits for a person.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;
use super::input::{Beginning, Resumed};
use super::store::Key;
use crate::tool::journal::Entry;
use crate::tool::{Answer, Request, Suspension};

/// All that is needed to go on with a run once a person has answered, in this process or another.
///
/// Keep it where callers cannot change it: it holds the calls that an answer approves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
// The conversion is in `version1.rs`, because it also accepts that format.
#[serde(try_from = "Value")]
pub struct Pending(pub(super) Box<Paused>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Paused {
    pub(super) conversation: Option<Key>,
    /// The messages before the run's own. A conversation that has messages keeps its own.
    pub(super) history: Vec<Message>,
    pub(super) prompt: Option<Message>,
    /// The open questions, and the run's journal.
    pub(super) suspension: Suspension,
}

impl Pending {
    /// The first question.
    pub fn request(&self) -> &Request {
        self.0.suspension.request()
    }

    /// Every open question. They can be answered in any order.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.0.suspension.requests()
    }

    /// How the run goes on with `answer`, and its journal. With no answer it only cleans up.
    pub(super) fn reopen(self, answer: Option<Answer>) -> (Beginning, Vec<Entry>) {
        let Paused {
            conversation,
            history,
            prompt,
            mut suspension,
        } = *self.0;
        if answer.is_none() {
            suspension.cancel();
        }
        (
            Beginning {
                conversation,
                history,
                prompt,
                resumed: Some(Resumed { answer }),
            },
            suspension.into_journal(),
        )
    }
}
