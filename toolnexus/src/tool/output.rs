//! The result of a call.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Content;

/// The result of a call: content for a model to read, and optionally structured JSON for a program.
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
    /// The `_meta` of an upstream server's result, and the members that this crate does not know.
    #[serde(flatten)]
    pub(crate) extra: Map<String, Value>,
    /// True if an upstream server left `isError` out, so that a gateway leaves it out too.
    #[serde(skip)]
    pub(crate) omits_is_error: bool,
}

impl Output {
    /// Converts a value as if a tool had returned it. An object becomes structured content with its
    /// JSON as text, and any other value becomes text.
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

    /// Returns the pieces of content, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// Returns the structured content, if there is any.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref()
    }

    /// Returns the result as one string. That is the structured content as JSON, if there is any.
    /// Otherwise it is the content, one piece a line, with a short placeholder for each piece that
    /// is not text.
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
