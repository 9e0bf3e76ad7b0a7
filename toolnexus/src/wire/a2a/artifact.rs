//! The artifacts that a task produces.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Part, PartContent, non_empty};
use crate::support::ids::new_id;
use crate::support::json::or_default;

/// An output of a task, such as a text, a file or structured data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// The id of the artifact, which is unique within its task.
    #[serde(default, deserialize_with = "or_default")]
    pub artifact_id: String,
    /// A human-readable name.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// A human-readable description.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// The content of the artifact.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Additional data, whose meaning is up to the application or an extension.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that the artifact uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
}

impl Artifact {
    /// Creates an artifact with one part and a new id.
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

    /// Sets the id. An artifact with the id of an earlier one in the same task replaces it.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            artifact_id: id.into(),
            ..self
        }
    }

    /// Sets the human-readable name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// The text parts, joined with no separator, because they may be the chunks of one streamed
    /// text.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }

    /// Appends the parts and the metadata of `chunk`.
    pub(crate) fn extend(&mut self, chunk: Self) {
        self.metadata.extend(chunk.metadata);
        for part in chunk.parts {
            // Plain text is joined, so that a streamed answer reads back as one part and not as a
            // part for each token.
            if let Some(last) = self.parts.last_mut()
                && last.is_bare_text()
                && part.is_bare_text()
                && let PartContent::Text(text) = &mut last.content
                && let Some(more) = part.as_text()
            {
                text.push_str(more);
            } else {
                self.parts.push(part);
            }
        }
    }
}
