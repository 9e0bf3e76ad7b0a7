//! Finds the session in which a call runs: the one that all callers share, or its caller's own.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::fault::Fault;
use super::upstream::Upstream;
use crate::auth::Caller;
use crate::tool::ToolError;

/// The sessions with one server, as its tools, prompts and resources hold them.
pub(super) trait Sessions: Send + Sync {
    fn lease(&self, caller: &Caller) -> Result<Lease, ToolError>;
}

/// The one session that all callers share.
pub(super) struct Shared(pub(super) Arc<Upstream>);

/// Is dropped when a caller has used their own session.
pub(super) trait Usage: Send + Sync {
    /// Lists the tool for logging in among this caller's tools, or takes it off their list.
    #[cfg(feature = "oauth")]
    fn offer_login(&self, is_offered: bool);
}

/// One caller's use of a session. The session is not ended for being idle while this lives.
pub(super) struct Lease {
    pub(super) upstream: Arc<Upstream>,
    /// The headers from the caller's request that the server needs.
    pub(super) headers: HeaderMap,
    #[cfg_attr(
        not(feature = "oauth"),
        expect(dead_code, reason = "it is only dropped")
    )]
    pub(super) usage: Option<Box<dyn Usage>>,
    _in_flight: TaskTrackerToken,
}

impl Sessions for Shared {
    fn lease(&self, caller: &Caller) -> Result<Lease, ToolError> {
        let server = &self.0.server;
        let is_own_session = false;
        let headers = server.headers_from(caller, is_own_session);
        let headers = headers.map_err(|fault| server.error(fault))?;
        Ok(Lease::new(self.0.clone(), headers, None))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.upstream.note_use();
    }
}

impl Lease {
    pub(super) fn new(
        upstream: Arc<Upstream>,
        headers: HeaderMap,
        usage: Option<Box<dyn Usage>>,
    ) -> Self {
        Self {
            _in_flight: upstream.calls.token(),
            upstream,
            headers,
            usage,
        }
    }

    /// Sends a request for the caller, and waits for its result within the timeout.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.upstream
            .request(method, params, self.headers.clone())
            .await
    }
}
