//! The result of a call.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Content;
use crate::support::json::{compact, or_default, plain_text, present};
use crate::support::memory::parse_uncounted;
use crate::support::raw_json::Lazy;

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
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) content: Vec<Content>,
    /// This may be `null`, which a gateway passes on. To everything else that means none.
    #[serde(
        rename = "structuredContent",
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) structured: Option<Lazy<Value>>,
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
            Value::Object(_) => Self::from(compact(&value)).with_structured(value),
            other => compact(&other).into(),
        }
    }

    /// Does what [`from_value`](Self::from_value) does, and makes any value structured content.
    pub(super) fn structured_from(value: Value) -> Self {
        Self::from(plain_text(&value)).with_structured(value)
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
            structured: Some(Lazy::Parsed(value)),
            ..self
        }
    }

    /// Returns the pieces of content, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// Returns the structured content, if there is any.
    pub fn structured(&self) -> Option<&Value> {
        let structured = self.structured.as_ref().map(Lazy::get);
        structured.filter(|value| !value.is_null())
    }

    /// Returns the result as one string. That is the structured content, if there is any: a string
    /// as it is, and any other value as JSON. Otherwise it is the content, one piece a line, with a
    /// short placeholder for each piece that is not text.
    pub fn text(&self) -> String {
        match self.structured() {
            Some(value) => plain_text(value),
            None => self.describe_content().join("\n"),
        }
    }

    /// Returns the result as a model reads it: the content, and then the structured content unless
    /// some text is just that JSON.
    pub(crate) fn text_for_model(&self) -> String {
        let mut lines = self.lines_beside_structured();
        // The compact form replaces one with indents, which would cost more tokens.
        lines.extend(self.structured().map(plain_text));
        lines.join("\n")
    }

    /// Describes each piece of content, except for text that is just the structured content.
    pub(crate) fn lines_beside_structured(&self) -> Vec<String> {
        let mut lines = self.describe_content();
        if let Some(value) = self.structured() {
            let json = value.to_string();
            lines.retain(|line| *line != json && !is_json_of(line, value));
        }
        lines
    }

    /// Returns the structured content as JSON, even if it is `null`.
    #[cfg(feature = "code")]
    pub(crate) fn structured_json(&self) -> Option<String> {
        Some(compact(self.structured.as_ref()?.get()))
    }

    /// Whether `value` is a string, and some piece of the content is just that.
    pub(crate) fn has_text(&self, value: &Value) -> bool {
        let mut texts = self.content.iter().filter_map(Content::as_text);
        value.is_string() && texts.any(|text| value == text)
    }

    fn describe_content(&self) -> Vec<String> {
        self.content.iter().map(Content::describe).collect()
    }

    /// Moves the structured content into the content, as JSON text, unless it is there already.
    #[cfg(feature = "validate")]
    pub(super) fn into_unstructured(mut self) -> Self {
        if let Some(value) = self.structured.take().map(Lazy::into_inner) {
            let mut texts = self.content.iter().filter_map(Content::as_text);
            if !texts.any(|text| is_json_of(text, &value)) {
                self.content.push(value.to_string().into());
            }
        }
        self
    }
}

fn is_json_of(text: &str, value: &Value) -> bool {
    value == text || parse_uncounted::<Value>(text).is_some_and(|parsed| parsed == *value)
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
