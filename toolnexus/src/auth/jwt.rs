//! Callers known by a JWT from one issuer.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::request::Parts;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::authenticator::required_token;
use super::jwks::Keys;
use super::signature::has_signed;
use super::{Authenticator, Caller, Denied};

/// The seconds by which the issuer's clock may differ from ours.
const LEEWAY: f64 = 30.0;

/// Authentication by a JWT, checked against its issuer's public keys, its audience and its expiry.
///
/// The caller's name is the claim `sub`, and they have every claim of the token. A key that is not
/// known yet is fetched, so the issuer can rotate its keys. In a config file this is
/// `toolnexus.auth.jwt`.
///
/// ```
/// use toolnexus::{App, Jwt};
///
/// let app = App::default().authenticate(Jwt::new("https://id.example.com", "https://tools.example.com/mcp"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    issuer: String,
    audience: String,
    jwks_url: Option<String>,
    name_claim: String,
    /// Names that belong to the callers of another authenticator.
    pub(crate) taken: Vec<String>,
    keys: Arc<Keys>,
}

impl Jwt {
    /// Takes the tokens that `issuer` has made for `audience`. Its keys are found through its
    /// OpenID configuration.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            jwks_url: None,
            name_claim: "sub".into(),
            taken: Vec::new(),
            keys: Arc::default(),
        }
    }

    /// Takes the keys from this URL, which must be `https` or on loopback.
    pub fn jwks_url(self, url: impl Into<String>) -> Self {
        Self {
            jwks_url: Some(url.into()),
            keys: Arc::default(),
            ..self
        }
    }

    /// Names callers by this claim. No two people may ever have the same value in it.
    pub fn name_claim(self, claim: impl Into<String>) -> Self {
        Self {
            name_claim: claim.into(),
            ..self
        }
    }

    #[cfg(feature = "config")]
    pub(crate) fn verify(self) -> Result<Self, String> {
        super::jwks::secure_url(self.jwks_url.as_ref().unwrap_or(&self.issuer))?;
        if self.audience.is_empty() {
            Err("`audience` is empty".into())
        } else {
            Ok(self)
        }
    }

    fn caller(&self, claims: Value) -> Result<Caller, &'static str> {
        let now = jiff::Timestamp::now().as_second() as f64;
        let is_for_us = claims["aud"] == self.audience
            || claims["aud"]
                .as_array()
                .is_some_and(|all| all.iter().any(|one| *one == self.audience));
        let name = match () {
            () if claims["iss"] != self.issuer => Err("is from another issuer"),
            () if !is_for_us => Err("is for another audience"),
            () if claims["exp"].as_f64().ok_or("has no expiry")? + LEEWAY < now => {
                Err("has expired")
            }
            () if claims
                .get("nbf")
                .is_some_and(|start| start.as_f64().is_none_or(|start| start - LEEWAY > now)) =>
            {
                Err("is not valid yet")
            }
            () if self
                .taken
                .iter()
                .any(|name| claims[&self.name_claim] == *name) =>
            {
                Err("has the name of a caller with a fixed token")
            }
            () => claims[&self.name_claim]
                .as_str()
                .filter(|name| !name.is_empty())
                .ok_or("names no caller"),
        };
        let all = claims.as_object().into_iter().flatten();
        Ok(all.fold(Caller::named(name?), |caller, (key, value)| {
            caller.with_claim(key, value.clone())
        }))
    }
}

/// The header, the claims, what is signed, and the signature.
fn split(token: &str) -> Option<(Value, Value, &str, Vec<u8>)> {
    let (message, signature) = token.rsplit_once('.')?;
    let (header, claims) = message.split_once('.')?;
    let json = |part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    Some((
        json(header)?,
        json(claims)?,
        message,
        BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
    ))
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        let (header, claims, message, signature) = split(required_token(request)?)
            .ok_or_else(|| Denied::new("the bearer token is not known"))?;
        let keys = self
            .keys
            .with(&header["kid"], &self.issuer, self.jwks_url.as_deref())
            .await;
        let keys = keys
            .ok_or_else(|| Denied::unavailable("the issuer's keys cannot be fetched; try again"))?;
        let mut named = keys
            .iter()
            .filter(|key| header["kid"].is_null() || key["kid"] == header["kid"]);
        let algorithm = header["alg"].as_str().unwrap_or_default();
        // `crit` names extensions that a reader must understand, and this one knows none.
        if header.get("crit").is_some()
            || !named.any(|key| has_signed(key, algorithm, message.as_bytes(), &signature))
        {
            return Err(Denied::new("the token is not signed by its issuer"));
        }
        self.caller(claims)
            .map_err(|cause| Denied::new(format!("the token {cause}")))
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.issuer)
    }
}

impl std::fmt::Debug for Jwt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jwt")
            .field("issuer", &self.issuer)
            .field("audience", &self.audience)
            .finish_non_exhaustive()
    }
}
