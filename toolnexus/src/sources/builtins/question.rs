//! `question`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::{Context, Output, Request, RequestKind, ToolError};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Questions {
    /// What to ask.
    #[schemars(length(min = 1))]
    questions: Vec<Question>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Question {
    question: String,
    /// A short label.
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<String>,
    /// Answers to choose from.
    #[serde(default)]
    options: Vec<String>,
    /// Whether several may be chosen.
    #[serde(default)]
    multiple: bool,
}

pub(super) fn question(
    Questions { questions }: Questions,
    cx: &Context,
) -> Result<Output, ToolError> {
    let line = |asked: &Question| match asked.options.join(", ") {
        options if options.is_empty() => asked.question.clone(),
        options => format!(
            "{} ({} of: {options})",
            asked.question,
            if asked.multiple { "any" } else { "one" }
        ),
    };
    let request = Request::new(
        RequestKind::Question,
        questions.iter().map(line).collect::<Vec<_>>().join("\n"),
    );
    let answer = cx.request(request.with_data(json!({ "questions": questions })))?;
    Ok(Output::from_value(
        answer.data().cloned().unwrap_or(Value::from("yes")),
    ))
}
