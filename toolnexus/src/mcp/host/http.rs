//! The HTTP requests of both remote transports.

use std::sync::{Arc, OnceLock};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryStreamExt as _};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;
use url::Url;

use super::{Fault, McpServer};
use crate::jsonrpc::Message;
use crate::mcp::wire::headers::SESSION;
use crate::net::client::{self, Http, ReadError, Refusal, ServerEvent};
use crate::vars::Vars;

pub(super) type Messages = BoxStream<'static, Result<Vec<u8>, Fault>>;
pub(super) type Events = BoxStream<'static, Result<ServerEvent, ReadError>>;

pub(super) struct Endpoint {
    http: Http,
    url: Url,
    headers: Vec<(String, String)>,
    vars: Vars,
    session: OnceLock<HeaderValue>,
    limit: usize,
    /// Bounds the replies and notifications that are posted in the background.
    pub(super) unattended_posts: Arc<Semaphore>,
}

impl Endpoint {
    pub(super) fn new(server: &McpServer, url: &str, limit: usize) -> Result<Box<Self>, Fault> {
        let url = client::expand_url(url, &server.vars).map_err(Fault::Invalid)?;
        Ok(Box::new(Self {
            http: server.http.clone().map_or_else(|| Http::to(&url), Ok).map_err(Fault::Invalid)?,
            url,
            headers: server.headers.clone(),
            vars: server.vars.clone(),
            session: OnceLock::new(),
            limit,
            unattended_posts: Arc::new(Semaphore::new(256)),
        }))
    }

    async fn send(&self, method: Method, headers: HeaderMap, body: Option<String>) -> Result<Response, Fault> {
        let configured = client::expand_headers(&self.headers, &self.vars).map_err(Fault::Invalid)?;
        let mut request = Request::new(method, self.url.clone());
        (*request.headers_mut(), *request.body_mut()) = (configured, body.map(Into::into));
        request.headers_mut().extend(headers);
        request.headers_mut().extend(self.session.get().map(|session| (SESSION, session.clone())));
        let response = self.http.send(request).await.map_err(Fault::Closed)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = Refusal::of(&response);
        let body = client::read_body(response, 1024 * 1024).await.unwrap_or_default();
        // The specification says 404. The reference servers answer 400 and name the session.
        let names_session = || String::from_utf8_lossy(&body).to_lowercase().contains("session");
        if self.session.get().is_some()
            && (status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST && names_session())
        {
            return Err(Fault::SessionExpired);
        }
        Err(match Message::parse(&body, 128) {
            Ok(Message::Response { result: Err(error), .. }) if matches!(status.as_u16(), 400 | 404) => {
                Fault::Rpc(error)
            }
            _ => Fault::Status(status, refusal.with_body(&body, &self.vars)),
        })
    }

    pub(super) async fn post(&self, message: String, mut headers: HeaderMap) -> Result<Messages, Fault> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let is_stateless = headers.contains_key(crate::mcp::wire::headers::METHOD);
        let response = self.send(Method::POST, headers, Some(message)).await?;
        if let Some(session) = response.headers().get(SESSION).filter(|_| !is_stateless) {
            self.session.get_or_init(|| session.clone());
        }
        if client::is_event_stream(&response) {
            return Ok(client::read_events(response, self.limit)
                .map_ok(|event| event.data.into_bytes())
                .err_into()
                .boxed());
        }
        let body = client::read_body(response, self.limit).await?;
        Ok(stream::iter((!body.is_empty()).then_some(Ok(body))).boxed())
    }

    /// Opens the stream on which the server speaks unasked.
    pub(super) async fn listen(&self, mut headers: HeaderMap) -> Result<Events, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response = self.send(Method::GET, headers, None).await?;
        match client::is_event_stream(&response) {
            true => Ok(client::read_events(response, self.limit)),
            false => {
                Err(Fault::Invalid("it answered with no event stream; check that the URL is its MCP endpoint".into()))
            }
        }
    }

    /// Opens a legacy SSE server's stream, whose first event says where to post from then on.
    pub(super) async fn open_sse(&mut self) -> Result<Events, Fault> {
        let mut events = self.listen(HeaderMap::new()).await?;
        let first = events.try_next().await?.filter(|event| event.name.as_deref() == Some("endpoint"));
        let url = first.and_then(|event| self.url.join(event.data.trim()).ok());
        let url =
            url.ok_or_else(|| Fault::Invalid("its event stream did not start with an `endpoint` event".into()))?;
        if url.origin() != self.url.origin() {
            return Err(Fault::Invalid("its `endpoint` event points at another origin, which is not followed".into()));
        }
        self.url = url;
        Ok(events)
    }

    pub(super) async fn end_session(&self, headers: HeaderMap) {
        if self.session.get().is_some() {
            let _ = self.send(Method::DELETE, headers, None).await;
        }
    }
}
