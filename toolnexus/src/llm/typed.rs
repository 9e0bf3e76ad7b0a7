//! A final answer that must be JSON of a given type.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::schema;
use crate::tool::decode;

#[derive(Clone)]
pub(super) struct Wanted {
    schema: Value,
    pub(super) check: fn(&Self, &str) -> Result<(), String>,
}

impl Wanted {
    /// How often the model is asked to correct itself.
    pub(super) const RETRIES: u32 = 2;

    pub(super) fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        Self {
            schema: schema::input_of::<T>(),
            check: |wanted, text| wanted.read::<T>(text).map(drop),
        }
    }

    /// It is asked for in words: many servers cannot both constrain the output and call tools.
    pub(super) fn instructions(&self) -> String {
        format!(
            "Give your final answer as JSON that fits this schema, and nothing else:\n{}",
            self.schema
        )
    }

    pub(super) fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        let mut value = serde_json::from_str(text)
            .or_else(|error| embedded(text).ok_or_else(|| format!("it is not JSON: {error}")))?;
        schema::coerce(&self.schema, &mut value);
        schema::check_bounds(&self.schema, &value).map_err(|error| {
            format!("`{}`: {}", error.path.trim_start_matches('.'), error.cause)
        })?;
        decode(&value, "").map_err(|cause| cause.trim_start_matches("argument ").to_owned())
    }
}

/// The JSON in a code fence, or between words of introduction and farewell.
fn embedded(text: &str) -> Option<Value> {
    let fenced = text
        .split("```")
        .nth(1)
        .map(|block| block.trim_start_matches("json"));
    let bracketed = text
        .find(['{', '['])
        .zip(text.rfind(['}', ']']))
        .and_then(|(start, end)| text.get(start..=end));
    fenced
        .into_iter()
        .chain(bracketed)
        .find_map(|json| serde_json::from_str(json).ok())
}
