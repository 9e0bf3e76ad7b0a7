//! Applies the settings from the config and the command line to an app.

mod model;

use super::Setup;
use crate::agent::Agent;
use crate::config::settings::Merged;
use crate::llm::{Models, Style};
use crate::support::error::Problem;
use crate::support::limits::millis;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::names::wildcard_match;
use crate::tasks::store::Location;
use crate::toolkit::{Audit, Toolkit};

/// The settings from the command line. They take precedence over the config and the code.
#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) base_url: Option<String>,
    pub(crate) style: Option<Style>,
    pub(crate) model: Option<String>,
    pub(crate) store: Option<String>,
    pub(crate) public_url: Option<String>,
}

impl Setup {
    /// Applies `config` and the command line's flags on top of what the code has set.
    pub(super) fn configure(
        &mut self,
        mut config: Merged,
        toolkit: &Toolkit,
        problems: &mut Vec<Problem>,
    ) {
        let mut flags = std::mem::take(&mut self.flags);
        if let Some(url) = flags.store.as_ref().or(config.store.as_ref()) {
            self.configure_store(url, problems);
        }
        if let Some(url) = flags.public_url.take().or(config.public_url.take()) {
            self.public_url = Some(url);
        }
        #[cfg(feature = "console")]
        if let Some(has_console) = config.console {
            self.has_console = has_console;
        }

        self.allowed_hosts.append(&mut config.allowed_hosts);
        self.cors_origins.append(&mut config.cors_origins);
        if !config.encryption_keys.is_empty() {
            self.encryption_keys = std::mem::take(&mut config.encryption_keys);
        }
        self.configure_audit(&config);
        self.configure_mcp(&mut config);
        self.configure_root_agent(&mut config, toolkit, problems);
        self.configure_push(&config);
        if let Some(profile) = &mut self.a2a {
            profile.card_keys.append(&mut config.card_keys);
        }
        self.configure_models(&mut config, flags, &toolkit.settings().limits, problems);
        self.configure_search(&config);
        #[cfg(feature = "code")]
        self.configure_code_mode(&config);
    }

    fn configure_store(&mut self, url: &str, problems: &mut Vec<Problem>) {
        match Location::parse(url) {
            Ok(_) if self.store.is_some() => problems.push(Problem::error(
                "both `App::store` and `--store` or the config name a store; keep one",
            )),
            Ok(Location::Memory) => {}
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            Ok(_) => self.database_url = Some(url.into()),
            Err(cause) => problems.push(Problem::error(cause)),
        }
    }

    /// Applies the `audit` block, whose presence turns the audit on unless it says otherwise.
    fn configure_audit(&mut self, config: &Merged) {
        let Some(settings) = &config.audit else {
            return;
        };

        let mut audit = self.audit.take().unwrap_or_else(Audit::log);
        if settings.enabled == Some(false) {
            audit = Audit::off();
        } else if settings.arguments {
            audit = audit.with_arguments();
        }
        if let Some(retention_ms) = settings.retention_ms {
            audit = audit.retention(millis(retention_ms));
        }
        self.audit = Some(audit);
    }

    /// Applies the `mcpServer` block, which turns MCP on. Its filter is a part of the policy.
    fn configure_mcp(&mut self, config: &mut Merged) {
        let Some(block) = config.mcp_server.take() else {
            return;
        };

        let profile = self.mcp.get_or_insert_default();
        profile.name = block.name.or(profile.name.take());
        profile.version = block.version.or(profile.version.take());
    }

    /// Applies the `a2a` block, which turns A2A on and describes an agent over the whole toolkit.
    fn configure_root_agent(
        &mut self,
        config: &mut Merged,
        toolkit: &Toolkit,
        problems: &mut Vec<Problem>,
    ) {
        let Some(block) = config.a2a.take() else {
            return;
        };

        let skill_patterns = block.skills.unwrap_or_default();
        warn_of_unknown_skills(&skill_patterns, toolkit, problems);

        let (program_name, _) = self.name_and_version();
        let mut agent = Agent::over_toolkit(block.name.unwrap_or(program_name))
            .description(block.description.unwrap_or_default());
        if !skill_patterns.is_empty() {
            agent.skill_patterns = skill_patterns;
        }
        agent.version = block.version;
        agent.icon_url = block.icon_url;
        agent.documentation_url = block.documentation_url;
        agent.provider = block
            .provider
            .map(|provider| (provider.organization, provider.url));

        self.a2a.get_or_insert_default().root = Some(agent);
    }

    /// Applies the settings for push notifications, if A2A is served.
    fn configure_push(&mut self, config: &Merged) {
        let Some(profile) = &mut self.a2a else {
            return;
        };

        let settings = &config.push;
        if let Some(enabled) = settings.enabled {
            profile.push.enabled = enabled;
        }
        if let Some(allow_private) = settings.allow_private_urls {
            profile.push.allow_private = allow_private;
        }
        if let Some(delays_ms) = &settings.retry_backoff_ms {
            profile.push.backoff = delays_ms.iter().copied().map(millis).collect();
        }
    }

    /// Applies tool search to the model clients, and to the MCP server if the config asks for that.
    fn configure_search(&mut self, config: &Merged) {
        let Some(search) = &config.search else {
            return;
        };

        let Models { default, named } = &mut self.models;
        for client in default.iter_mut().chain(named.values_mut()) {
            *client = client.clone().tool_search(search.to_search());
        }
        if search.gateway
            && let Some(profile) = &mut self.mcp
        {
            profile.search = Some(search.to_search());
        }
    }

    /// Applies code mode to the model clients, and to MCP and the bridge if the config asks for
    /// that.
    #[cfg(feature = "code")]
    fn configure_code_mode(&mut self, config: &Merged) {
        let Some(code_mode) = config.code_mode.as_ref().filter(|it| it.enabled) else {
            return;
        };

        self.code_mode_for_clients = Some(code_mode.gateway);
        let Models { default, named } = &mut self.models;
        for client in default.iter_mut().chain(named.values_mut()) {
            *client = client.clone().code_mode();
        }
    }
}

/// Adds a warning for each pattern in `a2a.skills` that matches none of the toolkit's skills.
fn warn_of_unknown_skills(patterns: &[String], toolkit: &Toolkit, problems: &mut Vec<Problem>) {
    let skills = toolkit.skills();
    for pattern in patterns {
        if skills
            .iter()
            .any(|skill| wildcard_match(pattern, skill.name()))
        {
            continue;
        }
        let hint = did_you_mean(pattern, skills.iter().map(|skill| skill.name()));
        problems.push(Problem::warning(format!(
            "`a2a.skills` names {}, and there is no such skill{hint}",
            quoted(pattern)
        )));
    }
}
