//! Sends what a handler reports to its task's log, so that a replay loses nothing and sends nothing
//! twice.
//!
//! A send that equals one of an earlier run is skipped. One that differs is either new, because the
//! code has taken another branch, or the same send with other content, such as a timestamp. Only
//! what follows can tell: if the replay goes on to an operation of the earlier run, the send stood
//! in the place of the earlier one, and replaces it. So such a send is held back until then, or
//! until the run ends.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::sent::{Channel, Sent, digest_of};
use super::writer::Writer;
use crate::tasks::model::{Change, Pieces, TaskRecord};
use crate::tool::journal::{Journal, TaskLog as _};
use crate::wire::a2a::{Artifact, Message, TaskState};

/// The memory in the held sends of one channel, past which they are taken to be new.
const HELD_BYTES: usize = 16 * 1024 * 1024;

pub(super) struct Output {
    pub(super) writer: Arc<Writer>,
    journal: Journal,
    /// The run before this one did not stop by itself, so its last artifacts may be unfinished.
    follows_crash: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    earlier: Sent,
    /// The ids of the task's artifacts, which a chunk would continue.
    known: HashSet<String>,
    /// The artifacts that earlier runs sent too, as this run has made them so far, by their ids.
    remade: HashMap<String, Remade>,
    held: Vec<Held>,
    has_sent: bool,
}

struct Remade {
    artifact: Artifact,
    digests: Vec<u64>,
    is_whole: bool,
}

struct Held {
    channel: Channel,
    chunks: Vec<HeldChunk>,
    bytes: usize,
    /// How many operations of earlier runs the replay had come to.
    reached: usize,
}

struct HeldChunk {
    chunk: Artifact,
    is_last: bool,
    is_of_work: bool,
}

/// How a chunk relates to the artifact with its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chunk {
    /// It starts that artifact over, and more will follow.
    First,
    Next,
    Last,
    Whole,
}

impl Chunk {
    pub(super) fn may_append(self) -> bool {
        matches!(self, Self::Next | Self::Last)
    }

    fn is_last(self) -> bool {
        matches!(self, Self::Last | Self::Whole)
    }
}

impl Output {
    pub(super) fn new(
        writer: Arc<Writer>,
        journal: Journal,
        earlier: Sent,
        record: &TaskRecord,
        follows_crash: bool,
    ) -> Self {
        let mut known: HashSet<_> = record
            .task()
            .artifacts
            .iter()
            .map(|artifact| artifact.artifact_id.clone())
            .collect();
        known.extend(earlier.artifact_ids().cloned());
        Self {
            writer,
            journal,
            follows_crash,
            state: Mutex::new(State {
                earlier,
                known,
                ..State::default()
            }),
        }
    }

    /// Whether this run has told the caller anything.
    pub(super) fn has_sent(&self) -> bool {
        self.state.lock().has_sent
    }

    pub(super) async fn working(&self, message: Message) {
        {
            let mut state = self.state.lock();
            self.catch_up(&mut state);
            if !(state.earlier.has(&Channel::Status)
                && state.earlier.take(&Channel::Status, message.digest()))
            {
                state.has_sent = true;
                self.writer
                    .push(self.writer.status(TaskState::Working, Some(message)));
            }
        }
        self.pace(true).await;
    }

    pub(super) async fn artifact(&self, chunk: Artifact, kind: Chunk) {
        let has_room = self.route(&mut self.state.lock(), chunk, kind);
        self.pace(!has_room || kind.is_last()).await;
    }

    /// Sends a chunk that no replay makes again, such as a piece of a model's reply.
    pub(super) async fn fresh_artifact(&self, chunk: Artifact, kind: Chunk) {
        let has_room = self.emit(&mut self.state.lock(), chunk, kind, None);
        self.pace(!has_room || kind.is_last()).await;
    }

    /// A chunk need not wait for a database, so that those which arrive during one commit can be
    /// merged.
    async fn pace(&self, must_commit: bool) {
        if must_commit || !self.writer.runtime.store.is_durable() {
            self.writer.flush().await;
        }
        // Whoever sends in a loop must still let the writer work, and the run be stopped.
        tokio::task::consume_budget().await;
    }

    /// Skips, holds or sends a chunk. Tells whether the writer's queue has room for more.
    fn route(&self, state: &mut State, chunk: Artifact, kind: Chunk) -> bool {
        self.catch_up(state);
        let is_continued = state.remade.contains_key(&chunk.artifact_id);
        let channel = Channel::of(
            &chunk,
            kind == Chunk::Whole || kind == Chunk::Last && !is_continued,
        );
        // A last chunk may also end an artifact whose id only looks as if it were made up.
        let own_id = Channel::Artifact(chunk.artifact_id.clone());
        let channel = if state.earlier.has(&own_id) {
            own_id
        } else {
            channel
        };
        let held = state.held.iter().position(|held| held.channel == channel);
        let is_of_work = self.journal.is_within_work();
        if held.is_none() && !state.earlier.has(&channel) {
            return self.emit_new(state, chunk, kind, is_of_work);
        }
        let digest = digest_of(&chunk, is_of_work);
        let is_anonymous = matches!(channel, Channel::Anonymous(_));
        if !is_anonymous {
            state.remake(&chunk, kind, digest);
        }
        if state.earlier.take(&channel, digest) {
            return true;
        }
        let mut held = match held {
            Some(position) => state.held.remove(position),
            None => Held {
                channel,
                chunks: Vec::new(),
                bytes: 0,
                reached: self.journal.reached(),
            },
        };
        held.bytes += chunk.heap_size();
        held.chunks.push(HeldChunk {
            chunk,
            is_last: kind.is_last(),
            is_of_work,
        });
        if kind == Chunk::Whole && !is_anonymous {
            self.replace(state, held);
        } else if self.journal.is_replaying() && held.bytes < HELD_BYTES {
            state.held.push(held);
        } else if self.follows_crash && state.earlier.has_late(&held.channel) {
            self.replace(state, held);
        } else {
            self.release(state, held);
        }
        true
    }

    /// Acts on how far the replay has come since the last send.
    fn catch_up(&self, state: &mut State) {
        if !state.held.is_empty() {
            let reached = self.journal.reached();
            for held in state
                .held
                .extract_if(.., |held| held.reached < reached)
                .collect::<Vec<_>>()
            {
                self.replace(state, held);
            }
        }
        if self.journal.is_past_replay() {
            state.earlier.forget_early();
        }
    }

    /// Sends what is still held, as the run ends.
    pub(super) fn finish(&self) {
        let mut state = self.state.lock();
        self.catch_up(&mut state);
        for held in std::mem::take(&mut state.held) {
            self.release(&mut state, held);
        }
    }

    /// Sends held chunks as new ones.
    fn release(&self, state: &mut State, held: Held) {
        for HeldChunk {
            chunk,
            is_last,
            is_of_work,
        } in held.chunks
        {
            self.emit_new(
                state,
                chunk,
                if is_last { Chunk::Last } else { Chunk::Next },
                is_of_work,
            );
        }
    }

    /// Sends held chunks in the place of what earlier runs sent.
    fn replace(&self, state: &mut State, held: Held) {
        if let Channel::Artifact(id) = &held.channel {
            state.earlier.clear(&held.channel);
            if let Some(Remade {
                artifact,
                digests,
                is_whole,
            }) = state.remade.remove(id)
            {
                self.emit(
                    state,
                    artifact,
                    if is_whole { Chunk::Whole } else { Chunk::First },
                    Some(Pieces {
                        digests,
                        supersedes: true,
                    }),
                );
            }
            return;
        }
        for HeldChunk {
            chunk: mut artifact,
            is_of_work,
            ..
        } in held.chunks
        {
            if let Some(id) = state
                .earlier
                .take_first(&held.channel)
                .and_then(|earlier| earlier.id)
            {
                artifact.artifact_id = id;
            }
            let digests = vec![digest_of(&artifact, is_of_work)];
            self.emit(
                state,
                artifact,
                Chunk::Whole,
                Some(Pieces {
                    digests,
                    supersedes: true,
                }),
            );
        }
    }

    fn emit_new(&self, state: &mut State, chunk: Artifact, kind: Chunk, is_of_work: bool) -> bool {
        let pieces = is_of_work.then(|| Pieces {
            digests: vec![digest_of(&chunk, true)],
            supersedes: false,
        });
        self.emit(state, chunk, kind, pieces)
    }

    fn emit(
        &self,
        state: &mut State,
        chunk: Artifact,
        kind: Chunk,
        pieces: Option<Pieces>,
    ) -> bool {
        state.has_sent = true;
        let is_known = state.known.contains(&chunk.artifact_id);
        if !is_known {
            state.known.insert(chunk.artifact_id.clone());
        }
        let pieces = pieces.map(Box::new);
        self.writer.push(Change::Artifact {
            chunk,
            append: is_known && kind.may_append(),
            last: kind.is_last(),
            pieces,
        })
    }
}

impl State {
    fn remake(&mut self, chunk: &Artifact, kind: Chunk, digest: u64) {
        let is_whole = kind.is_last();
        match self
            .remade
            .get_mut(&chunk.artifact_id)
            .filter(|_| kind.may_append())
        {
            Some(remade) => {
                remade.artifact.extend(chunk.clone());
                remade.digests.push(digest);
                remade.is_whole = is_whole;
            }
            None => {
                let remade = Remade {
                    artifact: chunk.clone(),
                    digests: vec![digest],
                    is_whole,
                };
                self.remade.insert(chunk.artifact_id.clone(), remade);
            }
        }
    }
}
