//! What a call gives back.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Content;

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
