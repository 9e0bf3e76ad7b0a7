//! What earlier runs of a task have sent to its caller, known by digests of the content.

use std::collections::{HashMap, VecDeque};

use crate::tasks::model::Change;
use crate::wire::a2a::{Artifact, TaskState};

/// Set in the digest of a chunk that comes from work which a replay skips, such as the body of a
/// step.
const OF_WORK: u64 = 1 << 48;

pub(super) fn digest_of(chunk: &Artifact, is_of_work: bool) -> u64 {
    if is_of_work {
        chunk.digest() | OF_WORK
    } else {
        chunk.digest()
    }
}

/// Sends are compared only within one channel.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Channel {
    Status,
    /// The chunks of the artifact with this id.
    Artifact(String),
    /// Whole artifacts of this name that have no id of their own, and so get another on each run.
    Anonymous(Option<String>),
}

impl Channel {
    pub(super) fn of(chunk: &Artifact, is_whole: bool) -> Self {
        match is_whole && uuid::Uuid::try_parse(&chunk.artifact_id).is_ok() {
            true => Self::Anonymous(chunk.name.clone()),
            false => Self::Artifact(chunk.artifact_id.clone()),
        }
    }
}

pub(super) struct Send {
    digest: u64,
    /// The id of an anonymous artifact.
    pub(super) id: Option<String>,
    /// How many journal entries came before it.
    entries: usize,
}

/// The sends that the current run has not repeated yet.
#[derive(Default)]
pub(super) struct Sent {
    channels: HashMap<Channel, VecDeque<Send>>,
    entries: usize,
    has_forgotten: bool,
}

impl Sent {
    pub(super) fn note_entry(&mut self) {
        self.entries += 1;
    }

    pub(super) fn note(&mut self, change: &Change) {
        let entries = self.entries;
        match change {
            Change::Status(status) if status.state == TaskState::Working => {
                let send = status.message.as_ref().map(|message| Send {
                    digest: message.digest(),
                    id: None,
                    entries,
                });
                self.channels
                    .entry(Channel::Status)
                    .or_default()
                    .extend(send);
            }
            Change::Artifact {
                chunk,
                append,
                last,
                pieces,
            } => {
                let is_plain = pieces
                    .as_ref()
                    .is_none_or(|pieces| pieces.digests.len() == 1);
                let channel = Channel::of(chunk, !append && *last && is_plain);
                let id =
                    matches!(channel, Channel::Anonymous(_)).then(|| chunk.artifact_id.clone());
                let sends = self.channels.entry(channel).or_default();
                if pieces.as_ref().is_some_and(|pieces| pieces.supersedes) {
                    sends.retain(|send| send.id != id);
                }
                let digests = pieces
                    .as_ref()
                    .map_or_else(|| vec![chunk.digest()], |pieces| pieces.digests.clone());
                sends.extend(digests.into_iter().map(|digest| Send {
                    digest,
                    id: id.clone(),
                    entries,
                }));
            }
            _ => {}
        }
    }

    pub(super) fn artifact_ids(&self) -> impl Iterator<Item = &String> {
        self.channels.keys().filter_map(|channel| {
            if let Channel::Artifact(id) = channel {
                Some(id)
            } else {
                None
            }
        })
    }

    pub(super) fn has(&self, channel: &Channel) -> bool {
        self.channels
            .get(channel)
            .is_some_and(|sends| !sends.is_empty())
    }

    /// Whether the channel has a send that no journal entry followed.
    pub(super) fn has_late(&self, channel: &Channel) -> bool {
        self.channels
            .get(channel)
            .and_then(VecDeque::back)
            .is_some_and(|send| send.entries == self.entries)
    }

    /// Takes out the send with this content, and tells whether there was one.
    pub(super) fn take(&mut self, channel: &Channel, digest: u64) -> bool {
        let Some(sends) = self.channels.get_mut(channel) else {
            return false;
        };
        sends
            .iter()
            .position(|send| send.digest == digest)
            .and_then(|position| sends.remove(position))
            .is_some()
    }

    pub(super) fn take_first(&mut self, channel: &Channel) -> Option<Send> {
        self.channels.get_mut(channel)?.pop_front()
    }

    pub(super) fn clear(&mut self, channel: &Channel) {
        self.channels.remove(channel);
    }

    /// Forgets the sends of finished work, and the reports of progress, that came before the last
    /// journal entry. A replay never repeats those, so the same content after that entry is new.
    pub(super) fn forget_early(&mut self) {
        if std::mem::replace(&mut self.has_forgotten, true) {
            return;
        }
        for (channel, sends) in &mut self.channels {
            sends.retain(|send| {
                send.entries == self.entries
                    || *channel != Channel::Status && send.digest & OF_WORK == 0
            });
        }
    }
}
