//! Puts a toolkit together from annotated items, values, folders and config files.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::app::registry::{AnnotatedSkill, Selection};
use crate::support::carried::Carried;
use crate::support::error::{Error, Problem, settle};
use crate::support::limits::{Limits, millis};
use crate::tool::{Capabilities, StateMap, Tool};
use crate::toolkit::metrics::OnMetric;
use crate::toolkit::resources::{Primitive, Prompt, Resource};
use crate::toolkit::skills::Skill;
use crate::toolkit::{Approval, BuilderOutput, Metric, Settings, ToolHooks, Toolkit};

/// Makes a [`Toolkit`]. It starts empty: nothing is discovered or loaded unless asked for.
#[derive(Default)]
#[must_use]
pub struct ToolkitBuilder {
    selection: Selection,
    state: StateMap,
    tools: Vec<Arc<dyn Tool>>,
    primitives: Vec<Primitive>,
    skills: Vec<Skill>,
    skill_folders: Vec<PathBuf>,
    hooks: Vec<Arc<dyn ToolHooks>>,
    observers: Vec<Arc<OnMetric>>,
    settings: Settings,
    problems: Vec<Problem>,
    #[cfg(feature = "client")]
    sources: Sources,
    #[cfg(feature = "config")]
    pub(crate) configs: Vec<crate::config::Config>,
    /// Ends the wait for servers and peers early.
    pub(crate) interrupt: CancellationToken,
}

#[cfg(feature = "client")]
#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) servers: Vec<crate::sources::mcp::McpServer>,
    pub(crate) peers: Vec<crate::sources::a2a::Peer>,
    http: Vec<crate::sources::http::HttpTool>,
    #[cfg(feature = "openapi")]
    pub(crate) apis: Vec<crate::sources::openapi::OpenApi>,
    #[cfg(feature = "builtins")]
    builtins: Option<crate::sources::builtins::Builtins>,
}

/// What the builder found that concerns whoever serves the toolkit.
#[derive(Clone, Default)]
pub(crate) struct Provisions {
    pub(crate) agents: Vec<Agent>,
    #[cfg(feature = "config")]
    pub(crate) own: crate::config::own::Merged,
    #[cfg(feature = "config")]
    pub(super) applied: Arc<super::reload::Applied>,
    /// The built-in tools were turned on by a config alone, which is not enough to serve them.
    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(super) withholds_builtins: bool,
}

impl Carried for BuilderOutput {
    type Value = Provisions;
}

/// A toolkit whose servers and peers have not been started.
pub(crate) struct Plan {
    pub(crate) toolkit: Toolkit,
    #[cfg(feature = "client")]
    pub(crate) sources: Sources,
    interrupt: CancellationToken,
    /// It has just been made from a builder.
    pub(super) is_new: bool,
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

    pub(crate) fn plan(mut self, problems: &mut Vec<Problem>) -> Plan {
        problems.append(&mut self.problems);
        let mut provisions = self.read_configs(problems);
        let toolkit = Toolkit::with_settings(self.settings).and_hooks(&self.hooks);
        self.observers
            .into_iter()
            .for_each(|observer| toolkit.metrics().observe(observer));
        provisions.agents = self.selection.install(&toolkit, &mut self.state, problems);
        toolkit.builder_output().get_or_init(|| provisions);
        problems.extend(
            self.tools
                .into_iter()
                .filter_map(|tool| toolkit.insert(tool).err())
                .map(Problem::error),
        );
        #[cfg(feature = "client")]
        self.sources.install(&toolkit, problems);
        problems.extend(
            self.primitives
                .into_iter()
                .filter_map(|primitive| toolkit.add_primitive(primitive).err())
                .map(Problem::error),
        );

        let mut origins: HashMap<_, _> = toolkit
            .skills()
            .iter()
            .map(|skill| (skill.name().to_owned(), "the program".to_owned()))
            .collect();
        let mut skills: Vec<_> = self
            .skills
            .into_iter()
            .map(|skill| (skill, "the program".to_owned()))
            .collect();
        for folder in &self.skill_folders {
            let loaded = crate::toolkit::skills::load(folder, &toolkit.settings().limits, problems);
            skills.extend(
                loaded
                    .into_iter()
                    .map(|(skill, file)| (skill, file.display().to_string())),
            );
        }
        for (skill, origin) in skills {
            if let Some(first) = origins.get(skill.name()) {
                problems.push(Problem::warning(format!(
                    "{origin}: the skill `{}` is left out, since {first} has one of that name",
                    skill.name()
                )));
            } else {
                origins.insert(skill.name().to_owned(), origin);
                toolkit.add_skill(skill);
            }
        }
        Plan {
            toolkit,
            #[cfg(feature = "client")]
            sources: self.sources,
            interrupt: self.interrupt,
            is_new: true,
        }
    }

    #[cfg(feature = "config")]
    fn read_configs(&mut self, problems: &mut Vec<Problem>) -> Provisions {
        #[cfg(feature = "builtins")]
        let files: Vec<_> = self
            .configs
            .iter()
            .filter_map(|config| Some(config.path()?.to_owned()))
            .collect();
        let (
            applied,
            crate::config::Loaded {
                servers,
                peers,
                own,
                ..
            },
        ) = super::reload::Applied::load(std::mem::take(&mut self.configs), problems);
        self.sources
            .servers
            .extend(servers.into_iter().map(|(_, server)| server));
        self.sources
            .peers
            .extend(peers.into_iter().map(|(_, peer)| peer));
        self.skill_folders.extend(own.skills.iter().cloned());
        self.settings.limits = own.limits_over(self.settings.limits.clone());
        self.settings.approval = self.settings.approval.clone().and(own.approval.clone());
        self.sources.http.extend(own.sources.http.values().cloned());
        self.tools.extend(
            own.sources
                .agents
                .values()
                .map(|agent| Arc::new(agent.clone().into_tool()) as _),
        );
        #[cfg(feature = "openapi")]
        self.sources.apis.extend(own.sources.apis.values().cloned());
        #[cfg(feature = "builtins")]
        let withholds_builtins = self
            .sources
            .configure_builtins(&own.sources, files, problems);
        Provisions {
            agents: Vec::new(),
            own,
            applied,
            #[cfg(feature = "builtins")]
            withholds_builtins,
        }
    }

    #[cfg(not(feature = "config"))]
    fn read_configs(&mut self, _: &mut Vec<Problem>) -> Provisions {
        Provisions::default()
    }
}

#[cfg(feature = "client")]
impl Sources {
    /// Returns whether it is the config alone that turns them on.
    #[cfg(all(feature = "builtins", feature = "config"))]
    fn configure_builtins(
        &mut self,
        given: &crate::config::Sources,
        files: Vec<PathBuf>,
        problems: &mut Vec<Problem>,
    ) -> bool {
        let in_code = self.builtins.take();
        if in_code.is_some() && (given.root.is_some() || given.allow_private_urls) {
            problems.push(Problem::error(
                "both `toolnexus.builtins` and `Builtins` in code set up the built-in tools; keep one",
            ));
        }
        let configured = given.builtins.as_ref().map(|_| {
            crate::sources::builtins::Builtins::new(given.root.clone().unwrap_or(".".into()))
                .allow_private_urls(given.allow_private_urls)
        });
        let is_configured_only = in_code.is_none();
        self.builtins = in_code
            .or(configured)
            .filter(|_| !given.forbids_builtins)
            .map(|mut builtins| {
                builtins.protected = files;
                builtins.tools(given.builtins.clone().unwrap_or_default())
            });
        is_configured_only && self.builtins.is_some()
    }

    /// Adds the tools that need no connection first.
    fn install(&mut self, toolkit: &Toolkit, problems: &mut Vec<Problem>) {
        for tool in std::mem::take(&mut self.http) {
            match tool.within(&toolkit.settings().limits) {
                Ok(tool) => problems.extend(toolkit.insert(tool).err().map(Problem::error)),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        #[cfg(feature = "builtins")]
        for tool in self
            .builtins
            .iter()
            .flat_map(|builtins| {
                builtins
                    .build()
                    .map_err(|cause| problems.push(Problem::error(cause)))
                    .unwrap_or_default()
            })
            .collect::<Vec<_>>()
        {
            let name = tool.spec().name().to_owned();
            if toolkit.insert(Arc::new(tool)).is_err() {
                problems.push(Problem::warning(format!(
                    "two tools are called `{name}`: the one from this program hides the built-in one"
                )));
            }
        }
    }
}

impl Plan {
    pub(crate) fn ready_made(toolkit: Toolkit) -> Self {
        Self {
            toolkit,
            #[cfg(feature = "client")]
            sources: Sources::default(),
            interrupt: CancellationToken::new(),
            is_new: false,
        }
    }

    /// Starts the servers and peers, and does not wait for them.
    pub(crate) fn start(self) -> Toolkit {
        #[cfg(feature = "client")]
        {
            self.sources
                .servers
                .into_iter()
                .for_each(|server| self.toolkit.add_server(server));
            self.sources
                .peers
                .into_iter()
                .for_each(|peer| self.toolkit.add_peer(peer));
            #[cfg(feature = "openapi")]
            self.sources
                .apis
                .into_iter()
                .for_each(|api| self.toolkit.add_openapi(api));
        }
        #[cfg(feature = "config")]
        if self.is_new {
            self.toolkit.watch_configs();
        }
        self.toolkit
    }

    pub(crate) async fn connect(self) -> Toolkit {
        let (interrupt, toolkit) = (self.interrupt.clone(), self.start());
        let wait = millis(toolkit.settings().limits.startup_wait_ms);
        interrupt
            .run_until_cancelled(tokio::time::timeout(wait, toolkit.ready()))
            .await;
        toolkit
    }
}

impl std::fmt::Debug for ToolkitBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolkitBuilder")
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
