//! An extension of A2A, as an agent card declares it.

use serde_json::{Map, Value};

/// An extension of A2A that an agent supports.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extension {
    /// What a request names to turn it on.
    pub uri: String,
    /// How the agent uses it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Whether a message that does not turn it on is refused.
    pub required: bool,
    /// Its settings.
    #[serde(
        deserialize_with = "crate::wire::a2a::or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub params: Map<String, Value>,
}

impl Extension {
    /// An extension that callers may turn on.
    pub fn optional(uri: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            ..Self::default()
        }
    }

    /// An extension that callers must turn on.
    pub fn required(uri: impl Into<String>) -> Self {
        Self {
            required: true,
            ..Self::optional(uri)
        }
    }
}
