//! Keeps large records and events as JSON text, which can take a hundredth of the memory of its
//! tree.
//!
//! The text is shared, so that it is parsed after the store's lock has been released.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::error::StoreError;
use crate::support::heap_size::Footprint;
use crate::support::json::{from_stored, to_json};
use crate::support::memory;
use crate::tasks::model::{Event, TaskRecord};

/// Anything that takes more memory than this is packed.
const MAX_PLAIN_BYTES: usize = 256 * 1024;

/// A record or an event, in the form in which the store keeps it.
#[derive(Clone)]
pub(super) enum Kept<T> {
    Plain(T),
    Packed(Arc<Text>),
}

pub(super) struct Text {
    json: Box<str>,
    /// The memory that it takes to read it.
    read_bytes: usize,
}

impl<T: Clone + Serialize + DeserializeOwned> Kept<T> {
    /// Copies or packs a value that takes `bytes` of memory. Returns it with what it takes now.
    pub(super) fn new(value: &T, bytes: usize) -> (Self, usize) {
        if bytes <= MAX_PLAIN_BYTES {
            return (Self::Plain(value.clone()), bytes);
        }
        let json = to_json(value).into_boxed_str();
        let length = json.len();
        let read_bytes = Footprint::of_json(json.as_bytes()).as_result();
        (Self::Packed(Arc::new(Text { json, read_bytes })), length)
    }

    pub(super) fn is_packed(&self) -> bool {
        matches!(self, Self::Packed(_))
    }

    fn read_bytes(&self, heap_size: fn(&T) -> usize) -> usize {
        match self {
            Self::Plain(value) => memory::for_text(heap_size(value)),
            Self::Packed(text) => text.read_bytes,
        }
    }

    fn unpack(self) -> Result<T, StoreError> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Packed(text) => from_stored(&text.json).map_err(StoreError::new),
        }
    }
}

/// What a task's current record is made from: an earlier one, and the events that follow it.
pub(super) struct Snapshot {
    pub(super) record: Kept<TaskRecord>,
    pub(super) events: Vec<Kept<Event>>,
}

impl Snapshot {
    /// Returns the current record, if the reader has room for it.
    pub(super) fn load(self) -> Result<TaskRecord, StoreError> {
        let bytes = self.record.read_bytes(TaskRecord::heap_size) + read_bytes(&self.events);
        memory::hold_stored(bytes).map_err(StoreError::no_room)?;

        let mut record = self.record.unpack()?;
        for event in self.events {
            record.absorb(event.unpack()?);
        }
        Ok(record)
    }
}

/// Returns the events, if the reader has room for them.
pub(super) fn load_events(events: Vec<Kept<Event>>) -> Result<Vec<Event>, StoreError> {
    memory::hold_stored(read_bytes(&events)).map_err(StoreError::no_room)?;
    events.into_iter().map(Kept::unpack).collect()
}

fn read_bytes(events: &[Kept<Event>]) -> usize {
    let sizes = events
        .iter()
        .map(|event| event.read_bytes(|event| event.0.heap_size()));
    sizes.sum()
}
