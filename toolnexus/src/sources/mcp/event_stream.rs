//! Reads a server's event streams, and resumes one that has broken off.
//!
//! A legacy server may close a stream at any time, and expect the client to ask for the rest with
//! `Last-Event-ID`, after the delay that the server has set with `retry`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use reqwest::header::{HeaderMap, HeaderValue};

use super::fault::Fault;
use super::http::{Endpoint, Events};
use crate::support::backoff::Backoff;
use crate::support::net::client::{self, ReadError, ServerEvent};
use crate::wire::mcp::headers::{LAST_EVENT_ID, METHOD, VERSION};

/// How many times in a row a stream is resumed without getting a new event.
const MAX_RESUMPTIONS: usize = 5;
/// The delays while the server cannot be reached. Only the call's timeout ends those attempts.
const OUTAGE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(8));
const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const MIN_DELAY: Duration = Duration::from_millis(10);
const MAX_DELAY: Duration = Duration::from_secs(10 * 60);

/// The unparsed JSON-RPC messages of one HTTP response.
pub(super) type Messages = stream::BoxStream<'static, Result<Vec<u8>, Fault>>;

/// How far a stream has been read, and how long to wait before opening it again.
pub(super) struct Cursor {
    pub(super) last_event_id: Option<HeaderValue>,
    pub(super) delay: Duration,
}

impl Default for Cursor {
    fn default() -> Self {
        Self {
            last_event_id: None,
            delay: DEFAULT_DELAY,
        }
    }
}

impl Cursor {
    /// Records the event's id and retry delay, and returns its message if it has one.
    pub(super) fn read(&mut self, event: ServerEvent) -> Option<Vec<u8>> {
        if let Some(id) = event.id {
            // An empty id tells the client to forget the last one.
            self.last_event_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        if let Some(millis) = event.retry {
            self.delay = Duration::from_millis(millis).clamp(MIN_DELAY, MAX_DELAY);
        }
        // Proxies and servers keep a stream alive with events of other names.
        let is_message = matches!(event.name.as_deref(), None | Some("" | "message"));
        (is_message && !event.data.is_empty()).then(|| event.data.into_bytes())
    }

    /// Adds the header that asks for what follows the last event, if that had an id.
    pub(super) fn add_header(&self, mut headers: HeaderMap) -> HeaderMap {
        headers.extend(self.last_event_id.clone().map(|id| (LAST_EVENT_ID, id)));
        headers
    }
}

/// Posts one JSON-RPC message, and returns the messages of the response.
pub(super) async fn post(
    endpoint: &Arc<Endpoint>,
    message: String,
    headers: HeaderMap,
) -> Result<Messages, Fault> {
    // Only a modern request names its method in a header, and its stream cannot be resumed.
    let version = headers
        .get(VERSION)
        .filter(|_| !headers.contains_key(METHOD));
    let legacy_version = version.cloned();
    let response = endpoint.post(message, headers).await?;
    if !client::is_event_stream(&response) {
        let body = client::read_body(response, endpoint.max_message_bytes).await?;
        let message = (!body.is_empty()).then_some(Ok(body));
        return Ok(stream::iter(message).boxed());
    }

    let events = client::read_all_events(response, endpoint.max_message_bytes);
    let resumable = ResumableStream {
        endpoint: endpoint.clone(),
        events,
        legacy_version,
        cursor: Cursor::default(),
    };
    let messages = stream::try_unfold(resumable, |mut events| async move {
        let message = events.next_message().await?;
        Ok(message.map(|message| (message, events)))
    });
    Ok(messages.boxed())
}

/// The event stream of a POST's response.
struct ResumableStream {
    endpoint: Arc<Endpoint>,
    events: Events,
    /// The version header of a legacy request. Without it the stream is not resumed.
    legacy_version: Option<HeaderValue>,
    cursor: Cursor,
}

impl ResumableStream {
    async fn next_message(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let mut resumptions = 0;
        loop {
            let error = match self.events.next().await {
                Some(Ok(event)) => {
                    let last_event_id = self.cursor.last_event_id.clone();
                    if let Some(message) = self.cursor.read(event) {
                        return Ok(Some(message));
                    }
                    // A server that has the client poll for a slow result gives a new id each time.
                    if self.cursor.last_event_id != last_event_id {
                        resumptions = 0;
                    }
                    continue;
                }
                Some(Err(error)) => Some(error),
                None => None,
            };

            let is_disconnected = matches!(error, None | Some(ReadError::Broken(_)));
            if is_disconnected
                && resumptions < MAX_RESUMPTIONS
                && let Some(version) = self.legacy_version.clone()
                && self.cursor.last_event_id.is_some()
            {
                resumptions += 1;
                self.resume(version).await?;
                continue;
            }
            return error.map_or(Ok(None), |error| Err(error.into()));
        }
    }

    async fn resume(&mut self, version: HeaderValue) -> Result<(), Fault> {
        let headers = HeaderMap::from_iter([(VERSION, version)]);
        let headers = self.cursor.add_header(headers);
        let mut delay = self.cursor.delay;
        let mut failures = 0u32;
        loop {
            tokio::time::sleep(delay).await;
            match self.endpoint.listen(headers.clone()).await {
                Ok(events) => {
                    self.events = events;
                    return Ok(());
                }
                Err(fault) if fault.is_outage() => {
                    failures = failures.saturating_add(1);
                    delay = OUTAGE_BACKOFF.after(failures).max(self.cursor.delay);
                }
                // The call may have run, so this must not be a fault that allows sending it again.
                Err(fault) => {
                    return Err(Fault::Interrupted(format!("its stream broke off: {fault}")));
                }
            }
        }
    }
}
