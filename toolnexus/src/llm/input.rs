//! The input of a run: its conversation, its history, and its prompt or answer.

use super::Message;
use super::store::Key;
use crate::tool::Answer;

/// Everything that a run starts from, apart from its journal.
#[derive(Clone)]
pub(super) struct RunInput {
    /// The conversation that the run continues and saves, if any.
    pub(super) conversation: Option<Key>,
    /// The messages before the prompt. They are ignored if the conversation has stored messages.
    pub(super) history: Vec<Message>,
    /// `None` for a run of format version 1, whose prompt is part of its history.
    pub(super) prompt: Option<Message>,
    /// Set if the run continues from a `Pending`.
    pub(super) resumed: Option<Resumed>,
}

/// How a pending run is resumed.
#[derive(Clone)]
pub(super) struct Resumed {
    /// The person's answer, or `None` if the run is resumed only to cancel it.
    pub(super) answer: Option<Answer>,
}
