//! Digests of what a task has sent, by which a replay recognizes the output of earlier runs.

use serde::{Deserialize, Serialize};

use crate::support::json::to_value;
use crate::wire::a2a::{Artifact, Message};

/// The length of a digest. Six bytes keep it exact in a JSON reader that parses numbers as doubles.
const DIGEST_BYTES: usize = 6;

/// The chunks that one artifact event stands for.
///
/// An event has this when the digest of its own chunk would not identify what the handler sent, as
/// when several chunks were merged into one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pieces {
    pub(crate) digests: Vec<u64>,
    /// Whether a replay sent the event to replace all that earlier runs sent under the artifact's
    /// id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) supersedes: bool,
}

impl Pieces {
    /// Describes one chunk that replaces nothing.
    pub(crate) fn single(digest: u64) -> Self {
        Self {
            digests: vec![digest],
            supersedes: false,
        }
    }

    /// Describes chunks that replace what earlier runs sent.
    pub(crate) fn superseding(digests: Vec<u64>) -> Self {
        Self {
            digests,
            supersedes: true,
        }
    }
}

/// Returns a digest that is the same in every process, and for any order of object keys.
fn digest(content: &impl Serialize) -> u64 {
    let mut content = to_value(content);
    content.sort_all_objects();
    let hash = ring::digest::digest(&ring::digest::SHA256, content.to_string().as_bytes());

    let mut digest = 0;
    for byte in &hash.as_ref()[..DIGEST_BYTES] {
        digest = (digest << 8) | u64::from(*byte);
    }
    digest
}

impl Message {
    /// Returns a digest of the message's content, without its ids.
    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.parts, &self.metadata))
    }
}

impl Artifact {
    /// Returns a digest of the artifact's content, without its id.
    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.name, &self.description, &self.parts, &self.metadata))
    }
}
