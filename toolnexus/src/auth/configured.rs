//! The authenticator that a config file describes, which a reload can replace.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::request::Parts;

use super::caller::Credential;
use super::{Authenticator, BearerTokens, Caller, Denied};

/// Accepts fixed tokens, and then JWTs.
#[derive(Clone)]
pub(crate) struct Configured {
    pub(crate) tokens: Arc<BearerTokens>,
    #[cfg(feature = "jwt")]
    pub(crate) jwt: Option<super::Jwt>,
}

impl Configured {
    /// Whether the credential that `caller` signed in with is still accepted, under the same name.
    pub(crate) fn still_accepts(&self, caller: &Caller) -> bool {
        match caller.credential() {
            Some(Credential::Token(hash)) => self.tokens.name_of(hash) == caller.name(),
            #[cfg(feature = "jwt")]
            Some(Credential::Jwt(hash)) => {
                let jwt = self.jwt.as_ref();
                jwt.is_some_and(|jwt| jwt.settings_hash() == *hash)
            }
            None => false,
        }
    }

    /// The names of all the callers, or `None` if an identity provider can bring more.
    pub(crate) fn names(&self) -> Option<Vec<&str>> {
        self.issuer()
            .is_none()
            .then(|| self.tokens.names().collect())
    }

    /// Whether the credentials of a caller can carry roles.
    pub(crate) fn gives_roles(&self) -> bool {
        #[cfg(feature = "jwt")]
        if let Some(jwt) = &self.jwt {
            return jwt.reads_roles();
        }
        false
    }

    /// Takes over the keys that `earlier` has fetched, so that a reload signs nobody out while the
    /// identity provider is down.
    #[cfg(feature = "jwt")]
    pub(crate) fn keep_keys_of(&mut self, earlier: &Self) {
        if let (Some(jwt), Some(earlier)) = (&mut self.jwt, &earlier.jwt) {
            jwt.keep_keys_of(earlier);
        }
    }
}

#[async_trait]
impl Authenticator for Configured {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        let result = self.tokens.authenticate(request).await;
        #[cfg(feature = "jwt")]
        if let (Err(_), Some(jwt)) = (&result, &self.jwt) {
            return jwt.authenticate(request).await;
        }
        result
    }

    #[cfg(feature = "jwt")]
    fn issuer(&self) -> Option<&str> {
        self.jwt.as_ref()?.issuer()
    }

    #[cfg(feature = "jwt")]
    fn scopes(&self) -> &[String] {
        self.jwt.as_ref().map_or(&[], Authenticator::scopes)
    }
}
