//! The routes that belong to no protocol: health probes, metrics and OAuth resource metadata.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::serve::admission::{Admission, Refused};
use crate::support::net::reply;
use crate::tasks::runtime::Runtime;
use crate::toolkit::{Metrics, Toolkit};

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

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
        if admission.has_access_rules() && !admission.is_operator(&caller) {
            return Err(Refused::not_an_operator());
        }
        Ok(reply::typed(
            StatusCode::OK,
            Metrics::CONTENT_TYPE,
            toolkit.metrics().render(&toolkit.status(), runtime.load()),
        ))
    };

    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

/// Adds the protected-resource metadata of RFC 9728 to MCP's routes, and points to it in each 401.
pub(crate) fn with_discovery(mcp: Router, admission: &Arc<Admission>) -> Router {
    let describe = |resource_path: &'static str| {
        get(
            async move |State(admission): State<Arc<Admission>>, request: Parts| {
                resource_metadata(&admission, &request, resource_path)
            },
        )
    };
    let metadata = Router::new()
        .route(METADATA_PATH, describe(""))
        .route(&format!("{METADATA_PATH}/mcp"), describe("/mcp"));
    mcp.route_layer(from_fn_with_state(admission.clone(), add_challenge))
        .merge(metadata.with_state(admission.clone()))
}

/// Tells a client which authorization server issues tokens for the resource at `resource_path`.
fn resource_metadata(
    admission: &Admission,
    request: &Parts,
    resource_path: &str,
) -> Result<Response, Refused> {
    admission.check_host(request)?;
    let metadata = json!({
        "resource": format!("{}{resource_path}", admission.base_url(request)),
        "authorization_servers": [admission.issuer()],
        "bearer_methods_supported": ["header"],
    });
    Ok(reply::json(StatusCode::OK, metadata.to_string()))
}

/// Middleware that points the `WWW-Authenticate` header of a 401 response at the metadata.
async fn add_challenge(
    State(admission): State<Arc<Admission>>,
    request: Request,
    next: Next,
) -> Response {
    let (parts, body) = request.into_parts();
    let base = admission.base_url(&parts);
    let mut response = next.run(Request::from_parts(parts, body)).await;
    if response.status() == StatusCode::UNAUTHORIZED
        && let Ok(challenge) = HeaderValue::try_from(format!(
            r#"Bearer resource_metadata="{base}{METADATA_PATH}/mcp""#
        ))
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
