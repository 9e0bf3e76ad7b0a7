//! The web console. Its page calls tools over `/mcp` and agents over `/a2a`, as any client does,
//! and the routes here give only what those protocols have no word for.

mod api;
mod assets;
mod calls;
mod host;
mod overview;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};

pub(crate) use host::Host;

/// No markup can be made from text, and nothing is loaded from elsewhere or sent there.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router(host: Host) -> Router {
    let log = Arc::new(calls::Log::default());
    let observed = Arc::downgrade(&log);
    host.toolkit.metrics().observe(Arc::new(move |metric| {
        observed.upgrade().iter().for_each(|log| log.note(metric))
    }));
    Router::new()
        .route("/console", get(assets::serve))
        .route(
            "/console/",
            get(axum::response::Redirect::temporary("../console")),
        )
        .route("/console/{*file}", get(assets::serve))
        .with_state(host.admission.clone())
        .route(
            "/console/api/{operation}",
            post(api::answer).with_state((Arc::new(host), log)),
        )
        .route_layer(map_response(harden))
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
