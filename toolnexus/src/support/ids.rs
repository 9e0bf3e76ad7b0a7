//! Identifiers, which are either random or derived from content.

use std::time::SystemTime;

use ring::digest;
use uuid::Uuid;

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
    to_text(Uuid::new_v4())
}

/// Returns a UUID that starts with 16 bits of the clock. Its other 106 free bits are random, so it
/// cannot be guessed either.
///
/// The ids of one moment are neighbours in an index, so a commit of many rewrites few pages.
pub(crate) fn new_clustered_id() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    clustered_id(now.as_millis() as u16)
}

fn clustered_id(prefix: u16) -> String {
    let mut bytes = Uuid::new_v4().into_bytes();
    bytes[..2].copy_from_slice(&prefix.to_be_bytes());
    to_text(Uuid::from_bytes(bytes))
}

fn to_text(id: Uuid) -> String {
    id.hyphenated()
        .encode_lower(&mut Uuid::encode_buffer())
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_one_moment_share_only_their_start() {
        let first = clustered_id(0x0a1b);
        let second = clustered_id(0x0a1b);

        assert_eq!([&first[..4], &second[..4]], ["0a1b"; 2]);
        assert_ne!(first, second);
        // Clients of the first release may check for this version.
        assert_eq!(Uuid::parse_str(&first).unwrap().get_version_num(), 4);
    }
}
