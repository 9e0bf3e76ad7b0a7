//! An MCP server that requires OAuth, and is its own authorization server.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use axum::extract::{Form, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse as _, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{Value, json};

use crate::support::{builder, mcp_and_a2a, spawn};

/// Serves the usual tools to a caller that has the current access token.
///
/// Tokens are numbered by generation, from 0. In generation 2, the server accepts only `access-2`,
/// and issues it with `refresh-2` for a login or for `refresh-1`.
pub(super) struct AuthorizationServer {
    pub(super) mcp_url: String,
    tokens: Arc<Tokens>,
}

#[derive(Default)]
struct Tokens {
    generation: AtomicU32,
    endpoint_is_down: AtomicBool,
}

impl AuthorizationServer {
    pub(super) async fn start() -> Self {
        let tokens = Arc::new(Tokens::default());
        let mcp = mcp_and_a2a(builder()).router().await.unwrap();
        let protected = mcp.route_layer(from_fn_with_state(tokens.clone(), require_token));
        let router = Router::new()
            .route("/resource", get(resource_metadata))
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(issue_tokens))
            .with_state(tokens.clone())
            .merge(protected);
        let mcp_url = spawn(router).await + "/mcp";
        Self { mcp_url, tokens }
    }

    /// Ends the client's access token. Its refresh token still gets it a new one.
    pub(super) fn expire_access_token(&self) {
        self.tokens.generation.fetch_add(1, Ordering::Relaxed);
    }

    /// Ends the client's access token and its refresh token, so that it must log in again.
    pub(super) fn expire_both_tokens(&self) {
        self.tokens.generation.fetch_add(2, Ordering::Relaxed);
    }

    /// Has the token endpoint answer with status 503 until `end_outage` is called.
    pub(super) fn start_outage(&self) {
        self.tokens.endpoint_is_down.store(true, Ordering::Relaxed);
    }

    pub(super) fn end_outage(&self) {
        self.tokens.endpoint_is_down.store(false, Ordering::Relaxed);
    }
}

fn origin(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

async fn require_token(
    State(tokens): State<Arc<Tokens>>,
    request: Request,
    next: Next,
) -> Response {
    let generation = tokens.generation.load(Ordering::Relaxed);
    let expected = format!("Bearer access-{generation}");
    let given = request.headers().get("authorization");
    if given.is_some_and(|given| given == &expected) {
        return next.run(request).await;
    }

    let origin = origin(request.headers());
    let challenge = format!(r#"Bearer resource_metadata="{origin}/resource""#);
    (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
}

async fn resource_metadata(headers: HeaderMap) -> Json<Value> {
    let origin = origin(&headers);
    Json(json!({ "resource": origin, "authorization_servers": [origin] }))
}

async fn metadata(headers: HeaderMap) -> Json<Value> {
    let origin = origin(&headers);
    Json(json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(Json(client): Json<Value>) -> Json<Value> {
    Json(json!({ "client_id": "c", "redirect_uris": client["redirect_uris"] }))
}

/// Asks the user nothing, and sends the browser straight back with a code.
async fn authorize(Query(query): Query<HashMap<String, String>>) -> Redirect {
    let redirect_uri = &query["redirect_uri"];
    let state = &query["state"];
    Redirect::to(&format!("{redirect_uri}?code=c0de&state={state}"))
}

async fn issue_tokens(
    State(tokens): State<Arc<Tokens>>,
    headers: HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    assert_eq!(
        form["resource"],
        origin(&headers),
        "the resource is exactly the one in the metadata"
    );
    if tokens.endpoint_is_down.load(Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({})));
    }

    let generation = tokens.generation.load(Ordering::Relaxed);
    let is_valid = match form.get("refresh_token") {
        Some(token) => *token == format!("refresh-{}", generation - 1),
        None => form.contains_key("code_verifier"),
    };
    if !is_valid {
        let error = json!({ "error": "invalid_grant" });
        return (StatusCode::BAD_REQUEST, Json(error));
    }

    let issued = json!({
        "access_token": format!("access-{generation}"),
        "refresh_token": format!("refresh-{generation}"),
        "token_type": "Bearer",
    });
    (StatusCode::OK, Json(issued))
}
