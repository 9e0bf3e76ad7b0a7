//! A run's transcript, and how it is saved to a conversation that other runs also add to.
//!
//! While a run is suspended, or after a crash, other runs may continue its conversation. A run
//! therefore cannot find its messages by position, and tags each of them instead. When it
//! continues, it removes its messages from the loaded conversation. The replay adds them again at
//! the end, which is where the model looks for what to answer.

use std::collections::HashMap;

use super::identity::Identity;
use crate::llm::record::Summary;
use crate::llm::store::LockedConversation;
use crate::llm::transcript::repair;
use crate::llm::{Message, Part, ToolCall, ToolResult};
use crate::support::error::StoreError;

/// The transcript of a run: a base of earlier messages, followed by the run's own.
#[derive(Default)]
pub(in crate::llm) struct History {
    messages: Vec<Message>,
    /// The number of messages in the base. The run's journal accounts for all later ones.
    base_len: usize,
    /// The tag for the run's own messages, or `None` if the run has no conversation.
    tag: Option<String>,
    /// Whether the base came from the store, where the run's summaries have already been applied.
    is_from_store: bool,
    /// The latest summary that the run has made.
    summary: Option<Message>,
    /// The conversation to save to, or `None` if the run saves nothing.
    conversation: Option<LockedConversation>,
    /// What the store had when the run started. The first save writes only what differs from it.
    loaded: Option<Vec<Message>>,
    /// How many messages, from the first on, are unchanged since the last save.
    saved_len: usize,
}

/// Removes the messages that the run's replay will add again, and returns the rest.
fn without_replayed(messages: Vec<Message>, identity: &Identity<'_>) -> Vec<Message> {
    let marks = identity.mark_own(&messages);
    let mut base = Vec::new();
    let mut from_version1 = Vec::new();
    let mut has_run_started = false;
    for (message, is_own) in messages.into_iter().zip(marks) {
        if is_own {
            has_run_started = true;
            if !identity.is_rebuilt(&message) {
                from_version1.push(message);
            }
        } else if !(has_run_started && identity.has_ended) {
            base.push(message);
        }
    }

    // What format version 1 had added is not replayed, so it is moved to the end here.
    if from_version1.is_empty()
        && let Some(opening) = identity.opening
    {
        from_version1.extend(opening.prompt.clone());
    }
    base.append(&mut from_version1);
    base
}

impl History {
    /// Creates a transcript that has only its base: the `stored` messages, or the `given` ones if
    /// none are stored.
    pub(super) fn new(
        conversation: Option<LockedConversation>,
        stored: Vec<Message>,
        given: Vec<Message>,
        identity: &Identity<'_>,
    ) -> Self {
        let is_from_store = !stored.is_empty();
        let loaded = conversation.is_some().then(|| stored.clone());

        let mut messages = repair(if is_from_store { stored } else { given });
        let may_have_own_messages =
            !identity.replies.is_empty() && (is_from_store || identity.opening.is_some());
        if may_have_own_messages {
            messages = without_replayed(messages, identity);
        }

        Self {
            base_len: messages.len(),
            messages,
            tag: identity.tag.clone(),
            is_from_store,
            summary: None,
            conversation,
            loaded,
            saved_len: 0,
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
        &self.messages[..self.base_len]
    }

    /// The calls in the base that have one of these ids, each with its result.
    pub(super) fn calls_in_base(&self, ids: &[String]) -> Vec<(ToolCall, ToolResult)> {
        let calls = self.base().iter().flat_map(Message::calls);
        let results = self.base().iter().flat_map(Message::results);
        calls
            .zip(results)
            .filter(|(call, _)| ids.contains(&call.id))
            .map(|(call, result)| (call.clone(), result.clone()))
            .collect()
    }

    /// The results that the store had when the run began, by the ids of their calls.
    pub(super) fn stored_results(&self) -> HashMap<&str, &ToolResult> {
        let results = self.loaded.iter().flatten().flat_map(Message::results);
        results.map(|result| (result.id.as_str(), result)).collect()
    }

    /// Appends a message, with the run's tag.
    pub(super) fn push(&mut self, message: Message) {
        self.messages.push(Message {
            run: self.tag.clone(),
            ..message
        });
    }

    /// Replaces the result at `position` in the last message.
    pub(super) fn set_result(&mut self, position: usize, result: ToolResult) {
        self.saved_len = self.saved_len.min(self.messages.len().saturating_sub(1));
        if let Some(last) = self.messages.last_mut()
            && let Some(slot) = last.results_mut().nth(position)
        {
            *slot = result;
        }
    }

    /// Removes all that providers have attached to their replies, and returns whether there was
    /// any.
    pub(super) fn drop_reasoning(&mut self) -> bool {
        let mut is_changed = false;
        for message in &mut self.messages {
            message.parts.retain_mut(|part| {
                let is_reasoning = matches!(part, Part::Reasoning(_));
                let was_signed = matches!(part, Part::Call(call) if call.opaque.is_some());
                if let Part::Call(call) = part {
                    call.opaque = None;
                }
                is_changed |= is_reasoning || was_signed;
                !is_reasoning
            });
        }
        if is_changed {
            self.saved_len = 0;
        }
        is_changed
    }

    /// Replaces all but the last `summary.kept` messages with the summary. `files` are those of
    /// the prompt.
    pub(super) fn summarise(&mut self, summary: &Summary, files: &[Part]) {
        let cut = self.messages.len().saturating_sub(summary.kept);
        let message = summary.to_message(files);
        self.messages.splice(..cut, [message.clone()]);
        self.base_len = self.base_len.saturating_sub(cut) + 1;
        self.summary = Some(message);
        self.saved_len = 0;
    }

    /// Applies a summary from the journal.
    ///
    /// In a stored conversation it replaces only the run's own messages. The others that it covered
    /// are already gone from the store, and those that are there may be newer than the summary.
    pub(super) fn replay_summary(&mut self, summary: &Summary, files: &[Part]) {
        if !self.is_from_store {
            self.summarise(summary, files);
            return;
        }

        let cut = self
            .messages
            .len()
            .saturating_sub(summary.kept)
            .max(self.base_len);
        self.messages.drain(self.base_len..cut);

        // This summary replaces the run's previous one, and may already be in the store.
        let message = summary.to_message(files);
        if self.summary.is_some() && self.messages.first() == self.summary.as_ref() {
            self.messages.remove(0);
            self.base_len -= 1;
        }
        if !self.base().contains(&message) {
            self.messages.insert(0, message.clone());
            self.base_len += 1;
        }
        self.summary = Some(message);
    }

    /// Writes what has changed since the last save, if the run has a conversation.
    pub(super) async fn save(&mut self) -> Result<(), StoreError> {
        let Some(conversation) = &self.conversation else {
            return Ok(());
        };
        if let Some(loaded) = self.loaded.take() {
            let is_same = |(old, new): &(&Message, &Message)| old == new && old.run == new.run;
            self.saved_len = loaded
                .iter()
                .zip(&self.messages)
                .take_while(is_same)
                .count();
        }

        conversation.update(&self.messages, self.saved_len).await?;
        self.saved_len = self.messages.len();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::record::RecordedTurn;

    /// Makes a message for each letter. Capital letters get the tag of the run under test.
    fn tagged_messages(letters: &str) -> Vec<Message> {
        let message = |letter: char| {
            let tag = if letter.is_uppercase() {
                "own"
            } else {
                "other"
            };
            Message {
                run: Some(tag.to_owned()),
                ..Message::user(letter.to_string())
            }
        };
        letters.chars().map(message).collect()
    }

    #[derive(PartialEq)]
    enum RunState {
        Unfinished,
        Ended,
    }

    /// The text of the base of a run with the prompt `P`, the reply `A` and the given history `h`.
    fn base_of(stored: Vec<Message>, state: RunState) -> String {
        let replies = [RecordedTurn::of(Message::assistant("A"))];
        let prompt = Message::user("P");
        let identity = Identity {
            tag: Some("own".into()),
            prompt: Some(&prompt),
            replies: &replies,
            opening: None,
            has_ended: state == RunState::Ended,
        };
        let history = History::new(None, stored, tagged_messages("h"), &identity);
        history.messages().iter().map(Message::text).collect()
    }

    #[test]
    fn a_run_continues_after_all_that_others_have_added() {
        for (stored, expected) in [
            ("oPA", "o"),
            ("oPAxy", "oxy"),
            ("oPxAy", "oxy"),
            ("oxy", "oxy"),
        ] {
            let base = base_of(tagged_messages(stored), RunState::Unfinished);
            assert_eq!(base, expected, "{stored}");
        }
    }

    #[test]
    fn the_given_history_is_used_if_nothing_is_stored() {
        assert_eq!(base_of(Vec::new(), RunState::Unfinished), "h");
    }

    #[test]
    fn a_run_that_has_ended_sees_only_what_came_before_it() {
        assert_eq!(base_of(tagged_messages("oPAxy"), RunState::Ended), "o");
    }

    #[test]
    fn a_run_finds_its_messages_in_a_store_that_drops_the_tags() {
        let stored = vec![
            Message::user("o"),
            Message::user("P"),
            Message::assistant("A"),
            Message::user("x"),
        ];
        assert_eq!(base_of(stored, RunState::Unfinished), "ox");
    }
}
