//! Turns a builder into a toolkit, in two phases: planning it, and then starting its sources.

use std::collections::HashMap;
use std::path::PathBuf;
#[cfg(feature = "config")]
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ToolkitBuilder;
#[cfg(feature = "config")]
use super::reload::{ConfigState, FromCode};
#[cfg(feature = "client")]
use super::sources::Sources;
use crate::agent::Agent;
use crate::support::carried::{Carried, Carry};
use crate::support::error::Problem;
use crate::support::limits::millis;
use crate::support::messages::{did_you_mean, quoted};
use crate::toolkit::skills::{self, Skill};
use crate::toolkit::{BuilderOutput, Fakes, Toolkit};

/// What a builder has found that is needed later, to serve or reload its toolkit.
///
/// It is stored in the toolkit, since an app may be given a toolkit that is already built.
#[derive(Clone, Default)]
pub(crate) struct AppInputs {
    /// The annotated agents that the builder selected.
    pub(super) agents: Vec<Agent>,
    /// The toolnexus settings of all the configs.
    #[cfg(feature = "config")]
    pub(super) config: crate::config::settings::Merged,
    #[cfg(feature = "config")]
    pub(super) config_state: Arc<ConfigState>,
    /// Whether the built-in tools were turned on by a config alone, which is not enough to serve
    /// them.
    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(super) has_config_only_builtins: bool,
}

impl Carried for BuilderOutput {
    type Value = AppInputs;
}

impl Toolkit {
    /// Returns what the builder left in this toolkit, or the defaults if it had no builder.
    pub(super) fn app_inputs(&self) -> AppInputs {
        let inputs = self.builder_output().get();
        inputs.map_or_else(AppInputs::default, |inputs| AppInputs::clone(inputs))
    }
}

/// A toolkit whose sources have not been started.
pub(crate) struct Plan {
    pub(crate) toolkit: Toolkit,
    #[cfg(feature = "client")]
    pub(crate) sources: Sources,
    /// Cancelling this ends the wait for the sources.
    interrupt: CancellationToken,
    /// Whether the toolkit was built for this plan, rather than given to it already running.
    pub(super) owns_toolkit: bool,
}

impl ToolkitBuilder {
    /// Builds the toolkit without starting its sources, and adds what is wrong to `problems`.
    pub(crate) fn plan(mut self, problems: &mut Vec<Problem>) -> Plan {
        problems.append(&mut self.problems);
        let given = self.tools.iter().map(|tool| tool.spec().name().to_owned());
        self.selection.given_names = given.collect();
        let mut inputs = self.read_configs(problems);

        let toolkit = Toolkit::with_settings(self.settings).and_hooks(&self.hooks);
        let shaping = self.shaping.prepare().unwrap_or_else(|cause| {
            problems.push(Problem::error(cause));
            Default::default()
        });
        toolkit.change_policy(self.approval, shaping, || {});
        for observer in self.observers {
            toolkit.metrics().observe(observer);
        }

        inputs.agents =
            self.selection
                .install(&toolkit, &mut self.state, &mut self.fakes, problems);
        let private_tools = inputs.agents.iter().flat_map(Agent::private_tools);
        self.private_tools.extend(private_tools);
        toolkit.builder_output().get_or_init(|| Carry::new(inputs));

        for tool in self.tools {
            if let Err(cause) = toolkit.insert(tool) {
                problems.push(Problem::error(cause));
            }
        }
        #[cfg(feature = "client")]
        self.sources.install(&toolkit, problems);
        for primitive in self.primitives {
            if let Err(cause) = toolkit.add_primitive(primitive) {
                problems.push(Problem::error(cause));
            }
        }
        add_skills(&toolkit, self.skills, &self.skill_folders, problems);
        add_fakes(&toolkit, self.fakes, self.private_tools, problems);

        Plan {
            toolkit,
            #[cfg(feature = "client")]
            sources: self.sources,
            interrupt: self.interrupt,
            owns_toolkit: true,
        }
    }

    /// Reads the configs, and adds their sources, tools and settings to this builder.
    #[cfg(feature = "config")]
    fn read_configs(&mut self, problems: &mut Vec<Problem>) -> AppInputs {
        let configs = std::mem::take(&mut self.configs);
        let code = FromCode {
            limits: self.settings.limits.clone(),
            approval: self.approval.clone(),
            shaping: std::mem::take(&mut self.shaping),
            lock_flag: self.lock_flag.take(),
        };
        let (config_state, loaded) = ConfigState::load(configs, code, problems);
        self.shaping = config_state.code.shaping_with(&loaded);

        for (_, server) in loaded.servers {
            self.sources.servers.push(server);
        }
        for (_, peer) in loaded.peers {
            self.sources.peers.push(peer);
        }

        let config = loaded.settings;
        self.skill_folders.extend(config.skills.iter().cloned());
        self.settings.limits = config.limits_over(self.settings.limits.clone());
        if let Some(masks_errors) = config.masks_errors {
            self.settings.masks_errors = masks_errors;
        }
        self.approval = self.approval.clone().and(config.approval.clone());

        self.sources
            .http
            .extend(config.sources.http.values().cloned());
        for agent in config.sources.agents.values() {
            self.tools.push(Arc::new(agent.clone().into_tool()));
        }
        #[cfg(feature = "openapi")]
        self.sources
            .apis
            .extend(config.sources.apis.values().cloned());
        #[cfg(feature = "builtins")]
        let has_config_only_builtins = self.sources.configure_builtins(&config.sources, problems);

        AppInputs {
            agents: Vec::new(),
            config,
            config_state,
            #[cfg(feature = "builtins")]
            has_config_only_builtins,
        }
    }

    #[cfg(not(feature = "config"))]
    fn read_configs(&mut self, _: &mut Vec<Problem>) -> AppInputs {
        AppInputs::default()
    }
}

/// Has each fake replace its tool. `names` are those of the tools that only agents have.
fn add_fakes(toolkit: &Toolkit, fakes: Fakes, mut names: Vec<String>, problems: &mut Vec<Problem>) {
    if fakes.is_empty() {
        return;
    }
    for tool in toolkit.own_tools() {
        names.push(tool.spec().name().to_owned());
        names.extend(tool.spec().private_tools.iter().cloned());
    }

    for name in fakes.keys().filter(|name| !names.contains(name)) {
        let mut hint = did_you_mean(name, names.iter().map(String::as_str));
        if hint.is_empty() {
            hint = "; to hide the tool of a server, a peer or an API, use `tool`".into();
        }
        problems.push(Problem::error(format!(
            "the program has no tool {} to replace{hint}",
            quoted(name)
        )));
    }
    toolkit.set_fakes(fakes);
}

/// Adds the skills that were given as values, and then those in `folders`.
///
/// A skill whose name is taken, also by an annotated skill, is left out with a warning.
fn add_skills(
    toolkit: &Toolkit,
    given: Vec<Skill>,
    folders: &[PathBuf],
    problems: &mut Vec<Problem>,
) {
    const PROGRAM: &str = "the program";

    let mut origins_by_name = HashMap::new();
    for skill in toolkit.skills() {
        origins_by_name.insert(skill.name().to_owned(), PROGRAM.to_owned());
    }

    let mut candidates = Vec::new();
    for skill in given {
        candidates.push((skill, PROGRAM.to_owned()));
    }
    for folder in folders {
        for (skill, file) in skills::load(folder, &toolkit.settings().limits, problems) {
            candidates.push((skill, file.display().to_string()));
        }
    }

    for (skill, origin) in candidates {
        if let Some(first) = origins_by_name.get(skill.name()) {
            problems.push(Problem::warning(format!(
                "{origin}: the skill `{}` is left out, since {first} has one of that name",
                skill.name()
            )));
        } else {
            origins_by_name.insert(skill.name().to_owned(), origin);
            toolkit.add_skill(skill);
        }
    }
}

impl Plan {
    /// Returns a plan with nothing to start, for a toolkit that is already running.
    pub(super) fn for_existing(toolkit: Toolkit) -> Self {
        Self {
            toolkit,
            #[cfg(feature = "client")]
            sources: Sources::default(),
            interrupt: CancellationToken::new(),
            owns_toolkit: false,
        }
    }

    /// Whether the toolkit has configs, which a reload may change.
    pub(super) fn may_reload(&self) -> bool {
        #[cfg(feature = "config")]
        return self.toolkit.app_inputs().config_state.has_configs();
        #[cfg(not(feature = "config"))]
        false
    }

    /// Returns the name and the path of each peer that is to be served, and has yet to be started.
    #[cfg(feature = "client")]
    pub(super) fn served_peers(&self) -> Vec<(String, String)> {
        let enabled = self.sources.peers.iter().filter(|peer| peer.enabled);
        enabled
            .filter_map(|peer| Some((peer.name.clone(), peer.served_path.clone()?)))
            .collect()
    }

    #[cfg(not(feature = "client"))]
    pub(super) fn served_peers(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Returns each source that has yet to be started.
    #[cfg(feature = "cli")]
    pub(crate) fn unstarted(&self) -> Vec<super::warnings::Unlisted> {
        let sources = &self.sources;
        let servers = (sources.servers.iter()).map(|it| (it.name.clone(), it.qualify("")));
        // A peer's tools are named after its card, so they could have any name.
        let peers = (sources.peers.iter()).map(|it| (it.name.clone(), String::new()));
        let unstarted = servers.chain(peers);
        #[cfg(feature = "openapi")]
        let unstarted = unstarted.chain(
            (sources.apis.iter())
                .map(|it| (it.name.clone(), crate::support::names::prefix_for(&it.name))),
        );
        unstarted
            .map(|(name, prefix)| super::warnings::Unlisted { name, prefix })
            .collect()
    }

    /// Returns the variables that the config gives to sources other than MCP servers, each with the
    /// name of one that gets it.
    #[cfg(feature = "cli")]
    pub(crate) fn variables_of_other_sources(&self) -> Vec<(String, String)> {
        self.toolkit.app_inputs().config.source_variables
    }

    /// Has every server start at once and stay up, for a command that needs its real lists.
    #[cfg(feature = "cli")]
    pub(crate) fn eagerly(mut self) -> Self {
        for server in &mut self.sources.servers {
            server.is_lazy = false;
            server.idle_timeout = None;
        }
        self
    }

    /// Starts the sources and the watcher of the config files, without waiting for them.
    pub(crate) fn start(self) -> Toolkit {
        #[cfg(feature = "client")]
        self.sources.start(&self.toolkit);
        #[cfg(feature = "config")]
        if self.owns_toolkit {
            self.toolkit.watch_configs();
        }
        self.toolkit
    }

    /// Starts the sources, and waits until they are ready or the limit for start-up has passed.
    pub(crate) async fn connect(self) -> Toolkit {
        let interrupt = self.interrupt.clone();
        let toolkit = self.start();

        let limit = millis(toolkit.settings().limits.startup_wait_ms);
        interrupt
            .run_until_cancelled(tokio::time::timeout(limit, toolkit.ready()))
            .await;
        toolkit
    }
}
