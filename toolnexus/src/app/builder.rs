//! Puts a toolkit together from annotated items, values, folders and config files.

use std::any::type_name;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::registry::AnnotatedSkill;
use super::selection::{Chosen, Replacement, Selection};
#[cfg(feature = "client")]
use super::sources::Sources;
use super::warnings;
use crate::support::error::{Error, Problem, fail_on_fatal};
use crate::support::limits::Limits;
use crate::tool::{Capabilities, StateMap, Tool};
use crate::toolkit::metrics::OnMetric;
use crate::toolkit::resources::{Primitive, Prompt, Resource};
use crate::toolkit::skills::Skill;
use crate::toolkit::{Approval, Fakes, Metric, Override, Settings, Shaping, ToolHooks, Toolkit};

/// Builds a [`Toolkit`] from annotated items, values, folders of skills and config files.
///
/// A builder starts empty, and discovers or loads nothing unless it is asked to. The methods that
/// add to it never fail. Mistakes are reported together by [`build`](Self::build), or by the
/// [`App`](crate::App) that is given the builder.
#[derive(Default)]
#[must_use]
pub struct ToolkitBuilder {
    pub(super) selection: Selection,
    pub(super) state: StateMap,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) fakes: Fakes,
    /// The names of the tools that only the agents of an app's own profile have.
    pub(super) private_tools: Vec<String>,
    pub(super) primitives: Vec<Primitive>,
    pub(super) skills: Vec<Skill>,
    pub(super) skill_folders: Vec<PathBuf>,
    pub(super) hooks: Vec<Arc<dyn ToolHooks>>,
    pub(super) observers: Vec<Arc<OnMetric>>,
    pub(super) settings: Settings,
    pub(super) approval: Approval,
    pub(super) shaping: Shaping,
    /// The lock file from the command line, which takes precedence over that of a config.
    #[cfg(feature = "config")]
    pub(crate) lock_flag: Option<PathBuf>,
    /// The mistakes that have been made so far, which are reported when the toolkit is built.
    pub(super) problems: Vec<Problem>,
    #[cfg(feature = "client")]
    pub(super) sources: Sources,
    #[cfg(feature = "config")]
    pub(crate) configs: Vec<crate::config::Config>,
    /// Cancelling this ends the wait for the sources at start-up.
    pub(crate) interrupt: CancellationToken,
}

impl Toolkit {
    /// Returns an empty [`ToolkitBuilder`].
    pub fn builder() -> ToolkitBuilder {
        ToolkitBuilder::default()
    }
}

impl ToolkitBuilder {
    /// Adds every annotated item in the program.
    ///
    /// The linker leaves out a crate that the binary never refers to, even the package's own
    /// `lib.rs`. To include such a crate, write `use that_crate as _;`.
    pub fn discover(mut self) -> Self {
        self.selection.includes_all = true;
        self
    }

    /// Selects the annotated item that is identified by the type `T`.
    fn choose<T: 'static>(mut self) -> Self {
        self.selection.chosen.push(Chosen::of::<T>());
        self
    }

    /// Adds one function or method that has `#[tool]`, `#[resource]` or `#[prompt]` on it.
    pub fn function<F: 'static>(self, _function: F) -> Self {
        self.choose::<F>()
    }

    /// Adds one constant that has `#[skill]` on it, as in `.skill_of::<ECHO>()`.
    pub fn skill_of<S: AnnotatedSkill>(self) -> Self {
        self.choose::<S>()
    }

    /// Adds one struct that has `#[agent]` on it, for an [`App`](crate::App) to serve.
    pub fn agent_of<A: 'static>(self) -> Self {
        self.choose::<A>()
    }

    /// Adds a value that implements [`Tool`], such as an [`FnTool`](crate::FnTool).
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Runs `fake` in place of the tool of the same name, whoever calls that. This is for tests.
    ///
    /// It reaches a tool that only one agent has, which [`tool`](Self::tool) does not. The real
    /// tool needs none of its state, and the fake keeps its schemas, its hints and its other
    /// options.
    ///
    /// [`build`](Self::build) fails if the program itself has no tool of that name. To hide the
    /// tool of a server, a peer or an API, add one of its name with `tool`.
    pub fn replace_tool(mut self, fake: impl Tool) -> Self {
        let name = fake.spec().name().to_owned();
        self.fakes.insert(name, Arc::new(fake));
        self
    }

    /// Does what [`replace_tool`](Self::replace_tool) does, for two functions that have `#[tool]`
    /// on them. `fake` is not served under its own name.
    ///
    /// ```
    /// use toolnexus::{Toolkit, json, tool};
    ///
    /// /// Charge a card.
    /// #[tool]
    /// async fn charge(cents: u32) -> String {
    ///     unreachable!("a test has charged {cents} cents")
    /// }
    ///
    /// #[tool]
    /// async fn fake_charge(cents: u32) -> String {
    ///     format!("pretended to charge {cents}")
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
    /// let builder = Toolkit::builder().function(charge).replace_function(charge, fake_charge);
    /// let outcome = builder.build().await?.execute("charge", json!({ "cents": 5 })).await;
    /// assert_eq!(outcome.text(), "pretended to charge 5");
    /// # Ok(()) }
    /// ```
    pub fn replace_function<Real: 'static, Fake: 'static>(
        mut self,
        _real: Real,
        _fake: Fake,
    ) -> Self {
        self.selection.replacements.push(Replacement {
            real: Chosen::of::<Real>(),
            fake: Chosen::of::<Fake>(),
        });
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

    /// Loads every SKILL.md under `folder`, at any depth.
    ///
    /// If two skills have the same name, the first is kept and a warning is logged.
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.skill_folders.push(folder.into());
        self
    }

    /// Provides the value for parameters of the type `State<T>`, and for `&self` in the annotated
    /// methods of `T`.
    ///
    /// To keep a handle to the value, pass an `Arc<T>`. Providing the same type twice makes
    /// [`build`](Self::build) fail.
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

    /// Adds a config file, or a JSON value of the same form.
    ///
    /// If several configs have a server with the same name, the last one is used. A file is
    /// watched, and [reloaded](Toolkit::reload) when it changes.
    #[cfg(feature = "config")]
    pub fn config(mut self, config: impl Into<crate::config::Config>) -> Self {
        self.configs.push(config.into());
        self
    }

    /// Sets the limits. A config file can override each of them.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Gives callers only an id for an error that was not meant for them, and logs its cause under
    /// that id. The config's `toolnexus.maskErrors` overrides this.
    ///
    /// That is a panic, or an error of another type that `?` has converted, such as a database's.
    /// A [`ToolError`](crate::ToolError) that was made with one of its functions or from a string
    /// still reaches the caller. This holds for tools, resources, prompts, handlers and undos.
    pub fn mask_errors(mut self, on: bool) -> Self {
        self.settings.masks_errors = on;
        self
    }

    /// Requires a person's approval for calls of some tools.
    ///
    /// The rules of repeated calls to this method, and those of the config, all apply.
    pub fn approval(mut self, approval: Approval) -> Self {
        if let Err(cause) = approval.verify() {
            self.problems.push(Problem::error(cause));
        }
        self.approval = self.approval.and(approval);
        self
    }

    /// Changes how a tool is served. `name` is the name that it would be served under otherwise,
    /// with its source's prefix.
    ///
    /// Several overrides of one tool, from here and from the config, are combined. Where two set
    /// the same thing the later wins, and that of the config is the latest.
    pub fn override_tool(mut self, name: impl Into<String>, change: Override) -> Self {
        self.shaping.overrides.add(name.into(), change);
        self
    }

    /// Sets the lock file, which records the definition of every tool. A config's `toolnexus.lock`
    /// replaces it.
    ///
    /// A source's tool is then served only while it is just as the file has it.
    /// [`Toolkit::write_lock`] writes the file, and [`Toolkit::check_lock`] shows what differs.
    #[cfg(feature = "client")]
    pub fn lock(mut self, path: impl Into<PathBuf>) -> Self {
        self.shaping.lock.path = Some(path.into());
        self
    }

    /// Has the [lock file](Self::lock) leave alone the sources whose names match one of `patterns`.
    #[cfg(feature = "client")]
    pub fn lock_except<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        let except = &mut self.shaping.lock.except;
        except.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Keeps more out of the results of tools than the secrets that the config expands.
    #[cfg(feature = "client")]
    pub fn redact(mut self, redaction: crate::toolkit::Redaction) -> Self {
        self.shaping.redaction = self.shaping.redaction.and(redaction);
        self
    }

    /// Adds hooks that run around every tool call. See [`ToolHooks`] for the order in which several
    /// of them run.
    pub fn hooks(mut self, hooks: impl ToolHooks) -> Self {
        self.hooks.push(Arc::new(hooks));
        self
    }

    /// Calls `callback` with each [`Metric`] of the toolkit, and of the model loops that use it.
    ///
    /// The callback runs as a part of the work that it measures, so it must not block.
    pub fn on_metric(mut self, callback: impl Fn(Metric<'_>) + Send + Sync + 'static) -> Self {
        self.observers.push(Arc::new(callback));
        self
    }

    /// Tells MCP servers that someone can answer their questions (elicitation). An
    /// [`App`](crate::App) does this itself.
    ///
    /// Servers older than the revision 2026-07-28 learn this only as they connect. Without this
    /// call they ask nothing, even if a [`Client`](crate::Client) with a `wait_for` could answer.
    pub fn attended(mut self) -> Self {
        self.settings.capabilities.form = true;
        self.settings.capabilities.url = true;
        self
    }

    /// Tells MCP servers that their requests can be relayed to this toolkit's own MCP clients,
    /// which may offer sampling and roots as well as answers to questions.
    pub(super) fn relaying(mut self) -> Self {
        self.settings.capabilities = Capabilities::RELAY;
        self
    }

    /// Builds the toolkit, and connects to its sources concurrently.
    ///
    /// This waits for the sources for up to [`Limits::startup_wait_ms`], and slower ones join when
    /// they are ready. A source that fails is not an error here, and does not affect the others.
    /// [`Toolkit::status`] shows its failure.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] with every fatal problem in the program and its settings. Examples
    /// are two tools with the same name, a `State<T>` with no value, a config file that cannot be
    /// read or parsed, and a folder of skills that does not exist. Problems that are not fatal,
    /// such as one broken server entry or SKILL.md, are logged instead.
    pub async fn build(self) -> Result<Toolkit, Error> {
        let mut problems = Vec::new();
        let plan = self.plan(&mut problems);
        fail_on_fatal(problems)?;
        let toolkit = plan.connect().await;
        warnings::log_when_ready(&toolkit, None);
        Ok(toolkit)
    }
}

impl std::fmt::Debug for ToolkitBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolkitBuilder")
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
