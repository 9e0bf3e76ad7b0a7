//! Resources: content that a client reads by its URI.

use serde_json::{Value, json};

use super::{List, Primitive, template};
use crate::support::json::to_value;
use crate::tool::{Content, Output, Tool};

/// A resource to serve over MCP. [`#[resource]`](macro@crate::resource) makes one from a function.
///
/// ```
/// use toolnexus::{FnTool, Resource, ToolSpec};
///
/// let read = FnTool::new(ToolSpec::new("note", "One note."), async |arguments, _| arguments.take::<String>("id"));
/// let resource = Resource::new("notes://{id}", read).with_mime_type("text/markdown");
/// ```
#[must_use]
pub struct Resource(pub(crate) Primitive);

impl Resource {
    /// A resource that `tool` reads. In the URI, `{name}` stands for one segment and `{+name}` for
    /// any text, and each becomes the argument of that name.
    pub fn new(uri: impl Into<String>, tool: impl Tool) -> Self {
        let uri = uri.into();
        let mut primitive = Primitive::own(
            if uri.contains('{') {
                List::Templates
            } else {
                List::Resources
            },
            tool,
        );
        primitive
            .definition
            .insert(primitive.list.wire().2.into(), uri.into());
        Self(primitive)
    }

    /// Sets its media type. By default that of text is `text/plain`, and that of a struct
    /// `application/json`.
    pub fn with_mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.0
            .definition
            .insert("mimeType".into(), mime_type.into().into());
        self
    }

    /// Suggests values for `variable` from what has been typed. One that is an enum needs no such
    /// function.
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
    /// The arguments for reading `uri`, if it is this resource or fits this template.
    pub(crate) fn arguments_for(&self, uri: &str) -> Option<Value> {
        let variables = match self.list {
            List::Templates => template::capture(self.key(), uri)?,
            _ => (self.key() == uri).then(Default::default)?,
        };
        Some(if self.relay.is_some() {
            json!({ "uri": uri })
        } else {
            self.typed(variables.into())
        })
    }
}

pub(super) fn contents(primitive: &Primitive, uri: &str, output: &Output) -> Value {
    let usual = if output.structured().is_some() {
        "application/json"
    } else {
        "text/plain"
    };
    let mime_type = primitive
        .definition
        .get("mimeType")
        .and_then(Value::as_str)
        .unwrap_or(usual);
    let convert = |content: &Content| match content.as_media() {
        _ if content.kind() == "resource" => to_value(content)["resource"].take(),
        Some((mime_type, blob)) => json!({ "uri": uri, "mimeType": mime_type, "blob": blob }),
        None => json!({ "uri": uri, "mimeType": mime_type, "text": content.describe() }),
    };
    output.content().iter().map(convert).collect()
}

impl std::fmt::Debug for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Resource").field(&self.0.key()).finish()
    }
}
