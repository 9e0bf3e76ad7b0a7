//! Gets tokens with no person: by client credentials, or in exchange for a caller's own token.
//!
//! Another can be had at any time, so these tokens are kept only in memory.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::authorizer::{Challenge, bearer};
use super::issuer::Binding;
use super::network::Network;
use super::redact;
use super::token_client::{Issued, TokenClient, TokenEndpoint};
use crate::auth::bearer_token;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::{Grant, McpServer, OAuth, Transport};
use crate::support::messages::with_causes;
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;
use crate::toolkit::LoginHosts;

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const TOKEN_TYPES: &str = "urn:ietf:params:oauth:token-type:";

/// How long before it expires a token is replaced. One that lives briefly lasts half its life.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// The longest that a token is kept, whatever it says of itself.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_CACHED_TOKENS: usize = 8;
const MAX_SCOPES: usize = 100;

pub(in crate::sources::mcp) struct Grants {
    url: Url,
    settings: OAuth,
    vars: Vars,
    hosts: Arc<LoginHosts>,
    /// Held while a token is fetched, so that requests at the same time share it.
    state: Mutex<State>,
}

struct Cached {
    /// The token that it was exchanged for, if any.
    subject: String,
    token: HeaderValue,
    replace_at: Instant,
}

struct State {
    /// The latest tokens, oldest first. One caller may have several clients, with different rights.
    tokens: Vec<Cached>,
    scopes: Vec<String>,
    /// The token endpoint that the server has named, once it has refused a request.
    discovered: Option<TokenEndpoint>,
}

impl Grants {
    pub(super) fn new(server: &McpServer, hosts: Arc<LoginHosts>) -> Option<Self> {
        let Transport::Remote(url, _) = &server.transport else {
            return None;
        };
        let settings = server.oauth.clone()?;
        let state = State {
            tokens: Vec::new(),
            scopes: settings.scopes.clone(),
            discovered: None,
        };
        Some(Self {
            url: expand_url(url, &server.vars).ok()?,
            settings,
            vars: server.vars.clone(),
            hosts,
            state: Mutex::new(state),
        })
    }

    /// Returns the value of the `Authorization` header. It is `None` until the server has said, in
    /// a `challenge`, where its tokens come from.
    pub(super) async fn token(
        &self,
        caller_token: Option<&HeaderValue>,
        challenge: Option<Challenge>,
    ) -> Result<Option<HeaderValue>, Fault> {
        self.vars.refresh(&self.settings.subject_token).await;
        let subject = self.subject_token(caller_token)?;
        let mut state = self.state.lock().await;
        let refused = challenge
            .as_ref()
            .and_then(|challenge| challenge.refused.as_ref());
        let is_good =
            |cached: &Cached| Instant::now() < cached.replace_at && Some(&cached.token) != refused;
        state.tokens.retain(is_good);
        if let Some(cached) = state.tokens.iter().find(|cached| cached.subject == subject) {
            return Ok(Some(cached.token.clone()));
        }

        let issued = self
            .fetch(&mut state, &subject, challenge)
            .await
            .map_err(|cause| {
                Fault::Invalid(format!(
                    "there is no token for it: {}",
                    redact(&cause, &self.vars)
                ))
            })?;
        let Some(Issued { token, lifetime }) = issued else {
            return Ok(None);
        };
        let lifetime = lifetime.unwrap_or(MAX_LIFETIME).min(MAX_LIFETIME);
        let replace_at = Instant::now() + lifetime - EXPIRY_MARGIN.min(lifetime / 2);
        let Some(token) = bearer(&token) else {
            return Err(Fault::Invalid("its token is not fit for a header".into()));
        };
        if state.tokens.len() == MAX_CACHED_TOKENS {
            state.tokens.remove(0);
        }
        state.tokens.push(Cached {
            subject,
            token: token.clone(),
            replace_at,
        });
        Ok(Some(token))
    }

    /// Returns the token to exchange, which is empty for a grant that exchanges none.
    fn subject_token(&self, caller_token: Option<&HeaderValue>) -> Result<String, Fault> {
        if self.settings.grant != Grant::TokenExchange {
            return Ok(String::new());
        }
        let token = match (caller_token, &self.settings.subject_token) {
            (Some(header), _) => {
                let headers = HeaderMap::from_iter([(AUTHORIZATION, header.clone())]);
                bearer_token(&headers)
                    .ok_or(Fault::NoCallerToken)?
                    .to_owned()
            }
            (None, Some(template)) => self
                .vars
                .expand(template)
                .map_err(|error| Fault::Invalid(error.to_string()))?,
            (None, None) => return Err(Fault::NoCallerToken),
        };
        Ok(self.vars.record_secret(token))
    }

    async fn fetch(
        &self,
        state: &mut State,
        subject: &str,
        challenge: Option<Challenge>,
    ) -> Result<Option<Issued>, String> {
        self.vars.refresh(self.settings.templates()).await;
        let client = TokenClient::new(&self.settings, &self.vars)?;
        if let Some(challenge) = challenge {
            let header = challenge.header.as_deref();
            self.add_scopes(state, header);
            // An assertion names the issuer that it is for, which only the server can tell.
            if client.endpoint.is_none() || self.settings.identity_provider.is_some() {
                let found = self.discover(state, header, &client).await?;
                state.discovered = Some(match client.endpoint.clone() {
                    Some(configured) => TokenEndpoint {
                        issuer: found.issuer,
                        ..configured
                    },
                    None => found,
                });
            }
        }
        let configured = client
            .endpoint
            .as_ref()
            .filter(|_| self.settings.identity_provider.is_none());
        let Some(endpoint) = configured.or(state.discovered.as_ref()) else {
            return Ok(None);
        };

        let scope = state.scopes.join(" ");
        let audience = self
            .settings
            .audience
            .as_deref()
            .map(|audience| self.vars.expand(audience));
        let audience = audience.transpose().map_err(|error| error.to_string())?;
        let target = match &audience {
            Some(audience) => ("audience", audience.as_str()),
            None => ("resource", self.url.as_str()),
        };
        let issued = if self.settings.grant == Grant::ClientCredentials {
            let parameters = [
                ("grant_type", "client_credentials"),
                ("scope", &scope),
                target,
            ];
            client.request(endpoint, &parameters).await?
        } else if let Some(provider) = &self.settings.identity_provider {
            let assertion = self
                .fetch_assertion(provider, subject, endpoint, &scope)
                .await?;
            let parameters = [("grant_type", JWT_BEARER), ("assertion", &assertion.token)];
            client.request(endpoint, &parameters).await?
        } else {
            let parameters = [
                ("grant_type", TOKEN_EXCHANGE),
                ("subject_token", subject),
                (
                    "subject_token_type",
                    &self.subject_token_type("access_token"),
                ),
                ("scope", &scope),
                target,
            ];
            client.request(endpoint, &parameters).await?
        };
        Ok(Some(issued))
    }

    /// Has the identity provider assert to the issuer of `endpoint` who `subject` is.
    async fn fetch_assertion(
        &self,
        provider: &OAuth,
        subject: &str,
        endpoint: &TokenEndpoint,
        scope: &str,
    ) -> Result<Issued, String> {
        let client = TokenClient::new(provider, &self.vars)?;
        let provider = client
            .endpoint
            .as_ref()
            .ok_or("the identity provider has no `tokenUrl`")?;
        let issuer = endpoint
            .issuer
            .as_deref()
            .ok_or("its authorization server names no issuer")?;
        let parameters = [
            ("grant_type", TOKEN_EXCHANGE),
            ("requested_token_type", &format!("{TOKEN_TYPES}id-jag")),
            ("subject_token", subject),
            ("subject_token_type", &self.subject_token_type("id_token")),
            ("audience", issuer),
            ("resource", self.url.as_str()),
            ("scope", scope),
        ];
        client.request(provider, &parameters).await
    }

    fn subject_token_type(&self, default: &str) -> String {
        match self
            .settings
            .subject_token_type
            .as_deref()
            .unwrap_or(default)
        {
            urn if urn.contains(':') => urn.to_owned(),
            word => format!("{TOKEN_TYPES}{word}"),
        }
    }

    /// Adds the scopes that a challenge asks for. Scopes in the settings are the most to ask for.
    fn add_scopes(&self, state: &mut State, challenge: Option<&str>) {
        let asked =
            challenge.and_then(|header| WWWAuthenticateParams::parse(header, &self.url).scope);
        if let Some(asked) = asked
            && self.settings.scopes.is_empty()
        {
            state
                .scopes
                .extend(asked.split_whitespace().map(Into::into));
            state.scopes.sort();
            state.scopes.dedup();
            state.scopes.truncate(MAX_SCOPES);
        }
    }

    /// Finds the server's token endpoint, and its scopes if none are known yet.
    async fn discover(
        &self,
        state: &mut State,
        challenge: Option<&str>,
        client: &TokenClient,
    ) -> Result<TokenEndpoint, String> {
        let manager = Network::manager(&self.url, None).await;
        let manager = manager.map_err(|error| with_causes(&error))?;
        let found = manager.resolve_metadata_from_challenge(challenge).await;
        let metadata = found.map_err(|error| with_causes(&error))?.metadata;
        let binding = Binding {
            url: &self.url,
            client_id: &client.id,
            settings: &self.settings,
            vars: &self.vars,
            hosts: &self.hosts,
        };
        binding.check(&metadata, None).await?;
        if state.scopes.is_empty() {
            state.scopes = manager.select_initial_scopes(&[]).await;
        }

        let methods = metadata
            .additional_fields
            .get("token_endpoint_auth_methods_supported");
        let supports = |method: &str| {
            let methods = methods.and_then(|methods| methods.as_array());
            methods.is_some_and(|methods| methods.iter().any(|supported| supported == method))
        };
        Ok(TokenEndpoint {
            url: Url::parse(&metadata.token_endpoint)
                .map_err(|error| format!("its token endpoint: {error}"))?,
            wants_secret_in_body: supports("client_secret_post")
                && !supports("client_secret_basic"),
            issuer: metadata.issuer.clone(),
            network: Network::new(&self.url),
        })
    }
}
