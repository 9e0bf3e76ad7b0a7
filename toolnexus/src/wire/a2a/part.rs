//! The parts that messages and artifacts are made of.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::proto_json::{decode_base64, non_empty};
use crate::support::json::or_default;
use crate::support::json::present;

/// A piece of a message or an artifact. A string converts into a text part, and JSON into a data
/// part.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WirePart")]
#[non_exhaustive]
pub struct Part {
    /// The text, file or data that the part holds.
    pub content: PartContent,
    /// The name of the file, if the part is one.
    pub filename: Option<String>,
    /// The media type of the content, such as `image/png`.
    pub media_type: Option<String>,
    /// Additional data, whose meaning is up to the application or an extension.
    pub metadata: Map<String, Value>,
}

/// What a [`Part`] holds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum PartContent {
    /// Text.
    Text(String),
    /// The bytes of a file.
    Bytes(Vec<u8>),
    /// The URL of a file. This crate never fetches it.
    Url(String),
    /// Structured data, as JSON.
    Data(Value),
}

impl Part {
    /// Creates a part that holds the bytes of a file.
    pub fn bytes(bytes: impl Into<Vec<u8>>, media_type: impl Into<String>) -> Self {
        Self {
            media_type: Some(media_type.into()),
            ..PartContent::Bytes(bytes.into()).into()
        }
    }

    /// Creates a part that refers to a file by its URL.
    pub fn url(url: impl Into<String>, media_type: impl Into<String>) -> Self {
        Self {
            media_type: Some(media_type.into()),
            ..PartContent::Url(url.into()).into()
        }
    }

    /// Sets the name of the file.
    #[must_use]
    pub fn named(self, filename: impl Into<String>) -> Self {
        Self {
            filename: Some(filename.into()),
            ..self
        }
    }

    /// The text of a text part, or `None` for any other part.
    pub fn as_text(&self) -> Option<&str> {
        if let PartContent::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    /// The JSON of a data part, or `None` for any other part.
    pub fn as_data(&self) -> Option<&Value> {
        if let PartContent::Data(data) = &self.content {
            Some(data)
        } else {
            None
        }
    }

    /// The media type that the part states, or else the default for its kind of content.
    pub(crate) fn effective_media_type(&self) -> &str {
        self.media_type.as_deref().unwrap_or(match self.content {
            PartContent::Text(_) => "text/plain",
            PartContent::Data(_) => "application/json",
            PartContent::Bytes(_) | PartContent::Url(_) => "application/octet-stream",
        })
    }

    /// Whether the part is text with no filename, media type or metadata. Two such parts can be
    /// joined without losing anything.
    pub(crate) fn is_bare_text(&self) -> bool {
        self.as_text().is_some()
            && self.filename.is_none()
            && self.media_type.is_none()
            && self.metadata.is_empty()
    }
}

impl From<PartContent> for Part {
    fn from(content: PartContent) -> Self {
        Self {
            content,
            filename: None,
            media_type: None,
            metadata: Map::new(),
        }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        PartContent::Text(text).into()
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Part {
    fn from(data: Value) -> Self {
        PartContent::Data(data).into()
    }
}

/// A part as its JSON has it, before the check that it has exactly one kind of content.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a part")]
struct WirePart {
    text: Option<String>,
    raw: Option<String>,
    url: Option<String>,
    #[serde(default, deserialize_with = "present")]
    data: Option<Value>,
    #[serde(default, deserialize_with = "non_empty")]
    filename: Option<String>,
    #[serde(default, alias = "media_type", deserialize_with = "non_empty")]
    media_type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    metadata: Map<String, Value>,
}

impl TryFrom<WirePart> for Part {
    type Error = &'static str;

    fn try_from(part: WirePart) -> Result<Self, Self::Error> {
        // `"data": null` counts as unset beside other content, and as the data `null` on its own.
        let content = match (part.text, part.raw, part.url, part.data) {
            (Some(text), None, None, None | Some(Value::Null)) => PartContent::Text(text),
            (None, Some(raw), None, None | Some(Value::Null)) => PartContent::Bytes(
                decode_base64(&raw).ok_or("the bytes of a file part must be base64")?,
            ),
            (None, None, Some(url), None | Some(Value::Null)) => PartContent::Url(url),
            (None, None, None, Some(data)) => PartContent::Data(data),
            _ => return Err("a part must have exactly one of `text`, `raw`, `url` and `data`"),
        };
        Ok(Self {
            content,
            filename: part.filename,
            media_type: part.media_type,
            metadata: part.metadata,
        })
    }
}

impl Serialize for Part {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut part = serializer.serialize_map(None)?;
        match &self.content {
            PartContent::Text(text) => part.serialize_entry("text", text)?,
            PartContent::Bytes(bytes) => {
                part.serialize_entry("raw", &BASE64_STANDARD.encode(bytes))?
            }
            PartContent::Url(url) => part.serialize_entry("url", url)?,
            PartContent::Data(data) => part.serialize_entry("data", data)?,
        }
        if let Some(filename) = &self.filename {
            part.serialize_entry("filename", filename)?;
        }
        if let Some(media_type) = &self.media_type {
            part.serialize_entry("mediaType", media_type)?;
        }
        if !self.metadata.is_empty() {
            part.serialize_entry("metadata", &self.metadata)?;
        }
        part.end()
    }
}
