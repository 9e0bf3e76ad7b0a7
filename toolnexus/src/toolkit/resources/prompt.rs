//! Prompts: messages that a client's user picks by name.

use serde_json::{Value, json};

use super::{List, Primitive};
use crate::tool::{Content, IntoOutput, Output, Tool, ToolError};

/// A prompt to serve over MCP. [`#[prompt]`](macro@crate::prompt) makes one from a function.
///
/// ```
/// use toolnexus::{FnTool, Prompt, ToolSpec};
///
/// let prompt = Prompt::new(FnTool::new(ToolSpec::new("standup", "Start the day."), async |_, _| Ok("What did I do yesterday?")));
/// ```
#[must_use]
pub struct Prompt(pub(crate) Primitive);

impl Prompt {
    /// A prompt with the name and arguments of `tool`. Each piece of its result is a message from
    /// the user.
    pub fn new(tool: impl Tool) -> Self {
        let schema = tool.spec().input_schema().clone();
        let describe = |(name, property): (&String, &Value)| {
            let mut argument = json!({ "name": name, "required": schema["required"].as_array().is_some_and(|required| required.iter().any(|key| key == name)) });
            if let Some(description) = property.get("description") {
                argument["description"] = description.clone();
            }
            argument
        };
        let mut primitive = Primitive::own(List::Prompts, tool);
        primitive.definition.insert(
            "arguments".into(),
            schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(describe)
                .collect(),
        );
        Self(primitive)
    }

    /// Suggests values for `argument` from what has been typed. One that is an enum needs no such
    /// function.
    pub fn with_completion<F>(
        mut self,
        argument: impl Into<String>,
        suggest: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<String>> + Send + 'static,
    {
        self.0.complete_with(argument.into(), suggest);
        self
    }
}

/// The result of a prompt that has turns of the assistant too.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct PromptMessages(Vec<Value>);

impl PromptMessages {
    /// No messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message from the user.
    pub fn user(mut self, content: impl Into<Content>) -> Self {
        self.0.push(message("user", &content.into()));
        self
    }

    /// Adds a message from the assistant.
    pub fn assistant(mut self, content: impl Into<Content>) -> Self {
        self.0.push(message("assistant", &content.into()));
        self
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for PromptMessages {
    fn into_output(self) -> Result<Output, ToolError> {
        let mut output = Output::default();
        output.extra.insert("messages".into(), self.0.into());
        Ok(output)
    }
}

pub(super) fn message(role: &str, content: &Content) -> Value {
    json!({ "role": role, "content": content })
}

impl std::fmt::Debug for Prompt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Prompt").field(&self.0.key()).finish()
    }
}
