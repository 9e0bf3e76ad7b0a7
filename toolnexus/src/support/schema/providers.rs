//! Adapts the name and the input schema of any tool to what one model provider accepts.

use serde_json::{Map, Value, json};

use super::keywords::{children, extend_unique, is_list_of_strings, merge, required_names};
use super::portable::{Nulls, portable};
use crate::support::ids::fingerprint;
use crate::support::names::{is_name_char, sanitize};

/// The shape in which a provider wants tools declared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI chat completions: `{type: "function", function: {name, description, parameters}}`.
    OpenAi,
    /// OpenAI Responses: `{type: "function", name, description, parameters}`.
    Responses,
    /// Anthropic messages: `{name, description, input_schema}`.
    Anthropic,
    /// Gemini function declarations: `{name, description, parameters}`.
    Gemini,
}

/// The longest name of a tool or a property that every provider accepts.
const MAX_NAME_LENGTH: usize = 64;
/// How many bytes of a name's hash its alias ends with.
const ALIAS_HASH_BYTES: usize = 4;

/// The keywords of Gemini's OpenAPI subset. It refuses a request with any other.
const GEMINI_KEYWORDS: [&str; 16] = [
    "type",
    "description",
    "enum",
    "properties",
    "required",
    "items",
    "anyOf",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
    "default",
    "format",
];

/// Returns `name` if every provider accepts it, or else a stable alias that ends in its hash.
pub(crate) fn alias(name: &str) -> String {
    let has_valid_start =
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if has_valid_start && name.len() <= MAX_NAME_LENGTH && name.chars().all(is_name_char) {
        return name.to_owned();
    }

    let hash = fingerprint(&[name.as_bytes()], ALIAS_HASH_BYTES);
    let mut stem = sanitize(name);
    if !has_valid_start {
        stem.insert(0, '_');
    }
    stem.truncate(MAX_NAME_LENGTH - "_".len() - hash.len());
    format!("{stem}_{hash}")
}

/// An input schema that has been adapted to a provider.
pub(crate) struct Adapted {
    pub(crate) schema: Value,
    /// The alias and the real key of each property that had to be renamed.
    pub(crate) renamed: Vec<(String, String)>,
}

/// Adapts the input schema of a tool to what the provider of `dialect` accepts.
pub(crate) fn adapt(schema: &Value, dialect: Dialect) -> Adapted {
    let Value::Object(mut root) = portable(schema, Nulls::Drop) else {
        unreachable!("portable schemas are objects")
    };
    flatten_root(&mut root);
    let renamed = rename_unsupported_keys(&mut root);

    let mut schema = Value::Object(root);
    if dialect == Dialect::Gemini {
        restrict_for_gemini(&mut schema);
    }
    Adapted { schema, renamed }
}

/// Makes the root one plain object, since providers accept no combinator there.
fn flatten_root(root: &mut Map<String, Value>) {
    for combinator in ["allOf", "anyOf", "oneOf"] {
        if let Some(Value::Array(branches)) = root.shift_remove(combinator) {
            merge(root, join_branches(combinator, branches));
        }
    }

    for keyword in ["not", "enum", "if", "then", "else", "$ref"] {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".into(), json!({}));
    }
}

/// Joins the branches of a combinator into one `properties` and one `required`.
///
/// For `allOf`, what any branch requires stays required. For alternatives, only what all of them
/// require does.
fn join_branches(combinator: &str, branches: Vec<Value>) -> Map<String, Value> {
    let mut properties = Map::new();
    let mut required: Option<Vec<Value>> = None;
    for branch in branches {
        let Value::Object(mut branch) = branch else {
            continue;
        };
        flatten_root(&mut branch);

        let branch_required = required_names(&branch);
        match &mut required {
            None => required = Some(branch_required),
            Some(names) if combinator == "allOf" => extend_unique(names, branch_required),
            Some(names) => names.retain(|name| branch_required.contains(name)),
        }
        if let Some(Value::Object(branch_properties)) = branch.shift_remove("properties") {
            for (name, schema) in branch_properties {
                add_property(&mut properties, name, schema);
            }
        }
    }

    Map::from_iter([
        ("properties".into(), properties.into()),
        ("required".into(), required.unwrap_or_default().into()),
    ])
}

/// Adds a property. If it is already there with another schema, it is widened to accept both.
fn add_property(properties: &mut Map<String, Value>, name: String, schema: Value) {
    let Some(existing) = properties
        .get_mut(&name)
        .filter(|existing| **existing != schema)
    else {
        properties.insert(name, schema);
        return;
    };

    if let Some(Value::Array(values)) = existing.get_mut("enum")
        && let Value::Array(new_values) = &schema["enum"]
    {
        extend_unique(values, new_values.iter().cloned());
    } else if let Some(Value::Array(alternatives)) = existing.get_mut("anyOf") {
        alternatives.push(schema);
    } else {
        *existing = json!({ "anyOf": [existing.take(), schema] });
    }
}

/// Gives an alias to each top-level property whose key a provider would refuse. Returns each alias
/// with its real key.
fn rename_unsupported_keys(root: &mut Map<String, Value>) -> Vec<(String, String)> {
    let mut renamed = Vec::new();
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        for (key, schema) in std::mem::take(properties) {
            if is_supported_key(&key) {
                properties.insert(key, schema);
            } else {
                properties.insert(alias(&key), schema);
                renamed.push((alias(&key), key));
            }
        }
    }

    if let Some(Value::Array(required)) = root.get_mut("required") {
        for name in required {
            if let Some((alias, _)) = renamed.iter().find(|(_, real_key)| name == real_key) {
                *name = alias.as_str().into();
            }
        }
    }
    renamed
}

fn is_supported_key(key: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&key.len())
        && key
            .chars()
            .all(|character| is_name_char(character) || character == '.')
}

/// Reduces a schema to the subset that Gemini accepts.
fn restrict_for_gemini(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(branches);
    }
    if keywords.contains_key("$ref") {
        // Gemini has no references, so a recursive type ends in a free-form object.
        keywords.entry("type").or_insert("object".into());
    }

    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => value == "date-time",
        "enum" => is_list_of_strings(value),
        other => GEMINI_KEYWORDS.contains(&other),
    });
    children(keywords).for_each(restrict_for_gemini);
}
