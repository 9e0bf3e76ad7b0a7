//! Authenticates callers by a JWT from one issuer.

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::request::Parts;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::SHA256_OUTPUT_LEN;
use serde_json::Value;

use super::authenticator::required_token;
use super::jwks::KeyCache;
use super::signature::has_signed;
use super::{Authenticator, Caller, Credential, Denied};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::names::to_strings;

/// The seconds by which the issuer's clock may differ from ours.
const LEEWAY_SECONDS: f64 = 30.0;

/// An [`Authenticator`] for the JWTs of one issuer.
///
/// It checks the signature against the issuer's public keys, and then the claims `iss`, `aud`,
/// `exp` and `nbf`. A token must have `exp`, and the clocks may differ by 30 seconds. The accepted
/// algorithms are RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 and EdDSA.
///
/// The caller's name is the claim `sub`, and the caller has every claim of the token.
///
/// Keys are fetched on first use and cached for five minutes. A token that names an unknown key
/// causes another fetch, so the issuer can rotate its keys. If a fetch fails, the cached keys stay
/// in use, and if there are none the client gets HTTP 503.
///
/// In a config file this is `toolnexus.auth.jwt`.
///
/// ```
/// use toolnexus::{App, Jwt};
///
/// let jwt = Jwt::new("https://id.example.com", "https://tools.example.com/mcp");
/// let app = App::default().authenticate(jwt);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    issuer: String,
    audience: String,
    jwks_url: Option<String>,
    name_claim: String,
    roles_claims: Vec<String>,
    scopes: Vec<String>,
    /// Names that belong to the callers of another authenticator. A token with one is refused.
    pub(crate) reserved_names: Vec<String>,
    keys: Arc<KeyCache>,
}

impl Jwt {
    /// Accepts the tokens that `issuer` has issued for `audience`.
    ///
    /// The keys are found through the issuer's OpenID configuration or its OAuth metadata (RFC
    /// 8414), unless [`Jwt::jwks_url`] is set.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            jwks_url: None,
            name_claim: "sub".into(),
            roles_claims: Vec::new(),
            scopes: Vec::new(),
            reserved_names: Vec::new(),
            keys: Arc::default(),
        }
    }

    /// Fetches the keys from this URL, which must be `https`, or `http` on loopback.
    pub fn jwks_url(self, url: impl Into<String>) -> Self {
        Self {
            jwks_url: Some(url.into()),
            keys: Arc::default(),
            ..self
        }
    }

    /// Takes the caller's name from this claim. The default is `sub`.
    ///
    /// No two people may ever have the same value in it, because tasks and conversations belong to
    /// the name.
    pub fn name_claim(self, claim: impl Into<String>) -> Self {
        Self {
            name_claim: claim.into(),
            ..self
        }
    }

    /// Takes the caller's roles from the claim at this dotted path. By default a token gives no
    /// roles. The claims of repeated calls add up.
    ///
    /// | Identity provider | Path |
    /// |---|---|
    /// | Entra ID | `roles`, or `groups` |
    /// | Keycloak | `realm_access.roles`, or `resource_access.CLIENT.roles` |
    /// | Auth0 | `permissions`, or a claim of your own such as `https://example.com/roles` |
    ///
    /// The claim is an array of roles, or one role. A name in the path may itself have dots.
    pub fn roles_claim(mut self, path: impl Into<String>) -> Self {
        self.roles_claims.push(path.into());
        self
    }

    /// Sets the scopes that clients are told to ask the issuer for. By default they are those that
    /// the app's rules name.
    ///
    /// Set them if the issuer wants other names than it writes into its tokens, as Entra ID does.
    pub fn request_scopes<T: Into<String>>(self, scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: to_strings(scopes),
            ..self
        }
    }

    #[cfg(feature = "config")]
    pub(super) fn reads_roles(&self) -> bool {
        !self.roles_claims.is_empty()
    }

    /// A hash of the settings that decide which tokens are accepted, and as whom.
    pub(super) fn settings_hash(&self) -> Arc<str> {
        let settings = (
            &self.issuer,
            &self.audience,
            &self.jwks_url,
            &self.name_claim,
            &self.roles_claims,
        );
        fingerprint(&[to_json(&settings).as_bytes()], SHA256_OUTPUT_LEN).into()
    }

    /// Shares the cached keys of `earlier`, if they come from the same place.
    #[cfg(feature = "config")]
    pub(super) fn keep_keys_of(&mut self, earlier: &Self) {
        if self.issuer == earlier.issuer && self.jwks_url == earlier.jwks_url {
            self.keys = earlier.keys.clone();
        }
    }

    /// Checks the settings, so that a mistake in a config file is reported at start-up.
    #[cfg(feature = "config")]
    pub(crate) fn verify(self) -> Result<Self, String> {
        super::jwks::secure_url(self.jwks_url.as_ref().unwrap_or(&self.issuer))?;
        if self.audience.is_empty() {
            return Err("`audience` is empty".into());
        }
        Ok(self)
    }

    /// Checks the claims of a token whose signature is valid, and returns its caller.
    ///
    /// The error completes a sentence that starts with "the token".
    fn caller(&self, claims: &Value) -> Result<Caller, &'static str> {
        if claims["iss"] != self.issuer {
            return Err("is from another issuer");
        }
        if !self.is_our_audience(&claims["aud"]) {
            return Err("is for another audience");
        }
        check_validity_period(claims)?;

        let name = &claims[&self.name_claim];
        if self.reserved_names.iter().any(|reserved| name == reserved) {
            return Err("has the name of a caller with a fixed token");
        }
        let Some(name) = name.as_str().filter(|name| !name.is_empty()) else {
            return Err("names no caller");
        };

        let mut caller = Caller::named(name).with_credential(Credential::Jwt(self.settings_hash()));
        for path in &self.roles_claims {
            for role in roles_at(claims, path) {
                caller = caller.with_role(role);
            }
        }
        if let Value::Object(claims) = claims {
            for (key, value) in claims {
                caller = caller.with_claim(key, value.clone());
            }
        }
        Ok(caller)
    }

    /// Whether the claim `aud`, which is one string or an array of them, has our audience.
    fn is_our_audience(&self, claim: &Value) -> bool {
        match claim {
            Value::Array(audiences) => audiences.iter().any(|audience| *audience == self.audience),
            audience => *audience == self.audience,
        }
    }
}

/// Returns the roles in the claim at `path`, which is an array of strings or one string.
fn roles_at<'a>(claims: &'a Value, path: &str) -> Vec<&'a str> {
    match claim_at(claims, path) {
        Some(Value::Array(roles)) => roles.iter().filter_map(Value::as_str).collect(),
        Some(Value::String(role)) => vec![role],
        _ => Vec::new(),
    }
}

/// Follows a dotted path. Any of its dots may be part of a name, as in `https://example.com/roles`.
fn claim_at<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    claims.get(path).or_else(|| {
        path.match_indices('.')
            .find_map(|(dot, _)| claim_at(claims.get(&path[..dot])?, &path[dot + 1..]))
    })
}

/// Checks `exp`, which is required, and `nbf`, which is optional.
fn check_validity_period(claims: &Value) -> Result<(), &'static str> {
    let now = jiff::Timestamp::now().as_second() as f64;

    let expiry = claims["exp"].as_f64().ok_or("has no expiry")?;
    if expiry + LEEWAY_SECONDS < now {
        return Err("has expired");
    }
    if let Some(not_before) = claims.get("nbf")
        && not_before
            .as_f64()
            .is_none_or(|start| start - LEEWAY_SECONDS > now)
    {
        return Err("is not valid yet");
    }
    Ok(())
}

/// A JWT that has been decoded but not verified.
struct Token<'a> {
    header: Value,
    claims: Value,
    /// The encoded header and claims, which is the text that the signature covers.
    signed_text: &'a str,
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    fn decode(text: &'a str) -> Option<Self> {
        let (signed_text, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed_text.split_once('.')?;
        Some(Self {
            header: decode_json(header)?,
            claims: decode_json(claims)?,
            signed_text,
            signature: BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?,
        })
    }

    /// Whether the key that the token names has signed it. If it names none, every key is tried.
    fn is_signed_by(&self, keys: &[Value]) -> bool {
        // `crit` lists extensions that a verifier must understand, and none is supported here.
        if self.header.get("crit").is_some() {
            return false;
        }

        let key_id = &self.header["kid"];
        let algorithm = self.header["alg"].as_str().unwrap_or_default();
        keys.iter()
            .filter(|key| key_id.is_null() || key["kid"] == *key_id)
            .any(|key| has_signed(key, algorithm, self.signed_text.as_bytes(), &self.signature))
    }
}

fn decode_json(segment: &str) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(segment).ok()?;
    serde_json::from_slice(&json).ok()
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, request: &Parts) -> Result<Caller, Denied> {
        let token = Token::decode(required_token(request)?)
            .ok_or_else(|| Denied::new("the bearer token is not known"))?;

        let keys = self
            .keys
            .get(&token.header["kid"], &self.issuer, self.jwks_url.as_deref())
            .await
            .ok_or_else(|| Denied::unavailable("the issuer's keys cannot be fetched; try again"))?;
        if !token.is_signed_by(&keys) {
            return Err(Denied::new("the token is not signed by its issuer"));
        }

        self.caller(&token.claims)
            .map_err(|cause| Denied::new(format!("the token {cause}")))
    }

    fn issuer(&self) -> Option<&str> {
        Some(&self.issuer)
    }

    fn scopes(&self) -> &[String] {
        &self.scopes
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
