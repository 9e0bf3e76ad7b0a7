//! What resources, templates and prompts have in common.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::{prompt, resource};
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

    /// Its method, the member of the result that holds it, and the member that names an entry.
    pub(crate) fn wire(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Tools => ("tools/list", "tools", "name"),
            Self::Prompts => ("prompts/list", "prompts", "name"),
            Self::Resources => ("resources/list", "resources", "uri"),
            Self::Templates => (
                "resources/templates/list",
                "resourceTemplates",
                "uriTemplate",
            ),
        }
    }

    /// The capability that it belongs to.
    pub(crate) fn capability(self) -> &'static str {
        if self == Self::Templates {
            "resources"
        } else {
            self.wire().1
        }
    }
}

/// A resource, a template or a prompt.
pub(crate) struct Primitive {
    pub(crate) list: List,
    /// Its entry in that list.
    pub(crate) definition: Map<String, Value>,
    pub(crate) tool: Arc<dyn Tool>,
    /// The server behind it, if it is not the program's own.
    pub(crate) relay: Option<Arc<dyn Relay>>,
    pub(crate) completers: Vec<(String, Box<Completer>)>,
}

type Completer = dyn Fn(String) -> BoxFuture<'static, Vec<String>> + Send + Sync;

/// What an upstream server does for its offers, beside giving them.
#[async_trait]
pub(crate) trait Relay: Send + Sync {
    async fn complete(&self, params: Value) -> Result<Value, ToolError>;

    /// Keeps the server reporting changes to `uri` for as long as the result lives.
    fn subscribe(&self, uri: &str) -> Box<dyn Subscription>;
}

/// A subscription to a resource of an upstream server. Dropping it unsubscribes.
pub(crate) trait Subscription: Send {}

impl Primitive {
    pub(super) fn own(list: List, tool: impl Tool) -> Self {
        let mut definition = tool.spec().to_definition();
        definition.retain(|member, _| matches!(member.as_str(), "name" | "title" | "description"));
        Self {
            list,
            definition,
            tool: Arc::new(tool),
            relay: None,
            completers: Vec::new(),
        }
    }

    /// Its name, its URI or its template.
    pub(crate) fn key(&self) -> &str {
        self.definition
            .get(self.list.wire().2)
            .and_then(Value::as_str)
            .unwrap_or_default()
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

    /// The result of `completion/complete`: from the argument's own function, or else from its
    /// schema.
    pub(crate) async fn complete(&self, params: Value) -> Result<Value, ToolError> {
        if let Some(relay) = &self.relay {
            return relay.complete(params).await;
        }
        let [name, typed] =
            ["name", "value"].map(|member| params["argument"][member].as_str().unwrap_or_default());
        let mut values = match self
            .completers
            .iter()
            .find(|(argument, _)| argument == name)
        {
            Some((_, suggest)) => {
                let suggesting =
                    std::panic::AssertUnwindSafe(async { suggest(typed.to_owned()).await });
                suggesting
                    .catch_unwind()
                    .await
                    .map_err(|_| "the completion panicked")?
            }
            None => {
                let choices = self.tool.spec().input_schema()["properties"][name]["enum"]
                    .as_array()
                    .into_iter()
                    .flatten();
                choices
                    .filter_map(Value::as_str)
                    .filter(|choice| choice.to_lowercase().starts_with(&typed.to_lowercase()))
                    .map(Into::into)
                    .collect()
            }
        };
        let total = values.len();
        values.truncate(MAX_SUGGESTIONS);
        Ok(
            json!({ "completion": { "values": values, "total": total, "hasMore": total > MAX_SUGGESTIONS } }),
        )
    }

    /// The tool's arguments, from ones that the protocol can carry only as text.
    pub(crate) fn typed(&self, mut arguments: Value) -> Value {
        crate::support::schema::coerce(self.tool.spec().input_schema(), &mut arguments);
        arguments
    }

    /// The result of `prompts/get`, or of `resources/read` for `uri`.
    pub(crate) fn result(&self, uri: &str, mut output: Output) -> Map<String, Value> {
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
            result
                .entry("contents")
                .or_insert_with(|| resource::contents(self, uri, &output));
        }
        result
    }
}
