//! Finds a run's own messages in a stored conversation.

use std::collections::HashSet;

use crate::llm::record::{Opening, RecordedTurn};
use crate::llm::{Message, Role};

/// How a run knows the messages that it has added before.
pub(super) struct Identity<'a> {
    /// `None` if the run has no conversation.
    pub(super) tag: Option<String>,
    pub(super) prompt: Option<&'a Message>,
    pub(super) replies: &'a [RecordedTurn],
    pub(super) opening: Option<&'a Opening>,
    /// The run has ended, so what others have added after it is none of its history.
    pub(super) has_ended: bool,
}

fn call_ids(message: &Message) -> impl Iterator<Item = &String> {
    message
        .calls()
        .map(|call| &call.id)
        .chain(message.results().map(|result| &result.id))
}

impl Identity<'_> {
    /// Which of `messages` are the run's. Those of format version 1, or from a store that keeps
    /// only roles and parts, have no tag, and are known by the ids of their calls and by what
    /// stands next to them.
    pub(super) fn marks(&self, messages: &[Message]) -> Vec<bool> {
        let is_tagged = |message: &Message| message.run.is_some() && message.run == self.tag;
        if self.opening.is_none() && messages.iter().any(is_tagged) {
            return messages.iter().map(is_tagged).collect();
        }
        let mut ids: HashSet<_> = self
            .replies
            .iter()
            .flat_map(|reply| call_ids(&reply.message))
            .collect();
        ids.extend(self.opening.iter().flat_map(|opening| &opening.call_ids));
        let answer = self
            .replies
            .last()
            .map(|reply| &reply.message)
            .filter(|last| last.calls().next().is_none());
        let mut marks: Vec<bool> = Vec::with_capacity(messages.len());
        for (position, message) in messages.iter().enumerate() {
            let follows_own = position > 0
                && (marks[position - 1] || Some(&messages[position - 1]) == self.prompt);
            let is_own = call_ids(message).any(|id| ids.contains(id))
                || follows_own && Some(message) == answer;
            marks.push(is_tagged(message) || message.run.is_none() && is_own);
        }
        if let Some(before) = marks
            .iter()
            .position(|is_own| *is_own)
            .and_then(|first| first.checked_sub(1))
        {
            marks[before] = messages[before].role == Role::User && messages[before].run.is_none();
        }
        marks
    }

    /// Whether a replay adds this message of the run again. That is all but the earlier turns of
    /// format version 1.
    pub(super) fn is_rebuilt(&self, message: &Message) -> bool {
        let Some(opening) = self.opening else {
            return true;
        };
        let is_earlier =
            message.role == Role::User || call_ids(message).any(|id| opening.call_ids.contains(id));
        message.run.is_some() || !is_earlier
    }
}
