//! The arguments of one call.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ToolError;
use crate::support::messages::{clip, quoted};

/// The JSON object that a tool was called with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Arguments(pub(crate) Value);

impl Arguments {
    /// One argument as it was sent. A `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// One argument as a `T`. Use an `Option` for one that may be absent.
    pub fn take<T: DeserializeOwned>(&self, name: &str) -> Result<T, ToolError> {
        match self.0.get(name) {
            Some(value) => decode(value, name).map_err(ToolError::invalid_arguments),
            None => absent()
                .ok_or_else(|| ToolError::invalid_arguments(format!("missing argument `{name}`"))),
        }
    }

    /// All the arguments as one struct.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        decode(&self.0, "").map_err(ToolError::invalid_arguments)
    }

    /// The JSON object.
    pub fn into_value(self) -> Value {
        self.0
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .map(String::as_str)
    }
}

impl TryFrom<Value> for Arguments {
    type Error = ToolError;

    /// Takes an object, or `null` for no arguments.
    fn try_from(value: Value) -> Result<Self, ToolError> {
        match value {
            Value::Object(_) => Ok(Self(value)),
            Value::Null => Ok(Self(Map::new().into())),
            other => Err(ToolError::invalid_arguments(format!(
                "the arguments must be a JSON object, not {}",
                quoted(&other.to_string())
            ))),
        }
    }
}

/// What `T` is when it is left out: `None` for an `Option` under any alias, and otherwise nothing.
pub(super) fn absent<T: DeserializeOwned>() -> Option<T> {
    #[derive(Deserialize)]
    struct Holder<T> {
        value: T,
    }
    Holder::deserialize(Map::new())
        .ok()
        .map(|holder| holder.value)
}

/// Reads `value`, which goes by `name`, or says which part of it does not fit and what was
/// expected.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value, name: &str) -> Result<T, String> {
    if let Ok(decoded) = T::deserialize(value) {
        return Ok(decoded);
    }
    // JSON Schema counts 2.0 as an integer, and clients built on protobuf send nothing else.
    let mut whole = value.clone();
    make_whole(&mut whole);
    serde_path_to_error::deserialize(&whole).map_err(|error| {
        let inner = error.path().iter().map(|step| match step {
            serde_path_to_error::Segment::Seq { .. } => step.to_string(),
            _ => format!(".{step}"),
        });
        let path = std::iter::once(name.to_owned())
            .chain(inner)
            .collect::<String>();
        let cause = in_json_terms(&error.inner().to_string());
        match path.trim_start_matches('.') {
            "" => cause,
            path => format!("argument {}: {cause}", quoted(path)),
        }
    })
}

fn make_whole(value: &mut Value) {
    /// Past this a float no longer holds every integer.
    const EXACT: f64 = (1u64 << 53) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number
                .as_f64()
                .filter(|float| float.fract() == 0.0 && float.abs() <= EXACT)
            {
                *value = (float as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(members) => members.values_mut().for_each(make_whole),
        _ => {}
    }
}

/// serde speaks of `i64` and `a sequence`; the caller has only seen the JSON Schema.
fn in_json_terms(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return clip(message, 300).into();
    };
    let found = found
        .trim_start_matches("invalid type: ")
        .trim_start_matches("invalid value: ");
    let found = match found {
        "map" => "an object",
        "sequence" => "an array",
        other => other,
    };
    format!(
        "expected {}, got {}",
        in_json_words(expected),
        clip(found, 120)
    )
}

pub(crate) fn in_json_words(expected: &str) -> String {
    let is_sized = |prefix| {
        expected
            .strip_prefix(prefix)
            .is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok())
    };
    match expected {
        _ if is_sized('i') || is_sized('u') => format!("an integer ({expected})"),
        _ if is_sized('f') => "a number".into(),
        _ if expected == "a map" || expected.starts_with("struct ") => "an object".into(),
        "a sequence" => "an array".into(),
        other => other.into(),
    }
}
