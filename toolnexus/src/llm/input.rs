//! What a run starts from.

use super::Message;
use super::store::Key;
use crate::tool::Answer;

/// What a run starts from, beside its journal.
#[derive(Clone)]
pub(super) struct Beginning {
    pub(super) conversation: Option<Key>,
    pub(super) history: Vec<Message>,
    /// A run of format version 1 has its prompt in its history.
    pub(super) prompt: Option<Message>,
    pub(super) resumed: Option<Resumed>,
}

/// The run goes on from a `Pending`.
#[derive(Clone)]
pub(super) struct Resumed {
    pub(super) answer: Option<Answer>,
}
