//! A web server that holds one card, which a test can replace.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse as _};
use axum::routing::get;
use toolnexus::Value;

use super::mock_peer::Changing;
use crate::support::spawn;

pub(crate) const WELL_KNOWN: &str = "/.well-known/agent-card.json";

pub(crate) struct CardHost {
    pub(crate) url: String,
    /// While this is null, each request gets 503.
    pub(crate) card: Changing,
    not_modified: Arc<AtomicUsize>,
}

impl CardHost {
    /// Serves `card` at `path` with these headers, and with an ETag.
    pub(crate) async fn start(
        path: &str,
        card: Value,
        headers: &'static [(&'static str, &'static str)],
    ) -> Self {
        let card = Changing::new(card);
        let not_modified = Arc::new(AtomicUsize::new(0));
        let served = card.clone();
        let counter = not_modified.clone();
        let respond = async move |request: HeaderMap| {
            let card = served.get();
            let body = card.to_string();
            let hash = ring::digest::digest(&ring::digest::SHA256, body.as_bytes());
            let etag = format!("\"{hash:?}\"");
            let status = if card.is_null() {
                StatusCode::SERVICE_UNAVAILABLE
            } else if request.get("if-none-match").is_some_and(|tag| *tag == etag) {
                counter.fetch_add(1, Ordering::Relaxed);
                StatusCode::NOT_MODIFIED
            } else {
                StatusCode::OK
            };
            let headers = AppendHeaders(headers.iter().copied());
            (status, headers, [("etag", etag)], body).into_response()
        };
        Self {
            url: spawn(Router::new().route(path, get(respond))).await,
            card,
            not_modified,
        }
    }

    /// Serves `card` at the well-known path, to be read again each second.
    pub(crate) async fn expiring(card: Value) -> Self {
        Self::start(WELL_KNOWN, card, &[("cache-control", "max-age=1")]).await
    }

    /// Returns how many requests have got 304.
    pub(crate) fn not_modified(&self) -> usize {
        self.not_modified.load(Ordering::Relaxed)
    }
}
