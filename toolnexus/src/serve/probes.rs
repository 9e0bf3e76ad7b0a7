//! The health probes and the metrics.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use crate::serve::admission::{Admission, Refused};
use crate::support::net::reply;
use crate::tasks::runtime::Runtime;
use crate::toolkit::{Metrics, Toolkit};

/// The routes `/healthz`, `/readyz` and `/metrics`.
///
/// An orchestrator probes by IP address and with no token, so only `/metrics` goes through
/// admission.
pub(crate) fn probes(
    admission: Arc<Admission>,
    toolkit: Toolkit,
    runtime: Arc<Runtime>,
    stopping: CancellationToken,
) -> Router {
    let store = runtime.store.clone();
    let ready = async move || {
        if stopping.is_cancelled() {
            (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
        } else if store.check().await.is_err() {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the store is unavailable\n",
            )
        } else {
            (StatusCode::OK, "ready\n")
        }
    };

    let metrics = async move |request: Parts| {
        let caller = admission.admit(&request).await?;
        // The labels name tools and servers that the rules may hide from this caller.
        let policy = admission.policy();
        if !policy.access.rules.is_empty() && !policy.is_operator(&caller) {
            return Err(Refused::not_an_operator());
        }
        Ok(reply::typed(
            StatusCode::OK,
            Metrics::CONTENT_TYPE,
            toolkit
                .metrics()
                .render(&toolkit.status(), runtime.load(), toolkit.memory().used()),
        ))
    };

    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}
