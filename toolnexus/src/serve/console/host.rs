//! The parts of the app that the console shows, and the caller that it shows them to.

use std::sync::Arc;

use crate::auth::Caller;
use crate::serve::a2a;
use crate::serve::admission::Admission;
use crate::tasks::runtime::Runtime;
use crate::toolkit::Toolkit;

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
}

/// The caller of one console request, and the app that they are looking at.
pub(super) struct Visitor<'a> {
    pub(super) host: &'a Host,
    pub(super) caller: Caller,
    pub(super) is_operator: bool,
}
