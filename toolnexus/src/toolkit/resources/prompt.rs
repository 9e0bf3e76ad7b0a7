//! Prompts: messages that a client's user picks by name.

use serde_json::{Value, json};

use super::{List, Primitive};
use crate::tool::{Content, Icon, IntoOutput, Output, Tool, ToolError};

/// A prompt to serve over MCP. [`#[prompt]`](macro@crate::prompt) makes one from a function.
///
/// ```
/// use toolnexus::{FnTool, Prompt, ToolSpec};
///
/// let spec = ToolSpec::new("standup", "Start the day.");
/// let prompt = Prompt::new(FnTool::new(spec, async |_, _| Ok("What did I do yesterday?")));
/// ```
#[must_use]
pub struct Prompt(pub(crate) Primitive);

impl Prompt {
    /// Makes a prompt with the name, description and arguments of `tool`.
    ///
    /// Each piece of content that the tool returns becomes a message from the user. To include
    /// messages from the assistant, return [`PromptMessages`].
    pub fn new(tool: impl Tool) -> Self {
        let arguments = describe_arguments(tool.spec().input_schema());
        let mut primitive = Primitive::own(List::Prompts, tool);
        primitive
            .definition
            .insert("arguments".into(), arguments.into());
        Self(primitive)
    }

    /// Adds an icon. It may have several, for different sizes and themes.
    pub fn with_icon(mut self, icon: Icon) -> Self {
        icon.add_to(&mut self.0.definition);
        self
    }

    /// Sets a member of the `_meta` in its MCP definition.
    pub fn with_meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.set_meta(key.into(), value.into());
        self
    }

    /// Sets the function that suggests values for `argument`, given what the user has typed.
    ///
    /// An argument whose type is an enum is completed from its schema, and needs no function.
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

/// The result of a prompt, as a conversation with messages from both the user and the assistant.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct PromptMessages(Vec<Value>);

impl PromptMessages {
    /// Returns an empty conversation.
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

/// Converts a tool's input schema to the `arguments` of a prompt's definition.
fn describe_arguments(schema: &Value) -> Vec<Value> {
    let Some(properties) = schema["properties"].as_object() else {
        return Vec::new();
    };
    let required = schema["required"].as_array();

    let mut arguments = Vec::new();
    for (name, property) in properties {
        let is_required = required.is_some_and(|keys| keys.iter().any(|key| key == name));
        let mut argument = json!({ "name": name, "required": is_required });
        if let Some(description) = property.get("description") {
            argument["description"] = description.clone();
        }
        arguments.push(argument);
    }
    arguments
}

pub(super) fn message(role: &str, content: &Content) -> Value {
    json!({ "role": role, "content": content })
}

impl std::fmt::Debug for Prompt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Prompt").field(&self.0.key()).finish()
    }
}
