//! Declares tools in a model provider's format, and maps the model's calls back to them.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::schema::{Adapted, Dialect, adapt, alias, tells_null_from_absent};
use crate::tool::ToolSpec;

/// The `tools` of a request to one model provider. It serializes as that array.
///
/// Schemas are adapted to what the provider accepts, and a tool name or a property key that it
/// would reject is replaced with an alias. So pass each call that the model makes through
/// [`restore`](Self::restore) before you execute it.
#[derive(Debug, Clone)]
pub struct Declarations {
    tools: Vec<Value>,
    /// The tools whose declarations have an alias, by their declared name.
    renamed: HashMap<String, Renamed>,
    /// The positions of the tools that cannot be strict, whatever their declarations look like.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there are no endpoints")
    )]
    pub(crate) never_strict: Vec<usize>,
    /// Caches the JSON that an endpoint sends. The first index is whether the endpoint is strict,
    /// and the second is whether it uses prompt caching.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there are no endpoints")
    )]
    pub(crate) sent: [[OnceLock<Box<RawValue>>; 2]; 2],
}

/// The real names behind the aliases in one tool's declaration.
#[derive(Debug, Clone)]
struct Renamed {
    /// The real name of the tool.
    name: String,
    /// Pairs of an alias and the real property key.
    keys: Vec<(String, String)>,
}

impl Declarations {
    pub(crate) fn new<'a>(specs: impl Iterator<Item = &'a ToolSpec>, dialect: Dialect) -> Self {
        let mut tools = Vec::new();
        let mut renamed = HashMap::new();
        let mut never_strict = Vec::new();
        for spec in specs {
            // In strict mode a model writes `null` for each member that it means to leave out,
            // which would clear that member in such a tool.
            if tells_null_from_absent(spec.input_schema()) {
                never_strict.push(tools.len());
            }

            let declared_name = alias(spec.name());
            let Adapted {
                schema,
                renamed: keys,
            } = adapt(spec.input_schema(), dialect);
            tools.push(declare(
                dialect,
                &declared_name,
                spec.description(),
                &schema,
            ));

            if declared_name != spec.name() || !keys.is_empty() {
                let name = spec.name().to_owned();
                renamed.insert(declared_name, Renamed { name, keys });
            }
        }

        Self {
            tools,
            renamed,
            never_strict,
            sent: Default::default(),
        }
    }

    /// Returns the declarations, one for each tool.
    pub fn as_slice(&self) -> &[Value] {
        &self.tools
    }

    /// Returns the real name and arguments of a call that the model made, with aliases undone.
    pub fn restore(&self, name: &str, mut arguments: Value) -> (String, Value) {
        let Some(renamed) = self.renamed.get(name) else {
            return (name.to_owned(), arguments);
        };
        for (aliased_key, real_key) in &renamed.keys {
            rename_key(&mut arguments, aliased_key, real_key);
        }
        (renamed.name.clone(), arguments)
    }

    /// Returns the name and arguments of a call as they were declared, with aliases applied.
    ///
    /// This is the inverse of [`restore`](Self::restore). Use it for the earlier calls in a
    /// transcript that is sent to the provider.
    pub fn disguise(&self, name: &str, mut arguments: Value) -> (String, Value) {
        let name = alias(name);
        if let Some(renamed) = self.renamed.get(&name) {
            for (aliased_key, real_key) in &renamed.keys {
                rename_key(&mut arguments, real_key, aliased_key);
            }
        }
        (name, arguments)
    }
}

/// Returns the declaration of one tool in a provider's format.
fn declare(dialect: Dialect, name: &str, description: &str, schema: &Value) -> Value {
    match dialect {
        Dialect::OpenAi => json!({
            "type": "function",
            "function": { "name": name, "description": description, "parameters": schema },
        }),
        // Unlike chat completions, Responses is strict unless told otherwise.
        Dialect::Responses => json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": schema,
            "strict": false,
        }),
        Dialect::Anthropic => {
            json!({ "name": name, "description": description, "input_schema": schema })
        }
        // Gemini rejects an object schema with no properties.
        Dialect::Gemini if schema["properties"] == json!({}) => {
            json!({ "name": name, "description": description })
        }
        Dialect::Gemini => {
            json!({ "name": name, "description": description, "parameters": schema })
        }
    }
}

fn rename_key(arguments: &mut Value, from: &str, to: &str) {
    if let Value::Object(members) = arguments
        && let Some(value) = members.shift_remove(from)
    {
        members.insert(to.to_owned(), value);
    }
}

impl serde::Serialize for Declarations {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.tools.serialize(serializer)
    }
}
