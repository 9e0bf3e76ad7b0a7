//! Enforces the ranges and lengths that a schema states and deserializing does not check.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::keywords::items_of;
use super::reference::referent;

/// A keyword that bounds a number or a length.
struct Rule {
    keyword: &'static str,
    /// Whether a value is allowed, given how it compares with the bound.
    allows: fn(Ordering) -> bool,
    /// The words between "expected" and the bound in the error message.
    wording: &'static str,
}

impl Rule {
    const fn new(
        keyword: &'static str,
        allows: fn(Ordering) -> bool,
        wording: &'static str,
    ) -> Self {
        Self {
            keyword,
            allows,
            wording,
        }
    }
}

const NUMBER_RULES: &[Rule] = &[
    Rule::new("minimum", Ordering::is_ge, "at least"),
    Rule::new("maximum", Ordering::is_le, "at most"),
    Rule::new("exclusiveMinimum", Ordering::is_gt, "more than"),
    Rule::new("exclusiveMaximum", Ordering::is_lt, "less than"),
];

const STRING_RULES: &[Rule] = &[
    Rule::new("minLength", Ordering::is_ge, "a length of at least"),
    Rule::new("maxLength", Ordering::is_le, "a length of at most"),
];

const ARRAY_RULES: &[Rule] = &[
    Rule::new("minItems", Ordering::is_ge, "a length of at least"),
    Rule::new("maxItems", Ordering::is_le, "a length of at most"),
];

/// Whether `schema` has a bound anywhere. Most schemas have none, and can skip [`check_bounds`].
pub(crate) fn has_bounds(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => keywords
            .iter()
            .any(|(keyword, value)| is_bound(keyword) || has_bounds(value)),
        Value::Array(items) => items.iter().any(has_bounds),
        _ => false,
    }
}

fn is_bound(keyword: &str) -> bool {
    let mut rules = NUMBER_RULES.iter().chain(STRING_RULES).chain(ARRAY_RULES);
    rules.any(|rule| rule.keyword == keyword)
}

/// A value that is outside its bounds.
pub(crate) struct OutOfBounds {
    /// The path from the root to the value, such as `.items[2]`.
    pub(crate) path: String,
    /// What was expected and what was found.
    pub(crate) cause: String,
}

impl OutOfBounds {
    /// Prepends one step to the path.
    fn within(mut self, step: &str) -> Self {
        self.path.insert_str(0, step);
        self
    }
}

/// Checks `value` against the bounds of a schema that this crate generated.
pub(crate) fn check_bounds(root: &Value, value: &Value) -> Result<(), OutOfBounds> {
    check(root, root, value)
}

fn check(root: &Value, schema: &Value, value: &Value) -> Result<(), OutOfBounds> {
    check_own_bounds(schema, value)?;
    if let Some(target) = reference_target(root, schema) {
        check(root, target, value)?;
    }
    if let Some(variant) = matching_variant(schema, value) {
        check(root, variant, value)?;
    }

    match value {
        Value::Object(members) => {
            for (name, member) in members {
                let declared = schema["properties"].get(name);
                if let Some(member_schema) = declared.or(schema.get("additionalProperties")) {
                    check(root, member_schema, member)
                        .map_err(|error| error.within(&format!(".{name}")))?;
                }
            }
        }
        Value::Array(items) if schema["items"].is_object() => {
            for (index, item) in items.iter().enumerate() {
                check(root, &schema["items"], item)
                    .map_err(|error| error.within(&format!("[{index}]")))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The target of the `$ref` of `schema`. A target that is itself a reference is not followed, since
/// references could form a cycle.
fn reference_target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    referent(root, schema).filter(|target| target.get("$ref").is_none())
}

/// The variant of an enum that `value` is, if exactly one could match.
fn matching_variant<'a>(schema: &'a Value, value: &Value) -> Option<&'a Value> {
    let variants = schema["oneOf"].as_array().or(schema["anyOf"].as_array())?;
    let mut candidates = variants
        .iter()
        .filter(|variant| could_match(variant, value));
    let first = candidates.next()?;
    candidates.next().is_none().then_some(first)
}

/// Whether `value` has the required members and the tag of this variant of an enum.
fn could_match(variant: &Value, value: &Value) -> bool {
    if (variant["type"] == "object") != value.is_object() {
        return false;
    }

    let has_member = |name: &str| {
        let tags = variant["properties"][name]["enum"].as_array();
        value
            .get(name)
            .is_some_and(|member| tags.is_none_or(|tags| tags.contains(member)))
    };
    items_of(&variant["required"])
        .iter()
        .filter_map(Value::as_str)
        .all(has_member)
}

/// Checks the bounds on `value` itself, and not those on its members or items.
fn check_own_bounds(schema: &Value, value: &Value) -> Result<(), OutOfBounds> {
    let (rules, actual) = match value {
        Value::Number(number) => (NUMBER_RULES, number.clone()),
        Value::String(text) => (STRING_RULES, text.chars().count().into()),
        Value::Array(items) => (ARRAY_RULES, items.len().into()),
        _ => return Ok(()),
    };

    for rule in rules {
        if let Some(bound) = schema[rule.keyword].as_number()
            && let Some(ordering) = compare(&actual, bound)
            && !(rule.allows)(ordering)
        {
            return Err(OutOfBounds {
                path: String::new(),
                cause: format!("expected {} {bound}, got {actual}", rule.wording),
            });
        }
    }
    Ok(())
}

/// Compares two integers exactly, since large ones lose precision as floats.
fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
