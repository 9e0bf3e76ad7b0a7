//! A run's transcript, and the run's place in a conversation that others add to as well.
//!
//! While a run waits, or after a crash, other runs may go on with its conversation. So it never
//! goes by position. Each of its messages carries its tag. When it goes on, it takes those out of
//! the stored conversation, and its replay adds them again at the end, where the model looks for
//! what to answer.

use std::collections::HashMap;

use super::identity::Identity;
use crate::llm::record::Summary;
use crate::llm::store::Held;
use crate::llm::transcript::repair;
use crate::llm::{Message, ToolCall, ToolResult};
use crate::support::error::StoreError;

#[derive(Default)]
pub(in crate::llm) struct History {
    messages: Vec<Message>,
    /// Where the messages begin that the run's journal accounts for.
    own_from: usize,
    tag: Option<String>,
    /// The messages before the run's own are those of the store, which has had the run's summaries
    /// already.
    is_from_store: bool,
    /// The latest summary that the run has made.
    summary: Option<Message>,
    held: Option<Held>,
    /// What the store had when the run began. The first save compares with it.
    loaded: Option<Vec<Message>>,
    /// How many messages are unchanged since the last save.
    saved: usize,
}

impl History {
    /// The messages that come before those of the run's journal: the `stored` ones, or else the
    /// `given` ones.
    pub(super) fn new(
        held: Option<Held>,
        stored: Vec<Message>,
        given: Vec<Message>,
        identity: &Identity<'_>,
    ) -> Self {
        let is_from_store = !stored.is_empty();
        let loaded = held.is_some().then(|| stored.clone());
        let mut messages = repair(if is_from_store { stored } else { given });
        if !identity.replies.is_empty() && (is_from_store || identity.opening.is_some()) {
            let mut earlier = Vec::new();
            let mut has_begun = false;
            let marks = identity.marks(&messages);
            for (message, is_own) in std::mem::take(&mut messages).into_iter().zip(marks) {
                has_begun |= is_own;
                let is_later = has_begun && identity.has_ended;
                if is_own && !identity.is_rebuilt(&message) {
                    earlier.push(message);
                } else if !is_own && !is_later {
                    messages.push(message);
                }
            }
            if earlier.is_empty() {
                earlier.extend(identity.opening.and_then(|opening| opening.prompt.clone()));
            }
            messages.append(&mut earlier);
        }
        let tag = identity.tag.clone();
        Self {
            own_from: messages.len(),
            messages,
            tag,
            is_from_store,
            summary: None,
            held,
            loaded,
            saved: 0,
        }
    }

    pub(super) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    /// The messages before the run's own.
    pub(in crate::llm) fn base(&self) -> &[Message] {
        &self.messages[..self.own_from]
    }

    /// The calls with these ids among those messages, each with its result.
    pub(super) fn calls_in_base(&self, ids: &[String]) -> Vec<(ToolCall, ToolResult)> {
        let calls = self
            .base()
            .iter()
            .flat_map(Message::calls)
            .zip(self.base().iter().flat_map(Message::results));
        calls
            .filter(|(call, _)| ids.contains(&call.id))
            .map(|(call, result)| (call.clone(), result.clone()))
            .collect()
    }

    /// The results that the store had when the run began, by the ids of their calls.
    pub(super) fn stored_results(&self) -> HashMap<&str, &ToolResult> {
        let results = self.loaded.iter().flatten().flat_map(Message::results);
        results.map(|result| (result.id.as_str(), result)).collect()
    }

    pub(super) fn push(&mut self, message: Message) {
        self.messages.push(Message {
            run: self.tag.clone(),
            ..message
        });
    }

    /// Replaces the result at `position` in the last message.
    pub(super) fn set_result(&mut self, position: usize, result: ToolResult) {
        self.saved = self.saved.min(self.messages.len().saturating_sub(1));
        if let Some(slot) = self
            .messages
            .last_mut()
            .and_then(|last| last.results_mut().nth(position))
        {
            *slot = result;
        }
    }

    pub(super) fn summarise(&mut self, summary: &Summary) {
        let cut = self.messages.len().saturating_sub(summary.kept);
        let message = Message::user(summary.text.as_str());
        self.messages.splice(..cut, [message.clone()]);
        self.own_from = self.own_from.saturating_sub(cut) + 1;
        self.summary = Some(message);
        self.saved = 0;
    }

    /// Replays a summary. Of a stored conversation it replaces only the run's own messages: the
    /// others that it covered are gone from the store already, and those that are there now may be
    /// newer.
    pub(super) fn replay_summary(&mut self, summary: &Summary) {
        if !self.is_from_store {
            return self.summarise(summary);
        }
        let cut = self
            .messages
            .len()
            .saturating_sub(summary.kept)
            .max(self.own_from);
        self.messages.drain(self.own_from..cut);
        let message = Message::user(summary.text.as_str());
        if self.summary.is_some() && self.messages.first() == self.summary.as_ref() {
            self.messages.remove(0);
            self.own_from -= 1;
        }
        if !self.base().contains(&message) {
            self.messages.insert(0, message.clone());
            self.own_from += 1;
        }
        self.summary = Some(message);
    }

    /// Writes what has changed since the last save, if the run has a conversation.
    pub(super) async fn save(&mut self) -> Result<(), StoreError> {
        let Some(held) = &self.held else {
            return Ok(());
        };
        if let Some(loaded) = self.loaded.take() {
            let is_same = |(old, new): &(&Message, &Message)| old == new && old.run == new.run;
            self.saved = loaded
                .iter()
                .zip(&self.messages)
                .take_while(is_same)
                .count();
        }
        held.update(&self.messages, self.saved).await?;
        self.saved = self.messages.len();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::record::RecordedTurn;

    /// A message for each letter. Capitals are the run's own.
    fn letters(text: &str) -> Vec<Message> {
        let tag = |letter: char| {
            Some(
                if letter.is_uppercase() {
                    "own"
                } else {
                    "other"
                }
                .to_owned(),
            )
        };
        text.chars()
            .map(|letter| Message {
                run: tag(letter),
                ..Message::user(letter.to_string())
            })
            .collect()
    }

    fn base_of(stored: Vec<Message>, has_ended: bool) -> String {
        let replies = [RecordedTurn {
            message: Message::assistant("A"),
            cut_off: false,
            dropped: Vec::new(),
            summary: None,
        }];
        let prompt = Message::user("P");
        let identity = Identity {
            tag: Some("own".into()),
            prompt: Some(&prompt),
            replies: &replies,
            opening: None,
            has_ended,
        };
        History::new(None, stored, letters("h"), &identity)
            .messages()
            .iter()
            .map(Message::text)
            .collect()
    }

    #[test]
    fn a_run_goes_on_after_all_that_others_have_added() {
        for (stored, expected) in [
            ("oPA", "o"),
            ("oPAxy", "oxy"),
            ("oPxAy", "oxy"),
            ("oxy", "oxy"),
            ("", "h"),
        ] {
            assert_eq!(base_of(letters(stored), false), expected, "{stored}");
        }
    }

    #[test]
    fn a_run_that_has_ended_sees_only_what_came_before_it() {
        assert_eq!(base_of(letters("oPAxy"), true), "o");
    }

    #[test]
    fn a_run_finds_its_messages_in_a_store_that_drops_the_tags() {
        let stored = vec![
            Message::user("o"),
            Message::user("P"),
            Message::assistant("A"),
            Message::user("x"),
        ];
        assert_eq!(base_of(stored, false), "ox");
    }
}
