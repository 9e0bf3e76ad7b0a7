//! Bounds the work of validating against a schema that someone else has written.
//!
//! A validator has no limits of its own. A chain of references overflows its stack, and a few
//! hundred bytes of recursive alternatives take exponential time. So the work is counted first, as
//! if no alternative were ever skipped, and the count stops at its limit.

use serde_json::Value;

use super::reference::{local_pointer, resolve};
use super::visit::{DATA, visit};

/// The most subschemas of a schema, which bounds how deep its compilation can go.
const MAX_SUBSCHEMAS: usize = 1000;
/// The most references in a schema, since each may start a further level of that.
const MAX_REFERENCES: usize = 200;
const MAX_DEPTH: usize = 128;
/// One step is about one comparison.
const MAX_STEPS: usize = 2_000_000;
const BYTES_PER_STEP: usize = 16;

/// The keywords whose work cannot be told from one subschema alone.
const UNCOUNTABLE: [&str; 4] = [
    "$dynamicRef",
    "$recursiveRef",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Whether a schema is small enough to compile, and has only what [`cost_of`] can count.
pub(crate) fn is_countable(schema: &Value) -> bool {
    let mut subschemas = 0;
    let mut references = 0;
    let mut is_countable = true;
    visit(&mut schema.clone(), &mut |keywords| {
        // Below an id, a reference starts from there and not from the root.
        let is_id = |name| keywords.get(name).is_some_and(Value::is_string);
        let has_inner_id = subschemas > 0 && (is_id("$id") || is_id("id"));
        subschemas += 1;
        if let Some(reference) = keywords.get("$ref") {
            references += 1;
            // What `visit` takes for data would otherwise escape this count.
            is_countable &= reference.as_str().is_some_and(leads_to_a_subschema);
        }
        is_countable &= !has_inner_id
            && subschemas <= MAX_SUBSCHEMAS
            && references <= MAX_REFERENCES
            && !UNCOUNTABLE.iter().any(|name| keywords.contains_key(*name));
        is_countable
    });
    is_countable
}

fn leads_to_a_subschema(reference: &str) -> bool {
    local_pointer(reference).is_some_and(|pointer| {
        let mut segments = pointer.split('/');
        segments.next() == Some("") && !segments.any(|segment| DATA.contains(&segment))
    })
}

/// What it takes at most to validate one value.
pub(crate) struct Cost {
    steps: usize,
    /// How many alternatives are tried. An error about one holds a copy of the value.
    pub(crate) alternatives: usize,
}

/// Returns the cost of validating `value` against a [countable](is_countable) schema, or `None` if
/// that is too high.
pub(crate) fn cost_of(root: &Value, value: &Value) -> Option<Cost> {
    let mut cost = Cost {
        steps: 0,
        alternatives: 0,
    };
    cost.add(root, root, value, 0)?;
    Some(cost)
}

impl Cost {
    fn add(&mut self, root: &Value, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        self.spend(1).filter(|()| depth <= MAX_DEPTH)?;
        let members = || value.as_object().into_iter().flatten();
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            self.spend(1 + width(argument) + width(value))?;
            if let ("anyOf" | "oneOf", Value::Array(alternatives)) = (keyword.as_str(), argument) {
                self.alternatives += alternatives.len();
            }

            let mut apply = |schema, value| self.add(root, schema, value, depth + 1);
            match keyword.as_str() {
                "$ref" => apply(resolve(root, argument.as_str()?)?, value)?,
                "not" | "if" | "then" | "else" | "contentSchema" => apply(argument, value)?,
                "allOf" | "anyOf" | "oneOf" | "dependencies" | "dependentSchemas" => {
                    children(argument).try_for_each(|schema| apply(schema, value))?;
                }
                "properties" => members()
                    .filter_map(|(name, member)| Some((argument.get(name)?, member)))
                    .try_for_each(|(schema, member)| apply(schema, member))?,
                "patternProperties" => children(argument).try_for_each(|schema| {
                    members().try_for_each(|(_, member)| apply(schema, member))
                })?,
                "items" | "prefixItems" if argument.is_array() => children(argument)
                    .zip(children(value))
                    .try_for_each(|(schema, item)| apply(schema, item))?,
                "items"
                | "additionalItems"
                | "contains"
                | "additionalProperties"
                | "propertyNames" => {
                    children(value).try_for_each(|child| apply(argument, child))?
                }
                _ => {}
            }
        }
        Some(())
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.saturating_add(steps);
        (self.steps <= MAX_STEPS).then_some(())
    }
}

/// The items of an array, or the values of an object.
fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(value.as_object().into_iter().flat_map(|all| all.values()))
}

/// The steps that it takes to go through a value, without going into its parts.
fn width(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.len(),
        Value::Object(members) => members.len(),
        _ => 0,
    }
}
