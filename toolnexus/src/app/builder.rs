//! Puts a toolkit together from annotated items, values, folders and config files.

use std::any::{TypeId, type_name};
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::plan::Provisions;
use super::registry::AnnotatedSkill;
use super::selection::Selection;
#[cfg(feature = "client")]
use super::sources::Sources;
use crate::support::error::{Error, Problem, settle};
use crate::support::limits::Limits;
use crate::tool::{Capabilities, StateMap, Tool};
use crate::toolkit::metrics::OnMetric;
use crate::toolkit::resources::{Primitive, Prompt, Resource};
use crate::toolkit::skills::Skill;
use crate::toolkit::{Approval, Metric, Settings, ToolHooks, Toolkit};

/// Makes a [`Toolkit`]. It starts empty: nothing is discovered or loaded unless asked for.
#[derive(Default)]
#[must_use]
pub struct ToolkitBuilder {
    pub(super) selection: Selection,
    pub(super) state: StateMap,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) primitives: Vec<Primitive>,
    pub(super) skills: Vec<Skill>,
    pub(super) skill_folders: Vec<PathBuf>,
    pub(super) hooks: Vec<Arc<dyn ToolHooks>>,
    pub(super) observers: Vec<Arc<OnMetric>>,
    pub(super) settings: Settings,
    pub(super) problems: Vec<Problem>,
    #[cfg(feature = "client")]
    pub(super) sources: Sources,
    #[cfg(feature = "config")]
    pub(crate) configs: Vec<crate::config::Config>,
    /// Ends the wait for servers and peers early.
    pub(crate) interrupt: CancellationToken,
}

impl Toolkit {
    /// Starts to build a toolkit.
    pub fn builder() -> ToolkitBuilder {
        ToolkitBuilder::default()
    }

    pub(crate) fn provisions(&self) -> Provisions {
        self.builder_output().get().cloned().unwrap_or_default()
    }
}

impl ToolkitBuilder {
    /// Takes every annotated item in the program.
    ///
    /// The linker leaves out a crate that the binary never names, its own `lib.rs` included. Name
    /// it with `use that_crate as _;`.
    pub fn discover(mut self) -> Self {
        self.selection.all = true;
        self
    }

    fn choose<T: 'static>(mut self) -> Self {
        self.selection
            .chosen
            .push((TypeId::of::<T>(), type_name::<T>()));
        self
    }

    /// Takes one function or method that has `#[tool]`, `#[resource]` or `#[prompt]` on it.
    pub fn function<F: 'static>(self, _function: F) -> Self {
        self.choose::<F>()
    }

    /// Takes one constant that has `#[skill]` on it, as in `.skill_of::<ECHO>()`.
    pub fn skill_of<S: AnnotatedSkill>(self) -> Self {
        self.choose::<S>()
    }

    /// Takes one struct that has `#[agent]` on it, for an [`App`](crate::App) to serve.
    pub fn agent_of<A: 'static>(self) -> Self {
        self.choose::<A>()
    }

    /// Adds any other tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a resource for MCP clients.
    pub fn resource(mut self, resource: Resource) -> Self {
        self.primitives.push(resource.0);
        self
    }

    /// Adds a prompt for MCP clients.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self.primitives.push(prompt.0);
        self
    }

    /// Adds a skill.
    pub fn skill(mut self, skill: Skill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Loads every SKILL.md under `folder`, at any depth. Of two skills with one name the first
    /// counts.
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.skill_folders.push(folder.into());
        self
    }

    /// Gives the value for parameters of the type `State<T>`, and for `&self` of that type. To keep
    /// a handle to it, give an `Arc<T>`.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        if !self.state.insert(value) {
            self.problems.push(Problem::error(format!(
                "the state `{}` is given twice; wrap one in a type of its own",
                type_name::<T>()
            )));
        }
        self
    }

    /// Adds an MCP server.
    #[cfg(feature = "client")]
    pub fn server(mut self, server: crate::sources::mcp::McpServer) -> Self {
        self.sources.servers.push(server);
        self
    }

    /// Adds an A2A peer.
    #[cfg(feature = "client")]
    pub fn peer(mut self, peer: impl Into<crate::sources::a2a::Peer>) -> Self {
        self.sources.peers.push(peer.into());
        self
    }

    /// Adds a tool that makes one HTTP request.
    #[cfg(feature = "client")]
    pub fn http(mut self, tool: crate::sources::http::HttpTool) -> Self {
        self.sources.http.push(tool);
        self
    }

    /// Adds a tool for each operation of an API.
    #[cfg(feature = "openapi")]
    pub fn openapi(mut self, api: crate::sources::openapi::OpenApi) -> Self {
        self.sources.apis.push(api);
        self
    }

    /// Turns on built-in tools. A config's `builtins` can turn some or all of them off again.
    #[cfg(feature = "builtins")]
    pub fn builtins(mut self, builtins: crate::sources::builtins::Builtins) -> Self {
        self.sources.builtins = Some(builtins);
        self
    }

    /// Reads a config file, or a JSON value of the same form. A later one wins by server name.
    ///
    /// A file is watched, and [reloaded](Toolkit::reload) when it changes.
    #[cfg(feature = "config")]
    pub fn config(mut self, config: impl Into<crate::config::Config>) -> Self {
        self.configs.push(config.into());
        self
    }

    /// Sets the limits. A config file can change each of them.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Adds tools that wait for a person's yes.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.settings.approval = self.settings.approval.and(approval);
        self
    }

    /// Adds hooks around every call.
    pub fn hooks(mut self, hooks: impl ToolHooks) -> Self {
        self.hooks.push(Arc::new(hooks));
        self
    }

    /// Calls `callback` with each [`Metric`] of the toolkit, and of the models that use it. It must
    /// not block.
    pub fn on_metric(mut self, callback: impl Fn(Metric<'_>) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(callback));
        self
    }

    /// Tells MCP servers that someone can answer their questions. An [`App`](crate::App) does this
    /// itself.
    ///
    /// Servers older than the revision 2026-07-28 are told only as they connect, so without this
    /// they ask nothing, even of a [`Client`](crate::Client) with a `wait_for`.
    pub fn attended(mut self) -> Self {
        self.settings.capabilities = Capabilities {
            form: true,
            url: true,
            ..self.settings.capabilities
        };
        self
    }

    /// The same for a toolkit whose callers may be MCP clients, which may have a model and roots
    /// too.
    pub(super) fn relaying(mut self) -> Self {
        self.settings.capabilities = Capabilities::RELAY;
        self
    }

    /// Starts the servers and peers side by side, and waits for them up to the limit
    /// `startup_wait_ms`.
    ///
    /// One that fails is marked so in [`Toolkit::status`], and costs no other. A mistake in the
    /// program or in its own settings is an error that lists every such problem.
    pub async fn build(self) -> Result<Toolkit, Error> {
        let mut problems = Vec::new();
        let plan = self.plan(&mut problems);
        settle(problems)?;
        Ok(plan.connect().await)
    }
}

impl std::fmt::Debug for ToolkitBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolkitBuilder")
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
