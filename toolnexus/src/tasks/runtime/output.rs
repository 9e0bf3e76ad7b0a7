//! Sends what a handler reports to its task's log, so that a replay loses nothing and sends nothing
//! twice.
//!
//! A *send* is a status message or a chunk of an artifact. One that equals a send of an earlier run
//! is skipped. A chunk that differs is either new, because the code has taken another branch, or
//! the same send with other content, such as a timestamp. Which of the two it is shows only later,
//! so the chunk is held back. If the replay goes on to reach an operation of the earlier run, it is
//! on the same branch, and the chunk replaces the earlier one. If the run ends first, it is new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::chunk::{Chunk, Commit};
use super::closing::ShownWait;
use super::sent::{Channel, ChunkSource, Sent, digest_of};
use super::writer::Writer;
use crate::tasks::model::{Change, Pieces, TaskRecord, UpdateMetadata};
use crate::tool::journal::{Journal, TaskLog as _};
use crate::wire::a2a::{Artifact, Message, TaskState};

/// Once the held chunks of one channel take this much memory, they are held back no longer.
const MAX_HELD_BYTES: usize = 16 * 1024 * 1024;

/// The output of one pass over a task's code.
pub(super) struct Output {
    pub(super) writer: Arc<Writer>,
    journal: Journal,
    /// Whether the previous run was interrupted, so that its last artifacts may be unfinished.
    follows_crash: bool,
    state: Mutex<State>,
    /// Set if the pass ends by waiting with the status of a peer.
    pub(super) shown_wait: Mutex<Option<Box<ShownWait>>>,
}

#[derive(Default)]
struct State {
    /// What earlier runs sent, and this run has not repeated yet.
    earlier: Sent,
    /// The ids of the artifacts that the task has, which a chunk can continue.
    artifact_ids: HashSet<String>,
    /// This run's version of each artifact that earlier runs sent too, by its id.
    rebuilt: HashMap<String, Rebuilt>,
    held: Vec<Held>,
    has_sent: bool,
}

/// An artifact as this run has built it so far. It is sent if it must replace the earlier version.
struct Rebuilt {
    artifact: Artifact,
    digests: Vec<u64>,
    is_complete: bool,
    /// That of its latest chunk.
    metadata: UpdateMetadata,
}

/// The chunks of one channel that differ from what earlier runs sent, and are held back.
struct Held {
    channel: Channel,
    chunks: Vec<HeldChunk>,
    bytes: usize,
    /// How many operations of earlier runs the replay had reached when the first chunk was held.
    reached: usize,
}

struct HeldChunk {
    chunk: Artifact,
    is_last: bool,
    source: ChunkSource,
    metadata: UpdateMetadata,
}

impl Output {
    pub(super) fn new(
        writer: Arc<Writer>,
        journal: Journal,
        earlier: Sent,
        record: &TaskRecord,
        follows_crash: bool,
    ) -> Self {
        let artifacts = record.task().artifacts.iter();
        let artifact_ids = artifacts
            .map(|artifact| &artifact.artifact_id)
            .chain(earlier.artifact_ids())
            .cloned()
            .collect();
        Self {
            writer,
            journal,
            follows_crash,
            shown_wait: Mutex::default(),
            state: Mutex::new(State {
                earlier,
                artifact_ids,
                ..State::default()
            }),
        }
    }

    /// Returns whether this pass has sent the caller anything.
    pub(super) fn has_sent(&self) -> bool {
        self.state.lock().has_sent
    }

    /// Sends a `working` status with `message`, unless an earlier run sent the same.
    pub(super) async fn working(&self, message: Message, metadata: UpdateMetadata) {
        {
            let mut state = self.state.lock();
            self.catch_up(&mut state);
            // Checking `has` first saves the digest when there is nothing to compare it with.
            let is_repeat = state.earlier.has(&Channel::Status)
                && state.earlier.take(&Channel::Status, message.digest());
            if !is_repeat {
                state.has_sent = true;
                let status = self.writer.status(TaskState::Working, Some(message));
                self.writer.push(status.with_metadata(metadata));
            }
        }
        self.throttle(Commit::Required).await;
    }

    /// Sends a `working` status that no replay produces again.
    #[cfg(feature = "client")]
    pub(super) async fn fresh_status(&self, message: Option<Message>, metadata: UpdateMetadata) {
        self.state.lock().has_sent = true;
        let status = self.writer.status(TaskState::Working, message);
        self.writer.push(status.with_metadata(metadata));
        self.throttle(Commit::Required).await;
    }

    /// Queues the whole artifact that `make` returns, unless the task has one with this id.
    pub(super) fn artifact_once(&self, id: &str, make: impl FnOnce() -> Option<Artifact>) {
        let mut state = self.state.lock();
        if !state.artifact_ids.contains(id)
            && let Some(artifact) = make()
        {
            self.emit(&mut state, artifact.with_id(id), Chunk::Whole, None, None);
        }
    }

    /// Sends a chunk, unless an earlier run sent the same.
    pub(super) async fn artifact(&self, chunk: Artifact, kind: Chunk, metadata: UpdateMetadata) {
        let has_room = self.route(&mut self.state.lock(), chunk, kind, metadata);
        self.throttle(Commit::after_chunk(kind, has_room)).await;
    }

    /// Sends a chunk that no replay produces again, such as a piece of a model's reply.
    pub(super) async fn fresh_artifact(
        &self,
        chunk: Artifact,
        kind: Chunk,
        metadata: UpdateMetadata,
    ) {
        let has_room = self.emit(&mut self.state.lock(), chunk, kind, None, metadata);
        self.throttle(Commit::after_chunk(kind, has_room)).await;
    }

    /// Makes a sender wait for the commit if it must, or if the store is in memory.
    async fn throttle(&self, commit: Commit) {
        if commit == Commit::Required || !self.writer.runtime.store.is_durable() {
            self.writer.flush().await;
        }
        // Code that sends in a loop must still yield, so that the writer can work and the run can
        // be stopped.
        tokio::task::consume_budget().await;
    }

    /// Skips, holds or sends a chunk. Returns whether the writer's queue has room for more.
    fn route(
        &self,
        state: &mut State,
        chunk: Artifact,
        kind: Chunk,
        metadata: UpdateMetadata,
    ) -> bool {
        self.catch_up(state);
        let channel = state.channel_of(&chunk, kind);
        let held_position = state.held.iter().position(|held| held.channel == channel);
        let source = if self.journal.is_within_work() {
            ChunkSource::SkippedWork
        } else {
            ChunkSource::ReplayedCode
        };
        if held_position.is_none() && !state.earlier.has(&channel) {
            return self.emit_new(state, chunk, kind, source, metadata);
        }

        let digest = digest_of(&chunk, source);
        if !channel.is_anonymous() {
            state.rebuild(&chunk, kind, digest, metadata.clone());
        }
        let is_repeat = state.earlier.take(&channel, digest);
        if is_repeat {
            return true;
        }

        let mut held = match held_position {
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
            source,
            metadata,
        });
        self.hold_or_send(state, held, kind);
        true
    }

    /// Decides what to do with chunks that differ from the earlier ones. The latest is of `kind`.
    fn hold_or_send(&self, state: &mut State, held: Held, kind: Chunk) {
        if kind == Chunk::Whole && !held.channel.is_anonymous() {
            // A whole artifact replaces the one with its id in any case.
            self.send_as_replacement(state, held);
        } else if self.journal.is_replaying() && held.bytes < MAX_HELD_BYTES {
            state.held.push(held);
        } else if self.follows_crash && state.earlier.has_after_last_entry(&held.channel) {
            // The crash interrupted this channel, so this run is producing it again.
            self.send_as_replacement(state, held);
        } else {
            self.send_as_new(state, held);
        }
    }

    /// Acts on the progress of the replay since the last send. Chunks that were held before an
    /// operation which it has since reached are replacements.
    fn catch_up(&self, state: &mut State) {
        if !state.held.is_empty() {
            let reached = self.journal.reached();
            let passed: Vec<_> = state
                .held
                .extract_if(.., |held| held.reached < reached)
                .collect();
            for held in passed {
                self.send_as_replacement(state, held);
            }
        }
        if self.journal.is_past_replay() {
            state.earlier.discard_unrepeatable();
        }
    }

    /// Sends what is still held when the pass ends.
    pub(super) fn finish(&self) {
        let mut state = self.state.lock();
        self.catch_up(&mut state);
        for held in std::mem::take(&mut state.held) {
            self.send_as_new(&mut state, held);
        }
    }

    /// Sends held chunks in addition to what earlier runs sent.
    fn send_as_new(&self, state: &mut State, held: Held) {
        for held in held.chunks {
            let kind = if held.is_last {
                Chunk::Last
            } else {
                Chunk::Next
            };
            self.emit_new(state, held.chunk, kind, held.source, held.metadata);
        }
    }

    /// Sends held chunks in place of what earlier runs sent.
    fn send_as_replacement(&self, state: &mut State, held: Held) {
        // An artifact with its own id starts over, with all that this run has produced of it.
        if let Channel::Artifact(id) = &held.channel {
            state.earlier.clear(&held.channel);
            if let Some(rebuilt) = state.rebuilt.remove(id) {
                let kind = if rebuilt.is_complete {
                    Chunk::Whole
                } else {
                    Chunk::First
                };
                let pieces = Pieces::superseding(rebuilt.digests);
                self.emit(
                    state,
                    rebuilt.artifact,
                    kind,
                    Some(pieces),
                    rebuilt.metadata,
                );
            }
            return;
        }

        // An anonymous artifact replaces an earlier one by taking its id.
        for HeldChunk {
            mut chunk,
            source,
            metadata,
            ..
        } in held.chunks
        {
            if let Some(earlier) = state.earlier.take_first(&held.channel)
                && let Some(id) = earlier.anonymous_id
            {
                chunk.artifact_id = id;
            }
            let pieces = Pieces::superseding(vec![digest_of(&chunk, source)]);
            self.emit(state, chunk, Chunk::Whole, Some(pieces), metadata);
        }
    }

    /// Queues a chunk that replaces nothing. Returns whether the queue has room for more.
    fn emit_new(
        &self,
        state: &mut State,
        chunk: Artifact,
        kind: Chunk,
        source: ChunkSource,
        metadata: UpdateMetadata,
    ) -> bool {
        let pieces = match source {
            // A later run can compute this digest from the chunk alone.
            ChunkSource::ReplayedCode => None,
            ChunkSource::SkippedWork => Some(Pieces::single(digest_of(&chunk, source))),
        };
        self.emit(state, chunk, kind, pieces, metadata)
    }

    /// Queues a chunk. Returns whether the queue has room for more.
    fn emit(
        &self,
        state: &mut State,
        chunk: Artifact,
        kind: Chunk,
        pieces: Option<Pieces>,
        metadata: UpdateMetadata,
    ) -> bool {
        state.has_sent = true;
        let exists = state.artifact_ids.contains(&chunk.artifact_id);
        if !exists {
            state.artifact_ids.insert(chunk.artifact_id.clone());
        }
        self.writer.push(Change::Artifact {
            chunk,
            append: exists && kind.may_append(),
            last: kind.is_last(),
            pieces: pieces.map(Box::new),
            metadata,
        })
    }
}

impl State {
    /// Returns the channel in which to compare a chunk with what earlier runs sent.
    fn channel_of(&self, chunk: &Artifact, kind: Chunk) -> Channel {
        // An id that an earlier run used too is the handler's own, even if it looks generated.
        let by_id = Channel::Artifact(chunk.artifact_id.clone());
        if self.earlier.has(&by_id) {
            return by_id;
        }
        let is_continued = self.rebuilt.contains_key(&chunk.artifact_id);
        let is_whole = kind == Chunk::Whole || (kind == Chunk::Last && !is_continued);
        Channel::of(chunk, is_whole)
    }

    /// Adds a chunk to this run's version of its artifact.
    fn rebuild(&mut self, chunk: &Artifact, kind: Chunk, digest: u64, metadata: UpdateMetadata) {
        if kind.may_append()
            && let Some(rebuilt) = self.rebuilt.get_mut(&chunk.artifact_id)
        {
            rebuilt.artifact.extend(chunk.clone());
            rebuilt.digests.push(digest);
            rebuilt.is_complete = kind.is_last();
            rebuilt.metadata = metadata;
            return;
        }
        let rebuilt = Rebuilt {
            artifact: chunk.clone(),
            digests: vec![digest],
            is_complete: kind.is_last(),
            metadata,
        };
        self.rebuilt.insert(chunk.artifact_id.clone(), rebuilt);
    }
}
