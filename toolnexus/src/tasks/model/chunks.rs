//! Joins the chunks of an artifact, and tells one send from another by its content.

use serde::{Deserialize, Serialize};

use crate::support::json::to_value;
use crate::wire::a2a::{Artifact, Message};

/// The sends that one event of an artifact stands for, where that is not simply its own chunk.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pieces {
    pub(crate) digests: Vec<u64>,
    /// A replay has sent it in the place of all that earlier runs sent under its id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) supersedes: bool,
}

/// It is the same in every process, and for any order of keys.
fn digest(content: &impl Serialize) -> u64 {
    let mut content = to_value(content);
    content.sort_all_objects();
    let hash = ring::digest::digest(&ring::digest::SHA256, content.to_string().as_bytes());
    // Six bytes, so that the number is exact wherever the JSON of a log is read.
    hash.as_ref()
        .iter()
        .take(6)
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Message {
    /// A digest of what it says, without its ids.
    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.parts, &self.metadata))
    }
}

impl Artifact {
    /// A digest of its content, without its id.
    pub(crate) fn digest(&self) -> u64 {
        digest(&(&self.name, &self.description, &self.parts, &self.metadata))
    }
}
