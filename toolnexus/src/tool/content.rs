//! One piece of a result.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::raw_json::Lazy;
#[cfg(feature = "client")]
use crate::support::raw_json::RawJson;

/// One piece of a result. It serialises as an MCP content block.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Content(Block);

#[derive(Debug, Clone, PartialEq)]
enum Block {
    Text(Lazy<String>),
    /// Any other block stays JSON, so that a gateway keeps the members that it does not know.
    Other(Value),
}

impl Content {
    /// Creates plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Block::Text(Lazy::Parsed(text.into())))
    }

    /// Creates an image with a media type such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        json!({ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type })
            .into()
    }

    /// Creates a sound with a media type such as `audio/wav`.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        json!({ "type": "audio", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type })
            .into()
    }

    /// Creates a link to a resource that the client can fetch.
    pub fn link(uri: &str, name: &str) -> Self {
        json!({ "type": "resource_link", "uri": uri, "name": name }).into()
    }

    /// Creates an embedded binary file.
    pub fn file(uri: &str, bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        let resource =
            json!({ "uri": uri, "mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes) });
        json!({ "type": "resource", "resource": resource }).into()
    }

    /// Creates an embedded text file.
    pub fn text_file(uri: &str, text: &str, mime_type: &str) -> Self {
        let resource = json!({ "uri": uri, "mimeType": mime_type, "text": text });
        json!({ "type": "resource", "resource": resource }).into()
    }

    /// Creates an image, a sound, text or else an embedded file, depending on the media type and on
    /// whether the bytes are text.
    #[cfg(feature = "client")]
    pub(crate) fn of_bytes(uri: &str, bytes: Vec<u8>, mime_type: &str) -> Self {
        // An XML image, such as an SVG, is text.
        if mime_type.starts_with("image/") && !mime_type.ends_with("+xml") {
            return Self::image(bytes, mime_type);
        }
        if mime_type.starts_with("audio/") {
            return Self::audio(bytes, mime_type);
        }

        match std::str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => Self::text(text),
            _ if mime_type.starts_with("text/") => Self::text(String::from_utf8_lossy(&bytes)),
            _ => Self::file(uri, bytes, mime_type),
        }
    }

    /// Returns the MCP type of the block: `text`, `image`, `audio`, `resource_link` or `resource`.
    pub fn kind(&self) -> &str {
        match &self.0 {
            Block::Text(_) => "text",
            Block::Other(block) => block["type"].as_str().unwrap_or("unknown"),
        }
    }

    /// Returns the text of a text block or of an embedded text resource.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Block::Text(text) => Some(text.get()),
            Block::Other(_) => self.member("text"),
        }
    }

    /// Returns the media type and the base64 data of an image, a sound or an embedded file.
    pub fn as_media(&self) -> Option<(&str, &str)> {
        let data = self.member("data").or_else(|| self.member("blob"))?;
        let mime_type = self
            .member("mimeType")
            .unwrap_or("application/octet-stream");
        Some((mime_type, data))
    }

    /// Returns the URI of a link or of an embedded resource.
    pub fn uri(&self) -> Option<&str> {
        self.member("uri")
    }

    /// Returns the last segment of the path of the URI. The query is left out, since it may hold a
    /// secret.
    pub(crate) fn file_name(&self) -> Option<String> {
        let path = self.uri()?.split(['?', '#']).next()?;
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let name = decoded.rsplit(['/', '\\']).next()?;
        (!name.is_empty()).then(|| name.to_owned())
    }

    /// Creates plain text from a JSON string, which is parsed only if the text is read.
    #[cfg(feature = "client")]
    pub(crate) fn raw_text(json: RawJson) -> Self {
        Self(Block::Text(Lazy::raw(json)))
    }

    /// Returns the text of a block that has nothing else.
    pub(crate) fn plain_text(&self) -> Option<&Lazy<String>> {
        match &self.0 {
            Block::Text(text) => Some(text),
            Block::Other(_) => None,
        }
    }

    /// Returns the text of a block that has nothing else, for changing it.
    #[cfg(feature = "client")]
    pub(crate) fn plain_text_mut(&mut self) -> Option<&mut String> {
        match &mut self.0 {
            Block::Text(text) => Some(text.get_mut()),
            Block::Other(_) => None,
        }
    }

    /// Returns the JSON of any block but plain text, for changing it.
    pub(crate) fn block_mut(&mut self) -> Option<&mut Value> {
        match &mut self.0 {
            Block::Text(_) => None,
            Block::Other(block) => Some(block),
        }
    }

    /// Returns a string member of the block, or of the resource that it embeds.
    fn member(&self, name: &str) -> Option<&str> {
        let Block::Other(block) = &self.0 else {
            return None;
        };
        block[name].as_str().or(block["resource"][name].as_str())
    }

    /// Returns the text, or a placeholder that names the kind of content.
    pub(crate) fn describe(&self) -> String {
        if let Some(text) = self.as_text() {
            return text.to_owned();
        }
        let detail = self
            .uri()
            .or(self.member("mimeType"))
            .unwrap_or("no details");
        format!("[{}: {detail}]", self.kind())
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<Value> for Content {
    /// Takes an MCP content block as it is.
    fn from(mut block: Value) -> Self {
        // A block with more than `type` and `text`, such as annotations, must stay whole.
        let is_plain_text =
            block["type"] == "text" && block.as_object().is_some_and(|members| members.len() == 2);
        match block.get_mut("text") {
            Some(Value::String(text)) if is_plain_text => Self::text(std::mem::take(text)),
            _ => Self(Block::Other(block)),
        }
    }
}

impl Serialize for Content {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Block::Other(block) => block.serialize(serializer),
            Block::Text(text) => {
                let mut block = serializer.serialize_map(Some(2))?;
                block.serialize_entry("type", "text")?;
                block.serialize_entry("text", text)?;
                block.end()
            }
        }
    }
}
