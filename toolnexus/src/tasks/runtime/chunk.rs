//! The kinds of chunk that a task sends, and which of them must wait for a commit.

/// How a chunk relates to the artifact with its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chunk {
    /// The chunk starts the artifact over, and more will follow.
    First,
    /// The chunk continues the artifact, or starts it if it does not exist.
    Next,
    /// The chunk continues or starts the artifact, and completes it.
    Last,
    /// The chunk is the whole artifact, and replaces any with its id.
    Whole,
}

impl Chunk {
    pub(super) fn may_append(self) -> bool {
        matches!(self, Self::Next | Self::Last)
    }

    pub(super) fn is_last(self) -> bool {
        matches!(self, Self::Last | Self::Whole)
    }
}

/// Whether a sender must wait until its send is committed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    Required,
    /// The sender need not wait for a database, so that chunks which arrive during one commit can
    /// be merged.
    Deferrable,
}

impl Commit {
    pub(super) fn after_chunk(kind: Chunk, queue_has_room: bool) -> Self {
        if queue_has_room && !kind.is_last() {
            Self::Deferrable
        } else {
            Self::Required
        }
    }
}
