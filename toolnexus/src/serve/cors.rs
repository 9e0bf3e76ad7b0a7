//! Lets the pages of other origins use the protocols from a browser.

use std::time::Duration;

use axum::Router;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, Method};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::support::net::hosts::Origins;
use crate::wire::a2a::Dialect;
use crate::wire::mcp::headers;

/// How long a browser may remember the answer to a preflight request.
const MAX_AGE: Duration = Duration::from_secs(600);

/// Adds CORS for `origins` to the routes of `router`.
///
/// Cookies are not allowed, so a page can act only with a token that it holds itself.
pub(crate) fn allow(router: Router, origins: &Origins) -> Router {
    if origins.is_empty() || !router.has_routes() {
        return router;
    }

    let origins = origins.clone();
    let is_allowed = move |origin: &HeaderValue, _: &_| {
        origin.to_str().is_ok_and(|origin| origins.allows(origin))
    };
    let exposed: [HeaderName; 6] = [
        WWW_AUTHENTICATE,
        RETRY_AFTER,
        headers::SESSION,
        headers::VERSION,
        HeaderName::from_static(Dialect::V1.extensions_header()),
        HeaderName::from_static(Dialect::V03.extensions_header()),
    ];
    // MCP derives the names of some request headers from a tool's arguments, so none is refused.
    let layer = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed)
        .max_age(MAX_AGE);
    router.layer(layer)
}
