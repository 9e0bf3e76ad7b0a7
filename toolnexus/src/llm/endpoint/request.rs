//! Builds the HTTP request to an endpoint.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use secrecy::ExposeSecret as _;
use url::Url;

use super::codec::Body;
use super::{Endpoint, Style, keys};
use crate::llm::ModelError;
use crate::support::json::to_json;
use crate::support::memory;
use crate::support::net::client;
use crate::support::net::client::ReadError;
use crate::support::trace;

const ANTHROPIC_VERSION: &str = "2023-06-01";

impl Endpoint {
    /// The URL that requests go to. The base URL may already end with the operation's path, and
    /// Anthropic's may omit `/v1`.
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
    fn headers(&self, url: &Url) -> Result<HeaderMap, String> {
        let configured = client::expand_headers(&self.headers, &self.vars)?;
        let (key_header, scheme) = match self.style {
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
        if self.style == Style::Anthropic {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(ANTHROPIC_VERSION),
            );
        }
        trace::add_headers(&mut headers);
        headers.extend(configured);
        Ok(headers)
    }

    /// Reads the files that the URL, the key and the headers name.
    pub(super) async fn refresh_files(&self) {
        let headers = self.headers.iter().map(|(_, value)| value.as_str());
        let key = self.key.as_ref().map(|key| key.expose_secret());
        self.vars
            .refresh(headers.chain(key).chain([self.base_url.as_str()]))
            .await;
    }

    /// Merges the configured fields into `body`, and returns the future that sends it.
    pub(super) fn send(
        &self,
        mut body: Body<'_>,
    ) -> Result<impl Future<Output = reqwest::Result<reqwest::Response>> + use<>, ModelError> {
        body.members.extend(self.fields.clone());
        body.members.retain(|_, value| !value.is_null());
        if self.fields.contains_key("tools") {
            body.tools = None;
        }

        let url = self.url().map_err(ModelError::new)?;
        let http = match self.http.get() {
            Some(http) => http,
            None => {
                let http = client::client_for(&url).map_err(ModelError::new)?;
                self.http.get_or_init(|| http)
            }
        };
        let mut headers = self.headers(&url).map_err(ModelError::new)?;
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));

        // The run has the same text again in its history, and in the conversation that it saves.
        let json = to_json(&body);
        memory::hold(memory::for_text(json.len())).map_err(ReadError::from)?;

        let mut request = Request::new(Method::POST, url);
        *request.headers_mut() = headers;
        *request.body_mut() = Some(json.into());
        Ok(http.execute(client::with_basic_auth(request)))
    }
}
