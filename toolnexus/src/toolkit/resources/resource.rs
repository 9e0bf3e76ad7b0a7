//! Resources: content that a client reads by its URI.

use serde_json::{Map, Value, json};

use super::{List, Primitive, template};
use crate::support::json::to_value;
use crate::tool::{AppView, Content, FnTool, Icon, Output, Tool, ToolSpec, VIEW_MIME_TYPE};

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
    /// A `uri` with variables is an RFC 6570 template, and each variable is passed to the tool as
    /// the argument of that name. [`#[resource]`](macro@crate::resource) says what each form
    /// matches.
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

    /// Makes the resource that serves the view of the tool `name`.
    pub(super) fn for_view(uri: &str, name: &str, view: &AppView) -> Self {
        let html = view.html.clone();
        let read = move |_, _| std::future::ready(Ok(html.to_string()));
        let spec = ToolSpec::new(name, format!("The view of the tool `{name}`."));
        Self::new(uri, FnTool::unchecked(spec, read))
            .with_mime_type(VIEW_MIME_TYPE)
            .with_meta("ui", view.settings.clone())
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
        let is_template = self.list == List::Templates;
        if !is_template && self.key() != uri {
            return None;
        }
        // An upstream server takes the variables out of the URI itself.
        if self.relay.is_some() {
            let is_match = !is_template || template::matches(self.key(), uri);
            return is_match.then(|| json!({ "uri": uri }));
        }

        let variables = if is_template {
            template::capture(self.key(), uri)?
        } else {
            Map::new()
        };
        Some(self.typed(variables.into()))
    }
}

/// Gives the `contents` that a server has at `remote_uri` the URI under which they were read.
pub(super) fn replace_uri(contents: &mut Value, remote_uri: &Value, uri: &str) {
    for item in contents.as_array_mut().into_iter().flatten() {
        if let Some(own_uri) = item.get_mut("uri").filter(|own| *own == remote_uri) {
            *own_uri = uri.into();
        }
    }
}

/// Converts a tool's output to the `contents` of the result of `resources/read`.
pub(super) fn contents(primitive: &Primitive, uri: &str, output: &Output) -> Value {
    let default_type = if output.structured().is_some_and(|value| !value.is_string()) {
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
    let mut contents: Vec<Value> = output.content().iter().map(convert).collect();

    // A host takes a view's content security settings from what it reads, and not from the list.
    if let Some(ui) = primitive
        .definition
        .get("_meta")
        .and_then(|meta| meta.get("ui"))
    {
        for item in contents.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("_meta").or_insert_with(|| json!({ "ui": ui }));
        }
    }
    contents.into()
}

impl std::fmt::Debug for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Resource").field(&self.0.key()).finish()
    }
}
