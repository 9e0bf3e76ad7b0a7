//! What earlier runs of a task have sent to its caller, identified by digests of the content.

use std::collections::{HashMap, VecDeque};

use crate::tasks::model::{Change, Pieces};
use crate::wire::a2a::{Artifact, TaskState};

/// The bit that marks the digest of a chunk from [`ChunkSource::SkippedWork`]. It is just above the
/// 48 bits of a digest, and is part of the stored format.
const SKIPPED_WORK_BIT: u64 = 1 << 48;

/// The kind of code that sent a chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChunkSource {
    /// Code that runs again on each replay.
    ReplayedCode,
    /// Work that a replay skips once it has finished, such as the body of a step.
    SkippedWork,
}

/// Returns the digest of a chunk's content and source.
pub(super) fn digest_of(chunk: &Artifact, source: ChunkSource) -> u64 {
    match source {
        ChunkSource::ReplayedCode => chunk.digest(),
        ChunkSource::SkippedWork => chunk.digest() | SKIPPED_WORK_BIT,
    }
}

/// A sequence of sends. A send is compared only with earlier sends in the same channel.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Channel {
    /// The messages of `working` statuses.
    Status,
    /// The chunks of the artifact with this id.
    Artifact(String),
    /// Whole artifacts with this name whose ids are generated, and so differ on each run.
    Anonymous(Option<String>),
}

impl Channel {
    /// Returns the channel of a chunk. A whole artifact whose id is a UUID counts as anonymous.
    pub(super) fn of(chunk: &Artifact, is_whole: bool) -> Self {
        if is_whole && uuid::Uuid::try_parse(&chunk.artifact_id).is_ok() {
            Self::Anonymous(chunk.name.clone())
        } else {
            Self::Artifact(chunk.artifact_id.clone())
        }
    }

    pub(super) fn is_anonymous(&self) -> bool {
        matches!(self, Self::Anonymous(_))
    }
}

/// One status message or chunk that an earlier run sent.
pub(super) struct SentItem {
    digest: u64,
    /// The id that an anonymous artifact was sent with.
    pub(super) anonymous_id: Option<String>,
    /// How many journal entries came before it.
    entries_before: usize,
}

/// The sends of earlier runs that the current run has not repeated yet.
#[derive(Default)]
pub(super) struct Sent {
    channels: HashMap<Channel, VecDeque<SentItem>>,
    /// How many journal entries the earlier runs wrote.
    entry_count: usize,
    has_discarded_unrepeatable: bool,
}

impl Sent {
    /// Counts the next event of the log, which is a journal entry that the task's code wrote.
    pub(super) fn count_entry(&mut self) {
        self.entry_count += 1;
    }

    /// Adds the next event of the log, if it is a send.
    pub(super) fn add(&mut self, change: &Change) {
        match change {
            Change::Status(status) if status.state == TaskState::Working => {
                let items = self.channels.entry(Channel::Status).or_default();
                if let Some(message) = &status.message {
                    items.push_back(SentItem {
                        digest: message.digest(),
                        anonymous_id: None,
                        entries_before: self.entry_count,
                    });
                }
            }
            Change::Artifact {
                chunk,
                append,
                last,
                pieces,
                ..
            } => {
                let is_one_chunk = pieces
                    .as_ref()
                    .is_none_or(|pieces| pieces.digests.len() == 1);
                let is_whole = !append && *last && is_one_chunk;
                self.add_chunk(Channel::of(chunk, is_whole), chunk, pieces.as_deref());
            }
            _ => {}
        }
    }

    fn add_chunk(&mut self, channel: Channel, chunk: &Artifact, pieces: Option<&Pieces>) {
        let anonymous_id = channel.is_anonymous().then(|| chunk.artifact_id.clone());
        let items = self.channels.entry(channel).or_default();
        if pieces.is_some_and(|pieces| pieces.supersedes) {
            // In the channel of a named artifact no item has an id, so this removes them all.
            items.retain(|item| item.anonymous_id != anonymous_id);
        }

        let digests = match pieces {
            Some(pieces) => pieces.digests.as_slice(),
            None => &[chunk.digest()],
        };
        for &digest in digests {
            items.push_back(SentItem {
                digest,
                anonymous_id: anonymous_id.clone(),
                entries_before: self.entry_count,
            });
        }
    }

    /// Returns the ids of the artifacts that are not anonymous.
    pub(super) fn artifact_ids(&self) -> impl Iterator<Item = &String> {
        self.channels.keys().filter_map(|channel| match channel {
            Channel::Artifact(id) => Some(id),
            Channel::Status | Channel::Anonymous(_) => None,
        })
    }

    /// Returns whether the channel has a send that has not been repeated yet.
    pub(super) fn has(&self, channel: &Channel) -> bool {
        self.channels
            .get(channel)
            .is_some_and(|items| !items.is_empty())
    }

    /// Returns whether the channel has a send that came after the last journal entry.
    pub(super) fn has_after_last_entry(&self, channel: &Channel) -> bool {
        self.channels
            .get(channel)
            .and_then(VecDeque::back)
            .is_some_and(|item| item.entries_before == self.entry_count)
    }

    /// Removes the first send with this digest, and returns whether there was one.
    pub(super) fn take(&mut self, channel: &Channel, digest: u64) -> bool {
        let Some(items) = self.channels.get_mut(channel) else {
            return false;
        };
        let Some(position) = items.iter().position(|item| item.digest == digest) else {
            return false;
        };
        items.remove(position);
        true
    }

    pub(super) fn take_first(&mut self, channel: &Channel) -> Option<SentItem> {
        self.channels.get_mut(channel)?.pop_front()
    }

    pub(super) fn clear(&mut self, channel: &Channel) {
        self.channels.remove(channel);
    }

    /// Discards the progress reports and the sends of finished work that came before the last
    /// journal entry.
    ///
    /// A replay never repeats those, so the same content after that entry is new. Only the first
    /// call does anything.
    pub(super) fn discard_unrepeatable(&mut self) {
        if self.has_discarded_unrepeatable {
            return;
        }
        self.has_discarded_unrepeatable = true;

        for (channel, items) in &mut self.channels {
            items.retain(|item| {
                let is_after_last_entry = item.entries_before == self.entry_count;
                let is_from_skipped_work = item.digest & SKIPPED_WORK_BIT != 0;
                is_after_last_entry || (*channel != Channel::Status && !is_from_skipped_work)
            });
        }
    }
}
