//! Enforces the ranges and lengths that a schema states and deserialising does not check.

use std::cmp::Ordering;

use serde_json::{Number, Value};

/// A keyword, the orderings of the value against it that break it, and how to say it.
const RULES: [(&str, &[Ordering], &str); 8] = [
    ("minimum", &[Ordering::Less], "at least"),
    ("maximum", &[Ordering::Greater], "at most"),
    (
        "exclusiveMinimum",
        &[Ordering::Less, Ordering::Equal],
        "more than",
    ),
    (
        "exclusiveMaximum",
        &[Ordering::Greater, Ordering::Equal],
        "less than",
    ),
    ("minLength", &[Ordering::Less], "a length of at least"),
    ("maxLength", &[Ordering::Greater], "a length of at most"),
    ("minItems", &[Ordering::Less], "a length of at least"),
    ("maxItems", &[Ordering::Greater], "a length of at most"),
];

/// Whether [`check_bounds`] could find anything, so that most tools skip it.
pub(crate) fn has_bounds(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => keywords.iter().any(|(keyword, value)| {
            RULES.iter().any(|rule| rule.0 == keyword) || has_bounds(value)
        }),
        Value::Array(items) => items.iter().any(has_bounds),
        _ => false,
    }
}

/// A value outside its bounds: the path to it from the root, and what was expected.
pub(crate) struct OutOfBounds {
    pub(crate) path: String,
    pub(crate) cause: String,
}

/// Checks `value` against a schema that this crate generated.
pub(crate) fn check_bounds(root: &Value, value: &Value) -> Result<(), OutOfBounds> {
    check(root, root, value)
}

fn check(root: &Value, schema: &Value, value: &Value) -> Result<(), OutOfBounds> {
    let within = |step: String| {
        move |error: OutOfBounds| OutOfBounds {
            path: step + &error.path,
            ..error
        }
    };
    check_here(schema, value)?;
    let target = schema["$ref"]
        .as_str()
        .and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    if let Some(target) = target.filter(|target| target.get("$ref").is_none()) {
        check(root, target, value)?;
    }
    let branches = schema["oneOf"]
        .as_array()
        .or(schema["anyOf"].as_array())
        .map(Vec::as_slice)
        .unwrap_or_default();
    let mut candidates = branches.iter().filter(|branch| could_be(branch, value));
    if let (Some(only), None) = (candidates.next(), candidates.next()) {
        check(root, only, value)?;
    }
    match value {
        Value::Object(members) => members.iter().try_for_each(|(name, member)| {
            match schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                Some(schema) => {
                    check(root, schema, member).map_err(|error| within(format!(".{name}"))(error))
                }
                None => Ok(()),
            }
        }),
        Value::Array(items) if schema["items"].is_object() => {
            items.iter().enumerate().try_for_each(|(index, item)| {
                check(root, &schema["items"], item)
                    .map_err(|error| within(format!("[{index}]"))(error))
            })
        }
        _ => Ok(()),
    }
}

/// Whether `value` has the members and the tag of this variant of an enum.
fn could_be(branch: &Value, value: &Value) -> bool {
    let required = branch["required"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let has_member = |name: &str| {
        let tags = branch["properties"][name]["enum"].as_array();
        value
            .get(name)
            .is_some_and(|member| tags.is_none_or(|tags| tags.contains(member)))
    };
    (branch["type"] == "object") == value.is_object()
        && required.iter().filter_map(Value::as_str).all(has_member)
}

fn check_here(schema: &Value, value: &Value) -> Result<(), OutOfBounds> {
    let (rules, measure) = match value {
        Value::Number(number) => (&RULES[..4], number.clone()),
        Value::String(text) => (&RULES[4..6], text.chars().count().into()),
        Value::Array(items) => (&RULES[6..], items.len().into()),
        _ => return Ok(()),
    };
    for (keyword, breaking, wording) in rules {
        let Some(bound) = schema[keyword].as_number() else {
            continue;
        };
        if compare(&measure, bound).is_some_and(|ordering| breaking.contains(&ordering)) {
            return Err(OutOfBounds {
                path: String::new(),
                cause: format!("expected {wording} {bound}, got {measure}"),
            });
        }
    }
    Ok(())
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}
