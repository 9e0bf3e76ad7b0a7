//! The HTTP requests of the two remote transports: streamable HTTP and legacy SSE.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryFutureExt as _, TryStreamExt as _};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;
use url::Url;

use super::fault::Fault;
use super::settings::McpServer;
use crate::support::jsonrpc::Message;
use crate::support::net::client::{self, Http, ReadError, Refusal, ServerEvent};
use crate::support::vars::Vars;
use crate::support::{memory, trace};
use crate::wire::mcp::headers::{METHOD, SESSION, VERSION};

/// How deeply a message from a server may nest.
pub(super) const MAX_JSON_DEPTH: usize = 128;
const MAX_ERROR_BODY_BYTES: usize = 1024 * 1024;
const MAX_BACKGROUND_POSTS: usize = 256;

/// How many times in a row a stream is resumed without delivering a message.
const MAX_RESUMPTIONS: usize = 5;
const DEFAULT_RESUME_DELAY: Duration = Duration::from_secs(1);
const MIN_RESUME_DELAY: Duration = Duration::from_millis(10);
const MAX_RESUME_DELAY: Duration = Duration::from_secs(60);

/// The unparsed JSON-RPC messages of one HTTP response.
pub(super) type Messages = BoxStream<'static, Result<Vec<u8>, Fault>>;
pub(super) type Events = BoxStream<'static, Result<ServerEvent, ReadError>>;

/// A server's URL, with the headers, credentials and session that each request to it carries.
pub(super) struct Endpoint {
    http: Http,
    url: Url,
    /// The configured headers. Their variables are expanded for each request.
    headers: Vec<(String, String)>,
    /// The headers from the latest request of the caller whose session this is, if it is one's own.
    pub(super) caller_headers: Option<Arc<Mutex<HeaderMap>>>,
    vars: Vars,
    session: OnceLock<HeaderValue>,
    max_message_bytes: usize,
    #[cfg(feature = "oauth")]
    pub(super) authorizer: Option<Arc<super::oauth::Authorizer>>,
    /// Bounds the replies and notifications that are posted in the background.
    pub(super) background_posts: Arc<Semaphore>,
}

impl Endpoint {
    pub(super) fn new(
        server: &McpServer,
        url: &str,
        max_message_bytes: usize,
    ) -> Result<Self, Fault> {
        let url = client::expand_url(url, &server.vars).map_err(Fault::Invalid)?;
        let http = match &server.http {
            Some(http) => http.clone(),
            None => Http::to(&url).map_err(Fault::Invalid)?,
        };

        Ok(Self {
            http,
            url,
            headers: server.headers.clone(),
            caller_headers: None,
            vars: server.vars.clone(),
            session: OnceLock::new(),
            max_message_bytes,
            #[cfg(feature = "oauth")]
            authorizer: None,
            background_posts: Arc::new(Semaphore::new(MAX_BACKGROUND_POSTS)),
        })
    }

    pub(super) fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// Sends one HTTP request. A status other than 2xx is a fault.
    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Fault> {
        if let Some(caller_headers) = &self.caller_headers {
            for (name, value) in &*caller_headers.lock() {
                headers.entry(name).or_insert_with(|| value.clone());
            }
        }
        self.vars
            .refresh(self.headers.iter().map(|(_, value)| value))
            .await;
        let configured =
            client::expand_headers(&self.headers, &self.vars).map_err(Fault::Invalid)?;
        for (name, value) in &configured {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        if let Some(session) = self.session.get() {
            headers.insert(SESSION, session.clone());
        }

        let send_once = |headers: HeaderMap| {
            let mut request = Request::new(method.clone(), self.url.clone());
            *request.headers_mut() = headers;
            *request.body_mut() = body.clone().map(Into::into);
            self.http.send(request).map_err(Fault::Closed)
        };
        #[cfg(feature = "oauth")]
        let response = match &self.authorizer {
            Some(authorizer) => {
                let note_address = |response: &Response| {
                    if let Some(address) = response.remote_addr() {
                        super::oauth::note_connection(&self.url, address.ip());
                    }
                };
                let send_once = |headers| send_once(headers).inspect_ok(note_address);
                Box::pin(authorizer.authorize(headers, send_once)).await?
            }
            None => send_once(headers).await?,
        };
        #[cfg(not(feature = "oauth"))]
        let response = send_once(headers).await?;

        if response.status().is_success() {
            return Ok(response);
        }
        Err(Box::pin(self.read_fault(response)).await)
    }

    /// Converts a response with an error status to a fault.
    async fn read_fault(&self, response: Response) -> Fault {
        let status = response.status();
        let refusal = Refusal::of(&response);
        let body = client::read_body(response, MAX_ERROR_BODY_BYTES)
            .await
            .unwrap_or_default();

        if self.has_session() && means_session_expired(status, &body) {
            return Fault::SessionExpired;
        }
        if matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND)
            && memory::hold_json(&body).await.is_ok()
            && let Ok(Message::Response { result, .. }) = Message::parse(&body, MAX_JSON_DEPTH)
            && let Err(error) = result
        {
            return Fault::Rpc(error);
        }

        let mut message = refusal.with_body(&body, &self.vars);
        if status == StatusCode::UNAUTHORIZED && cfg!(not(feature = "oauth")) {
            message.push_str("; a login needs the feature `oauth`");
        }
        Fault::Status(status, message)
    }

    /// Posts one JSON-RPC message, and returns the messages of the response.
    pub(super) async fn post(
        self: &Arc<Self>,
        message: String,
        mut headers: HeaderMap,
    ) -> Result<Messages, Fault> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(
            ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        trace::add_hop(&mut headers);

        // Only a modern request names its method in a header, and that revision has neither
        // sessions nor resumable streams.
        let is_legacy = !headers.contains_key(METHOD);
        let legacy_version = headers.get(VERSION).filter(|_| is_legacy).cloned();

        let response = self
            .send(Method::POST, headers, Some(message.into()))
            .await?;
        if is_legacy && let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }

        if client::is_event_stream(&response) {
            let events = ResumableStream::new(self.clone(), response, legacy_version);
            return Ok(events.into_messages());
        }
        let body = client::read_body(response, self.max_message_bytes).await?;
        if body.is_empty() {
            return Ok(stream::empty().boxed());
        }
        Ok(stream::iter([Ok(body)]).boxed())
    }

    /// Opens the GET stream, on which the server sends messages of its own accord.
    pub(super) async fn listen(&self, mut headers: HeaderMap) -> Result<Events, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response = self.send(Method::GET, headers, None).await?;
        if !client::is_event_stream(&response) {
            return Err(Fault::Invalid(
                "it answered with no event stream; check that the URL is its MCP endpoint".into(),
            ));
        }
        Ok(client::read_events(response, self.max_message_bytes))
    }

    /// Opens a legacy SSE server's stream, whose first event gives the URL for all later POSTs.
    pub(super) async fn open_sse(&mut self) -> Result<Events, Fault> {
        let mut events = self.listen(HeaderMap::new()).await?;
        let first_event = events.try_next().await?;
        let post_url = first_event
            .filter(|event| event.name.as_deref() == Some("endpoint"))
            .and_then(|event| self.url.join(event.data.trim()).ok());

        let Some(post_url) = post_url else {
            return Err(Fault::Invalid(
                "its event stream did not start with an `endpoint` event".into(),
            ));
        };
        if post_url.origin() != self.url.origin() {
            return Err(Fault::Invalid(
                "its `endpoint` event points at another origin, which is not followed".into(),
            ));
        }

        self.url = post_url;
        Ok(events)
    }

    /// Asks the server to delete the session, if there is one.
    pub(super) async fn end_session(&self, headers: HeaderMap) {
        if self.has_session() {
            let _ = self.send(Method::DELETE, headers, None).await;
        }
    }
}

/// The specification says 404 for an expired session. The reference servers answer 400 and mention
/// the session in the body.
fn means_session_expired(status: StatusCode, body: &[u8]) -> bool {
    match status {
        StatusCode::NOT_FOUND => true,
        StatusCode::BAD_REQUEST => String::from_utf8_lossy(body)
            .to_lowercase()
            .contains("session"),
        _ => false,
    }
}

/// The event stream of a POST's response. A legacy server may close it early, and expect the client
/// to ask for the rest with `Last-Event-ID`.
struct ResumableStream {
    endpoint: Arc<Endpoint>,
    events: Events,
    /// The version header of a legacy request. Without it the stream is not resumed.
    legacy_version: Option<HeaderValue>,
    last_event_id: Option<HeaderValue>,
    /// How long to wait before resuming. The server sets it with the `retry` field of an event.
    delay: Duration,
}

impl ResumableStream {
    fn new(
        endpoint: Arc<Endpoint>,
        response: Response,
        legacy_version: Option<HeaderValue>,
    ) -> Self {
        Self {
            events: client::read_all_events(response, endpoint.max_message_bytes),
            endpoint,
            legacy_version,
            last_event_id: None,
            delay: DEFAULT_RESUME_DELAY,
        }
    }

    fn into_messages(self) -> Messages {
        stream::try_unfold(self, |mut events| async move {
            let message = events.next_message().await?;
            Ok(message.map(|message| (message, events)))
        })
        .boxed()
    }

    async fn next_message(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let mut resumptions = 0;
        loop {
            let error = match self.events.next().await {
                Some(Ok(event)) => match self.read_event(event) {
                    Some(message) => return Ok(Some(message)),
                    None => continue,
                },
                Some(Err(error)) => Some(error),
                None => None,
            };

            let is_disconnected = matches!(error, None | Some(ReadError::Broken(_)));
            if is_disconnected
                && resumptions < MAX_RESUMPTIONS
                && let Some(headers) = self.resume_headers()
            {
                resumptions += 1;
                self.resume(headers).await?;
                continue;
            }

            return match error {
                Some(error) => Err(error.into()),
                None => Ok(None),
            };
        }
    }

    /// Records the event's id and retry delay, and returns its message if it has one.
    fn read_event(&mut self, event: ServerEvent) -> Option<Vec<u8>> {
        if let Some(id) = event.id
            && let Ok(id) = HeaderValue::try_from(id)
        {
            self.last_event_id = Some(id);
        }
        if let Some(millis) = event.retry {
            self.delay = Duration::from_millis(millis).clamp(MIN_RESUME_DELAY, MAX_RESUME_DELAY);
        }
        (!event.data.is_empty()).then(|| event.data.into_bytes())
    }

    /// The headers that ask for the rest of the stream, or `None` if it cannot be resumed.
    fn resume_headers(&self) -> Option<HeaderMap> {
        let version = self.legacy_version.clone()?;
        let last_event_id = self.last_event_id.clone()?;
        Some(HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("text/event-stream")),
            (VERSION, version),
            (HeaderName::from_static("last-event-id"), last_event_id),
        ]))
    }

    async fn resume(&mut self, headers: HeaderMap) -> Result<(), Fault> {
        tokio::time::sleep(self.delay).await;

        // The call may have run, so a failure here must not be a fault that allows a retry.
        let response = self
            .endpoint
            .send(Method::GET, headers, None)
            .await
            .map_err(|fault| Fault::Invalid(format!("its stream broke off: {fault}")))?;
        self.events = client::read_all_events(response, self.endpoint.max_message_bytes);
        Ok(())
    }
}
