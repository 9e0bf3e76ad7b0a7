//! Signs agent cards (section 8.4 of the specification).

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::{Value, json};

use crate::auth::SigningKey;
use crate::support::error::Error;
use crate::wire::a2a::canonical::{Form, payload};

/// A private key that signs the cards of an app's agents.
///
/// ```no_run
/// use toolnexus::{A2aProfile, a2a::CardKey};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let key = CardKey::from_pem(&std::fs::read_to_string("cards.pem")?)?.with_id("2027-01");
/// let profile = A2aProfile::new().sign_cards(key);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CardKey {
    key: Arc<SigningKey>,
    id: String,
}

impl CardKey {
    /// Reads an RSA, P-256, P-384 or Ed25519 key, which signs with RS256, ES256, ES384 or EdDSA.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if `pem` is no such key, or is encrypted.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        Self::read(pem).map_err(Error::setup)
    }

    pub(crate) fn read(pem: &str) -> Result<Self, String> {
        let key = SigningKey::from_pem(pem)
            .map_err(|cause| format!("the key that signs cards {cause}"))?;
        Ok(Self {
            id: key.thumbprint(),
            key: Arc::new(key),
        })
    }

    /// Sets the `kid` by which signatures name the key. The default is its thumbprint (RFC 7638).
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            ..self
        }
    }

    /// Returns the public key as a JSON Web Key, with which others verify the cards.
    pub fn public_jwk(&self) -> Value {
        let mut jwk = self.key.public_jwk();
        jwk["kid"] = self.id.as_str().into();
        jwk["alg"] = self.key.algorithm().into();
        jwk["use"] = "sig".into();
        jwk
    }

    fn sign(&self, payload: &str, keys_url: &str) -> Option<Value> {
        let header = json!({
            "alg": self.key.algorithm(),
            "typ": "JOSE",
            "kid": self.id,
            "jku": keys_url,
        });
        let protected = BASE64_URL_SAFE_NO_PAD.encode(header.to_string());
        let signature = self.key.sign(&format!("{protected}.{payload}"))?;
        Some(json!({ "protected": protected, "signature": signature }))
    }
}

impl std::fmt::Debug for CardKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CardKey")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Returns the signatures of `card`: one by each key, over each form of it that differs from the
/// others. `keys_url` is where the public keys are.
pub(super) fn signatures(card: &Value, keys: &[CardKey], keys_url: &str) -> Option<Value> {
    let mut payloads = Vec::new();
    for form in Form::SIGNED {
        payloads.push(payload(&form.of(card))?);
    }
    payloads.dedup();

    let mut signatures = Vec::new();
    for key in keys {
        for payload in &payloads {
            signatures.push(key.sign(payload, keys_url)?);
        }
    }
    Some(signatures.into())
}
