//! The client behind one request.

use std::sync::Arc;

use axum::http::HeaderMap;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::auth::Caller;
use crate::support::trace::Lineage;

/// The client behind one request.
#[derive(Clone, Default)]
pub(super) struct Client {
    pub(super) caller: Caller,
    pub(super) session: Option<Arc<Session>>,
    /// Takes messages that go to the client before the response does.
    pub(super) outbox: Option<mpsc::Sender<String>>,
    pub(super) cancellation: CancellationToken,
    pub(super) headers: Option<Arc<HeaderMap>>,
    /// As its HTTP request states it.
    pub(super) lineage: Lineage,
}
