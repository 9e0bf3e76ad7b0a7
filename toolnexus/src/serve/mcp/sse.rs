//! The HTTP+SSE transport of the revision 2024-11-05: one long GET, and a POST for each message.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{OriginalUri, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use futures_util::{FutureExt as _, StreamExt as _, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::duplex::Duplex;
use super::http::Rejection;
use super::response_stream::interleave;
use super::service::Service;
use crate::auth::Caller;
use crate::serve::admission::{Admission, Refused};
use crate::support::ids::new_id;

struct Endpoint {
    service: Arc<Service>,
    admission: Arc<Admission>,
    /// Where the messages of each open stream go, and whose it is.
    streams: Mutex<HashMap<String, (Caller, Inbox)>>,
}

type Inbox = mpsc::Sender<Vec<u8>>;

/// Forgets a stream once its client has left.
struct Registered(Arc<Endpoint>, String);

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.streams.lock().remove(&self.1);
    }
}

pub(crate) fn route(service: Arc<Service>) -> MethodRouter {
    let admission = service.admission.clone();
    get(open).post(receive).with_state(Arc::new(Endpoint {
        service,
        admission,
        streams: Mutex::default(),
    }))
}

async fn open(
    State(endpoint): State<Arc<Endpoint>>,
    OriginalUri(uri): OriginalUri,
    request: Parts,
) -> Result<Response, Rejection> {
    let caller = endpoint.admission.admit(&request).await?;
    let ((inbox, mut messages), (outbox, replies)) = (
        mpsc::channel(1),
        mpsc::channel(endpoint.admission.limits.stream_events.max(1)),
    );
    let registered = Registered(endpoint.clone(), new_id());
    endpoint
        .streams
        .lock()
        .insert(registered.1.clone(), (caller.clone(), inbox));
    let first =
        Event::default()
            .event("endpoint")
            .data(format!("{}?session={}", uri.path(), registered.1));
    let messages = stream::poll_fn(move |cx| messages.poll_recv(cx)).map(Ok);
    let serving = Duplex::new(endpoint.service.for_caller(&caller), caller, outbox)
        .serve(messages)
        .map(move |()| {
            drop(registered);
            None
        });
    let replies =
        interleave(replies, serving).map(|message| Event::default().event("message").data(message));
    Ok(Sse::new(
        stream::iter([first])
            .chain(replies)
            .map(Ok::<_, Infallible>),
    )
    .keep_alive(KeepAlive::new())
    .into_response())
}

async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    request: axum::extract::Request,
) -> Result<StatusCode, Rejection> {
    let (parts, body) = request.into_parts();
    let caller = endpoint.admission.admit(&parts).await?;
    let unknown = || Refused {
        status: StatusCode::NOT_FOUND,
        message:
            "the session is unknown, has ended or is on another replica; open the stream again"
                .into(),
    };
    let id = parts
        .uri
        .query()
        .and_then(|query| query.strip_prefix("session="))
        .unwrap_or_default();
    let (_, inbox) = endpoint
        .streams
        .lock()
        .get(id)
        .filter(|(owner, _)| endpoint.admission.access.treats_alike(owner, &caller))
        .cloned()
        .ok_or_else(unknown)?;
    inbox
        .send(endpoint.admission.read(body).await?.into())
        .await
        .map_err(|_| unknown())?;
    Ok(StatusCode::ACCEPTED)
}
