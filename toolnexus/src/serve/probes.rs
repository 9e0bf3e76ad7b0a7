//! The routes beside the protocols: probes, metrics, and where to get a token.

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

const METADATA: &str = "/.well-known/oauth-protected-resource";

/// An orchestrator probes by address and with no token, so only the metrics pass the gate.
pub(crate) fn probes(
    admission: Arc<Admission>,
    toolkit: Toolkit,
    runtime: Arc<Runtime>,
    stopping: CancellationToken,
) -> Router {
    let store = runtime.store.clone();
    let ready = async move || match () {
        () if stopping.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        () if store.check().await.is_err() => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is unavailable\n",
        ),
        () => (StatusCode::OK, "ready\n"),
    };
    let metrics = async move |request: Parts| {
        let caller = admission.admit(&request).await?;
        // The labels name tools and servers that the rules may hide from this caller.
        if !admission.access.0.is_empty() && !admission.is_operator(&caller) {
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
    let describe = |path: &'static str| {
        get(
            async move |State(admission): State<Arc<Admission>>, request: Parts| {
                let resource = format!("{}{path}", admission.base_url(&request));
                let metadata = json!({ "resource": resource, "authorization_servers": [admission.issuer()], "bearer_methods_supported": ["header"] });
                admission
                    .check_host(&request)
                    .map(|()| reply::json(StatusCode::OK, metadata.to_string()))
            },
        )
    };
    let metadata = Router::new()
        .route(METADATA, describe(""))
        .route(&format!("{METADATA}/mcp"), describe("/mcp"));
    mcp.route_layer(from_fn_with_state(admission.clone(), challenge))
        .merge(metadata.with_state(admission.clone()))
}

async fn challenge(
    State(admission): State<Arc<Admission>>,
    request: Request,
    next: Next,
) -> Response {
    let (parts, body) = request.into_parts();
    let base = admission.base_url(&parts);
    let mut response = next.run(Request::from_parts(parts, body)).await;
    if response.status() == StatusCode::UNAUTHORIZED
        && let Ok(challenge) = HeaderValue::try_from(format!(
            r#"Bearer resource_metadata="{base}{METADATA}/mcp""#
        ))
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
