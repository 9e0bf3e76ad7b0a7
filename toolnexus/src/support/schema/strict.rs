//! Rewrites a schema to the closed form that a provider's strict mode demands.

use serde_json::{Map, Value, json};

use super::keywords::{children, required_names};

/// A schema must have one of these keywords, or else it accepts any value.
const TYPING_KEYWORDS: [&str; 4] = ["type", "anyOf", "$ref", "enum"];
/// The keywords that have no equivalent in strict mode.
const UNSUPPORTED_KEYWORDS: [&str; 4] = ["allOf", "not", "if", "patternProperties"];
/// The keywords that are passed to every strict mode.
const COMMON_KEYWORDS: [&str; 9] = [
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
/// The keywords that OpenAI's strict mode takes beside those, whatever their values.
const OPENAI_KEYWORDS: [&str; 9] = [
    "$ref",
    "$defs",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
];
/// The values of `format` that OpenAI's strict mode takes.
const OPENAI_FORMATS: [&str; 9] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uuid",
];
/// The starts of the lookarounds of a regular expression, which OpenAI's strict mode refuses.
const LOOKAROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

/// Returns `schema` with every member required and no others allowed. An optional member becomes
/// nullable.
///
/// Returns `None` if that would change what the tool accepts, as it would for a map or a free-form
/// value.
fn strict(schema: &Value) -> Option<Value> {
    let mut schema = schema.clone();
    close(schema.as_object_mut()?)?;
    Some(schema)
}

/// Closes a schema and all its subschemas, or returns `None` if one cannot be closed.
fn close(keywords: &mut Map<String, Value>) -> Option<()> {
    keywords.shift_remove("default");
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".into(), branches);
    }
    if !can_close(keywords) {
        return None;
    }

    for child in children(keywords) {
        let child = child.as_object_mut()?;
        // At the root, no properties means a tool without parameters. Anywhere else it means a
        // free-form object.
        if has_empty_properties(child) {
            return None;
        }
        close(child)?;
    }
    require_all_properties(keywords);
    Some(())
}

fn can_close(keywords: &Map<String, Value>) -> bool {
    let has_keyword = |keyword: &&str| keywords.contains_key(*keyword);
    let allows_other_members = keywords
        .get("additionalProperties")
        .is_some_and(|others| others != false);

    TYPING_KEYWORDS.iter().any(has_keyword)
        && !UNSUPPORTED_KEYWORDS.iter().any(has_keyword)
        && !allows_other_members
}

fn has_empty_properties(keywords: &Map<String, Value>) -> bool {
    keywords
        .get("properties")
        .and_then(Value::as_object)
        .is_some_and(Map::is_empty)
}

/// Requires every property of an object, makes the optional ones nullable, and forbids others.
fn require_all_properties(keywords: &mut Map<String, Value>) {
    let required = required_names(keywords);
    let Some(Value::Object(properties)) = keywords.get_mut("properties") else {
        return;
    };
    for (name, property) in properties.iter_mut() {
        if !required.iter().any(|required| required == name) {
            *property = json!({ "anyOf": [property.take(), { "type": "null" }] });
        }
    }

    let names: Vec<_> = properties.keys().cloned().collect();
    keywords.insert("required".into(), names.into());
    keywords.insert("additionalProperties".into(), false.into());
}

/// Returns the [`strict`] form of `schema` for OpenAI, or `None` if it has none. The keywords that
/// OpenAI's strict mode refuses are moved into descriptions.
pub(crate) fn strict_for_openai(schema: &Value) -> Option<Value> {
    let mut schema = strict(schema)?;
    restrict_for_openai(&mut schema);
    Some(schema)
}

fn restrict_for_openai(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    move_to_description(keywords, |keyword, value| {
        let text = value.as_str().unwrap_or_default();
        match keyword {
            "format" => OPENAI_FORMATS.contains(&text),
            "pattern" => !LOOKAROUNDS.iter().any(|start| text.contains(start)),
            _ => COMMON_KEYWORDS.contains(&keyword) || OPENAI_KEYWORDS.contains(&keyword),
        }
    });
    // A reference may have no keyword beside it.
    if keywords.contains_key("$ref") {
        keywords.retain(|keyword, _| keyword.starts_with('$'));
    }
    children(keywords).for_each(restrict_for_openai);
}

/// Returns the [`strict`] form of `schema` for Anthropic, and the number of unions in it, which
/// Anthropic limits.
///
/// The keywords that Anthropic's strict mode refuses are moved into descriptions. Returns `None` if
/// the schema has no strict form or is recursive.
pub(crate) fn strict_for_anthropic(schema: &Value) -> Option<(Value, usize)> {
    let mut schema = strict(schema)?;
    let unions = restrict_for_anthropic(&mut schema)?;
    Some((schema, unions))
}

/// Restricts a schema and all its subschemas, and returns the number of unions in them.
fn restrict_for_anthropic(schema: &mut Value) -> Option<usize> {
    let keywords = schema.as_object_mut()?;
    // Only a recursive type is left as a reference, and Anthropic does not accept those.
    if keywords.contains_key("$ref") {
        return None;
    }
    move_to_description(keywords, |keyword, _| COMMON_KEYWORDS.contains(&keyword));

    let is_union =
        keywords.contains_key("anyOf") || keywords.get("type").is_some_and(Value::is_array);
    let mut unions = usize::from(is_union);
    for child in children(keywords) {
        unions += restrict_for_anthropic(child)?;
    }
    Some(unions)
}

/// Removes the keywords that a provider does not accept, and appends them to the description so
/// that the model still sees them.
fn move_to_description(keywords: &mut Map<String, Value>, accepts: impl Fn(&str, &Value) -> bool) {
    let mut removed = Vec::new();
    keywords.retain(|keyword, value| {
        let is_supported = accepts(keyword, value);
        if !is_supported {
            removed.push(format!("{keyword}: {value}"));
        }
        is_supported
    });
    if removed.is_empty() {
        return;
    }

    let original = keywords
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let description = format!("{original} ({})", removed.join(", "));
    keywords.insert("description".into(), description.trim().into());
}
