//! Sends one request to a token endpoint, as a client that is registered there.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::assertion::AssertionKey;
use super::network::Network;
use crate::sources::mcp::OAuth;
use crate::support::memory::parse_uncounted;
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A client's settings, with their variables expanded.
pub(in crate::sources::mcp) struct TokenClient {
    pub(super) id: String,
    secret: Option<String>,
    key: Option<AssertionKey>,
    key_id: Option<String>,
    /// The endpoint that the settings name, if they do.
    pub(super) endpoint: Option<TokenEndpoint>,
    vars: Vars,
}

#[derive(Clone)]
pub(super) struct TokenEndpoint {
    pub(super) url: Url,
    pub(super) issuer: Option<String>,
    /// Whether it takes a client's secret only in the body, and not by HTTP Basic.
    pub(super) wants_secret_in_body: bool,
    pub(super) network: Arc<Network>,
}

pub(super) struct Issued {
    pub(super) token: String,
    pub(super) lifetime: Option<Duration>,
}

impl TokenClient {
    pub(in crate::sources::mcp) fn new(settings: &OAuth, vars: &Vars) -> Result<Self, String> {
        let expand = |setting: &Option<String>| {
            let expanded = setting.as_deref().map(|text| vars.expand(text));
            expanded.transpose().map_err(|error| error.to_string())
        };
        let url = settings
            .token_url
            .as_deref()
            .map(|url| expand_url(url, vars));
        // The user has chosen this address, so it may be on a private network.
        let endpoint = url.transpose()?.map(|url| TokenEndpoint {
            network: Network::new(&url),
            url,
            issuer: None,
            wants_secret_in_body: false,
        });

        let key = expand(&settings.private_key)?;
        Ok(Self {
            id: expand(&settings.client_id)?.unwrap_or_default(),
            secret: expand(&settings.client_secret)?.map(|secret| vars.record_secret(secret)),
            key: key.as_deref().map(AssertionKey::from_pem).transpose()?,
            key_id: expand(&settings.key_id)?,
            endpoint,
            vars: vars.clone(),
        })
    }

    /// Asks `endpoint` for a token. Parameters with an empty value are left out.
    pub(super) async fn request(
        &self,
        endpoint: &TokenEndpoint,
        parameters: &[(&str, &str)],
    ) -> Result<Issued, String> {
        let request = self.build(endpoint, parameters)?;
        let may_redirect = false;
        let response = endpoint.network.send(request, may_redirect).await;
        let response = response.map_err(|error| error.to_string())?;
        let reply: Value = parse_uncounted(response.body()).unwrap_or_default();

        let token = reply["access_token"].as_str();
        let Some(token) = token.filter(|_| response.status().is_success()) else {
            let mut cause = format!("the token endpoint answered HTTP {}", response.status());
            for detail in [&reply["error"], &reply["error_description"]] {
                if let Some(detail) = detail.as_str() {
                    cause = format!("{cause}: {detail}");
                }
            }
            return Err(cause);
        };
        let expires_in = &reply["expires_in"];
        let seconds = expires_in
            .as_u64()
            .or_else(|| expires_in.as_str()?.parse().ok());
        Ok(Issued {
            token: self.vars.record_secret(token.to_owned()),
            lifetime: seconds.map(Duration::from_secs),
        })
    }

    fn build(
        &self,
        endpoint: &TokenEndpoint,
        parameters: &[(&str, &str)],
    ) -> Result<reqwest::Request, String> {
        let mut request = reqwest::Request::new(Method::POST, endpoint.url.clone());
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("application/x-www-form-urlencoded"),
        );
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));

        match (&self.key, &self.secret) {
            (Some(key), _) => {
                let audience = endpoint.issuer.as_deref().unwrap_or(endpoint.url.as_str());
                let assertion = key.assert(&self.id, self.key_id.as_deref(), audience)?;
                form.append_pair("client_id", &self.id);
                form.append_pair("client_assertion_type", JWT_ASSERTION);
                form.append_pair("client_assertion", &assertion);
            }
            (None, Some(secret)) if endpoint.wants_secret_in_body => {
                form.append_pair("client_id", &self.id);
                form.append_pair("client_secret", secret);
            }
            (None, Some(secret)) => drop(headers.insert(AUTHORIZATION, self.basic(secret))),
            (None, None) => drop(form.append_pair("client_id", &self.id)),
        }
        *request.body_mut() = Some(form.finish().into());
        Ok(request)
    }

    /// The header for HTTP Basic. OAuth has the id and the secret form-encoded first.
    fn basic(&self, secret: &str) -> HeaderValue {
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let credentials =
            BASE64_STANDARD.encode(format!("{}:{}", encode(&self.id), encode(secret)));
        let header = format!("Basic {}", self.vars.record_secret(credentials));
        let mut header = HeaderValue::try_from(header).expect("base64 is a header value");
        header.set_sensitive(true);
        header
    }
}
