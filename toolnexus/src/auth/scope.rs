//! The key under which tasks and conversations are kept apart.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Caller;

/// Whose a task or a conversation is. Outside its scope it does not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    caller: Option<Arc<str>>,
    tenant: Option<Arc<str>>,
    agent: Arc<str>,
}

impl Scope {
    /// Stands in place of the agent in the scope of an MCP task. No agent's path starts with a
    /// slash.
    pub(crate) const MCP_AGENT: &str = "/mcp";

    /// The scope of this caller's work with this agent.
    pub fn new(caller: &Caller, tenant: Option<&str>, agent: &str) -> Self {
        Self {
            caller: caller.name().map(Into::into),
            tenant: tenant.map(Into::into),
            agent: agent.into(),
        }
    }

    /// The caller's name, unless they are anonymous.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// The tenant named in the request, if any.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// Whether this is the scope of a tool's call over MCP, and not of an agent's work.
    pub(crate) fn is_mcp(&self) -> bool {
        &*self.agent == Self::MCP_AGENT
    }

    /// The agent's path below `/a2a`.
    pub fn agent(&self) -> &str {
        &self.agent
    }
}
