//! Converts a document's schemas to JSON Schema 2020-12, within a size budget for each operation.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::references::look_up;
use crate::support::names::sanitize;

/// The total cost of the schemas that one operation may use. Each subschema costs 1, and long
/// values cost more. Once the budget is spent, the remaining subschemas accept any value.
///
/// In some APIs every schema refers to all the others, so an import without a budget would be
/// quadratic.
const BUDGET: usize = 2_000;
const STRING_BYTES_PER_COST: usize = 256;
const ITEMS_PER_COST: usize = 8;

/// The keywords that are copied unchanged, if they are well formed.
const COPIED_KEYWORDS: [&str; 19] = [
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

/// Converts the schemas of one operation.
pub(super) struct Converter<'a> {
    root: &'a Value,
    /// The references seen so far, in order, each with its name under `$defs`.
    references: Vec<(&'a str, String)>,
    budget: usize,
}

impl<'a> Converter<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self {
            root,
            references: Vec::new(),
            budget: BUDGET,
        }
    }

    /// Converts one schema. Its references are only recorded, and [`Self::finish`] resolves them.
    pub(super) fn convert(&mut self, schema: &'a Value) -> Value {
        let Some(keywords) = schema.as_object() else {
            return json!({});
        };
        if !self.try_spend(1) {
            return json!({});
        }

        let mut converted = Map::new();
        for (keyword, value) in keywords {
            // The branches in real documents overlap, and those that the budget has cut all do. So
            // `oneOf` would reject valid values.
            let keyword = if keyword == "oneOf" { "anyOf" } else { keyword };
            if let Some(value) = self.convert_keyword(keyword, value) {
                converted.insert(keyword.to_owned(), value);
            }
        }

        if let Some(Value::Array(required)) = converted.get_mut("required") {
            clean_required(required, &schema["properties"]);
        }
        upgrade_exclusive_bounds(schema, &mut converted);
        if schema["nullable"] == true {
            converted = allow_null(schema, converted);
        }
        converted.into()
    }

    /// Converts the value of one keyword, or returns `None` if the keyword is dropped.
    fn convert_keyword(&mut self, keyword: &str, value: &'a Value) -> Option<Value> {
        match (keyword, value) {
            ("$ref", Value::String(reference)) => {
                Some(format!("#/$defs/{}", self.definition_name(reference)).into())
            }
            ("properties", Value::Object(properties)) => {
                let writable = properties
                    .iter()
                    .filter(|(_, property)| !is_read_only(property))
                    .map(|(name, property)| (name.clone(), self.convert(property)));
                Some(Value::Object(writable.collect()))
            }
            ("anyOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
                Some(schemas.iter().map(|schema| self.convert(schema)).collect())
            }
            ("additionalProperties", Value::Bool(_))
            | ("exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => Some(value.clone()),
            ("items" | "additionalProperties", _) => Some(self.convert(value)),
            _ => {
                let is_copied = COPIED_KEYWORDS.contains(&keyword)
                    && is_well_formed(keyword, value)
                    && self.try_spend(cost(value));
                is_copied.then(|| value.clone())
            }
        }
    }

    /// Takes `cost` from the budget. Returns false, and takes nothing, if too little is left.
    fn try_spend(&mut self, cost: usize) -> bool {
        if cost > self.budget {
            return false;
        }
        self.budget -= cost;
        true
    }

    /// Returns the name of a reference under `$defs`, and records the reference if it is new.
    fn definition_name(&mut self, reference: &'a str) -> String {
        let references = &mut self.references;
        if let Some((_, name)) = references.iter().find(|(known, _)| *known == reference) {
            return name.clone();
        }

        let mut name = sanitize(reference.rsplit('/').next().unwrap_or_default());
        if references.iter().any(|(_, taken)| *taken == name) {
            name = format!("{name}-{}", references.len());
        }
        references.push((reference, name.clone()));
        name
    }

    /// Inlines what `schema` refers to. Only recursive references remain.
    pub(super) fn finish(mut self, mut schema: Value) -> Result<Value, String> {
        // Converting a definition may record more references. They are handled in order, so the
        // budget goes to the nearest definitions first.
        let mut definitions = Map::new();
        while let Some((reference, name)) = self.references.get(definitions.len()).cloned() {
            let definition = self.convert(look_up(self.root, reference)?);
            definitions.insert(name, definition);
        }

        schema["$defs"] = definitions.into();
        Ok(crate::support::schema::inline(&schema))
    }
}

/// Whether a property appears only in responses, so that it is no argument.
fn is_read_only(property: &Value) -> bool {
    property["readOnly"] == true
}

/// Removes from `required` the duplicates, the read-only properties and anything that is no string.
fn clean_required(required: &mut Vec<Value>, properties: &Value) {
    let mut seen = HashSet::new();
    required.retain(|name| match name.as_str() {
        Some(name) => !is_read_only(&properties[name]) && seen.insert(name.to_owned()),
        None => false,
    });
}

/// Whether a copied keyword has a valid value. A validator would refuse the whole schema because of
/// one that does not.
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
        // The remaining keywords are counts, such as `minLength`.
        _ => value.is_u64(),
    }
}

/// What copying a keyword's value takes from the budget.
fn cost(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / STRING_BYTES_PER_COST,
        Value::Array(items) => items.len() / ITEMS_PER_COST,
        Value::Object(members) => members.len() / ITEMS_PER_COST,
        _ => 0,
    }
}

/// In OpenAPI 3.0, `exclusiveMinimum` is a boolean beside `minimum`. In JSON Schema 2020-12 it is
/// the bound itself. The same goes for the maximum.
fn upgrade_exclusive_bounds(original: &Value, schema: &mut Map<String, Value>) {
    for (inclusive, exclusive) in [
        ("minimum", "exclusiveMinimum"),
        ("maximum", "exclusiveMaximum"),
    ] {
        if original[exclusive] == true
            && let Some(bound) = schema.shift_remove(inclusive)
        {
            schema.insert(exclusive.into(), bound);
        }
    }
}

/// Makes a schema accept null, which OpenAPI 3.0 expresses with `nullable`.
fn allow_null(original: &Value, mut schema: Map<String, Value>) -> Map<String, Value> {
    // Adding to `type` is not enough if one of these would still reject null.
    let has_other_constraints = ["enum", "oneOf", "anyOf", "allOf"]
        .iter()
        .any(|keyword| original.get(keyword).is_some());
    if !has_other_constraints && let Some(schema_type @ Value::String(_)) = schema.get_mut("type") {
        *schema_type = json!([schema_type, "null"]);
        return schema;
    }

    let mut wrapper = Map::new();
    if let Some(description) = schema.shift_remove("description") {
        wrapper.insert("description".to_owned(), description);
    }
    wrapper.insert("anyOf".to_owned(), json!([schema, { "type": "null" }]));
    wrapper
}
