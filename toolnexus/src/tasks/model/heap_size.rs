//! About how much memory the parts of a task take, for the limits on what is kept.

use super::{Change, TaskRecord};
use crate::support::heap_size::{weigh, weigh_members};
use crate::wire::a2a::{Artifact, Message, Part, PartContent};

/// What an allocator adds to each block.
const BLOCK: usize = 16;

fn weigh_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| size_of::<String>() + BLOCK + text.len()).sum()
}

fn weigh_parts(parts: &[Part]) -> usize {
    let held = |part: &Part| match &part.content {
        PartContent::Text(text) | PartContent::Url(text) => BLOCK + text.len(),
        PartContent::Bytes(bytes) => BLOCK + bytes.len(),
        PartContent::Data(data) => weigh(data),
    };
    let beside =
        |part: &Part| weigh_texts(part.filename.iter().chain(&part.media_type)) + weigh_members(&part.metadata);
    size_of_val(parts) + parts.iter().map(|part| held(part) + beside(part)).sum::<usize>()
}

impl Message {
    pub(crate) fn weight(&self) -> usize {
        let Self { message_id, context_id, task_id, role: _, parts, metadata, extensions, reference_task_ids } = self;
        let texts =
            [message_id].into_iter().chain(context_id).chain(task_id).chain(extensions).chain(reference_task_ids);
        size_of::<Self>() + weigh_texts(texts) + weigh_parts(parts) + weigh_members(metadata)
    }
}

impl Artifact {
    pub(crate) fn weight(&self) -> usize {
        let Self { artifact_id, name, description, parts, metadata, extensions } = self;
        let texts = [artifact_id].into_iter().chain(name).chain(description).chain(extensions);
        size_of::<Self>() + weigh_texts(texts) + weigh_parts(parts) + weigh_members(metadata)
    }
}

impl Change {
    /// That of what it holds.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Status(status) => status.message.as_ref().map_or(0, Message::weight),
            Self::Artifact { chunk, .. } => chunk.weight(),
            Self::Message(message) => message.weight(),
            other => weigh(other),
        }
    }
}

impl TaskRecord {
    pub(crate) fn weight(&self) -> usize {
        let (task, scope) = (&self.task, self.scope());
        let names =
            [scope.caller(), scope.tenant(), Some(scope.agent()), Some(self.message_key())].into_iter().flatten();
        let said = task
            .history
            .iter()
            .chain(&task.status.message)
            .map(Message::weight)
            .chain(task.artifacts.iter().map(Artifact::weight));
        let members = [&task.metadata, &self.request_metadata, &self.claims].map(weigh_members);
        let kept = self
            .suspended
            .iter()
            .map(weigh)
            .chain(self.checkpoint.iter().map(weigh))
            .chain(self.begun.iter().map(weigh));
        let texts = weigh_texts([&task.id, &task.context_id].into_iter().chain(&self.extensions));
        size_of::<Self>()
            + texts
            + names.map(|name| BLOCK + name.len()).chain(said).chain(members).chain(kept).sum::<usize>()
    }
}
