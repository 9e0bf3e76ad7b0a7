//! Finds the agent that is served at a path.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::FutureExt as _;
use hashlink::LinkedHashMap;
use serde::Serialize;

use super::errors::agent_not_found;
use super::host::Host;
use super::paths::{BRIDGE_PATH, encode_path, is_usable};
#[cfg(feature = "client")]
use super::peers;
use super::resolver::{AgentResolver, Pattern, Route};
use super::settings::A2aProfile;
use super::target::{HostedAgent, Role, Target};
use crate::agent::{Agent, NO_MODEL};
use crate::auth::Caller;
use crate::llm::{Conversations, Models};
use crate::support::error::{Problem, panic_message};
use crate::support::messages::quoted;
use crate::tool::ToolError;
use crate::toolkit::Toolkit;
use crate::wire::a2a::Fault;

pub(super) struct Directory {
    /// The agents that are known at startup, by percent-encoded path.
    fixed: LinkedHashMap<String, Arc<HostedAgent>>,
    /// The resolvers of the agents that are found at run time.
    routes: Vec<(Pattern, Arc<dyn AgentResolver>)>,
    /// The agent at `/`.
    root: Option<Arc<HostedAgent>>,
    toolkit: Toolkit,
    models: Models,
    conversations: Option<Arc<Conversations>>,
    /// The version on the card of an agent that states none.
    pub(super) version: String,
}

/// An agent that a caller may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentListing {
    /// The agent's name.
    pub name: String,
    /// The agent's description.
    pub description: String,
    /// The path at which the agent is served, such as `/a2a/echo`.
    pub path: String,
}

impl Directory {
    /// Builds the directory, and adds any mistakes in the settings to `problems`.
    pub(super) fn new(profile: A2aProfile, host: Host, problems: &mut Vec<Problem>) -> Self {
        let Host {
            toolkit,
            models,
            conversations,
            version,
            bridge,
            ..
        } = host;
        let mut directory = Self {
            fixed: LinkedHashMap::new(),
            routes: Vec::new(),
            root: None,
            toolkit,
            models,
            conversations,
            version,
        };

        let has_configured_root = profile.root.is_some();
        for agent in profile.agents.into_iter().chain(profile.root) {
            if agent.needs_default_model() && directory.models.default.is_none() {
                problems.push(Problem::warning(format!(
                    "the agent `{}` will fail each task: {NO_MODEL}",
                    agent.name
                )));
            }
            if let Err(cause) = directory.add(agent) {
                problems.push(Problem::error(cause));
            }
        }

        // The agent at `/` is the configured one, which was added last, or the only one, or else
        // the one that is marked `default`. The bridge is added afterwards, so it never is.
        let marked_default = directory.default_agent(problems);
        directory.root = if has_configured_root || directory.fixed.len() == 1 {
            directory.fixed.values().next_back().cloned()
        } else {
            marked_default
        };
        if let Some(bridge) = bridge {
            directory
                .fixed
                .insert(BRIDGE_PATH.to_owned(), Arc::new(bridge.into_agent()));
        }

        for (pattern, resolver) in profile.routes {
            match Pattern::parse(&pattern) {
                Ok(pattern) => directory.routes.push((pattern, resolver)),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        directory
    }

    /// The first agent that is marked `default`. A second one is reported as a problem.
    fn default_agent(&self, problems: &mut Vec<Problem>) -> Option<Arc<HostedAgent>> {
        let mut defaults = self.fixed.values().filter(|hosted| hosted.agent.is_default);
        let first = defaults.next()?;
        if let Some(second) = defaults.next() {
            problems.push(Problem::error(format!(
                "the agents `{}` and `{}` are both marked `default`; keep one",
                first.agent.name, second.agent.name
            )));
        }
        Some(first.clone())
    }

    fn add(&mut self, agent: Agent) -> Result<(), String> {
        let name = agent.name.clone();
        let segments: Vec<_> = agent.path.split('/').collect();
        if !is_usable(&agent.path) {
            return Err(format!(
                "the agent `{name}` cannot have the path {}, which is empty or reserved; \
                 give it another",
                quoted(&agent.path)
            ));
        }

        let path = encode_path(&segments);
        let hosted = self.host(agent, path.clone());
        match self.fixed.insert(path.clone(), hosted) {
            Some(other) => Err(format!(
                "the agents `{}` and `{name}` both have the path `/a2a/{path}`; rename one",
                other.agent.name
            )),
            None => Ok(()),
        }
    }

    /// Prepares an agent to be served at `path`, which is percent-encoded.
    fn host(&self, mut agent: Agent, path: String) -> Arc<HostedAgent> {
        agent.path = path;
        agent.find_team(&self.toolkit);
        Arc::new(HostedAgent {
            public: agent.toolkit_for(&self.toolkit, /* is_authenticated */ false),
            extended: agent.toolkit_for(&self.toolkit, /* is_authenticated */ true),
            worker: agent.worker(&self.models, self.conversations.as_ref()),
            agent,
            role: Role::Own,
        })
    }

    /// Returns the fixed agent at a path, or else the peer that is served there.
    fn at(&self, segments: &[String]) -> Option<Arc<HostedAgent>> {
        let hosted = self.fixed.get(&encode_path(segments)).cloned();
        #[cfg(feature = "client")]
        let hosted = hosted.or_else(|| peers::find(&self.toolkit, segments));
        hosted
    }

    pub(super) fn has_root(&self) -> bool {
        self.root.is_some()
    }

    /// Finds the fixed agent or the peer whose path is `segments`, or is all but the last of them,
    /// which then names a tenant. An empty path finds the agent at `/`.
    pub(super) fn find_fixed(&self, segments: &[String]) -> Option<Target> {
        let Some((last, before)) = segments.split_last() else {
            return self.root.as_ref().map(|root| Target {
                is_root: true,
                ..Target::new(root, None)
            });
        };
        if let Some(hosted) = self.at(segments) {
            return Some(Target::new(&hosted, None));
        }
        Some(Target::new(&self.at(before)?, Some(last)))
    }

    /// Finds the agent at a path among the fixed agents, and then through the resolvers. As with a
    /// fixed agent, the last segment may name a tenant.
    pub(super) async fn find(&self, segments: &[String], caller: &Caller) -> Result<Target, Fault> {
        if let Some(target) = self.find_fixed(segments) {
            return Ok(target);
        }

        let (last, before) = segments.split_last().ok_or_else(agent_not_found)?;
        for (path, tenant) in [(segments, None), (before, Some(last))] {
            for (pattern, resolver) in &self.routes {
                let Some(params) = pattern.capture(path) else {
                    continue;
                };
                let route = Route {
                    params: params.clone(),
                    caller: caller.clone(),
                };
                let resolved = catch_panic(resolver.resolve(route)).await;
                if let Some(agent) = resolved.map_err(resolver_failed)? {
                    let hosted = self.host(agent, encode_path(path));
                    return Ok(Target {
                        params,
                        ..Target::new(&hosted, tenant)
                    });
                }
            }
        }
        Err(agent_not_found())
    }

    /// Lists the fixed agents, the peers and the resolved agents that allow `caller`.
    pub(super) async fn list(&self, caller: &Caller) -> Result<Vec<AgentListing>, ToolError> {
        let mut listings = Vec::new();
        for (path, hosted) in &self.fixed {
            if hosted.agent.allows(caller, None) {
                listings.push(listing(&hosted.agent, path));
            }
        }

        #[cfg(feature = "client")]
        for hosted in peers::all(&self.toolkit) {
            if !self.fixed.contains_key(&hosted.agent.path) {
                listings.push(listing(&hosted.agent, &hosted.agent.path));
            }
        }

        for (_, resolver) in &self.routes {
            for agent in catch_panic(resolver.list(caller)).await? {
                let segments: Vec<_> = agent.path.split('/').map(str::to_owned).collect();
                // A fixed agent at the same path would match first, and so hides this one.
                if agent.allows(caller, None) && self.find_fixed(&segments).is_none() {
                    listings.push(listing(&agent, &encode_path(&segments)));
                }
            }
        }
        Ok(listings)
    }
}

fn listing(agent: &Agent, path: &str) -> AgentListing {
    AgentListing {
        name: agent.name.clone(),
        description: agent.description.clone(),
        path: format!("/a2a/{path}"),
    }
}

/// Turns a panic in a resolver, which is the user's code, into an error.
async fn catch_panic<T>(
    resolving: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    match AssertUnwindSafe(resolving).catch_unwind().await {
        Ok(result) => result,
        Err(panic) => Err(ToolError::new(format!(
            "it panicked: {}",
            panic_message(&*panic)
        ))),
    }
}

/// Logs a resolver's error, and returns a 503 that does not reveal it to the caller.
pub(super) fn resolver_failed(error: ToolError) -> Fault {
    tracing::error!("an agent resolver failed: {error}");
    Fault::http(
        StatusCode::SERVICE_UNAVAILABLE,
        "the agents cannot be looked up; try again",
    )
}
