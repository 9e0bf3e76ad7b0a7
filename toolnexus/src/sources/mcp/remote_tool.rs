//! The type that represents a server's tool, prompt or resource as one of our tools.

use std::sync::Arc;

use super::fault::Fault;
use super::upstream::Upstream;
use crate::tool::journal::RemoteWork;
use crate::tool::{Context, ToolError, ToolSpec};
use crate::toolkit::resources::List;

/// Prompts and resources are tools here too, because reading one can raise questions just as a
/// tool call can.
pub(super) struct RemoteTool {
    pub(super) spec: ToolSpec,
    /// The list that it came from, which decides the method that calls it.
    pub(super) list: List,
    /// The server's own name for it.
    pub(super) remote_name: String,
    pub(super) upstream: Arc<Upstream>,
}

/// Why a call stops without a result.
pub(super) enum Halt {
    /// A request to the server failed.
    Fault(Fault),
    /// The error to return to our caller unchanged. It may be a suspension.
    Error(ToolError),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl RemoteTool {
    /// Writes `work` to the journal, and suspends the call on its questions.
    pub(super) fn suspend(&self, work: RemoteWork, cx: &Context) -> Halt {
        Halt::Error(cx.suspend_remote(self.spec.name(), work))
    }
}
