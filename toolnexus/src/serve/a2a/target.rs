//! The agent and tenant that a request is addressed to.

use std::sync::Arc;

use super::errors::agent_not_found;
use super::paths::{BRIDGE_PATH, is_reserved};
use crate::agent::Agent;
use crate::auth::{Caller, Scope};
use crate::support::messages::quoted;
use crate::tasks::runtime::Worker;
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Fault, Kind};

const MAX_TENANT_BYTES: usize = 256;

/// An agent that is ready to be served. Its `path` is percent-encoded.
pub(super) struct HostedAgent {
    pub(super) agent: Agent,
    pub(super) worker: Arc<dyn Worker>,
    /// The agent's tools and skills for anonymous callers.
    pub(super) public: Toolkit,
    /// The agent's tools and skills for authenticated callers, which include its extended skills.
    pub(super) extended: Toolkit,
    pub(super) role: Role,
}

/// Whose agent it is.
pub(super) enum Role {
    /// It is this program's.
    Own,
    /// It stands for a peer. There is no client while the peer's card cannot be used.
    #[cfg(feature = "client")]
    Peer(Option<crate::sources::a2a::Client>),
}

/// The agent that one request is addressed to, and what its path says.
pub(super) struct Target {
    pub(super) hosted: Arc<HostedAgent>,
    pub(super) tenant: Option<String>,
    /// The parameters that the route pattern captured, if a resolver found the agent.
    pub(super) params: Vec<(String, String)>,
    /// Whether the request came to `/`, and not to a path below `/a2a/`.
    pub(super) is_root: bool,
}

impl HostedAgent {
    pub(super) fn is_bridge(&self) -> bool {
        self.agent.path == BRIDGE_PATH
    }

    pub(super) fn is_peer(&self) -> bool {
        !matches!(self.role, Role::Own)
    }

    /// Fails for a peer that has no card to show, and can take no message.
    pub(super) fn check_available(&self) -> Result<(), Fault> {
        #[cfg(feature = "client")]
        if matches!(self.role, Role::Peer(None)) {
            // The cause names the peer's address, so it is only in the log and in the status.
            return Err(Fault::http(
                axum::http::StatusCode::SERVICE_UNAVAILABLE,
                "the agent behind this path cannot be reached or is not trusted; try again",
            ));
        }
        Ok(())
    }
}

impl Target {
    pub(super) fn new(hosted: &Arc<HostedAgent>, tenant: Option<&String>) -> Self {
        Self {
            hosted: hosted.clone(),
            tenant: tenant.cloned(),
            params: Vec::new(),
            is_root: false,
        }
    }

    /// Checks the tenant and that the agent allows `caller`, and returns the scope of their tasks.
    ///
    /// The tenant may be named in the path, in the operation's parameters, or in both if they
    /// agree. An agent that does not allow the caller is reported as not found.
    pub(super) fn admit(
        &mut self,
        caller: &Caller,
        tenant_in_params: Option<String>,
    ) -> Result<Scope, Fault> {
        match (&self.tenant, tenant_in_params) {
            (Some(in_path), Some(in_params)) if *in_path != in_params => {
                return Err(
                    Kind::InvalidParams.with_message("`tenant` is not the tenant in the path")
                );
            }
            (None, in_params) => self.tenant = in_params,
            (Some(_), _) => {}
        }

        let tenant = self.tenant.as_deref();
        if let Some(tenant) = tenant
            && (tenant.len() > MAX_TENANT_BYTES || is_reserved(tenant))
        {
            let message = format!("{} cannot be a tenant's name", quoted(tenant));
            return Err(Kind::InvalidParams.with_message(message));
        }

        let agent = &self.hosted.agent;
        if !agent.allows(caller, tenant) {
            return Err(agent_not_found());
        }
        Ok(Scope::new(caller, tenant, &agent.path))
    }
}
