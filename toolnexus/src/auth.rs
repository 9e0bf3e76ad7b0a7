//! Who is calling: one hook for MCP and A2A alike.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde_json::{Map, Value};

use crate::text::fingerprint;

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
        Self(Some(Arc::new(Identity { name: name.into(), claims: Map::new() })))
    }

    /// Attaches a fact for tools and handlers to read, such as a role. The anonymous caller has none.
    #[must_use]
    pub fn with_claim(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        if let Some(identity) = &mut self.0 {
            Arc::make_mut(identity).claims.insert(key.into(), value.into());
        }
        self
    }

    /// The caller's name, unless they are anonymous.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|identity| identity.name.as_str())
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
#[error("{0}")]
pub struct Denied(String);

impl Denied {
    /// A refusal for this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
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
        let token = bearer_token(request).filter(|token| !token.is_empty());
        let token = token.ok_or_else(|| Denied::new("send a token in the header `Authorization: Bearer …`"))?;
        self.callers.get(&Self::key(token)).cloned().ok_or_else(|| Denied::new("the bearer token is not known"))
    }
}

impl std::fmt::Debug for BearerTokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.callers.values().filter_map(Caller::name)).finish()
    }
}
