//! Authenticates callers by fixed bearer tokens.

use std::collections::HashMap;

use async_trait::async_trait;
use axum::http::request::Parts;

use super::authenticator::required_token;
use super::{Authenticator, Caller, Denied};
use crate::support::ids::fingerprint;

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
