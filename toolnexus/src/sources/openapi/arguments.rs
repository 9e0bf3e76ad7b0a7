//! Gathers the arguments of one tool, and gives each a name of its own.

use serde_json::{Map, Value, json};

use super::references::items;
use crate::sources::http::operation::{allows_additional, pattern_matcher};

/// Builds the input schema of one tool.
#[derive(Default)]
pub(super) struct ArgumentSchema {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// The keywords with which a flattened body allows members that it does not name.
    openings: Map<String, Value>,
}

impl ArgumentSchema {
    pub(super) fn finish(self) -> Value {
        let mut schema = json!({
            "properties": self.properties,
            "required": self.required,
            "type": "object",
        });
        for (keyword, value) in self.openings {
            schema[keyword] = value;
        }
        schema
    }

    /// Adds an argument, and returns its name. If `name` is taken, `_{suffix}` is appended to it.
    pub(super) fn add(
        &mut self,
        name: &str,
        suffix: &str,
        schema: Value,
        is_required: bool,
    ) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{name}_{suffix}");
        }

        self.properties.insert(name.clone(), schema);
        if is_required {
            self.required.push(name.as_str().into());
        }
        name
    }

    /// Makes each property of a body an argument of its own, and returns whether it could: the
    /// schema must be a plain object, and none of its names may be taken.
    ///
    /// `has_subtypes` says that the body may be of a subtype, with properties of its own.
    pub(super) fn flatten(&mut self, body: &Value, is_required: bool, has_subtypes: bool) -> bool {
        let Some(properties) = body["properties"].as_object() else {
            return false;
        };
        let is_composed = body.get("anyOf").is_some() || body.get("allOf").is_some();
        let is_matched = pattern_matcher(body);
        let mut taken = self.properties.keys();
        let has_taken_name = taken.any(|name| properties.contains_key(name) || is_matched(name));
        if properties.is_empty() || is_composed || allows_additional(body) || has_taken_name {
            return false;
        }

        self.properties.extend(properties.clone());
        for name in items(&body["required"]).iter().filter_map(Value::as_str) {
            // A body may demand a member that it does not describe.
            let is_undescribed = !self.properties.contains_key(name);
            if is_undescribed {
                self.properties.insert(name.to_owned(), json!({}));
            } else if is_required && properties.contains_key(name) {
                self.required.push(name.into());
            }
        }
        if let Some(patterns) = body.get("patternProperties") {
            self.openings
                .insert("patternProperties".into(), patterns.clone());
        }
        if has_subtypes {
            self.openings
                .insert("additionalProperties".into(), true.into());
        }
        true
    }
}
