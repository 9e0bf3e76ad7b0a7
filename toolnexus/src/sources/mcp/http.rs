//! The HTTP requests of the two remote transports: streamable HTTP and legacy SSE.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{TryFutureExt as _, TryStreamExt as _};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::fault::Fault;
use super::settings::McpServer;
use crate::support::jsonrpc::{INVALID_PARAMS, Message};
use crate::support::net::client::{self, Http, ReadError, Refusal, ServerEvent};
use crate::support::vars::Vars;
use crate::support::{memory, trace};
use crate::wire::mcp::headers::{METHOD, SESSION};

/// How deeply a message from a server may nest.
pub(super) const MAX_JSON_DEPTH: usize = 128;
const MAX_ERROR_BODY_BYTES: usize = 1024 * 1024;
const MAX_BACKGROUND_POSTS: usize = 256;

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
    /// Set once the handshake is done. A refusal before that means something else.
    pub(super) has_handshake: AtomicBool,
    pub(super) max_message_bytes: usize,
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
        Ok(Self {
            http: server.http.clone().unwrap_or_default(),
            url,
            headers: server.headers.clone(),
            caller_headers: None,
            vars: server.vars.clone(),
            session: OnceLock::new(),
            has_handshake: AtomicBool::new(false),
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

        if self.has_handshake.load(Ordering::Relaxed)
            && means_session_expired(status, &body, self.has_session())
        {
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

    /// Posts one JSON-RPC message.
    pub(super) async fn post(
        &self,
        message: String,
        mut headers: HeaderMap,
    ) -> Result<Response, Fault> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(
            ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        trace::add_hop(&mut headers);

        // Only a modern request names its method in a header, and that revision has no sessions.
        let is_legacy = !headers.contains_key(METHOD);

        let response = self
            .send(Method::POST, headers, Some(message.into()))
            .await?;
        if is_legacy && let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        Ok(response)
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
        Ok(client::read_all_events(response, self.max_message_bytes))
    }

    /// Opens a legacy SSE server's stream, whose first event gives the URL for all later POSTs.
    pub(super) async fn open_sse(&mut self) -> Result<Events, Fault> {
        let mut events = self.listen(HeaderMap::new()).await?;
        let has_data = |event: &ServerEvent| std::future::ready(!event.data.is_empty());
        let first_event = events.as_mut().try_filter(has_data).try_next().await?;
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

/// Whether a refusal says that the server no longer knows the handshake, as after a restart.
///
/// The specification has 404 for that. The official SDKs answer 400, with one of these phrases.
fn means_session_expired(status: StatusCode, body: &[u8], has_session: bool) -> bool {
    const PHRASES: [&str; 4] = [
        "not initialized",
        "missing session",
        "no valid session",
        "unsupported protocol version",
    ];
    match status {
        StatusCode::NOT_FOUND | StatusCode::GONE => has_session,
        // An error about a call's arguments may well speak of a session of another kind.
        StatusCode::BAD_REQUEST if is_about_arguments(body) => false,
        StatusCode::BAD_REQUEST => {
            let body = String::from_utf8_lossy(body).to_lowercase();
            (has_session && body.contains("session"))
                || PHRASES.iter().any(|phrase| body.contains(phrase))
        }
        _ => false,
    }
}

fn is_about_arguments(body: &[u8]) -> bool {
    let response: Option<Value> = memory::parse_uncounted(body);
    response.is_some_and(|response| response["error"]["code"] == INVALID_PARAMS)
}
