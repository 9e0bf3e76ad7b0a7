//! The keywords of a schema: which are kept, which hold further schemas, and how the older and the
//! mistaken ways to write them are put right.

use serde_json::{Map, Value, json};

use super::references::{flag, is_true, items, members};
use crate::sources::http::field::{is_nested, one_or_many};
use crate::sources::http::media_type::is_text;
use crate::sources::http::numbers::inexact_numbers;
use crate::support::json::plain_text;

/// The value with which a keyword is kept, or `None` if it is dropped. A validator would refuse the
/// whole schema because of one that is malformed. A `pattern` must also compile.
pub(super) fn kept_value(keyword: &str, value: &Value) -> Option<Value> {
    let is_well_formed = match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => return number(value),
        "multipleOf" => return number(value).filter(|factor| factor.as_f64() > Some(0.0)),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            return count(value);
        }
        "type" => {
            let names = one_or_many(value);
            let is_first = |(index, name)| !names[..index].contains(name);
            !names.is_empty() && names.iter().all(is_type) && names.iter().enumerate().all(is_first)
        }
        "description" | "format" | "pattern" | "contentEncoding" | "contentMediaType" => {
            value.is_string()
        }
        "enum" => !items(value).is_empty(),
        "deprecated" | "uniqueItems" => value.is_boolean(),
        "const" | "default" => true,
        _ => false,
    };
    is_well_formed.then(|| value.clone())
}

/// A number, which people also write in quotes. One that parsing would round is `None`.
fn number(value: &Value) -> Option<Value> {
    let number = match value.as_str() {
        Some(text) if inexact_numbers(text).next().is_none() => text.parse().ok()?,
        _ => value.clone(),
    };
    Value::is_number(&number).then_some(number)
}

/// A whole number that is not negative, which generators also write as `20.0`.
fn count(value: &Value) -> Option<Value> {
    let number = number(value)?;
    let double = number.as_f64()?;
    let whole = (double >= 0.0 && double.fract() == 0.0).then_some(double as u64);
    number.as_u64().or(whole).map(Value::from)
}

fn is_type(name: &Value) -> bool {
    matches!(
        name.as_str(),
        Some("string" | "number" | "integer" | "boolean" | "array" | "object" | "null")
    )
}

/// Makes `schema`, which has been copied from `original`, mean in JSON Schema 2020-12 what its
/// author has meant.
pub(super) fn modernize(original: &Value, mut schema: Map<String, Value>) -> Map<String, Value> {
    upgrade_exclusive_bounds(original, &mut schema);
    fit_enum_to_type(&mut schema);
    // Kubernetes declares these as strings.
    if original["format"] == "int-or-string" || is_true(&original["x-kubernetes-int-or-string"]) {
        schema.insert("type".into(), json!(["string", "integer"]));
    }
    if is_true(&original["nullable"]) || is_true(&original["x-nullable"]) {
        return allow_null(schema);
    }
    schema
}

/// Before OpenAPI 3.1, `exclusiveMinimum` is a boolean beside `minimum`. In JSON Schema 2020-12 it
/// is the bound itself. The same goes for the maximum.
fn upgrade_exclusive_bounds(original: &Value, schema: &mut Map<String, Value>) {
    for (inclusive, exclusive) in [
        ("minimum", "exclusiveMinimum"),
        ("maximum", "exclusiveMaximum"),
    ] {
        if is_true(&original[exclusive])
            && let Some(bound) = schema.shift_remove(inclusive)
        {
            schema.insert(exclusive.into(), bound);
        }
    }
}

/// Mends an `enum` whose values lack the schema's `type`, and so could never be given: `[1, 2]` for
/// a string, `["true"]` for a boolean, or the values of an array's items.
fn fit_enum_to_type(schema: &mut Map<String, Value>) {
    let type_name = schema.get("type").and_then(Value::as_str);
    let type_name = type_name.unwrap_or_default().to_owned();
    let Some(Value::Array(values)) = schema.get_mut("enum") else {
        return;
    };

    if type_name == "array" && !values.iter().any(Value::is_array) {
        let values = schema.shift_remove("enum").unwrap_or_default();
        if let Value::Object(items) = schema.entry("items").or_insert(json!({})) {
            items.entry("enum").or_insert(values);
            fit_enum_to_type(items);
        }
        return;
    }
    for value in values
        .iter_mut()
        .filter(|value| !value.is_null() && !is_nested(value))
    {
        match (type_name.as_str(), value.as_str()) {
            ("string", None) => *value = plain_text(value).into(),
            ("integer" | "number", Some(_)) => *value = number(value).unwrap_or(value.take()),
            ("boolean", Some(_)) => *value = flag(value).map_or(value.take(), Value::from),
            _ => {}
        }
    }
}

/// Makes a schema accept null, which OpenAPI 3.0 expresses with `nullable`.
fn allow_null(mut schema: Map<String, Value>) -> Map<String, Value> {
    // Adding to `type` is not enough if one of these would still reject null.
    let has_other_constraints = ["enum", "const", "anyOf", "allOf", "$ref"]
        .iter()
        .any(|keyword| schema.contains_key(*keyword));
    if !has_other_constraints {
        match schema.get_mut("type") {
            Some(name @ Value::String(_)) if name != "null" => *name = json!([name, "null"]),
            Some(Value::Array(names)) if !names.contains(&"null".into()) => {
                names.push("null".into());
            }
            _ => {}
        }
        return schema;
    }

    let mut wrapper = Map::new();
    if let Some(description) = schema.shift_remove("description") {
        wrapper.insert("description".to_owned(), description);
    }
    wrapper.insert("anyOf".to_owned(), json!([schema, { "type": "null" }]));
    wrapper
}

/// Whether a schema stands for raw bytes, in the words of any version.
pub(super) fn is_binary(schema: &Value) -> bool {
    let types = schema.get("type").map(one_or_many);
    let may_be_string = types.is_none_or(|types| types.contains(&"string".into()));
    let has_binary_content = schema["contentMediaType"]
        .as_str()
        .is_some_and(|media_type| !is_text(media_type));
    schema["type"] == "file"
        || (may_be_string && schema["format"] == "binary")
        || (may_be_string && has_binary_content && !is_encoded(schema))
}

/// Whether a schema stands for bytes that the API itself takes as base64 text.
pub(super) fn is_encoded(schema: &Value) -> bool {
    let encoding = schema["contentEncoding"].as_str();
    matches!(schema["format"].as_str(), Some("byte" | "base64"))
        || encoding.is_some_and(|encoding| encoding != "binary")
}

/// The schema of an argument that becomes a file in a multipart body, in place of `original`.
pub(super) fn file_schema(original: &Value) -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let mut schema = json!({
        "anyOf": [
            text("The bytes of the file, in base64."),
            {
                "type": "object",
                "properties": {
                    "filename": { "type": "string" },
                    "contentType": { "type": "string" },
                    "base64": text("The bytes of the file. Give either this or `text`."),
                    "text": text("The content of a text file."),
                },
                "required": ["filename"],
                "additionalProperties": false,
            },
        ],
    });
    if let Some(description) = original["description"].as_str() {
        schema["description"] = description.into();
    }
    schema
}

/// The keywords of a converted schema that hold further schemas.
pub(super) const APPLICATORS: [&str; 8] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "anyOf",
    "allOf",
];

/// The schemas in the value of one of the [`APPLICATORS`], each with its key or index there.
pub(super) fn subschemas<'v>(keyword: &str, value: &'v Value) -> Vec<(Option<String>, &'v Value)> {
    match (keyword, value) {
        ("properties" | "patternProperties", _) => members(value)
            .map(|(name, schema)| (Some(name.clone()), schema))
            .collect(),
        (_, Value::Object(_)) => vec![(None, value)],
        _ => (0usize..)
            .zip(items(value))
            .map(|(index, schema)| (Some(index.to_string()), schema))
            .collect(),
    }
}
