//! Asks for a final answer that is JSON of a given type, and parses it.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::schema;
use crate::tool::decode;

/// The JSON Schema that the answer of a typed run must fit.
#[derive(Clone)]
pub(crate) struct AnswerSchema {
    pub(super) schema: Value,
    /// Calls `parse` for the wanted type, which the loop does not know.
    check: fn(&Self, &str) -> Result<(), String>,
}

impl AnswerSchema {
    /// How many times the model is asked to correct an answer that does not fit.
    pub(super) const MAX_CORRECTIONS: u32 = 2;

    pub(crate) fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        Self {
            schema: schema::input_of::<T>(),
            check: |schema, text| schema.parse::<T>(text).map(drop),
        }
    }

    /// The text for the system prompt that asks for such an answer. It is sent even with
    /// structured output, which some servers ignore, and which many cannot combine with tools.
    pub(super) fn instructions(&self) -> String {
        format!(
            "Give your final answer as JSON that fits this schema, and nothing else:\n{}",
            self.schema
        )
    }

    /// Checks that `text` parses as the wanted type. The error tells the model what is wrong.
    pub(super) fn check(&self, text: &str) -> Result<(), String> {
        (self.check)(self, text)
    }

    /// Parses the model's answer, with the same coercions as the arguments of a tool.
    pub(crate) fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        let mut value = serde_json::from_str(text).or_else(|error| {
            embedded_json(text).ok_or_else(|| format!("it is not JSON: {error}"))
        })?;
        schema::coerce(&self.schema, &mut value);
        schema::check_bounds(&self.schema, &value).map_err(|error| {
            format!("`{}`: {}", error.path.trim_start_matches('.'), error.cause)
        })?;
        decode(&value, "").map_err(|cause| cause.trim_start_matches("argument ").to_owned())
    }
}

/// Finds JSON that the model has put in a code fence, or has surrounded with prose.
fn embedded_json(text: &str) -> Option<Value> {
    if let Some(fenced) = text.split("```").nth(1)
        && let Ok(value) = serde_json::from_str(fenced.trim_start_matches("json"))
    {
        return Some(value);
    }

    let start = text.find(['{', '['])?;
    let end = text.rfind(['}', ']'])?;
    serde_json::from_str(text.get(start..=end)?).ok()
}
