//! Tools as a model provider wants them declared, and the way back from its calls.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::schema::{Adapted, Dialect, adapt, alias};
use crate::tool::ToolSpec;

/// The `tools` of a request to one provider. It serialises as that array.
///
/// Schemas are adapted to what the provider accepts, and a name or a property key that it would
/// refuse gets a stand-in. So pass each call that comes back through [`restore`](Self::restore).
#[derive(Debug, Clone)]
pub struct Declarations {
    tools: Vec<Value>,
    /// By declared name, for the tools in which something was renamed.
    renamed: HashMap<String, Renamed>,
    /// Its JSON as an endpoint sends it, by whether that is strict and whether it caches.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there are no endpoints")
    )]
    pub(crate) sent: [[OnceLock<Box<RawValue>>; 2]; 2],
}

#[derive(Debug, Clone)]
struct Renamed {
    name: String,
    /// Each stand-in with its real key.
    keys: Vec<(String, String)>,
}

impl Declarations {
    pub(crate) fn new<'a>(specs: impl Iterator<Item = &'a ToolSpec>, dialect: Dialect) -> Self {
        let mut renamed = HashMap::new();
        let declare = |spec: &ToolSpec| {
            let (name, description) = (alias(spec.name()), spec.description());
            let Adapted {
                schema,
                renamed: keys,
            } = adapt(spec.input_schema(), dialect);
            if name != spec.name() || !keys.is_empty() {
                renamed.insert(
                    name.clone(),
                    Renamed {
                        name: spec.name().to_owned(),
                        keys,
                    },
                );
            }
            match dialect {
                Dialect::OpenAi => {
                    json!({ "type": "function", "function": { "name": name, "description": description, "parameters": schema } })
                }
                // Unlike chat completions, Responses is strict unless told otherwise.
                Dialect::Responses => {
                    json!({ "type": "function", "name": name, "description": description, "parameters": schema, "strict": false })
                }
                Dialect::Anthropic => {
                    json!({ "name": name, "description": description, "input_schema": schema })
                }
                // Gemini refuses an object with no properties.
                Dialect::Gemini if schema["properties"] == json!({}) => {
                    json!({ "name": name, "description": description })
                }
                Dialect::Gemini => {
                    json!({ "name": name, "description": description, "parameters": schema })
                }
            }
        };
        Self {
            tools: specs.map(declare).collect(),
            renamed,
            sent: Default::default(),
        }
    }

    /// One declaration for each tool.
    pub fn as_slice(&self) -> &[Value] {
        &self.tools
    }

    /// The real name and arguments of a call that the model made.
    pub fn restore(&self, name: &str, mut arguments: Value) -> (String, Value) {
        let Some(renamed) = self.renamed.get(name) else {
            return (name.to_owned(), arguments);
        };
        rename(
            &mut arguments,
            renamed.keys.iter().map(|(stand_in, real)| (stand_in, real)),
        );
        (renamed.name.clone(), arguments)
    }

    /// The reverse of [`restore`](Self::restore), for the earlier calls in a transcript.
    pub fn disguise(&self, name: &str, mut arguments: Value) -> (String, Value) {
        let name = alias(name);
        if let Some(renamed) = self.renamed.get(&name) {
            rename(
                &mut arguments,
                renamed.keys.iter().map(|(stand_in, real)| (real, stand_in)),
            );
        }
        (name, arguments)
    }
}

fn rename<'a>(arguments: &mut Value, keys: impl Iterator<Item = (&'a String, &'a String)>) {
    let Value::Object(members) = arguments else {
        return;
    };
    for (from, to) in keys {
        if let Some(value) = members.shift_remove(from) {
            members.insert(to.clone(), value);
        }
    }
}

impl serde::Serialize for Declarations {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.tools.serialize(serializer)
    }
}
