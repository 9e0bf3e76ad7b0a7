//! The result of `tools/call`, and the response that carries it.

use serde::{Deserialize as _, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::support::json::{TYPICAL_MESSAGE_BYTES, write_json};
use crate::support::raw_json::Lazy;
use crate::tool::{Content, Output, ToolError, ToolSpec};
use crate::wire::mcp::{Revision, fit};

/// The result of `tools/call`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    #[serde(flatten)]
    pub(super) output: Output,
    /// This is `None` only if an upstream server left `isError` out of the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
}

impl From<Result<Output, ToolError>> for CallResult {
    fn from(result: Result<Output, ToolError>) -> Self {
        let is_error = match &result {
            Ok(output) if output.omits_is_error => None,
            Ok(_) => Some(false),
            Err(_) => Some(true),
        };
        Self {
            output: result.unwrap_or_else(ToolError::into_output),
            is_error,
        }
    }
}

impl CallResult {
    /// Reads back a result that a task has stored.
    pub(super) fn from_stored(stored: Option<&Value>) -> Self {
        let output = stored.and_then(|stored| Output::deserialize(stored).ok());
        let mut output = output.unwrap_or_default();
        let is_error = output.extra.shift_remove("isError");
        Self {
            output,
            is_error: is_error.and_then(|is_error| is_error.as_bool()),
        }
    }

    /// Fits the result to a client's revision. `spec` is that of the tool, unless it has gone.
    pub(super) fn fit(mut self, spec: Option<&ToolSpec>, revision: Revision) -> Self {
        // The output schema does not describe an error.
        let spec = spec.filter(|_| self.is_error != Some(true));
        fit::call_result(&mut self.output, spec, revision);
        self
    }

    /// Writes the response to the request `id`, with the members that this type serializes to.
    ///
    /// serde cannot copy a part of an upstream's message without parsing it again, so this does not
    /// use `Serialize`.
    pub(super) fn to_response(&self, id: &Value, modern: Option<ModernMembers<'_>>) -> String {
        let output = &self.output;
        let texts = output.content.iter().filter_map(Content::plain_text);
        let structured = output.structured.as_ref().and_then(Lazy::unread);
        let unread = texts.filter_map(Lazy::unread).chain(structured);
        let capacity = TYPICAL_MESSAGE_BYTES + unread.map(str::len).sum::<usize>();

        let mut json = Writer(Vec::with_capacity(capacity));
        json.raw(r#"{"jsonrpc":"2.0","id":"#).value(id);
        json.raw(r#","result":{"content":["#);
        for (position, content) in output.content.iter().enumerate() {
            if position > 0 {
                json.raw(",");
            }
            match content.plain_text() {
                Some(text) => json.raw(r#"{"type":"text","text":"#).lazy(text).raw("}"),
                None => json.value(content),
            };
        }
        json.raw("]");

        if let Some(structured) = &output.structured {
            json.raw(r#","structuredContent":"#).lazy(structured);
        }
        for (key, value) in &output.extra {
            json.raw(",").value(key).raw(":").value(value);
        }
        if let Some(is_error) = self.is_error {
            json.raw(r#","isError":"#).value(&is_error);
        }
        if let Some(ModernMembers { meta }) = modern {
            json.raw(r#","resultType":"complete""#);
            if let Some(meta) = meta {
                json.raw(r#","_meta":"#).raw(meta.get());
            }
        }
        json.raw("}}");
        String::from_utf8(json.0).expect("JSON is UTF-8")
    }
}

/// What the modern revision adds to a result.
pub(super) struct ModernMembers<'a> {
    /// The `_meta` of a result that has none of its own.
    pub(super) meta: Option<&'a RawValue>,
}

struct Writer(Vec<u8>);

impl Writer {
    fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    fn value(&mut self, value: &impl Serialize) -> &mut Self {
        write_json(&mut self.0, value);
        self
    }

    fn lazy<T>(&mut self, value: &Lazy<T>) -> &mut Self
    where
        T: Clone + Serialize + serde::de::DeserializeOwned + From<String>,
    {
        match value.unread() {
            Some(json) => self.raw(json),
            None => self.value(value),
        }
    }
}
