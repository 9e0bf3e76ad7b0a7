//! The protected-resource metadata of RFC 9728, from which an MCP client learns where to sign in.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::get;
use serde_json::json;

use super::admission::{Admission, METADATA_PATH, Refused};
use crate::support::net::reply;

pub(crate) fn router(admission: &Arc<Admission>) -> Router {
    let describe = |resource_path: &'static str| {
        get(
            async move |State(admission): State<Arc<Admission>>, request: Parts| {
                metadata(&admission, &request, resource_path)
            },
        )
    };
    let mut router = Router::new()
        .route(METADATA_PATH, describe(""))
        .route(&format!("{METADATA_PATH}/mcp"), describe("/mcp"));

    // Behind a path prefix, the RFC's own place for the metadata has that prefix after the
    // well-known part. A proxy can pass it on unchanged.
    if let Some(prefix) = admission.hosts.public_path()
        && !prefix.contains([':', '*'])
    {
        router = router.route(&format!("{METADATA_PATH}{prefix}/mcp"), describe("/mcp"));
    }
    router.with_state(admission.clone())
}

/// Tells a client which authorization server issues tokens for the resource at `resource_path`, and
/// which scopes to ask it for.
fn metadata(
    admission: &Admission,
    request: &Parts,
    resource_path: &str,
) -> Result<Response, Refused> {
    admission.check_host(request)?;
    let policy = admission.policy();
    let Some(issuer) = policy.issuer() else {
        return Err(Refused::new(StatusCode::NOT_FOUND, ""));
    };

    let mut metadata = json!({
        "resource": format!("{}{resource_path}", admission.base_url(request)),
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    });
    if !policy.scopes.is_empty() {
        metadata["scopes_supported"] = json!(policy.scopes);
    }
    Ok(reply::json(StatusCode::OK, metadata.to_string()))
}
