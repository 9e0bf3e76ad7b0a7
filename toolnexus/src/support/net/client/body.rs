//! Reads the body of a response, within a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseByteStream;

use super::errors::{ReadError, describe};

pub(crate) async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| ReadError::Broken(describe(error)))?
    {
        if body.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// In lower case, and without its parameters.
pub(crate) fn media_type(response: &Response) -> String {
    let stated = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("application/octet-stream");
    stated
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    media_type(response) == "text/event-stream"
}

pub(crate) struct ServerEvent {
    pub(crate) name: Option<String>,
    /// Empty if there is none, or only blanks.
    pub(crate) data: String,
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<u64>,
}

/// The events of a response that carry data, each of at most `limit` bytes.
pub(crate) fn read_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    read_all_events(response, limit)
        .try_filter(|event| std::future::ready(!event.data.is_empty()))
        .boxed()
}

/// The same with those that only give an id or a time to wait.
pub(crate) fn read_all_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counter = since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ReadError::Broken(describe(error)))?;
        // A keep-alive comment belongs to no event, and a quiet stream may get any number of them.
        let is_comment = chunk.starts_with(b":") && chunk.len() < 256 && chunk.ends_with(b"\n\n");
        match counter.fetch_add(if is_comment { 0 } else { chunk.len() }, Ordering::Relaxed) > limit
        {
            true => Err(ReadError::TooLarge(limit)),
            false => Ok(chunk),
        }
    });
    // Some servers leave out the blank line after their last event.
    let chunks = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    SseByteStream::new(chunks)
        .map_err(|error| match error {
            sse_stream::Error::Body(error) => error
                .downcast()
                .map_or_else(|other| ReadError::Broken(other.to_string()), |own| *own),
            other => ReadError::Broken(format!("the event stream is malformed: {other}")),
        })
        .and_then(move |event| {
            since_event.store(0, Ordering::Relaxed);
            std::future::ready(match event.data.filter(|data| !data.trim().is_empty()) {
                Some(data) if data.len() > limit => Err(ReadError::TooLarge(limit)),
                data => Ok(ServerEvent {
                    name: event.event,
                    data: data.unwrap_or_default(),
                    id: event.id,
                    retry: event.retry,
                }),
            })
        })
        .boxed()
}
