//! What a tool says about itself.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

/// A tool's name, description, schemas and hints.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    /// The other members of an MCP definition, such as `title`, `annotations` and `_meta`. They
    /// stay JSON so that an upstream's definition passes through whole.
    extra: Map<String, Value>,
    timeout: Option<Duration>,
    long_running: bool,
    durable: bool,
    /// It may be replayed after a crash like a durable tool, but its calls do not become tasks for
    /// that.
    pub(crate) is_replayable: bool,
    /// Some property of the input has `x-mcp-header`.
    pub(crate) mirrors_arguments: bool,
    source: Source,
}

/// What a tool says about its effects. Hints inform clients and approval rules; nothing checks
/// them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// It changes nothing.
    ReadOnly,
    /// It may delete or overwrite.
    Destructive,
    /// Calling it twice is the same as calling it once.
    Idempotent,
    /// It reaches an open set of outside things, such as the web.
    OpenWorld,
}

impl Hint {
    fn key(self) -> &'static str {
        match self {
            Self::ReadOnly => "readOnlyHint",
            Self::Destructive => "destructiveHint",
            Self::Idempotent => "idempotentHint",
            Self::OpenWorld => "openWorldHint",
        }
    }
}

/// Where a tool comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// The program's own code.
    Native,
    /// The `skill` tool.
    Skill,
    /// An MCP server.
    Mcp,
    /// A skill of an A2A peer.
    A2a,
    /// One HTTP request.
    Http,
    /// An operation of an OpenAPI document.
    OpenApi,
    /// A built-in tool.
    Builtin,
    /// An agent of this program.
    Agent,
    /// A tool for searching a large toolkit, or for reading on in a long result.
    Search,
}

impl Source {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Skill => "skill",
            Self::Mcp => "mcp",
            Self::A2a => "a2a",
            Self::Http => "http",
            Self::OpenApi => "openapi",
            Self::Builtin => "builtin",
            Self::Agent => "agent",
            Self::Search => "search",
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

fn mirrors(schema: &Value) -> bool {
    schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::values)
        .any(|property| property.get("x-mcp-header").is_some() || mirrors(property))
}

impl ToolSpec {
    /// Whether a call whose outcome is unknown may simply be made again.
    pub(crate) fn is_repeatable(&self) -> bool {
        [Hint::ReadOnly, Hint::Idempotent]
            .into_iter()
            .any(|hint| self.hint(hint) == Some(true))
    }

    /// Whether a call that a crash has cut off may be replayed from its journal.
    pub(crate) fn is_resumable(&self) -> bool {
        self.durable || self.is_replayable
    }

    /// Whether a task that is a call of it goes on after a crash.
    pub(crate) fn may_restart(&self) -> bool {
        self.is_repeatable() || self.is_resumable()
    }

    /// A tool that takes no arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: json!({ "type": "object", "properties": {} }),
            output_schema: None,
            extra: Map::new(),
            timeout: None,
            long_running: false,
            durable: false,
            is_replayable: false,
            mirrors_arguments: false,
            source: Source::Native,
        }
    }

    /// Sets the JSON Schema of the arguments. Its root is always `type: object`.
    #[must_use]
    pub fn with_input_schema(mut self, schema: Value) -> Self {
        if let Value::Object(mut root) = schema {
            root.insert("type".into(), "object".into());
            self.input_schema = root.into();
            self.mirrors_arguments = mirrors(&self.input_schema);
        }
        self
    }

    /// Sets the JSON Schema of the structured result.
    #[must_use]
    pub fn with_output_schema(self, schema: Value) -> Self {
        Self {
            output_schema: Some(schema),
            ..self
        }
    }

    /// Sets a name for people to read.
    #[must_use]
    pub fn with_title(mut self, title: impl Into<String>) -> Self {
        self.extra.insert("title".into(), title.into().into());
        self
    }

    /// States a hint, as true or as false.
    #[must_use]
    pub fn with_hint(mut self, hint: Hint, value: bool) -> Self {
        match self.extra.get_mut("annotations") {
            Some(Value::Object(annotations)) => {
                drop(annotations.insert(hint.key().into(), value.into()))
            }
            _ => drop(
                self.extra
                    .insert("annotations".into(), json!({ hint.key(): value })),
            ),
        }
        self
    }

    /// Ends a call that takes longer, with an error result.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Makes each call a task, which the caller can follow and cancel, where its protocol has
    /// tasks.
    #[must_use]
    pub fn long_running(self) -> Self {
        Self {
            long_running: true,
            ..self
        }
    }

    /// Declares that each of its effects is in a [step](super::Context::step) or a call of a tool,
    /// so that it may be replayed after a crash. A server runs each call as a task, and a caller
    /// who cannot follow tasks waits for it.
    #[must_use]
    pub fn durable(self) -> Self {
        Self {
            durable: true,
            long_running: true,
            ..self
        }
    }

    pub(crate) fn with_source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// The name to call it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does, written for a model.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> &Value {
        &self.input_schema
    }

    /// The JSON Schema of its structured result, if it has one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_ref()
    }

    /// The value of a hint, if the tool states it.
    pub fn hint(&self, hint: Hint) -> Option<bool> {
        self.extra.get("annotations")?.get(hint.key())?.as_bool()
    }

    /// How long one call may take.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Whether its calls become tasks.
    pub fn is_long_running(&self) -> bool {
        self.long_running
    }

    /// Whether it is [`durable`](Self::durable).
    pub fn is_durable(&self) -> bool {
        self.durable
    }

    /// Where it comes from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The entry for this tool in an MCP `tools/list`.
    pub(crate) fn to_definition(&self) -> Map<String, Value> {
        let mut definition = Map::from_iter([("name".to_owned(), self.name.as_str().into())]);
        if !self.description.is_empty() {
            definition.insert("description".into(), self.description.as_str().into());
        }
        definition.insert("inputSchema".into(), self.input_schema.clone());
        definition.extend(
            self.output_schema
                .clone()
                .map(|schema| ("outputSchema".to_owned(), schema)),
        );
        definition.extend(self.extra.clone());
        definition
    }

    /// An upstream's entry in `tools/list`, under our name for it.
    #[cfg(feature = "client")]
    pub(crate) fn from_definition(name: String, mut definition: Map<String, Value>) -> Self {
        let mut take = |key| {
            definition
                .shift_remove(key)
                .filter(|value| !value.is_null())
        };
        take("name");
        let description = take("description");
        let spec = Self::new(
            name,
            description
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or_default(),
        )
        .with_input_schema(take("inputSchema").unwrap_or_default());
        let output_schema = take("outputSchema");
        let long_running = definition
            .get("execution")
            .is_some_and(|execution| execution["taskSupport"] == "required");
        Self {
            output_schema,
            long_running,
            extra: definition,
            source: Source::Mcp,
            ..spec
        }
    }
}
