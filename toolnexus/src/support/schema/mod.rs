//! JSON Schemas that every client and model provider accepts, and checks of values against them.

mod bounds;
mod coerce;
mod inline;
mod portable;
mod providers;
#[cfg(feature = "client")]
mod strict;

pub(crate) use bounds::{check_bounds, has_bounds};
pub(crate) use coerce::coerce;
#[cfg(feature = "openapi")]
pub(crate) use inline::inline;
pub(crate) use portable::{Nulls, portable};
pub use providers::Dialect;
pub(crate) use providers::{Adapted, adapt, alias};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};
#[cfg(feature = "client")]
pub(crate) use strict::{strict, strict_for_anthropic};

/// The portable schema of what `T` accepts.
pub(crate) fn input_of<T: JsonSchema + ?Sized>() -> Value {
    root_of::<T>(
        SchemaSettings::draft2020_12()
            .for_deserialize()
            .into_generator(),
        Nulls::Drop,
    )
}

/// The schema of what `T` accepts with nothing left out, to check a value by where `T` is not at
/// hand.
pub(crate) fn exact_of<T: JsonSchema + ?Sized>() -> Value {
    // schemars states the range of the wider integers only as a format.
    let state_range = |schema: &mut schemars::Schema| {
        let (least, most): (Value, Value) = match schema.get("format").and_then(Value::as_str) {
            Some("int32") => (i32::MIN.into(), i32::MAX.into()),
            Some("uint32") => (0.into(), u32::MAX.into()),
            Some("int64" | "int") => (i64::MIN.into(), i64::MAX.into()),
            Some("uint64" | "uint") => (0.into(), u64::MAX.into()),
            _ => return,
        };
        let keywords = schema.ensure_object();
        keywords.entry("minimum").or_insert(least);
        keywords.entry("maximum").or_insert(most);
    };
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    let settings = settings.with_transform(schemars::transform::RecursiveTransform(state_range));
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// The portable schema of what `T` produces.
pub(crate) fn output_of<T: JsonSchema + ?Sized>() -> Value {
    root_of::<T>(
        SchemaSettings::draft2020_12()
            .for_serialize()
            .into_generator(),
        Nulls::Keep,
    )
}

fn root_of<T: JsonSchema + ?Sized>(mut generator: SchemaGenerator, nulls: Nulls) -> Value {
    let schema = generator.subschema_for::<T>().to_value();
    finish(schema, generator, nulls)
}

/// Joins a schema with the definitions its generator collected, and makes the whole portable.
pub(crate) fn finish(mut schema: Value, mut generator: SchemaGenerator, nulls: Nulls) -> Value {
    if let Value::Object(root) = &mut schema {
        root.insert("$defs".into(), generator.take_definitions(true).into());
    }
    portable(&schema, nulls)
}

/// The schemas directly inside `schema`. Values under `default`, `enum` and the like are data, and
/// so are the names under `properties`: a property called `title` is not the keyword.
fn children(schema: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    schema
        .iter_mut()
        .flat_map(|(keyword, value)| -> Vec<&mut Value> {
            match (keyword.as_str(), value) {
                ("properties" | "patternProperties" | "$defs", Value::Object(named)) => {
                    named.values_mut().collect()
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => {
                    list.iter_mut().collect()
                }
                ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => Vec::new(),
                (
                    "items"
                    | "additionalProperties"
                    | "unevaluatedProperties"
                    | "propertyNames"
                    | "contains"
                    | "not"
                    | "if"
                    | "then"
                    | "else",
                    value,
                ) => vec![value],
                _ => Vec::new(),
            }
        })
}

/// Adds the keywords of `inner` to `outer`. Properties and requirements add up; otherwise `outer`
/// wins.
fn merge(outer: &mut Map<String, Value>, inner: Map<String, Value>) {
    for (keyword, value) in inner {
        match (keyword.as_str(), outer.get_mut(&keyword), value) {
            (_, None, value) => drop(outer.insert(keyword, value)),
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                for (name, schema) in theirs {
                    ours.entry(name).or_insert(schema);
                }
            }
            ("required", Some(Value::Array(ours)), Value::Array(theirs)) => {
                extend_unique(ours, theirs)
            }
            _ => {}
        }
    }
}

fn extend_unique(list: &mut Vec<Value>, more: impl IntoIterator<Item = Value>) {
    let mut seen: std::collections::HashSet<Value> = list.iter().cloned().collect();
    list.extend(more.into_iter().filter(|value| seen.insert(value.clone())));
}
