//! The HTTP requests of both remote transports.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryFutureExt as _, TryStreamExt as _};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;
use url::Url;

use super::fault::Fault;
use super::settings::McpServer;
use crate::support::jsonrpc::Message;
use crate::support::net::client::{self, Http, ReadError, Refusal, ServerEvent};
use crate::support::vars::Vars;
use crate::wire::mcp::headers::{SESSION, VERSION};

/// How often in a row a stream is resumed that then brings nothing new.
const MAX_RESUMPTIONS: usize = 5;

pub(super) type Messages = BoxStream<'static, Result<Vec<u8>, Fault>>;
pub(super) type Events = BoxStream<'static, Result<ServerEvent, ReadError>>;

pub(super) struct Endpoint {
    http: Http,
    url: Url,
    headers: Vec<(String, String)>,
    vars: Vars,
    session: OnceLock<HeaderValue>,
    limit: usize,
    #[cfg(feature = "oauth")]
    login: Option<Arc<super::oauth::Login>>,
    /// Bounds the replies and notifications that are posted in the background.
    pub(super) unattended_posts: Arc<Semaphore>,
}

impl Endpoint {
    pub(super) fn new(server: &McpServer, url: &str, limit: usize) -> Result<Self, Fault> {
        let url = client::expand_url(url, &server.vars).map_err(Fault::Invalid)?;
        Ok(Self {
            #[cfg(feature = "oauth")]
            login: None,
            http: server
                .http
                .clone()
                .map_or_else(|| Http::to(&url), Ok)
                .map_err(Fault::Invalid)?,
            url,
            headers: server.headers.clone(),
            vars: server.vars.clone(),
            session: OnceLock::new(),
            limit,
            unattended_posts: Arc::new(Semaphore::new(256)),
        })
    }

    /// Authorizes each request with the token of `login`, if there is one.
    #[cfg(feature = "oauth")]
    pub(super) fn with_login(self, login: Option<Arc<super::oauth::Login>>) -> Self {
        Self { login, ..self }
    }

    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Fault> {
        let configured =
            client::expand_headers(&self.headers, &self.vars).map_err(Fault::Invalid)?;
        for (name, value) in &configured {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        headers.extend(self.session.get().map(|session| (SESSION, session.clone())));
        let once = |headers: HeaderMap| {
            let mut request = Request::new(method.clone(), self.url.clone());
            (*request.headers_mut(), *request.body_mut()) = (headers, body.clone().map(Into::into));
            self.http.send(request).map_err(Fault::Closed)
        };
        #[cfg(feature = "oauth")]
        let response = match &self.login {
            Some(login) => Box::pin(login.authorize(&headers, once)).await?,
            None => once(headers).await?,
        };
        #[cfg(not(feature = "oauth"))]
        let response = once(headers).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let refusal = Refusal::of(&response);
        let body = Box::pin(client::read_body(response, 1024 * 1024))
            .await
            .unwrap_or_default();
        // The specification says 404. The reference servers answer 400 and name the session.
        let names_session = || {
            String::from_utf8_lossy(&body)
                .to_lowercase()
                .contains("session")
        };
        if self.session.get().is_some()
            && (status == StatusCode::NOT_FOUND
                || status == StatusCode::BAD_REQUEST && names_session())
        {
            return Err(Fault::SessionExpired);
        }
        Err(match Message::parse(&body, 128) {
            Ok(Message::Response {
                result: Err(error), ..
            }) if matches!(status.as_u16(), 400 | 404) => Fault::Rpc(error),
            _ if status == StatusCode::UNAUTHORIZED && cfg!(not(feature = "oauth")) => {
                Fault::Status(
                    status,
                    format!(
                        "{}; a login needs the feature `oauth`",
                        refusal.with_body(&body, &self.vars)
                    ),
                )
            }
            _ => Fault::Status(status, refusal.with_body(&body, &self.vars)),
        })
    }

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
        crate::support::trace::add_hop(&mut headers);
        let is_stateless = headers.contains_key(crate::wire::mcp::headers::METHOD);
        let version = headers.get(VERSION).filter(|_| !is_stateless).cloned();
        let response = self
            .send(Method::POST, headers, Some(message.into()))
            .await?;
        if let Some(session) = response.headers().get(SESSION).filter(|_| !is_stateless) {
            self.session.get_or_init(|| session.clone());
        }
        if client::is_event_stream(&response) {
            return Ok(self.clone().resumable(response, version));
        }
        let body = client::read_body(response, self.limit).await?;
        Ok(stream::iter((!body.is_empty()).then_some(Ok(body))).boxed())
    }

    /// The messages of a response. A legacy server, whose `version` is given, may close the stream
    /// and expect to be asked for the rest.
    fn resumable(self: Arc<Self>, response: Response, version: Option<HeaderValue>) -> Messages {
        let start = (
            client::read_all_events(response, self.limit),
            None::<HeaderValue>,
            Duration::from_secs(1),
        );
        let messages = stream::try_unfold(start, move |(mut events, mut last_id, mut pause)| {
            let (endpoint, version) = (self.clone(), version.clone());
            async move {
                let mut resumptions = 0..MAX_RESUMPTIONS;
                loop {
                    match (events.next().await, version.clone().zip(last_id.clone())) {
                        (Some(Ok(event)), _) => {
                            last_id = event.id.and_then(|id| id.try_into().ok()).or(last_id);
                            pause = event
                                .retry
                                .map_or(pause, Duration::from_millis)
                                .clamp(Duration::from_millis(10), Duration::from_secs(60));
                            if !event.data.is_empty() {
                                return Ok(Some((
                                    event.data.into_bytes(),
                                    (events, last_id, pause),
                                )));
                            }
                        }
                        (None | Some(Err(ReadError::Broken(_))), Some((version, id)))
                            if resumptions.next().is_some() =>
                        {
                            tokio::time::sleep(pause).await;
                            let accept = (ACCEPT, HeaderValue::from_static("text/event-stream"));
                            let headers = HeaderMap::from_iter([
                                accept,
                                (VERSION, version),
                                (HeaderName::from_static("last-event-id"), id),
                            ]);
                            // The call may have run, so this must not pass for a fault that allows
                            // sending it again.
                            let resumed =
                                endpoint
                                    .send(Method::GET, headers, None)
                                    .await
                                    .map_err(|fault| {
                                        Fault::Invalid(format!("its stream broke off: {fault}"))
                                    });
                            events = client::read_all_events(resumed?, endpoint.limit);
                        }
                        (ended, _) => return Ok(ended.transpose().map(|_| None)?),
                    }
                }
            }
        });
        messages.boxed()
    }

    /// Opens the stream on which the server speaks unasked.
    pub(super) async fn listen(&self, mut headers: HeaderMap) -> Result<Events, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response = self.send(Method::GET, headers, None).await?;
        match client::is_event_stream(&response) {
            true => Ok(client::read_events(response, self.limit)),
            false => Err(Fault::Invalid(
                "it answered with no event stream; check that the URL is its MCP endpoint".into(),
            )),
        }
    }

    /// Opens a legacy SSE server's stream, whose first event says where to post from then on.
    pub(super) async fn open_sse(&mut self) -> Result<Events, Fault> {
        let mut events = self.listen(HeaderMap::new()).await?;
        let first = events
            .try_next()
            .await?
            .filter(|event| event.name.as_deref() == Some("endpoint"));
        let url = first.and_then(|event| self.url.join(event.data.trim()).ok());
        let url = url.ok_or_else(|| {
            Fault::Invalid("its event stream did not start with an `endpoint` event".into())
        })?;
        if url.origin() != self.url.origin() {
            return Err(Fault::Invalid(
                "its `endpoint` event points at another origin, which is not followed".into(),
            ));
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
