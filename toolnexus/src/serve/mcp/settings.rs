//! The public settings of the MCP server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::auth::Caller;
use crate::tool::Outcome;
use crate::toolkit::endpoint::McpEndpoint;
use crate::toolkit::{Filter, ToolSearch};

/// The settings of the MCP server at `/mcp` and on stdio.
///
/// The `mcpServer` block of a config file overrides the name and version, and narrows the tools.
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
    pub(crate) endpoints: BTreeMap<String, McpEndpoint>,
    pub(crate) search: Option<ToolSearch>,
    #[cfg(feature = "code")]
    pub(crate) has_code_mode: bool,
    pub(super) instructions: String,
    pub(super) page_size: Option<usize>,
    pub(super) on_call: Option<Arc<OnCall>>,
}

type OnCall = dyn Fn(CallEvent<'_>) + Send + Sync;

/// One run of a tool, as reported to [`McpProfile::on_call`].
///
/// The run has either ended or been suspended, for example to ask a question.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CallEvent<'a> {
    /// The tool's name.
    pub name: &'a str,
    /// The caller of the tool.
    pub caller: &'a Caller,
    /// The tool's output, error or suspension.
    pub outcome: &'a Outcome,
    /// How long the run took.
    pub elapsed: Duration,
}

impl McpProfile {
    /// Creates the default settings, which serve every tool under the server name `toolnexus`.
    ///
    /// With `serve!()`, the default name and version are those of your crate.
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

    /// Serves only the tools that pass `filter`. The others are neither listed nor callable.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Also serves a part of the toolkit at `/mcp/{name}`. An endpoint of the same name in the
    /// config replaces it.
    pub fn endpoint(mut self, name: impl Into<String>, endpoint: McpEndpoint) -> Self {
        self.endpoints.insert(name.into(), endpoint);
        self
    }

    /// Lists a tool search in place of the tools when there are too many of them.
    ///
    /// By default every tool is listed.
    pub fn tool_search(self, search: ToolSearch) -> Self {
        Self {
            search: Some(search),
            ..self
        }
    }

    /// Also serves the tool `run_code`, over MCP and the bridge, with which a client calls the
    /// other tools from a script. See [`Toolkit::with_code_mode`](crate::Toolkit::with_code_mode).
    #[cfg(feature = "code")]
    pub fn code_mode(self) -> Self {
        Self {
            has_code_mode: true,
            ..self
        }
    }

    /// Sets the instructions that tell clients how to use the server. By default there are none.
    ///
    /// The catalogue of skills and the instructions of upstream servers are appended to them.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: text.into(),
            ..self
        }
    }

    /// Sets the most entries on one page of a list. The default is 1,000, and 0 counts as 1.
    ///
    /// A page of skills never has more than 100 entries.
    pub fn page_size(self, entries: usize) -> Self {
        Self {
            page_size: Some(entries.max(1)),
            ..self
        }
    }

    /// Calls `callback` after each run of a tool, before the response is sent.
    ///
    /// The callback runs on the async runtime, so it must not block.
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
