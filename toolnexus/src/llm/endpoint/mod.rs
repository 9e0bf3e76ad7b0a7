//! A model behind HTTP. Each style is a codec: it writes a request, and assembles the reply.

mod anthropic;
mod codec;
mod failure;
mod keys;
mod openai;
mod responses;

use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use codec::{Assembler, Body, Options};
use futures_util::StreamExt as _;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use schemars::JsonSchema;
use secrecy::{ExposeSecret as _, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::timeout;
use url::Url;

use super::{Completion, ModelError, ModelRequest, Provider, TextSink};
use crate::support::limits::Limits;
use crate::support::net::client::{self, Refusal};
use crate::support::vars::Vars;

/// The API that a server speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "lower"))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Style {
    /// OpenAI's chat completions, and all that imitates it.
    #[default]
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
}

/// A model at a URL.
///
/// With no [`api_key`](Self::api_key) it takes the usual variable of the provider whose host the
/// URL names, such as `OPENAI_API_KEY`. Any other host is sent no key.
///
/// ```
/// use toolnexus::llm::{Endpoint, Style};
/// use toolnexus::{Client, json};
///
/// let endpoint = Endpoint::new("https://llm.example/v1", Style::OpenAi, "large")
///     .api_key("${LLM_KEY}")
///     .field("temperature", json!(0));
/// let client = Client::with_provider(endpoint);
/// ```
#[must_use]
pub struct Endpoint {
    base_url: String,
    style: Style,
    options: Options,
    key: Option<SecretString>,
    headers: Vec<(String, String)>,
    fields: Map<String, Value>,
    idle_timeout: Duration,
    url: OnceLock<Url>,
    http: OnceLock<reqwest::Client>,
    pub(crate) vars: Vars,
    pub(crate) message_bytes: usize,
}

impl Endpoint {
    /// The model `model`, whose id is sent as given. The URL, the key and headers may hold
    /// variables.
    pub fn new(base_url: impl Into<String>, style: Style, model: impl Into<String>) -> Self {
        Self {
            base_url: base_url.into(),
            style,
            options: Options {
                model: model.into(),
                ..Options::default()
            },
            key: None,
            headers: Vec::new(),
            fields: Map::new(),
            idle_timeout: Duration::from_secs(600),
            url: OnceLock::new(),
            http: OnceLock::new(),
            vars: Vars::default(),
            message_bytes: Limits::default().message_bytes,
        }
    }

    /// Sets the key. An empty one sends none.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into().into()),
            ..self
        }
    }

    /// Adds a header to each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets a member of each request's body, such as `temperature`. `null` removes one.
    pub fn field(mut self, name: impl Into<String>, value: Value) -> Self {
        self.fields.insert(name.into(), value);
        self
    }

    /// Limits the tokens of one reply. Anthropic needs a limit, which is 8,192 unless set.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.options.max_output_tokens = Some(tokens);
        self
    }

    /// Marks the tools, the system prompt and the transcript for Anthropic's prompt cache.
    pub fn prompt_caching(mut self, on: bool) -> Self {
        self.options.caching = on;
        self
    }

    /// Has the provider hold calls to their schemas, for each tool whose schema can be closed.
    pub fn strict(mut self, on: bool) -> Self {
        self.options.strict = on;
        self
    }

    /// Sets how long the server may send nothing. The default is ten minutes.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self {
            idle_timeout: timeout,
            ..self
        }
    }

    /// Sends requests through `client`, with its proxy, certificates and redirect policy.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        Self {
            http: client.into(),
            ..self
        }
    }

    /// A builder with this crate's TLS and redirect settings, to start an
    /// [`http_client`](Self::http_client) from.
    pub fn http_client_builder() -> reqwest::ClientBuilder {
        client::builder()
    }

    fn url(&self) -> Result<Url, String> {
        if let Some(url) = self.url.get() {
            return Ok(url.clone());
        }
        let mut url = client::expand_url(&self.base_url, &self.vars)?;
        let operation = match self.style {
            Style::OpenAi => "/chat/completions",
            Style::Anthropic => "/messages",
            Style::Responses => "/responses",
        };
        let base = url.path().trim_end_matches('/');
        let base = base.strip_suffix(operation).unwrap_or(base);
        let version = if self.style == Style::Anthropic && !base.ends_with("/v1") {
            "/v1"
        } else {
            ""
        };
        url.set_path(&format!("{base}{version}{operation}"));
        Ok(self.url.get_or_init(|| url).clone())
    }

    fn headers(&self, url: &Url) -> Result<HeaderMap, String> {
        let configured = client::expand_headers(&self.headers, &self.vars)?;
        let (name, scheme) = match self.style {
            Style::Anthropic => (HeaderName::from_static("x-api-key"), ""),
            _ => (AUTHORIZATION, "Bearer "),
        };
        let key = match &self.key {
            Some(key) => Some(
                self.vars
                    .expand(key.expose_secret())
                    .map_err(|error| format!("the API key: {error}"))?,
            ),
            None if configured.contains_key(&name) || configured.contains_key(AUTHORIZATION) => {
                None
            }
            None => keys::for_url(url, |variable| std::env::var(variable).ok())?,
        };
        let mut headers = HeaderMap::new();
        if let Some(key) = key
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
        {
            let value = HeaderValue::try_from(format!("{scheme}{}", self.vars.hidden(key)));
            let mut value =
                value.map_err(|_| "the API key has a line break or a control character")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if self.style == Style::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        crate::support::trace::add_headers(&mut headers);
        headers.extend(configured);
        Ok(headers)
    }

    fn send(
        &self,
        mut body: Body<'_>,
    ) -> Result<impl Future<Output = reqwest::Result<reqwest::Response>> + use<>, String> {
        body.members.extend(self.fields.clone());
        body.members.retain(|_, value| !value.is_null());
        body.tools.take_if(|_| self.fields.contains_key("tools"));
        let url = self.url()?;
        let http = match self.http.get() {
            Some(http) => http,
            None => client::client_for(&url).map(|http| self.http.get_or_init(|| http))?,
        };
        let mut headers = self.headers(&url)?;
        let mut request = Request::new(Method::POST, url);
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
        (*request.headers_mut(), *request.body_mut()) =
            (headers, Some(crate::support::json::to_json(&body).into()));
        Ok(http.execute(client::with_basic_auth(request)))
    }

    async fn patiently<T>(&self, step: impl Future<Output = T>) -> Result<T, ModelError> {
        let silent =
            |_| ModelError::transient(format!("it sent nothing for {:?}", self.idle_timeout), None);
        timeout(self.idle_timeout, step).await.map_err(silent)
    }

    async fn exchange<A: Assembler>(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let declarations = request.declarations(A::DIALECT);
        let body = Body {
            members: A::request(request, &declarations, &self.options, text.is_wanted()),
            tools: codec::declared::<A>(&declarations, &self.options),
        };
        let sending = self.send(body).map_err(ModelError::new)?;
        let response = self
            .patiently(sending)
            .await?
            .map_err(|error| ModelError::transient(client::describe(error), None))?;
        if !response.status().is_success() {
            let (status, wait, refusal) = (
                response.status(),
                failure::retry_after(response.headers()),
                Refusal::of(&response),
            );
            let body = self
                .patiently(Box::pin(client::read_body(response, 1024 * 1024)))
                .await?
                .unwrap_or_default();
            return Err(failure::refused(
                status,
                wait,
                refusal.with_body(&failure::gist(body), &self.vars),
            ));
        }
        let mut reply = A::default();
        // A server may ignore the wish for a stream, or stream unasked.
        if client::is_event_stream(&response) {
            Box::pin(self.read_stream(response, &mut reply, text)).await?;
        } else {
            let body = self
                .patiently(pin!(client::read_body(response, self.message_bytes)))
                .await??;
            reply.whole(failure::checked(&body, None, &self.vars)?)?;
        }
        let mut completion = reply.finish()?;
        for part in &mut completion.message.parts {
            if let super::Part::Call(call) = part {
                codec::restore(call, &declarations);
            }
        }
        Ok(completion)
    }

    async fn read_stream(
        &self,
        response: reqwest::Response,
        reply: &mut impl Assembler,
        text: &mut TextSink,
    ) -> Result<(), ModelError> {
        let (mut events, mut room) = (
            client::read_events(response, self.message_bytes),
            self.message_bytes,
        );
        while let Some(event) = self.patiently(events.next()).await? {
            let event = match event {
                // Only the usage can follow a finish reason, and the answer is worth more.
                Err(_) if reply.has_ended() => break,
                event => event?,
            };
            if event.data.trim() == "[DONE]" {
                return reply.has_begun().then_some(()).ok_or_else(failure::empty);
            }
            room = room
                .checked_sub(event.data.len())
                .ok_or(client::ReadError::TooLarge(self.message_bytes))?;
            text.send(&reply.event(failure::checked(
                event.data.as_bytes(),
                event.name.as_deref(),
                &self.vars,
            )?))
            .await;
            if reply.is_closed() {
                break;
            }
        }
        reply.has_ended().then_some(()).ok_or_else(|| {
            ModelError::transient("its stream stopped before the reply was complete", None)
        })
    }
}

#[async_trait]
impl Provider for Endpoint {
    fn name(&self) -> &str {
        if self.style == Style::Anthropic {
            "anthropic"
        } else {
            "openai"
        }
    }

    fn model(&self) -> &str {
        &self.options.model
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let completed = match self.style {
            Style::OpenAi => self.exchange::<openai::ChatAssembler>(request, text).await,
            Style::Anthropic => {
                self.exchange::<anthropic::MessagesAssembler>(request, text)
                    .await
            }
            Style::Responses => {
                self.exchange::<responses::ResponsesAssembler>(request, text)
                    .await
            }
        };
        completed.map_err(|mut error| {
            error.message = self.vars.redact(&format!(
                "the model `{}` failed: {}",
                self.options.model, error.message
            ));
            error
        })
    }
}

// The URL and the headers may hold secrets.
impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Endpoint")
            .field("style", &self.style)
            .field("model", &self.options.model)
            .finish_non_exhaustive()
    }
}
