//! The HTTP routes, which lead from a path to an agent's card or to one of its bindings.

use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use serde_json::{Value, json};

use super::card::{CardKind, KEYS_PATH};
use super::directory::{AgentListing, resolver_failed};
use super::errors::method_not_allowed;
use super::paths::{decode_segment, is_reserved};
use super::request::Request;
use super::service::Service;
use super::target::Target;
use super::{jsonrpc, rest};
use crate::agent::Agent;
use crate::auth::Caller;
use crate::serve::admission::Refused;
use crate::support::net::reply;
use crate::toolkit::Wanted;
use crate::wire::a2a::{CARD_PATH, Dialect, Fault};

pub(crate) fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new()
        .route("/a2a", get(list_agents))
        .route("/a2a/", get(list_agents))
        .route("/a2a/{*path}", any(handle));
    if service.key_set().is_some() {
        router = router.route(KEYS_PATH, get(serve_keys));
    }
    if service.directory.has_root() {
        router = router
            .route("/", post(handle))
            .route(&format!("/{CARD_PATH}"), get(handle))
            .route("/.well-known/agent.json", get(handle));
    }
    router.with_state(service)
}

async fn list_agents(
    State(service): State<Arc<Service>>,
    request: Parts,
) -> Result<Response, Fault> {
    let caller = match service.admission.admit(&request).await {
        Ok(caller) => caller,
        Err(refused) => return Ok(refused.respond_as(Fault::from)),
    };
    let agents = service
        .list_agents(&caller)
        .await
        .map_err(resolver_failed)?;

    let base = service.admission.base_url(&request);
    let entry = |agent: AgentListing| {
        let url = format!("{base}{}", agent.path);
        json!({
            "name": agent.name,
            "description": agent.description,
            "path": agent.path,
            "card": format!("{url}/{CARD_PATH}"),
            "url": url,
        })
    };
    let entries: Value = agents.into_iter().map(entry).collect();
    Ok(reply::json(
        StatusCode::OK,
        json!({ "agents": entries }).to_string(),
    ))
}

/// Serves the public keys that sign the cards. They are as public as the cards are.
async fn serve_keys(State(service): State<Arc<Service>>, request: Parts) -> Response {
    match service.admission.try_admit(&request).await {
        Err(refused) if refused.status != StatusCode::UNAUTHORIZED => {
            Fault::from(refused).into_response()
        }
        _ => {
            let keys = service.key_set().unwrap_or_default();
            reply::json(StatusCode::OK, keys.to_string())
        }
    }
}

async fn handle(State(service): State<Arc<Service>>, request: axum::extract::Request) -> Response {
    let (parts, body) = request.into_parts();
    let (agent_path, operation_path) = split_path(parts.uri.path());

    let binding = match operation_path[..] {
        [] if parts.method == Method::POST => Binding::JsonRpc,
        [] | [".well-known", "agent-card.json" | "agent.json"] | ["agent-card.json"] => {
            let serving = Box::pin(service.serve_card(&parts, &agent_path));
            return serving.await.into_response();
        }
        _ => Binding::Rest(&operation_path),
    };

    let responding = service.respond(&parts, body, &agent_path, binding);
    responding
        .await
        .unwrap_or_else(|refused| refused.respond_as(|refused| binding.error(refused.into())))
}

/// The binding of A2A that a request uses.
#[derive(Clone, Copy)]
enum Binding<'a> {
    JsonRpc,
    /// HTTP+JSON, with the segments of the operation's path.
    Rest(&'a [&'a str]),
}

impl Binding<'_> {
    fn error(self, fault: Fault) -> Response {
        match self {
            Self::JsonRpc => jsonrpc::error_response(&Value::Null, &fault),
            Self::Rest(_) => fault.into_response(),
        }
    }
}

/// Splits a path into the decoded segments that name the agent and its tenant, and the segments of
/// the operation or card, which stay percent-encoded. The agent at `/` has no segments.
fn split_path(path: &str) -> (Vec<String>, Vec<&str>) {
    let Some(below_a2a) = path.strip_prefix("/a2a/") else {
        return (Vec::new(), segments(path));
    };

    let mut segments = segments(below_a2a);
    // An agent may itself be called `tasks`, so the first segment never starts an operation.
    let operation_start = (1..segments.len())
        .find(|&index| is_reserved(segments[index]))
        .unwrap_or(segments.len());
    let agent_path = segments
        .drain(..operation_start)
        .map(decode_segment)
        .collect();
    (agent_path, segments)
}

fn segments(path: &str) -> Vec<&str> {
    path.split('/')
        .filter(|segment| !segment.is_empty())
        .collect()
}

/// The URIs of the agent's extensions that the request activates, in either dialect's header.
fn activated_extensions(agent: &Agent, headers: &HeaderMap) -> Vec<String> {
    let is_requested = |uri: &str| {
        [Dialect::V1, Dialect::V03]
            .into_iter()
            .flat_map(|dialect| headers.get_all(dialect.extensions_header()))
            .filter_map(|value| value.to_str().ok())
            .flat_map(|uris| uris.split(','))
            .any(|requested| requested.trim() == uri)
    };
    agent
        .extensions
        .iter()
        .filter(|extension| is_requested(&extension.uri))
        .map(|extension| extension.uri.clone())
        .collect()
}

/// The value of the header that lists the activated extensions, if there are any.
fn extensions_header(request: &Request<'_>) -> Option<HeaderValue> {
    HeaderValue::try_from(request.extensions.join(", "))
        .ok()
        .filter(|uris| !uris.is_empty())
}

/// Tells the client which extensions were activated, in the headers of both dialects.
fn with_extensions(mut response: Response, extensions: Option<HeaderValue>) -> Response {
    if let Some(uris) = extensions {
        for dialect in [Dialect::V1, Dialect::V03] {
            response
                .headers_mut()
                .insert(dialect.extensions_header(), uris.clone());
        }
    }
    response
}

impl Service {
    /// Admits a request, finds its agent, and responds for as long as its caller is not revoked.
    async fn respond(
        self: &Arc<Self>,
        parts: &Parts,
        mut body: Body,
        agent_path: &[String],
        binding: Binding<'_>,
    ) -> Result<Response, Refused> {
        let caller = self.admission.admit(parts).await?;
        let target = match self.directory.find(agent_path, &caller).await {
            Ok(target) => target,
            Err(fault) => return Ok(binding.error(fault)),
        };
        // The rules apply to each tool of the bridge, and not to the bridge itself.
        let hosted = target.hosted.clone();
        let agent = (!hosted.is_bridge()).then_some(hosted.agent.path.as_str());
        let wanted = agent.map_or(Wanted::Anything, Wanted::Agent);
        self.admission.check_scopes(parts, &caller, wanted)?;

        let request = Request {
            parts,
            caller: caller.clone(),
            extensions: activated_extensions(&hosted.agent, &parts.headers),
            target,
        };
        let permit = self.admission.permit(parts, &caller, Some(&mut body))?;
        let responding = pin!(self.read_and_perform(request, body, binding));
        let responding = self.admission.until_revoked(&caller, agent, responding);
        permit.respond(responding).await
    }

    async fn read_and_perform(
        self: &Arc<Self>,
        request: Request<'_>,
        body: Body,
        binding: Binding<'_>,
    ) -> Response {
        let body = match self.admission.read_body(body).await {
            Ok(body) => body,
            Err(refused) => return binding.error(refused.into()),
        };

        let extensions = extensions_header(&request);
        let response = match binding {
            Binding::JsonRpc => jsonrpc::respond(self, request, body).await,
            Binding::Rest(path) => {
                let responding = Box::pin(rest::respond(self, request, path, body));
                responding.await.into_response()
            }
        };
        with_extensions(response, extensions)
    }

    async fn serve_card(&self, request: &Parts, agent_path: &[String]) -> Result<Response, Fault> {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Ok(method_not_allowed("GET"));
        }

        let (target, caller) = match self.admission.try_admit(request).await {
            Ok(caller) => {
                let mut target = self.directory.find(agent_path, &caller).await?;
                self.admit_request(&mut target, &caller, None)?;
                if target.hosted.is_bridge() {
                    let tools = target.hosted.public.view_for(&caller);
                    tools.list_for(&caller).await;
                }
                (target, caller)
            }
            Err(refused) if refused.status == StatusCode::UNAUTHORIZED => {
                let Some(target) = self.find_public_card(agent_path) else {
                    self.admission.audit_refusal(request, &refused);
                    return Ok(refused.respond_as(Fault::from));
                };
                (target, Caller::default())
            }
            Err(refused) => return Err(refused.into()),
        };

        let responding = async {
            target.hosted.check_available()?;
            let card = self.card(&target, request, &caller, CardKind::Public);
            self.card_response(card, request)
        };
        // Only the cards of the bridge and of peers have a size that the program has not chosen.
        if target.hosted.is_bridge() || target.hosted.is_peer() {
            let permit = self.admission.permit(request, &caller, None)?;
            return permit.respond(responding).await;
        }
        responding.await
    }

    /// Finds an agent whose card an unauthenticated caller may read.
    ///
    /// A card says how to authenticate, so it is public. The bridge's card is an exception, because
    /// it lists the tools. Only fixed agents and peers are found, so that no resolver runs for a
    /// caller who was refused.
    fn find_public_card(&self, agent_path: &[String]) -> Option<Target> {
        let mut target = self.directory.find_fixed(agent_path)?;
        if target.hosted.is_bridge() {
            return None;
        }
        target.admit(&Caller::default(), None).ok()?;
        Some(target)
    }
}
