//! Completes the input schema of a tool, within the bytes that `schemaBytes` allows.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::keywords::{APPLICATORS, subschemas};
use super::outline::{InputSchema, outline};
use super::schemas::{Converter, DEFINITIONS, length_of};
use crate::support::schema::inline;

/// Inlines what `schema` refers to, so that only recursive references remain. If the result would
/// have more than `budget` bytes, it returns an outline instead.
pub(super) fn complete(
    converter: &mut Converter<'_>,
    schema: Value,
    budget: usize,
) -> Result<InputSchema, String> {
    if let Some(definitions) = definitions_within(converter, &schema, budget)? {
        let mut whole = schema.clone();
        whole["$defs"] = definitions.into();
        let whole = inline(&whole);
        if length_of(&whole) <= budget {
            return Ok(InputSchema {
                schema: whole,
                omissions: None,
            });
        }
    }
    outline(converter, schema, budget)
}

/// Returns the definitions that `schema` needs, or `None` as soon as they are over `budget`.
///
/// In some APIs every schema refers to all the others, so an import that always gathered them all
/// would be quadratic.
fn definitions_within(
    converter: &mut Converter<'_>,
    schema: &Value,
    budget: usize,
) -> Result<Option<Map<String, Value>>, String> {
    let mut length = length_of(schema);
    let mut pending = Vec::new();
    add_references(schema, &mut pending);

    let mut definitions = Vec::new();
    let mut seen = HashSet::new();
    while length <= budget {
        let Some(name) = pending.pop() else {
            let copy = |(name, schema): (String, Rc<Value>)| (name, Value::clone(&schema));
            return Ok(Some(definitions.into_iter().map(copy).collect()));
        };
        if seen.insert(name.clone()) {
            let definition = converter.definition(&name)?;
            length += definition.length;
            add_references(&definition.schema, &mut pending);
            definitions.push((name, definition.schema));
        }
    }
    Ok(None)
}

fn add_references(schema: &Value, names: &mut Vec<String>) {
    let reference = schema["$ref"].as_str();
    let name = reference.and_then(|reference| reference.strip_prefix(DEFINITIONS));
    names.extend(name.map(str::to_owned));
    for keyword in APPLICATORS {
        for (_, subschema) in subschemas(keyword, &schema[keyword]) {
            add_references(subschema, names);
        }
    }
}
