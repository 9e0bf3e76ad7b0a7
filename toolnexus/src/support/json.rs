//! Reads and writes JSON, for any protocol or file.

use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::support::messages::quoted;

/// Compact JSON of one of this crate's wire types, all of which have string keys and cannot fail.
pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    // Room for a usual message, so that it is not moved as it grows.
    let mut json = Vec::with_capacity(768);
    serde_json::to_writer(&mut json, value).expect("wire types serialise");
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// The same as a tree.
pub(crate) fn to_value(value: &(impl Serialize + ?Sized)) -> Value {
    serde_json::to_value(value).expect("wire types serialise")
}

/// Parses JSON, and on failure names the field that was wrong.
pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    // Tracking the path costs time, so only a parse that has already failed pays for it.
    serde_json::from_slice(json).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(
            json,
        )) {
            Err(traced) if traced.path().iter().len() > 0 => {
                format!("{}: {error}", quoted(&traced.path().to_string()))
            }
            _ => error.to_string(),
        }
    })
}

/// Tells a `null` member from a missing one.
pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    member: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(member).map(Some)
}

/// A struct that must be written as an object. serde would take an array too.
pub(crate) struct Object<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = Object<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Object<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members)).map(Object)
            }
        }
        json.deserialize_map(Members(PhantomData))
    }
}

/// Whether arrays and objects nest more than `limit` levels deep. It does not parse the JSON.
pub(crate) fn nests_deeper_than(json: &[u8], limit: usize) -> bool {
    if count_openers(json) <= limit {
        return false;
    }
    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// Counts `{` and `[`. The count of each chunk fits a byte, which lets the compiler vectorise it.
fn count_openers(json: &[u8]) -> usize {
    let mut total = 0;
    for chunk in json.chunks(128) {
        let openers: u8 = chunk
            .iter()
            .map(|byte| u8::from(matches!(byte, b'{' | b'[')))
            .sum();
        total += usize::from(openers);
    }
    total
}
