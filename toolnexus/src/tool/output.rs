//! What a call gives back.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::journal::{Journal, Waits};
use super::{Suspension, ToolError, Unanswered};

/// How a call ended.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// It has a result.
    Done(Output),
    /// It has an error result.
    Failed(ToolError),
    /// It needs a person. Answer, and call again with
    /// [`Context::resuming`](super::Context::resuming).
    Suspended(Suspension),
    /// It waits for a timer or a signal, or goes on as a task. Its server takes it further, so only
    /// hooks and observers see this.
    Waiting(Waiting),
}

/// What a call waits for, where that is no person. It displays as a short sentence.
#[derive(Debug, Clone)]
pub struct Waiting(Box<Waits>);

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Outcome {
    /// The outcome of a run of the call `journal` that has stopped to wait.
    pub(crate) fn waiting(waits: Waits, journal: Journal) -> Self {
        if waits.requests.is_empty() {
            return Self::Waiting(Waiting(Box::new(waits)));
        }
        // A nested call goes on through its caller, whose journal has all of its own.
        let entries = if journal.is_outermost() {
            journal.log().entries()
        } else {
            Vec::new()
        };
        Self::Suspended(Suspension::new(waits, entries))
    }

    /// A wait becomes the error [`Unanswered::Pending`].
    pub(crate) fn into_result(self) -> Result<Output, ToolError> {
        match self {
            Self::Done(output) => Ok(output),
            Self::Failed(error) => Err(error),
            Self::Suspended(_) | Self::Waiting(_) => Err(Unanswered::Pending.into()),
        }
    }

    /// What the call waits for, unless it has ended.
    pub(crate) fn waits(&self) -> Option<&Waits> {
        match self {
            Self::Done(_) | Self::Failed(_) => None,
            Self::Suspended(suspension) => Some(suspension.waits()),
            Self::Waiting(Waiting(waits)) => Some(waits),
        }
    }

    /// The result, the error's message or the question, as one string.
    pub fn text(&self) -> String {
        match self {
            Self::Done(output) => output.text(),
            Self::Failed(error) => error.message().to_owned(),
            Self::Suspended(suspension) => suspension.request().prompt().to_owned(),
            Self::Waiting(waiting) => waiting.to_string(),
        }
    }

    /// Whether it failed. A suspension is no failure.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}

/// A result: content for a model to read, and perhaps the same as JSON for a program.
///
/// Return it from a tool to mix text with images, audio or links.
///
/// ```
/// use toolnexus::{Content, Output};
///
/// let output = Output::from("The chart:").with(Content::image(b"\x89PNG", "image/png"));
/// assert_eq!(output.content().len(), 2);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    #[serde(default)]
    content: Vec<Content>,
    #[serde(rename = "structuredContent", skip_serializing_if = "Option::is_none")]
    structured: Option<Value>,
    /// An upstream's `_meta`, and members that this crate does not know.
    #[serde(flatten)]
    pub(crate) extra: Map<String, Value>,
    /// An upstream left `isError` out, and so does a gateway.
    #[serde(skip)]
    pub(crate) omits_verdict: bool,
}

impl Output {
    /// A value as a tool would return it: a string or a scalar is text, and an object is structured
    /// content with its JSON as text.
    pub fn from_value(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            Value::Object(_) => Self::from(value.to_string()).with_structured(value),
            other => other.to_string().into(),
        }
    }

    /// Adds a piece of content.
    #[must_use]
    pub fn with(mut self, content: Content) -> Self {
        self.content.push(content);
        self
    }

    /// Sets the structured content.
    #[must_use]
    pub fn with_structured(self, value: Value) -> Self {
        Self {
            structured: Some(value),
            ..self
        }
    }

    /// The pieces of content, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// The structured content.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref()
    }

    /// The result as one string: the structured JSON if there is any, else the content, one piece
    /// a line, with a short note in place of each piece that is not text.
    pub fn text(&self) -> String {
        match &self.structured {
            Some(value) => value.to_string(),
            None => self
                .content
                .iter()
                .map(Content::describe)
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }
}

impl From<Content> for Output {
    fn from(content: Content) -> Self {
        Self {
            content: vec![content],
            ..Self::default()
        }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Content::text(text).into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        Content::text(text).into()
    }
}

/// One piece of a result. It serialises as an MCP content block.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Content(Block);

#[derive(Debug, Clone, PartialEq)]
enum Block {
    Text(String),
    /// Anything else stays JSON, so that a gateway drops nothing it does not know.
    Other(Value),
}

impl Content {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Block::Text(text.into()))
    }

    /// An image, such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        json!({ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type })
            .into()
    }

    /// A sound, such as `audio/wav`.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        json!({ "type": "audio", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type })
            .into()
    }

    /// A link to something the client can fetch.
    pub fn link(uri: &str, name: &str) -> Self {
        json!({ "type": "resource_link", "uri": uri, "name": name }).into()
    }

    /// A whole file.
    pub fn file(uri: &str, bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        let resource =
            json!({ "uri": uri, "mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes) });
        json!({ "type": "resource", "resource": resource }).into()
    }

    /// A whole file of text.
    pub fn text_file(uri: &str, text: &str, mime_type: &str) -> Self {
        json!({ "type": "resource", "resource": { "uri": uri, "mimeType": mime_type, "text": text } }).into()
    }

    /// Bytes as a picture, a sound, text or else a file, by their media type and by what they are.
    #[cfg(feature = "client")]
    pub(crate) fn of_bytes(uri: &str, bytes: Vec<u8>, mime_type: &str) -> Self {
        match std::str::from_utf8(&bytes) {
            _ if mime_type.starts_with("image/") && !mime_type.ends_with("+xml") => {
                Self::image(bytes, mime_type)
            }
            _ if mime_type.starts_with("audio/") => Self::audio(bytes, mime_type),
            Ok(text) if !text.contains('\0') => Self::text(text),
            _ if mime_type.starts_with("text/") => Self::text(String::from_utf8_lossy(&bytes)),
            _ => Self::file(uri, bytes, mime_type),
        }
    }

    /// The MCP type of the block: `text`, `image`, `audio`, `resource_link` or `resource`.
    pub fn kind(&self) -> &str {
        match &self.0 {
            Block::Text(_) => "text",
            Block::Other(block) => block["type"].as_str().unwrap_or("unknown"),
        }
    }

    /// The text of a text block or of an embedded text resource.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Block::Text(text) => Some(text),
            Block::Other(_) => self.member("text"),
        }
    }

    /// The media type and the base64 data of an image, a sound or an embedded file.
    pub fn as_media(&self) -> Option<(&str, &str)> {
        let data = self.member("data").or_else(|| self.member("blob"))?;
        Some((
            self.member("mimeType")
                .unwrap_or("application/octet-stream"),
            data,
        ))
    }

    /// The address of a link or of an embedded resource.
    pub fn uri(&self) -> Option<&str> {
        self.member("uri")
    }

    fn member(&self, name: &str) -> Option<&str> {
        let Block::Other(block) = &self.0 else {
            return None;
        };
        block[name].as_str().or(block["resource"][name].as_str())
    }

    /// The text, or a note on what is here in its place.
    pub(crate) fn describe(&self) -> String {
        let detail = self
            .uri()
            .or(self.member("mimeType"))
            .unwrap_or("no details");
        self.as_text()
            .map_or_else(|| format!("[{}: {detail}]", self.kind()), str::to_owned)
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
