//! Identifiers, which are either random or derived from content.

use ring::digest;

/// Hashes `parts` with SHA-256, and returns the first `bytes` bytes in hex. The result is the same
/// in every process.
pub(crate) fn fingerprint(parts: &[&[u8]], bytes: usize) -> String {
    let mut hasher = digest::Context::new(&digest::SHA256);
    for part in parts {
        // The length keeps `["ab", "c"]` apart from `["a", "bc"]`.
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }

    let hash = hasher.finish();
    let hash = hash.as_ref();
    hex::encode(&hash[..bytes.min(hash.len())])
}

/// Returns a random UUID, which cannot be guessed.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4()
        .hyphenated()
        .encode_lower(&mut uuid::Uuid::encode_buffer())
        .to_owned()
}
