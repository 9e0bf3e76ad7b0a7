//! Where a run stands, so that another process can go on from there.

use serde::{Deserialize, Serialize};

use super::Message;
use super::pending::{Job, Tally};

/// It is written before the conversation is saved, and before any call of its turn runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checkpoint {
    /// Where the current turn starts in the conversation, which holds all before that.
    pub(super) start: usize,
    /// The messages of that turn.
    pub(super) turn: Vec<Message>,
    /// Its calls that have not ended.
    pub(super) open: Vec<Job>,
    pub(super) tally: Tally,
    /// The turn ends in the model's whole answer.
    pub(super) is_answer: bool,
}

impl Checkpoint {
    /// Makes `messages` end with the turn, whether or not that had been saved. Gives where it then starts.
    pub(super) fn restore(&self, messages: &mut Vec<Message>) -> usize {
        // Other runs may have added to the conversation since, and a result must directly follow its call.
        if messages.get(self.start).is_some_and(|saved| Some(saved) == self.turn.first()) {
            messages.drain(self.start..messages.len().min(self.start + self.turn.len()));
        }
        messages.extend(self.turn.iter().cloned());
        messages.len() - self.turn.len()
    }
}
