//! Which agent a path leads to.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::http::StatusCode;
use futures_util::FutureExt as _;
use hashlink::LinkedHashMap;
use serde::Serialize;

use super::errors::no_agent;
use super::host::Host;
use super::paths::{PATH, is_reserved, join};
use super::resolver::{AgentResolver, Pattern, Route};
use super::settings::A2aProfile;
use super::target::{Hosted, Target};
use crate::agent::{Agent, NO_MODEL};
use crate::auth::Caller;
use crate::llm::{Client, Conversations};
use crate::support::error::{Problem, panic_message};
use crate::support::messages::quoted;
use crate::tool::ToolError;
use crate::toolkit::Toolkit;
use crate::wire::a2a::Fault;

pub(super) struct Directory {
    fixed: LinkedHashMap<String, Arc<Hosted>>,
    routes: Vec<(Pattern, Arc<dyn AgentResolver>)>,
    /// The agent at `/`.
    root: Option<Arc<Hosted>>,
    toolkit: Toolkit,
    client: Option<Client>,
    conversations: Option<Arc<Conversations>>,
    pub(super) version: String,
}

/// An agent that a caller may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentListing {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Where it is served, such as `/a2a/echo`.
    pub path: String,
}

impl Directory {
    pub(super) fn new(profile: A2aProfile, host: Host, problems: &mut Vec<Problem>) -> Self {
        let Host {
            toolkit,
            client,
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
            client,
            conversations,
            version,
        };
        let has_root = profile.root.is_some();
        for agent in profile.agents.into_iter().chain(profile.root) {
            if agent.handler.is_none() && agent.client.is_none() && directory.client.is_none() {
                problems.push(Problem::warning(format!(
                    "the agent `{}` will fail each task: {NO_MODEL}",
                    agent.name
                )));
            }
            problems.extend(directory.add(agent).err().map(Problem::error));
        }
        let defaults: Vec<_> = directory
            .fixed
            .values()
            .filter(|hosted| hosted.agent.is_default)
            .collect();
        if let [first, second, ..] = defaults[..] {
            let (first, second) = (&first.agent.name, &second.agent.name);
            problems.push(Problem::error(format!(
                "the agents `{first}` and `{second}` are both marked `default`; keep one"
            )));
        }
        let last = directory.fixed.values().next_back();
        directory.root = if has_root || directory.fixed.len() == 1 {
            last
        } else {
            defaults.first().copied()
        }
        .cloned();
        directory
            .fixed
            .extend(bridge.map(|bridge| (PATH.to_owned(), Arc::new(bridge.host()))));
        for (pattern, resolver) in profile.routes {
            match Pattern::parse(&pattern) {
                Ok(pattern) => directory.routes.push((pattern, resolver)),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        directory
    }

    fn add(&mut self, agent: Agent) -> Result<(), String> {
        let (name, steps) = (
            agent.name.clone(),
            agent.path.split('/').collect::<Vec<_>>(),
        );
        let is_odd = steps.iter().any(|step| matches!(*step, "" | "." | ".."))
            || steps[1..].iter().any(|step| is_reserved(step));
        if is_odd || steps[0] == PATH {
            return Err(format!(
                "the agent `{name}` cannot have the path {}, which is empty or reserved; give it another",
                quoted(&agent.path)
            ));
        }
        let path = join(&steps);
        match self
            .fixed
            .insert(path.clone(), self.host(agent, path.clone()))
        {
            Some(other) => Err(format!(
                "the agents `{}` and `{name}` both have the path `/a2a/{path}`; rename one",
                other.agent.name
            )),
            None => Ok(()),
        }
    }

    fn host(&self, mut agent: Agent, path: String) -> Arc<Hosted> {
        agent.path = path;
        let (public, extended) = (
            agent.view(&self.toolkit, false),
            agent.view(&self.toolkit, true),
        );
        Arc::new(Hosted {
            worker: agent.worker(self.client.as_ref(), self.conversations.as_ref()),
            public,
            extended,
            agent,
        })
    }

    pub(super) fn has_root(&self) -> bool {
        self.root.is_some()
    }

    /// A fixed agent, by its own path or with a tenant after it. No segments mean the root.
    pub(super) fn find_fixed(&self, segments: &[String]) -> Option<Target> {
        let Some((last, before)) = segments.split_last() else {
            return self.root.as_ref().map(|root| Target {
                is_root: true,
                ..Target::new(root, None)
            });
        };
        let exact = self
            .fixed
            .get(&join(segments))
            .map(|hosted| Target::new(hosted, None));
        exact.or_else(|| {
            self.fixed
                .get(&join(before))
                .map(|hosted| Target::new(hosted, Some(last)))
        })
    }

    pub(super) async fn find(&self, segments: &[String], caller: &Caller) -> Result<Target, Fault> {
        if let Some(target) = self.find_fixed(segments) {
            return Ok(target);
        }
        let (last, before) = segments.split_last().ok_or_else(no_agent)?;
        for (path, tenant) in [(segments, None), (before, Some(last))] {
            for (pattern, resolver) in &self.routes {
                let Some(params) = pattern.capture(path) else {
                    continue;
                };
                let route = Route {
                    params: params.clone(),
                    caller: caller.clone(),
                };
                if let Some(agent) = guarded(resolver.resolve(route))
                    .await
                    .map_err(unavailable)?
                {
                    return Ok(Target {
                        params,
                        ..Target::new(&self.host(agent, join(path)), tenant)
                    });
                }
            }
        }
        Err(no_agent())
    }

    pub(super) async fn list(&self, caller: &Caller) -> Result<Vec<AgentListing>, ToolError> {
        let listing = |agent: &Agent, path: &str| {
            let (name, description) = (agent.name.clone(), agent.description.clone());
            agent.allows(caller, None).then(|| AgentListing {
                name,
                description,
                path: format!("/a2a/{path}"),
            })
        };
        let mut found: Vec<_> = self
            .fixed
            .iter()
            .filter_map(|(path, hosted)| listing(&hosted.agent, path))
            .collect();
        for (_, resolver) in &self.routes {
            for agent in guarded(resolver.list(caller)).await? {
                let segments: Vec<_> = agent.path.split('/').map(str::to_owned).collect();
                found.extend(
                    listing(&agent, &join(&segments))
                        .filter(|_| self.find_fixed(&segments).is_none()),
                );
            }
        }
        Ok(found)
    }
}

async fn guarded<T>(resolving: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    let ended = AssertUnwindSafe(resolving).catch_unwind().await;
    ended.unwrap_or_else(|panic| {
        Err(ToolError::new(format!(
            "it panicked: {}",
            panic_message(&*panic)
        )))
    })
}

pub(super) fn unavailable(error: ToolError) -> Fault {
    tracing::error!("an agent resolver failed: {error}");
    Fault::http(
        StatusCode::SERVICE_UNAVAILABLE,
        "the agents cannot be looked up; try again",
    )
}
