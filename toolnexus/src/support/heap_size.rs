//! Estimates how much memory a value takes, for the limits on what is kept.

use serde_json::{Map, Value};

/// That of any value, from the length of its JSON.
pub(crate) fn heap_size(value: &(impl serde::Serialize + ?Sized)) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            // In memory each value has a header, and each container and string an allocation too.
            self.0 += bytes.len()
                + match bytes {
                    b"," | b":" => size_of::<serde_json::Value>(),
                    b"[" | b"{" => 2 * size_of::<serde_json::Value>(),
                    _ => 0,
                };
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

pub(crate) fn heap_size_of_map(members: &Map<String, Value>) -> usize {
    if members.is_empty() {
        0
    } else {
        heap_size(members)
    }
}
