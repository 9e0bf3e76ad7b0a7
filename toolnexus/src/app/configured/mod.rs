//! Applies the config's own settings, and the command line's, to an app.

mod model;

use model::{client, with_flags};

use super::Setup;
use crate::agent::Agent;
use crate::config::own::{A2aBlock, Merged};
use crate::llm::Style;
use crate::support::error::Problem;
use crate::support::limits::millis;
use crate::support::messages::quoted;
use crate::tasks::store::Location;
use crate::toolkit::{Audit, Toolkit};

/// What the command line says. It wins over the config and the code.
#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) base_url: Option<String>,
    pub(crate) style: Option<Style>,
    pub(crate) model: Option<String>,
    pub(crate) store: Option<String>,
    pub(crate) public_url: Option<String>,
}

impl Setup {
    pub(super) fn configure(
        &mut self,
        own: Merged,
        toolkit: &Toolkit,
        problems: &mut Vec<Problem>,
    ) {
        let flags = std::mem::take(&mut self.flags);
        if let Some(url) = flags.store.as_ref().or(own.store.as_ref()) {
            match Location::parse(url) {
                Ok(_) if self.store.is_some() => problems.push(Problem::error(
                    "both `App::store` and `--store` or the config name a store; keep one",
                )),
                Ok(Location::Memory) => {}
                #[cfg(any(feature = "sqlite", feature = "postgres"))]
                Ok(_) => self.database_url = Some(url.as_str().into()),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        self.access.0.extend(own.access.into_iter().map(Into::into));
        self.operators.extend(own.operators);
        #[cfg(feature = "console")]
        {
            self.has_console = own.console.unwrap_or(self.has_console);
        }
        if let Some(settings) = own.audit {
            let audit = self.audit.take().unwrap_or_else(Audit::log);
            self.audit = Some(match (settings.enabled, settings.arguments) {
                (Some(false), _) => Audit::off(),
                (_, true) => audit.with_arguments(),
                (_, false) => audit,
            });
        }
        if let Some(tokens) = own.auth
            && self.authenticator.replace(tokens).is_some()
        {
            problems.push(Problem::error(
                "both `toolnexus.auth` and `App::authenticate` decide who may call; keep one",
            ));
        }
        self.allowed_hosts.extend(own.allowed_hosts);
        self.public_url = flags
            .public_url
            .clone()
            .or(own.public_url)
            .or(self.public_url.take());
        if let Some(block) = own.mcp_server {
            let profile = self.mcp.get_or_insert_default();
            (profile.name, profile.version) = (
                block.name.or(profile.name.take()),
                block.version.or(profile.version.take()),
            );
            profile.tools = profile.tools.clone().and(block.filter);
        }
        if let Some(block) = own.a2a {
            let agent = described(block, self.program().0, toolkit, problems);
            self.a2a.get_or_insert_default().root = Some(agent);
        }
        if let Some(push) = self.a2a.as_mut().map(|profile| &mut profile.push) {
            push.enabled = own.push.enabled.unwrap_or(push.enabled);
            push.allow_private = own.push.allow_private_urls.unwrap_or(push.allow_private);
            push.backoff = own
                .push
                .retry_backoff_ms
                .map_or(push.backoff.clone(), |waits| {
                    waits.into_iter().map(millis).collect()
                });
        }
        if flags.base_url.is_some()
            || flags.model.is_some()
            || own.llm.is_some() && self.client.is_none()
        {
            match client(
                with_flags(own.llm.unwrap_or_default(), flags),
                &toolkit.settings().limits,
            ) {
                Ok(client) => self.client = Some(client),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        if let Some(search) = own.search {
            self.client = self
                .client
                .take()
                .map(|client| client.tool_search(search.to_search()));
            self.mcp
                .iter_mut()
                .filter(|_| search.gateway)
                .for_each(|profile| profile.search = Some(search.to_search()));
        }
    }
}

fn described(
    block: A2aBlock,
    program: String,
    toolkit: &Toolkit,
    problems: &mut Vec<Problem>,
) -> Agent {
    let known = toolkit.skills();
    for name in block.skills.iter().flatten().filter(|name| {
        !known
            .iter()
            .any(|skill| crate::support::names::wildcard_match(name, skill.name()))
    }) {
        let hint =
            crate::support::messages::did_you_mean(name, known.iter().map(|skill| skill.name()));
        problems.push(Problem::warning(format!(
            "`a2a.skills` names {}, and there is no such skill{hint}",
            quoted(name)
        )));
    }
    let mut agent = Agent::over_toolkit(block.name.unwrap_or(program))
        .description(block.description.unwrap_or_default());
    agent.skill_patterns = block
        .skills
        .filter(|names| !names.is_empty())
        .unwrap_or(agent.skill_patterns);
    (agent.version, agent.provider) = (
        block.version,
        block
            .provider
            .map(|provider| (provider.organization, provider.url)),
    );
    agent
}
