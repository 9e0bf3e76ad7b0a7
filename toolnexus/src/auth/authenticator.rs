//! The trait that turns an HTTP request into a caller.

use async_trait::async_trait;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use super::Caller;

/// Decides who sent an HTTP request, or refuses the request.
///
/// Install one with [`App::authenticate`](crate::App::authenticate). It only identifies the caller.
/// What that caller may use is decided by access [`Rule`](crate::Rule)s.
///
/// # When it is called
///
/// [`authenticate`](Self::authenticate) is called for every HTTP request to MCP, A2A,
/// `/approvals`, `/metrics` and the console's API. It runs after the `Host` and `Origin` headers
/// have been checked, and before the rate limit is applied and the body is read.
///
/// It is not called for a client on stdio, or for the routes that are open to all: `/healthz`,
/// `/readyz`, the OAuth discovery metadata, the static files of the console and the URLs of
/// signals. It is called for an agent's card, but the public card of a fixed agent is served even
/// if the credentials are refused, because the card tells a client how to authenticate.
///
/// # What an implementation must do
///
/// - **Give each party one stable name that no other party has.** Tasks, conversations and MCP
///   sessions belong to the [`Caller`]'s name, so two parties with the same name can read and
///   cancel each other's work. All anonymous requests count as one party.
/// - **Keep secrets out of reasons and claims.** The client reads the reason of a [`Denied`]. Tools
///   read the caller's claims, which may also be saved in the store with the caller's tasks.
/// - **Be quick, and do not block.** One instance serves all requests concurrently. Its results are
///   not cached, it has no timeout, and the requests that it refuses are not rate limited. If it
///   asks another service, it needs a cache and a timeout of its own.
/// - **Be safe to cancel.** Its future may be dropped when the client disconnects.
///
/// Credentials are checked only when a request arrives. A stream or a task that the request starts
/// goes on after they expire. Only a reload of `toolnexus.auth` ends the streams of the callers
/// whom it revokes.
///
/// # Provided implementations
///
/// - [`BearerTokens`](crate::BearerTokens) has a fixed token for each caller.
/// - `Jwt`, with the feature `jwt`, verifies the tokens of an identity provider.
/// - A closure `Fn(Option<&str>) -> Result<Caller, Denied>` is given the token from the header
///   `Authorization: Bearer …`, or `None` if the request has no such header.
/// - A pair `(A, B)` asks `A` first, and `B` if `A` refuses the credentials.
///
/// # Examples
///
/// A closure is enough to check a bearer token:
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
///
/// Implement the trait to read another header, or to await a lookup. `Parts` is the head of the
/// request, from version 1 of the `http` crate, which axum re-exports.
///
/// ```
/// use axum::http::request::Parts;
/// use toolnexus::{App, Authenticator, Caller, Denied, async_trait};
///
/// struct ApiKeys {
///     accounts: Database,
/// }
///
/// #[async_trait]
/// impl Authenticator for ApiKeys {
///     async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
///         let Some(key) = request.headers.get("x-api-key") else {
///             return Err(Denied::new("send your key in the header `X-Api-Key`"));
///         };
///
///         match self.accounts.find_by_key(key.as_bytes()).await {
///             Ok(Some(account)) => Ok(Caller::named(account.id).with_claim("plan", account.plan)),
///             Ok(None) => Err(Denied::new("the API key is not known")),
///             Err(_) => Err(Denied::unavailable("API keys cannot be checked; try again")),
///         }
///     }
/// }
///
/// let app = App::default().authenticate(ApiKeys { accounts: Database });
/// # struct Account { id: String, plan: String }
/// # struct Database;
/// # impl Database {
/// #     async fn find_by_key(&self, _: &[u8]) -> std::io::Result<Option<Account>> { Ok(None) }
/// # }
/// ```
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Returns the caller who sent `request`.
    ///
    /// Return `Caller::default()` to admit the request anonymously.
    ///
    /// # Errors
    ///
    /// - Return [`Denied::new`] if the credentials are missing, malformed or wrong. The client gets
    ///   HTTP 401 with a `WWW-Authenticate: Bearer` challenge.
    /// - Return [`Denied::unavailable`] if the credentials could not be checked, for example
    ///   because a database is down. The client gets HTTP 503 with `Retry-After`, which tells it to
    ///   retry with the same credentials.
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied>;

    /// The URL of the OAuth authorization server whose tokens this authenticator accepts. The
    /// default is `None`.
    ///
    /// Clients use it to find out where to get a token. It is published on agent cards, and in
    /// MCP's protected-resource metadata at `/.well-known/oauth-protected-resource`. That route is
    /// added at start-up if there is an issuer, so the value must not change afterwards.
    fn issuer(&self) -> Option<&str> {
        None
    }

    /// The OAuth scopes that clients are told to ask the [issuer](Self::issuer) for.
    ///
    /// The default is an empty list, which stands for the scopes that the app's rules name.
    fn scopes(&self) -> &[String] {
        &[]
    }
}

/// Tries two authenticators in order. The second is asked when the first refuses the credentials,
/// but not when the first is [unavailable](Denied::unavailable).
///
/// Callers are told apart by name alone, so a name that both authenticators give is one caller. The
/// issuer and its scopes are those of the first, or else those of the second.
#[async_trait]
impl<A: Authenticator, B: Authenticator> Authenticator for (A, B) {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        match self.0.authenticate(request).await {
            Err(denied) if !denied.is_outage => self.1.authenticate(request).await,
            result => result,
        }
    }

    fn issuer(&self) -> Option<&str> {
        self.0.issuer().or(self.1.issuer())
    }

    fn scopes(&self) -> &[String] {
        match self.0.issuer() {
            Some(_) => self.0.scopes(),
            None => self.1.scopes(),
        }
    }
}

/// Authenticates with a function of the bearer token, which is `None` if the request has none.
#[async_trait]
impl<F> Authenticator for F
where
    F: Fn(Option<&str>) -> Result<Caller, Denied> + Send + Sync + 'static,
{
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        self(bearer_token(&request.headers))
    }
}

/// The reason why an [`Authenticator`] refused a request. The client sees the reason.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct Denied {
    reason: String,
    /// True if the credentials could not be checked, as opposed to being wrong.
    pub(crate) is_outage: bool,
}

impl Denied {
    /// Refuses credentials that are missing or wrong. The client gets HTTP 401.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_outage: false,
        }
    }

    /// Reports that the credentials cannot be checked at the moment. The client gets HTTP 503.
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self {
            is_outage: true,
            ..Self::new(reason)
        }
    }
}

/// Returns the bearer token of a request, and refuses a request whose token is missing or empty.
pub(super) fn required_token(request: &Parts) -> Result<&str, Denied> {
    bearer_token(&request.headers)
        .filter(|token| !token.is_empty())
        .ok_or_else(|| Denied::new("send a token in the header `Authorization: Bearer …`"))
}

/// Returns the token in the header `Authorization: Bearer …`.
pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let header = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
