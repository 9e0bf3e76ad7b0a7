//! The agent that a request is for.

use std::sync::Arc;

use super::errors::no_agent;
use super::paths::{PATH, is_reserved};
use crate::agent::Agent;
use crate::auth::{Caller, Scope};
use crate::support::messages::quoted;
use crate::tasks::runtime::Worker;
use crate::toolkit::Toolkit;
use crate::wire::a2a::{Fault, Kind};

const MAX_TENANT: usize = 256;

/// An agent that is ready for work. Its path is as it stands in a URL.
pub(super) struct Hosted {
    pub(super) agent: Agent,
    pub(super) worker: Arc<dyn Worker>,
    pub(super) public: Toolkit,
    /// With the skills of authenticated callers.
    pub(super) extended: Toolkit,
}

/// The agent that one request is for.
pub(super) struct Target {
    pub(super) hosted: Arc<Hosted>,
    pub(super) tenant: Option<String>,
    pub(super) params: Vec<(String, String)>,
    pub(super) is_root: bool,
}

impl Hosted {
    pub(super) fn is_bridge(&self) -> bool {
        self.agent.path == PATH
    }
}

impl Target {
    pub(super) fn new(hosted: &Arc<Hosted>, tenant: Option<&String>) -> Self {
        Self {
            hosted: hosted.clone(),
            tenant: tenant.cloned(),
            params: Vec::new(),
            is_root: false,
        }
    }

    /// Adds the tenant that the body names, and checks that the agent is there for this caller.
    pub(super) fn admit(
        &mut self,
        caller: &Caller,
        stated: Option<String>,
    ) -> Result<Scope, Fault> {
        if let Some(stated) = stated
            && *self.tenant.get_or_insert_with(|| stated.clone()) != stated
        {
            return Err(Kind::InvalidParams.because("`tenant` is not the tenant in the path"));
        }
        let (agent, tenant) = (&self.hosted.agent, self.tenant.as_deref());
        if let Some(tenant) =
            tenant.filter(|tenant| tenant.len() > MAX_TENANT || is_reserved(tenant))
        {
            return Err(Kind::InvalidParams
                .because(format!("{} cannot be a tenant's name", quoted(tenant))));
        }
        agent
            .allows(caller, tenant)
            .then(|| Scope::new(caller, tenant, &agent.path))
            .ok_or_else(no_agent)
    }
}
