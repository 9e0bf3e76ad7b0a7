//! The trait that turns an HTTP request into a caller.

use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use super::Caller;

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

pub(super) fn required_token(request: &Parts) -> Result<&str, Denied> {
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
