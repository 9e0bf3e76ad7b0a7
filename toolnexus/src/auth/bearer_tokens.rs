//! Authenticates callers by fixed bearer tokens.

use std::collections::HashMap;

use async_trait::async_trait;
use axum::http::request::Parts;
use ring::digest::SHA256_OUTPUT_LEN;

use super::authenticator::required_token;
use super::{Authenticator, Caller, Credential, Denied};
use crate::support::ids::fingerprint;

/// An [`Authenticator`] with a fixed bearer token for each caller.
///
/// In a config file this is `toolnexus.auth.tokens`.
///
/// ```
/// use toolnexus::{App, BearerTokens};
///
/// let tokens = BearerTokens::new().with("ci", "a-long-random-token");
/// let app = App::default().authenticate(tokens);
/// ```
#[derive(Default)]
pub struct BearerTokens {
    /// The callers by the hash of their token, so that the time a lookup takes reveals nothing
    /// about any token.
    callers: HashMap<String, Caller>,
}

impl BearerTokens {
    /// Creates an authenticator with no tokens, which refuses every request.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts `token` as the credentials of the caller `name`.
    ///
    /// Whitespace around the token is ignored, and an empty token is never accepted. If the same
    /// token is added twice, the later name replaces the earlier one.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, token: &str) -> Self {
        let hash = Self::hash(token);
        let caller = Caller::named(name).with_credential(Credential::Token(hash.as_str().into()));
        self.callers.insert(hash, caller);
        self
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.callers.values().filter_map(Caller::name)
    }

    /// The name of the caller whose token has this hash.
    #[cfg(feature = "config")]
    pub(super) fn name_of(&self, hash: &str) -> Option<&str> {
        self.callers.get(hash)?.name()
    }

    fn hash(token: &str) -> String {
        fingerprint(&[token.trim().as_bytes()], SHA256_OUTPUT_LEN)
    }
}

#[async_trait]
impl Authenticator for BearerTokens {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        let token = required_token(request)?;
        self.callers
            .get(&Self::hash(token))
            .cloned()
            .ok_or_else(|| Denied::new("the bearer token is not known"))
    }
}

impl std::fmt::Debug for BearerTokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
