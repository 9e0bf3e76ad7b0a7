//! Adapts anyone's tool name and input schema to what one model provider accepts.

use serde_json::{Map, Value, json};

use super::keywords::{children, extend_unique, merge};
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

const MAX_NAME: usize = 64;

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

/// `name` if every provider accepts it, and otherwise a stable stand-in that ends in its hash.
pub(crate) fn alias(name: &str) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME && name.chars().all(is_name_char) {
        return name.to_owned();
    }
    let mut stem = format!("{}{}", if starts_well { "" } else { "_" }, sanitize(name));
    stem.truncate(MAX_NAME - 9);
    format!("{stem}_{}", fingerprint(&[name.as_bytes()], 4))
}

pub(crate) struct Adapted {
    pub(crate) schema: Value,
    /// Each property that had to be renamed: its stand-in and its real key.
    pub(crate) renamed: Vec<(String, String)>,
}

pub(crate) fn adapt(schema: &Value, dialect: Dialect) -> Adapted {
    let Value::Object(mut root) = portable(schema, Nulls::Drop) else {
        unreachable!("portable schemas are objects")
    };
    flatten_root(&mut root);
    let renamed = rename_odd_keys(&mut root);
    let mut schema = Value::Object(root);
    if dialect == Dialect::Gemini {
        restrict_for_gemini(&mut schema);
    }
    Adapted { schema, renamed }
}

/// Makes the root one plain object. Of alternatives, only what all of them require stays required.
fn flatten_root(root: &mut Map<String, Value>) {
    for combinator in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = root.shift_remove(combinator) else {
            continue;
        };
        let mut joined = Map::new();
        let mut required: Option<Vec<Value>> = None;
        for branch in branches {
            let Value::Object(mut branch) = branch else {
                continue;
            };
            flatten_root(&mut branch);
            let own = branch
                .get("required")
                .and_then(Value::as_array)
                .cloned()
                .unwrap_or_default();
            match &mut required {
                None => required = Some(own),
                Some(all) if combinator == "allOf" => extend_unique(all, own),
                Some(common) => common.retain(|name| own.contains(name)),
            }
            if let Some(Value::Object(properties)) = branch.shift_remove("properties") {
                properties
                    .into_iter()
                    .for_each(|(name, schema)| widen(&mut joined, name, schema));
            }
        }
        let required = required.unwrap_or_default();
        merge(
            root,
            Map::from_iter([
                ("properties".into(), joined.into()),
                ("required".into(), required.into()),
            ]),
        );
    }
    for keyword in ["not", "enum", "if", "then", "else", "$ref"] {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".into(), json!({}));
    }
}

/// Adds a property, which accepts either form if two alternatives disagree about it.
fn widen(properties: &mut Map<String, Value>, name: String, schema: Value) {
    let Some(known) = properties.get_mut(&name).filter(|known| **known != schema) else {
        properties.insert(name, schema);
        return;
    };
    if let (Some(Value::Array(values)), Value::Array(more)) =
        (known.get_mut("enum"), &schema["enum"])
    {
        extend_unique(values, more.iter().cloned());
    } else if let Some(Value::Array(forms)) = known.get_mut("anyOf") {
        forms.push(schema);
    } else {
        *known = json!({ "anyOf": [known.take(), schema] });
    }
}

fn rename_odd_keys(root: &mut Map<String, Value>) -> Vec<(String, String)> {
    let is_plain = |key: &str| {
        (1..=MAX_NAME).contains(&key.len()) && key.chars().all(|c| is_name_char(c) || c == '.')
    };
    let mut renamed = Vec::new();
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        for (key, schema) in std::mem::take(properties) {
            if is_plain(&key) {
                properties.insert(key, schema);
            } else {
                properties.insert(alias(&key), schema);
                renamed.push((alias(&key), key));
            }
        }
    }
    for name in root
        .get_mut("required")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if let Some((stand_in, _)) = renamed.iter().find(|(_, real)| name == real) {
            *name = stand_in.as_str().into();
        }
    }
    renamed
}

fn restrict_for_gemini(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    if let Some(branches) = keywords.shift_remove("oneOf") {
        keywords.entry("anyOf").or_insert(branches);
    }
    if keywords.contains_key("$ref") {
        // Gemini cannot say "the same again", so recursion ends in a free-form object.
        keywords.entry("type").or_insert("object".into());
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => value == "date-time",
        "enum" => value
            .as_array()
            .is_some_and(|values| values.iter().all(Value::is_string)),
        other => GEMINI_KEYWORDS.contains(&other),
    });
    children(keywords).for_each(restrict_for_gemini);
}
