//! The arguments of one call, and their decoding with errors that a model can act on.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::ToolError;
use crate::support::messages::{clip, quoted};

/// The length to which a message from serde is clipped.
const MAX_MESSAGE_LENGTH: usize = 300;
/// The length to which a rejected value is clipped in a message.
const MAX_VALUE_LENGTH: usize = 120;

/// The JSON object that a tool was called with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Arguments(pub(crate) Value);

impl Arguments {
    /// Returns one argument as it was sent. A `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// Parses one argument as a `T`. Use an `Option` for one that may be absent.
    ///
    /// # Errors
    ///
    /// Returns [`InvalidArguments`](super::ErrorKind::InvalidArguments) if the argument is missing
    /// or is not a `T`. The message names the argument and says what was expected.
    pub fn take<T: DeserializeOwned>(&self, name: &str) -> Result<T, ToolError> {
        match self.0.get(name) {
            Some(value) => decode(value, name).map_err(ToolError::invalid_arguments),
            None => absent()
                .ok_or_else(|| ToolError::invalid_arguments(format!("missing argument `{name}`"))),
        }
    }

    /// Parses all the arguments as one struct.
    ///
    /// # Errors
    ///
    /// Returns [`InvalidArguments`](super::ErrorKind::InvalidArguments) if they are not a `T`. The
    /// message names the first argument that does not fit.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        decode(&self.0, "").map_err(ToolError::invalid_arguments)
    }

    /// Returns the arguments as a JSON object.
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

    /// Accepts an object, or `null` for no arguments. Any other value is an error.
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

/// Returns the value of a `T` that is left out, or `None` if a `T` is required. Asking serde
/// recognizes an `Option` under any alias.
pub(super) fn absent<T: DeserializeOwned>() -> Option<T> {
    #[derive(Deserialize)]
    struct Holder<T> {
        value: T,
    }

    Holder::deserialize(Map::new())
        .ok()
        .map(|holder| holder.value)
}

/// Parses `value` as a `T`. The error says which part of it does not fit and what was expected,
/// with a path that starts at `name`.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value, name: &str) -> Result<T, String> {
    if let Ok(decoded) = T::deserialize(value) {
        return Ok(decoded);
    }

    // JSON Schema counts 2.0 as an integer, and clients built on protobuf send nothing else.
    let mut normalized = value.clone();
    whole_floats_to_integers(&mut normalized);
    serde_path_to_error::deserialize(&normalized).map_err(|error| describe_error(name, &error))
}

fn describe_error(name: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let mut path = name.to_owned();
    for segment in error.path() {
        if !matches!(segment, Segment::Seq { .. }) {
            path.push('.');
        }
        path.push_str(&segment.to_string());
    }

    let cause = reword_serde_message(&error.inner().to_string());
    match path.trim_start_matches('.') {
        "" => cause,
        path => format!("argument {}: {cause}", quoted(path)),
    }
}

/// Replaces each float in `value` that has no fraction with the same integer.
fn whole_floats_to_integers(value: &mut Value) {
    /// Above this, a float cannot hold every integer.
    const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() <= MAX_EXACT
            {
                *value = (float as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(members) => members.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}

/// Rewords an error in JSON's terms. serde speaks of `i64` and `a sequence`, but the caller has
/// seen only the JSON Schema.
fn reword_serde_message(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return clip(message, MAX_MESSAGE_LENGTH).into();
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
        clip(found, MAX_VALUE_LENGTH)
    )
}

/// Translates serde's name for an expected type, such as `u8` or `a map`, into JSON's terms.
pub(crate) fn in_json_words(expected: &str) -> String {
    let is_number_type = |prefix| {
        expected
            .strip_prefix(prefix)
            .is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok())
    };

    if is_number_type('i') || is_number_type('u') {
        format!("an integer ({expected})")
    } else if is_number_type('f') {
        "a number".into()
    } else if expected == "a map" || expected.starts_with("struct ") {
        "an object".into()
    } else if expected == "a sequence" {
        "an array".into()
    } else {
        expected.into()
    }
}
