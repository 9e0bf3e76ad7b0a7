//! An extension of A2A, as an agent card declares it.

use serde_json::{Map, Value};

/// An extension of A2A that an agent supports.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extension {
    /// The URI that a request names in the header `A2A-Extensions` to turn the extension on.
    pub uri: String,
    /// A description of how the agent uses the extension.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Whether a message that does not turn the extension on is refused.
    pub required: bool,
    /// The extension's settings, whose meaning the extension defines.
    #[serde(
        deserialize_with = "crate::support::json::or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub params: Map<String, Value>,
}

impl Extension {
    /// Creates an extension that callers may turn on.
    pub fn optional(uri: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            ..Self::default()
        }
    }

    /// Creates an extension that callers must turn on.
    pub fn required(uri: impl Into<String>) -> Self {
        Self {
            required: true,
            ..Self::optional(uri)
        }
    }
}
