//! Serves agents over A2A. `jsonrpc` and `rest` are the two bindings of the same `operations`.

mod bridge;
mod card;
mod directory;
mod http;
mod jsonrpc;
mod operations;
mod params;
mod profile;
#[cfg(feature = "client")]
mod push;
mod resolver;
mod rest;
mod send;
mod webhooks;

use std::sync::Arc;

pub(crate) use bridge::Bridge;
pub use directory::AgentListing;
use directory::Directory;
pub(crate) use http::router;
pub use profile::A2aProfile;
pub use resolver::{AgentResolver, Route};

use crate::auth::Caller;
use crate::error::Problem;
use crate::gate::Gate;
use crate::llm::Client;
use crate::metrics::Metrics;
use crate::runtime::Runtime;
use crate::toolkit::Toolkit;

pub(crate) struct Service {
    directory: Directory,
    runtime: Arc<Runtime>,
    gate: Arc<Gate>,
    #[cfg(feature = "client")]
    pusher: Option<Arc<push::Pusher>>,
}

/// What the app shares with its A2A server.
pub(crate) struct Host {
    pub(crate) toolkit: Toolkit,
    pub(crate) client: Option<Client>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) metrics: Metrics,
    pub(crate) bridge: Option<Bridge>,
    /// For the cards of agents that state none.
    pub(crate) version: String,
}

impl Service {
    pub(crate) fn new(profile: A2aProfile, host: Host, problems: &mut Vec<Problem>) -> Arc<Self> {
        #[cfg(not(feature = "client"))]
        let _ = (&host.metrics, &profile.push);
        Arc::new(Self {
            #[cfg(feature = "client")]
            pusher: profile.push.enabled.then(|| push::Pusher::new(&profile.push, &host.runtime, &host.metrics)),
            runtime: host.runtime.clone(),
            gate: host.gate.clone(),
            directory: Directory::new(profile, host, problems),
        })
    }

    pub(crate) async fn list_agents(&self, caller: &Caller) -> Result<Vec<AgentListing>, crate::tool::ToolError> {
        self.directory.list(caller).await
    }

    /// Lets webhooks hear of the last events, for a short while. Stop the runtime first.
    pub(crate) async fn stop(&self) {
        #[cfg(feature = "client")]
        if let Some(pusher) = &self.pusher {
            pusher.stop().await;
        }
    }
}
