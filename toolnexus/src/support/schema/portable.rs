//! Rewrites a schema without the constructs that clients and providers stumble over.

use serde_json::{Map, Value, json};

use super::inline::inline;
use super::keywords::{children, extend_unique, merge};

/// What to do with `null` as an alternative.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// For input: an optional value is one that may be left out.
    Drop,
    /// For output: clients check results against the schema, and `None` is written as `null`.
    Keep,
}

pub(crate) fn portable(schema: &Value, nulls: Nulls) -> Value {
    let mut schema = inline(schema);
    simplify(&mut schema, nulls);
    schema
}

fn simplify(schema: &mut Value, nulls: Nulls) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(false) => return *schema = json!({ "not": {} }),
        _ => return *schema = json!({}),
    };
    drop_noise(keywords);
    flatten_tuple(keywords);
    split_types(keywords, nulls);
    for child in children(keywords) {
        simplify(child, nulls);
    }
    if let Some(constant) = keywords.shift_remove("const") {
        keywords.insert("enum".into(), json!([constant]));
    }
    for combinator in ["anyOf", "oneOf", "allOf"] {
        collapse(keywords, combinator, nulls);
    }
    match keywords.get("type").and_then(Value::as_str) {
        Some("object") => drop(keywords.entry("properties").or_insert_with(|| json!({}))),
        Some("array") => drop(keywords.entry("items").or_insert_with(|| json!({}))),
        _ => {}
    }
}

fn drop_noise(keywords: &mut Map<String, Value>) {
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$id" | "$comment" | "title" => false,
        "default" => !value.is_null(),
        "format" => !value.as_str().is_some_and(|format| {
            ["int", "uint", "float", "double"]
                .iter()
                .any(|numeric| format.starts_with(numeric))
        }),
        _ => true,
    });
}

/// A tuple becomes an array of its members' types; its length bounds stay.
fn flatten_tuple(keywords: &mut Map<String, Value>) {
    let Some(keyword) = ["prefixItems", "items"]
        .into_iter()
        .find(|k| keywords.get(*k).is_some_and(Value::is_array))
    else {
        return;
    };
    let mut members = Vec::new();
    if let Some(Value::Array(listed)) = keywords.shift_remove(keyword) {
        extend_unique(&mut members, listed);
    }
    extend_unique(
        &mut members,
        keywords.shift_remove("items").filter(Value::is_object),
    );
    keywords.insert("items".into(), json!({ "anyOf": members }));
}

/// `type: [a, b]` becomes one plain type, or a branch for each.
fn split_types(keywords: &mut Map<String, Value>, nulls: Nulls) {
    let Some(Value::Array(mut types)) = keywords.get("type").cloned() else {
        return;
    };
    if nulls == Nulls::Drop && types.len() > 1 {
        types.retain(|name| name != "null");
        if let Some(Value::Array(values)) = keywords.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
    }
    if let [only] = types.as_slice() {
        keywords.insert("type".into(), only.clone());
        return;
    }
    keywords.shift_remove("type");
    let mut branches = Vec::new();
    for name in types {
        let own: &[&str] = match name.as_str() {
            Some("object") => &["properties", "required", "additionalProperties"],
            Some("array") => &["items"],
            _ => &[],
        };
        let mut branch = Map::from_iter([("type".to_owned(), name)]);
        branch.extend(
            own.iter()
                .filter_map(|keyword| keywords.shift_remove_entry(*keyword)),
        );
        branches.push(Value::Object(branch));
    }
    keywords.entry("anyOf").or_insert(branches.into());
}

/// Removes a combinator that has one branch left, or whose branches are all lists of strings.
fn collapse(keywords: &mut Map<String, Value>, combinator: &str, nulls: Nulls) {
    let Some(Value::Array(mut branches)) = keywords.shift_remove(combinator) else {
        return;
    };
    let is_choice = combinator != "allOf";
    if is_choice && nulls == Nulls::Drop && branches.len() > 1 {
        branches.retain(|branch| branch["type"] != "null" && branch["enum"] != json!([null]));
    }
    let lists_strings = |branch: &Value| {
        branch["enum"]
            .as_array()
            .is_some_and(|all| all.iter().all(Value::is_string))
    };
    if branches.len() <= 1 {
        if let Some(Value::Object(only)) = branches.pop() {
            merge(keywords, only);
        }
    } else if is_choice && branches.iter().all(lists_strings) {
        join_enums(keywords, &branches);
    } else {
        keywords.insert(combinator.into(), branches.into());
    }
}

/// One `enum` for all branches. What each value means moves into the description.
fn join_enums(keywords: &mut Map<String, Value>, branches: &[Value]) {
    let mut lines: Vec<String> = keywords
        .get("description")
        .and_then(Value::as_str)
        .map(Into::into)
        .into_iter()
        .collect();
    let mut values = Vec::new();
    for branch in branches {
        let listed = branch["enum"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        if let ([Value::String(value)], Some(meaning)) = (listed, branch["description"].as_str()) {
            lines.push(format!("- `{value}`: {meaning}"));
        }
        values.extend_from_slice(listed);
    }
    keywords.insert("type".into(), "string".into());
    keywords.insert("enum".into(), values.into());
    if !lines.is_empty() {
        keywords.insert("description".into(), lines.join("\n").into());
    }
}
