//! What a task produces.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Part, PartContent, non_empty, or_default};
use crate::support::ids::new_id;

/// Something a task has produced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// Unique within its task.
    #[serde(default, deserialize_with = "or_default")]
    pub artifact_id: String,
    /// A name for people.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// What it is.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// Its content.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that it uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
}

impl Artifact {
    /// Continues it with `chunk`.
    pub(crate) fn extend(&mut self, chunk: Self) {
        self.metadata.extend(chunk.metadata);
        for part in chunk.parts {
            // A streamed answer reads back as one text, not as a part for each token.
            let last = self
                .parts
                .last_mut()
                .filter(|last| last.is_bare_text() && part.is_bare_text());
            match (last.map(|last| &mut last.content), part.as_text()) {
                (Some(PartContent::Text(text)), Some(more)) => text.push_str(more),
                _ => self.parts.push(part),
            }
        }
    }

    /// An artifact of one part, with a new id.
    pub fn new(part: impl Into<Part>) -> Self {
        Self::from_parts(vec![part.into()])
    }

    pub(crate) fn from_parts(parts: Vec<Part>) -> Self {
        Self {
            artifact_id: new_id(),
            name: None,
            description: None,
            parts,
            metadata: Map::new(),
            extensions: Vec::new(),
        }
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Sets its id.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            artifact_id: id.into(),
            ..self
        }
    }

    /// Sets its name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Its text parts run together, as the chunks of a stream are meant to be.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }
}
