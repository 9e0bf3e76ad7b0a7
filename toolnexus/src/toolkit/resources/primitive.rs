//! What resources, templates and prompts have in common.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{prompt, resource};
use crate::auth::Caller;
use crate::support::json::object_at;
use crate::support::schema::coerce;
use crate::tool::{Output, Tool, ToolError};

/// The most suggestions that the protocol allows in one reply.
const MAX_SUGGESTIONS: usize = 100;

/// The lists that an MCP server has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(crate) const ALL: [Self; 4] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// The MCP method that returns this list.
    pub(crate) fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of the method's result that holds the entries.
    pub(crate) fn result_member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    /// The member of an entry that identifies it.
    pub(crate) fn key_member(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    /// The server capability that covers this list.
    pub(crate) fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Templates => "resources",
        }
    }
}

/// A resource, a resource template or a prompt. MCP calls these, with tools, its primitives.
pub(crate) struct Primitive {
    /// The list in which it appears.
    pub(crate) list: List,
    /// False for the one primitive of each upstream server that reads any URI from it.
    pub(crate) is_listed: bool,
    /// The entry that describes it in that list.
    pub(crate) definition: Map<String, Value>,
    /// The tool that produces its content.
    pub(crate) tool: Arc<dyn Tool>,
    /// The upstream server that provides it, or `None` if it is the program's own.
    pub(crate) relay: Option<Arc<dyn Relay>>,
    /// Pairs of an argument's name and the function that completes it.
    pub(crate) completers: Vec<(String, Box<Completer>)>,
}

/// Suggests values for an argument, given what the user has typed so far.
type Completer = dyn Fn(String) -> BoxFuture<'static, Vec<String>> + Send + Sync;

/// The upstream server that provides a primitive, apart from reading it.
#[async_trait]
pub(crate) trait Relay: Send + Sync {
    /// Sends `completion/complete` to the server for `caller`, and returns its result.
    async fn complete(&self, params: Value, caller: &Caller) -> Result<Value, ToolError>;

    /// Subscribes `caller` to changes of `uri`, until the returned value is dropped.
    fn subscribe(&self, uri: &str, caller: &Caller) -> Result<Box<dyn Subscription>, ToolError>;

    /// Tells the server apart from any other, and from the one that replaces it in a reload.
    fn server_id(&self) -> usize;

    /// Whether the server has said that it serves resources.
    fn has_resources(&self) -> bool;

    /// When a result of the server's last gave `caller` a link to `uri`, if one has.
    fn last_linked(&self, uri: &str, caller: &Caller) -> Option<Instant>;
}

/// How often a subscription is [renewed](Subscription::renew) while a client listens for it.
pub(crate) const SUBSCRIPTION_RENEWAL: std::time::Duration = std::time::Duration::from_secs(15);

/// A subscription to a resource of an upstream server. Dropping it unsubscribes.
pub(crate) trait Subscription: Send {
    /// The id of the caller's own session in which it was made, if the server has one for each.
    fn session(&self) -> Option<u64>;

    /// The [id](Relay::server_id) of its server.
    fn server_id(&self) -> usize;

    /// Says that a client is still listening, which keeps that session from ending.
    fn renew(&self);
}

impl Primitive {
    /// Makes one of the program's own primitives, with the name, title, description, icons and
    /// `_meta` of `tool`.
    pub(super) fn own(list: List, tool: impl Tool) -> Self {
        let mut definition = tool.spec().to_definition();
        definition.retain(|member, _| {
            matches!(
                member.as_str(),
                "name" | "title" | "description" | "icons" | "_meta"
            )
        });
        Self {
            list,
            is_listed: true,
            definition,
            tool: Arc::new(tool),
            relay: None,
            completers: Vec::new(),
        }
    }

    /// Returns what identifies it in its list: a prompt's name, or a resource's URI or template.
    pub(crate) fn key(&self) -> &str {
        self.definition
            .get(self.list.key_member())
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Returns a server's primitive under another name.
    pub(in crate::toolkit) fn with_key(&self, key: String) -> Self {
        let mut definition = self.definition.clone();
        definition.insert(self.list.key_member().into(), key.into());
        Self {
            definition,
            tool: self.tool.clone(),
            relay: self.relay.clone(),
            completers: Vec::new(),
            ..*self
        }
    }

    pub(super) fn set_meta(&mut self, key: String, value: Value) {
        object_at(&mut self.definition, "_meta").insert(key, value);
    }

    pub(super) fn complete_with<F>(
        &mut self,
        argument: String,
        suggest: impl Fn(String) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Vec<String>> + Send + 'static,
    {
        self.completers
            .push((argument, Box::new(move |typed| suggest(typed).boxed())));
    }

    /// Returns the result of `completion/complete`.
    ///
    /// The suggestions come from the upstream server if there is one, or else from the argument's
    /// completer, or else from the `enum` in its schema.
    pub(crate) async fn complete(
        &self,
        params: Value,
        caller: &Caller,
    ) -> Result<Value, ToolError> {
        if let Some(relay) = &self.relay {
            return relay.complete(params, caller).await;
        }

        let argument = params["argument"]["name"].as_str().unwrap_or_default();
        let typed = params["argument"]["value"].as_str().unwrap_or_default();
        let completer = self.completers.iter().find(|(name, _)| name == argument);
        let mut values = match completer {
            Some((_, suggest)) => AssertUnwindSafe(async { suggest(typed.to_owned()).await })
                .catch_unwind()
                .await
                .map_err(|_| "the completion panicked")?,
            None => self.enum_values_starting_with(argument, typed),
        };

        let total = values.len();
        values.truncate(MAX_SUGGESTIONS);
        Ok(json!({
            "completion": { "values": values, "total": total, "hasMore": total > MAX_SUGGESTIONS },
        }))
    }

    /// Returns the values in the `enum` of an argument's schema that have `prefix`, ignoring case.
    fn enum_values_starting_with(&self, argument: &str, prefix: &str) -> Vec<String> {
        let schema = &self.tool.spec().input_schema()["properties"][argument];
        let Some(values) = schema["enum"].as_array() else {
            return Vec::new();
        };

        let prefix = prefix.to_lowercase();
        values
            .iter()
            .filter_map(Value::as_str)
            .filter(|value| value.to_lowercase().starts_with(&prefix))
            .map(str::to_owned)
            .collect()
    }

    /// Converts arguments, which MCP carries only as strings, to the types in the tool's schema.
    pub(crate) fn typed(&self, mut arguments: Value) -> Value {
        coerce(self.tool.spec().input_schema(), &mut arguments);
        arguments
    }

    /// Converts the tool's output to the result of `prompts/get`, or of `resources/read` for `uri`.
    /// `arguments` are those that it was called with.
    pub(crate) fn result(
        &self,
        uri: &str,
        arguments: &Value,
        mut output: Output,
    ) -> Map<String, Value> {
        let mut result = std::mem::take(&mut output.extra);
        if self.list == List::Prompts {
            result.entry("messages").or_insert_with(|| {
                output
                    .content()
                    .iter()
                    .map(|content| prompt::message("user", content))
                    .collect()
            });
        } else {
            let contents = result
                .entry("contents")
                .or_insert_with(|| resource::contents(self, uri, &output));
            if self.relay.is_some() && arguments["uri"] != uri {
                resource::replace_uri(contents, &arguments["uri"], uri);
            }
        }
        result
    }
}
