//! Walks and merges the keywords of a schema.

use serde_json::{Map, Value};

/// The schemas directly inside `schema`. Values under `default`, `enum` and the like are data, and
/// so are the names under `properties`: a property called `title` is not the keyword.
pub(super) fn children(schema: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    schema
        .iter_mut()
        .flat_map(|(keyword, value)| -> Vec<&mut Value> {
            match (keyword.as_str(), value) {
                ("properties" | "patternProperties" | "$defs", Value::Object(named)) => {
                    named.values_mut().collect()
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => {
                    list.iter_mut().collect()
                }
                ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => Vec::new(),
                (
                    "items"
                    | "additionalProperties"
                    | "unevaluatedProperties"
                    | "propertyNames"
                    | "contains"
                    | "not"
                    | "if"
                    | "then"
                    | "else",
                    value,
                ) => vec![value],
                _ => Vec::new(),
            }
        })
}

/// Adds the keywords of `inner` to `outer`. Properties and requirements add up; otherwise `outer`
/// wins.
pub(super) fn merge(outer: &mut Map<String, Value>, inner: Map<String, Value>) {
    for (keyword, value) in inner {
        match (keyword.as_str(), outer.get_mut(&keyword), value) {
            (_, None, value) => drop(outer.insert(keyword, value)),
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                for (name, schema) in theirs {
                    ours.entry(name).or_insert(schema);
                }
            }
            ("required", Some(Value::Array(ours)), Value::Array(theirs)) => {
                extend_unique(ours, theirs)
            }
            _ => {}
        }
    }
}

pub(super) fn extend_unique(list: &mut Vec<Value>, more: impl IntoIterator<Item = Value>) {
    let mut seen: std::collections::HashSet<Value> = list.iter().cloned().collect();
    list.extend(more.into_iter().filter(|value| seen.insert(value.clone())));
}
