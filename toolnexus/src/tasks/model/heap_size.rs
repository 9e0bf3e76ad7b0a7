//! Estimates the memory that the parts of a task take, to enforce the limits on storage.

use super::{Change, TaskRecord, UpdateMetadata};
use crate::support::heap_size::{heap_size, heap_size_of_map};
use crate::wire::a2a::{Artifact, Message, Part, PartContent, Task};

/// The bytes that an allocator adds to each allocation.
const ALLOCATION_OVERHEAD: usize = 16;

fn heap_size_of_strings<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts
        .into_iter()
        .map(|text| size_of::<String>() + ALLOCATION_OVERHEAD + text.len())
        .sum()
}

fn heap_size_of_part(part: &Part) -> usize {
    let content = match &part.content {
        PartContent::Text(text) | PartContent::Url(text) => ALLOCATION_OVERHEAD + text.len(),
        PartContent::Bytes(bytes) => ALLOCATION_OVERHEAD + bytes.len(),
        PartContent::Data(data) => heap_size(data),
    };
    content
        + heap_size_of_strings(part.filename.iter().chain(&part.media_type))
        + heap_size_of_map(&part.metadata)
}

fn heap_size_of_parts(parts: &[Part]) -> usize {
    size_of_val(parts) + parts.iter().map(heap_size_of_part).sum::<usize>()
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
    /// Estimates the memory of what the change holds, without the `Change` itself.
    pub(crate) fn heap_size(&self) -> usize {
        let of_metadata =
            |metadata: &UpdateMetadata| metadata.as_deref().map_or(0, heap_size_of_map);
        match self {
            Self::Status(status) => {
                status.message.as_ref().map_or(0, Message::heap_size)
                    + of_metadata(&status.metadata)
            }
            Self::Artifact {
                chunk, metadata, ..
            } => chunk.heap_size() + of_metadata(metadata),
            Self::Message(message) => message.heap_size(),
            other => heap_size(other),
        }
    }
}

impl Task {
    /// Estimates the memory of what the task holds, without the `Task` itself.
    pub(crate) fn heap_size(&self) -> usize {
        let messages = self.history.iter().chain(&self.status.message);
        heap_size_of_strings([&self.id, &self.context_id])
            + messages.map(Message::heap_size).sum::<usize>()
            + self
                .artifacts
                .iter()
                .map(Artifact::heap_size)
                .sum::<usize>()
            + heap_size_of_map(&self.metadata)
    }
}

impl TaskRecord {
    pub(crate) fn heap_size(&self) -> usize {
        let scope = self.scope();
        let mut bytes = size_of::<Self>() + self.task.heap_size();

        let keys = [
            scope.caller(),
            scope.tenant(),
            Some(scope.agent()),
            Some(self.message_key()),
        ];
        for key in keys.into_iter().flatten() {
            bytes += ALLOCATION_OVERHEAD + key.len();
        }
        for texts in [&self.extensions, &self.output_modes, &self.roles] {
            bytes += heap_size_of_strings(texts);
        }

        for map in [&self.request_metadata, &self.claims] {
            bytes += heap_size_of_map(map);
        }

        bytes += self.waiting.as_ref().map_or(0, heap_size);
        bytes += self.suspended.as_ref().map_or(0, heap_size);
        bytes += self.checkpoint.as_ref().map_or(0, heap_size);
        bytes += self.begun.iter().map(heap_size).sum::<usize>();
        bytes
    }
}
