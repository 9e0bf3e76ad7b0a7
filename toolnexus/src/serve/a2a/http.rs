//! The routes: from a path to an agent, and on to its card or to one of the bindings.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use serde_json::{Value, json};

use super::directory::{AgentListing, unavailable};
use super::errors::not_allowed;
use super::paths::{decoded, is_reserved};
use super::request::Request;
use super::service::Service;
use super::{jsonrpc, rest};
use crate::auth::Caller;
use crate::support::net::reply;
use crate::wire::a2a::{CARD_PATH, Dialect, Fault};

pub(crate) fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new()
        .route("/a2a", get(list))
        .route("/a2a/", get(list))
        .route("/a2a/{*path}", any(handle));
    if service.directory.has_root() {
        router = router
            .route("/", post(handle))
            .route(&format!("/{CARD_PATH}"), get(handle))
            .route("/.well-known/agent.json", get(handle));
    }
    router.with_state(service)
}

async fn list(State(service): State<Arc<Service>>, request: Parts) -> Result<Response, Fault> {
    let agents = service
        .list_agents(&service.admission.admit(&request).await?)
        .await
        .map_err(unavailable)?;
    let base = service.admission.base_url(&request);
    let entry = |agent: AgentListing| {
        let url = format!("{base}{}", agent.path);
        json!({ "name": agent.name, "description": agent.description, "path": agent.path, "card": format!("{url}/{CARD_PATH}"), "url": url })
    };
    Ok(reply::json(
        StatusCode::OK,
        json!({ "agents": agents.into_iter().map(entry).collect::<Value>() }).to_string(),
    ))
}

async fn handle(State(service): State<Arc<Service>>, request: axum::extract::Request) -> Response {
    let (parts, body) = request.into_parts();
    let below = parts.uri.path().strip_prefix("/a2a/");
    let steps: Vec<_> = below
        .unwrap_or(parts.uri.path())
        .split('/')
        .filter(|step| !step.is_empty())
        .collect();
    // An agent may itself be called `tasks`, so its first segment is never an operation's.
    let (agent, operation) = steps.split_at(
        steps
            .iter()
            .skip(1)
            .position(|step| is_reserved(step))
            .map_or(steps.len(), |at| at + 1),
    );
    let (agent, operation) = if below.is_some() {
        (agent, operation)
    } else {
        (&[][..], &steps[..])
    };
    let agent: Vec<_> = agent.iter().map(|step| decoded(step)).collect();
    match operation {
        [] if parts.method == Method::POST => match service.open(&parts, body, &agent).await {
            Ok((request, body)) => echoing(
                extensions_of(&request),
                jsonrpc::respond(&service, request, &body).await,
            ),
            Err(fault) => jsonrpc::refuse(&Value::Null, &fault),
        },
        [] | [".well-known", "agent-card.json" | "agent.json"] | ["agent-card.json"] => {
            Box::pin(service.serve_card(&parts, &agent))
                .await
                .into_response()
        }
        _ => match service.open(&parts, body, &agent).await {
            Ok((request, body)) => echoing(
                extensions_of(&request),
                Box::pin(rest::respond(&service, request, operation, &body))
                    .await
                    .into_response(),
            ),
            Err(fault) => fault.into_response(),
        },
    }
}

fn extensions_of(request: &Request<'_>) -> Option<HeaderValue> {
    HeaderValue::try_from(request.extensions.join(", "))
        .ok()
        .filter(|uris| !uris.is_empty())
}

/// Tells the client which extensions were turned on.
fn echoing(extensions: Option<HeaderValue>, mut response: Response) -> Response {
    for dialect in [Dialect::V1, Dialect::V03] {
        extensions.clone().map(|uris| {
            response
                .headers_mut()
                .insert(dialect.extensions_header(), uris)
        });
    }
    response
}

impl Service {
    async fn open<'a>(
        &self,
        parts: &'a Parts,
        body: Body,
        agent: &[String],
    ) -> Result<(Request<'a>, Bytes), Fault> {
        let caller = self.admission.admit(parts).await?;
        let target = self.directory.find(agent, &caller).await?;
        let is_named = |uri: &&String| {
            let named = [Dialect::V1, Dialect::V03]
                .into_iter()
                .flat_map(|dialect| parts.headers.get_all(dialect.extensions_header()));
            named
                .filter_map(|uris| uris.to_str().ok())
                .flat_map(|uris| uris.split(','))
                .any(|named| named.trim() == *uri)
        };
        let offered = target
            .hosted
            .agent
            .extensions
            .iter()
            .map(|extension| &extension.uri);
        let extensions = offered.filter(is_named).cloned().collect();
        Ok((
            Request {
                parts,
                caller,
                target,
                extensions,
            },
            self.admission.read_body(body).await?,
        ))
    }

    async fn serve_card(&self, request: &Parts, agent: &[String]) -> Result<Response, Fault> {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Ok(not_allowed("GET"));
        }
        let (target, caller) = match self.admission.admit(request).await {
            Ok(caller) => {
                let mut target = self.directory.find(agent, &caller).await?;
                self.admit(&mut target, &caller, None)?;
                (target, caller)
            }
            // A card says how to authenticate, so it is public. But not the bridge's, which lists
            // the tools, and no resolver is asked on behalf of someone who was refused.
            Err(refused) if refused.status == StatusCode::UNAUTHORIZED => {
                let mut target = self
                    .directory
                    .find_fixed(agent)
                    .filter(|target| !target.hosted.is_bridge());
                (
                    target
                        .take_if(|target| target.admit(&Caller::default(), None).is_ok())
                        .ok_or(refused)?,
                    Caller::default(),
                )
            }
            Err(refused) => return Err(refused.into()),
        };
        Ok(self.card_response(
            &self.card(&target, request, &caller, false),
            &request.headers,
        ))
    }
}
