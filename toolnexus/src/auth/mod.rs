//! Who is calling: one hook for MCP and A2A alike.

#[cfg(feature = "jwt")]
mod jwks;
#[cfg(feature = "jwt")]
mod jwt;
pub(crate) mod rate;
pub(crate) mod scope;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
#[cfg(feature = "jwt")]
pub use jwt::Jwt;
pub(crate) use scope::Scope;
use serde_json::{Map, Value};

use crate::support::ids::fingerprint;

/// The party behind a call. Tasks and conversations belong to the caller who started them.
///
/// The default is the anonymous caller. All anonymous requests count as one party.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller(Option<Arc<Identity>>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Identity {
    name: String,
    claims: Map<String, Value>,
}

impl Caller {
    /// A known caller. The name must be stable and unique, since it is the key to their tasks.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Some(Arc::new(Identity {
            name: name.into(),
            claims: Map::new(),
        })))
    }

    /// Attaches a fact for tools and handlers to read, such as a role. The anonymous caller has
    /// none.
    #[must_use]
    pub fn with_claim(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        if let Some(identity) = &mut self.0 {
            Arc::make_mut(identity)
                .claims
                .insert(key.into(), value.into());
        }
        self
    }

    /// The caller's name, unless they are anonymous.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|identity| identity.name.as_str())
    }

    pub(crate) fn display_name(&self) -> &str {
        self.name().unwrap_or("anonymous")
    }

    /// Whether the claim `scope` or `scp`, as a list or as words, has this OAuth scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        ["scope", "scp"]
            .into_iter()
            .filter_map(|key| self.claim(key))
            .any(|granted| match granted {
                Value::Array(scopes) => scopes.iter().any(|known| known == scope),
                words => words
                    .as_str()
                    .is_some_and(|words| words.split(' ').any(|known| known == scope)),
            })
    }

    pub(crate) fn claims(&self) -> Map<String, Value> {
        self.0
            .as_ref()
            .map(|identity| identity.claims.clone())
            .unwrap_or_default()
    }

    /// A fact attached by [`Caller::with_claim`].
    pub fn claim(&self, key: &str) -> Option<&Value> {
        self.0.as_ref()?.claims.get(key)
    }
}

/// Decides who sent a request. A closure from the bearer token to a caller is one.
///
/// ```
/// use toolnexus::{App, Caller, Denied};
///
/// let app = App::default().authenticate(|token: Option<&str>| match token {
///     Some(token) if verify(token) => Ok(Caller::named("ci")),
///     _ => Err(Denied::new("a valid token is required")),
/// });
/// # fn verify(_: &str) -> bool { false }
/// ```
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// The caller behind a request, or why it is refused with HTTP 401.
    ///
    /// Return `Caller::default()` to let a request in anonymously.
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied>;

    /// The OAuth authorization server whose tokens it takes. Clients are told of it in MCP's
    /// protected-resource metadata and on cards.
    fn issuer(&self) -> Option<&str> {
        None
    }
}

/// Two authenticators as one: the second is asked when the first refuses. A name that both give is
/// one caller.
#[async_trait]
impl<A: Authenticator, B: Authenticator> Authenticator for (A, B) {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        match self.0.authenticate(request).await {
            Err(denied) if !denied.is_outage => self.1.authenticate(request).await,
            decided => decided,
        }
    }

    fn issuer(&self) -> Option<&str> {
        self.0.issuer().or(self.1.issuer())
    }
}

#[async_trait]
impl<F> Authenticator for F
where
    F: Fn(Option<&str>) -> Result<Caller, Denied> + Send + Sync + 'static,
{
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        self(bearer_token(request))
    }
}

/// The refusal of a request's credentials. The client sees the reason.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct Denied {
    reason: String,
    pub(crate) is_outage: bool,
}

impl Denied {
    /// A refusal for this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_outage: false,
        }
    }

    /// The credentials cannot be checked for now, which is HTTP 503.
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self {
            is_outage: true,
            ..Self::new(reason)
        }
    }
}

fn required_token(request: &Parts) -> Result<&str, Denied> {
    bearer_token(request)
        .filter(|token| !token.is_empty())
        .ok_or_else(|| Denied::new("send a token in the header `Authorization: Bearer …`"))
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request
        .headers
        .get(AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Authentication by a fixed bearer token for each caller.
#[derive(Default)]
pub struct BearerTokens {
    /// Keyed by a hash, so that the time a lookup takes says nothing about any token.
    callers: HashMap<String, Caller>,
}

impl BearerTokens {
    /// No tokens: everyone is refused.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `token` in as the caller `name`. An empty token lets nobody in.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, token: &str) -> Self {
        self.callers.insert(Self::key(token), Caller::named(name));
        self
    }

    fn key(token: &str) -> String {
        fingerprint(&[token.trim().as_bytes()], 32)
    }
}

#[async_trait]
impl Authenticator for BearerTokens {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        self.callers
            .get(&Self::key(required_token(request)?))
            .cloned()
            .ok_or_else(|| Denied::new("the bearer token is not known"))
    }
}

impl std::fmt::Debug for BearerTokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set()
            .entries(self.callers.values().filter_map(Caller::name))
            .finish()
    }
}
