//! The client behind one request.

use std::sync::Arc;

use axum::http::HeaderMap;
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use super::session::Session;
use crate::auth::Caller;
use crate::support::trace::Lineage;

/// Who sent a request, and how to reach them while it runs.
#[derive(Clone, Default)]
pub(super) struct Client {
    pub(super) caller: Caller,
    /// The session of a legacy client that has sent `initialize`.
    pub(super) session: Option<Arc<Session>>,
    /// Carries messages to the client ahead of the response. It is `None` if the response cannot be
    /// streamed.
    pub(super) outbox: Option<Outbox>,
    /// Cancels this request.
    pub(super) cancellation: CancellationToken,
    /// The trace context and hop count from the HTTP headers.
    pub(super) lineage: Lineage,
}

impl Client {
    /// Describes the client behind an HTTP request.
    ///
    /// The headers are consumed, since they are slices of the connection's buffer, which cannot be
    /// reused while they live.
    pub(super) fn over_http(
        caller: Caller,
        session: Option<Arc<Session>>,
        headers: HeaderMap,
    ) -> Self {
        Self {
            caller,
            session,
            lineage: Lineage::in_headers(&headers),
            ..Self::default()
        }
    }
}
