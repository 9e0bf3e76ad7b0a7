//! The keyword `x-mcp-header`, with which a tool asks clients to repeat an argument in a header.

use axum::http::HeaderName;
use serde_json::Value;

use crate::support::messages::quoted;
use crate::support::schema::visit;

pub(crate) const HEADER_KEYWORD: &str = "x-mcp-header";

/// Returns whether an input schema has the keyword, or the rule of MCP that it breaks.
pub(crate) fn check(schema: &Value) -> Result<bool, String> {
    if !has_key(schema) {
        return Ok(false);
    }
    let mut names = Vec::new();
    check_properties(schema, &mut names)?;
    if remove(&mut schema.clone()) > names.len() {
        return Err("it is on something that `properties` alone does not lead to".into());
    }
    Ok(!names.is_empty())
}

/// Removes the keyword from every part of a schema, and returns how often it was there.
pub(crate) fn remove(schema: &mut Value) -> usize {
    let mut count = 0;
    visit(schema, &mut |keywords| {
        count += usize::from(keywords.shift_remove(HEADER_KEYWORD).is_some());
        true
    });
    count
}

/// Whether any object in `value` has the keyword as a key. Few do, and this needs no copy.
fn has_key(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            members.contains_key(HEADER_KEYWORD) || members.values().any(has_key)
        }
        Value::Array(items) => items.iter().any(has_key),
        _ => false,
    }
}

/// Checks the properties of `schema` at any depth, and adds the names of their headers to `names`.
fn check_properties(schema: &Value, names: &mut Vec<HeaderName>) -> Result<(), String> {
    let Some(properties) = schema["properties"].as_object() else {
        return Ok(());
    };
    for (key, property) in properties {
        let Some(declared) = property.get(HEADER_KEYWORD) else {
            check_properties(property, names)?;
            continue;
        };
        let key = quoted(key);
        let Some(name) = declared.as_str().and_then(|name| name.parse().ok()) else {
            return Err(format!("that of {key} is no header's name"));
        };
        if names.contains(&name) {
            return Err(format!("that of {key} is used twice"));
        }
        if !fits_a_header(&property["type"]) {
            return Err(format!("{key} is no string, integer or boolean"));
        }
        names.push(name);
    }
    Ok(())
}

fn fits_a_header(declared_type: &Value) -> bool {
    match declared_type {
        // An argument that is `null` has no header.
        Value::Array(types) => types
            .iter()
            .all(|name| name == "null" || fits_a_header(name)),
        name => !matches!(name.as_str(), Some("object" | "array" | "null" | "number")),
    }
}
