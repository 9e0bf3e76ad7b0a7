//! Walks and merges the keywords of a schema.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// The subschemas directly inside `schema`.
///
/// Values under `default`, `enum` and the like are data, and so are the names under `properties`: a
/// property called `title` is not the keyword `title`.
pub(super) fn children(schema: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    schema
        .iter_mut()
        .flat_map(|(keyword, value)| subschemas(keyword, value))
}

/// The subschemas in the value of one keyword.
fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    match (keyword, value) {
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
}

/// The items of an array, or none if `value` is not an array.
pub(super) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A copy of the names that `schema` lists under `required`.
pub(super) fn required_names(schema: &Map<String, Value>) -> Vec<Value> {
    match schema.get("required") {
        Some(Value::Array(names)) => names.clone(),
        _ => Vec::new(),
    }
}

/// Whether `value` is an array that holds only strings.
pub(super) fn is_list_of_strings(value: &Value) -> bool {
    value
        .as_array()
        .is_some_and(|items| items.iter().all(Value::is_string))
}

/// Adds the keywords of `inner` to `outer`. Their `properties` and `required` are combined. For any
/// other keyword that both have, `outer` wins.
pub(super) fn merge(outer: &mut Map<String, Value>, inner: Map<String, Value>) {
    for (keyword, value) in inner {
        match (keyword.as_str(), outer.get_mut(&keyword), value) {
            (_, None, value) => {
                outer.insert(keyword, value);
            }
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

/// Appends the values that `list` does not have yet.
pub(super) fn extend_unique(list: &mut Vec<Value>, more: impl IntoIterator<Item = Value>) {
    let mut seen: HashSet<Value> = list.iter().cloned().collect();
    list.extend(more.into_iter().filter(|value| seen.insert(value.clone())));
}
