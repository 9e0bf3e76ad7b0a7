//! Parses one file as JSON or YAML.
//!
//! An integer that does not fit in 64 bits becomes a string of its digits, so that it is never
//! rounded. As a bound it is then ignored, and as a default or in an `enum` it is shown as written.

use std::borrow::Cow;

use serde::de::{EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess as _, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::sources::http::field::one_or_many;
use crate::sources::http::numbers::inexact_numbers;
use crate::support::files::decode;
use crate::support::json::plain_text;
use crate::support::messages::clip;

/// The YAML scanner takes time that grows with the square of the nesting.
const MAX_YAML_NESTING: usize = 1000;
/// The length to which the parser's message is clipped.
const MAX_YAML_ERROR_LENGTH: usize = 300;

/// Parses a file. An error continues a sentence whose subject is the file.
pub(super) fn parse(bytes: Vec<u8>) -> Result<Value, String> {
    let decoded = decode(bytes).map_err(|cause| format!("cannot be read: {cause}"))?;
    let text = decoded.text;
    // YAML in flow style starts with a brace too, but its first key has no quotes.
    let is_unquoted = |rest: &str| rest.trim_start().starts_with(char::is_alphabetic);
    if text.trim_start().strip_prefix('{').is_none_or(is_unquoted) {
        return parse_yaml(&text);
    }
    serde_json::from_str(&with_huge_integers_quoted(&text))
        .map_err(|error| format!("is not JSON: {error}"))
}

fn with_huge_integers_quoted(json: &str) -> Cow<'_, str> {
    let mut quoted = String::new();
    let mut copied = 0;
    for place in inexact_numbers(json) {
        let number = &json[place.clone()];
        if !number.contains(['.', 'e', 'E']) {
            quoted.extend([&json[copied..place.start], "\"", number, "\""]);
            copied = place.end;
        }
    }
    if copied == 0 {
        return json.into();
    }
    (quoted + &json[copied..]).into()
}

fn parse_yaml(text: &str) -> Result<Value, String> {
    if nests_too_deeply(text) {
        return Err("nests too deep".into());
    }
    match yaml_serde::from_str(text) {
        Ok(Yaml(value)) => Ok(value),
        Err(error) => Err(format!(
            "is neither JSON nor YAML: {}",
            clip(&error.to_string(), MAX_YAML_ERROR_LENGTH)
        )),
    }
}

/// Counts brackets and braces without parsing, so those inside strings count too.
fn nests_too_deeply(yaml: &str) -> bool {
    let mut depth = 0usize;
    for byte in yaml.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_YAML_NESTING {
            return true;
        }
    }
    false
}

/// YAML read as JSON. A key of any type becomes text, a repeated key takes its last value as it
/// does in JSON, `<<` merges, and tags are ignored.
struct Yaml(Value);

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor).map(Self)
    }
}

struct YamlVisitor;

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok(value.to_string().into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Yaml(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((Yaml(key), Yaml(value))) = mapping.next_entry()? {
            if key != "<<" {
                members.insert(plain_text(&key), value);
                continue;
            }
            let merged = one_or_many(&value).iter().filter_map(Value::as_object);
            for (key, value) in merged.flatten() {
                members.entry(key).or_insert_with(|| value.clone());
            }
        }
        Ok(members.into())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        let (IgnoredAny, content) = tagged.variant()?;
        content.newtype_variant().map(|Yaml(value)| value)
    }
}
