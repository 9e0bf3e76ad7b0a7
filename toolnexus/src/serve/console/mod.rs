//! The web console.
//!
//! Its page calls tools over `/mcp`, talks to agents over `/a2a` and decides at `/approvals`, as
//! any client does, so the same access rules apply. The routes here add only what those lack.
//! `assets` serves the page's files, and `api` routes the page's requests to the other modules,
//! which each serve one subject.

mod api;
mod assets;
mod audit;
mod calls;
mod host;
mod markdown;
mod overview;
mod servers;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};

pub(crate) use host::Host;

/// The content security policy. It forbids turning strings into markup, and loading anything from
/// another origin or sending anything to one.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; media-src data:; frame-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router(host: Host) -> Router {
    let log = Arc::new(calls::CallLog::default());
    // The observer's reference is weak, so that the toolkit does not keep the log alive.
    let weak_log = Arc::downgrade(&log);
    host.toolkit.metrics().observe(Arc::new(move |metric| {
        if let Some(log) = weak_log.upgrade() {
            log.record(metric);
        }
    }));

    Router::new()
        .route("/console", get(assets::serve))
        .route("/console/", get(Redirect::temporary("../console")))
        .route("/console/{*file}", get(assets::serve))
        .with_state(host.admission.clone())
        .route(
            "/console/api/{operation}",
            post(api::handle).with_state((Arc::new(host), log)),
        )
        .route_layer(map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    // The frame for MCP Apps brings a policy of its own.
    let policy = response.headers_mut().entry(CONTENT_SECURITY_POLICY);
    policy.or_insert(HeaderValue::from_static(POLICY));
    response
}
