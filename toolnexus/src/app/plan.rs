//! Turns a builder into a toolkit.

use std::collections::HashMap;
#[cfg(feature = "config")]
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ToolkitBuilder;
#[cfg(feature = "client")]
use super::sources::Sources;
use crate::agent::Agent;
use crate::support::carried::Carried;
use crate::support::error::Problem;
use crate::support::limits::millis;
use crate::toolkit::{BuilderOutput, Toolkit};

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

impl ToolkitBuilder {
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
