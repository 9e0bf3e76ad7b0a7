//! A request as a flat form of simple fields, which is all that MCP elicitation can show.

use serde_json::{Map, Value, json};

use super::{Answer, Request, RequestKind};

/// The only field of a form for a value that is not itself a flat object.
const FIELD: &str = "value";

impl Request {
    /// The schema of the form.
    pub(crate) fn form(&self) -> Value {
        let field = match self.schema() {
            _ if !self.wants_value() => return json!({ "type": "object", "properties": {} }),
            Some(schema) if is_flat(schema) => return schema.clone(),
            Some(schema) if is_simple(schema) => schema.clone(),
            Some(schema) => {
                json!({ "type": "string", "description": format!("JSON that fits this schema: {schema}") })
            }
            None => json!({ "type": "string" }),
        };
        json!({ "type": "object", "properties": { FIELD: field }, "required": [FIELD] })
    }

    /// The answer that a submitted form stands for.
    pub(crate) fn reply_with_form(&self, mut fields: Map<String, Value>) -> Answer {
        match self.schema() {
            _ if !self.wants_value() => self.approve(),
            Some(schema) if is_flat(schema) => {
                let mut answer = self.reply(fields);
                answer.is_form = true;
                answer
            }
            _ => self.reply(fields.remove(FIELD)),
        }
    }

    pub(crate) fn wants_value(&self) -> bool {
        !matches!(
            self.kind(),
            RequestKind::Approval | RequestKind::Authorization
        )
    }
}

fn is_flat(schema: &Value) -> bool {
    let is_map = schema["additionalProperties"].is_object();
    !is_map
        && schema["properties"]
            .as_object()
            .is_some_and(|fields| fields.values().all(is_simple))
}

fn is_simple(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("string" | "number" | "integer" | "boolean") => true,
        Some("array") => {
            let items = &schema["items"];
            items["enum"].is_array() || items["anyOf"][0]["const"].is_string()
        }
        _ => false,
    }
}

/// The value that typed text stands for. Someone at a chat box can send nothing but text.
pub(crate) fn typed_value(text: &str) -> Option<Value> {
    match text.trim().to_lowercase().as_str() {
        "yes" => Some(true.into()),
        "no" => Some(false.into()),
        _ => serde_json::from_str(text).ok(),
    }
}
