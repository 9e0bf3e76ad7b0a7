//! Builds the HTTP request to an endpoint.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use secrecy::ExposeSecret as _;
use url::Url;

use super::codec::Body;
use super::{Endpoint, Style, keys};
use crate::support::net::client;

impl Endpoint {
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

    pub(super) fn send(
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
}
