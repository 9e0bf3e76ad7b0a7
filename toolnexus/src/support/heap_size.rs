//! Estimates how much memory a value takes, for the limits on what is stored.

use serde::Serialize;
use serde_json::{Map, Value};

/// Estimates the bytes that `value` takes in memory, from the length and structure of its JSON.
pub(crate) fn heap_size(value: &(impl Serialize + ?Sized)) -> usize {
    let mut counter = SizeCounter { total: 0 };
    let _ = serde_json::to_writer(&mut counter, value);
    counter.total
}

/// Estimates the bytes that a JSON object takes in memory. An empty one allocates nothing.
pub(crate) fn heap_size_of_map(members: &Map<String, Value>) -> usize {
    if members.is_empty() {
        0
    } else {
        heap_size(members)
    }
}

/// A writer that discards JSON and adds up its estimated size in memory.
struct SizeCounter {
    total: usize,
}

impl std::io::Write for SizeCounter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        // In memory each value has a header, and each container and string has an allocation too.
        // serde_json writes each punctuation mark on its own, so the marks count the values.
        let overhead = match bytes {
            b"," | b":" => size_of::<Value>(),
            b"[" | b"{" => 2 * size_of::<Value>(),
            _ => 0,
        };
        self.total += bytes.len() + overhead;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
