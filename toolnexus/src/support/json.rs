//! Reads and writes JSON, for any protocol or file.

use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::support::heap_size::{Footprint, count_openers};
use crate::support::messages::quoted;

/// Enough bytes for a typical message, so that its buffer is not reallocated as it grows.
pub(crate) const TYPICAL_MESSAGE_BYTES: usize = 768;

/// Serializes one of this crate's wire types to compact JSON. They all have string keys, so this
/// cannot fail.
pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    let mut json = Vec::with_capacity(TYPICAL_MESSAGE_BYTES);
    write_json(&mut json, value);
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// Appends what [`to_json`] would return to `json`.
pub(crate) fn write_json(json: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(json, value).expect("wire types serialise");
}

/// Serializes one of this crate's wire types to a [`Value`]. Like [`to_json`], this cannot fail.
pub(crate) fn to_value(value: &(impl Serialize + ?Sized)) -> Value {
    serde_json::to_value(value).expect("wire types serialise")
}

/// A string without its quotes, or any other value as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => compact(other),
    }
}

/// Writes a value as JSON. It is faster than `to_string`, which goes through a formatter, and it
/// reserves less than [`to_json`], which expects a whole message.
pub(crate) fn compact(value: &Value) -> String {
    serde_json::to_string(value).expect("JSON values serialise")
}

/// Returns the object under `key`. If there is none, an empty one is put there first.
pub(crate) fn object_at<'a>(
    members: &'a mut Map<String, Value>,
    key: &str,
) -> &'a mut Map<String, Value> {
    let member = members.entry(key).or_insert(Value::Null);
    if !member.is_object() {
        *member = Map::new().into();
    }
    member.as_object_mut().expect("it was made an object")
}

/// Parses JSON, and on failure names the field that was wrong.
pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    // Tracking the path costs time, so only a parse that has already failed pays for it.
    serde_json::from_slice(json).map_err(|error| {
        let mut deserializer = serde_json::Deserializer::from_slice(json);
        let is_known = |segment: &Segment| !matches!(segment, Segment::Unknown);
        match serde_path_to_error::deserialize::<_, T>(&mut deserializer) {
            Err(traced) if traced.path().iter().any(is_known) => {
                format!("{}: {error}", quoted(&traced.path().to_string()))
            }
            _ => error.to_string(),
        }
    })
}

/// Parses JSON that a store has written. That JSON wraps the content of requests, and so may nest a
/// little deeper than `serde_json` allows a request to.
pub(crate) fn from_stored<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}

/// Deserializes a member as `Some` even if it is `null`. Use it with `#[serde(default,
/// deserialize_with = "present")]` to tell a `null` member from a missing one.
pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    member: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(member).map(Some)
}

/// Deserializes the struct `T` only from a JSON object. On its own, serde would also accept an
/// array of the fields.
pub(crate) struct Object<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = Object<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Object<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members)).map(Object)
            }
        }

        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

/// Whether arrays and objects nest more than `limit` levels deep. It does not parse the JSON.
pub(crate) fn nests_deeper_than(json: &[u8], limit: usize) -> bool {
    // Most messages have too few brackets to nest that deep, and counting is quicker than a scan.
    count_openers(json) > limit && Footprint::of_json(json).depth > limit
}

/// Deserializes `null` as the default. ProtoJSON allows it for any unset member, and many MCP
/// clients write it too.
pub(crate) fn or_default<'de, D, T>(member: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    let value = Option::<T>::deserialize(member)?;
    Ok(value.unwrap_or_default())
}
