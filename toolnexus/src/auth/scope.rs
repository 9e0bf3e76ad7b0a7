//! The key that isolates one caller's tasks and conversations from another's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Caller;
use crate::support::budget::CallerName;

/// The owner of a task or a conversation: a caller, a tenant and an agent.
///
/// A lookup in any other scope must behave as if the task or conversation did not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    caller: Option<Arc<str>>,
    tenant: Option<Arc<str>>,
    agent: Arc<str>,
}

impl Scope {
    /// The agent in the scope of an MCP task, which has no real agent. It cannot collide with one,
    /// because no agent's path starts with a slash.
    pub(crate) const MCP_AGENT: &str = "/mcp";

    /// Creates the scope of `caller`'s work with the agent whose path below `/a2a` is `agent`.
    pub fn new(caller: &Caller, tenant: Option<&str>, agent: &str) -> Self {
        Self {
            caller: caller.account_name(),
            tenant: tenant.map(Into::into),
            agent: agent.into(),
        }
    }

    /// The caller's name, or `None` for the anonymous caller.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// The name under which what this scope's caller holds is counted.
    pub(crate) fn account_name(&self) -> CallerName {
        self.caller.clone()
    }

    /// The tenant named in the request, if any.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// Whether this is the scope of a tool call over MCP, as opposed to an agent's task.
    pub(crate) fn is_mcp(&self) -> bool {
        &*self.agent == Self::MCP_AGENT
    }

    /// The agent's path below `/a2a`.
    pub fn agent(&self) -> &str {
        &self.agent
    }
}
