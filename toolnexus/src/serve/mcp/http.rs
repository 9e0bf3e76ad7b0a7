//! The streamable HTTP transport, with sessions for the revisions that have them.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::batch::is_batch;
use super::client::Client;
use super::request::Request;
use super::response_stream::interleave;
use super::service::Service;
use super::session::Session;
use crate::auth::Caller;
use crate::serve::admission::{Admission, Refused};
use crate::support::ids::new_id;
use crate::support::jsonrpc::{self, METHOD_NOT_FOUND, Malformed, Message, RpcError};
use crate::support::limits::millis;
use crate::support::lru::Lru;
use crate::support::net::reply;
use crate::wire::mcp::{MISSING_CAPABILITY, headers};

struct Endpoint {
    service: Arc<Service>,
    admission: Arc<Admission>,
    sessions: Mutex<Lru<String, Arc<Session>>>,
}

/// A JSON-RPC error under an HTTP status of its own.
pub(super) struct Rejection(Malformed);

fn reject(status: StatusCode, mut malformed: Malformed) -> Rejection {
    malformed.error.status = Some(status);
    Rejection(malformed)
}

impl From<Refused> for Rejection {
    fn from(refused: Refused) -> Self {
        reject(
            refused.status,
            RpcError::invalid_request(refused.message).into(),
        )
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Self(Malformed { id, error }) = self;
        let status = error.status.unwrap_or(StatusCode::BAD_REQUEST);
        Refused::decorate(status, reply::json(status, jsonrpc::failure(&id, &error)))
    }
}

pub(crate) fn route(service: Arc<Service>) -> MethodRouter {
    let admission = service.admission.clone();
    let sessions = Mutex::new(Lru::new(
        admission.limits.stored_items,
        0,
        millis(admission.limits.retention_ms),
    ));
    any(handle).with_state(Arc::new(Endpoint {
        service,
        admission,
        sessions,
    }))
}

async fn handle(
    State(endpoint): State<Arc<Endpoint>>,
    request: axum::extract::Request,
) -> Result<Response, Rejection> {
    let (parts, body) = request.into_parts();
    let caller = endpoint.admission.admit(&parts).await?;
    if parts.method == Method::POST {
        return endpoint.post(parts, body, caller).await;
    }
    match (&parts.method, endpoint.session(&parts.headers, &caller)?) {
        (&Method::GET, Some((_, session))) => {
            let (outbox, inbox) = mpsc::channel(1);
            Ok(reply::events(interleave(
                inbox,
                endpoint
                    .service
                    .for_caller(&caller)
                    .announce_to_session(&outbox, &session)
                    .map(|()| None),
            )))
        }
        (&Method::DELETE, Some((id, session))) => {
            endpoint.sessions.lock().take(id);
            session.ended.cancel();
            Ok(StatusCode::OK.into_response())
        }
        _ => {
            let error =
                RpcError::invalid_request("this is an MCP endpoint; send JSON-RPC to it with POST");
            Ok((
                [(header::ALLOW, "POST")],
                reject(StatusCode::METHOD_NOT_ALLOWED, error.into()),
            )
                .into_response())
        }
    }
}

impl Endpoint {
    fn session<'h>(
        &self,
        headers: &'h HeaderMap,
        caller: &Caller,
    ) -> Result<Option<(&'h str, Arc<Session>)>, Rejection> {
        let Some(id) = headers
            .get(headers::SESSION)
            .map(|id| id.to_str().unwrap_or_default())
        else {
            return Ok(None);
        };
        let session = self
            .sessions
            .lock()
            .get(id)
            .cloned()
            .filter(|session| session.caller.name() == caller.name());
        let unknown = || {
            RpcError::invalid_request(
                "the session is unknown, has expired or is on another replica; send `initialize` again",
            )
        };
        session
            .map(|session| Some((id, session)))
            .ok_or_else(|| reject(StatusCode::NOT_FOUND, unknown().into()))
    }

    async fn post(&self, parts: Parts, body: Body, caller: Caller) -> Result<Response, Rejection> {
        let (body, service) = (
            self.admission.read(body).await?,
            self.service.for_caller(&caller),
        );
        if is_batch(&body) {
            let session = self
                .session(&parts.headers, &caller)?
                .map(|(_, session)| session);
            let client = service.client(caller, session, parts.headers);
            let responses = Box::pin(service.respond_to_batch(&body, &client))
                .await
                .map_err(|error| reject(StatusCode::BAD_REQUEST, error.into()))?;
            return Ok(
                responses.map_or(StatusCode::ACCEPTED.into_response(), |body| {
                    reply::json(StatusCode::OK, body)
                }),
            );
        }
        let (depth, malformed) = (self.admission.limits.json_depth, |error| {
            reject(StatusCode::BAD_REQUEST, error)
        });
        let request = match jsonrpc::Request::parse(&body, depth) {
            Some(request) => request,
            None => match Message::parse(&body, depth).map_err(malformed)? {
                Message::Request(request) => request.typed().map_err(malformed)?,
                other => {
                    self.session(&parts.headers, &caller)?
                        .iter()
                        .for_each(|(_, session)| session.hear(&other));
                    return Ok(StatusCode::ACCEPTED.into_response());
                }
            },
        };
        let id = request.id.clone();
        let version = parts
            .headers
            .get(headers::VERSION)
            .map(|version| version.to_str().unwrap_or("(not text)"));
        let request = Request::new(request, version)
            .and_then(|request| {
                service
                    .check_headers(&parts.headers, &request)
                    .map(|()| request)
            })
            .map_err(|error| malformed(Malformed { id, error }))?;
        if request.opens_session() {
            return Ok(self.open_session(&request, caller));
        }
        let session = if request.modern {
            None
        } else {
            self.session(&parts.headers, &caller)?
                .map(|(_, session)| session)
        };
        let accept = parts
            .headers
            .get(header::ACCEPT)
            .and_then(|accept| accept.to_str().ok());
        let takes_stream = accept
            .is_none_or(|accept| accept.contains("text/event-stream") || accept.contains("*/*"));
        let may_stream = request.params.meta.progress_token.is_some()
            || request.method == "subscriptions/listen"
            || request.params.meta.log_level.is_some()
            || session.is_some();
        let (outbox, inbox) = (takes_stream && may_stream)
            .then(|| mpsc::channel(self.admission.limits.stream_events.max(1)))
            .unzip();
        let client = Client {
            outbox,
            ..service.client(caller, session, parts.headers)
        };
        drop((body, parts.uri, parts.extensions));
        Ok(service.answer(request, client, inbox).await)
    }

    fn open_session(&self, request: &Request, caller: Caller) -> Response {
        let (id, (session, body)) = (
            new_id(),
            self.service.for_caller(&caller).initialize(request, caller),
        );
        let header = HeaderValue::from_str(&id).expect("an id is a header value");
        for (_, evicted) in self.sessions.lock().insert(id, session, 0) {
            evicted.ended.cancel();
        }
        (
            [(headers::SESSION, header)],
            reply::json(StatusCode::OK, body),
        )
            .into_response()
    }
}

impl Service {
    /// Plain JSON, unless something must reach the client before the response. The call runs inside
    /// the HTTP exchange, so a client that hangs up cancels it.
    async fn answer(
        self: Arc<Self>,
        request: Request,
        client: Client,
        inbox: Option<mpsc::Receiver<String>>,
    ) -> Response {
        let (service, id, modern) = (self, request.id.clone(), request.modern);
        let mut responding = Box::pin(async move {
            let _cancellable = client
                .session
                .as_ref()
                .map(|session| session.calls.enter(&id, &client.cancellation));
            match service.respond(request, &client).await {
                Ok(body) => (StatusCode::OK, body),
                Err(error) if modern && error.code == METHOD_NOT_FOUND => {
                    (StatusCode::NOT_FOUND, jsonrpc::failure(&id, &error))
                }
                Err(error) if modern && error.code == MISSING_CAPABILITY => {
                    (StatusCode::BAD_REQUEST, jsonrpc::failure(&id, &error))
                }
                Err(error) => (
                    error.status.unwrap_or(StatusCode::OK),
                    jsonrpc::failure(&id, &error),
                ),
            }
        });
        let Some(mut inbox) = inbox else {
            let (status, body) = responding.await;
            return Refused::decorate(status, reply::json(status, body));
        };
        tokio::select! {
            biased;
            Some(first) = inbox.recv() => reply::events(stream::iter([first]).chain(interleave(inbox, responding.map(|(_, body)| Some(body))))),
            (status, body) = &mut responding => match inbox.is_empty() {
                true => Refused::decorate(status, reply::json(status, body)),
                false => reply::events(interleave(inbox, std::future::ready(Some(body)))),
            },
        }
    }
}
