//! The streamable HTTP transport, with sessions for legacy clients.

use std::pin::pin;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use futures_util::{FutureExt, StreamExt, stream};

use super::batch::is_batch;
use super::client::Client;
use super::outbox::Inbox;
use super::request::{Params, Request};
use super::response_stream::response_stream;
use super::resumable::{Responding, SessionRequest};
use super::service::Service;
use super::session::{Home, Session};
use crate::auth::Caller;
use crate::serve::admission::{Admission, HeldPermit, Refused, with_status_headers};
use crate::support::ids::new_id;
use crate::support::jsonrpc::{self, METHOD_NOT_FOUND, Malformed, Message, RpcError};
use crate::support::memory;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::net::{next_stage, reply};
use crate::toolkit::Wanted;
use crate::wire::mcp::{MISSING_CAPABILITY, headers};

struct Endpoint {
    service: Arc<Service>,
    admission: Arc<Admission>,
    /// Its name below `/mcp`, unless it is `/mcp` itself.
    name: Option<Arc<str>>,
}

/// A JSON-RPC error that is sent with an HTTP error status.
pub(super) enum Rejection {
    Malformed(Malformed),
    Refused(Refused),
}

impl Rejection {
    fn new(status: StatusCode, error: impl Into<Malformed>) -> Self {
        let mut malformed = error.into();
        malformed.error.status = Some(status);
        Self::Malformed(malformed)
    }

    fn bad_request(error: impl Into<Malformed>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<Refused> for Rejection {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        match self {
            Self::Malformed(Malformed { id, error }) => {
                let status = error.status.unwrap_or(StatusCode::BAD_REQUEST);
                json_response(status, jsonrpc::failure(&id, &error))
            }
            Self::Refused(refused) => refused.respond_as(|refused| {
                Self::new(refused.status, RpcError::invalid_request(refused.message))
            }),
        }
    }
}

/// The body of a POST that is not a batch.
enum Posted {
    Request(jsonrpc::Request<Box<Params>>),
    /// A notification, or the response to a request of the server's.
    Other(Message),
}

/// The handler for `/mcp`.
pub(crate) fn route(service: Arc<Service>) -> MethodRouter {
    let admission = service.admission.clone();
    any(handle).with_state(Arc::new(Endpoint {
        service,
        admission,
        name: None,
    }))
}

/// The handler for `/mcp/{endpoint}`.
pub(crate) fn endpoint_route(service: Arc<Service>) -> MethodRouter {
    any(async move |request: axum::extract::Request| {
        let path = request.uri().path().trim_end_matches('/');
        let name = path.rsplit('/').next().map(Arc::from);
        let endpoint = Endpoint {
            service: service.at_endpoint(name.clone()),
            admission: service.admission.clone(),
            name,
        };
        handle(State(Arc::new(endpoint)), request).await
    })
}

async fn handle(
    State(endpoint): State<Arc<Endpoint>>,
    request: axum::extract::Request,
) -> Result<Response, Rejection> {
    let (parts, mut body) = request.into_parts();
    let admission = &endpoint.admission;
    let caller = admission.admit(&parts).await?;
    admission.check_scopes(&parts, &caller, Wanted::Anything)?;
    endpoint.check_exists()?;
    let permit = admission.permit(&parts, &caller, Some(&mut body))?;

    let held = permit.share();
    let responding = pin!(async {
        let result = if parts.method == Method::POST {
            endpoint.post(parts, body, caller.clone(), held).await
        } else {
            endpoint.get_or_delete(&parts, &caller)
        };
        result.into_response()
    });
    let responding = admission.until_revoked(&caller, None, responding);
    Ok(permit.respond(responding).await?)
}

impl Endpoint {
    fn check_exists(&self) -> Result<(), Refused> {
        let Some(name) = &self.name else {
            return Ok(());
        };
        let endpoints = &self.admission.policy().access.endpoints;
        if endpoints.contains_key(&**name) {
            return Ok(());
        }
        let hint = did_you_mean(name, endpoints.keys().map(String::as_str));
        let message = format!("there is no endpoint {}{hint}", quoted(name));
        Err(Refused::new(StatusCode::NOT_FOUND, message))
    }

    fn get_or_delete(&self, parts: &Parts, caller: &Caller) -> Result<Response, Rejection> {
        match (&parts.method, self.session(&parts.headers, caller)?) {
            (&Method::GET, Some(session)) => self.open_stream(parts, &session, caller),
            (&Method::DELETE, Some(session)) => {
                session.ended.cancel();
                if let Some(id) = session_id(&parts.headers) {
                    self.service.sessions.remove(id);
                }
                Ok(StatusCode::OK.into_response())
            }
            _ => {
                let message = "this is an MCP endpoint; send JSON-RPC to it with POST";
                let error = RpcError::invalid_request(message);
                let rejection = Rejection::new(StatusCode::METHOD_NOT_ALLOWED, error);
                Ok(([(header::ALLOW, "POST")], rejection).into_response())
            }
        }
    }

    async fn post(
        &self,
        parts: Parts,
        body: Body,
        caller: Caller,
        permit: HeldPermit,
    ) -> Result<Response, Rejection> {
        let body = self.admission.read_body(body).await?;
        let service = self.service.for_caller(&caller);

        if is_batch(&body) {
            let session = self.session(&parts.headers, &caller)?;
            let client = Client::over_http(caller, session, parts.headers);
            let responses = Box::pin(service.respond_to_batch(&body, &client)).await;
            return Ok(match responses.map_err(Rejection::bad_request)? {
                Some(responses) => reply::json(StatusCode::OK, responses),
                None => StatusCode::ACCEPTED.into_response(),
            });
        }

        let request = match self.parse(&body).map_err(Rejection::bad_request)? {
            Posted::Request(request) => validate(request, &parts.headers, &service)?,
            Posted::Other(message) => {
                if let Some(session) = self.session(&parts.headers, &caller)? {
                    session.receive(&message);
                }
                return Ok(StatusCode::ACCEPTED.into_response());
            }
        };
        if request.opens_session() {
            return Ok(self.open_session(&request, caller));
        }
        if let Some(wanted) = self.service.hidden_from(&service, &request, &caller) {
            self.admission.check_scopes(&parts, &caller, wanted)?;
        }

        let session = if request.is_modern {
            None
        } else {
            self.session(&parts.headers, &caller)?
        };
        // A client with a session can be sent log messages and questions during any request.
        let may_stream = session.is_some() || asks_for_notifications(&request);
        let (outbox, inbox) = if may_stream && accepts_event_stream(&parts.headers) {
            let (outbox, inbox) = service.outbox(&caller, self.admission.limits.stream_events);
            (Some(outbox), Some(inbox))
        } else {
            (None, None)
        };
        let client = Client {
            outbox,
            ..Client::over_http(caller, session, parts.headers)
        };

        // These can hold slices of the connection's buffer, which is reusable once they are gone.
        drop((body, parts.uri, parts.extensions));
        let Some(session) = client.session.clone() else {
            // A call in a session does not yield, or its cancellation could overtake it.
            next_stage().await;
            return Ok(respond_in_exchange(service.responding(request, client), inbox).await);
        };
        let in_session = SessionRequest {
            service: service.clone(),
            session,
            caller: client.caller.clone(),
            permit,
        };
        let responding = service.responding(request, client);
        Ok(Box::pin(in_session.respond(responding, inbox)).await)
    }

    fn parse(&self, body: &[u8]) -> Result<Posted, Malformed> {
        let max_depth = self.admission.limits.json_depth;
        // A well-formed request is parsed in one pass. The slower parser can say what is wrong.
        if let Some(request) = jsonrpc::Request::parse(body, max_depth) {
            return Ok(Posted::Request(request));
        }
        match Message::parse(body, max_depth)? {
            Message::Request(request) => Ok(Posted::Request(request.typed()?)),
            message => Ok(Posted::Other(message)),
        }
    }

    /// The session that the headers name, if they name one. Another caller's session is rejected
    /// in the same way as an unknown one.
    fn session(
        &self,
        headers: &HeaderMap,
        caller: &Caller,
    ) -> Result<Option<Arc<Session>>, Rejection> {
        let Some(id) = session_id(headers) else {
            return Ok(None);
        };
        match self.service.sessions.get(id) {
            Some(session) if session.caller.name() == caller.name() => Ok(Some(session)),
            _ => {
                let error = RpcError::invalid_request(
                    "the session is unknown, has expired or is on another replica; \
                     send `initialize` again",
                );
                Err(Rejection::new(StatusCode::NOT_FOUND, error))
            }
        }
    }

    fn open_session(&self, request: &Request, caller: Caller) -> Response {
        let id = new_id();
        let id_header = HeaderValue::from_str(&id).expect("an id is a header value");
        let service = self.service.for_caller(&caller);
        let (session, body) = service.initialize(request, caller, Home::Stored(id.clone()));
        service.sessions.keep(&id, &session);

        let response = reply::json(StatusCode::OK, body);
        ([(headers::SESSION, id_header)], response).into_response()
    }

    /// Responds to a GET with the rest of the stream that its `Last-Event-ID` names, or else with
    /// the session's change notifications.
    fn open_stream(
        &self,
        parts: &Parts,
        session: &Arc<Session>,
        caller: &Caller,
    ) -> Result<Response, Rejection> {
        let last_event_id = parts.headers.get(headers::LAST_EVENT_ID);
        if let Some(id) = last_event_id.filter(|id| !id.is_empty()) {
            let events = session.event_logs.resume(id.to_str().unwrap_or_default());
            return events.map(reply::event_stream).ok_or_else(|| {
                let message = "the stream that `Last-Event-ID` names is not kept any more";
                Rejection::bad_request(RpcError::invalid_request(message))
            });
        }

        let (outbox, inbox) = self.service.outbox(caller, 1);
        let notifying = self
            .service
            .for_caller(caller)
            .notify_session(&outbox, session);
        Ok(reply::events(response_stream(
            inbox,
            notifying.map(|()| None),
        )))
    }
}

impl Service {
    /// Starts to respond to a request.
    fn responding(self: Arc<Self>, request: Request, client: Client) -> Responding {
        let id = request.id.clone();
        let is_modern = request.is_modern;
        // The response may become a stream, which outlives the scope that read the request.
        Box::pin(memory::carry(async move {
            let _registration = client
                .session
                .as_ref()
                .map(|session| session.calls.register(&id, &client.cancellation));
            match self.respond(request, &client).await {
                Ok(body) => (StatusCode::OK, body),
                Err(error) => {
                    let status = match error.code {
                        METHOD_NOT_FOUND if is_modern => StatusCode::NOT_FOUND,
                        MISSING_CAPABILITY if is_modern => StatusCode::BAD_REQUEST,
                        _ => error.status.unwrap_or(StatusCode::OK),
                    };
                    (status, jsonrpc::failure(&id, &error))
                }
            }
        }))
    }
}

/// Responds with plain JSON, or with an event stream if a message must reach the client before the
/// response does.
///
/// The call runs inside the HTTP exchange, so a client that disconnects cancels it.
async fn respond_in_exchange(mut responding: Responding, inbox: Option<Inbox>) -> Response {
    let Some(mut inbox) = inbox else {
        let (status, body) = responding.await;
        return json_response(status, body);
    };
    tokio::select! {
        biased;
        Some(first) = inbox.recv() => {
            let rest = response_stream(inbox, responding.map(|(_, body)| Some(body)));
            reply::events(stream::iter([first.item]).chain(rest))
        }
        (status, body) = &mut responding => {
            if inbox.is_empty() {
                json_response(status, body)
            } else {
                reply::events(response_stream(inbox, std::future::ready(Some(body))))
            }
        }
    }
}

/// Checks a request's revision, and the headers that must agree with its body.
fn validate(
    request: jsonrpc::Request<Box<Params>>,
    sent: &HeaderMap,
    service: &Service,
) -> Result<Request, Rejection> {
    let id = request.id.clone();
    let version = sent
        .get(headers::VERSION)
        .map(|version| version.to_str().unwrap_or("(not text)"));
    let checked = Request::new(request, version).and_then(|request| {
        service.check_headers(sent, &request)?;
        Ok(request)
    });
    checked.map_err(|error| Rejection::bad_request(Malformed { id, error }))
}

fn session_id(sent: &HeaderMap) -> Option<&str> {
    let id = sent.get(headers::SESSION)?;
    Some(id.to_str().unwrap_or_default())
}

fn asks_for_notifications(request: &Request) -> bool {
    let meta = &request.params.meta;
    meta.progress_token.is_some()
        || meta.log_level.is_some()
        || request.method == "subscriptions/listen"
}

fn accepts_event_stream(sent: &HeaderMap) -> bool {
    let accept = sent
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok());
    accept.is_none_or(|accept| accept.contains("text/event-stream") || accept.contains("*/*"))
}

fn json_response(status: StatusCode, body: String) -> Response {
    with_status_headers(status, reply::json(status, body))
}
