//! The parts of the app that the console shows, and the caller that it shows them to.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::auth::Caller;
use crate::serve::a2a;
use crate::serve::admission::{Admission, Refused};
use crate::support::error::ConfigReport;
use crate::tasks::runtime::Runtime;
use crate::toolkit::{AuditStore, Toolkit};

/// What the app shares with its console.
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) toolkit: Toolkit,
    /// The part of the toolkit that is served at `/mcp`, if MCP is served.
    pub(crate) served: Option<Toolkit>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) a2a: Option<Arc<a2a::Service>>,
    /// Where the audit is kept, unless it is off.
    pub(crate) audit: Option<Arc<dyn AuditStore>>,
    pub(crate) config: Arc<Mutex<ConfigReport>>,
    /// Whether the app has the routes `/approvals`.
    pub(crate) serves_approvals: bool,
}

/// The caller of one console request, and the app that they are looking at.
pub(super) struct Visitor<'a> {
    pub(super) host: &'a Host,
    pub(super) caller: Caller,
    pub(super) is_operator: bool,
}

impl Visitor<'_> {
    /// The toolkit that this visitor gets at `/mcp`, if MCP is served.
    pub(super) fn served(&self) -> Option<Toolkit> {
        let served = self.host.served.as_ref()?;
        Some(served.view_for(&self.caller))
    }

    pub(super) fn check_operator(&self) -> Result<(), Refused> {
        if !self.is_operator {
            return Err(Refused::not_an_operator());
        }
        Ok(())
    }
}
