//! Corrects the mistakes that models make in arguments, where the schema leaves no doubt about what
//! they meant.

use serde_json::Value;

use super::keywords::items_of;
use super::reference::resolve;
use super::visit;
use crate::support::memory::parse_uncounted;

/// How many references and alternatives are followed for one value, since a schema may refer to
/// itself.
const MAX_STEPS: usize = 64;
/// Values that are nested deeper are left as they are.
const MAX_DEPTH: usize = 64;

/// Corrects `value` in place to fit the schema `root`.
///
/// - A string is parsed as JSON, if the schema rejects a string and accepts the result.
/// - An integer becomes a string, if the schema rejects the integer and accepts a string.
/// - An optional member that is `null` is removed, unless its schema allows `null`.
pub(crate) fn coerce(root: &Value, value: &mut Value) {
    coerce_at(root, root, value, Corrections::All, 0);
}

/// Makes only the first of the corrections of [`coerce`], for the arguments of a remote client.
/// Some clients write an object, an array or a number as a string, but mean each `null` they send.
pub(crate) fn parse_json_strings(root: &Value, value: &mut Value) {
    if has_json_string(value) {
        coerce_at(root, root, value, Corrections::JsonStrings, 0);
    }
}

/// A part of a value that is not of the type which its schema gives it.
#[cfg(feature = "validate")]
pub(crate) struct Mistyped {
    pub(crate) path: String,
    /// The types that the schema allows, such as `integer or null`.
    pub(crate) expected: String,
}

/// Returns the first mistyped part of `value`, by the schema `root`. A `null` counts as absent.
#[cfg(feature = "validate")]
pub(crate) fn first_mistyped(root: &Value, value: &Value) -> Option<Mistyped> {
    mistyped_at(root, root, value)
}

#[cfg(feature = "validate")]
fn mistyped_at(root: &Value, schema: &Value, value: &Value) -> Option<Mistyped> {
    let alternatives = typed_alternatives(root, schema).filter(|_| !value.is_null())?;
    let mut matching = alternatives.iter().filter(|schema| has_type(schema, value));
    let schema = match (matching.next(), matching.next()) {
        (None, _) => {
            return Some(Mistyped {
                path: String::new(),
                expected: type_names(&alternatives),
            });
        }
        (Some(only), None) => only,
        (Some(_), Some(_)) => return None,
    };

    let within = |segment: &dyn ToString, schema: &Value, value: &Value| {
        let mut mistyped = mistyped_at(root, schema, value)?;
        let dot = if mistyped.path.is_empty() { "" } else { "." };
        mistyped.path = format!("{}{dot}{}", segment.to_string(), mistyped.path);
        Some(mistyped)
    };
    match value {
        Value::Object(members) => (members.iter())
            .find_map(|(name, member)| within(name, &schema["properties"][name], member)),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| within(&index, &schema["items"], item)),
        _ => None,
    }
}

#[cfg(feature = "validate")]
fn type_names(schemas: &[&Value]) -> String {
    let types = schemas.iter().flat_map(|schema| match &schema["type"] {
        Value::Array(names) => names,
        name => std::slice::from_ref(name),
    });
    let mut names: Vec<_> = types.filter_map(Value::as_str).collect();
    names.dedup();
    names.join(" or ")
}

/// Whether [`parse_json_strings`] may change the string that is `written` so, with its escapes.
pub(crate) fn may_be_json_string(written: &str) -> bool {
    let text = written.trim();
    // An escape may stand for any character.
    let start = text.split('\\').next().unwrap_or_default().trim_end();
    let is_in_number = |byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    text.starts_with(['{', '['])
        || start.bytes().all(is_in_number)
        || ["true", "false", "null"]
            .iter()
            .any(|word| word.starts_with(start))
}

/// Whether some string in `value` starts as JSON does. Most arguments need no look at the schema.
fn has_json_string(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let text = text.trim();
            text.starts_with(|first| matches!(first, '{' | '[' | '-' | '0'..='9'))
                || matches!(text, "true" | "false" | "null")
        }
        Value::Array(items) => items.iter().any(has_json_string),
        Value::Object(members) => members.values().any(has_json_string),
        _ => false,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Corrections {
    All,
    JsonStrings,
}

fn coerce_at(
    root: &Value,
    schema: &Value,
    value: &mut Value,
    corrections: Corrections,
    depth: usize,
) {
    if depth >= MAX_DEPTH {
        return;
    }
    let Some(alternatives) = typed_alternatives(root, schema) else {
        return;
    };

    let accepts = |value: &Value| alternatives.iter().any(|schema| has_type(schema, value));
    if !accepts(value)
        && let Some(converted) = convert(value, corrections)
        && accepts(&converted)
    {
        *value = converted;
    }

    // The contents are corrected only if there is no doubt about which alternative applies.
    let mut matching = alternatives.iter().filter(|schema| has_type(schema, value));
    let (Some(schema), None) = (matching.next(), matching.next()) else {
        return;
    };
    match value {
        Value::Object(members) => members.retain(|name, member| {
            let declared = schema["properties"].get(name);
            if let Some(member_schema) = declared.or(schema.get("additionalProperties")) {
                coerce_at(root, member_schema, member, corrections, depth + 1);
            }
            let stands_for_absent = member.is_null()
                && !requires(&schema["required"], name)
                && declared.is_some_and(|declared| !allows_null(root, declared));
            !(stands_for_absent && corrections == Corrections::All)
        }),
        Value::Array(items) => {
            for item in items {
                coerce_at(root, &schema["items"], item, corrections, depth + 1);
            }
        }
        _ => {}
    }
}

/// What a model may have meant by a value of the wrong type: the JSON in a string, or an integer as
/// a string.
fn convert(value: &Value, corrections: Corrections) -> Option<Value> {
    match value {
        Value::String(text) => {
            let parsed: Value = parse_uncounted(text)?;
            // An integer that is too long for 64 bits would be rounded.
            let is_rounded = parsed.is_f64() && !text.contains(['.', 'e', 'E']);
            (!is_rounded).then_some(parsed)
        }
        Value::Number(number) if !number.is_f64() && corrections == Corrections::All => {
            Some(number.to_string().into())
        }
        _ => None,
    }
}

fn requires(required: &Value, name: &str) -> bool {
    items_of(required).iter().any(|required| required == name)
}

fn allows_null(root: &Value, schema: &Value) -> bool {
    let lists_null = |schema: &Value| {
        let values = schema["enum"].as_array();
        values.is_none_or(|values| values.contains(&Value::Null))
            && schema.get("const").is_none_or(Value::is_null)
    };
    match typed_alternatives(root, schema) {
        Some(typed) => typed
            .iter()
            .any(|schema| has_type(schema, &Value::Null) && lists_null(schema)),
        // A schema that names no type allows any, but one that is made of others is not followed.
        None => {
            let is_composed = ["$ref", "anyOf", "oneOf", "allOf", "not"]
                .iter()
                .any(|keyword| schema.get(keyword).is_some());
            let has_null_branch = [&schema["anyOf"], &schema["oneOf"]]
                .into_iter()
                .flat_map(items_of)
                .any(|branch| has_type(branch, &Value::Null));
            has_null_branch || (!is_composed && lists_null(schema))
        }
    }
}

/// Whether `root` has an optional member for which `null` may mean something other than leaving it
/// out: one that allows `null`, and does not have that as its default.
pub(crate) fn tells_null_from_absent(root: &Value) -> bool {
    let mut is_found = false;
    visit(&mut root.clone(), &mut |keywords| {
        let required = keywords.get("required").unwrap_or(&Value::Null);
        if let Some(Value::Object(properties)) = keywords.get("properties") {
            is_found |= properties.iter().any(|(name, member)| {
                !requires(required, name)
                    && member.get("default") != Some(&Value::Null)
                    && allows_null(root, member)
            });
        }
        !is_found
    });
    is_found
}

/// Follows references and alternatives down to the schemas that have a `type`.
///
/// Returns `None` if any of them has no type, since the value may then be anything.
pub(super) fn typed_alternatives<'a>(root: &'a Value, schema: &'a Value) -> Option<Vec<&'a Value>> {
    let mut pending = vec![schema];
    let mut typed = Vec::new();
    for _ in 0..MAX_STEPS {
        let Some(schema) = pending.pop() else {
            return Some(typed);
        };
        if schema.get("type").is_some() {
            typed.push(schema);
        } else if let Some(reference) = schema["$ref"].as_str() {
            pending.push(resolve(root, reference)?);
        } else {
            let single_part = schema["allOf"].as_array().filter(|parts| parts.len() == 1);
            let branches = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
            pending.extend(branches.or(single_part)?);
        }
    }
    None
}

/// Whether `value` has the `type` of `schema`, or one of its types.
pub(super) fn has_type(schema: &Value, value: &Value) -> bool {
    match &schema["type"] {
        Value::Array(type_names) => type_names.iter().any(|name| is_of_type(value, name)),
        type_name => is_of_type(value, type_name),
    }
}

fn is_of_type(value: &Value, type_name: &Value) -> bool {
    match value {
        Value::Null => type_name == "null",
        Value::Bool(_) => type_name == "boolean",
        Value::Number(number) => {
            let is_whole = number.as_f64().is_some_and(|float| float.fract() == 0.0);
            type_name == "number" || (type_name == "integer" && is_whole)
        }
        Value::String(_) => type_name == "string",
        Value::Array(_) => type_name == "array",
        Value::Object(_) => type_name == "object",
    }
}
