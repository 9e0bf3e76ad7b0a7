//! Presents a request as a flat form of simple fields, which is all that MCP elicitation can show.

use serde_json::{Map, Value, json};

use super::{Answer, Request, RequestKind};
use crate::support::memory::parse_uncounted;

/// The only field of a form for a value that is not itself a flat object.
const FIELD: &str = "value";

impl Request {
    /// Returns the JSON Schema of the form for this request.
    pub(crate) fn form(&self) -> Value {
        if !self.wants_value() {
            return json!({ "type": "object", "properties": {} });
        }

        let field = match self.schema() {
            Some(schema) if is_flat_object(schema) => return schema.clone(),
            Some(schema) if is_simple_field(schema) => schema.clone(),
            Some(schema) => json!({
                "type": "string",
                "description": format!("JSON that fits this schema: {schema}"),
            }),
            None => json!({ "type": "string" }),
        };
        json!({ "type": "object", "properties": { FIELD: field }, "required": [FIELD] })
    }

    /// Returns the answer for a submitted form.
    pub(crate) fn reply_with_form(&self, mut fields: Map<String, Value>) -> Answer {
        if !self.wants_value() {
            return self.approve();
        }
        if !self.schema().is_some_and(is_flat_object) {
            return self.reply(fields.remove(FIELD));
        }

        let mut answer = self.reply(fields);
        answer.is_form = true;
        answer
    }

    /// Returns true if the answer is a value, and not just a yes or a no.
    pub(crate) fn wants_value(&self) -> bool {
        !matches!(
            self.kind(),
            RequestKind::Approval | RequestKind::Authorization
        )
    }
}

/// Returns true if `schema` describes an object with fixed members that are all simple fields.
fn is_flat_object(schema: &Value) -> bool {
    let is_map = schema["additionalProperties"].is_object();
    !is_map
        && schema["properties"]
            .as_object()
            .is_some_and(|fields| fields.values().all(is_simple_field))
}

/// Returns true if `schema` describes a scalar or a multiple choice.
fn is_simple_field(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("string" | "number" | "integer" | "boolean") => true,
        Some("array") => {
            let items = &schema["items"];
            items["enum"].is_array() || items["anyOf"][0]["const"].is_string()
        }
        _ => false,
    }
}

/// Parses text that a person has typed: `yes` or `no` as a boolean, and anything else as JSON. A
/// person in a chat can send nothing but text.
pub(crate) fn parse_typed_text(text: &str) -> Option<Value> {
    match text.trim().to_lowercase().as_str() {
        "yes" => Some(Value::Bool(true)),
        "no" => Some(Value::Bool(false)),
        _ => parse_uncounted(text),
    }
}
