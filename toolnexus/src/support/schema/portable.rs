//! Rewrites a schema without the constructs that some clients and providers do not support.

use serde_json::{Map, Value, json};

use super::inline::inline;
use super::keywords::{children, extend_unique, is_list_of_strings, items_of, merge};

/// What to do with `null` where it is one of several alternatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// Remove it. This is for input, where an optional value can be left out instead.
    Drop,
    /// Keep it. This is for output, since `None` is written as `null` and clients check results
    /// against the schema.
    Keep,
}

/// Returns `schema` with its references inlined and its constructs simplified. The result is always
/// an object.
pub(crate) fn portable(schema: &Value, nulls: Nulls) -> Value {
    let mut schema = inline(schema);
    simplify(&mut schema, nulls);
    schema
}

fn simplify(schema: &mut Value, nulls: Nulls) {
    let Value::Object(keywords) = schema else {
        // `true` and `false` are schemas too, and become the objects that mean the same.
        *schema = match schema {
            Value::Bool(false) => json!({ "not": {} }),
            _ => json!({}),
        };
        return;
    };

    remove_annotations(keywords);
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
    add_empty_contents(keywords);
}

/// Gives an object its `properties` and an array its `items`, which some providers insist on.
fn add_empty_contents(keywords: &mut Map<String, Value>) {
    let keyword = match keywords.get("type").and_then(Value::as_str) {
        Some("object") => "properties",
        Some("array") => "items",
        _ => return,
    };
    keywords.entry(keyword).or_insert_with(|| json!({}));
}

/// Removes the keywords that tell a model nothing.
fn remove_annotations(keywords: &mut Map<String, Value>) {
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$id" | "$comment" | "title" => false,
        "default" => !value.is_null(),
        "format" => !value.as_str().is_some_and(is_numeric_format),
        _ => true,
    });
}

/// Whether a `format` names a type of number, as `uint8` does.
fn is_numeric_format(format: &str) -> bool {
    ["int", "uint", "float", "double"]
        .iter()
        .any(|prefix| format.starts_with(prefix))
}

/// Turns a tuple into an array whose items may have any of the tuple's types. The bounds on its
/// length stay.
fn flatten_tuple(keywords: &mut Map<String, Value>) {
    // Older drafts list a tuple's types under `items`.
    let Some(keyword) = ["prefixItems", "items"]
        .into_iter()
        .find(|keyword| keywords.get(*keyword).is_some_and(Value::is_array))
    else {
        return;
    };

    let mut members = Vec::new();
    if let Some(Value::Array(listed)) = keywords.shift_remove(keyword) {
        extend_unique(&mut members, listed);
    }
    let further_items = keywords.shift_remove("items").filter(Value::is_object);
    extend_unique(&mut members, further_items);
    keywords.insert("items".into(), json!({ "anyOf": members }));
}

/// Turns a list of types into a single type, or into an `anyOf` with a branch for each.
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
        let keywords_of_type: &[&str] = match name.as_str() {
            Some("object") => &["properties", "required", "additionalProperties"],
            Some("array") => &["items"],
            _ => &[],
        };
        let mut branch = Map::from_iter([("type".to_owned(), name)]);
        for keyword in keywords_of_type {
            if let Some((keyword, value)) = keywords.shift_remove_entry(*keyword) {
                branch.insert(keyword, value);
            }
        }
        branches.push(Value::Object(branch));
    }
    keywords.entry("anyOf").or_insert(branches.into());
}

/// Removes a combinator that has one branch left, or whose branches are all enums of strings.
fn collapse(keywords: &mut Map<String, Value>, combinator: &str, nulls: Nulls) {
    let Some(Value::Array(mut branches)) = keywords.shift_remove(combinator) else {
        return;
    };
    let is_choice = combinator != "allOf";
    if is_choice && nulls == Nulls::Drop && branches.len() > 1 {
        branches.retain(|branch| branch["type"] != "null" && branch["enum"] != json!([null]));
    }

    let is_string_enum = |branch: &Value| is_list_of_strings(&branch["enum"]);
    if branches.len() <= 1 {
        if let Some(Value::Object(only)) = branches.pop() {
            merge(keywords, only);
        }
    } else if is_choice && branches.iter().all(is_string_enum) {
        join_enums(keywords, &branches);
    } else {
        keywords.insert(combinator.into(), branches.into());
    }
}

/// Joins the branches into one `enum`. The description of each value moves into the description of
/// the whole.
fn join_enums(keywords: &mut Map<String, Value>, branches: &[Value]) {
    let mut lines = Vec::new();
    if let Some(Value::String(description)) = keywords.get("description") {
        lines.push(description.clone());
    }

    let mut values = Vec::new();
    for branch in branches {
        let listed = items_of(&branch["enum"]);
        if let [Value::String(value)] = listed
            && let Some(meaning) = branch["description"].as_str()
        {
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
