//! What the console is given by the app, and the caller that one request comes from.

use std::sync::Arc;

use crate::serve::a2a;
use crate::serve::admission::Admission;
use crate::tasks::runtime::Runtime;
use crate::toolkit::Toolkit;

/// What the app shares with its console.
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) toolkit: Toolkit,
    /// The part of it that is at `/mcp`, if that is mounted.
    pub(crate) served: Option<Toolkit>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) a2a: Option<Arc<a2a::Service>>,
}

/// One request's view of the app.
pub(super) struct Visit<'a> {
    pub(super) host: &'a Host,
    pub(super) caller: crate::auth::Caller,
    pub(super) is_operator: bool,
}
