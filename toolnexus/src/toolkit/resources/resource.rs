//! Resources: content that a client reads by its URI.

use serde_json::{Map, Value, json};

use super::{List, Primitive, template};
use crate::support::json::to_value;
use crate::tool::{Content, Output, Tool};

/// A resource to serve over MCP. [`#[resource]`](macro@crate::resource) makes one from a function.
///
/// ```
/// use toolnexus::{FnTool, Resource, ToolSpec};
///
/// let spec = ToolSpec::new("note", "One note.");
/// let read = FnTool::new(spec, async |arguments, _| arguments.take::<String>("id"));
/// let resource = Resource::new("notes://{id}", read).with_mime_type("text/markdown");
/// ```
#[must_use]
pub struct Resource(pub(crate) Primitive);

impl Resource {
    /// Makes a resource that is read by calling `tool`.
    ///
    /// A `uri` with variables is a template. `{name}` matches one path segment and `{+name}`
    /// matches any text, and each is passed to the tool as the argument of that name.
    pub fn new(uri: impl Into<String>, tool: impl Tool) -> Self {
        let uri = uri.into();
        let list = if uri.contains('{') {
            List::Templates
        } else {
            List::Resources
        };

        let mut primitive = Primitive::own(list, tool);
        primitive
            .definition
            .insert(list.key_member().into(), uri.into());
        Self(primitive)
    }

    /// Sets the media type of the resource.
    ///
    /// The default is `application/json` if the tool returns structured data, and `text/plain` if
    /// it returns text.
    pub fn with_mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.0
            .definition
            .insert("mimeType".into(), mime_type.into().into());
        self
    }

    /// Sets the function that suggests values for `variable`, given what the user has typed.
    ///
    /// A variable whose type is an enum is completed from its schema, and needs no function.
    pub fn with_completion<F>(
        mut self,
        variable: impl Into<String>,
        suggest: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<String>> + Send + 'static,
    {
        self.0.complete_with(variable.into(), suggest);
        self
    }
}

impl Primitive {
    /// Returns the arguments for reading `uri`, or `None` if it does not match this URI or
    /// template.
    pub(crate) fn arguments_for(&self, uri: &str) -> Option<Value> {
        let variables = if self.list == List::Templates {
            template::capture(self.key(), uri)?
        } else if self.key() == uri {
            Map::new()
        } else {
            return None;
        };

        // An upstream server matches the URI against its own template.
        if self.relay.is_some() {
            return Some(json!({ "uri": uri }));
        }
        Some(self.typed(variables.into()))
    }
}

/// Converts a tool's output to the `contents` of the result of `resources/read`.
pub(super) fn contents(primitive: &Primitive, uri: &str, output: &Output) -> Value {
    let default_type = if output.structured().is_some() {
        "application/json"
    } else {
        "text/plain"
    };
    let text_type = primitive
        .definition
        .get("mimeType")
        .and_then(Value::as_str)
        .unwrap_or(default_type);

    let convert = |content: &Content| {
        if content.kind() == "resource" {
            return to_value(content)["resource"].take();
        }
        match content.as_media() {
            Some((mime_type, blob)) => json!({ "uri": uri, "mimeType": mime_type, "blob": blob }),
            None => json!({ "uri": uri, "mimeType": text_type, "text": content.describe() }),
        }
    };
    output.content().iter().map(convert).collect()
}

impl std::fmt::Debug for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Resource").field(&self.0.key()).finish()
    }
}
