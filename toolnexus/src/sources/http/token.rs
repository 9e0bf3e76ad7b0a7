//! Gets access tokens with OAuth's client credentials grant (RFC 6749, section 4.4), and keeps each
//! until shortly before it expires.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret as _, SecretString};
use serde_json::Value;
use tokio::time::Instant;
use url::form_urlencoded;

use super::media_type::FORM;
use crate::support::limits::millis;
use crate::support::memory::parse_uncounted;
use crate::support::names::to_strings;
use crate::support::net::client::{self, Http, Refusal, expand_url};
use crate::support::vars::Vars;
use crate::tool::{ErrorKind, ToolError};

/// How long before its expiry a token is renewed, so that it does not expire on its way. A token
/// that lives for less than twice this is renewed halfway.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// The largest reply of a token endpoint. Even a JWT with many claims has only a few kilobytes.
const MAX_REPLY_BYTES: usize = 256 * 1024;

/// An OAuth client, whose id and secret are exchanged for access tokens.
///
/// A token is fetched for the first call, shared by all later ones, and renewed shortly before it
/// expires or when the API answers 401. Each setting may contain variables.
///
/// ```
/// use toolnexus::{ClientCredentials, HttpTool, ToolSpec};
///
/// let client = ClientCredentials::new("reports", "${REPORTS_SECRET}")
///     .token_url("https://login.example/token")
///     .scopes(["orders:read"]);
/// let spec = ToolSpec::new("orders", "List the orders.");
/// let orders = HttpTool::new(spec, "GET", "https://shop.example/orders");
/// let orders = orders.client_credentials(client);
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientCredentials {
    identity: Identity,
    pub(in crate::sources) token_url: Option<String>,
    pub(in crate::sources) scopes: Option<Vec<String>>,
    audience: Option<String>,
}

#[derive(Clone)]
enum Identity {
    Separate {
        id: String,
        secret: String,
    },
    /// One template that expands to `id:secret`.
    #[cfg(feature = "openapi")]
    Joined(String),
}

impl ClientCredentials {
    /// Describes the client with this id and secret.
    pub fn new(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self::of(Identity::Separate {
            id: id.into(),
            secret: secret.into(),
        })
    }

    /// Describes the client whose `id:secret` is what `template` expands to.
    #[cfg(feature = "openapi")]
    pub(in crate::sources) fn joined(template: &str) -> Self {
        Self::of(Identity::Joined(template.to_owned()))
    }

    fn of(identity: Identity) -> Self {
        Self {
            identity,
            token_url: None,
            scopes: None,
            audience: None,
        }
    }

    /// Sets the token endpoint. For an OpenAPI document it is by default the scheme's `tokenUrl`.
    pub fn token_url(mut self, url: impl Into<String>) -> Self {
        self.token_url = Some(url.into());
        self
    }

    /// Sets the scopes to ask for. For an OpenAPI document they are by default those that each
    /// operation lists.
    pub fn scopes<T: Into<String>>(mut self, scopes: impl IntoIterator<Item = T>) -> Self {
        self.scopes = Some(to_strings(scopes));
        self
    }

    /// Sets the `audience` to ask for, which some authorization servers need.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    fn templates(&self) -> Vec<&String> {
        let mut templates = match &self.identity {
            Identity::Separate { id, secret } => vec![id, secret],
            #[cfg(feature = "openapi")]
            Identity::Joined(both) => vec![both],
        };
        templates.extend(self.token_url.iter().chain(&self.audience));
        templates.extend(self.scopes.iter().flatten());
        templates
    }

    /// Returns the id and the secret, and marks the secret for redaction.
    fn expand(&self, vars: &Vars) -> Result<(String, String), String> {
        let (id, secret) = match &self.identity {
            Identity::Separate { id, secret } => (expand(id, vars)?, expand(secret, vars)?),
            #[cfg(feature = "openapi")]
            Identity::Joined(both) => match expand(both, vars)?.split_once(':') {
                Some((id, secret)) => (id.to_owned(), secret.to_owned()),
                None => return Err("the credential is no longer `id:secret`".into()),
            },
        };
        vars.record_secret(form_encoded(&secret));
        Ok((id, vars.record_secret(secret)))
    }
}

// Nothing is shown, since each setting may hold a secret.
impl std::fmt::Debug for ClientCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClientCredentials").finish_non_exhaustive()
    }
}

/// The tokens of one client, for one set of scopes.
pub(in crate::sources) struct TokenSource {
    client: ClientCredentials,
    url: String,
    /// Scopes from a document, in which no variable is expanded.
    default_scopes: Vec<String>,
    vars: Vars,
    token: Mutex<Option<Token>>,
    /// Held while a token is fetched, so that the other calls wait for that one.
    fetching: tokio::sync::Mutex<Fetching>,
}

struct Token {
    value: SecretString,
    /// `None` if the server has given no lifetime.
    renew_at: Option<Instant>,
}

#[derive(Default)]
struct Fetching {
    /// Where the endpoint has last accepted the client's secret.
    placement: Placement,
    /// When the latest fetch ended and why, if it failed.
    failure: Option<(Instant, String)>,
}

/// Where a request for a token carries the client's id and secret.
#[derive(Clone, Copy, Default)]
enum Placement {
    #[default]
    BasicHeader,
    Body,
}

impl TokenSource {
    /// Fails if the client has no token endpoint, or if a setting cannot be expanded.
    pub(in crate::sources) fn new(
        client: ClientCredentials,
        default_scopes: Vec<String>,
        vars: Vars,
    ) -> Result<Self, String> {
        let url = client.token_url.clone();
        let url = url.ok_or("its client credentials need a `tokenUrl`")?;
        client.expand(&vars)?;
        expand_url(&url, &vars)?;
        Ok(Self {
            client,
            url,
            default_scopes,
            vars,
            token: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        })
    }

    /// Returns a token that is not about to expire.
    pub(super) async fn token(&self) -> Result<String, ToolError> {
        let failed = |cause: &str| {
            let message = format!("no access token could be had: {cause}");
            ToolError::of(ErrorKind::Unavailable, message)
        };

        let asked_at = Instant::now();
        let mut fetching = self.fetching.lock().await;
        if let Some(token) = self.cached() {
            return Ok(token);
        }
        // The calls that have waited for a fetch share its failure as they would its token.
        if let Some((failed_at, cause)) = &fetching.failure
            && *failed_at > asked_at
        {
            return Err(failed(cause));
        }

        match self.fetch(&mut fetching.placement).await {
            Ok(token) => {
                let value = token.value.expose_secret().to_owned();
                *self.token.lock() = Some(token);
                Ok(value)
            }
            Err(cause) => {
                let cause = self.vars.redact(&cause);
                let error = failed(&cause);
                fetching.failure = Some((Instant::now(), cause));
                Err(error)
            }
        }
    }

    /// Forgets a token that the API has refused, unless it has been replaced already.
    pub(super) fn discard(&self, refused: &str) {
        let mut token = self.token.lock();
        token.take_if(|token| token.value.expose_secret() == refused);
    }

    fn cached(&self) -> Option<String> {
        let token = self.token.lock();
        let token = token.as_ref()?;
        let is_fresh = token.renew_at.is_none_or(|time| Instant::now() < time);
        is_fresh.then(|| token.value.expose_secret().to_owned())
    }

    async fn fetch(&self, placement: &mut Placement) -> Result<Token, String> {
        self.vars.refresh(self.client.templates()).await;
        let started = Instant::now();

        // No document says which placement an endpoint takes, and many take only one.
        let mut response = self.request(*placement).await?;
        if let StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED = response.status() {
            let other = match placement {
                Placement::BasicHeader => Placement::Body,
                Placement::Body => Placement::BasicHeader,
            };
            let second = self.request(other).await?;
            if second.status().is_success() {
                *placement = other;
                response = second;
            }
        }

        let is_success = response.status().is_success();
        let refusal = Refusal::of(&response);
        let body = client::read_body(response, MAX_REPLY_BYTES).await;
        let body = body.map_err(|_| "the token endpoint's reply is cut short or too long")?;
        if !is_success {
            let refusal = refusal.with_body(&body, &self.vars);
            return Err(format!("the token endpoint answered {refusal}"));
        }
        read_token(&parse_uncounted(&body).unwrap_or_default(), started)
    }

    async fn request(&self, placement: Placement) -> Result<reqwest::Response, String> {
        let url = expand_url(&self.url, &self.vars)?;
        let (id, secret) = self.client.expand(&self.vars)?;
        let mut fields = self.fields()?;
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json")),
            (CONTENT_TYPE, HeaderValue::from_static(FORM)),
        ]);

        match placement {
            Placement::Body => fields.extend([("client_id", id), ("client_secret", secret)]),
            Placement::BasicHeader => {
                let pair = format!("{}:{}", form_encoded(&id), form_encoded(&secret));
                let encoded = self.vars.record_secret(BASE64_STANDARD.encode(pair));
                let mut header = HeaderValue::try_from(format!("Basic {encoded}"))
                    .map_err(|error| error.to_string())?;
                header.set_sensitive(true);
                headers.insert(AUTHORIZATION, header);
            }
        }
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Http::default().send(client::post(url, headers, body)).await
    }

    /// The fields of a request for a token, other than the client's id and secret.
    fn fields(&self) -> Result<Vec<(&'static str, String)>, String> {
        let scope = match &self.client.scopes {
            Some(scopes) => {
                let scopes = scopes.iter().map(|scope| expand(scope, &self.vars));
                scopes.collect::<Result<Vec<_>, _>>()?.join(" ")
            }
            None => self.default_scopes.join(" "),
        };

        let mut fields = vec![("grant_type", "client_credentials".to_owned())];
        if !scope.is_empty() {
            fields.push(("scope", scope));
        }
        if let Some(audience) = &self.client.audience {
            fields.push(("audience", expand(audience, &self.vars)?));
        }
        Ok(fields)
    }
}

/// Reads the reply to a request that was sent at `started`. An error quotes nothing of it, since it
/// may hold a token under another name.
fn read_token(reply: &Value, started: Instant) -> Result<Token, String> {
    let value = reply["access_token"].as_str().unwrap_or_default();
    if value.is_empty() {
        return Err("the token endpoint's reply is not JSON with an `access_token`".into());
    }

    // Some servers write the number as a string.
    let expires_in = &reply["expires_in"];
    let seconds = expires_in
        .as_f64()
        .or_else(|| expires_in.as_str()?.parse().ok());
    let lifetime = seconds
        .filter(|seconds| *seconds > 0.0)
        .map(|seconds| millis((seconds * 1000.0) as u64));
    Ok(Token {
        value: value.into(),
        renew_at: lifetime.map(|lifetime| started + lifetime - RENEWAL_MARGIN.min(lifetime / 2)),
    })
}

fn expand(template: &str, vars: &Vars) -> Result<String, String> {
    match vars.expand(template) {
        Ok(text) => Ok(text.trim().to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
