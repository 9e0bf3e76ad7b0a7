//! Builds the HTTP request to an endpoint.

use std::sync::Arc;

use reqwest::Response;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret as _;
use url::Url;

use super::codec::Body;
use super::{Endpoint, Profile, Style, keys};
use crate::llm::ModelError;
use crate::support::json::to_json;
use crate::support::memory;
use crate::support::net::client::{self, Http, HttpBuilder, ReadError};
use crate::support::trace;

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// Stands between an endpoint and the network, to record or to replay its exchanges.
#[cfg(feature = "testing")]
#[async_trait::async_trait]
pub(crate) trait Interceptor: Send + Sync {
    async fn send(&self, request: Outgoing<'_>) -> Result<Response, ModelError>;
}

/// A request that is ready to be sent. Its key is not looked for until it is.
pub(crate) struct Outgoing<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) style: Style,
    pub(crate) json: String,
}

impl Outgoing<'_> {
    pub(crate) async fn send(self) -> Result<Response, ModelError> {
        let Self {
            endpoint,
            style,
            json,
        } = self;
        let url = endpoint.url(style).map_err(ModelError::new)?;
        let http = endpoint.client().map_err(ModelError::new)?;
        let headers = endpoint.headers(&url, style).map_err(ModelError::new)?;

        let sending = http.send(client::post(url, headers, json));
        sending.await.map_err(|mut message| {
            if message.contains("UnknownIssuer") {
                message += "; if the server has a private CA, name its certificate in `caFile`";
            }
            ModelError::transient(message, None)
        })
    }
}

impl Style {
    fn operation(self) -> &'static str {
        match self {
            Self::OpenAi => "/chat/completions",
            Self::Anthropic => "/messages",
            Self::Responses => "/responses",
        }
    }
}

impl Endpoint {
    fn expanded_url(&self) -> Result<&Url, String> {
        if let Some(url) = self.url.get() {
            return Ok(url);
        }
        let url = client::expand_url(&self.base_url, &self.vars)?;
        Ok(self.url.get_or_init(|| url))
    }

    /// The profile that has been set, or else that of the host.
    pub(super) fn current_profile(&self) -> Arc<Profile> {
        let mut profile = self.profile.lock();
        if profile.is_none()
            && let Ok(url) = self.expanded_url()
        {
            *profile = Some(Arc::new(Profile::for_url(url)));
        }
        // A URL that cannot be expanded fails the request later.
        profile.clone().unwrap_or_default()
    }

    pub(super) fn style_with(&self, profile: &Profile) -> Style {
        self.style.unwrap_or(profile.style)
    }

    /// The URL that requests go to. The base URL may already end with the operation's path, and
    /// Anthropic's may omit `/v1`.
    fn url(&self, style: Style) -> Result<Url, String> {
        let mut url = self.expanded_url()?.clone();
        let operation = style.operation();
        let base = url.path().trim_end_matches('/');
        // An endpoint that has gone on in another style may have the path of its first.
        let base = [operation, Style::OpenAi.operation()]
            .into_iter()
            .find_map(|path| base.strip_suffix(path))
            .unwrap_or(base);
        let version = if style == Style::Anthropic && !base.ends_with("/v1") {
            "/v1"
        } else {
            ""
        };
        url.set_path(&format!("{base}{version}{operation}"));
        Ok(url)
    }

    /// The HTTP client, which is built on first use.
    pub(crate) fn client(&self) -> Result<&Http, String> {
        let url = self.expanded_url()?;
        if let Some(http) = self.http.get() {
            if matches!(http, Http::Given(_)) {
                client::given::check_reaches(url)?;
            }
            return Ok(http);
        }

        let mut builder = HttpBuilder::default();
        if let Some(pem) = &self.root_certificates {
            builder = builder
                .trusting(pem)
                .map_err(|cause| format!("the root certificates (`caFile`): {cause}"))?;
        }
        if let Some(template) = &self.proxy {
            builder = client::expand_url(template, &self.vars)
                .and_then(|url| builder.proxy(&url))
                .map_err(|cause| format!("the proxy: {cause}"))?;
        }
        Ok(self.http.get_or_init(|| builder.build()))
    }

    /// The key that is set on the endpoint, or else the one that the environment has for `url`. The
    /// environment is not used if a configured header already carries credentials.
    fn key_for(
        &self,
        url: &Url,
        configured: &HeaderMap,
        key_header: &HeaderName,
    ) -> Result<Option<String>, String> {
        if let Some(key) = &self.key {
            let key = self
                .vars
                .expand(key.expose_secret())
                .map_err(|error| format!("the API key: {error}"))?;
            return Ok(Some(key));
        }
        if configured.contains_key(key_header) || configured.contains_key(AUTHORIZATION) {
            return Ok(None);
        }
        keys::for_url(url, |variable| std::env::var(variable).ok())
    }

    /// The headers of a request. Those that are configured override all others.
    fn headers(&self, url: &Url, style: Style) -> Result<HeaderMap, String> {
        let configured = client::expand_headers(&self.headers, &self.vars)?;
        let (key_header, scheme) = match style {
            Style::Anthropic => (HeaderName::from_static("x-api-key"), ""),
            Style::OpenAi | Style::Responses => (AUTHORIZATION, "Bearer "),
        };

        let mut headers = HeaderMap::new();
        if let Some(key) = self.key_for(url, &configured, &key_header)?
            && !key.trim().is_empty()
        {
            let key = self.vars.record_secret(key.trim().to_owned());
            let mut value = HeaderValue::try_from(format!("{scheme}{key}"))
                .map_err(|_| "the API key has a line break or a control character")?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }
        if style == Style::Anthropic {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(ANTHROPIC_VERSION),
            );
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        trace::add_headers(&mut headers);
        headers.extend(configured);
        Ok(headers)
    }

    /// Reads the files that the URLs, the key and the headers name.
    pub(super) async fn refresh_files(&self) {
        let headers = self.headers.iter().map(|(_, value)| value.as_str());
        let key = self.key.as_ref().map(|key| key.expose_secret());
        let urls = self
            .proxy
            .iter()
            .chain([&self.base_url])
            .map(String::as_str);
        self.vars.refresh(headers.chain(key).chain(urls)).await;
    }

    pub(super) async fn send(&self, style: Style, body: Body<'_>) -> Result<Response, ModelError> {
        // The run has the same text again in its history, and in the conversation that it saves.
        let json = to_json(&body);
        drop(body);
        memory::hold(memory::for_text(json.len())).map_err(ReadError::from)?;

        let request = Outgoing {
            endpoint: self,
            style,
            json,
        };
        #[cfg(feature = "testing")]
        if let Some(interceptor) = &self.interceptor {
            // The address is added afterwards, so that it stays out of a recording.
            let sent = interceptor.send(request).await;
            return sent.map_err(|error| self.with_address(error));
        }
        let sent = request.send().await;
        sent.map_err(|error| self.with_address(error))
    }

    /// Names the server in the error of a request that has got no response.
    ///
    /// Only the origin is named, since the rest of a URL may hold a key. A host that comes from a
    /// variable may be a secret too, so that URL is quoted as it is configured.
    fn with_address(&self, mut error: ModelError) -> ModelError {
        if !error.is_transient() {
            return error;
        }
        let is_configured = |host: &str| self.base_url.contains(host);
        let address = match self.expanded_url() {
            Ok(url) if url.host_str().is_some_and(is_configured) => {
                url.origin().ascii_serialization()
            }
            _ => client::without_secrets(&self.base_url),
        };
        error.message = format!("no response from `{address}`: {}", error.message);
        error
    }
}
