//! How a toolkit presents itself over MCP.

use std::sync::Arc;
use std::time::Duration;

use crate::auth::Caller;
use crate::tool::Outcome;
use crate::toolkit::{Filter, ToolSearch};

/// The settings of the MCP server at `/mcp` and on stdio. The config's `mcpServer` block overrides
/// its name and version, and narrows its tools.
///
/// ```
/// use toolnexus::{Filter, McpProfile};
///
/// let profile = McpProfile::new()
///     .name("billing")
///     .tools(Filter::all().except(["admin_*"]))
///     .on_call(|call| eprintln!("{} took {:?}", call.name, call.elapsed));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct McpProfile {
    pub(crate) name: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) tools: Filter,
    pub(crate) search: Option<ToolSearch>,
    pub(super) instructions: String,
    pub(super) page_size: Option<usize>,
    pub(super) on_call: Option<Arc<OnCall>>,
}

type OnCall = dyn Fn(CallEvent<'_>) + Send + Sync;

/// A `tools/call` that has ended, or has stopped at a question.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CallEvent<'a> {
    /// The tool's name.
    pub name: &'a str,
    /// Who called it.
    pub caller: &'a Caller,
    /// How it went.
    pub outcome: &'a Outcome,
    /// How long it ran.
    pub elapsed: Duration,
}

impl McpProfile {
    /// Every tool, under the name `toolnexus`. With `serve!()` the name and version are your
    /// crate's.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the server's name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Sets the server's version.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: Some(version.into()),
            ..self
        }
    }

    /// Serves only the tools that pass `filter`. The others cannot be called either.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Lists a search in place of the tools when they are too many. By default every tool is
    /// listed.
    pub fn tool_search(self, search: ToolSearch) -> Self {
        Self {
            search: Some(search),
            ..self
        }
    }

    /// Tells clients how to use the server. The skills' catalogue and the upstreams' instructions
    /// follow it.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: text.into(),
            ..self
        }
    }

    /// Sets how many entries one page of a list has. The default is 1,000.
    pub fn page_size(self, entries: usize) -> Self {
        Self {
            page_size: Some(entries.max(1)),
            ..self
        }
    }

    /// Calls `callback` after each run of a tool, before the response is sent. It must not block.
    pub fn on_call(self, callback: impl Fn(CallEvent<'_>) + Send + Sync + 'static) -> Self {
        Self {
            on_call: Some(Arc::new(callback)),
            ..self
        }
    }
}

impl std::fmt::Debug for McpProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpProfile")
            .field("name", &self.name)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
