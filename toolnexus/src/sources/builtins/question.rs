//! The tool `question`, with which a model asks the user.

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

impl Question {
    /// The question with its options, as one line of the prompt.
    fn to_line(&self) -> String {
        let options = self.options.join(", ");
        if options.is_empty() {
            return self.question.clone();
        }
        let how_many = if self.multiple { "any" } else { "one" };
        format!("{} ({how_many} of: {options})", self.question)
    }
}

/// Asks all the questions in one request. An answer that carries no data is returned as `yes`.
pub(super) fn ask(arguments: Questions, cx: &Context) -> Result<Output, ToolError> {
    let lines: Vec<_> = arguments.questions.iter().map(Question::to_line).collect();
    let request = Request::new(RequestKind::Question, lines.join("\n"))
        .with_data(json!({ "questions": arguments.questions }));

    let answer = cx.request(request)?;
    let data = answer.data().cloned().unwrap_or(Value::from("yes"));
    Ok(Output::from_value(data))
}
