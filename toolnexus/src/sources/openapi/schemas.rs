//! A document's schemas as JSON Schema 2020-12, for one operation and within a budget.

use serde_json::{Map, Value, json};

use super::references::target;
use crate::support::names::sanitize;

/// What the schemas that one operation refers to may weigh. In some APIs each refers to all the
/// others, which would make an import quadratic. Past it, any value fits.
const BUDGET: usize = 2_000;

/// The keywords that are kept as they are.
const PLAIN: [&str; 19] = [
    "type",
    "description",
    "enum",
    "const",
    "default",
    "format",
    "deprecated",
    "required",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];

pub(super) struct Converter<'a> {
    root: &'a Value,
    /// The references met so far, each with its name under `$defs`.
    referred: Vec<(&'a str, String)>,
    budget: usize,
}

impl<'a> Converter<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self {
            root,
            referred: Vec::new(),
            budget: BUDGET,
        }
    }

    pub(super) fn convert(&mut self, schema: &'a Value) -> Value {
        let Some(keywords) = schema.as_object().filter(|_| self.spend(1)) else {
            return json!({});
        };
        let mut converted = Map::new();
        for (keyword, value) in keywords {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    ("$ref", format!("#/$defs/{}", self.name(reference)).into())
                }
                ("properties", Value::Object(named)) => {
                    let sent = named
                        .iter()
                        .filter(|(_, property)| property["readOnly"] != true);
                    (
                        "properties",
                        Value::Object(
                            sent.map(|(name, property)| (name.clone(), self.convert(property)))
                                .collect(),
                        ),
                    )
                }
                // The branches of real documents overlap, and those that the budget has cut all do.
                ("oneOf" | "anyOf", Value::Array(branches)) => (
                    "anyOf",
                    branches.iter().map(|branch| self.convert(branch)).collect(),
                ),
                (list @ ("allOf" | "prefixItems"), Value::Array(items)) => {
                    (list, items.iter().map(|item| self.convert(item)).collect())
                }
                ("additionalProperties", Value::Bool(_)) => ("additionalProperties", value.clone()),
                (inner @ ("items" | "additionalProperties"), _) => (inner, self.convert(value)),
                (bound @ ("exclusiveMinimum" | "exclusiveMaximum"), Value::Number(_)) => {
                    (bound, value.clone())
                }
                (plain, _)
                    if PLAIN.contains(&plain)
                        && is_well_formed(plain, value)
                        && self.spend(weight(value)) =>
                {
                    (plain, value.clone())
                }
                _ => continue,
            };
            converted.insert(keyword.to_owned(), value);
        }
        if let Some(Value::Array(required)) = converted.get_mut("required") {
            let mut seen = std::collections::HashSet::new();
            required.retain(|name| {
                name.as_str().is_some_and(|name| {
                    schema["properties"][name]["readOnly"] != true && seen.insert(name.to_owned())
                })
            });
        }
        upgrade(schema, converted)
    }

    fn spend(&mut self, weight: usize) -> bool {
        self.budget
            .checked_sub(weight)
            .map(|rest| self.budget = rest)
            .is_some()
    }

    fn name(&mut self, reference: &'a str) -> &str {
        let position = self
            .referred
            .iter()
            .position(|(known, _)| *known == reference)
            .unwrap_or_else(|| {
                let name = sanitize(reference.rsplit('/').next().unwrap_or_default());
                let is_taken = self.referred.iter().any(|(_, known)| *known == name);
                self.referred.push((
                    reference,
                    if is_taken {
                        format!("{name}-{}", self.referred.len())
                    } else {
                        name
                    },
                ));
                self.referred.len() - 1
            });
        &self.referred[position].1
    }

    /// `schema` with what it refers to, nearest first. References stay only for recursion.
    pub(super) fn finish(mut self, mut schema: Value) -> Result<Value, String> {
        let mut definitions = Map::new();
        while let Some((reference, name)) = self.referred.get(definitions.len()).cloned() {
            let definition = self.convert(target(self.root, reference)?);
            definitions.insert(name, definition);
        }
        schema["$defs"] = definitions.into();
        Ok(crate::support::schema::inline(&schema))
    }
}

/// A validator refuses a whole schema for one keyword of the wrong type.
fn is_well_formed(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| {
        matches!(
            name.as_str(),
            Some("string" | "number" | "integer" | "boolean" | "array" | "object" | "null")
        )
    };
    match keyword {
        "type" => {
            is_type(value)
                || value
                    .as_array()
                    .is_some_and(|names| names.iter().all(is_type))
        }
        "description" | "format" => value.is_string(),
        "pattern" => {
            value.is_string() && jsonschema::validator_for(&json!({ "pattern": value })).is_ok()
        }
        "enum" | "required" => value.is_array(),
        "deprecated" | "uniqueItems" => value.is_boolean(),
        "minimum" | "maximum" | "multipleOf" => value.is_number(),
        "const" | "default" => true,
        _ => value.is_u64(),
    }
}

fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / 256,
        Value::Array(items) => items.len() / 8,
        Value::Object(members) => members.len() / 8,
        _ => 0,
    }
}

/// Says in today's keywords what 3.0 says in its own.
fn upgrade(original: &Value, mut schema: Map<String, Value>) -> Value {
    for (bound, exclusive) in [
        ("minimum", "exclusiveMinimum"),
        ("maximum", "exclusiveMaximum"),
    ] {
        if original[exclusive] == true {
            schema
                .shift_remove(bound)
                .map(|limit| schema.insert(exclusive.into(), limit));
        }
    }
    if original["nullable"] != true {
        return schema.into();
    }
    match schema.get_mut("type") {
        Some(kind @ Value::String(_)) if !has_choices(original) => *kind = json!([kind, "null"]),
        _ => {
            let description = schema
                .shift_remove("description")
                .map(|text| ("description".to_owned(), text));
            schema = description
                .into_iter()
                .chain([("anyOf".to_owned(), json!([schema, { "type": "null" }]))])
                .collect();
        }
    }
    schema.into()
}

fn has_choices(schema: &Value) -> bool {
    ["enum", "oneOf", "anyOf", "allOf"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some())
}
