//! Visits every subschema of a schema that someone else has written.
//!
//! Such a schema may be of any draft, and may keep subschemas under keywords of its own. So every
//! object counts as a subschema, unless it is known to be data or a map of names.

use serde_json::{Map, Value};

/// The keywords whose values are instances, and not schemas.
pub(super) const DATA: [&str; 5] = ["const", "default", "enum", "example", "examples"];

/// The keywords whose values map names to schemas. A name there is no keyword.
const NAME_MAPS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// Calls `visitor` on `schema`, and on the subschemas of each schema for which it returns true.
pub(crate) fn visit(schema: &mut Value, visitor: &mut impl FnMut(&mut Map<String, Value>) -> bool) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| visit(schema, visitor)),
        Value::Object(keywords) => {
            if !visitor(keywords) {
                return;
            }
            for (keyword, value) in keywords {
                match value {
                    _ if DATA.contains(&keyword.as_str()) => {}
                    Value::Object(named) if NAME_MAPS.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(|schema| visit(schema, visitor));
                    }
                    value => visit(value, visitor),
                }
            }
        }
        _ => {}
    }
}
