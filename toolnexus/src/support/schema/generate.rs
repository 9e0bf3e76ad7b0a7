//! Generates the schema of a Rust type.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::portable::{Nulls, portable};
use super::visit;

/// The portable schema of the JSON that `T` is deserialized from.
pub(crate) fn input_of<T: JsonSchema + ?Sized>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_deserialize();
    portable_of::<T>(settings, Nulls::Drop)
}

/// The portable schema of the JSON that `T` is serialized to.
pub(crate) fn output_of<T: JsonSchema + ?Sized>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    portable_of::<T>(settings, Nulls::Keep)
}

/// The full schema of the JSON that `T` is deserialized from, with nothing simplified. It is for
/// validating a value in code that does not have the type `T`.
pub(crate) fn exact_of<T: JsonSchema + ?Sized>() -> Value {
    SchemaSettings::draft2020_12()
        .for_deserialize()
        .with_transform(RecursiveTransform(add_integer_range))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Adds `minimum` and `maximum` to the wider integers, whose range schemars states only as a
/// `format`.
fn add_integer_range(schema: &mut Schema) {
    if let Some(keywords) = schema.as_object_mut() {
        add_range(keywords);
    }
}

fn add_range(keywords: &mut Map<String, Value>) {
    let format = keywords.get("format").and_then(Value::as_str);
    let (minimum, maximum): (Value, Value) = match format {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint32") => (0.into(), u32::MAX.into()),
        Some("int64" | "int") => (i64::MIN.into(), i64::MAX.into()),
        Some("uint64" | "uint") => (0.into(), u64::MAX.into()),
        _ => return,
    };
    keywords.entry("minimum").or_insert(minimum);
    keywords.entry("maximum").or_insert(maximum);
}

fn portable_of<T: JsonSchema + ?Sized>(settings: SchemaSettings, nulls: Nulls) -> Value {
    let mut generator = settings.into_generator();
    let schema = generator.subschema_for::<T>().to_value();
    finish(schema, generator, nulls)
}

/// Adds the definitions that `generator` has collected to `schema`, and makes the result portable.
pub(crate) fn finish(mut schema: Value, mut generator: SchemaGenerator, nulls: Nulls) -> Value {
    if let Value::Object(root) = &mut schema {
        let apply_transforms = true;
        let definitions = generator.take_definitions(apply_transforms);
        root.insert("$defs".into(), definitions.into());
    }
    portable(&schema, nulls)
}

/// Does what [`finish`] does, but also states the range of each 32-bit integer, in which alone it
/// differs from a wider one. Returns `None` if there is no such integer.
pub(crate) fn finish_with_ranges(schema: &Value, generator: &SchemaGenerator) -> Option<Value> {
    let mut schema = schema.clone();
    schema["$defs"] = generator.definitions().clone().into();

    let mut has_any = false;
    visit(&mut schema, &mut |keywords| {
        let format = keywords.get("format").and_then(Value::as_str);
        if matches!(format, Some("int32" | "uint32")) {
            has_any = true;
            add_range(keywords);
        }
        true
    });
    has_any.then(|| portable(&schema, Nulls::Drop))
}
