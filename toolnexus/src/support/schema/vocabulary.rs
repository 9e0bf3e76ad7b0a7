//! Finds the keywords of a schema that a validator would ignore.

use serde_json::{Value, json};

use super::arguments::{LOWER_BOUNDS, UPPER_BOUNDS};
use super::coerce::{has_type, typed_alternatives};
use super::visit;
use crate::support::messages::{did_you_mean, quoted};

/// The keywords that describe a value, and never make one invalid.
pub(super) const ANNOTATIONS: [&str; 11] = [
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
];

/// The keywords that check a value, apart from its bounds.
const ASSERTIONS: [&str; 29] = [
    "$ref",
    "type",
    "enum",
    "const",
    "format",
    "pattern",
    "multipleOf",
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "required",
    "dependentRequired",
    "dependentSchemas",
    "items",
    "prefixItems",
    "unevaluatedItems",
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

/// Fails on the first keyword that JSON Schema does not have. A validator ignores such a keyword,
/// so a misspelt limit would let everything through.
pub(crate) fn check_keywords(schema: &Value) -> Result<(), String> {
    let known = [&ASSERTIONS[..], &UPPER_BOUNDS, &LOWER_BOUNDS, &ANNOTATIONS].concat();
    let mut unknown = None;
    visit(&mut schema.clone(), &mut |keywords| {
        // Its members are the names of arguments.
        keywords.shift_remove("dependentRequired");
        let mut keywords = keywords.keys();
        if let Some(keyword) = keywords.find(|keyword| !known.contains(&keyword.as_str())) {
            unknown.get_or_insert_with(|| keyword.clone());
        }
        unknown.is_none()
    });

    let Some(keyword) = unknown else {
        return Ok(());
    };
    let mut hint = did_you_mean(&keyword, known);
    if hint.is_empty() && schema.get(&keyword).is_some() {
        hint = "; the limits of an argument go under `properties`".into();
    }
    Err(format!(
        "{} is no keyword of JSON Schema{hint}",
        quoted(&keyword)
    ))
}

/// Returns the path and the keyword of the first limit in `constraint` that can never apply, since
/// the schema `root` gives that value another type. A `maximum` passes any string, for example.
pub(crate) fn first_idle_limit(root: &Value, constraint: &Value) -> Option<(String, String)> {
    idle_limit_at(root, root, constraint, "")
}

fn idle_limit_at(
    root: &Value,
    schema: &Value,
    constraint: &Value,
    path: &str,
) -> Option<(String, String)> {
    let alternatives = typed_alternatives(root, schema)?;
    let is_idle = |keyword: &&String| {
        let subject = subject_of(keyword);
        subject.is_some_and(|value| !alternatives.iter().any(|it| has_type(it, &value)))
    };
    if let Some(keyword) = constraint.as_object()?.keys().find(is_idle) {
        return Some((path.trim_start_matches('.').to_owned(), keyword.clone()));
    }

    let mut containers = alternatives.iter().filter(|it| it["type"] != "null");
    let (Some(schema), None) = (containers.next(), containers.next()) else {
        return None;
    };
    let mut members = constraint["properties"].as_object().into_iter().flatten();
    let of_member = members.find_map(|(name, limits)| {
        idle_limit_at(
            root,
            &schema["properties"][name],
            limits,
            &format!("{path}.{name}"),
        )
    });
    let items = format!("{path}[]");
    of_member.or_else(|| idle_limit_at(root, &schema["items"], constraint.get("items")?, &items))
}

/// Returns a value of the one type that `keyword` checks, if it checks only one.
fn subject_of(keyword: &str) -> Option<Value> {
    Some(match keyword {
        "maximum" | "minimum" | "exclusiveMaximum" | "exclusiveMinimum" | "multipleOf" => json!(0),
        "maxLength" | "minLength" | "pattern" | "format" => json!(""),
        "maxItems" | "minItems" | "items" | "uniqueItems" | "contains" => json!([]),
        "properties" | "required" => json!({}),
        _ => return None,
    })
}
