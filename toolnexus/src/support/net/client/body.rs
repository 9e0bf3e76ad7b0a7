//! Reads the body of a response, within a limit and within the memory of the current
//! [scope](memory).

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use sse_stream::SseByteStream;

use super::errors::{ReadError, describe};
use crate::support::media_type::essence;
use crate::support::messages::quoted;
use crate::support::{memory, surrogates};

/// A chunk of an event stream must be shorter than this to count as a keep-alive comment.
const MAX_KEEP_ALIVE_BYTES: usize = 256;

/// Reads a whole body of at most `limit` bytes.
pub(crate) async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, ReadError> {
    let declared = response.content_length().unwrap_or(0);
    let declared = usize::try_from(declared).unwrap_or(usize::MAX);
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| ReadError::Broken(describe(error)))?
    {
        let length = declared.max(body.len() + chunk.len());
        if length > limit {
            return Err(ReadError::TooLarge(limit));
        }
        check_encoding(&response)?;
        memory::hold_result(memory::for_text(length)).await?;
        body.reserve(length - body.len());
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Reads a whole body of at most `limit` bytes, and holds room to parse it as JSON.
pub(crate) async fn read_json(response: Response, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = read_body(response, limit).await?;
    surrogates::repair(&mut body);
    memory::hold_json(&body).await?;
    Ok(body)
}

/// Fails if the body is still compressed. The client removes the header of what it decodes.
fn check_encoding(response: &Response) -> Result<(), ReadError> {
    let encoding = response.headers().get(CONTENT_ENCODING);
    match encoding.and_then(|encoding| encoding.to_str().ok()) {
        // Some servers put a charset in this header, and compress nothing.
        Some(encoding @ ("br" | "compress" | "x-gzip" | "zstd")) => {
            Err(ReadError::Encoded(quoted(encoding)))
        }
        _ => Ok(()),
    }
}

/// The media type of a response, in lower case and without parameters such as `charset`.
pub(crate) fn media_type(response: &Response) -> String {
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("application/octet-stream");
    essence(content_type)
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    media_type(response) == "text/event-stream"
}

/// One server-sent event.
pub(crate) struct ServerEvent {
    pub(crate) name: Option<String>,
    /// The data of the event. It is empty if the event has none, or only whitespace.
    pub(crate) data: String,
    pub(crate) id: Option<String>,
    /// How many milliseconds the server asks the client to wait before it reconnects.
    pub(crate) retry: Option<u64>,
}

/// Reads the events of a response that have data. Each may have at most `limit` bytes.
pub(crate) fn read_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    read_all_events(response, limit)
        .try_filter(|event| std::future::ready(!event.data.is_empty()))
        .boxed()
}

/// Reads all the events of a response, including those that have only an id or a retry delay. Each
/// may have at most `limit` bytes.
pub(crate) fn read_all_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    if let Err(error) = check_encoding(&response) {
        return stream::iter([Err(error)]).boxed();
    }
    // The parser buffers an event until its end, so the bytes are counted before they reach it.
    let bytes_since_event = Arc::new(AtomicUsize::new(0));
    let counter = bytes_since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ReadError::Broken(describe(error)))?;
        // A keep-alive comment belongs to no event, and a quiet stream may get any number of them.
        let length = if is_keep_alive(&chunk) {
            0
        } else {
            chunk.len()
        };
        let buffered_before = counter.fetch_add(length, Ordering::Relaxed);
        if buffered_before > limit {
            return Err(ReadError::TooLarge(limit));
        }
        Ok((chunk, buffered_before + length))
    });
    let chunks = chunks.and_then(async |(chunk, buffered)| {
        memory::hold_result(memory::for_text(buffered)).await?;
        Ok(chunk)
    });
    // Some servers leave out the blank line after their last event.
    let chunks = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));

    SseByteStream::new(chunks)
        .map_err(to_read_error)
        .and_then(move |event| {
            bytes_since_event.store(0, Ordering::Relaxed);
            std::future::ready(match event.data.filter(|data| !data.trim().is_empty()) {
                Some(data) if data.len() > limit => Err(ReadError::TooLarge(limit)),
                data => Ok(ServerEvent {
                    name: event.event,
                    data: data.map(without_lone_surrogates).unwrap_or_default(),
                    id: event.id,
                    retry: event.retry,
                }),
            })
        })
        .boxed()
}

fn without_lone_surrogates(json: String) -> String {
    let repaired = surrogates::repaired(json.as_bytes());
    repaired.map_or(json, |json| String::from_utf8_lossy(&json).into_owned())
}

fn is_keep_alive(chunk: &[u8]) -> bool {
    chunk.starts_with(b":") && chunk.len() < MAX_KEEP_ALIVE_BYTES && chunk.ends_with(b"\n\n")
}

fn to_read_error(error: sse_stream::Error) -> ReadError {
    match error {
        // The parser boxes the errors of the stream that it reads, which are already `ReadError`s.
        sse_stream::Error::Body(error) => match error.downcast::<ReadError>() {
            Ok(error) => *error,
            Err(other) => ReadError::Broken(other.to_string()),
        },
        other => ReadError::Broken(format!("the event stream is malformed: {other}")),
    }
}
