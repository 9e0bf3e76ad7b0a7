//! Finds a run's own messages in a stored conversation.

use std::collections::HashSet;

use crate::llm::record::{Opening, RecordedTurn};
use crate::llm::{Message, Role};

/// What a run knows about itself, by which it recognises the messages that it has added before.
pub(super) struct Identity<'a> {
    /// The tag on the run's messages, or `None` if the run has no conversation.
    pub(super) tag: Option<String>,
    pub(super) prompt: Option<&'a Message>,
    /// The replies in the run's journal.
    pub(super) replies: &'a [RecordedTurn],
    /// Set if format version 1 started the run.
    pub(super) opening: Option<&'a Opening>,
    /// Whether the run has ended. If so, messages that others added later are not part of its
    /// history.
    pub(super) has_ended: bool,
}

/// The ids of the calls and of the results in a message.
fn call_ids(message: &Message) -> impl Iterator<Item = &String> {
    message
        .calls()
        .map(|call| &call.id)
        .chain(message.results().map(|result| &result.id))
}

impl Identity<'_> {
    /// Returns, for each of `messages`, whether it belongs to the run.
    pub(super) fn mark_own(&self, messages: &[Message]) -> Vec<bool> {
        if self.opening.is_none() && messages.iter().any(|message| self.has_own_tag(message)) {
            messages
                .iter()
                .map(|message| self.has_own_tag(message))
                .collect()
        } else {
            self.mark_own_by_content(messages)
        }
    }

    fn has_own_tag(&self, message: &Message) -> bool {
        message.run.is_some() && message.run == self.tag
    }

    /// Marks the run's messages where some have no tag, because format version 1 wrote them or
    /// because the store keeps only roles and parts. Those are recognised by the ids of their calls
    /// and by their neighbours.
    fn mark_own_by_content(&self, messages: &[Message]) -> Vec<bool> {
        let mut own_ids: HashSet<_> = self
            .replies
            .iter()
            .flat_map(|reply| call_ids(&reply.message))
            .collect();
        if let Some(opening) = self.opening {
            own_ids.extend(&opening.call_ids);
        }
        let final_answer = self
            .replies
            .last()
            .map(|reply| &reply.message)
            .filter(|last| last.calls().next().is_none());

        let mut marks: Vec<bool> = Vec::with_capacity(messages.len());
        for (position, message) in messages.iter().enumerate() {
            let follows_own = position > 0
                && (marks[position - 1] || Some(&messages[position - 1]) == self.prompt);
            let has_own_call = call_ids(message).any(|id| own_ids.contains(id));
            let looks_own = has_own_call || (follows_own && Some(message) == final_answer);
            marks.push(self.has_own_tag(message) || (message.run.is_none() && looks_own));
        }

        // An untagged message from the user just before the run's first message is its prompt.
        if let Some(first_own) = marks.iter().position(|is_own| *is_own)
            && first_own > 0
        {
            let previous = &messages[first_own - 1];
            marks[first_own - 1] = previous.role == Role::User && previous.run.is_none();
        }
        marks
    }

    /// Whether the replay adds this message of the run again. It does so for all messages but those
    /// that format version 1 had added before the journal began.
    pub(super) fn is_rebuilt(&self, message: &Message) -> bool {
        let Some(opening) = self.opening else {
            return true;
        };
        let is_earlier =
            message.role == Role::User || call_ids(message).any(|id| opening.call_ids.contains(id));
        message.run.is_some() || !is_earlier
    }
}
