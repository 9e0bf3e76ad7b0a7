//! The stored state of a run that is waiting for a person.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;
use super::input::{Resumed, RunInput};
use super::store::Key;
use crate::tool::journal::Entry;
use crate::tool::{Answer, Request, Suspension};

/// A run that is waiting for a person's answer.
///
/// It holds everything that [`Client::resume`](super::Client::resume) needs, and can be serialised,
/// so the run can be resumed in another process. Store it where callers cannot change it, because
/// it contains the calls that an answer approves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
// The conversion is in `version1.rs`, because it also accepts that format.
#[serde(try_from = "Value")]
pub struct Pending(pub(super) Box<Paused>);

/// The contents of a [`Pending`]. This is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Paused {
    pub(super) conversation: Option<Key>,
    /// The messages before the run's own. They are ignored if the conversation has stored messages.
    pub(super) history: Vec<Message>,
    pub(super) prompt: Option<Message>,
    /// The open questions, and the run's journal.
    pub(super) suspension: Suspension,
}

impl Pending {
    /// The first open question.
    pub fn request(&self) -> &Request {
        self.0.suspension.request()
    }

    /// Every open question. They can be answered in any order.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.0.suspension.requests()
    }

    /// Returns the input and the journal with which the run continues. With no answer, the run is
    /// replayed only to clean up.
    pub(super) fn reopen(self, answer: Option<Answer>) -> (RunInput, Vec<Entry>) {
        let Paused {
            conversation,
            history,
            prompt,
            mut suspension,
        } = *self.0;
        if answer.is_none() {
            suspension.cancel();
        }

        let input = RunInput {
            conversation,
            history,
            prompt,
            resumed: Some(Resumed { answer }),
        };
        (input, suspension.into_journal())
    }
}
