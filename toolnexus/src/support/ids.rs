//! Identifiers, which are either random or derived from content.

use ring::digest;

/// The first `bytes` bytes of a SHA-256 over `parts`, in hex. It is the same in every process.
pub(crate) fn fingerprint(parts: &[&[u8]], bytes: usize) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let hash = hash.finish();
    let hash = hash.as_ref();
    hex::encode(&hash[..bytes.min(hash.len())])
}

/// An identifier that cannot be guessed.
pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4()
        .hyphenated()
        .encode_lower(&mut uuid::Uuid::encode_buffer())
        .to_owned()
}
