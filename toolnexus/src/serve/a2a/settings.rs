//! The settings of the A2A server.

use std::sync::Arc;
use std::time::Duration;

use super::AgentResolver;
use crate::agent::Agent;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::OnEnd;

/// The settings of the A2A server. It serves the toolkit's annotated agents, and those added here.
///
/// ```
/// use toolnexus::{A2aProfile, Agent, a2a::Route};
///
/// let profile = A2aProfile::new()
///     .agent(Agent::over_toolkit("Help desk"))
///     .route("{org}/{agent_key}", async |route: Route| {
///         let name = route.param("agent_key")?;
///         (route.caller().name() == route.param("org")).then(|| Agent::new(name))
///     })
///     .on_task(|record| eprintln!("{} is {}", record.task().id, record.task().state()));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct A2aProfile {
    pub(crate) agents: Vec<Agent>,
    /// The agent of the config's `a2a` block, which is at `/` whatever the others say.
    pub(crate) root: Option<Agent>,
    pub(crate) bridge: Option<bool>,
    pub(crate) on_task: Option<Arc<OnEnd>>,
    pub(crate) push: PushSettings,
    pub(super) routes: Vec<(String, Arc<dyn AgentResolver>)>,
}

#[derive(Debug, Clone)]
pub(crate) struct PushSettings {
    pub(crate) enabled: bool,
    pub(crate) allow_private: bool,
    pub(crate) backoff: Vec<Duration>,
}

impl Default for PushSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            allow_private: false,
            backoff: [1, 5, 30].map(Duration::from_secs).into(),
        }
    }
}

impl A2aProfile {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves an agent at `/a2a/{its path}`.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Finds the agents below `/a2a/` whose paths fit `pattern` at run time. Fixed agents match
    /// first.
    pub fn route(mut self, pattern: impl Into<String>, resolver: impl AgentResolver) -> Self {
        self.routes.push((pattern.into(), Arc::new(resolver)));
        self
    }

    /// Serves the tools at `/a2a/tools`, or does not. By default they are there if MCP is served
    /// too.
    pub fn bridge(self, on: bool) -> Self {
        Self {
            bridge: Some(on),
            ..self
        }
    }

    /// Calls `callback` once for each task, when it has ended. It must not block.
    pub fn on_task(self, callback: impl Fn(&TaskRecord) + Send + Sync + 'static) -> Self {
        Self {
            on_task: Some(Arc::new(callback)),
            ..self
        }
    }

    /// Offers push notifications, as by default, or does not. They need the feature `client`.
    pub fn push_notifications(mut self, on: bool) -> Self {
        self.push.enabled = on;
        self
    }

    /// Lets callers register webhooks at private, loopback and other non-public addresses.
    pub fn allow_private_push_urls(mut self, allow: bool) -> Self {
        self.push.allow_private = allow;
        self
    }

    /// Sets the wait before each retry of a delivery. The default is 1, 5 and 30 seconds.
    pub fn push_retry_backoff(mut self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.push.backoff = waits.into_iter().collect();
        self
    }
}

impl std::fmt::Debug for A2aProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("A2aProfile")
            .field("agents", &self.agents)
            .field("push", &self.push)
            .finish_non_exhaustive()
    }
}
