//! A server's tool, prompt or resource as one of our tools.

use std::sync::Arc;

use super::fault::Fault;
use super::upstream::Upstream;
use crate::tool::journal::RemoteWork;
use crate::tool::{Context, ToolError, ToolSpec};
use crate::toolkit::resources::List;

pub(super) struct Remote {
    pub(super) spec: ToolSpec,
    pub(super) list: List,
    /// The server's own name for it.
    pub(super) name: String,
    pub(super) upstream: Arc<Upstream>,
}

/// Why a call has no result yet.
pub(super) enum Halt {
    Fault(Fault),
    Error(ToolError),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Remote {
    pub(super) fn suspend(&self, work: RemoteWork, cx: &Context) -> Halt {
        Halt::Error(cx.suspend_remote(self.spec.name(), work))
    }
}
