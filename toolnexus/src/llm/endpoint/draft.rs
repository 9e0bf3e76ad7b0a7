//! What a codec writes a request from, and which of the options apply to that request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Profile;
use super::profile::{Reasoning, StructuredOutput, Temperature};
use crate::llm::{ModelRequest, ToolChoice};
use crate::support::schema::alias;
use crate::toolkit::Declarations;

/// How much a model reasons before it replies. Not every model has every level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// No reasoning.
    None,
    /// As little as the model can.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// Much.
    High,
    /// More than `High`.
    XHigh,
    /// As much as the model can.
    Max,
}

/// The settings of an endpoint that affect a request's body.
#[derive(Default)]
pub(super) struct Options {
    pub(super) model: String,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) temperature: Option<f64>,
    pub(super) reasoning_effort: Option<ReasoningEffort>,
    pub(super) uses_caching: bool,
    pub(super) is_strict: bool,
}

/// One request, before a codec has written it.
pub(super) struct Draft<'a> {
    pub(super) request: &'a ModelRequest,
    pub(super) tools: &'a Declarations,
    pub(super) options: &'a Options,
    pub(super) profile: &'a Profile,
    pub(super) is_streamed: bool,
}

impl Draft<'_> {
    pub(super) fn reasoning_effort(&self) -> Option<ReasoningEffort> {
        let is_taken = self.profile.reasoning != Reasoning::Never;
        self.options.reasoning_effort.filter(|_| is_taken)
    }

    pub(super) fn asks_for_reasoning(&self) -> bool {
        let effort = self.reasoning_effort();
        effort.is_some_and(|effort| effort != ReasoningEffort::None)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        let is_taken = match self.profile.temperature {
            Temperature::Always => true,
            Temperature::WithoutReasoning => !self.asks_for_reasoning(),
            Temperature::Never => false,
        };
        self.options.temperature.filter(|_| is_taken)
    }

    /// The choice that is sent, with a tool under its declared name. `Auto` is never sent.
    pub(super) fn tool_choice(&self) -> ToolChoice {
        match &self.request.tool_choice {
            _ if self.tools.as_slice().is_empty() => ToolChoice::Auto,
            ToolChoice::Required | ToolChoice::Tool(_) if !self.profile.forced_tool_choice => {
                ToolChoice::Auto
            }
            ToolChoice::Tool(name) => ToolChoice::Tool(alias(name)),
            other => other.clone(),
        }
    }

    /// The schema of the answer, if the provider can enforce it. That takes an object at its root.
    pub(super) fn answer_schema(&self) -> Option<&Value> {
        let is_taken = match self.profile.structured_output {
            StructuredOutput::Always => true,
            StructuredOutput::WithoutTools => self.tools.as_slice().is_empty(),
            StructuredOutput::Never => false,
        };
        let schema = self.request.answer_schema.as_ref();
        schema.filter(|schema| is_taken && schema["type"] == "object")
    }
}
