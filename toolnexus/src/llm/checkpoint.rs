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
    /// Makes `messages` end with the run that `prompt` began, whether or not its turn had been saved. Gives where the turn then starts.
    pub(super) fn restore(&self, messages: &mut Vec<Message>, prompt: Message) -> usize {
        if messages.get(self.start).is_some_and(|saved| Some(saved) == self.turn.first()) {
            messages.drain(self.start..messages.len().min(self.start + self.turn.len()));
        }
        // Other runs have added to the conversation since, and the model answers what comes last.
        if messages.len() != self.start && self.turn.first() != Some(&prompt) {
            match messages.get(..self.start).and_then(|before| before.iter().rposition(|message| *message == prompt)) {
                Some(began) => messages[began..].rotate_left(self.start - began),
                None => messages.push(prompt),
            }
        }
        messages.extend(self.turn.iter().cloned());
        messages.len() - self.turn.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_goes_on_at_the_end_of_whatever_its_conversation_has_become() {
        let letters = |text: &str| text.chars().map(|letter| Message::user(letter.to_string())).collect::<Vec<_>>();
        // The run was begun by `P`, has had the turn `ab`, and was at the turn `cd`.
        let checkpoint = Checkpoint { start: 4, turn: letters("cd"), ..Checkpoint::default() };
        for (stored, expected) in
            [("oPab", "oPabcd"), ("oPabc!", "oPabcd"), ("oPabXY", "oXYPabcd"), ("oPabcdXY", "oXYPabcd"), ("", "Pcd")]
        {
            let mut messages = letters(stored);
            assert_eq!(
                (checkpoint.restore(&mut messages, "P".into()), messages),
                (expected.len() - 2, letters(expected))
            );
        }
    }
}
