//! The routes: from a path to an agent, and on to its card or to one of the bindings.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::directory::unavailable;
use super::operations::Request;
use super::{Service, jsonrpc, rest};
use crate::auth::Caller;
use crate::serve::admission::Refused;
use crate::support::messages::quoted;
use crate::support::net::reply;
use crate::wire::a2a::{CARD_PATH, Dialect, Fault, Kind, VERSION_HEADER};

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

impl From<Refused> for Fault {
    fn from(refused: Refused) -> Self {
        Self::http(refused.status, refused.message)
    }
}

async fn list(State(service): State<Arc<Service>>, request: Parts) -> Result<Response, Fault> {
    let agents = service
        .list_agents(&service.admission.admit(&request).await?)
        .await
        .map_err(unavailable)?;
    let base = service.admission.base_url(&request);
    let entry = |agent: super::AgentListing| {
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
            .position(|step| rest::is_reserved(step))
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

pub(super) fn decoded(step: &str) -> String {
    percent_decode_str(step).decode_utf8_lossy().into_owned()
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
            self.admission.read(body).await?,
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

pub(super) fn not_allowed(allowed: &'static str) -> Response {
    (
        [(ALLOW, allowed)],
        Fault::http(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this path takes {allowed}"),
        ),
    )
        .into_response()
}

impl Request<'_> {
    /// The version that the header or the query names, if either does.
    pub(super) fn version(&self) -> Result<Option<Dialect>, Fault> {
        let in_header = self
            .parts
            .headers
            .get(VERSION_HEADER)
            .map(|version| String::from_utf8_lossy(version.as_bytes()));
        let version = in_header.or_else(|| {
            self.query()
                .find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))
                .map(|(_, value)| value)
        });
        let Some(version) = version.filter(|version| !version.trim().is_empty()) else {
            return Ok(None);
        };
        let unknown = || {
            Kind::Version.because(format!(
                "the A2A version {} is not supported; use 1.0 or 0.3",
                quoted(&version)
            ))
        };
        Dialect::of_version(&version).map(Some).ok_or_else(unknown)
    }

    pub(super) fn query(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes())
    }

    /// Lets JSON through, and also what curl calls any body that is given no type.
    pub(super) fn check_content_type(&self) -> Result<(), Fault> {
        let stated = self
            .parts
            .headers
            .get(CONTENT_TYPE)
            .map(|stated| String::from_utf8_lossy(stated.as_bytes()).to_ascii_lowercase());
        match stated
            .filter(|stated| !stated.contains("json") && !stated.contains("x-www-form-urlencoded"))
        {
            Some(other) => {
                let mut fault = Kind::ContentType.because(format!(
                    "the body must be `application/json`, not {}",
                    quoted(&other)
                ));
                fault.status = Some(StatusCode::UNSUPPORTED_MEDIA_TYPE);
                Err(fault)
            }
            None => Ok(()),
        }
    }
}
