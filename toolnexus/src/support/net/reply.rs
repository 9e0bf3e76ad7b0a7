//! Builds the HTTP responses that both protocols use: a whole body, or a stream of events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// A response with a JSON body.
pub(crate) fn json(status: StatusCode, body: String) -> Response {
    typed(status, "application/json", body)
}

/// A response with a body of the given content type.
pub(crate) fn typed(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A response of server-sent events, one for each message. Messages are pulled only as fast as the
/// client reads them.
pub(crate) fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    event_stream(messages.map(|message| Event::default().data(message)))
}

/// A response of server-sent events that may have names and ids.
pub(crate) fn event_stream(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = events.map(Ok::<_, Infallible>);
    let stream = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL));
    // nginx buffers a response unless this header tells it not to.
    ([("x-accel-buffering", "no")], stream).into_response()
}

/// Starts an event stream with an event that has only `id`, with which a client can resume it.
pub(crate) fn primed(stream: Response, id: &str) -> Response {
    // A client skips an event that has no line of data, and axum writes none for empty data.
    let event = Bytes::from(format!("id: {id}\ndata:\n\n"));
    stream.map(|body| Body::from_stream(stream::iter([Ok(event)]).chain(body.into_data_stream())))
}
