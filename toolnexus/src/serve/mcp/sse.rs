//! The HTTP+SSE transport of the revision 2024-11-05: one long GET, and a POST for each message.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use futures_util::{FutureExt as _, StreamExt as _, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::duplex::Duplex;
use super::http::Rejection;
use super::response_stream::response_stream;
use super::service::Service;
use crate::auth::Caller;
use crate::serve::admission::{Admission, Refused, mount_path};
use crate::support::ids::new_id;
use crate::support::memory::{self, Queued};
use crate::support::net::reply;
use crate::toolkit::Wanted;

struct Endpoint {
    service: Arc<Service>,
    admission: Arc<Admission>,
    /// The open event streams, by session id.
    connections: Mutex<HashMap<String, Connection>>,
}

struct Connection {
    /// The caller that opened the stream.
    owner: Caller,
    /// Carries the bodies of the client's POSTs to the loop that serves the stream.
    incoming: mpsc::Sender<Queued<Vec<u8>>>,
}

/// Removes a connection from its endpoint when dropped.
struct Registration {
    endpoint: Arc<Endpoint>,
    session_id: String,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.endpoint.connections.lock().remove(&self.session_id);
    }
}

/// The handler for `/mcp/sse`.
pub(crate) fn route(service: Arc<Service>) -> MethodRouter {
    let admission = service.admission.clone();
    get(open).post(receive).with_state(Arc::new(Endpoint {
        service,
        admission,
        connections: Mutex::default(),
    }))
}

/// Opens the event stream. Its first event tells the client where to post its messages.
async fn open(
    State(endpoint): State<Arc<Endpoint>>,
    request: Parts,
) -> Result<Response, Rejection> {
    let admission = &endpoint.admission;
    let caller = admission.admit(&request).await?;
    admission.check_scopes(&request, &caller, Wanted::Anything)?;
    let permit = admission.permit(&request, &caller, None)?;
    let (incoming, mut posted) = mpsc::channel(1);
    let capacity = admission.limits.stream_events;
    let (outbox, replies) = endpoint.service.outbox(&caller, capacity);

    let session_id = new_id();
    let post_url = format!("{}?session={session_id}", public_path(admission, &request));
    let connection = Connection {
        owner: caller.clone(),
        incoming,
    };
    endpoint
        .connections
        .lock()
        .insert(session_id.clone(), connection);
    let registration = Registration {
        endpoint: endpoint.clone(),
        session_id,
    };

    let messages = stream::poll_fn(move |cx| posted.poll_recv(cx)).map(Ok);
    let serving = Duplex::new(endpoint.service.for_caller(&caller), caller.clone(), outbox)
        .serve(messages)
        // The closure owns the registration, so it is also dropped if the client disconnects.
        .map(move |()| {
            drop(registration);
            None
        });

    let first = Event::default().event("endpoint").data(post_url);
    let rest = response_stream(replies, serving)
        .map(|message| Event::default().event("message").data(message));
    let response = reply::event_stream(stream::iter([first]).chain(rest));
    let responding = admission.until_revoked(&caller, None, ready(response));
    Ok(permit.respond(responding).await?)
}

/// The path at which the client reaches this route, which a proxy in front of it may have changed.
fn public_path(admission: &Admission, request: &Parts) -> String {
    let hosts = &admission.hosts;
    let prefix = match hosts.public_url() {
        Some(_) => hosts.public_path().unwrap_or_default(),
        None => mount_path(request),
    };
    format!("{prefix}{}", request.uri.path())
}

/// Passes a posted message to its connection. Any reply goes out on the event stream.
async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    request: axum::extract::Request,
) -> Result<Response, Rejection> {
    let (parts, mut body) = request.into_parts();
    let caller = endpoint.admission.admit(&parts).await?;

    let query = parts.uri.query().unwrap_or_default();
    let session_id = query.strip_prefix("session=").unwrap_or_default();
    // The stream serves its owner's view of the toolkit, so the sender must have the same rights.
    let access = &endpoint.admission.policy().access;
    let incoming = match endpoint.connections.lock().get(session_id) {
        Some(connection) if access.treats_alike(&connection.owner, &caller) => {
            connection.incoming.clone()
        }
        _ => return Err(unknown_session().into()),
    };

    let admission = &endpoint.admission;
    let permit = admission.permit(&parts, &caller, Some(&mut body))?;
    let passing_on = async {
        let body = admission.read_body(body).await?;
        let message = Queued::new(body.into(), memory::take());
        incoming
            .send(message)
            .await
            .map_err(|_| unknown_session())?;
        Ok(StatusCode::ACCEPTED.into_response())
    };
    permit.respond(passing_on).await
}

fn unknown_session() -> Refused {
    Refused::new(
        StatusCode::NOT_FOUND,
        "the session is unknown, has ended or is on another replica; open the stream again",
    )
}
