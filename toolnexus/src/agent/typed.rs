//! The type of a typed agent's answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Agent, Extension};
use crate::llm::AnswerSchema;
use crate::support::schema;
use crate::tool::{ToolError, decode};
use crate::wire::a2a::{Artifact, PartContent};

/// The extension of a card whose parameter `schema` is that of the agent's answers.
const OUTPUT_EXTENSION: &str = "urn:toolnexus:output:1";

/// A type that an agent answers with, erased.
pub(crate) struct OutputType {
    /// What a model is asked for.
    pub(super) answer: AnswerSchema,
    /// The schema of the data that the caller gets.
    pub(super) schema: Value,
    /// Parses a model's answer as the type, and serializes it again.
    from_text: fn(&AnswerSchema, &str) -> Result<Value, String>,
    /// Does the same with data.
    from_data: fn(&Value) -> Result<Value, String>,
}

impl Agent {
    /// Has the agent answer each task with one data artifact, which is a value of `T`. Its card
    /// shows the schema of `T`.
    ///
    /// A model is asked for that JSON, and may correct it twice. A handler must return it as data.
    /// If the answer does not fit, the task fails.
    pub fn output<T: Serialize + DeserializeOwned + JsonSchema>(self) -> Self {
        let output = OutputType {
            answer: AnswerSchema::of::<T>(),
            schema: schema::output_of::<T>(),
            from_text: |answer, text| {
                let value = answer.parse::<T>(text)?;
                serde_json::to_value(value).map_err(|error| error.to_string())
            },
            from_data: |data| {
                let value = decode::<T>(data, "")?;
                serde_json::to_value(value).map_err(|error| error.to_string())
            },
        };
        Self {
            output: Some(Arc::new(output)),
            ..self
        }
    }

    /// The extensions that the agent's card lists.
    pub(crate) fn listed_extensions(&self) -> Vec<Extension> {
        let mut extensions = self.extensions.clone();
        if let Some(output) = &self.output {
            let mut extension = Extension::optional(OUTPUT_EXTENSION);
            extension.description = "The schema of the data that completes a task.".into();
            extension
                .params
                .insert("schema".into(), output.schema.clone());
            extensions.push(extension);
        }
        extensions
    }
}

impl OutputType {
    /// Returns the data in a model's answer.
    pub(super) fn parse(&self, text: &str) -> Result<Value, ToolError> {
        (self.from_text)(&self.answer, text).map_err(unfit)
    }

    /// Gives the data among a handler's artifacts the form that the schema describes.
    pub(super) fn fit(&self, artifacts: &mut [Artifact]) -> Result<(), ToolError> {
        let data = data_in(artifacts)?;
        *data = (self.from_data)(data).map_err(unfit)?;
        schema::check_bounds(&self.schema, data).map_err(|error| {
            unfit(format!(
                "`{}`: {}",
                error.path.trim_start_matches('.'),
                error.cause
            ))
        })
    }
}

/// The answer of a typed agent, which is the first data among its artifacts.
pub(super) fn data_in(artifacts: &mut [Artifact]) -> Result<&mut Value, ToolError> {
    let mut parts = artifacts.iter_mut().flat_map(|it| &mut it.parts);
    let data = parts.find_map(|part| match &mut part.content {
        PartContent::Data(data) => Some(data),
        _ => None,
    });
    data.ok_or_else(|| unfit("it has no data part".into()))
}

fn unfit(cause: String) -> ToolError {
    let cause = cause.trim_start_matches("argument ");
    ToolError::new(format!("the agent's answer does not fit its type: {cause}"))
}
