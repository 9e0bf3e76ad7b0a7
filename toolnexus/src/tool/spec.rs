//! A tool's description of itself: its name, schemas, hints and options.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::argument_rules::ArgumentRules;
#[cfg(feature = "validate")]
use super::validation::OutputCheck;
use super::{AppView, Hint, Icon, Source, header_arguments};
use crate::support::json::object_at;
use crate::support::names::matches_any;

/// A tool's name, description, schemas and hints.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    name: String,
    description: String,
    input_schema: Value,
    /// The input schema with the ranges of its integers, if it is published without them.
    pub(crate) exact_input_schema: Option<Arc<Value>>,
    output_schema: Option<Value>,
    /// Checks results against an output schema that was not generated from their type.
    #[cfg(feature = "validate")]
    pub(super) output_check: Option<OutputCheck>,
    /// The other members of an MCP definition, such as `title`, `annotations` and `_meta`. They
    /// stay JSON so that the definition from an upstream server passes through unchanged.
    extra: Map<String, Value>,
    timeout: Option<Duration>,
    is_long_running: bool,
    is_durable: bool,
    is_internal: bool,
    /// True if a call may be replayed after a crash, like that of a durable tool. Unlike
    /// `is_durable`, this does not make its calls tasks.
    pub(crate) is_replayable: bool,
    /// If the tool is an agent, its patterns for tools and those of its team, each after the name
    /// of the agent that has it.
    pub(crate) tool_patterns: Vec<(String, String)>,
    /// If the tool is an agent, the names of the tools that only it or its team has.
    pub(crate) private_tools: Vec<String>,
    /// If the tool is an agent, the names of the models that it and its team ask for, each after
    /// the name of the agent that asks.
    pub(crate) model_names: Vec<(String, String)>,
    /// Whether some property of the input has `x-mcp-header`, or how it misuses that keyword.
    pub(crate) header_arguments: Result<bool, String>,
    /// The view of one of the program's own tools.
    pub(crate) view: Option<AppView>,
    /// The name that an MCP server itself has for the tool.
    pub(crate) remote_name: Option<String>,
    /// The URI that an MCP server itself has for the view, if that differs from the served one.
    pub(crate) remote_view_uri: Option<String>,
    /// If the tool has a view, the tools of its server that are not served, but that the view may
    /// call.
    pub(crate) unserved_siblings: Option<Arc<[String]>>,
    /// The name that the tool would have, if that were not taken or too long.
    former_name: Option<String>,
    /// The name that the tool would have without its override, if that renames it.
    old_name: Option<String>,
    /// The presets and the constraints of the tool's override.
    pub(crate) argument_rules: Option<ArgumentRules>,
    /// The arguments whose members are sent as if they were arguments themselves.
    pub(crate) spread_arguments: Vec<String>,
    /// Whether another host's config has the caller approve each call.
    pub(crate) needs_approval: bool,
    /// The name of the tool's MCP server, if that is sent one call at a time.
    pub(crate) serial_server: Option<Arc<str>>,
    source: Source,
}

impl ToolSpec {
    /// Creates the spec of a tool that takes no arguments, and has no hints and no timeout.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: json!({ "type": "object", "properties": {} }),
            exact_input_schema: None,
            output_schema: None,
            #[cfg(feature = "validate")]
            output_check: None,
            extra: Map::new(),
            timeout: None,
            is_long_running: false,
            is_durable: false,
            is_internal: false,
            is_replayable: false,
            tool_patterns: Vec::new(),
            private_tools: Vec::new(),
            model_names: Vec::new(),
            header_arguments: Ok(false),
            view: None,
            remote_name: None,
            remote_view_uri: None,
            unserved_siblings: None,
            former_name: None,
            old_name: None,
            argument_rules: None,
            spread_arguments: Vec::new(),
            needs_approval: false,
            serial_server: None,
            source: Source::Native,
        }
    }

    /// Sets the JSON Schema of the arguments. The `type` of its root is set to `object`. A schema
    /// that is not a JSON object is ignored.
    #[must_use]
    pub fn with_input_schema(mut self, schema: Value) -> Self {
        if let Value::Object(mut root) = schema {
            root.insert("type".into(), "object".into());
            self.input_schema = root.into();
            self.exact_input_schema = None;
            self.header_arguments = header_arguments::check(&self.input_schema);
        }
        self
    }

    /// Sets the JSON Schema of the structured result.
    ///
    /// A result that does not fit it, or has no structured content, fails the call, unless the
    /// default feature `validate` is off.
    #[must_use]
    pub fn with_output_schema(self, schema: Value) -> Self {
        Self {
            #[cfg(feature = "validate")]
            output_check: Some(OutputCheck::default()),
            ..self.with_generated_output_schema(schema)
        }
    }

    /// Sets an output schema that every result fits, since both come from one type.
    pub(super) fn with_generated_output_schema(self, schema: Value) -> Self {
        Self {
            output_schema: Some(schema),
            #[cfg(feature = "validate")]
            output_check: None,
            ..self
        }
    }

    /// Adds an icon. A tool may have several, for different sizes and themes.
    #[must_use]
    pub fn with_icon(mut self, icon: Icon) -> Self {
        icon.add_to(&mut self.extra);
        self
    }

    /// Sets a member of the `_meta` in the tool's MCP definition. Give the key a prefix of your
    /// own, as in `com.example/tier`.
    #[must_use]
    pub fn with_meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.meta_mut().insert(key.into(), value.into());
        self
    }

    pub(super) fn meta_mut(&mut self) -> &mut Map<String, Value> {
        object_at(&mut self.extra, "_meta")
    }

    /// Sets a name for people to read.
    #[must_use]
    pub fn with_title(mut self, title: impl Into<String>) -> Self {
        self.extra.insert("title".into(), title.into().into());
        self
    }

    /// Sets a hint to true or to false. A hint that is not set is left out of the definition.
    #[must_use]
    pub fn with_hint(mut self, hint: Hint, value: bool) -> Self {
        if let Some(Value::Object(annotations)) = self.extra.get_mut("annotations") {
            annotations.insert(hint.key().into(), value.into());
        } else {
            let annotations = json!({ hint.key(): value });
            self.extra.insert("annotations".into(), annotations);
        }
        self
    }

    /// Sets how long each run of a call may take before the call fails with
    /// [`Timeout`](super::ErrorKind::Timeout). By default there is no limit.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Makes each call a task that the caller can follow and cancel, if the caller's protocol has
    /// tasks.
    #[must_use]
    pub fn long_running(self) -> Self {
        Self {
            is_long_running: true,
            ..self
        }
    }

    /// Declares that each of the tool's effects is in a [step](super::Context::step) or a [nested
    /// call](super::Context::call), so that it may be replayed after a crash.
    ///
    /// This implies [`long_running`](Self::long_running). A server runs each call as a task, and a
    /// caller who cannot follow tasks waits for it.
    #[must_use]
    pub fn durable(self) -> Self {
        Self {
            is_durable: true,
            is_long_running: true,
            ..self
        }
    }

    /// Keeps the tool for the agents that name it. A pattern with `*` does not name it.
    ///
    /// Nobody else can list or call it, and those agents have it whatever the access rules of their
    /// caller say. Hooks, approval rules and the audit apply as to any tool.
    #[must_use]
    pub fn internal(self) -> Self {
        Self {
            is_internal: true,
            ..self
        }
    }

    pub(crate) fn with_source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// Returns the name by which the tool is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the tool another name, because its own is taken or too long.
    pub(crate) fn rename(&mut self, name: String) {
        self.former_name = Some(std::mem::replace(&mut self.name, name));
    }

    pub(crate) fn former_name(&self) -> Option<&str> {
        self.former_name.as_deref()
    }

    /// Gives the tool the name from its override.
    pub(crate) fn override_name(&mut self, name: String) {
        self.old_name = Some(std::mem::replace(&mut self.name, name));
    }

    /// Returns the name that the tool would have without its override.
    pub(crate) fn old_name(&self) -> &str {
        self.old_name.as_deref().unwrap_or(&self.name)
    }

    /// Whether `name` is the tool's, with or without its override.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        name == self.name || name == self.old_name()
    }

    /// Whether a pattern matches any name that the tool has had. A tool must not escape a denial or
    /// an approval by being renamed.
    pub(crate) fn is_named_by(&self, patterns: &[String]) -> bool {
        let earlier = self.old_name.iter().chain(&self.former_name);
        let mut names = std::iter::once(&self.name).chain(earlier);
        names.any(|name| matches_any(patterns, name))
    }

    pub(crate) fn set_description(&mut self, description: String) {
        self.description = description;
    }

    /// Returns a member of the `_meta` in the tool's MCP definition.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.extra.get("_meta")?.get(key)
    }

    /// Returns true if some arguments are also sent as headers.
    pub(crate) fn mirrors_arguments(&self) -> bool {
        self.header_arguments == Ok(true)
    }

    /// Returns the description of what the tool does, which is written for a model.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the JSON Schema of the arguments.
    pub fn input_schema(&self) -> &Value {
        &self.input_schema
    }

    /// Returns the JSON Schema of the structured result, if the tool has one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_ref()
    }

    /// Returns the value of a hint, or `None` if the tool does not state it.
    pub fn hint(&self, hint: Hint) -> Option<bool> {
        self.extra.get("annotations")?.get(hint.key())?.as_bool()
    }

    /// Returns how long each run of a call may take, or `None` if there is no limit.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Returns true if the tool's calls become tasks.
    pub fn is_long_running(&self) -> bool {
        self.is_long_running
    }

    /// Returns true if the tool is [`durable`](Self::durable).
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// Returns true if the tool is [`internal`](Self::internal).
    pub fn is_internal(&self) -> bool {
        self.is_internal
    }

    /// Returns where the tool comes from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Returns true if a call whose outcome is unknown may simply be made again.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.hint(Hint::ReadOnly) == Some(true) || self.hint(Hint::Idempotent) == Some(true)
    }

    /// Returns true if a call that a crash has cut off may be replayed from its journal.
    pub(crate) fn is_resumable(&self) -> bool {
        self.is_durable || self.is_replayable
    }

    /// Returns true if a task that calls this tool runs again after a crash.
    pub(crate) fn may_restart(&self) -> bool {
        self.is_repeatable() || self.is_resumable()
    }

    /// Passes every result, since there is no validator to check it with.
    #[cfg(not(feature = "validate"))]
    pub(crate) fn check_output(
        &self,
        output: super::Output,
    ) -> Result<super::Output, super::ToolError> {
        Ok(output)
    }

    /// Returns the entry for this tool in an MCP `tools/list`.
    pub(crate) fn to_definition(&self) -> Map<String, Value> {
        let mut definition = Map::new();
        definition.insert("name".into(), self.name.as_str().into());
        if !self.description.is_empty() {
            definition.insert("description".into(), self.description.as_str().into());
        }
        definition.insert("inputSchema".into(), self.input_schema.clone());
        if let Some(schema) = &self.output_schema {
            definition.insert("outputSchema".into(), schema.clone());
        }
        definition.extend(self.extra.clone());
        definition
    }

    /// Whether the tool's [definition](Self::to_definition), less its name, is `other`. This copies
    /// nothing.
    #[cfg(feature = "client")]
    pub(crate) fn has_definition(&self, other: &Map<String, Value>) -> bool {
        let description = Some(&*self.description).filter(|text| !text.is_empty());
        let optional =
            usize::from(description.is_some()) + usize::from(self.output_schema.is_some());
        other.len() == 1 + optional + self.extra.len()
            && other.get("description").and_then(Value::as_str) == description
            && other.get("inputSchema") == Some(&self.input_schema)
            && other.get("outputSchema") == self.output_schema.as_ref()
            && (self.extra.iter()).all(|(key, value)| other.get(key) == Some(value))
    }

    /// Reads an entry of an upstream server's `tools/list`. `name` replaces the server's own name
    /// for the tool.
    #[cfg(feature = "client")]
    pub(crate) fn from_definition(name: String, mut definition: Map<String, Value>) -> Self {
        let mut remove = |key| {
            definition
                .shift_remove(key)
                .filter(|value| !value.is_null())
        };
        let remote_name = remove("name").and_then(|name| Some(name.as_str()?.to_owned()));
        let description = remove("description").unwrap_or_default();
        let input_schema = remove("inputSchema").unwrap_or_default();
        let output_schema = remove("outputSchema").filter(Value::is_object);
        let is_long_running = definition
            .get("execution")
            .is_some_and(|execution| execution["taskSupport"] == "required");

        let description = description.as_str().unwrap_or_default();
        Self {
            output_check: output_schema.is_some().then(OutputCheck::default),
            output_schema,
            remote_name,
            is_long_running,
            extra: definition,
            source: Source::Mcp,
            ..Self::new(name, description).with_input_schema(input_schema)
        }
    }
}
