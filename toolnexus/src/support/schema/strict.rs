//! The closed form of a schema that a provider's strict mode demands.

use serde_json::{Value, json};

use super::keywords::children;

/// `schema` with every member required and no others allowed. An optional member becomes nullable.
///
/// `None` if that would change what the tool accepts, as it would for a map or a free-form value.
pub(crate) fn strict(schema: &Value) -> Option<Value> {
    let mut schema = schema.clone();
    close(&mut schema, true).map(|()| schema)
}

fn close(schema: &mut Value, is_root: bool) -> Option<()> {
    let keywords = schema.as_object_mut()?;
    keywords.shift_remove("default");
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".into(), branches);
    }
    let is_described = ["type", "anyOf", "$ref", "enum"]
        .iter()
        .any(|keyword| keywords.contains_key(*keyword));
    let is_open = keywords
        .get("additionalProperties")
        .is_some_and(|others| others != false);
    if !is_described
        || is_open
        || ["allOf", "not", "if", "patternProperties"]
            .iter()
            .any(|k| keywords.contains_key(*k))
    {
        return None;
    }
    children(keywords).try_for_each(|child| close(child, false))?;
    let required = keywords
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        if properties.is_empty() && !is_root {
            return None;
        }
        for (_, property) in properties
            .iter_mut()
            .filter(|(name, _)| !required.iter().any(|key| key == *name))
        {
            *property = json!({ "anyOf": [property.take(), { "type": "null" }] });
        }
        let names: Vec<_> = properties.keys().cloned().collect();
        keywords.insert("required".into(), names.into());
        keywords.insert("additionalProperties".into(), false.into());
    }
    Some(())
}

/// The same with what Anthropic's strict mode refuses told in descriptions instead, and its count
/// of `anyOf`.
pub(crate) fn strict_for_anthropic(schema: &Value) -> Option<(Value, usize)> {
    let mut schema = strict(schema)?;
    loosen(&mut schema).map(|unions| (schema, unions))
}

fn loosen(schema: &mut Value) -> Option<usize> {
    const KEPT: [&str; 9] = [
        "type",
        "anyOf",
        "enum",
        "const",
        "description",
        "properties",
        "required",
        "additionalProperties",
        "items",
    ];
    // Only a type that holds itself is left as a reference, and it takes none of those.
    let keywords = schema
        .as_object_mut()
        .filter(|keywords| !keywords.contains_key("$ref"))?;
    let mut told = Vec::new();
    keywords.retain(|keyword, value| {
        KEPT.contains(&keyword.as_str()) || {
            told.push(format!("{keyword}: {value}"));
            false
        }
    });
    if !told.is_empty() {
        let before = keywords
            .get("description")
            .and_then(Value::as_str)
            .unwrap_or_default();
        keywords.insert(
            "description".into(),
            format!("{before} ({})", told.join(", ")).trim().into(),
        );
    }
    let is_union =
        keywords.contains_key("anyOf") || keywords.get("type").is_some_and(Value::is_array);
    children(keywords)
        .map(loosen)
        .chain([Some(usize::from(is_union))])
        .sum()
}
