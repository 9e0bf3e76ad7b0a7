//! About how much memory the parts of a task take, for the limits on what is kept.

use super::{Change, TaskRecord};
use crate::support::heap_size::{heap_size, heap_size_of_map};
use crate::wire::a2a::{Artifact, Message, Part, PartContent};

/// What an allocator adds to each block.
const BLOCK: usize = 16;

fn heap_size_of_strings<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts
        .into_iter()
        .map(|text| size_of::<String>() + BLOCK + text.len())
        .sum()
}

fn heap_size_of_parts(parts: &[Part]) -> usize {
    let held = |part: &Part| match &part.content {
        PartContent::Text(text) | PartContent::Url(text) => BLOCK + text.len(),
        PartContent::Bytes(bytes) => BLOCK + bytes.len(),
        PartContent::Data(data) => heap_size(data),
    };
    let beside = |part: &Part| {
        heap_size_of_strings(part.filename.iter().chain(&part.media_type))
            + heap_size_of_map(&part.metadata)
    };
    size_of_val(parts)
        + parts
            .iter()
            .map(|part| held(part) + beside(part))
            .sum::<usize>()
}

impl Message {
    pub(crate) fn heap_size(&self) -> usize {
        let Self {
            message_id,
            context_id,
            task_id,
            role: _,
            parts,
            metadata,
            extensions,
            reference_task_ids,
        } = self;
        let texts = [message_id]
            .into_iter()
            .chain(context_id)
            .chain(task_id)
            .chain(extensions)
            .chain(reference_task_ids);
        size_of::<Self>()
            + heap_size_of_strings(texts)
            + heap_size_of_parts(parts)
            + heap_size_of_map(metadata)
    }
}

impl Artifact {
    pub(crate) fn heap_size(&self) -> usize {
        let Self {
            artifact_id,
            name,
            description,
            parts,
            metadata,
            extensions,
        } = self;
        let texts = [artifact_id]
            .into_iter()
            .chain(name)
            .chain(description)
            .chain(extensions);
        size_of::<Self>()
            + heap_size_of_strings(texts)
            + heap_size_of_parts(parts)
            + heap_size_of_map(metadata)
    }
}

impl Change {
    /// That of what it holds.
    pub(crate) fn heap_size(&self) -> usize {
        match self {
            Self::Status(status) => status.message.as_ref().map_or(0, Message::heap_size),
            Self::Artifact { chunk, .. } => chunk.heap_size(),
            Self::Message(message) => message.heap_size(),
            other => heap_size(other),
        }
    }
}

impl TaskRecord {
    pub(crate) fn heap_size(&self) -> usize {
        let (task, scope) = (&self.task, self.scope());
        let names = [
            scope.caller(),
            scope.tenant(),
            Some(scope.agent()),
            Some(self.message_key()),
        ]
        .into_iter()
        .flatten();
        let said = task
            .history
            .iter()
            .chain(&task.status.message)
            .map(Message::heap_size)
            .chain(task.artifacts.iter().map(Artifact::heap_size));
        let members = [&task.metadata, &self.request_metadata, &self.claims].map(heap_size_of_map);
        let kept = self
            .suspended
            .iter()
            .map(heap_size)
            .chain(self.checkpoint.iter().map(heap_size))
            .chain(self.begun.iter().map(heap_size));
        let texts = heap_size_of_strings(
            [&task.id, &task.context_id]
                .into_iter()
                .chain(&self.extensions),
        );
        size_of::<Self>()
            + texts
            + names
                .map(|name| BLOCK + name.len())
                .chain(said)
                .chain(members)
                .chain(kept)
                .sum::<usize>()
    }
}
