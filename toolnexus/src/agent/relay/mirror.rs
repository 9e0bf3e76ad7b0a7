//! Copies the updates of a peer's task to our own.
//!
//! A stream brings updates, which are passed on as they are. A poll, and a stream that is opened
//! again, bring the whole task. Only what is new in that is passed on, so that a caller sees
//! nothing twice, whether the connection to the peer or this process was lost.

use serde_json::{Map, Value};

use super::redaction::Redactor;
use crate::support::heap_size::heap_size_of_map;
use crate::support::limits::exceeded;
use crate::support::memory;
use crate::tasks::model::{UpdateMetadata, update_metadata};
use crate::tasks::runtime::{Chunk, TaskContext};
use crate::tool::journal::StatusMark;
use crate::wire::a2a::{
    Artifact, ArtifactUpdate, Message, Part, PartContent, StreamEvent, Task, TaskState, TaskStatus,
};

pub(super) struct Mirror<'a> {
    task: &'a TaskContext,
    /// Our task, with the artifacts and the metadata that it has been sent.
    copy: Task,
    /// The last `working` status that has been sent.
    last_status: StatusMark,
    /// The memory of all that has been sent.
    bytes: usize,
    max_bytes: usize,
}

/// The status in which the peer's task has ended or waits.
pub(super) struct Settled {
    pub(super) status: TaskStatus,
    pub(super) metadata: UpdateMetadata,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(task: &'a TaskContext, mut copy: Task, max_bytes: usize) -> Self {
        copy.history = Vec::new();
        Self {
            task,
            last_status: StatusMark::of(&copy.status),
            bytes: copy.heap_size(),
            max_bytes,
            copy,
        }
    }

    /// Passes an event on. If it settles the task, its status is returned and not sent.
    pub(super) async fn apply(&mut self, event: StreamEvent) -> Result<Option<Settled>, String> {
        match event {
            StreamEvent::Task(whole) => self.catch_up(whole).await,
            StreamEvent::StatusUpdate(update) => self.status(update.status, update.metadata).await,
            StreamEvent::ArtifactUpdate(update) => self.artifact(update).await.map(|()| None),
            StreamEvent::Message(message) => {
                let status = TaskStatus::now(TaskState::Working, Some(message));
                self.status(status, Map::new()).await
            }
        }
    }

    async fn status(
        &mut self,
        mut status: TaskStatus,
        mut metadata: Map<String, Value>,
    ) -> Result<Option<Settled>, String> {
        status.message = status.message.map(without_references);
        self.count(heap_size_of_map(&metadata))?;
        self.copy.metadata.extend(metadata.clone());
        let redactor = Redactor::of(self.task);
        redactor.metadata(&mut metadata);
        let metadata = update_metadata(metadata);
        if status.state.is_settled() {
            return Ok(Some(Settled { status, metadata }));
        }

        // Our task is `working` already, so that alone is no news.
        if status.message.is_some() || metadata.is_some() {
            self.last_status = StatusMark::of(&status);
            let message = status.message.map(|it| redactor.message(it));
            self.task.relay_status(message, metadata).await;
        }
        Ok(None)
    }

    async fn artifact(&mut self, update: ArtifactUpdate) -> Result<(), String> {
        let mut chunk = update.artifact;
        if chunk.artifact_id.is_empty() {
            let count = self.copy.artifacts.len();
            chunk.artifact_id = id_at(count.saturating_sub(usize::from(update.append)));
        }
        self.send(chunk, update.append, update.last_chunk, update.metadata)
            .await
    }

    async fn catch_up(&mut self, mut whole: Task) -> Result<Option<Settled>, String> {
        let is_final = whole.state().is_final();
        if whole.state() == TaskState::Completed && whole.artifacts.is_empty() {
            whole.status.message = whole.last_words().cloned();
        }

        for (index, artifact) in whole.artifacts.into_iter().enumerate() {
            let mut artifact = joined(artifact);
            if artifact.artifact_id.is_empty() {
                artifact.artifact_id = id_at(index);
            }
            let mut known = self.copy.artifacts.iter();
            let mut append = false;
            if let Some(known) = known.find(|known| known.artifact_id == artifact.artifact_id) {
                // The peer's store may be behind its stream, so we may well have more.
                let is_behind = !is_final && remainder(&artifact.parts, &known.parts).is_some();
                match remainder(&known.parts, &artifact.parts) {
                    Some(rest) if rest.is_empty() => continue,
                    None if is_behind => continue,
                    Some(rest) => {
                        artifact.parts = rest;
                        append = true;
                    }
                    None => {}
                }
            }
            self.send(artifact, append, is_final, Map::new()).await?;
        }

        let mut metadata = whole.metadata;
        metadata.retain(|name, value| self.copy.metadata.get(name) != Some(value));
        let is_old = StatusMark::of(&whole.status).message == self.last_status.message;
        if is_old && !whole.status.state.is_settled() && metadata.is_empty() {
            return Ok(None);
        }
        self.status(whole.status, metadata).await
    }

    async fn send(
        &mut self,
        chunk: Artifact,
        append: bool,
        is_last: bool,
        mut metadata: Map<String, Value>,
    ) -> Result<(), String> {
        self.count(chunk.heap_size() + heap_size_of_map(&metadata))?;
        let kind = match (append, is_last) {
            (false, false) => Chunk::First,
            (true, false) => Chunk::Next,
            (true, true) => Chunk::Last,
            (false, true) => Chunk::Whole,
        };
        self.copy.add_artifact(chunk.clone(), append);
        let redactor = Redactor::of(self.task);
        redactor.metadata(&mut metadata);
        let sender = self.task.with_update_metadata(metadata);
        sender.write_fresh(redactor.artifact(chunk), kind).await;
        Ok(())
    }

    /// Counts what is about to be kept, so that an endless stream cannot exhaust memory.
    fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max_bytes {
            return Err(exceeded(
                "its result",
                self.max_bytes,
                "bytes",
                "messageBytes",
            ));
        }
        memory::hold(self.bytes).map_err(|refusal| refusal.message)
    }
}

/// Removes from a peer's message the ids of the peer's tasks, which mean nothing to our caller.
pub(super) fn without_references(message: Message) -> Message {
    Message {
        reference_task_ids: Vec::new(),
        ..message
    }
}

/// The id for an artifact that the peer has given none, which is at `index` in its task.
fn id_at(index: usize) -> String {
    format!("artifact-{index}")
}

/// Joins neighbouring parts of plain text, as our own task does with chunks.
fn joined(mut artifact: Artifact) -> Artifact {
    let parts = std::mem::take(&mut artifact.parts);
    artifact.extend(Artifact::from_parts(parts));
    artifact
}

/// Returns what must be appended to `start` to give `whole`, or `None` if nothing would.
fn remainder(start: &[Part], whole: &[Part]) -> Option<Vec<Part>> {
    let start = joined(Artifact::from_parts(start.to_vec())).parts;
    if let Some(rest) = whole.strip_prefix(start.as_slice()) {
        return Some(rest.to_vec());
    }

    let (last, before) = start.split_last()?;
    let (longer, after) = whole.strip_prefix(before)?.split_first()?;
    if !last.is_bare_text() || !longer.is_bare_text() {
        return None;
    }
    let text = longer.as_text()?.strip_prefix(last.as_text()?)?;
    let mut rest = vec![PartContent::Text(text.to_owned()).into()];
    rest.extend_from_slice(after);
    Some(rest)
}
