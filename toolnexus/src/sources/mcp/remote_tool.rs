//! The type that represents a server's tool, prompt or resource as one of our tools, and one call
//! of it.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::Fault;
use super::sessions::{Lease, Sessions};
use super::upstream::Upstream;
use crate::support::limits::millis;
use crate::tool::journal::RemoteWork;
use crate::tool::{Context, ToolError, ToolSpec};
use crate::toolkit::resources::List;

/// Prompts and resources are tools here too, because reading one can raise questions just as a
/// tool call can.
pub(super) struct RemoteTool {
    pub(super) spec: ToolSpec,
    /// The list that it came from, which decides the method that calls it.
    pub(super) list: List,
    pub(super) sessions: Arc<dyn Sessions>,
}

/// One run of a call, in the session of its caller.
pub(super) struct Call<'a> {
    pub(super) spec: &'a ToolSpec,
    pub(super) list: List,
    /// The arguments as their request had them, if the call's parameters leave them out.
    pub(super) raw_arguments: Option<&'a RawValue>,
    pub(super) lease: &'a Lease,
    pub(super) upstream: &'a Arc<Upstream>,
    /// Why a question of the server's, which may have been this call's, was put to nobody.
    pub(super) unasked: OnceLock<String>,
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

impl Call<'_> {
    /// Writes `work` to the journal, and suspends the call on its questions.
    pub(super) fn suspend(&self, work: RemoteWork, cx: &Context) -> Halt {
        let limit = millis(self.upstream.settings.limits.question_ttl_ms);
        for request in work.requests() {
            self.upstream.keep_in_use(request.id(), limit);
        }
        Halt::Error(cx.suspend_remote(self.spec.name(), work))
    }

    /// Sends a further request that is part of this call, and waits for its result.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.lease.request(method, params).await
    }
}
