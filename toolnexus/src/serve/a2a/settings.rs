//! The public settings of the A2A server.

use std::sync::Arc;
use std::time::Duration;

use super::AgentResolver;
#[cfg(feature = "client")]
use super::signing::CardKey;
use crate::agent::Agent;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::OnEnd;

/// The settings of the A2A server.
///
/// The server serves the toolkit's `#[agent]` agents as well as those that are added here.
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
    /// The agent from the config's `a2a` block. It is served at `/`, even if another agent is
    /// marked `default`.
    pub(crate) root: Option<Agent>,
    /// Whether to serve the bridge. `None` serves it if MCP is served too.
    pub(crate) bridge: Option<bool>,
    pub(crate) on_task: Option<Arc<OnEnd>>,
    pub(crate) push: PushSettings,
    #[cfg(feature = "client")]
    pub(crate) card_keys: Vec<CardKey>,
    pub(crate) routes: Vec<(String, Arc<dyn AgentResolver>)>,
}

#[derive(Debug, Clone)]
pub(crate) struct PushSettings {
    pub(crate) enabled: bool,
    pub(crate) allow_private: bool,
    /// The delay before each retry of a delivery.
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
    /// Creates the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves an agent at `/a2a/{its path}`.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Serves the agents that `resolver` finds at run time, at the paths below `/a2a/` that match
    /// `pattern`.
    ///
    /// Each segment of the pattern is a literal or a `{name}` parameter. Fixed agents match first,
    /// and then the routes in the order in which they were added.
    pub fn route(mut self, pattern: impl Into<String>, resolver: impl AgentResolver) -> Self {
        self.routes.push((pattern.into(), Arc::new(resolver)));
        self
    }

    /// Sets whether the tools are served as an agent at `/a2a/tools`.
    ///
    /// By default they are if MCP is served too.
    pub fn bridge(self, on: bool) -> Self {
        Self {
            bridge: Some(on),
            ..self
        }
    }

    /// Calls `callback` once for each A2A task, when the task has ended.
    ///
    /// The callback runs on the async runtime, so it must not block.
    pub fn on_task(self, callback: impl Fn(&TaskRecord) + Send + Sync + 'static) -> Self {
        Self {
            on_task: Some(Arc::new(callback)),
            ..self
        }
    }

    /// Signs every card with `key`. Call it again to sign with several keys while one replaces
    /// another.
    ///
    /// A signature vouches for the URLs on a card, so an app that is reached from other machines
    /// must also have a [`public_url`](crate::App::public_url).
    #[cfg(feature = "client")]
    pub fn sign_cards(mut self, key: CardKey) -> Self {
        self.card_keys.push(key);
        self
    }

    /// Sets whether callers may register webhooks for push notifications.
    ///
    /// The default is `true`. Push notifications need the feature `client`.
    pub fn push_notifications(mut self, on: bool) -> Self {
        self.push.enabled = on;
        self
    }

    /// Sets whether callers may register webhooks at private, loopback and other non-public
    /// addresses.
    ///
    /// The default is `false`, which guards against server-side request forgery.
    pub fn allow_private_push_urls(mut self, allow: bool) -> Self {
        self.push.allow_private = allow;
        self
    }

    /// Sets the delay before each retry of a failed push notification. The default is 1, 5 and 30
    /// seconds.
    ///
    /// After the last retry, the notification is dropped and a warning is logged.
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
