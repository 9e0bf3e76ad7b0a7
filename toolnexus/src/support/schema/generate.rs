//! Generates the schema of a Rust type.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::portable::{Nulls, portable};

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
