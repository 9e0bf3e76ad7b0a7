//! Finds the keywords of a schema that a validator would ignore.

use serde_json::Value;

use super::arguments::{LOWER_BOUNDS, UPPER_BOUNDS};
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
    if hint.is_empty() {
        hint = "; the limits of an argument go under `properties`".into();
    }
    Err(format!(
        "{} is no keyword of JSON Schema{hint}",
        quoted(&keyword)
    ))
}
